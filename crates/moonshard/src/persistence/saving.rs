//! Takes a tenant's snapshots, one at a time. Saving, compacting and switching the journal are all this.
//!
//! Invariant: a request is met by a snapshot that begins after it. All that arrive during one share the next.

use std::io;
use std::sync::Arc;

use keyspace::Targets;
use shards::Moment;
use tokio::sync::oneshot;

use super::Store;
use super::store::{Status, unix_seconds};

/// Which of Redis's two kinds of background work a snapshot is shown as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Save,
    Rewrite,
}

#[derive(Default)]
pub(super) struct Request {
    /// By [`Purpose`].
    purposes: [bool; 2],
    waiters: Vec<oneshot::Sender<Result<(), String>>>,
}

impl Status {
    /// Whether such a snapshot is being taken, or is waiting its turn.
    pub(crate) fn is_under_way(&self, purpose: Purpose) -> bool {
        self.running.iter().chain(&self.queued).any(|request| request.purposes[purpose as usize])
    }
}

impl Store {
    /// The tenant must be loaded. The outcome need not be waited for.
    pub(crate) fn request(self: &Arc<Self>, purpose: Purpose) -> oneshot::Receiver<Result<(), String>> {
        let (mut status, (waiter, outcome)) = (self.status(), oneshot::channel());
        if status.running.is_none() && status.queued.is_none() {
            self.clone().serve_queued();
        }
        let request = status.queued.get_or_insert_default();
        request.purposes[purpose as usize] = true;
        request.waiters.retain(|waiter| !waiter.is_closed());
        request.waiters.push(waiter);
        outcome
    }

    fn serve_queued(self: Arc<Self>) {
        self.workers.clone().run(move || {
            let (_work, started, tenant) = (self.work.lock(), Moment::now(), self.tenant.name());
            let mut status = self.status();
            status.running = status.queued.take();
            drop(status);
            let outcome = self.save().map_err(|error| error.to_string());
            self.show_fault();
            let (mut status, duration) = (self.status(), Moment::now() - started);
            let Request { purposes: [is_save, is_rewrite], waiters } =
                status.running.take().unwrap_or_default();
            (status.last_duration, status.failed_at) = (Some(duration), outcome.is_err().then(Moment::now));
            status.saves += u64::from(is_save && outcome.is_ok());
            status.rewrites += u64::from(is_rewrite && outcome.is_ok());
            if status.queued.is_some() {
                self.clone().serve_queued();
            }
            drop(status);
            match &outcome {
                Ok(()) => tracing::info!(tenant, "saved a snapshot in {duration:.3?}"),
                Err(_) if self.is_called_off() => {}
                Err(error) => {
                    tracing::error!(tenant, "cannot save in {}: {error}", self.folder.path.display())
                }
            }
            waiters.into_iter().for_each(|waiter| _ = waiter.send(outcome.clone()));
        });
    }

    fn save(&self) -> io::Result<()> {
        let go_on = || if self.is_called_off() { Err(io::Error::other("it was called off")) } else { Ok(()) };
        go_on()?;
        let journal = self.journal().expect("it is loaded");
        let mut status = self.status();
        let (was_on, is_on) = (status.is_journaling, status.settings.appendonly);
        status.is_switching |= was_on != is_on;
        status.is_journaling = is_on;
        drop(status);
        if is_on && (!was_on || self.has_lost_journal()) {
            journal.restart();
        } else if is_on {
            journal.rotate()?;
        }
        let (on, off) =
            if is_on { (Targets::DISK, Targets::empty()) } else { (Targets::empty(), Targets::DISK) };
        let mut snapshot = self.engine.snapshot(&self.tenant, on, off);
        let (code, [offset, _], changes) =
            (std::mem::take(&mut snapshot.code), snapshot.offsets, snapshot.changes);
        let bytes = self.folder.save(&code, offset, snapshot.map(|batch| go_on().map(|()| batch)))?;
        let mut status = self.status();
        (status.saved_bytes, status.saved_offset, status.saved_changes) = (bytes, offset, changes);
        (status.saved_at, status.is_switching) = (unix_seconds(), false);
        drop(status);
        if is_on { journal.saved(offset) } else { journal.retire() }
    }
}
