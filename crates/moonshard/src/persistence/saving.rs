//! Takes a tenant's snapshots, one at a time. Saving, compacting and switching the journal are all this.
//!
//! Invariant: a request is met by a snapshot that begins after it. All that arrive during one share the next.

use std::io;
use std::sync::Arc;

use keyspace::Targets;
use replication::FullCopy;
use shards::{Moment, Snapshot};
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
    replicas: Vec<oneshot::Sender<FullCopy>>,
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
        let (waiter, outcome) = oneshot::channel();
        self.join_next(purpose, |request| {
            request.waiters.retain(|waiter| !waiter.is_closed());
            request.waiters.push(waiter);
        });
        outcome
    }

    /// Asks for a snapshot that the replication stream goes on from. If that fails, nothing comes.
    pub(crate) fn request_copy(self: &Arc<Self>) -> oneshot::Receiver<FullCopy> {
        let (replica, copy) = oneshot::channel();
        self.join_next(Purpose::Save, |request| {
            request.replicas.retain(|replica| !replica.is_closed());
            request.replicas.push(replica);
        });
        copy
    }

    fn join_next(self: &Arc<Self>, purpose: Purpose, join: impl FnOnce(&mut Request)) {
        let mut status = self.status();
        if status.running.is_none() && status.queued.is_none() {
            self.clone().serve_queued();
        }
        let request = status.queued.get_or_insert_default();
        request.purposes[purpose as usize] = true;
        join(request);
    }

    fn serve_queued(self: Arc<Self>) {
        self.workers.clone().run(move || {
            let (_work, started, tenant) = (self.work.lock(), Moment::now(), self.tenant.name());
            let mut status = self.status();
            status.running = status.queued.take();
            let replicas = status.running.as_mut().map(|request| std::mem::take(&mut request.replicas));
            let is_save =
                status.running.as_ref().is_some_and(|request| request.purposes[Purpose::Save as usize]);
            drop(status);
            let outcome = if is_save { self.save(replicas.unwrap_or_default()) } else { self.compact() };
            let outcome = outcome.map_err(|error| error.to_string());
            crate::allocator::release_own_pages();
            self.show_fault();
            let (mut status, duration) = (self.status(), Moment::now() - started);
            let Request { purposes: [is_save, is_rewrite], waiters, .. } =
                status.running.take().unwrap_or_default();
            (status.last_duration, status.failed_at) = (Some(duration), outcome.is_err().then(Moment::now));
            status.saves += u64::from(is_save && outcome.is_ok());
            status.rewrites += u64::from(is_rewrite && outcome.is_ok());
            if status.queued.is_some() {
                self.clone().serve_queued();
            }
            drop(status);
            self.timekeeper.wake_by_ref();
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

    /// Nobody needs a compaction to be of one given instant. So it starts again, once, if a flush outdates it.
    fn compact(&self) -> io::Result<()> {
        match self.save_unless(Vec::new(), Snapshot::is_outdated) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => self.save(Vec::new()),
            outcome => outcome,
        }
    }

    /// Only while `work` is held.
    pub(super) fn save(&self, replicas: Vec<oneshot::Sender<FullCopy>>) -> io::Result<()> {
        self.save_unless(replicas, |_| false)
    }

    fn save_unless(
        &self,
        replicas: Vec<oneshot::Sender<FullCopy>>,
        is_useless: fn(&Snapshot) -> bool,
    ) -> io::Result<()> {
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
        let on = if replicas.is_empty() { on } else { on | Targets::REPLICAS };
        let mut snapshot = self.engine.snapshot(&self.tenant, on, off);
        let (code, [offset, stream_offset], changes) =
            (std::mem::take(&mut snapshot.code), snapshot.offsets, snapshot.changes);
        let database = snapshot.stream_database;
        let batches = std::iter::from_fn(move || {
            let batch = snapshot.next()?;
            Some(if is_useless(&snapshot) {
                Err(io::ErrorKind::Interrupted.into())
            } else {
                go_on().map(|()| batch)
            })
        });
        let bytes = self.folder.save_for_replicas(&code, offset, database, batches)?;
        for replica in replicas {
            if let Ok((bytes, file)) = self.folder.open_snapshot() {
                _ = replica.send(FullCopy { offset: stream_offset, bytes, file: Box::new(file) });
            }
        }
        let mut status = self.status();
        (status.saved_bytes, status.saved_offset, status.saved_changes) = (bytes, offset, changes);
        (status.saved_at, status.is_switching) = (unix_seconds(), false);
        drop(status);
        if is_on { journal.saved(offset) } else { journal.retire() }
    }
}
