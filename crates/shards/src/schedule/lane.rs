//! The jobs that wait for one slice of one tenant, which its owner runs back to back.
//!
//! Invariants: every job in a lane needs the lane's slice, so waiting for that delays nobody else.
//! Other slices are waited for in ascending order, and never for long behind a suspended holder: the
//! job lets go of everything and moves to the lane of the slice that is in its way.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use keyspace::SliceSet;
use tokio::sync::oneshot;

use super::inbox::Message;
use super::lock::Obstacle;
use crate::dataset::Errand;
use crate::executor::{Executor, Step};
use crate::local::Local;
use crate::session::Session;
use crate::shard::Shard;
use crate::tenant::Tenant;

pub(crate) enum Work {
    Requests(Box<Session>),
    /// Removes expired keys from one of a tenant's slices.
    Sweep(Arc<Tenant>, usize),
    Errand(Arc<Tenant>, Errand),
}

impl Work {
    fn tenant(&self) -> &Arc<Tenant> {
        match self {
            Self::Requests(session) => &session.caller.tenant,
            Self::Sweep(tenant, _) | Self::Errand(tenant, _) => tenant,
        }
    }
}

pub(crate) struct Job {
    work: Work,
    needs: SliceSet,
    /// How often it has given way to a suspended holder since it last ran.
    setbacks: u32,
    /// Where its session goes back to.
    connection: Option<oneshot::Sender<Box<Session>>>,
}

impl Job {
    pub(crate) fn new(
        work: Work,
        needs: SliceSet,
        connection: Option<oneshot::Sender<Box<Session>>>,
    ) -> Self {
        Self { work, needs, setbacks: 0, connection }
    }

    /// How long it may keep slices while it waits behind a suspended holder. This starts at nothing, and
    /// grows only as successive holders get in its way, so that a stream of slow scripts cannot starve it.
    fn patience(&self) -> Duration {
        Duration::from_millis((1 << self.setbacks.min(20)) - 1)
    }
}

#[derive(Default)]
pub(crate) struct Lane {
    jobs: RefCell<VecDeque<Job>>,
    has_runner: Cell<bool>,
}

impl Lane {
    pub(crate) fn is_idle(&self) -> bool {
        !self.has_runner.get()
    }
}

/// Sends a job to the owner of the first slice that it needs.
pub(crate) fn submit(shard: &Rc<Shard>, job: Job) {
    let slice = job.work.tenant().router.first_of(job.needs);
    forward(shard, job, slice);
}

/// Sends a job to the owner of `slice`.
fn forward(shard: &Rc<Shard>, job: Job, slice: usize) {
    job.work.tenant().slices[slice].lock.job_queued();
    if slice == shard.index() {
        enqueue(shard, job);
    } else {
        shard.engine().post(slice).inbox.send(Message::Job(job));
    }
}

pub(crate) fn enqueue(shard: &Rc<Shard>, job: Job) {
    let local = shard.local(job.work.tenant());
    local.lane.jobs.borrow_mut().push_back(job);
    ensure_runner(shard, &local);
}

fn ensure_runner(shard: &Rc<Shard>, local: &Rc<Local>) {
    if !local.lane.jobs.borrow().is_empty() && !local.lane.has_runner.replace(true) {
        tokio::task::spawn_local(run_jobs(shard.clone(), local.clone()));
    }
}

async fn run_jobs(shard: Rc<Shard>, local: Rc<Local>) {
    let (lane, own) = (&local.lane, shard.index());
    let lock = &local.tenant.slices[own].lock;
    let mut executor = shard.executor(&local);
    let mut is_runner = true;
    // Threads that have sessions back. They are woken once, when this one has nothing to go on with.
    let unwoken = Cell::new(SliceSet::EMPTY);
    let ring = || unwoken.take().iter().for_each(|home| shard.engine().post(home).inbox.ring());
    while is_runner && let Some(mut job) = { lane.jobs.borrow_mut().pop_front() } {
        if !local.account.may_run() {
            executor.keep_only(SliceSet::EMPTY);
            ring();
            shard.turns.wait(&local.account).await;
        }
        if !job.needs.without(executor.db.attached()).is_empty() {
            ring();
        }
        let gathered = gather(&mut executor, &local.tenant, own, &job).await;
        lock.job_started();
        if let Err(slice) = gathered {
            executor.keep_only(SliceSet::EMPTY);
            job.setbacks += 1;
            forward(&shard, job, slice);
            continue;
        }
        // A suspended job may have let go of this slice, so another runner takes over the lane.
        let hand_over = || {
            ring();
            if std::mem::take(&mut is_runner) {
                lane.has_runner.set(false);
                ensure_runner(&shard, &local);
            }
        };
        let step;
        (executor, job.work, step) = executor.run(job.work, hand_over).await;
        let next_needs =
            lane.jobs.borrow().front().filter(|_| is_runner).map_or(SliceSet::EMPTY, |next| next.needs);
        let is_wanted = next_needs.iter().any(|index| local.tenant.slices[index].lock.is_waited_for());
        executor.keep_only(if is_wanted { SliceSet::EMPTY } else { next_needs });
        pass_on(&shard, job, step, &unwoken);
    }
    ring();
    if is_runner {
        lane.has_runner.set(false);
    }
    shard.recycle(executor);
}

/// Takes the slices that `job` needs, or names the one whose holder is suspended. It also stops at a
/// busy slice: the request then runs, and gets its `BUSY`.
async fn gather(executor: &mut Executor, tenant: &Tenant, own: usize, job: &Job) -> Result<(), usize> {
    if !executor.holds(own) {
        let Ok(slice) = tenant.slices[own].lock.acquire(Obstacle::Busy).await else { return Ok(()) };
        executor.attach(own, slice);
    }
    let mut passed = SliceSet::EMPTY;
    for index in job.needs.iter() {
        if !executor.holds(index) && executor.take(index, true).is_err() {
            executor.keep_only(passed);
            let lock = &tenant.slices[index].lock;
            let patiently = match job.patience() {
                Duration::ZERO => None,
                patience => tokio::time::timeout(patience, lock.acquire(Obstacle::Busy)).await.ok(),
            };
            let outcome = match patiently {
                Some(outcome) => outcome,
                None => lock.acquire(Obstacle::Suspended).await,
            };
            match outcome {
                Ok(slice) => executor.attach(index, slice),
                Err(Obstacle::Busy) => return Ok(()),
                Err(_) => return Err(index),
            }
        }
        passed |= SliceSet::only(index);
    }
    Ok(())
}

fn pass_on(shard: &Rc<Shard>, job: Job, step: Step, unwoken: &Cell<SliceSet>) {
    match (step, job.work, job.connection) {
        (Step::Needs(needs), work, connection) => submit(shard, Job::new(work, needs, connection)),
        (_, Work::Requests(session), Some(connection)) => match session.caller.home {
            home if home == shard.index() => _ = connection.send(session),
            home => {
                shard.engine().post(home).inbox.leave(Message::Served(session, connection));
                unwoken.update(|unwoken| unwoken | SliceSet::only(home));
            }
        },
        (Step::Paused, Work::Sweep(tenant, slice), _) => {
            submit(shard, Job::new(Work::Sweep(tenant, slice), SliceSet::only(slice), None));
        }
        (Step::Paused, work @ Work::Errand(..), _) => {
            forward(shard, Job::new(work, job.needs, None), shard.index());
        }
        (_, Work::Sweep(tenant, slice), _) => tenant.slices[slice].end_sweep(),
        _ => {}
    }
}
