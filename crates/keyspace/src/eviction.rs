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
        if edit.record().is_some() {
            edit.discard(Events::EVICTED, "evicted");
            self.counts.evicted_keys += 1;
        }
        self.pace(samples);
        true
    }

    fn sample(&self, policy: Policy) -> Option<(Site, &Record)> {
        let tables = || {
            self.attached().iter().flat_map(|slice| {
                let tables = self.slice(slice).tables().iter().zip(0..);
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
