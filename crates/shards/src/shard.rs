//! One shard thread: its way in for sessions, and its housekeeping.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use ahash::AHashMap;
use keyspace::SliceSet;
use tokio::sync::oneshot;

use crate::agenda::Agenda;
use crate::clock::{self, Moment};
use crate::engine::Engine;
use crate::executor::{Executor, Step};
use crate::figures::Meters;
use crate::local::Local;
use crate::schedule::lane::{self, Job, Work};
use crate::schedule::turns::{self, Turns};
use crate::session::{Caller, Session};
use crate::stats::Counter;
use crate::tenant::Tenant;

const TICK: Duration = Duration::from_millis(100);
/// A tenant that has not run on the thread for this long loses its Lua states there.
const IDLE_TICKS: u64 = 300;
const REVIEW_TICKS: u64 = 5;
const SPARE_EXECUTORS: usize = 4;

pub struct Shard {
    engine: Arc<Engine>,
    index: usize,
    pub(crate) turns: Turns,
    locals: RefCell<AHashMap<u64, Rc<Local>>>,
    #[expect(clippy::vec_box, reason = "they move on and off fibers as pointers")]
    executors: RefCell<Vec<Box<Executor>>>,
    /// Tenants whose slice on this thread has deadlines, by the earliest.
    expiring: RefCell<Agenda<Weak<Tenant>>>,
    pub(crate) suspended_runs: Cell<usize>,
}

impl Shard {
    pub(crate) fn new(engine: Arc<Engine>, index: usize) -> Rc<Self> {
        Rc::new(Self {
            engine,
            index,
            turns: Turns::default(),
            locals: RefCell::default(),
            executors: RefCell::default(),
            expiring: RefCell::default(),
            suspended_runs: Cell::new(0),
        })
    }

    #[inline]
    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    #[inline]
    pub(crate) fn meters(&self) -> &Meters {
        &self.engine.post(self.index).meters
    }

    /// Adds to one of a tenant's counters.
    pub fn count(&self, tenant: &Arc<Tenant>, counter: Counter, amount: u64) {
        self.local(tenant).stats.add(counter, amount);
    }

    /// The shard whose thread should have this connection, if that is another. The caller moves it there.
    #[inline]
    pub fn better_home(&self, caller: &mut Caller) -> Option<usize> {
        if caller.seated_in.replace(caller.tenant.id) != Some(caller.tenant.id) {
            caller.seat = caller.tenant.seats_given.fetch_add(1, Relaxed) % self.engine.shards();
        }
        caller.home = self.engine.width.thread_for(caller.seat);
        Some(caller.home).filter(|&home| home != self.index)
    }

    /// Whether requests that the caller reads now would only [wait for a turn](Self::wait_for_turn).
    #[inline]
    pub fn is_turn_awaited(&self, caller: &Caller) -> bool {
        !caller.has_turn && self.turns.has_line() && !self.local(&caller.tenant).account.may_run()
    }

    /// Serving waits by itself. But input that is read only after this is still in the cache when it runs.
    pub async fn wait_for_turn(&self, caller: &mut Caller) {
        caller.ready_since = caller.ready_since.min(Moment::now());
        self.turns.wait(&self.local(&caller.tenant).account).await;
        caller.has_turn = true;
    }

    /// Has the caller's tenant pay for a burst of reads and writes.
    pub fn charge_transfer(&self, caller: &Caller, bytes: usize) {
        self.local(&caller.tenant).account.charge(turns::transfer_nanos(bytes));
    }

    /// Runs the session's ready requests, until none is left, or it has to wait or to be flushed.
    pub async fn serve(self: &Rc<Self>, mut session: Box<Session>) -> Box<Session> {
        while session.can_run() {
            session.caller.queued_at = None;
            let local = self.local(&session.caller.tenant);
            if !session.caller.has_turn && !local.account.may_run() {
                self.wait_for_turn(&mut session.caller).await;
            }
            session.caller.has_turn = false;
            let (executor, work, step) = self.executor(&local).run(Work::Requests(session), || {}).await;
            self.recycle(executor);
            session = match (step, work) {
                (Step::Needs(needs), Work::Requests(mut session)) => {
                    session.caller.queued_at = Some(Moment::now());
                    local.stats.add(Counter::Forwarded, 1);
                    let (connection, served) = oneshot::channel();
                    lane::submit(self, Job::new(Work::Requests(session), needs, Some(connection)));
                    // A job is dropped only as the engine stops, which ends this task too.
                    let Ok(session) = served.await else { return std::future::pending().await };
                    session
                }
                (_, Work::Requests(session)) => session,
                (_, Work::Sweep(..) | Work::Errand(..)) => unreachable!("work keeps its kind"),
            };
        }
        session.caller.end_turn();
        self.turns
            .charge_round_trip(|| self.local(&session.caller.tenant).account.clone(), session.out.len());
        session
    }

    /// Waits for the other connections that are ready to have run. Replies that leave together wake a
    /// client's thread once, and waking it costs more than the write does.
    pub async fn end_of_round(&self) {
        self.turns.end_of_round().await;
    }

    pub(crate) async fn run(self: Rc<Self>) {
        self.meters().runtime.get_or_init(|| tokio::runtime::Handle::current().metrics());
        let (dispenser, keeper) = (self.clone(), self.clone());
        tokio::task::spawn_local(async move { dispenser.turns.dispense().await });
        tokio::task::spawn_local(async move { keeper.keep_house().await });
        let receiver = self.clone();
        _ = tokio::task::spawn_local(async move {
            receiver.engine.post(receiver.index).inbox.serve(&receiver).await
        })
        .await;
        while self.suspended_runs.get() > 0 {
            tokio::task::yield_now().await;
        }
        // Spare executors point back at the shard.
        self.executors.take();
    }

    async fn keep_house(self: &Rc<Self>) {
        for tick in 1u64.. {
            tokio::time::sleep(TICK).await;
            if self.index == 0 {
                clock::synchronize();
                if tick % REVIEW_TICKS == 0 {
                    self.engine.width.review(TICK * REVIEW_TICKS as u32);
                }
            }
            self.start_sweeps();
            self.engine.lingering_tenants().into_iter().for_each(|id| self.forget(id));
            if tick % REVIEW_TICKS == 0 {
                let bytes =
                    self.locals.borrow().values().map(|local| local.workshop.borrow().heap_bytes()).sum();
                self.meters().spare_lua_bytes.store(bytes, Relaxed);
                // Their buffers are as large as a burst has made them.
                self.executors.borrow_mut().truncate(1);
            }
            if tick % IDLE_TICKS == 0 {
                self.executors.take();
                self.locals.borrow_mut().retain(|_, local| local.was_used.take() || is_at_work(local));
            }
        }
    }

    fn forget(&self, tenant: u64) {
        self.executors.borrow_mut().retain(|executor| executor.local.tenant.id != tenant);
        let mut locals = self.locals.borrow_mut();
        if !locals.get(&tenant).is_some_and(is_at_work) {
            locals.remove(&tenant);
        }
    }

    fn start_sweeps(self: &Rc<Self>) {
        let now_ms = Moment::now().unix_us() / 1000;
        let due = self.expiring.borrow_mut().take_due(now_ms);
        for tenant in due.iter().filter_map(Weak::upgrade) {
            self.watch_deadlines(&tenant);
            let cell = &tenant.slices[self.index];
            if cell.earliest_deadline().is_some_and(|deadline| deadline < now_ms) && cell.begin_sweep() {
                lane::submit(
                    self,
                    Job::new(Work::Sweep(tenant, self.index), SliceSet::only(self.index), None),
                );
            }
        }
    }

    /// Must follow whenever the earliest deadline of the tenant's slice on this thread comes nearer.
    pub(crate) fn watch_deadlines(&self, tenant: &Arc<Tenant>) {
        if let Some(deadline) = tenant.slices[self.index].earliest_deadline() {
            self.expiring.borrow_mut().book(tenant.id, deadline, Arc::downgrade(tenant));
        }
    }

    #[inline]
    pub(crate) fn local(&self, tenant: &Arc<Tenant>) -> Rc<Local> {
        let mut locals = self.locals.borrow_mut();
        let local = locals
            .entry(tenant.id)
            .or_insert_with(|| Rc::new(Local::new(self.engine.clone(), tenant.clone())));
        local.was_used.set(true);
        local.clone()
    }

    #[inline]
    pub(crate) fn executor(self: &Rc<Self>, local: &Rc<Local>) -> Box<Executor> {
        let Some(mut executor) = self.executors.borrow_mut().pop() else {
            return Box::new(Executor::new(self.clone(), local.clone()));
        };
        executor.turn_to(local);
        executor
    }

    #[inline]
    pub(crate) fn recycle(&self, mut executor: Box<Executor>) {
        executor.keep_only(SliceSet::EMPTY);
        let mut spares = self.executors.borrow_mut();
        if spares.len() < SPARE_EXECUTORS {
            spares.push(executor);
        }
    }
}

fn is_at_work(local: &Rc<Local>) -> bool {
    Rc::strong_count(local) > 1 || !local.lane.is_idle()
}
