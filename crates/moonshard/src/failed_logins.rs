//! Remembers where wrong passwords have lately come from and whom they were for, in a table of fixed size.
//!
//! It only says how long a refusal is held back. A right password never comes here, so neither a flood of
//! failures nor two names that share a slot can delay a login that succeeds.

use std::hash::{BuildHasher, Hash, RandomState};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use parking_lot::Mutex;
use shards::Moment;

const SLOTS: usize = 4096;
/// By the number of failures that are remembered.
const DELAYS_MS: [u64; 5] = [100, 200, 400, 800, 1000];
/// One failure is forgotten in this time.
const MEMORY: Duration = Duration::from_secs(60);

pub(crate) struct FailedLogins {
    hasher: RandomState,
    /// When each slot will have forgotten all its failures.
    clean_at: Mutex<Vec<Moment>>,
}

impl Default for FailedLogins {
    fn default() -> Self {
        Self { hasher: RandomState::new(), clean_at: Mutex::new(vec![Moment::default(); SLOTS]) }
    }
}

impl FailedLogins {
    /// Counts a failure, and returns its delay. It makes no difference whether the user exists.
    pub(crate) fn count(&self, address: &str, user: &[u8], now: Moment) -> Duration {
        let slots = [self.slot(source(address)), self.slot(user)];
        let mut clean_at = self.clean_at.lock();
        let remembered = slots.map(|slot| {
            let failures = (clean_at[slot] - now).div_duration_f64(MEMORY).ceil() as usize;
            failures.min(DELAYS_MS.len() - 1)
        });
        for (slot, failures) in slots.into_iter().zip(remembered) {
            clean_at[slot] = now + MEMORY * (failures as u32 + 1);
        }
        Duration::from_millis(DELAYS_MS[remembered[0].max(remembered[1])])
    }

    fn slot(&self, key: impl Hash) -> usize {
        self.hasher.hash_one(key) as usize % SLOTS
    }
}

/// Whoever has one IPv6 address has its whole /64.
fn source(address: &str) -> Option<IpAddr> {
    Some(match address.parse::<SocketAddr>().ok()?.ip().to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_by_source_and_by_name_and_fade() {
        let delays_ms = |attempt: fn(usize) -> (String, String)| {
            let failed = FailedLogins::default();
            let after = |(number, minutes)| {
                let (address, user) = attempt(number);
                failed.count(&address, user.as_bytes(), Moment::default() + MEMORY * minutes).as_millis()
            };
            [0, 0, 0, 0, 0, 0, 3, 20].into_iter().enumerate().map(after).collect::<Vec<_>>()
        };
        let attempts: [fn(usize) -> _; 3] = [
            |number| (format!("127.0.0.1:{number}"), format!("user{number}")),
            |number| (format!("[2001:db8::{number}]:1"), format!("user{number}")),
            |number| (format!("127.0.0.{number}:1"), "user".into()),
        ];
        for attempt in attempts {
            assert_eq!(delays_ms(attempt), [100, 200, 400, 800, 1000, 1000, 400, 100]);
        }
    }
}
