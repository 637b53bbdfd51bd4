//! Joins each tenant to its files: loads it, gives it a journal, and has its snapshots taken.

mod copying;
mod loading;
mod saving;
mod store;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
pub(crate) use saving::Purpose;
use shards::{Engine, Pause, PauseCause, Tenant, Unavailable};
use storage::{DirLock, Disk, Folder, Pool, SyncPolicy};
pub(crate) use store::Store;

use crate::rounds::{Rounds, TICK};
use crate::tenancy::{DEFAULT, lifecycle};

/// Snapshots and loads beyond this many wait their turn.
const MIN_WORKERS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub appendonly: bool,
    pub appendfsync: SyncPolicy,
    /// Seconds, and how many changes in that time call for a snapshot.
    pub save: Vec<(u64, u64)>,
    pub rewrite_percentage: u64,
    pub rewrite_min_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            appendonly: true,
            appendfsync: SyncPolicy::EverySecond,
            save: vec![(3600, 1), (300, 100), (60, 10_000)],
            rewrite_percentage: 100,
            rewrite_min_bytes: 64 << 20,
        }
    }
}

/// What all tenants' stores share.
pub struct Persistence {
    dir: PathBuf,
    _lock: Option<DirLock>,
    pub(crate) disk: Arc<Disk>,
    workers: Arc<Pool>,
    stores: RwLock<HashMap<String, Arc<Store>>>,
    rounds: Arc<Rounds<Store>>,
    is_stopping: AtomicBool,
}

impl Persistence {
    pub(crate) fn start(dir: &Path, shards: usize) -> io::Result<Arc<Self>> {
        Self::new(dir, Some(DirLock::take(dir)?), shards)
    }

    /// For an engine in which no tenant is ever [opened](Self::open).
    pub(crate) fn without_folder() -> io::Result<Arc<Self>> {
        Self::new(Path::new(""), None, 1)
    }

    fn new(dir: &Path, lock: Option<DirLock>, shards: usize) -> io::Result<Arc<Self>> {
        let persistence = Arc::new(Self {
            dir: dir.into(),
            _lock: lock,
            disk: Disk::new()?,
            workers: Arc::new(Pool::new("snapshot", shards.max(MIN_WORKERS))?),
            stores: RwLock::default(),
            rounds: Rounds::new(),
            is_stopping: AtomicBool::new(false),
        });
        let weak = Arc::downgrade(&persistence);
        std::thread::Builder::new().name("persistence".into()).spawn(move || keep_time(&weak))?;
        Ok(persistence)
    }

    /// Must precede the tenant's first request. If it has files, it answers `LOADING` until they are read.
    pub(crate) fn open(&self, engine: &Arc<Engine>, tenant: &Arc<Tenant>, settings: &Settings) {
        let folder = Folder::new(lifecycle::folders(&self.dir).join(tenant.name()));
        let store = Store::new(self, engine, tenant, folder, settings);
        self.stores.write().insert(tenant.name().into(), store.clone());
        store.open(Some(&*self.dir).filter(|_| tenant.name() == DEFAULT));
    }

    /// `None` once the tenant has been dropped.
    pub(crate) fn store(&self, tenant: &Tenant) -> Option<Arc<Store>> {
        self.stores.read().get(tenant.name()).filter(|store| std::ptr::eq(&*store.tenant, tenant)).cloned()
    }

    /// After this nothing touches the tenant's files.
    pub(crate) fn forget(&self, tenant: &Tenant) {
        let store = self.stores.write().remove(tenant.name());
        store.into_iter().for_each(|store| _ = store.close());
    }

    fn all(&self) -> Vec<Arc<Store>> {
        self.stores.read().values().cloned().collect()
    }

    /// Why the daemon should get no traffic, if it should not.
    pub(crate) fn unreadiness(&self) -> Option<&'static str> {
        if self.is_stopping.load(Relaxed) {
            return Some("stopping");
        }
        let is_loading = |store: &Arc<Store>| store.tenant.unavailable() == Some(Unavailable::Loading);
        self.stores.read().values().any(is_loading).then_some("loading")
    }

    /// Those whose files are being read, saved or closed.
    pub(crate) fn busy_tenants(&self) -> Vec<String> {
        let is_busy = |store: &&Arc<Store>| store.work.is_locked() || store.status().queued.is_some();
        self.all().iter().filter(is_busy).map(|store| store.tenant.name().into()).collect()
    }

    /// Spares clients a `LOADING` that would be over at once.
    pub(crate) fn await_quick_loads(&self) {
        let deadline = Instant::now() + Duration::from_millis(200);
        while self.unreadiness().is_some() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Holds every request back and takes the last snapshots: all, none or, by default, those of the tenants
    /// that have no journal to rely on. Returns whether to stop. If not, service has resumed.
    pub(crate) fn save_for_stop(&self, engine: &Engine, saves: Option<bool>, is_forced: bool) -> bool {
        let stores = self.all();
        let hold_back = |is_stopping: bool| {
            let pause = is_stopping.then_some(Pause::OF_ALL);
            self.is_stopping.store(is_stopping, Relaxed);
            stores.iter().for_each(|store| store.tenant.set_pause(PauseCause::Shutdown, pause));
            engine.stop_scripts(is_stopping);
        };
        hold_back(true);
        let due = stores
            .iter()
            .filter(|store| store.is_loaded() && saves.unwrap_or_else(|| store.has_unsaved_changes()));
        let outcomes: Vec<_> = due.map(|store| store.request(Purpose::Save)).collect();
        let failures = outcomes.into_iter().filter_map(|outcome| outcome.blocking_recv().ok()?.err()).count();
        if failures > 0 && !is_forced {
            hold_back(false);
        }
        failures == 0 || is_forced
    }

    /// Calls off loads and snapshots, and syncs the journals. The engine must still be running. Returns
    /// whether all went well.
    pub(crate) fn close(&self) -> bool {
        let (stores, (sender, outcomes)) = (self.all(), std::sync::mpsc::channel());
        stores.iter().for_each(|store| store.call_off());
        for store in stores {
            let sender = sender.clone();
            self.workers.run(move || _ = sender.send(store.close()));
        }
        drop(sender);
        outcomes.iter().filter(|&has_closed| !has_closed).count() == 0
    }
}

fn keep_time(persistence: &Weak<Persistence>) {
    loop {
        std::thread::sleep(TICK);
        let Some(persistence) = persistence.upgrade() else { return };
        persistence.rounds.tick(Store::tick);
    }
}
