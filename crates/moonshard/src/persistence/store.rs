//! One tenant's persistence: its state, and what falls due as time passes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use keyspace::Consumer;
use parking_lot::{Mutex, MutexGuard};
use shards::{Counter, Engine, Moment, Tenant, Unavailable};
use storage::{Disk, Folder, Journal, Pool};

use super::saving::{Purpose, Request};
use super::{Persistence, Settings};
use crate::rounds::TICK;

/// How long after a failed snapshot none is begun unasked.
const RETRY_DELAY: Duration = Duration::from_secs(2);
/// How often the changes of a tenant that is in use are held against `save`.
const SAVE_POINT_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Store {
    pub(super) engine: Arc<Engine>,
    pub(super) tenant: Arc<Tenant>,
    pub(crate) folder: Folder,
    pub(super) disk: Arc<Disk>,
    pub(super) workers: Arc<Pool>,
    /// There, whether on or off, once the files have been read.
    pub(super) journal: OnceLock<Arc<Journal>>,
    pub(crate) loaded_bytes: AtomicU64,
    status: Mutex<Status>,
    /// Held while it loads or saves.
    pub(super) work: Mutex<()>,
    is_called_off: AtomicBool,
    /// Has it [ticked](Self::tick), as it must be after any change to its status.
    pub(super) timekeeper: Waker,
}

#[derive(Default)]
pub(crate) struct Status {
    pub(crate) settings: Settings,
    pub(super) is_loaded: bool,
    /// Commits go to the journal.
    pub(super) is_journaling: bool,
    /// The journal has been turned on or off, and the snapshot that makes that count is still owed.
    pub(super) is_switching: bool,
    pub(super) running: Option<Request>,
    pub(super) queued: Option<Request>,
    /// The error that clients get while the journal is at fault.
    fault: Option<Arc<str>>,
    /// The last snapshot's size, and the journal offset and count of changes that it reaches.
    pub(crate) saved_bytes: u64,
    pub(super) saved_offset: u64,
    pub(super) saved_changes: u64,
    /// When it was made or, with none, when the tenant was opened. In Unix seconds.
    pub(crate) saved_at: u64,
    pub(crate) last_duration: Option<Duration>,
    /// When the last attempt failed, if it did.
    pub(crate) failed_at: Option<Moment>,
    pub(crate) saves: u64,
    pub(crate) rewrites: u64,
}

pub(super) fn unix_seconds() -> u64 {
    Moment::now().unix_us() as u64 / 1_000_000
}

impl Store {
    pub(super) fn new(
        shared: &Persistence,
        engine: &Arc<Engine>,
        tenant: &Arc<Tenant>,
        folder: Folder,
        settings: &Settings,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            engine: engine.clone(),
            tenant: tenant.clone(),
            folder,
            disk: shared.disk.clone(),
            workers: shared.workers.clone(),
            journal: OnceLock::new(),
            loaded_bytes: AtomicU64::new(0),
            status: Mutex::new(Status {
                settings: settings.clone(),
                saved_at: unix_seconds(),
                ..Status::default()
            }),
            work: Mutex::default(),
            is_called_off: AtomicBool::new(false),
            timekeeper: shared.rounds.waker(this.clone()),
        })
    }

    /// Nothing slow is done under this lock.
    pub(crate) fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock()
    }

    pub(crate) fn journal(&self) -> Option<&Journal> {
        self.journal.get().map(|journal| &**journal)
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.status().is_loaded
    }

    /// Turning the journal on or off takes a snapshot, which follows within a second.
    pub(crate) fn reconfigure(&self, settings: &Settings) {
        let mut status = self.status();
        status.settings.clone_from(settings);
        self.journal().into_iter().for_each(|journal| journal.set_policy(settings.appendfsync));
        self.timekeeper.wake_by_ref();
    }

    /// Whether the files do not yet bear out `appendonly`.
    pub(crate) fn is_switching(&self) -> bool {
        let status = self.status();
        status.is_loaded && (status.is_switching || status.is_journaling != status.settings.appendonly)
    }

    pub(crate) fn changes_since_save(&self) -> u64 {
        let saved_changes = self.status().saved_changes;
        self.tenant.total(Counter::Changes) - saved_changes
    }

    /// The bytes of journal after the last snapshot.
    pub(crate) fn journal_bytes(&self) -> u64 {
        let saved_offset = self.status().saved_offset;
        self.journal().map_or(0, |journal| journal.offset() - saved_offset)
    }

    /// Whether stopping now would lose what the settings say to keep.
    pub(super) fn has_unsaved_changes(&self) -> bool {
        let relies_on_snapshots = {
            let Settings { appendonly, save, .. } = &self.status().settings;
            !appendonly && !save.is_empty()
        };
        self.is_switching() || self.has_lost_journal() || relies_on_snapshots && self.changes_since_save() > 0
    }

    pub(super) fn has_lost_journal(&self) -> bool {
        self.journal().and_then(Journal::fault).is_some_and(|fault| fault.needs_snapshot)
    }

    /// Does what is due, and returns when there may be more. Anything unforeseen wakes `timekeeper`.
    pub(super) fn tick(self: &Arc<Self>, timekeeper: &Waker) -> Option<Duration> {
        let journal = self.journal().filter(|_| !self.is_called_off() && self.is_loaded())?;
        let is_in_use = journal.tick(timekeeper);
        self.show_fault();
        let next = self.start_what_is_due(journal);
        is_in_use.then_some(TICK).or(next)
    }

    fn start_what_is_due(self: &Arc<Self>, journal: &Journal) -> Option<Duration> {
        let status = self.status();
        if status.running.is_some() || status.queued.is_some() {
            return None;
        }
        if status.failed_at.is_some_and(|at| Moment::now() - at < RETRY_DELAY) {
            return Some(TICK);
        }
        let Settings { appendonly, rewrite_percentage, rewrite_min_bytes, .. } = status.settings;
        let (base_bytes, grown_bytes) = (status.saved_bytes, journal.offset() - status.saved_offset);
        let is_overgrown = appendonly
            && rewrite_percentage > 0
            && base_bytes + grown_bytes > rewrite_min_bytes as u64
            && grown_bytes * 100 >= base_bytes.saturating_mul(rewrite_percentage);
        let has_save_points = !appendonly && !status.settings.save.is_empty();
        drop(status);
        if is_overgrown || self.is_switching() || self.has_lost_journal() {
            self.request(Purpose::Rewrite);
            return None;
        }
        has_save_points.then(|| self.follow_save_points())?
    }

    fn follow_save_points(self: &Arc<Self>) -> Option<Duration> {
        // In this order, the count is final if the tenant is not in use.
        let (is_in_use, changes) = (self.tenant.is_in_use(&self.timekeeper), self.changes_since_save());
        let status = self.status();
        let reached = status.settings.save.iter().filter(|&&(_, least)| changes >= least.max(1));
        let age = unix_seconds().saturating_sub(status.saved_at);
        let wait = reached.map(|&(seconds, _)| Duration::from_secs(seconds.saturating_sub(age))).min();
        drop(status);
        if wait == Some(Duration::ZERO) {
            self.request(Purpose::Save);
            return None;
        }
        is_in_use.then_some(SAVE_POINT_INTERVAL).or(wait)
    }

    /// Keeps the tenant offline for as long as its journal is at fault.
    pub(super) fn show_fault(&self) {
        let mut status = self.status();
        let fault = self.journal().and_then(Journal::fault).map(|fault| Arc::from(fault.line));
        if fault != status.fault {
            let tenant = self.tenant.name();
            match &fault {
                Some(line) => tracing::error!(tenant, "offline: {line}"),
                None => tracing::info!(tenant, "the journal works again"),
            }
            self.tenant.set_unavailable(fault.clone().map(Unavailable::Offline));
            status.fault = fault;
        }
    }

    pub(super) fn call_off(&self) {
        self.is_called_off.store(true, Relaxed);
    }

    pub(super) fn is_called_off(&self) -> bool {
        self.is_called_off.load(Relaxed)
    }

    /// Returns whether the journal is whole on disk.
    pub(super) fn close(&self) -> bool {
        self.call_off();
        let _work = self.work.lock();
        let outcome = self.journal().map_or(Ok(()), Journal::close);
        outcome
            .inspect_err(|error| {
                tracing::error!(tenant = self.tenant.name(), "cannot close the journal: {error}")
            })
            .is_ok()
    }
}
