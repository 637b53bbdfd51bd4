//! Runs a session's requests on a fiber, keeping the slices that it takes from one to the next.

mod commit;
mod context;
mod holding;
mod lookahead;
mod memory;
mod pause;
mod request;
mod sweep;
mod turn;

use std::rc::Rc;

pub use context::{Context, Halt, Outcome};
use corosensei::stack::DefaultStack;
use keyspace::{Db, SliceSet};
pub(crate) use request::check_reply_size;
use resp::SpareArgs;
use turn::Turn;

use crate::consumers::Feeds;
use crate::local::{Local, View};
use crate::pubsub::Outbox;
use crate::schedule::fiber::{self, Fiber, Resumed};
use crate::schedule::lane::Work;
use crate::schedule::turns::TIME_SLICE;
use crate::session::Session;
use crate::shard::Shard;
use crate::stats::Counter;

/// A request of up to this many time slices, such as compiling a large script, calls for no more threads.
const BRIEF_SUSPENSIONS: u32 = 20;

/// Why the executor has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Done,
    /// Its time slice is over.
    Paused,
    /// The next request must wait for these slices.
    Needs(SliceSet),
}

pub(crate) struct Executor {
    pub(crate) shard: Rc<Shard>,
    pub(crate) local: Rc<Local>,
    pub(crate) view: Rc<View>,
    pub(crate) db: Db,
    pub(crate) turn: Rc<Turn>,
    /// The slices that the running request has asked for. Others are only left over from earlier ones.
    required: SliceSet,
    pub(crate) outbox: Outbox,
    pub(crate) feeds: Feeds,
    /// The running request is inside `EXEC`.
    pub(crate) in_transaction: bool,
    /// The running request has begun to use its clock and its slices.
    pub(crate) is_under_way: bool,
    /// The running request is one command that reads.
    pub(crate) is_plain_read: bool,
    /// It is applying a primary's stream.
    pub(crate) is_following: bool,
    /// The last `TIME` that a script saw.
    pub(crate) last_time_seen_us: i64,
    spare_args: SpareArgs,
    stack: Option<DefaultStack>,
}

impl Executor {
    pub(crate) fn new(shard: Rc<Shard>, local: Rc<Local>) -> Self {
        let (turn, view) = (Rc::<Turn>::default(), local.view());
        let mut db = Db::new(local.tenant.router, fastrand::u64(..), Some(turn.clone()));
        db.set_settings(view.settings.data);
        let mut executor = Self {
            shard,
            local,
            view,
            db,
            turn,
            required: SliceSet::EMPTY,
            outbox: Outbox::default(),
            in_transaction: false,
            is_under_way: false,
            is_plain_read: false,
            is_following: false,
            last_time_seen_us: 0,
            feeds: Feeds::default(),
            spare_args: SpareArgs::default(),
            stack: None,
        };
        executor.follow_consumers(true);
        executor
    }

    /// Makes a spare executor work for a tenant.
    #[inline]
    pub(crate) fn turn_to(&mut self, local: &Rc<Local>) {
        if !Rc::ptr_eq(&self.local, local) {
            self.local = local.clone();
            self.db.set_router(local.tenant.router);
            self.take_new_view();
            self.follow_consumers(true);
        }
    }

    /// Catches up with the tenant's state, and returns whether that had changed.
    #[inline]
    pub(crate) fn refresh(&mut self) -> bool {
        let is_stale = self.view.version != self.local.tenant.version();
        if is_stale {
            self.take_new_view();
        }
        is_stale
    }

    #[cold]
    pub(crate) fn take_new_view(&mut self) {
        self.view = self.local.view();
        if self.is_following {
            self.view = Rc::new(self.view.without_limits());
        }
        self.db.set_settings(self.view.settings.data);
        self.follow_consumers(false);
    }

    /// Works for about one time slice, or for as many as a single long request takes.
    pub(crate) async fn run(
        mut self: Box<Self>,
        mut work: Work,
        mut on_suspension: impl FnMut(),
    ) -> (Box<Self>, Work, Step) {
        let (shard, local, turn) = (self.shard.clone(), self.local.clone(), self.turn.clone());
        let mut resumed_at = turn.start();
        turn.suspensions.set(0);
        let stack = self.stack.take().unwrap_or_else(fiber::new_stack);
        let mut fiber = Fiber::new(stack, move || {
            let step = match &mut work {
                Work::Requests(session) => self.run_requests(session),
                Work::Sweep(_, slice) => self.sweep(*slice),
                Work::Errand(_, errand) => errand(&mut self),
            };
            self.append_records();
            self.publish_counts();
            (self, work, step)
        });
        loop {
            let resumed = fiber.resume();
            let spent_nanos = turn.now().nanos_since(resumed_at);
            local.account.charge(spent_nanos);
            local.stats.add(Counter::BusyNanos, spent_nanos);
            match resumed {
                Resumed::Finished((mut executor, work, step), stack) => {
                    executor.stack = Some(stack);
                    let is_serial = executor.holds_most() && executor.has_quick_requests();
                    let serial_nanos = if is_serial { spent_nanos } else { 0 };
                    shard.engine().width.note_run(shard.index(), local.tenant.id, serial_nanos, turn.now());
                    if turn.suspensions() > 0 {
                        executor.keep_only(SliceSet::EMPTY);
                    }
                    return (executor, work, step);
                }
                Resumed::Suspended(suspended) => fiber = suspended,
            }
            turn.suspensions.update(|count| count.saturating_add(1));
            turn.held.get().iter().for_each(|index| local.tenant.slices[index].lock.mark_suspended());
            turn.warden.inspect(&shard, &local, turn.held.get(), turn.now());
            on_suspension();
            if turn.suspensions() > BRIEF_SUSPENSIONS {
                shard.engine().width.widen();
            }
            shard.suspended_runs.update(|count| count + 1);
            if let Some(awaited) = turn.awaited.take() {
                awaited.await;
            }
            shard.turns.wait(&local.account).await;
            shard.suspended_runs.update(|count| count - 1);
            resumed_at = turn.start();
            turn.running_since.set(resumed_at);
        }
    }

    fn run_requests(&mut self, session: &mut Session) -> Step {
        let (shard, started, mut count) = (self.shard.clone(), self.turn.now(), 0);
        let ends_at = started + TIME_SLICE;
        session.caller.ready_since = session.caller.ready_since.min(started);
        let step = loop {
            if !session.can_run() {
                break Step::Done;
            }
            if self.turn.now() >= ends_at {
                break Step::Paused;
            }
            let Session { requests, out, caller, .. } = session;
            if count as usize % lookahead::WARMED_REQUESTS == 1 {
                self.warm_up(requests);
            }
            let mut args = self.spare_args.take();
            args.extend(requests.peek(0).expect("the session can run"));
            let interruption = self.request(shard.engine().catalog(), caller, &args, out);
            self.spare_args.put_back(args);
            match interruption {
                Some(Step::Needs(slices)) => break Step::Needs(slices | self.slices_for_pipeline(requests)),
                Some(step) => break step,
                None => requests.pop(),
            }
            count += 1;
        };
        if let Some(nanos) = self.turn.now().nanos_since(started).checked_div(count) {
            // One run in which the thread was preempted must not count for much.
            self.local.request_nanos.update(|mean| (mean * 15 + nanos.min(2 * mean + 1000)) / 16);
        }
        self.shard.meters().count_requests(&mut session.caller, count, started, self.turn.now());
        self.hand_back(&mut session.caller);
        session.caller.publish(self.turn.now(), session.requests.backlog_bytes(), &session.out);
        step
    }

    /// Starts a request, or a step of the sweep.
    #[inline]
    pub(crate) fn begin(&mut self, database: u8) {
        self.refresh();
        (self.is_under_way, self.is_plain_read) = (false, false);
        self.required = SliceSet::EMPTY;
        self.turn.running_since.set(self.turn.now());
        self.db.begin(database, self.turn.now().unix_us());
    }

    pub(crate) fn publish_counts(&mut self) {
        let (counts, stats) = (self.db.take_counts(), &self.local.stats);
        stats.add(Counter::KeyHits, counts.hits.get());
        stats.add(Counter::KeyMisses, counts.misses.get());
        stats.add(Counter::ExpiredKeys, counts.expired_keys);
        stats.add(Counter::ExpiredFields, counts.expired_fields);
        stats.add(Counter::EvictedKeys, counts.evicted_keys);
        stats.add(Counter::Changes, counts.changes);
    }
}
