//! What all shard threads share, and their start and end.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use commands::Catalog;
use crossbeam_channel::Sender;
use crossbeam_utils::CachePadded;
use keyspace::SliceSet;
use parking_lot::{Mutex, RwLock};
use scripting::Registry;

use crate::figures::Meters;
use crate::schedule::inbox::{Inbox, Message};
use crate::schedule::turns;
use crate::schedule::width::{self, Width};
use crate::settings::Settings;
use crate::shard::Shard;
use crate::table::{self, Action, Row};
use crate::tenant::Tenant;
use crate::{clock, scripts};

/// Past this backlog, whoever makes garbage frees it.
const MAX_QUEUED_GARBAGE: usize = 1024;

/// The parts of a shard that other threads use.
pub(crate) struct Post {
    pub(crate) inbox: Inbox,
    /// Changes when some script on the thread is to be killed. It only says "look".
    pub(crate) kill_flag: CachePadded<AtomicU64>,
    pub(crate) meters: CachePadded<Meters>,
}

pub struct Engine {
    catalog: Catalog<Action>,
    posts: Vec<Post>,
    pub(crate) width: Width,
    pub(crate) registry: Registry,
    tenants: RwLock<Vec<Arc<Tenant>>>,
    /// Kept until nobody else has them, so that no shard thread is the one to free their data.
    removed: Mutex<Vec<Arc<Tenant>>>,
    next_tenant_id: AtomicU64,
    lobby: Arc<Tenant>,
    garbage: Sender<Box<dyn Send>>,
    is_stopping: AtomicBool,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Engine {
    pub const MAX_SHARDS: usize = SliceSet::CAPACITY;

    /// Starts the shard threads. `rows` are the embedder's own commands.
    pub fn start(shards: usize, rows: Vec<Row>) -> io::Result<Arc<Self>> {
        assert!((1..=Self::MAX_SHARDS).contains(&shards));
        clock::synchronize();
        let (garbage, heap) = crossbeam_channel::bounded(MAX_QUEUED_GARBAGE);
        thread::Builder::new().name("free".into()).spawn(move || {
            clock::calibrate();
            heap.iter().for_each(drop);
        })?;
        let engine = Arc::new(Self {
            catalog: table::build(rows),
            posts: (0..shards)
                .map(|_| Post {
                    inbox: Inbox::new(),
                    kill_flag: CachePadded::default(),
                    meters: CachePadded::default(),
                })
                .collect(),
            width: Width::new(shards, thread::available_parallelism()?.get()),
            registry: Registry::new(shards),
            tenants: RwLock::default(),
            removed: Mutex::default(),
            next_tenant_id: AtomicU64::new(0),
            lobby: Arc::new(Tenant::new(u64::from(u32::MAX), "(lobby)", shards, Settings::default())),
            garbage,
            is_stopping: AtomicBool::new(false),
            threads: Mutex::default(),
        });
        for index in 0..shards {
            let (ready, outcome) = crossbeam_channel::bounded(1);
            let shared = engine.clone();
            let thread = thread::Builder::new().name(format!("shard-{index}")).spawn(move || {
                let mut builder = tokio::runtime::Builder::new_current_thread();
                builder.on_thread_unpark(width::note_waking).on_thread_park(|| {
                    turns::note_idle();
                    width::note_sleep();
                });
                match builder.enable_all().build_local(Default::default()) {
                    Ok(runtime) => {
                        _ = ready.send(Ok(()));
                        runtime.block_on(Shard::new(shared, index).run());
                    }
                    Err(error) => _ = ready.send(Err(error)),
                }
            })?;
            outcome.recv().map_err(io::Error::other)??;
            engine.threads.lock().push(thread);
        }
        Ok(engine)
    }

    pub fn shards(&self) -> usize {
        self.posts.len()
    }

    #[inline]
    pub fn catalog(&self) -> &Catalog<Action> {
        &self.catalog
    }

    pub fn add_tenant(&self, name: &str, settings: Settings) -> Arc<Tenant> {
        let id = self.next_tenant_id.fetch_add(1, Relaxed);
        let tenant = Arc::new(Tenant::new(id, name, self.shards(), settings));
        self.tenants.write().push(tenant.clone());
        tenant
    }

    /// Closes its connections and kills its scripts. Its memory goes once they have ended.
    pub fn remove_tenant(&self, tenant: &Arc<Tenant>) {
        self.tenants.write().retain(|other| other.id != tenant.id);
        self.evict_clients(tenant);
        self.registry.flush(tenant.id);
        self.removed.lock().push(tenant.clone());
    }

    /// Frees the removed tenants that nobody has any more, and gives the ids of the others.
    pub(crate) fn lingering_tenants(&self) -> Vec<u64> {
        let mut removed = self.removed.lock();
        removed.extract_if(.., |tenant| Arc::strong_count(tenant) == 1).for_each(|it| self.dispose(it));
        removed.iter().map(|tenant| tenant.id).collect()
    }

    /// Closes a tenant's connections, and kills and rolls back its scripts.
    pub fn evict_clients(&self, tenant: &Tenant) {
        tenant.clients().iter().for_each(|client| client.kill());
        tenant.runs.list().iter().for_each(|run| self.kill(run));
    }

    /// A suspended tenant keeps its data and its connections, but its requests are refused.
    pub fn set_suspended(&self, tenant: &Tenant, is_suspended: bool) {
        tenant.update(|state| state.is_suspended = is_suspended);
        if is_suspended {
            tenant.clients().iter().for_each(|client| _ = client.unblock(Some(&tenant.suspension_error())));
            tenant.runs.list().iter().for_each(|run| self.kill(run));
        }
    }

    /// Where connections are until they log in. It has no data and no users, and is not among the tenants.
    pub fn lobby(&self) -> &Arc<Tenant> {
        &self.lobby
    }

    pub fn tenants(&self) -> Vec<Arc<Tenant>> {
        self.tenants.read().clone()
    }

    /// How many scripts the tenant has in the registry, and the bytes that they are charged.
    pub fn registry_size(&self, tenant: &Tenant) -> (usize, usize) {
        self.registry.size(tenant.id)
    }

    /// A shard for a new connection to start on.
    pub fn next_home(&self) -> usize {
        self.width.thread_for(fastrand::usize(..self.shards()))
    }

    /// Runs `task` on a shard's thread, where it may spawn local tasks.
    pub fn on_shard(&self, index: usize, task: impl FnOnce(&Rc<Shard>) + Send + 'static) {
        self.posts[index].inbox.send(Message::Task(Box::new(task)));
    }

    /// Kills and rolls back every long script, for as long as the daemon `is_stopping`.
    pub fn stop_scripts(&self, is_stopping: bool) {
        self.is_stopping.store(is_stopping, SeqCst);
        self.posts.iter().for_each(|post| _ = post.kill_flag.fetch_add(1, SeqCst));
    }

    /// Stops the scripts, then ends the threads. Not for a shard thread to call.
    pub fn stop(&self) {
        self.stop_scripts(true);
        self.posts.iter().for_each(|post| post.inbox.send(Message::Stop));
        for thread in self.threads.lock().drain(..) {
            thread.join().expect("a shard thread does not panic");
        }
        self.posts.iter().for_each(|post| post.inbox.clear());
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    pub(crate) fn kill(&self, run: &scripts::Run) {
        run.condemn();
        self.posts[run.thread].kill_flag.fetch_add(1, SeqCst);
    }

    #[inline]
    pub(crate) fn post(&self, index: usize) -> &Post {
        &self.posts[index]
    }

    /// Frees something large where that delays no request.
    pub(crate) fn dispose(&self, garbage: impl Send + 'static) {
        _ = self.garbage.try_send(Box::new(garbage));
    }
}
