//! Takes slices for a request, without ever waiting, and lets them go.

use commands::Spec;
use commands::flags::ALL_SLICES;
use keyspace::{Slice, SliceSet};

use super::{Executor, Halt, Outcome};
use crate::clock::Moment;
use crate::schedule::lock::Obstacle;

const BUSY: &str = "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.";
/// About as long as a short request holds a slice, and far less than the trip to an inbox costs.
const SPINS: usize = 64;

impl Executor {
    #[inline]
    pub(crate) fn holds(&self, index: usize) -> bool {
        self.db.attached().contains(index)
    }

    #[inline]
    pub(crate) fn holds_all(&self) -> bool {
        self.db.attached() == self.db.router().all()
    }

    /// Whether no other thread could have held as many of the tenant's slices.
    #[inline]
    pub(crate) fn holds_most(&self) -> bool {
        2 * self.db.attached().len() > self.db.router().slices()
    }

    /// The slices that a command's arguments call for.
    #[inline]
    pub(crate) fn slices_for(&self, spec: &Spec, args: &[&[u8]]) -> SliceSet {
        let router = self.db.router();
        if spec.flags.contains(ALL_SLICES) {
            return router.all();
        }
        let mut slices = SliceSet::EMPTY;
        spec.keys.for_each(args, |index| slices |= SliceSet::only(self.db.slice_of(args[index])));
        slices
    }

    /// The slices that the running request has asked for or used.
    #[inline]
    pub(crate) fn in_use(&self) -> SliceSet {
        self.required | self.db.touched()
    }

    /// Makes sure that the running request has these slices, or says what it must wait for.
    #[inline]
    pub(crate) fn hold(&mut self, slices: SliceSet) -> Outcome {
        self.required |= slices;
        let missing = slices.without(self.db.attached());
        if missing.is_empty() { Ok(()) } else { self.take_missing(missing) }
    }

    /// Holds what a command needs. With every slice in hand, its keys need not be routed for that.
    #[inline]
    pub(crate) fn hold_keys(&mut self, spec: &Spec, args: &[&[u8]]) -> Outcome {
        if self.holds_all() { Ok(()) } else { self.hold(self.slices_for(spec, args)) }
    }

    fn take_missing(&mut self, missing: SliceSet) -> Outcome {
        // A request that is under way may jump the inbox, since its alternative is to be run twice.
        let has_all = missing.iter().all(|index| self.take(index, self.is_under_way).is_ok());
        if has_all && !self.is_under_way {
            self.db.begin(self.db.database(), self.turn.now().unix_us());
            return Ok(());
        }
        let cells = &self.local.tenant.slices;
        if has_all && missing.iter().all(|index| !self.is_behind(cells[index].last_used())) {
            return Ok(());
        }
        if missing.iter().any(|index| cells[index].lock.is_busy()) {
            return Err(Halt::Refused(BUSY.into()));
        }
        Err(Halt::Needs(self.in_use()))
    }

    /// Whether the request could notice that its frozen clock is behind that of a slice's last holder.
    fn is_behind(&self, last_used: Moment) -> bool {
        let knows_microseconds = self.last_time_seen_us == self.db.now_us();
        last_used.unix_us() / 1000 > self.db.now_ms()
            || knows_microseconds && last_used.unix_us() > self.db.now_us()
    }

    /// The slices that a script with undeclared keys starts on: all, but for those behind a suspended
    /// holder, which it may well not need.
    pub(crate) fn unobstructed(&self) -> SliceSet {
        let others = self.db.router().all().without(self.db.attached()).iter();
        let moving = others.filter(|&index| !self.local.tenant.slices[index].lock.is_suspended());
        moving.fold(self.db.attached(), |slices, index| slices | SliceSet::only(index))
    }

    /// The slices of these keys.
    #[inline]
    pub(crate) fn slices_of(&self, keys: &[&[u8]]) -> SliceSet {
        keys.iter().fold(SliceSet::EMPTY, |slices, key| slices | SliceSet::only(self.db.slice_of(key)))
    }

    pub(crate) fn take(&mut self, index: usize, jumps_inbox: bool) -> Result<(), Obstacle> {
        let lock = &self.local.tenant.slices[index].lock;
        let mut spins = 0..SPINS;
        let slice = loop {
            match if jumps_inbox { lock.try_seize() } else { lock.try_borrow() } {
                Err(Obstacle::Running) if spins.next().is_some() => std::hint::spin_loop(),
                outcome => break outcome?,
            }
        };
        self.attach(index, slice);
        Ok(())
    }

    #[inline]
    pub(crate) fn attach(&mut self, index: usize, slice: Box<Slice>) {
        self.turn.now.update(|now| now.max(self.local.tenant.slices[index].last_used()));
        if self.db.attached().is_empty() {
            // Its last holder may have turned a consumer on.
            self.refresh();
        }
        self.db.attach(index, slice);
        self.turn.held.set(self.db.attached());
    }

    /// Lets go of the slices that the running request has not used, and that have none of these keys.
    pub(crate) fn keep_only_needed(&mut self, keys: &[&[u8]]) {
        self.required |= self.slices_of(keys);
        self.keep_only(self.in_use());
    }

    /// Lets go of every other slice. Those must have no uncommitted changes.
    #[inline]
    pub(crate) fn keep_only(&mut self, kept: SliceSet) {
        for index in self.db.attached().without(kept).iter() {
            self.append_records();
            let slice = self.db.detach(index);
            self.publish(index, &slice);
            self.local.tenant.slices[index].lock.release(slice);
        }
        self.turn.held.set(self.db.attached());
    }

    pub(crate) fn publish_held(&mut self) {
        for index in self.db.attached().iter() {
            let slice = self.db.detach(index);
            self.publish(index, &slice);
            self.db.attach(index, slice);
        }
    }

    #[inline]
    fn publish(&self, index: usize, slice: &Slice) {
        if self.local.tenant.slices[index].publish(slice, self.turn.now()) {
            let tenant = self.local.tenant.clone();
            self.shard.engine().on_shard(index, move |owner| owner.watch_deadlines(&tenant));
        }
    }
}
