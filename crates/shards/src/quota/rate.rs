//! Requests a second. Threads lease requests from the tenant's bucket, and so seldom touch it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Quota;
use crate::clock::Moment;
use crate::executor::{Executor, Halt, Outcome};
use crate::tenant::Tenant;

const LOG_LINES_PER_SECOND: u64 = 100;
const SECOND_NANOS: u64 = 1_000_000_000;
/// All threads' leases together are at most a second's requests divided by this.
const LEASES_PER_SECOND: u64 = 200;

/// A token bucket that holds one second's worth.
#[derive(Default)]
pub(crate) struct Bucket {
    /// When it will be full again.
    full_at_nanos: AtomicU64,
}

impl Bucket {
    /// Takes all of `count` or none.
    pub(crate) fn take(&self, count: u64, per_second: u64, now: Moment) -> bool {
        let cost_nanos = count * SECOND_NANOS / per_second;
        let later = |full_at: u64| {
            Some(full_at.max(now.nanos) + cost_nanos).filter(|&at| at <= now.nanos + SECOND_NANOS)
        };
        self.full_at_nanos.fetch_update(Relaxed, Relaxed, later).is_ok()
    }
}

impl Tenant {
    /// Whether a line that the tenant has caused may go in the log, which all tenants share.
    pub(crate) fn may_log(&self) -> bool {
        let may_log = self.log_lines.take(1, LOG_LINES_PER_SECOND, Moment::now());
        self.dropped_log_lines.fetch_add(u64::from(!may_log), Relaxed);
        may_log
    }
}

impl Executor {
    pub(crate) fn pay_for_request(&self) -> Outcome {
        let (rate, leased) = (self.view.settings.max_requests_per_second, &self.local.leased_requests);
        if rate == 0 {
            return Ok(());
        }
        if leased.get() == 0 {
            let count = (rate / LEASES_PER_SECOND / self.shard.engine().shards() as u64).max(1);
            if !self.local.tenant.requests.take(count, rate, self.turn.now()) {
                let error = format!(
                    "THROTTLED the tenant is past {rate} requests a second (max-requests-per-second)"
                );
                return Err(self.over(Quota::Rate, Halt::Refused(error.into())));
            }
            leased.set(count);
        }
        leased.update(|count| count - 1);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_holds_one_second_and_refills_at_its_rate() {
        let bucket = Bucket::default();
        let drain =
            |ms: u64| (0..).take_while(|_| bucket.take(1, 100, Moment { nanos: ms * 1_000_000 })).count();
        assert_eq!([0, 0, 9, 10, 260, 60_000].map(drain), [100, 0, 0, 1, 25, 100]);
    }
}
