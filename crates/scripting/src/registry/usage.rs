//! How a script or function has been used. Each thread writes a cache line of its own.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Returned,
    Failed,
    /// By request or by a limit.
    Killed,
    /// It was rolled back to run again with more slices, which is no call of its own.
    Rerun,
}

#[derive(Default)]
#[repr(align(64))]
struct Line {
    by_ending: [AtomicU64; 4],
    spanning: AtomicU64,
    total_nanos: AtomicU64,
    worst_nanos: AtomicU64,
    last_used_nanos: AtomicU64,
}

pub struct Usage {
    lines: Box<[Line]>,
    spreads_until_nanos: AtomicU64,
    serial: u64,
    misses: AtomicU64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UsageTotals {
    /// Tells these counts from those of an earlier load of the same code.
    pub serial: u64,
    pub calls: u64,
    pub errors: u64,
    pub kills: u64,
    pub reruns: u64,
    /// Calls that used more than one slice.
    pub spanning: u64,
    pub total_nanos: u64,
    pub worst_nanos: u64,
    /// Calls that got `NOSCRIPT` before it was loaded.
    pub misses: u64,
    pub last_used_nanos: u64,
}

impl Usage {
    pub(super) fn new(threads: usize, now_nanos: u64) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let line = |_| Line { last_used_nanos: now_nanos.into(), ..Line::default() };
        Self {
            lines: (0..threads).map(line).collect(),
            spreads_until_nanos: AtomicU64::new(0),
            serial: SERIALS.fetch_add(1, Relaxed),
            misses: AtomicU64::new(0),
        }
    }

    pub(super) fn set_misses(&self, misses: u64) {
        self.misses.store(misses, Relaxed);
    }

    #[inline]
    pub fn record(&self, thread: usize, now_nanos: u64, took_nanos: u64, ending: Ending, spanned: bool) {
        let line = &self.lines[thread];
        let add = |cell: &AtomicU64, amount: u64| cell.store(cell.load(Relaxed) + amount, Relaxed);
        add(&line.by_ending[ending as usize], 1);
        add(&line.spanning, u64::from(spanned && ending != Ending::Rerun));
        add(&line.total_nanos, took_nanos);
        line.worst_nanos.store(line.worst_nanos.load(Relaxed).max(took_nanos), Relaxed);
        line.last_used_nanos.store(now_nanos, Relaxed);
    }

    /// Marks it as reaching beyond its declared keys. The mark fades by time, so that calls only read it.
    pub fn mark_spreading(&self, until_nanos: u64) {
        self.spreads_until_nanos.store(until_nanos, Relaxed);
    }

    #[inline]
    pub fn is_spreading(&self, now_nanos: u64) -> bool {
        now_nanos < self.spreads_until_nanos.load(Relaxed)
    }

    pub fn totals(&self) -> UsageTotals {
        let mut totals = UsageTotals {
            serial: self.serial,
            misses: self.misses.load(Relaxed),
            last_used_nanos: self.last_used_nanos(),
            ..UsageTotals::default()
        };
        for line in &self.lines {
            let [returned, failed, killed, rerun] =
                line.by_ending.each_ref().map(|count| count.load(Relaxed));
            totals.calls += returned + failed + killed;
            totals.errors += failed;
            totals.kills += killed;
            totals.reruns += rerun;
            totals.spanning += line.spanning.load(Relaxed);
            totals.total_nanos += line.total_nanos.load(Relaxed);
            totals.worst_nanos = totals.worst_nanos.max(line.worst_nanos.load(Relaxed));
        }
        totals
    }

    pub(super) fn last_used_nanos(&self) -> u64 {
        self.lines.iter().map(|line| line.last_used_nanos.load(Relaxed)).max().unwrap_or(0)
    }
}
