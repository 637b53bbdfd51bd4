//! Durations, counted by bucket in cells that one thread writes and any may read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const BUCKETS: usize = Histogram::BOUNDS_US.len() + 1;

/// With one writer, this needs no locked instruction.
#[inline]
pub(crate) fn bump(cell: &AtomicU64, amount: u64) {
    cell.store(cell.load(Relaxed) + amount, Relaxed);
}

#[derive(Default)]
pub(crate) struct Buckets {
    counts: [AtomicU64; BUCKETS],
    total_nanos: AtomicU64,
}

impl Buckets {
    #[inline]
    pub(crate) fn count(&self, nanos: u64) {
        // Most durations are short, so a search from the start ends soonest.
        let bucket = Histogram::BOUNDS_US.iter().position(|&bound| nanos <= bound * 1000);
        bump(&self.counts[bucket.unwrap_or(BUCKETS - 1)], 1);
        bump(&self.total_nanos, nanos);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// How many took up to each bound and more than the one before, and last how many took longer.
    pub counts: [u64; BUCKETS],
    pub total_nanos: u64,
}

impl Histogram {
    pub const BOUNDS_US: [u64; 11] =
        [25, 100, 250, 1000, 2500, 10_000, 25_000, 100_000, 250_000, 1_000_000, 5_000_000];

    pub(crate) fn include(&mut self, buckets: &Buckets) {
        self.counts.iter_mut().zip(&buckets.counts).for_each(|(total, count)| *total += count.load(Relaxed));
        self.total_nanos += buckets.total_nanos.load(Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket() {
        let (buckets, mut histogram) = (Buckets::default(), Histogram::default());
        [0, 25_000, 25_001, 6_000_000_000].into_iter().for_each(|nanos| buckets.count(nanos));
        histogram.include(&buckets);
        let counts = [2, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1];
        assert_eq!(histogram, Histogram { counts, total_nanos: 6_000_050_001 });
    }
}
