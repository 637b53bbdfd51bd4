//! Hands commits to the tenant's consumers: its journal and its replication stream.
//!
//! Invariant: an executor gathers its records, and appends them before it lets go of a slice, tells anybody
//! of a change, or ends its turn. So records that touch one key are appended in the order of their commits.

use std::future::poll_fn;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use keyspace::{Consumer, Effect, Part, Savepoint, SliceSet, Targets, record_bound};
use resp::{Reply, RespWriter};

use crate::executor::{Executor, Halt, Outcome};
use crate::session::Caller;
use crate::stats::Counter;
use crate::tenant::Tenant;

const KEPT_BYTES: usize = 256 << 10;

/// An executor's line to one consumer.
struct Feed {
    target: Targets,
    consumer: Arc<dyn Consumer>,
    /// Room that the consumer has promised, so that most commits need not ask.
    leased_bytes: usize,
    records: Vec<u8>,
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.consumer.end_lease(self.leased_bytes);
    }
}

#[derive(Default)]
pub(crate) struct Feeds {
    /// The consumers that are on.
    targets: Targets,
    /// Opened by the first write, so that reads pay for none.
    open: Vec<Feed>,
    /// The last tenant's buffer, for the next.
    spare_records: Vec<u8>,
    /// Changes to scripts and functions that belong in the next record. No rollback takes them back.
    code: Vec<(Targets, Vec<u8>)>,
    calls: Vec<Call>,
}

/// A script's run that replicas may repeat in place of these of the uncommitted effects.
struct Call {
    effects: Range<usize>,
    database: u8,
    command: RespWriter,
}

impl Executor {
    /// Follows a change of tenant, or of its consumers, which happens only while no slice is held.
    pub(crate) fn follow_consumers(&mut self, is_new_tenant: bool) {
        if is_new_tenant || self.feeds.targets != self.view.targets {
            let Feeds { targets, open, spare_records, code, .. } = &mut self.feeds;
            if let Some(feed) = open.first_mut() {
                *spare_records = std::mem::take(&mut feed.records);
                spare_records.clear();
            }
            *targets = self.view.targets;
            open.clear();
            code.clear();
            self.feeds.withdraw_calls();
            self.db.set_effect_targets(self.view.targets);
        }
    }

    /// Makes sure that the uncommitted changes can be recorded. Precedes their commit.
    #[inline]
    pub(crate) fn reserve_record(&mut self) -> Outcome {
        self.check_role().and_then(|()| self.reserve_effects()).or_else(|refusal| self.spare_reader(refusal))
    }

    /// The same with no exception for readers, as sweeps and evictions need.
    #[inline]
    pub(crate) fn reserve_effects(&mut self) -> Outcome {
        match self.db.effects_size() {
            (0, _) => Ok(()),
            (commands, bytes) => self.reserve(commands, bytes),
        }
    }

    /// A read needs no record if it has only met expired keys, which stay hidden, or refreshed a cache.
    #[cold]
    fn spare_reader(&mut self, refusal: Halt) -> Outcome {
        if self.db.has_own_changes() && !self.is_plain_read {
            return Err(refusal);
        }
        self.db.rollback_to(Savepoint::default());
        Ok(())
    }

    #[inline]
    pub(crate) fn reserve(&mut self, commands: usize, command_bytes: usize) -> Outcome {
        let Feeds { open, code, .. } = &self.feeds;
        let code_bytes: usize = code.iter().map(|(_, command)| command.len()).sum();
        let bytes = record_bound(commands + code.len(), command_bytes + code_bytes);
        if !open.is_empty() && open.iter().all(|feed| feed.leased_bytes >= bytes) {
            return Ok(());
        }
        self.lease(bytes)
    }

    /// A consumer that is behind makes the request wait with its slices, since not every request can be run
    /// twice. That delays nobody else: whoever came next would have to wait for this record too.
    #[cold]
    fn lease(&mut self, bytes: usize) -> Outcome {
        if self.feeds.open.is_empty() {
            for target in self.feeds.targets {
                let consumer = self.local.tenant.consumer(target).expect("it is on").clone();
                let records = std::mem::take(&mut self.feeds.spare_records);
                self.feeds.open.push(Feed { target, consumer, leased_bytes: 0, records });
            }
        }
        for index in 0..self.feeds.open.len() {
            let Feed { consumer, leased_bytes, .. } = &self.feeds.open[index];
            let Some(wanted @ 1..) = bytes.checked_sub(*leased_bytes) else { continue };
            let granted = match consumer.poll_lease(wanted, &Context::from_waker(Waker::noop())) {
                Poll::Ready(granted) => granted,
                Poll::Pending => {
                    let consumer = consumer.clone();
                    self.append_records();
                    self.keep_only(self.in_use());
                    self.turn.wait_for(poll_fn(move |context| consumer.poll_lease(wanted, context)))
                }
            };
            self.feeds.open[index].leased_bytes += granted.map_err(|line| Halt::Refused(line.into()))?;
        }
        Ok(())
    }

    /// Gathers the record of the changes that are being committed.
    #[inline]
    pub(crate) fn record(&mut self) {
        if self.db.effects_size().0 > 0 || !self.feeds.code.is_empty() {
            self.feeds.gather(|| self.db.effects());
        }
        self.feeds.withdraw_calls();
    }

    #[inline]
    pub(crate) fn append_records(&mut self) {
        for feed in self.feeds.open.iter_mut().filter(|feed| !feed.records.is_empty()) {
            feed.consumer.append(&feed.records);
            feed.records.clear();
            feed.records.shrink_to(KEPT_BYTES);
        }
    }

    /// Gives a change to the tenant's scripts or functions its place among the commits. `change` makes it,
    /// and [describes](Self::describe_code) it in commands of `bytes` at most. It must not give way.
    pub(crate) fn change_code<T>(
        &mut self,
        caller: &Caller,
        bytes: usize,
        change: impl FnOnce(&mut Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        // With any slice in hand, it cannot fall inside the start of a snapshot or a transaction that has all.
        if self.in_use().is_empty() {
            let any = self.unobstructed().lowest().filter(|&index| self.take_or_holds(index));
            self.hold(SliceSet::only(any.unwrap_or(caller.home)))?;
        }
        self.reserve(1, bytes)?;
        let _order = caller.tenant.code_order.lock();
        let result = change(self);
        if !(self.feeds.code.is_empty() || self.in_transaction && self.holds_all()) {
            self.feeds.gather(std::iter::empty);
            self.append_records();
        }
        result
    }

    fn take_or_holds(&mut self, index: usize) -> bool {
        self.holds(index) || self.take(index, true).is_ok()
    }

    pub(crate) fn describe_code(&mut self, args: &[&[u8]]) {
        self.describe_code_call(args, None);
    }

    /// The same for a request that, with deterministic scripts, goes to replicas as it came.
    pub(crate) fn describe_code_call(&mut self, args: &[&[u8]], request: Option<&[&[u8]]>) {
        self.local.stats.add(Counter::Changes, 1);
        let forwarded = request.filter(|_| self.forwards_code_calls());
        self.add_code(if forwarded.is_some() { Targets::DISK } else { Targets::all() }, args);
        forwarded.into_iter().for_each(|request| self.add_code(Targets::REPLICAS, request));
    }

    pub(crate) fn forwards_code_calls(&self) -> bool {
        self.view.settings.deterministic_scripts && self.feeds.targets.contains(Targets::REPLICAS)
    }

    pub(crate) fn add_code(&mut self, targets: Targets, args: &[&[u8]]) {
        if self.feeds.targets.intersects(targets) {
            let mut command = RespWriter::default();
            command.array(args.len());
            args.iter().for_each(|arg| command.bulk(arg));
            self.feeds.code.push((targets, command.as_bytes().to_vec()));
        }
    }

    /// Whether a script that starts now could be offered to replicas as itself.
    #[inline]
    pub(crate) fn may_offer_call(&self) -> bool {
        self.feeds.targets.contains(Targets::REPLICAS)
    }

    /// Notes that running `words` again repeats the uncommitted effects from the `first` on.
    pub(crate) fn offer_call(&mut self, words: &[&[u8]], first: usize) {
        let (effects, mut command) = (first..self.db.effects_size().0, RespWriter::default());
        if !effects.is_empty() {
            command.array(words.len());
            words.iter().for_each(|word| command.bulk(word));
            self.feeds.calls.push(Call { effects, database: self.db.database(), command });
        }
    }

    /// Ends a turn in which the caller's requests ran.
    #[inline]
    pub(crate) fn hand_back(&mut self, caller: &mut Caller) {
        self.append_records();
        // The replies that tell of a failing journal must not wait for it.
        if self.view.unavailable.is_none() || !self.db.attached().is_empty() || caller.is_subscribed() {
            caller.gate.close(&self.local.tenant);
        }
    }
}

impl Feeds {
    #[inline]
    fn withdraw_calls(&mut self) {
        if !self.calls.is_empty() {
            self.calls = Vec::new();
        }
    }

    #[inline]
    fn gather<'a, I: Iterator<Item = Effect<'a>>>(&mut self, effects: impl Fn() -> I) {
        for Feed { target, consumer, leased_bytes, records } in &mut self.open {
            let (start, mut wanted) = (records.len(), effects().filter(|one| one.targets.contains(*target)));
            let code = self.code.iter().filter(|(targets, _)| targets.contains(*target));
            let code = code.map(|(_, command)| Effect { database: 0, targets: *target, command });
            if !self.calls.is_empty() && *target == Targets::REPLICAS {
                let effects = effects().map(|one| Effect { ..one });
                consumer.encode_parts(into_parts(code.collect(), effects, &self.calls), records);
            } else if self.code.is_empty() {
                consumer.encode(&mut wanted, records);
            } else {
                consumer.encode(&mut code.chain(wanted.map(|one| Effect { ..one })), records);
            }
            *leased_bytes = leased_bytes.saturating_sub(records.len() - start);
        }
        self.code.clear();
    }
}

/// Cuts what replicas are to hear of a commit where each call's effects begin and end.
fn into_parts<'a>(
    code: Vec<Effect<'a>>,
    mut effects: impl Iterator<Item = Effect<'a>>,
    calls: &'a [Call],
) -> Vec<Part<'a>> {
    let targets = Targets::REPLICAS;
    let mut take = |count| effects.by_ref().take(count).filter(|one| one.targets.contains(targets)).collect();
    let (mut parts, mut done) = (vec![Part { call: None, effects: code }], 0);
    for Call { effects: range, database, command } in calls {
        let call = Some(Effect { database: *database, targets, command: command.as_bytes() });
        parts.push(Part { call: None, effects: take(range.start - done) });
        parts.push(Part { call, effects: take(range.len()) });
        done = range.end;
    }
    parts.push(Part { call: None, effects: take(usize::MAX) });
    parts.retain(|part| !part.effects.is_empty());
    parts
}

impl Tenant {
    /// Gives the tenant its one consumer for `target`. It may be on from the start only if no request can
    /// reach the data yet. Otherwise it is [turned on](crate::Engine::snapshot) with a snapshot.
    pub fn set_consumer(&self, target: Targets, consumer: Arc<dyn Consumer>, is_on: bool) {
        assert!(self.consumers[target.bits().ilog2() as usize].set(consumer).is_ok());
        if is_on {
            self.switch_consumers(target, Targets::empty());
        }
    }

    #[inline]
    pub(crate) fn consumer(&self, target: Targets) -> Option<&Arc<dyn Consumer>> {
        self.consumers[target.bits().ilog2() as usize].get()
    }

    pub(crate) fn switch_consumers(&self, on: Targets, off: Targets) {
        self.update(|state| {
            let barred = if state.is_replica { Targets::REPLICAS } else { Targets::empty() };
            state.targets = (state.targets | on) - off - barred;
        });
    }
}
