//! For how long a tenant's requests are to be held back.
//!
//! Invariant: each cause has a pause of its own. Otherwise `CLIENT UNPAUSE` would let writes through a failover.

use crate::clock::Moment;

#[derive(Clone, Copy, Debug)]
pub enum PauseCause {
    Client,
    Failover,
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pause {
    pub until: Moment,
    pub allows_reads: bool,
}

impl Pause {
    /// These last until they are lifted.
    pub const OF_WRITES: Self = Self { until: Moment { nanos: u64::MAX }, allows_reads: true };
    pub const OF_ALL: Self = Self { allows_reads: false, ..Self::OF_WRITES };
}

#[derive(Clone, Copy, Default)]
pub struct Pauses {
    by_cause: [Option<Pause>; 3],
    /// The end of the last, which is all that most requests look at.
    until: Moment,
}

impl Pauses {
    pub fn of(&self, cause: PauseCause, now: Moment) -> Option<Pause> {
        self.by_cause[cause as usize].filter(|pause| pause.until > now)
    }

    pub(crate) fn set(&mut self, cause: PauseCause, pause: Option<Pause>) {
        self.by_cause[cause as usize] = pause;
        self.until = self.by_cause.iter().flatten().map(|pause| pause.until).max().unwrap_or_default();
    }

    #[inline]
    pub(crate) fn is_on(&self, now: Moment) -> bool {
        self.until > now
    }

    #[cold]
    pub(crate) fn strictest(&self, now: Moment) -> Option<Pause> {
        self.by_cause
            .into_iter()
            .flatten()
            .filter(|pause| pause.until > now)
            .min_by_key(|pause| pause.allows_reads)
    }
}
