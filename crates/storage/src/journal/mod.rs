//! One tenant's journal: takes records from shard threads, and says when they are safe to show.
//!
//! Invariant: `safe` passes an offset only once every record before it has been written to the operating
//! system, or synced under `appendfsync always`, or is in a saved snapshot. Room is leased only from space
//! that the disk has set aside, so a full disk refuses a write before it commits.
//!
//! Locks are taken in the order `upkeep`, `tail`, `syncing`, `state`. Shard threads wait only for `state`, under which
//! no file is touched.

pub(crate) mod format;
mod segments;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use keyspace::{Consumer, Effect};
use parking_lot::{Mutex, MutexGuard};

use self::segments::Tail;
use crate::disk::Disk;
use crate::folder::Folder;

/// Writers wait while this much is unwritten.
const MAX_BUFFERED_BYTES: usize = 16 << 20;
/// More than this takes a shard thread too long to write.
const MAX_INLINE_BYTES: usize = 1 << 20;
const MAX_LEASE_BYTES: u64 = 256 << 10;
/// How often a connection goes to the back of its thread's queue while another thread writes. That takes
/// microseconds, and being woken from another thread takes longer.
const MAX_YIELDS: u32 = 200;
/// How long a refusal of space stands before the disk is asked again.
const REFUSAL_LIFETIME: Duration = Duration::from_millis(100);
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// A journal that is left alone for this long gives up its file and its buffers.
const IDLE_TIME: Duration = Duration::from_secs(3);

/// `appendfsync`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SyncPolicy {
    Always,
    #[default]
    EverySecond,
    Never,
}

/// Why a journal takes no records for now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The error line for clients.
    pub line: String,
    /// A failed sync may have lost what was written, and would not fail again. So the journal must be
    /// [restarted](Journal::restart) from a snapshot. A failed write is simply tried again.
    pub needs_snapshot: bool,
}

/// Where the files of a journal end, as loading found them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct End {
    pub offset: u64,
    /// The start of the segment that reaches that far, if one does.
    pub(crate) segment: Option<u64>,
}

struct State {
    /// The records that nobody has begun to write.
    buffer: Vec<u8>,
    /// The offset that the records would reach if every lease were used up.
    promised: u64,
    /// The offset up to which the disk has set space aside.
    reserved: u64,
    /// Space is set aside in steps that grow with use, so that a quiet tenant takes little.
    step_bytes: u64,
    /// The largest lease that is being waited for.
    wanted_bytes: u64,
    refusal: Option<Refusal>,
    written: u64,
    synced: u64,
    policy: SyncPolicy,
    fault: Option<Fault>,
    /// How far records had been appended when a sync last failed.
    failed_at: u64,
    waiters: Vec<Waker>,
    is_write_queued: bool,
    is_sync_queued: bool,
    is_reserving: bool,
    last_sync: Instant,
    /// When `written` was last seen to have moved, and to where. `None` once the journal rests.
    last_use: Option<(Instant, u64)>,
    /// There while the journal rests.
    timekeeper: Option<Waker>,
}

struct Refusal {
    at: Instant,
    /// The lease that there was no room for. `None` if only a step ahead was refused, which a write may not need.
    bytes: Option<u64>,
    line: String,
}

pub struct Journal {
    this: Weak<Self>,
    folder: Folder,
    disk: Arc<Disk>,
    appended: AtomicU64,
    safe: AtomicU64,
    /// Nothing is wrong, and the policy lets a write make records safe.
    is_plain: AtomicBool,
    state: Mutex<State>,
    tail: Mutex<Tail>,
    /// Held while a segment is extended, replaced or removed.
    upkeep: Mutex<()>,
    /// Held during a sync. It has the last segment whose name was synced.
    syncing: Mutex<Option<u64>>,
}

impl Journal {
    /// It touches no file before its first lease.
    pub fn new(folder: Folder, disk: Arc<Disk>, end: End, policy: SyncPolicy) -> Arc<Self> {
        let state = State {
            buffer: Vec::new(),
            promised: end.offset,
            reserved: end.offset,
            step_bytes: segments::MIN_STEP_BYTES,
            wanted_bytes: 0,
            refusal: None,
            written: end.offset,
            // The process that wrote the segment may not have lived to sync it.
            synced: end.segment.unwrap_or(end.offset),
            policy,
            fault: None,
            failed_at: 0,
            waiters: Vec::new(),
            is_write_queued: false,
            is_sync_queued: false,
            is_reserving: false,
            last_sync: Instant::now(),
            last_use: None,
            timekeeper: None,
        };
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            folder,
            disk,
            appended: end.offset.into(),
            safe: end.offset.into(),
            is_plain: (policy != SyncPolicy::Always).into(),
            state: Mutex::new(state),
            tail: Mutex::new(Tail::new(end.segment)),
            upkeep: Mutex::default(),
            syncing: Mutex::default(),
        })
    }

    pub fn set_policy(&self, policy: SyncPolicy) {
        let mut state = self.state.lock();
        state.policy = policy;
        self.announce(state);
    }

    pub fn fault(&self) -> Option<Fault> {
        self.state.lock().fault.clone()
    }

    /// Whether the disk has refused the last write that asked for space.
    pub fn is_out_of_space(&self) -> bool {
        self.state.lock().refusal.as_ref().is_some_and(|refusal| refusal.bytes.is_some())
    }

    pub fn unwritten_bytes(&self) -> u64 {
        let state = self.state.lock();
        self.offset() - state.written
    }

    /// Does what is due by the clock, without waiting. It is to be called about ten times a second.
    /// Returns false if the journal rests, and so needs no call until it wakes `timekeeper`.
    pub fn tick(&self, timekeeper: &Waker) -> bool {
        let mut state = self.state.lock();
        let owes_sync = state.policy != SyncPolicy::Never && state.synced < state.written;
        if state.last_use.is_none() && state.buffer.is_empty() && !owes_sync {
            state.timekeeper = Some(timekeeper.clone());
            return false;
        }
        let now = Instant::now();
        if !state.buffer.is_empty() {
            self.queue_write(&mut state);
        }
        if owes_sync && now - state.last_sync >= SYNC_INTERVAL && state.fault.is_none() {
            self.queue_sync(&mut state);
        }
        match state.last_use {
            Some((_, written)) if written != state.written => state.last_use = Some((now, state.written)),
            Some((at, _)) if now - at > IDLE_TIME && state.buffer.is_empty() => {
                (state.buffer, state.last_use) = (Vec::new(), None);
                self.in_pool(&self.disk.writers, |journal| journal.tail.lock().rest());
            }
            _ => {}
        }
        true
    }

    /// Follows any change that somebody may be waiting for.
    fn announce(&self, mut state: MutexGuard<'_, State>) {
        let syncs_always = state.policy == SyncPolicy::Always;
        self.is_plain.store(state.fault.is_none() && !syncs_always, Relaxed);
        if state.fault.is_none() {
            self.safe.fetch_max(if syncs_always { state.synced } else { state.written }, Release);
        }
        state.last_use = state.last_use.or_else(|| Some((Instant::now(), state.written)));
        state.end_rest();
        let waiters = std::mem::take(&mut state.waiters);
        drop(state);
        waiters.into_iter().for_each(Waker::wake);
    }

    fn in_pool(&self, pool: &crate::Pool, job: fn(&Self)) {
        let this = self.this.upgrade().expect("it is borrowed");
        pool.run(move || job(&this));
    }

    fn queue_write(&self, state: &mut State) {
        if !std::mem::replace(&mut state.is_write_queued, true) {
            self.in_pool(&self.disk.writers, |journal| {
                let mut tail = journal.tail.lock();
                journal.state.lock().is_write_queued = false;
                journal.write(&mut tail);
            });
        }
    }

    fn queue_sync(&self, state: &mut State) {
        if !std::mem::replace(&mut state.is_sync_queued, true) {
            self.in_pool(&self.disk.syncers, |journal| {
                _ = journal.sync();
                // Those who came too late for this sync ask for the next.
                let mut state = journal.state.lock();
                state.is_sync_queued = false;
                journal.announce(state);
            });
        }
    }

    fn queue_reserve(&self, state: &mut State) {
        if !std::mem::replace(&mut state.is_reserving, true) {
            self.in_pool(&self.disk.writers, Self::reserve);
        }
    }

    fn is_safe(&self, offset: u64) -> bool {
        self.safe.load(Acquire) >= offset
    }
}

impl State {
    #[inline]
    fn end_rest(&mut self) {
        if let Some(timekeeper) = self.timekeeper.take() {
            timekeeper.wake();
        }
    }

    fn wait(&mut self, context: &Context<'_>) {
        if !self.waiters.last().is_some_and(|waker| waker.will_wake(context.waker())) {
            self.waiters.push(context.waker().clone());
        }
    }
}

impl Consumer for Journal {
    fn poll_lease(&self, bytes: usize, context: &Context<'_>) -> Poll<Result<usize, String>> {
        let (mut state, bytes) = (self.state.lock(), bytes as u64);
        if let Some(fault) = &state.fault {
            return Poll::Ready(Err(fault.line.clone()));
        }
        let free_bytes = state.reserved.saturating_sub(state.promised);
        let refusal = state.refusal.as_ref().filter(|refusal| refusal.at.elapsed() < REFUSAL_LIFETIME);
        if state.buffer.len() >= MAX_BUFFERED_BYTES {
            self.queue_write(&mut state);
        } else if bytes <= free_bytes {
            let (granted, is_refused) = (bytes.max(MAX_LEASE_BYTES.min(free_bytes / 8)), refusal.is_some());
            state.promised += granted;
            if free_bytes - granted < state.step_bytes / 4 && !is_refused {
                self.queue_reserve(&mut state);
            }
            return Poll::Ready(Ok(granted as usize));
        } else if let Some(refusal) =
            refusal.filter(|refusal| refusal.bytes.is_some_and(|least| bytes >= least))
        {
            return Poll::Ready(Err(refusal.line.clone()));
        } else {
            state.wanted_bytes = state.wanted_bytes.max(bytes);
            self.queue_reserve(&mut state);
        }
        state.wait(context);
        Poll::Pending
    }

    fn end_lease(&self, bytes: usize) {
        let mut state = self.state.lock();
        state.promised = state.promised.saturating_sub(bytes as u64).max(self.offset());
    }

    fn encode(&self, effects: &mut dyn Iterator<Item = Effect<'_>>, records: &mut Vec<u8>) {
        format::encode_record(effects, records);
    }

    fn append(&self, records: &[u8]) {
        let mut state = self.state.lock();
        state.buffer.extend_from_slice(records);
        let appended = self.offset() + records.len() as u64;
        self.appended.store(appended, Release);
        state.promised = state.promised.max(appended);
        state.end_rest();
    }

    #[inline]
    fn offset(&self) -> u64 {
        self.appended.load(Acquire)
    }

    fn poll_safe(&self, offset: u64, attempt: u32, context: &Context<'_>) -> Poll<()> {
        if self.is_safe(offset) {
            return Poll::Ready(());
        }
        if attempt < MAX_YIELDS && self.is_plain.load(Relaxed) && self.disk.is_quick() {
            // A thread runs all its ready connections before any replies, so one write serves them all.
            let Some(mut tail) = self.tail.try_lock() else {
                context.waker().wake_by_ref();
                return Poll::Pending;
            };
            if tail.is_open()
                && self.offset() - self.safe.load(Acquire).min(offset) <= MAX_INLINE_BYTES as u64
            {
                self.write(&mut tail);
                if self.is_safe(offset) {
                    return Poll::Ready(());
                }
            }
        }
        let mut state = self.state.lock();
        match state.policy {
            _ if self.is_safe(offset) => return Poll::Ready(()),
            _ if state.fault.is_some() => {}
            SyncPolicy::Always => self.queue_sync(&mut state),
            _ => self.queue_write(&mut state),
        }
        state.wait(context);
        Poll::Pending
    }
}
