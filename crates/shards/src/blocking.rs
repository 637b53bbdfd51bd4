//! Clients that are blocked on keys, and serving them.
//!
//! Invariant: whoever claims a waiter, be it a writer, its timeout or its disconnection, decides its
//! reply. A writer that loses the race rolls its attempt back, so no element leaves unanswered.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use commands::{Block, CommandError};
use keyspace::{Record, Savepoint, SliceSet};
use parking_lot::Mutex;
use resp::{Args, Protocol, Reply, RespWriter};
use tokio::sync::oneshot;

use crate::client::Client;
use crate::executor::{Executor, Halt, check_reply_size};
use crate::interest::{Interest, ReadyKey};
use crate::quota::BufferCharge;
use crate::session::Caller;
use crate::table::{Action, Row};
use crate::tenant::Tenant;

static NEXT_TICKET: AtomicU64 = AtomicU64::new(0);

/// A reply on its way to its connection, and the charge for it until that takes it over.
type Answer = (RespWriter, BufferCharge);

pub(crate) struct Waiter {
    pub(crate) ticket: u64,
    pub(crate) database: u8,
    /// What serving it may need.
    pub(crate) slices: SliceSet,
    pub(crate) block: Block,
    tenant: Arc<Tenant>,
    command: usize,
    args: Vec<Vec<u8>>,
    protocol: Protocol,
    reply: Mutex<Option<oneshot::Sender<Answer>>>,
}

impl Waiter {
    fn for_each_key(&self, visit: impl Fn(&Interest, &[u8])) {
        for key in &self.args[self.block.keys.clone()] {
            visit(&self.tenant.slices[self.tenant.router.slice_of(key)].interest, key);
        }
    }

    /// Gives the right to reply, to the first who asks.
    fn claim(&self) -> Option<oneshot::Sender<Answer>> {
        let reply = self.reply.lock().take()?;
        self.for_each_key(|interest, key| interest.remove_waiter(key, self));
        Some(reply)
    }

    /// Ends the wait with an error, or as a timeout does. Returns false if it was over already.
    fn dismiss(&self, error: Option<&str>) -> bool {
        let Some(reply) = self.claim() else { return false };
        let mut out = RespWriter::new(self.protocol);
        match error {
            Some(error) => out.error(error.as_bytes()),
            None => out.null_array(),
        }
        _ = reply.send((out, BufferCharge::default()));
        true
    }
}

/// Withdraws the waiter if its connection goes away.
struct Presence(Arc<Waiter>);

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.claim();
    }
}

impl Client {
    pub fn is_blocked(&self) -> bool {
        self.is_paused.load(Relaxed)
            || self.waiter.lock().upgrade().is_some_and(|waiter| waiter.reply.lock().is_some())
    }

    /// Ends its blocking command with an error, or as a timeout does. Returns whether there was one.
    pub fn unblock(&self, error: Option<&str>) -> bool {
        let waiter = self.waiter.lock().upgrade();
        waiter.is_some_and(|waiter| waiter.dismiss(error))
    }

    /// Ends its blocking command if `objection` has an error for the command's index and arguments.
    pub(crate) fn unblock_if(&self, objection: impl Fn(usize, &[&[u8]]) -> Option<String>) {
        let Some(waiter) = self.waiter.lock().upgrade() else { return };
        let args: Args<'_> = waiter.args.iter().map(Vec::as_slice).collect();
        if let Some(error) = objection(waiter.command, &args) {
            waiter.dismiss(Some(&error));
        }
    }
}

/// What a blocking command replies where it may not wait.
pub(crate) fn time_out_at_once(block: &Block, out: &mut impl Reply) {
    if block.moves { out.null() } else { out.null_array() }
}

impl Executor {
    /// Has the caller wait. The command's slices are still held, so no write can slip in between.
    pub(crate) fn block(
        &self,
        caller: &mut Caller,
        command: (usize, &Row),
        args: &[&[u8]],
        mut block: Block,
        protocol: Protocol,
    ) {
        // What is moved may wake others in turn, anywhere.
        let slices =
            if block.moves { self.db.router().all() } else { self.slices_for(&command.1.spec, args) };
        let (sender, mut reply) = oneshot::channel();
        let waiter = Arc::new(Waiter {
            ticket: NEXT_TICKET.fetch_add(1, Relaxed),
            database: caller.database,
            slices,
            args: block.retry_args.take().unwrap_or_else(|| args.iter().map(|arg| arg.to_vec()).collect()),
            block,
            tenant: caller.tenant.clone(),
            command: command.0,
            protocol,
            reply: Mutex::new(Some(sender)),
        });
        waiter.for_each_key(|interest, key| interest.add_waiter(key, &waiter));
        *caller.client.waiter.lock() = Arc::downgrade(&waiter);
        let presence = Presence(waiter);
        caller.wait = Some(Box::pin(async move {
            let presence = presence;
            if let timeout_ms @ 1.. = presence.0.block.timeout_ms {
                match tokio::time::timeout(Duration::from_millis(timeout_ms), &mut reply).await {
                    Ok(reply) => return reply.unwrap_or_default().0,
                    Err(_) => presence.0.dismiss(None),
                };
            }
            reply.await.unwrap_or_default().0
        }));
    }

    /// Tries the commands that are blocked on a key, in order of arrival. Keys that they change in
    /// turn are added to `more`.
    pub(crate) fn serve_waiters(&mut self, ready: &ReadyKey, more: &mut VecDeque<ReadyKey>) {
        let (local, own_database) = (self.local.clone(), self.db.database());
        let interest = &local.tenant.slices[local.tenant.router.slice_of(&ready.key)].interest;
        self.db.select(ready.database);
        let mut from = 0;
        loop {
            let kind = self.db.peek(&ready.key).map(Record::kind);
            let Some(waiter) = interest.next_waiter(ready, from, kind.is_some()) else { break };
            from = waiter.ticket + 1;
            // Serving one waiter may pop or expire another key. That feeds nobody, so those who wait
            // on that key have not had their slices taken, and lose nothing by it.
            let is_held = waiter.slices.without(self.db.attached()).is_empty();
            if is_held && (kind == Some(waiter.block.kind) || waiter.block.wakes_on_removal) {
                self.retry(&waiter, more);
            }
            self.db.pace(16);
        }
        // If the key was found expired, no later command may be left to remove it without its slice.
        self.db.rollback_to(Savepoint::default());
        self.db.select(own_database);
    }

    fn retry(&mut self, waiter: &Waiter, more: &mut VecDeque<ReadyKey>) {
        let Action::Data(handler, _) = self.shard.engine().catalog().commands()[waiter.command].handler
        else {
            unreachable!("only data commands block")
        };
        let args: Args<'_> = waiter.args.iter().map(Vec::as_slice).collect();
        let mut out = RespWriter::new(waiter.protocol);
        out.allow(self.view.settings.max_reply_size);
        let mut result = handler(&mut self.db, &args, &mut out);
        self.db.end_command(&args);
        let charge = BufferCharge::new(&waiter.tenant.buffers);
        let admitted = check_reply_size(&out).and_then(|()| self.charge_reply(&charge, out.len()));
        if let Err(Halt::Refused(refusal)) = admitted.and_then(|()| self.reserve_record()) {
            self.db.rollback_to(Savepoint::default());
            out.truncate(0);
            result = Err(refusal);
        }
        let reply = if matches!(result, Err(CommandError::WouldBlock(_))) { None } else { waiter.claim() };
        let Some(reply) = reply else { return self.db.rollback_to(Savepoint::default()) };
        if let Err(error) = result {
            self.fail(waiter.command, error.into_text().as_bytes(), &mut out);
        }
        self.commit_only(more);
        self.append_records();
        _ = reply.send((out, charge));
    }
}
