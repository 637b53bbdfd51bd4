//! Decides how many of the shard threads have connections.
//!
//! Two half-busy threads cost a fifth more than one busy one: each sleeps and wakes more often, and data
//! moves between their caches. So connections start on one thread, and twice as many threads are used
//! as soon as one has no time to spare. Each tenant's connections are spread evenly over those in use.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::clock::Moment;

/// How long a thread must be saturated for more to be used.
const WINDOW: Duration = Duration::from_millis(10);
const SATURATED_PERCENT: u64 = 95;
/// Threads are halved if that leaves the rest under this load.
const NARROWING_PERCENT: u64 = 75;

/// What one thread has done since its window began.
#[derive(Clone, Copy, Default)]
struct Window {
    began: Moment,
    awake_since: Moment,
    awake_nanos: u64,
    /// Time in which one tenant held most of its slices for quick requests, and which tenant.
    serial: (u64, u64),
    has_other_tenants: bool,
}

thread_local! {
    static CURRENT: Cell<Window> = Cell::default();
}

#[derive(Default)]
struct Totals {
    awake_nanos: AtomicU64,
    serial_nanos: AtomicU64,
}

pub(crate) struct Width {
    threads: CachePadded<AtomicUsize>,
    /// No more than can run at once.
    max_threads: usize,
    /// By thread, since the last [review](Self::review).
    totals: Box<[CachePadded<Totals>]>,
    /// Whether more threads were called for since then.
    widenings: AtomicU64,
}

impl Width {
    pub(crate) fn new(shards: usize, cores: usize) -> Self {
        let totals = (0..shards).map(|_| CachePadded::default()).collect();
        let (threads, max_threads) = (CachePadded::new(AtomicUsize::new(1)), shards.min(cores));
        Self { threads, max_threads, totals, widenings: AtomicU64::new(0) }
    }

    #[inline]
    pub(crate) fn max_threads(&self) -> usize {
        self.max_threads
    }

    /// The thread for the connection that has this seat.
    #[inline]
    pub(crate) fn thread_for(&self, seat: usize) -> usize {
        let threads = self.threads.load(Relaxed);
        if seat < threads { seat } else { seat % threads }
    }

    pub(crate) fn widen(&self) {
        let wider =
            |threads: usize| (threads < self.max_threads).then(|| (2 * threads).min(self.max_threads));
        _ = self.threads.fetch_update(Relaxed, Relaxed, wider);
        if self.widenings.load(Relaxed) == 0 {
            self.widenings.store(1, Relaxed);
        }
    }

    /// Whether a second thread could do no more than the I/O for a serial tenant, which gains too little.
    fn is_serial(&self, serial_nanos: u64, nanos: u64) -> bool {
        self.max_threads == 2 && serial_nanos * 4 > nanos
    }

    /// Notes a run that has just ended on this thread.
    #[inline]
    pub(crate) fn note_run(&self, thread: usize, tenant: u64, serial_nanos: u64, now: Moment) {
        let mut window = CURRENT.get();
        window.has_other_tenants |= window.serial.0 > 0 && window.serial.1 != tenant;
        window.serial = (window.serial.0 + serial_nanos.max(1), tenant);
        if now >= window.began + WINDOW {
            let awake_nanos = window.awake_nanos + now.nanos_since(window.awake_since);
            let serial_nanos = if window.has_other_tenants { 0 } else { window.serial.0 };
            let nanos = now.nanos_since(window.began);
            self.totals[thread].awake_nanos.fetch_add(awake_nanos, Relaxed);
            self.totals[thread].serial_nanos.fetch_add(serial_nanos, Relaxed);
            if awake_nanos * 100 > nanos * SATURATED_PERCENT && !self.is_serial(serial_nanos, nanos) {
                self.widen();
            }
            window = Window { began: now, awake_since: now, ..Window::default() };
        }
        CURRENT.set(window);
    }

    /// Uses fewer threads if the time since the last review shows that they would do.
    pub(crate) fn review(&self, period: Duration) {
        let take = |part: fn(&Totals) -> &AtomicU64| {
            self.totals.iter().map(|totals| part(totals).swap(0, Relaxed)).sum::<u64>()
        };
        let (awake_nanos, serial_nanos) =
            (take(|totals| &totals.awake_nanos), take(|totals| &totals.serial_nanos));
        let (nanos, fewer) = (period.as_nanos() as u64, self.threads.load(Relaxed).div_ceil(2));
        let would_do = awake_nanos * 100 < nanos * fewer as u64 * NARROWING_PERCENT
            || self.is_serial(serial_nanos, awake_nanos);
        if self.widenings.swap(0, Relaxed) == 0 && would_do {
            self.threads.store(fewer, Relaxed);
        }
    }
}

pub(crate) fn note_sleep() {
    CURRENT.with(|current| {
        current.update(|window| Window {
            awake_nanos: window.awake_nanos + Moment::now().nanos_since(window.awake_since),
            ..window
        });
    });
}

pub(crate) fn note_waking() {
    CURRENT.with(|current| current.update(|window| Window { awake_since: Moment::now(), ..window }));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has thread 0 work without a pause for one window, for these tenants.
    fn saturate(width: &Width, tenants: &[u64], serial_nanos: u64) {
        let began = CURRENT.get().began;
        tenants.iter().for_each(|&tenant| width.note_run(0, tenant, serial_nanos, began));
        width.note_run(0, tenants[0], 0, began + WINDOW);
    }

    #[test]
    fn threads_double_under_load_and_halve_at_rest() {
        let width = Width::new(8, 6);
        let in_use = || (0..8).map(|seat| width.thread_for(seat)).max().unwrap() + 1;
        let widened = [(); 3].map(|()| (saturate(&width, &[1], 0), in_use()).1);
        let narrowed = [(); 4].map(|()| (width.review(Duration::from_secs(1)), in_use()).1);
        assert_eq!((widened, narrowed), ([2, 4, 6], [6, 3, 2, 1]));
    }

    #[test]
    fn a_second_thread_is_not_used_for_one_serial_tenant() {
        let (width, most_of_a_window) = (Width::new(16, 2), WINDOW.as_nanos() as u64 / 2);
        saturate(&width, &[1], most_of_a_window);
        assert_eq!(width.thread_for(1), 0);
        saturate(&width, &[1, 2], most_of_a_window);
        assert_eq!(width.thread_for(1), 1);
    }
}
