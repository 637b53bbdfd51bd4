//! The allocator, and giving its spare pages back to the system.
//!
//! It frees pages only as a side effect of allocating, and only those of the thread that does. An idle
//! daemon would therefore keep all that it has ever deleted.

use std::sync::Arc;
use std::time::Duration;

use shards::{Engine, Pool};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const INTERVAL: Duration = Duration::from_millis(500);
/// Less new slack than this, or than a tenth of the data, is not worth a walk over every page.
const MIN_SLACK_BYTES: usize = 4 << 20;
/// What is deleted is freed in the background, so the first attempt may come too early.
const ATTEMPTS: u32 = 4;

pub(crate) fn resident_bytes() -> usize {
    memory_stats::memory_stats().map_or(0, |usage| usage.physical_mem)
}

pub(crate) async fn return_spare_pages(engine: Arc<Engine>) {
    let (mut settled_slack, mut attempts_left) = (0, 0);
    loop {
        tokio::time::sleep(INTERVAL).await;
        let data_bytes = Pool::used_bytes();
        let slack = resident_bytes().saturating_sub(data_bytes);
        if slack > settled_slack + MIN_SLACK_BYTES.max(data_bytes / 10) {
            attempts_left = ATTEMPTS;
        }
        if attempts_left == 0 {
            settled_slack = settled_slack.min(slack);
            continue;
        }
        (settled_slack, attempts_left) = (slack, attempts_left - 1);
        (0..engine.shards()).for_each(|index| engine.on_shard(index, |_| mimalloc::collect(false)));
        tokio::time::sleep(INTERVAL / 10).await;
        mimalloc::collect(true);
    }
}
