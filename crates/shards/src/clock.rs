//! One reading of the monotonic clock serves for durations, time slices and the date.

use std::ops::{Add, Sub};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
/// The Unix time of [`ORIGIN`].
static ORIGIN_UNIX_US: AtomicI64 = AtomicI64::new(0);

/// A point in time, which unlike an `Instant` fits an atomic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub(crate) nanos: u64,
}

impl Moment {
    pub(crate) const NEVER: Self = Self { nanos: u64::MAX };

    #[inline]
    pub fn now() -> Self {
        Self::default() + ORIGIN.elapsed()
    }

    #[inline]
    pub fn unix_us(self) -> i64 {
        ORIGIN_UNIX_US.load(Relaxed) + (self.nanos / 1000) as i64
    }

    #[inline]
    pub(crate) fn nanos_since(self, earlier: Self) -> u64 {
        self.nanos.saturating_sub(earlier.nanos)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self { nanos: self.nanos.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX)) }
    }
}

impl Sub for Moment {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }
}

/// The processor's cycle counter, once it has been calibrated.
static COUNTER: OnceLock<quanta::Clock> = OnceLock::new();

/// Takes up to 200 ms, so it is done in the background.
pub(crate) fn calibrate() {
    COUNTER.get_or_init(quanta::Clock::new);
}

/// Tells the time within one time slice. The system's clock waits for all earlier instructions, which
/// costs a tenth of a short script. The bare cycle counter does not, and cannot drift in so short a time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stopwatch {
    pub(crate) started: Moment,
    cycles: Option<(&'static quanta::Clock, u64)>,
}

impl Stopwatch {
    #[inline]
    pub(crate) fn start() -> Self {
        Self { started: Moment::now(), cycles: COUNTER.get().map(|counter| (counter, counter.raw())) }
    }

    #[inline]
    pub(crate) fn read(self) -> Moment {
        let Some((counter, start)) = self.cycles else { return Moment::now() };
        Moment { nanos: self.started.nanos + counter.delta_as_nanos(start, counter.raw()) }
    }
}

/// Follows the system's clock if that has been set.
pub(crate) fn synchronize() {
    const TOLERANCE_US: i64 = 500;
    let before = Moment::now();
    let system_us = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64;
    let after = Moment::now();
    // Two readings bracket the system's, so that being preempted here does not look like a jump.
    if system_us < before.unix_us() - TOLERANCE_US || system_us > after.unix_us() + TOLERANCE_US {
        ORIGIN_UNIX_US.fetch_add(system_us - after.unix_us(), Relaxed);
    }
}
