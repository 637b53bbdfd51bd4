//! Periodic work for each tenant, which must cost next to nothing for thousands of idle ones.

/// Everybody is looked at once in this many ticks.
const TICKS_PER_ROUND: u32 = 10;

/// Remembers who had something to do, and visits only those until the next round.
pub(crate) struct Rounds<T> {
    active: Vec<T>,
    ticks: u32,
}

impl<T> Rounds<T> {
    pub(crate) fn new() -> Self {
        Self { active: Vec::new(), ticks: 0 }
    }

    /// `visit` is told whether this is a round, and returns whether to come again on the next tick.
    pub(crate) fn tick(&mut self, everybody: impl FnOnce() -> Vec<T>, visit: impl Fn(&T, bool) -> bool) {
        let is_round = self.ticks == 0;
        self.ticks = (self.ticks + 1) % TICKS_PER_ROUND;
        if is_round {
            self.active = everybody();
        }
        self.active.retain(|one| visit(one, is_round));
    }
}
