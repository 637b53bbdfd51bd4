//! Prints how far a long step has come, at most once a second.

use std::cell::Cell;
use std::time::{Duration, Instant};

pub(super) struct Meter {
    step: &'static str,
    total: u64,
    started: Instant,
    /// The percentage that was last reached, and when one was last shown.
    last: Cell<(u64, Instant)>,
}

impl Meter {
    const PERIOD: Duration = Duration::from_secs(1);

    pub(super) fn start(step: &'static str, total: u64) -> Self {
        let started = Instant::now();
        Self { step, total: total.max(1), started, last: Cell::new((0, started)) }
    }

    pub(super) fn show(&self, done: u64) {
        let (percent, (reached, mut shown)) = (done * 100 / self.total, self.last.get());
        if percent > reached && percent < 100 && shown.elapsed() >= Self::PERIOD {
            eprintln!("{}: {percent}%", self.step);
            shown = Instant::now();
        }
        self.last.set((percent, shown));
    }

    pub(super) fn finish(&self) {
        eprintln!("{}: 100% in {:.1?}", self.step, self.started.elapsed());
    }
}
