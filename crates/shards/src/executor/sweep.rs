//! Removes expired keys in the background.

use keyspace::SliceSet;

use super::{Executor, Halt, Step};
use crate::schedule::turns::TIME_SLICE;

impl Executor {
    /// Sweeps for one time slice, and asks for another only while a tenth of what it sees is due. So
    /// garbage stays under about that share, and a table where little expires costs next to nothing.
    pub(super) fn sweep(&mut self, slice: usize) -> Step {
        let ends_at = self.turn.now() + TIME_SLICE;
        let (mut examined, mut due) = (0, 0);
        self.begin(0);
        let is_paused = self.view.pauses.is_on(self.turn.now());
        if is_paused || self.view.is_replica || self.view.unavailable.is_some() || !self.holds(slice) {
            return Step::Done;
        }
        while self.turn.read_clock() < ends_at {
            self.begin(0);
            self.required = SliceSet::only(slice);
            let Some(found) = self.db.sweep(slice) else { return Step::Done };
            (examined, due) = (examined + found.0, due + found.1);
            if let Err(halt) = self.reserve_effects().and_then(|()| self.hold_for_waiters()) {
                self.abandon();
                return if let Halt::Needs(slices) = halt { Step::Needs(slices) } else { Step::Done };
            }
            self.commit();
        }
        if due * 10 >= examined { Step::Paused } else { Step::Done }
    }
}
