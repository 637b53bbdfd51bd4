//! Chooses keys to give up when memory is short, by sampling.

use std::fmt;
use std::str::FromStr;

use crate::db::Db;
use crate::edit::Edit;
use crate::events::Events;
use crate::record::Record;
use crate::table::Table;
use crate::undo::Site;

const SAMPLES: usize = 10;

/// The values of `maxmemory-policy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    VolatileLru,
    VolatileLfu,
    VolatileRandom,
    VolatileTtl,
    AllKeysLru,
    AllKeysLfu,
    AllKeysRandom,
    NoEviction,
}

const NAMES: [(Policy, &str); 8] = [
    (Policy::VolatileLru, "volatile-lru"),
    (Policy::VolatileLfu, "volatile-lfu"),
    (Policy::VolatileRandom, "volatile-random"),
    (Policy::VolatileTtl, "volatile-ttl"),
    (Policy::AllKeysLru, "allkeys-lru"),
    (Policy::AllKeysLfu, "allkeys-lfu"),
    (Policy::AllKeysRandom, "allkeys-random"),
    (Policy::NoEviction, "noeviction"),
];

impl Policy {
    #[inline]
    pub fn tracks_frequency(self) -> bool {
        matches!(self, Self::VolatileLfu | Self::AllKeysLfu)
    }

    fn candidates(self, table: &Table) -> usize {
        match self {
            Self::NoEviction => 0,
            _ if self.takes_any_key() => table.len(),
            _ => table.volatile(),
        }
    }

    fn takes_any_key(self) -> bool {
        matches!(self, Self::AllKeysLru | Self::AllKeysLfu | Self::AllKeysRandom)
    }
}

impl FromStr for Policy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        let names = || NAMES.map(|(_, name)| name).join(", ");
        found
            .map(|(policy, _)| *policy)
            .ok_or_else(|| format!("argument(s) must be one of the following: {}", names()))
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(NAMES[*self as usize].1)
    }
}

impl Db {
    /// Removes one key of the attached slices, as the policy says. Returns false if none qualifies.
    pub fn evict(&mut self) -> bool {
        let policy = self.settings.maxmemory_policy;
        let samples =
            if matches!(policy, Policy::AllKeysRandom | Policy::VolatileRandom) { 1 } else { SAMPLES };
        let victim = (0..samples)
            .map_while(|_| self.sample(policy))
            .min_by_key(|(_, record)| self.worth(policy, record));
        let Some((site, record)) = victim else { return false };
        let key = record.key().to_vec();
        let mut edit = Edit::open(self, site, &key);
        // Opening it is enough if it has expired.
        if edit.exists() {
            edit.discard(Events::EVICTED, "evicted");
            self.counts.evicted_keys += 1;
        }
        self.pace(samples);
        true
    }

    fn sample(&self, policy: Policy) -> Option<(Site, &Record)> {
        let tables = || {
            self.attached().iter().flat_map(|slice| {
                let tables = self.slice(slice).tables.iter().zip(0..);
                tables.map(move |(table, database)| (Site { slice: slice as u8, database }, table))
            })
        };
        let rng = &mut *self.rng.borrow_mut();
        let mut rank = rng.choice(0..tables().map(|(_, table)| policy.candidates(table)).sum::<usize>())?;
        let (site, table) = tables().find(|(_, table)| {
            rank.checked_sub(policy.candidates(table)).map(|rest| rank = rest).is_none()
        })?;
        Some((site, if policy.takes_any_key() { table.random(rng)? } else { table.random_volatile(rng)? }))
    }

    fn worth(&self, policy: Policy, record: &Record) -> i64 {
        match policy {
            Policy::VolatileTtl => record.deadline().unwrap_or(i64::MAX),
            _ if policy.tracks_frequency() => self.frequency(record).into(),
            _ => -i64::from(self.idle_seconds(record)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{db_with, fill, key, set_clock};
    use crate::{Ttl, Value};

    /// Evicts 100 of 400 keys, and counts how many of the first 200 are left.
    fn survivors_of_first_half(db: &mut Db) -> usize {
        assert!((0..100).all(|_| db.evict()));
        assert_eq!((db.key_count(), db.take_counts().evicted_keys), (300, 100));
        (0..200).filter(|&index| db.peek(&key(index)).is_some()).count()
    }

    #[test]
    fn policies_go_by_their_names() {
        for (policy, name) in NAMES {
            assert_eq!((name.to_uppercase().parse(), policy.to_string()), (Ok(policy), name.into()));
        }
        assert!("lru".parse::<Policy>().unwrap_err().ends_with("allkeys-random, noeviction"));
    }

    #[test]
    fn each_policy_takes_all_that_it_may_and_no_more() {
        for (policy, _) in NAMES {
            let mut db = db_with(policy);
            fill(&mut db, 0..50, Ttl::Clear);
            db.within(3, |db| fill(db, 0..50, Ttl::Until(9000)));
            db.store(b"latest", Value::string(b"v"), Ttl::Until(i64::MAX));
            while db.evict() {}
            let expected = match policy {
                Policy::NoEviction => (51, 50),
                _ if policy.takes_any_key() => (0, 0),
                _ => (50, 0),
            };
            assert_eq!((db.key_count(), db.within(3, |db| db.key_count())), expected, "{policy}");
        }
    }

    #[test]
    fn keys_in_use_outlast_idle_ones() {
        for policy in [Policy::AllKeysLru, Policy::VolatileLru, Policy::AllKeysLfu, Policy::VolatileLfu] {
            let mut db = db_with(policy);
            fill(&mut db, 0..400, Ttl::Until(1_000_000));
            set_clock(&mut db, 10_000);
            assert!((0..200).all(|index| db.read(&key(index)).is_some()));
            assert!(survivors_of_first_half(&mut db) >= 190, "{policy}");
        }
    }

    #[test]
    fn volatile_ttl_takes_the_nearest_deadlines() {
        let mut db = db_with(Policy::VolatileTtl);
        fill(&mut db, 0..200, Ttl::Until(9000));
        fill(&mut db, 200..400, Ttl::Until(5000));
        assert!(survivors_of_first_half(&mut db) >= 190);
    }

    #[test]
    fn an_eviction_is_announced_and_journaled_unless_it_is_an_expiry() {
        for (now_ms, event) in [(0, "evicted"), (6000, "expired")] {
            let mut db = db_with(Policy::AllKeysRandom);
            db.within(2, |db| fill(db, 7..8, Ttl::Until(5000)));
            set_clock(&mut db, now_ms);
            assert!(db.evict());
            let effects: Vec<_> = db.effects().map(|effect| (effect.database, effect.command)).collect();
            assert_eq!(effects, [(2, &b"*2\r\n$3\r\nDEL\r\n$2\r\nk7\r\n"[..])]);
            assert_eq!(
                db.take_events(),
                Some(vec![crate::Event { database: 2, name: event, key: key(7).into() }])
            );
        }
    }
}
