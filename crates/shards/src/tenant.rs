//! One tenant: a whole Redis server's worth of state, shared by all threads.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use crossbeam_utils::CachePadded;
use keyspace::{Consumer, DatabaseSize, Router, Targets};
use parking_lot::{Mutex, RwLock};
use scripting::Functions;
use tokio::sync::Notify;

use crate::access::AccessLog;
use crate::availability::Unavailable;
use crate::client::Client;
use crate::pauses::{Pause, PauseCause, Pauses};
use crate::pubsub::Channels;
use crate::quota::{Bucket, Buffers, LuaMemory};
use crate::scripts::{Preloaded, Runs};
use crate::settings::Settings;
use crate::slice_cell::SliceCell;
use crate::slowlog::SlowLog;
use crate::stats::{Counter, Ledger, Totals};

/// What every request reads and few change. Each thread works from a copy.
#[derive(Clone, Default)]
pub(crate) struct State {
    pub(crate) settings: Settings,
    pub(crate) functions: Arc<Functions>,
    pub(crate) preloaded: Arc<Preloaded>,
    /// Changes when scripts or functions are removed. Lua states from before are then dropped.
    pub(crate) code_epoch: u64,
    pub(crate) monitors: Arc<[Arc<Client>]>,
    pub(crate) pauses: Pauses,
    pub(crate) is_suspended: bool,
    pub(crate) unavailable: Option<Unavailable>,
    /// The consumers that are on. It changes only under all slices.
    pub(crate) targets: Targets,
    /// It changes only under all slices too.
    pub(crate) is_replica: bool,
    /// It has fewer than `min-replicas-to-write`.
    pub(crate) lacks_replicas: bool,
}

pub struct Tenant {
    pub(crate) id: u64,
    name: String,
    pub(crate) router: Router,
    pub(crate) slices: Box<[CachePadded<SliceCell>]>,
    state: RwLock<State>,
    version: CachePadded<AtomicU64>,
    pub(crate) state_changed: Notify,
    pub(crate) channels: RwLock<Channels>,
    pub(crate) clients: Mutex<BTreeMap<u64, Arc<Client>>>,
    pub(crate) seats_given: AtomicUsize,
    /// Ids are the tenant's own, so that they say nothing of other tenants' traffic.
    last_client_id: AtomicU64,
    pub(crate) buffers: Buffers,
    pub(crate) requests: Bucket,
    pub(crate) log_lines: Bucket,
    /// Those that have been past the rate since a script last logged.
    pub(crate) dropped_log_lines: AtomicU64,
    pub(crate) lua: LuaMemory,
    pub(crate) access_log: Mutex<AccessLog>,
    pub(crate) runs: Runs,
    /// The journal and the replication stream.
    pub(crate) consumers: [OnceLock<Arc<dyn Consumer>>; 2],
    /// Held from a change to scripts or functions until its record is appended.
    pub(crate) code_order: Mutex<()>,
    pub(crate) slowlog: Mutex<SlowLog>,
    pub(crate) ledger: Mutex<Ledger>,
    peak_memory_bytes: AtomicUsize,
}

impl Tenant {
    pub(crate) fn new(id: u64, name: &str, slices: usize, settings: Settings) -> Self {
        Self {
            id,
            name: name.into(),
            router: Router::new(slices, id as usize),
            slices: (0..slices).map(|_| CachePadded::new(SliceCell::new())).collect(),
            state: RwLock::new(State { settings, ..State::default() }),
            version: CachePadded::default(),
            state_changed: Notify::new(),
            channels: RwLock::default(),
            clients: Mutex::default(),
            seats_given: AtomicUsize::new(0),
            last_client_id: AtomicU64::new(0),
            buffers: Buffers::default(),
            requests: Bucket::default(),
            log_lines: Bucket::default(),
            dropped_log_lines: AtomicU64::new(0),
            lua: LuaMemory::default(),
            access_log: Mutex::default(),
            runs: Runs::default(),
            consumers: Default::default(),
            code_order: Mutex::default(),
            slowlog: Mutex::default(),
            ledger: Mutex::default(),
            peak_memory_bytes: AtomicUsize::new(0),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn router(&self) -> Router {
        self.router
    }

    pub fn settings(&self) -> Settings {
        self.state.read().settings.clone()
    }

    pub fn set_settings(&self, settings: Settings) {
        self.update(|state| state.settings = settings);
    }

    pub fn pauses(&self) -> Pauses {
        self.state.read().pauses
    }

    pub fn set_pause(&self, cause: PauseCause, pause: Option<Pause>) {
        self.update(|state| state.pauses.set(cause, pause));
    }

    pub fn unavailable(&self) -> Option<Unavailable> {
        self.state.read().unavailable.clone()
    }

    pub fn is_suspended(&self) -> bool {
        self.state.read().is_suspended
    }

    pub fn functions(&self) -> Arc<Functions> {
        self.state.read().functions.clone()
    }

    pub(crate) fn preloaded(&self) -> Arc<Preloaded> {
        self.state.read().preloaded.clone()
    }

    /// Its connections, oldest first.
    pub fn clients(&self) -> Vec<Arc<Client>> {
        self.clients.lock().values().cloned().collect()
    }

    pub fn oldest_client(&self) -> Option<Arc<Client>> {
        self.clients.lock().values().find(|client| !client.is_killed()).cloned()
    }

    pub fn client_count(&self) -> usize {
        self.clients.lock().len()
    }

    pub(crate) fn next_client_id(&self) -> u64 {
        self.last_client_id.fetch_add(1, Relaxed) + 1
    }

    pub fn client(&self, id: u64) -> Option<Arc<Client>> {
        self.clients.lock().get(&id).cloned()
    }

    /// What its data takes. Like all its figures, this needs no slice.
    pub fn memory_bytes(&self) -> usize {
        let bytes = self.slices.iter().map(|cell| cell.memory_bytes()).sum();
        self.peak_memory_bytes.fetch_max(bytes, Relaxed);
        bytes
    }

    /// The most that [`Self::memory_bytes`] has given. Following every write would make threads share a line.
    pub fn peak_memory_bytes(&self) -> usize {
        self.peak_memory_bytes.load(Relaxed)
    }

    pub fn database_size(&self, database: usize) -> DatabaseSize {
        let sizes = || self.slices.iter().filter_map(|cell| cell.size_of(database));
        let total = |part: usize| sizes().map(|size| size[part].load(Relaxed)).sum();
        DatabaseSize { keys: total(0), volatile: total(1) }
    }

    /// Everything counted since it was created. These figures only grow.
    pub fn totals(&self) -> Totals {
        self.ledger.lock().totals()
    }

    /// One figure of [`Self::totals`].
    pub fn total(&self, counter: Counter) -> u64 {
        self.ledger.lock().total(counter)
    }

    /// Whether it has lately run on some thread. If not, its figures stand still until `waker` is woken.
    pub fn is_in_use(&self, waker: &Waker) -> bool {
        self.ledger.lock().is_open(waker)
    }

    /// Everything counted since [`Self::reset_stats`].
    pub fn totals_since_reset(&self) -> Totals {
        self.ledger.lock().totals_since_reset()
    }

    pub fn requests_per_second(&self) -> u64 {
        self.ledger.lock().requests_per_second()
    }

    pub fn reset_stats(&self) {
        self.ledger.lock().reset();
    }

    /// Every request that starts after this returns sees the change.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.write();
        let code_epoch = state.code_epoch;
        let result = change(&mut state);
        if state.code_epoch != code_epoch {
            self.recount_kept_lua(&state.functions);
        }
        self.version.fetch_add(1, Release);
        drop(state);
        self.state_changed.notify_waiters();
        result
    }

    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Acquire)
    }

    pub(crate) fn copy_state(&self) -> (u64, State) {
        let state = self.state.read();
        (self.version(), state.clone())
    }
}
