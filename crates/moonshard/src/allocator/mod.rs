//! The allocator, and giving its spare pages back to the system.
//!
//! It frees pages only as a side effect of allocating, and only those of the thread that does. An idle
//! daemon would therefore keep all that it has ever deleted.

mod global;
pub(crate) mod huge_pages;

use std::sync::Arc;
use std::time::Duration;

use shards::{Engine, Pool};

const INTERVAL: Duration = Duration::from_millis(500);
/// Less new slack than this, or than a fiftieth of the data, is not worth a walk over every page.
const MIN_SLACK_BYTES: usize = 512 << 10;
/// What is deleted is freed in the background, so the first attempt may come too early.
const ATTEMPTS: u32 = 4;
/// Freeing millions of keys outlasts those. While more is spare than this, and than the data takes,
/// every few intervals get an attempt.
const LARGE_SLACK_BYTES: usize = 16 << 20;
const INTERVALS_PER_RETRY: u64 = 4;

pub(crate) fn resident_bytes() -> usize {
    memory_stats::memory_stats().map_or(0, |usage| usage.physical_mem)
}

/// Hands on the empty pages that the calling thread keeps.
pub(crate) fn release_own_pages() {
    mimalloc::collect(false);
}

pub(crate) async fn return_spare_pages(engine: Arc<Engine>) {
    let (mut settled_slack, mut attempts_left) = (0, 0);
    let mut huge_pages = huge_pages::HugePages::default();
    for tick in 0u64.. {
        tokio::time::sleep(INTERVAL).await;
        let (resident_bytes, data_bytes) = (resident_bytes(), Pool::used_bytes());
        huge_pages.suit_to(resident_bytes).await;
        let slack = resident_bytes.saturating_sub(data_bytes);
        if slack > settled_slack + MIN_SLACK_BYTES.max(data_bytes / 50) {
            attempts_left = ATTEMPTS;
        } else if slack > LARGE_SLACK_BYTES.max(data_bytes) && tick % INTERVALS_PER_RETRY == 0 {
            attempts_left = attempts_left.max(1);
        }
        if attempts_left == 0 {
            settled_slack = settled_slack.min(slack);
            continue;
        }
        (settled_slack, attempts_left) = (slack, attempts_left - 1);
        (0..engine.shards()).for_each(|index| engine.on_shard(index, |_| release_own_pages()));
        tokio::time::sleep(INTERVAL / 10).await;
        mimalloc::collect(true);
    }
}
