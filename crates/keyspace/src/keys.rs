//! Operations on keys of any type, and on whole databases.

use crate::db::Db;
use crate::record::Record;
use crate::table::Table;
use crate::undo::{Inverse, Site};
use crate::value::Value;

/// What becomes of a key's deadline when its value is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    Keep,
    Clear,
    /// In Unix milliseconds.
    Until(i64),
}

impl Ttl {
    #[inline]
    pub(crate) fn applied_to(self, current: Option<i64>) -> Option<i64> {
        match self {
            Self::Keep => current,
            Self::Clear => None,
            Self::Until(deadline_ms) => Some(deadline_ms),
        }
    }
}

impl From<Option<i64>> for Ttl {
    fn from(deadline: Option<i64>) -> Self {
        deadline.map_or(Self::Clear, Self::Until)
    }
}

impl Db {
    /// Creates the key, or replaces whatever it holds.
    #[inline]
    pub fn store(&mut self, key: &[u8], value: Value<'_>, ttl: Ttl) {
        let mut edit = self.edit(key);
        edit.put(value, ttl.applied_to(edit.deadline()));
    }

    /// Returns whether the key existed.
    #[inline]
    pub fn delete(&mut self, key: &[u8]) -> bool {
        self.edit(key).delete()
    }

    /// If the key exists and `allows` its current deadline, gives it the new one, or deletes it if that
    /// [has passed](Self::has_passed). Returns whether it did either.
    #[inline]
    pub fn set_deadline(
        &mut self,
        key: &[u8],
        new: Option<i64>,
        allows: impl FnOnce(Option<i64>) -> bool,
    ) -> bool {
        let mut edit = self.edit(key);
        if !edit.record().is_some_and(|record| allows(record.deadline())) {
            return false;
        }
        if new.is_some_and(|deadline_ms| edit.db.has_passed(deadline_ms)) {
            edit.delete();
        } else {
            edit.set_deadline(new);
        }
        true
    }

    /// Does `work` with another database selected.
    pub fn within<T>(&mut self, database: u8, work: impl FnOnce(&mut Self) -> T) -> T {
        let selected = self.database;
        self.select(database);
        let result = work(self);
        self.database = selected;
        result
    }

    /// Counts expired keys too until they are removed. Needs every slice, as does all that follows.
    pub fn key_count(&self) -> usize {
        self.tables().map(Table::len).sum()
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.tables()
            .flat_map(Table::iter)
            .inspect(|_| self.pace(1))
            .filter(|record| !self.is_expired(record.deadline()))
    }

    /// Visits about `count` keys, and returns the cursor to go on from: zero at the end, as at the start.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(&'a Record)) -> u64 {
        let (mut position, mut visited) = (cursor as u32, 0);
        // A keyspace that fits one call takes one call, however it is sliced.
        let count = if count >= self.key_count() { usize::MAX } else { count };
        for (table, slice) in self.tables().zip(0u64..).skip((cursor >> 32) as usize) {
            let next = match count.saturating_sub(visited) {
                0 => Some(0),
                wanted => table.scan(std::mem::take(&mut position), wanted, |record| {
                    visited += 1;
                    self.pace(1);
                    self.unless_expired(record).map(&mut visit);
                }),
            };
            if let Some(position) = next {
                return slice << 32 | u64::from(position);
            }
        }
        0
    }

    pub fn random_key(&self) -> Option<&[u8]> {
        const TRIES: usize = 100;
        let mut rng = self.rng();
        let pick = |_| {
            let mut rank = rng.choice(0..self.key_count())?;
            let table = self
                .tables()
                .find(|table| rank.checked_sub(table.len()).map(|rest| rank = rest).is_none())?;
            self.unless_expired(table.random(&mut rng)?)
        };
        (0..TRIES).find_map(pick).or_else(|| self.records().next()).map(Record::key)
    }

    pub fn flush(&mut self, database: u8) {
        for slice in 0..self.slices.len() {
            if self.slice(slice).table(database).len() > 0 {
                let old = std::mem::take(self.slice_mut(slice).table_mut(database));
                self.log.has_captured_table |= old.is_captured();
                self.log.retained_bytes += old.memory_bytes();
                self.log.push(
                    Site { slice: slice as u8, database },
                    b"",
                    Inverse::RestoreTable(Box::new(old)),
                );
            }
        }
    }

    pub fn swap_databases(&mut self, first: u8, second: u8) {
        for slice in (0..self.slices.len()).filter(|_| first != second) {
            self.slice_mut(slice).swap(first, second);
            self.log.push(Site { slice: slice as u8, database: first }, b"", Inverse::SwapWith(second));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::Policy;
    use crate::testing::{db_with, fill, key, set_clock};

    #[test]
    fn a_scan_meets_each_lasting_key_once_while_others_come_and_go() {
        let mut db = db_with(Policy::NoEviction);
        fill(&mut db, 0..1000, Ttl::Clear);
        let (mut seen, mut cursor) = (HashSet::new(), 0);
        for call in 0.. {
            cursor = db.scan(cursor, 40, |record| assert!(seen.insert(record.key().to_vec())));
            match call % 6 {
                _ if cursor == 0 => break,
                0 => fill(&mut db, 1000..4000, Ttl::Clear),
                3 => assert!((1000..4000).all(|index| db.delete(&key(index)))),
                _ => {}
            }
        }
        assert!((0..1000).all(|index| seen.contains(&key(index))));
        assert_eq!(db.scan(u64::MAX, 10, |_| panic!("the cursor is past the end")), 0);
    }

    #[test]
    fn a_random_key_is_never_an_expired_one() {
        let mut db = db_with(Policy::NoEviction);
        fill(&mut db, 0..2000, Ttl::Until(1000));
        set_clock(&mut db, 1001);
        assert_eq!(db.random_key(), None);
        fill(&mut db, 7..8, Ttl::Clear);
        assert_eq!(db.random_key(), Some(&b"k7"[..]));
    }
}
