//! One tenant's replication stream: its history, its offset and its latest bytes.
//!
//! Invariant: an id and an offset name one state of the data, on every node that knows them. So bytes are added
//! while the slices that they change are held, and whoever starts to write a history gives it a new id.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use keyspace::{Consumer, Effect, Part};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::backlog::{BLOCK_BYTES, Backlog};
use crate::downstream::Link;
use crate::record::{self, Kind, Record};
use crate::script_cache::{Digest, ScriptCache, split_evalsha};
use crate::{Address, Settings};

const PING: &[u8] = b"*1\r\n$4\r\nPING\r\n";
const GETACK: &[u8] = b"*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n";

type Bodies = Box<dyn Fn(&Digest) -> Option<Vec<u8>> + Send + Sync>;

pub struct Stream {
    state: Mutex<State>,
    /// Follows every acknowledgement, and every change to the links or the history.
    pub(crate) changed: Notify,
    body_of: Bodies,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) tenant: String,
    pub(crate) settings: Arc<Settings>,
    pub(crate) id: String,
    /// The history that this one goes on from, and where they part.
    pub(crate) previous: Option<(String, u64)>,
    /// The offset keeps up with the data. Until a primary has had a replica, it does not.
    pub(crate) is_live: bool,
    /// Hears when it becomes so.
    pub(crate) timekeeper: Option<Waker>,
    /// Its bytes are a primary's, and commits made here stay out.
    pub(crate) is_relay: bool,
    pub(crate) backlog: Backlog,
    /// What the stream has selected at its end, if replicas can be relied on to know.
    pub(crate) database: Option<u8>,
    /// Where the last commit ends, the last script that went as itself, and the last `GETACK`.
    pub(crate) commits_end: u64,
    pub(crate) scripts_end: u64,
    question_end: u64,
    pub(crate) scripts: ScriptCache,
    /// Some moonshard has shared this history, and so wants the bodies that `EVAL` caches.
    pub(crate) has_kin: bool,
    pub(crate) links: Vec<Link>,
    /// The replicas that have lately lost their links, and when.
    pub(crate) absent: Vec<(Address, Instant)>,
    /// When it last had a link, or began.
    pub(crate) used_at: Option<Instant>,
    /// The offset at which the bounds are next enforced.
    next_review: u64,
    pub(crate) full_syncs: u64,
    pub(crate) partial_syncs: u64,
    pub(crate) refused_partial_syncs: u64,
    pub(crate) dropped_for_lag: u64,
}

fn new_id() -> String {
    hex::encode(std::array::from_fn::<_, 20, _>(|_| fastrand::u8(..)))
}

impl Stream {
    /// `body_of` finds a script by its digest in hexadecimal.
    pub fn new(
        tenant: &str,
        settings: &Settings,
        body_of: impl Fn(&[u8; 40]) -> Option<Vec<u8>> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let settings = Arc::new(settings.clone());
        let state = State { tenant: tenant.into(), settings, id: new_id(), ..State::default() };
        Arc::new(Self { state: Mutex::new(state), changed: Notify::new(), body_of: Box::new(body_of) })
    }

    /// Shard threads wait for this lock, so nothing slow is done under it.
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.state().settings.clone()
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.notify_waiters();
        result
    }

    /// Waits until `probe` finds something.
    pub(crate) async fn watch<T>(&self, mut probe: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = probe(&mut self.state()) {
                return found;
            }
            changed.await;
        }
    }
}

impl State {
    #[inline]
    pub(crate) fn offset(&self) -> u64 {
        self.backlog.end()
    }

    /// Goes on from here under another id, which replicas learn as they connect again.
    pub(crate) fn branch(&mut self, id: String) {
        self.previous = Some((std::mem::replace(&mut self.id, id), self.offset()));
        self.links.clear();
    }

    /// Starts to write a history of its own.
    pub(crate) fn lead(&mut self) {
        self.branch(new_id());
        (self.is_relay, self.database, self.has_kin, self.used_at) =
            (false, None, true, Some(Instant::now()));
        self.previous.take_if(|_| !self.is_live);
        self.go_live();
    }

    fn go_live(&mut self) {
        self.is_live = true;
        self.timekeeper.take().into_iter().for_each(Waker::wake);
    }

    /// Takes up the history of a full copy.
    pub(crate) fn adopt(&mut self, id: String, offset: u64, database: u8) {
        self.forget();
        (self.id, self.backlog, self.database) = (id, Backlog::starting_at(offset), Some(database));
        self.commits_end = offset;
        self.go_live();
    }

    /// Gives up its history, so that only a full copy can follow.
    pub(crate) fn forget(&mut self) {
        (self.id, self.previous, self.is_live) = (new_id(), None, false);
        self.backlog = Backlog::starting_at(self.offset());
        (self.commits_end, self.scripts_end, self.question_end, self.next_review) = (0, 0, 0, 0);
        self.links.clear();
    }

    /// Passes on bytes from the primary, which have just been applied.
    pub(crate) fn relay(&mut self, bytes: &[u8], database: u8, has_script: bool) {
        self.backlog.push(bytes);
        (self.database, self.commits_end) = (Some(database), self.offset());
        if has_script {
            self.scripts_end = self.offset();
            self.links.retain(|link| link.peer.is_kin || link.give_up("its primary sends scripts"));
        }
        self.announce();
    }

    pub(crate) fn ping(&mut self) {
        self.backlog.push(PING);
        self.announce();
    }

    /// Has the replicas get all there is without delay, and say so.
    pub(crate) fn ask_for_acks(&mut self) {
        if !self.is_relay && self.is_live && !self.links.is_empty() && self.question_end < self.offset() {
            self.backlog.push(GETACK);
            self.question_end = self.offset();
            self.announce();
        }
        self.links.iter().for_each(Link::hurry);
    }

    #[inline]
    fn announce(&mut self) {
        self.links.iter_mut().for_each(Link::wake);
        if self.offset() >= self.next_review {
            self.next_review = self.offset() + BLOCK_BYTES as u64;
            self.enforce_bounds();
        }
    }

    #[inline]
    fn select(&mut self, [first, last]: [u8; 2]) {
        if self.database.replace(last) != Some(first) {
            record::select(first, |bytes| self.backlog.push(bytes));
        }
    }

    /// Sends a script as itself, if every replica can run it.
    fn add_call(&mut self, call: &Record<'_>, body_of: &Bodies) -> bool {
        if self.links.is_empty() || !self.links.iter().all(|link| link.takes_scripts) {
            return false;
        }
        match split_evalsha(call.bytes).filter(|(_, digest, _)| !self.scripts.contains(digest)) {
            Some((count, digest, rest)) => {
                let Some(body) = body_of(&digest) else { return false };
                self.select(call.databases);
                let name = format!("$4\r\nEVAL\r\n${}\r\n", body.len());
                [count, name.as_bytes(), &body, rest].into_iter().for_each(|bytes| self.backlog.push(bytes));
                self.scripts.add(digest, self.settings.script_cache_entries);
            }
            None => {
                self.select(call.databases);
                self.backlog.push(call.bytes);
            }
        }
        self.scripts_end = self.offset();
        true
    }
}

impl Consumer for Stream {
    /// A replica that is behind is dropped, and never waited for.
    fn poll_lease(&self, _: usize, _: &Context<'_>) -> Poll<Result<usize, String>> {
        Poll::Ready(Ok(usize::MAX / 2))
    }

    fn end_lease(&self, _: usize) {}

    fn encode(&self, effects: &mut dyn Iterator<Item = Effect<'_>>, records: &mut Vec<u8>) {
        record::encode(effects, records);
    }

    fn encode_parts(&self, parts: Vec<Part<'_>>, records: &mut Vec<u8>) {
        record::encode_parts(parts, records);
    }

    fn append(&self, records: &[u8]) {
        let (state, mut records) = (&mut *self.state(), record::decode(records));
        if state.is_relay || !state.is_live {
            return;
        }
        while let Some(record) = records.next() {
            match record.kind {
                Kind::Call if state.add_call(&record, &self.body_of) => _ = records.next(),
                Kind::Call => {}
                Kind::CachedBody if !state.has_kin => {}
                kind => {
                    if kind == Kind::Flush {
                        state.scripts = ScriptCache::default();
                    }
                    state.select(record.databases);
                    state.backlog.push(record.bytes);
                }
            }
        }
        state.commits_end = state.offset();
        state.announce();
    }

    fn offset(&self) -> u64 {
        self.state().offset()
    }

    fn begin_copy(&self) -> (u64, u8) {
        let mut state = self.state();
        if !state.is_relay {
            (state.database, state.scripts) = (None, ScriptCache::default());
            state.go_live();
        }
        (state.offset(), state.database.unwrap_or(0))
    }

    fn poll_safe(&self, _: u64, _: u32, _: &Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}
