//! The allocator, and giving its spare pages back to the system.
//!
//! It frees pages only as a side effect of allocating, and only those of the thread that does. An idle
//! daemon would therefore keep all that it has ever deleted.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use mimalloc::MiMalloc;
use mimalloc::sys::mi_option_allow_thp;
use nix::sys::prctl::{get_thp_disable, set_thp_disable};
use shards::{Engine, Pool};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// Huge pages make lookups all over a large keyspace up to a fifth quicker. But one that is partly used is
/// resident in full, which costs 15 to 30 MB whatever the data. From this size on, that is a few percent.
const LARGE_HEAP_BYTES: usize = 256 << 20;

const INTERVAL: Duration = Duration::from_millis(500);
/// Less new slack than this, or than a fiftieth of the data, is not worth a walk over every page.
const MIN_SLACK_BYTES: usize = 512 << 10;
/// What is deleted is freed in the background, so the first attempt may come too early.
const ATTEMPTS: u32 = 4;
/// Freeing millions of keys outlasts those. While more is spare than this, and than the data takes,
/// every few intervals get an attempt.
const LARGE_SLACK_BYTES: usize = 16 << 20;
const INTERVALS_PER_RETRY: u64 = 4;
/// These intervals after the data's last change get one too: shards, and then journals, have freed their buffers.
const QUIET_INTERVALS: [u64; 2] = [2, 8];

pub(crate) fn resident_bytes() -> usize {
    memory_stats::memory_stats().map_or(0, |usage| usage.physical_mem)
}

/// Hands on the empty pages that the calling thread keeps.
pub(crate) fn release_own_pages() {
    mimalloc::collect(false);
}

/// Whether the kernel may make huge pages from now on, unless whoever started the process has turned them off.
pub(crate) fn allow_huge_pages(is_wanted: bool) {
    static WERE_ALLOWED: LazyLock<bool> = LazyLock::new(|| get_thp_disable() == Ok(false));
    let is_on = *WERE_ALLOWED && is_wanted;
    _ = set_thp_disable(!is_on);
    // With 2, mimalloc gives memory back only by whole huge pages.
    mimalloc::option_set(mi_option_allow_thp, if is_on { 2 } else { 1 });
}

pub(crate) async fn return_spare_pages(engine: Arc<Engine>) {
    let mut schedule = Schedule::default();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let resident_bytes = resident_bytes();
        allow_huge_pages(resident_bytes >= LARGE_HEAP_BYTES);
        if schedule.is_due(resident_bytes, Pool::used_bytes()) {
            (0..engine.shards()).for_each(|index| engine.on_shard(index, |_| release_own_pages()));
            tokio::time::sleep(INTERVAL / 10).await;
            mimalloc::collect(true);
        }
    }
}

/// Says in which intervals it is worth looking for spare pages.
#[derive(Default)]
struct Schedule {
    data_bytes: usize,
    interval: u64,
    /// The last interval in which the data's size changed.
    changed_in: u64,
    /// What was resident beyond the data at the last attempt, or the least since.
    settled_slack: usize,
    attempts_left: u32,
}

impl Schedule {
    /// Is called once in each interval.
    fn is_due(&mut self, resident_bytes: usize, data_bytes: usize) -> bool {
        self.interval += 1;
        if std::mem::replace(&mut self.data_bytes, data_bytes) != data_bytes {
            self.changed_in = self.interval;
        }
        let slack = resident_bytes.saturating_sub(data_bytes);
        if slack > self.settled_slack + MIN_SLACK_BYTES.max(data_bytes / 50) {
            self.attempts_left = ATTEMPTS;
        }
        let is_due = self.attempts_left > 0
            || QUIET_INTERVALS.contains(&(self.interval - self.changed_in))
            || slack > LARGE_SLACK_BYTES.max(data_bytes) && self.interval.is_multiple_of(INTERVALS_PER_RETRY);
        self.attempts_left = self.attempts_left.saturating_sub(1);
        self.settled_slack = if is_due { slack } else { self.settled_slack.min(slack) };
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_looked_for_after_a_deletion_and_not_under_steady_load() {
        let mut schedule = Schedule::default();
        let mut due_among = |sizes: &dyn Fn(usize) -> (usize, usize)| -> Vec<usize> {
            let is_due = |&interval: &usize| {
                let (resident_mb, data_bytes) = sizes(interval);
                schedule.is_due(resident_mb << 20, data_bytes)
            };
            (0..20).filter(is_due).collect()
        };
        let steady_load = |interval| (110, (100 << 20) + interval);
        assert_eq!(due_among(&steady_load), [0, 1, 2, 3]);
        assert!(due_among(&steady_load).is_empty());
        assert_eq!(due_among(&|_| (110, 90 << 20)), [0, 1, 2, 3, 8]);
        assert_eq!(due_among(&|_| (110, 0)), [0, 1, 2, 3, 7, 8, 11, 15, 19]);
        assert!(due_among(&|_| (10, 0)).is_empty());
    }
}
