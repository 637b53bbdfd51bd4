//! Takes a tenant's whole contents out as a snapshot, and puts new ones in, for threads that serve no shard.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;
use keyspace::{Code, Record, Slice, SliceSet, Targets};

use crate::engine::Engine;
use crate::executor::{Executor, Step};
use crate::schedule::lane::{self, Job, Work};
use crate::scripts;
use crate::stats::Counter;
use crate::tenant::Tenant;

/// About a third of a time slice.
const RECORDS_PER_STEP: usize = 512;
/// How long an errand that has met a busy script waits before it tries again.
pub(crate) const BUSY_RETRY: Duration = Duration::from_millis(20);

/// Work for an executor that holds the slices that it has asked for, unless a busy script has one.
pub(crate) type Errand = Box<dyn FnMut(&mut Executor) -> Step + Send>;

/// The outcome of an errand, or the errand back if it met a busy script.
struct Sent<T>(Receiver<Result<T, Task<T>>>, SliceSet);
type Task<T> = Box<dyn FnOnce(&mut Executor) -> T + Send>;

/// One database's records.
type Batch = (u8, Vec<Record>);

/// A tenant as it was at one instant. Iterating gives its records, a short step at a time. A tenant has at
/// most one snapshot, and the engine must not be stopped while it does.
pub struct Snapshot {
    pub code: Code,
    /// The commits before these offsets of the journal and of the replication stream are in it.
    pub offsets: [u64; 2],
    /// What the replication stream has selected there.
    pub stream_database: u8,
    /// The tenant's count of changes.
    pub changes: u64,
    engine: Arc<Engine>,
    tenant: Arc<Tenant>,
    /// One step is always under way in each unfinished slice, which is all that is ever queued.
    steps: VecDeque<Sent<(Option<Batch>, bool)>>,
    is_outdated: bool,
    is_given_up: bool,
}

impl Snapshot {
    /// Whether most of some slice has been flushed since. That memory is held until the snapshot ends.
    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    fn step(&mut self, slices: SliceSet) {
        let (slice, is_given_up) = (slices.lowest().expect("a step is in one slice"), self.is_given_up);
        let step = move |executor: &mut Executor| {
            let batch = executor.db.walk_snapshot(slice, RECORDS_PER_STEP);
            if let Some(tables) = executor.db.take_flushed_tables(slice, is_given_up) {
                executor.shard.engine().dispose(tables);
            }
            (batch, executor.db.is_snapshot_outdated(slice))
        };
        self.steps.push_back(self.engine.send(&self.tenant, slices, Box::new(step)));
    }
}

impl Iterator for Snapshot {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        loop {
            let sent = self.steps.pop_front()?;
            let slices = sent.1;
            let (batch, is_outdated) = self.engine.outcome(&self.tenant, sent);
            self.is_outdated |= is_outdated;
            if let Some(batch) = batch {
                self.step(slices);
                return Some(batch);
            }
        }
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        self.is_given_up = true;
        self.for_each(drop);
    }
}

impl Engine {
    /// Begins a snapshot, and at the same instant turns consumers on and off.
    pub fn snapshot(self: &Arc<Self>, tenant: &Arc<Tenant>, on: Targets, off: Targets) -> Snapshot {
        let (functions, scripts, offset, (stream_offset, stream_database), changes) =
            self.with_all_slices(tenant, move |executor| {
                let tenant = &executor.local.tenant;
                executor.db.begin_snapshot();
                tenant.switch_consumers(on, off);
                let stream = tenant.consumer(Targets::REPLICAS).filter(|_| on.contains(Targets::REPLICAS));
                (
                    tenant.functions(),
                    executor.shard.engine().registry.entries(tenant.id),
                    tenant.consumer(Targets::DISK).map_or(0, |journal| journal.offset()),
                    stream.map_or((0, 0), |stream| stream.begin_copy()),
                    tenant.total(Counter::Changes),
                )
            });
        let (code, engine) = (scripts::sources(&functions, &scripts), self.clone());
        let mut snapshot = Snapshot {
            code,
            offsets: [offset, stream_offset],
            stream_database,
            changes,
            engine,
            tenant: tenant.clone(),
            steps: VecDeque::new(),
            is_outdated: false,
            is_given_up: false,
        };
        tenant.router.all().iter().for_each(|slice| snapshot.step(SliceSet::only(slice)));
        snapshot
    }

    /// Replaces a tenant's contents, while it has no snapshot. `slices` were filled by the tenant's
    /// [router](Tenant::router). It fails, and changes nothing, if some of the code does not load.
    pub fn install(&self, tenant: &Arc<Tenant>, slices: Vec<Box<Slice>>, code: &Code) -> Result<(), String> {
        let compiled = scripts::compile(code, &tenant.settings(), self)?;
        self.with_all_slices(tenant, move |executor| {
            for (index, slice) in slices.into_iter().enumerate() {
                executor.shard.engine().dispose(executor.db.detach(index));
                executor.db.attach(index, slice);
            }
            executor.local.tenant.slices.iter().for_each(|cell| cell.interest.break_watches());
            compiled.install(executor);
            executor.remove_expired();
        });
        Ok(())
    }

    pub(crate) fn with_all_slices<T: Send + 'static>(
        &self,
        tenant: &Arc<Tenant>,
        task: impl FnOnce(&mut Executor) -> T + Send + 'static,
    ) -> T {
        self.outcome(tenant, self.send(tenant, tenant.router.all(), Box::new(task)))
    }

    /// Queues a task as a request is queued, so that it runs in the tenant's own turns.
    fn send<T: Send + 'static>(&self, tenant: &Arc<Tenant>, needs: SliceSet, task: Task<T>) -> Sent<T> {
        let ((sender, receiver), mut task) = (crossbeam_channel::bounded(1), Some(task));
        let errand = move |executor: &mut Executor| {
            let task = task.take().expect("an errand is run once");
            executor.begin(0);
            let has_slices = needs.without(executor.db.attached()).is_empty() && executor.hold(needs).is_ok();
            let outcome = if has_slices { Ok(task(executor)) } else { Err(task) };
            executor.publish_held();
            _ = sender.send(outcome);
            Step::Done
        };
        self.queue_errand(tenant, needs, Box::new(errand));
        Sent(receiver, needs)
    }

    pub(crate) fn queue_errand(&self, tenant: &Arc<Tenant>, needs: SliceSet, errand: Errand) {
        let job = Job::new(Work::Errand(tenant.clone(), errand), needs, None);
        self.on_shard(tenant.router.first_of(needs), move |shard| lane::submit(shard, job));
    }

    fn outcome<T: Send + 'static>(&self, tenant: &Arc<Tenant>, mut sent: Sent<T>) -> T {
        loop {
            match sent.0.recv().expect("the engine outlasts its errands") {
                Ok(outcome) => return outcome,
                Err(task) => {
                    std::thread::sleep(BUSY_RETRY);
                    sent = self.send(tenant, sent.1, task);
                }
            }
        }
    }
}

impl Executor {
    /// Removes what expired while the data was away, as far as that can be recorded.
    fn remove_expired(&mut self) {
        for slice in self.db.attached().iter() {
            while !self.view.is_replica
                && let Some((examined, _)) = self.db.sweep(slice)
            {
                if self.reserve_effects().is_err() {
                    return self.abandon();
                }
                self.commit();
                self.append_records();
                self.db.pace(examined);
            }
        }
    }
}
