//! Exact snapshots of slices that go on changing. The mechanism is in `table::capture`.

use crate::db::Db;
use crate::record::Record;
use crate::table::Table;

impl Db {
    /// Fixes the instant of a snapshot. Needs every slice, and no uncommitted changes. Each slice must be
    /// [walked](Self::walk_snapshot) to its end before the next snapshot begins.
    pub fn begin_snapshot(&mut self) {
        assert!(!self.has_changes());
        for slice in 0..self.slices.len() {
            let tables = self.slice_mut(slice).tables.iter_mut();
            tables.zip(0..).for_each(|(table, database)| table.begin_capture(database));
        }
    }

    /// Takes a short step through one slice, of about `count` records. Gives some of the snapshot's
    /// records with their database, or `None` once all have been given.
    pub fn walk_snapshot(&mut self, slice: usize, count: usize) -> Option<(u8, Vec<Record>)> {
        let slice = self.slice_mut(slice);
        slice.flushed.iter_mut().chain(&mut slice.tables).find_map(|table| table.take_captured(count))
    }

    /// Whether the snapshot keeps more flushed data alive in a slice than the slice has now.
    pub fn is_snapshot_outdated(&self, slice: usize) -> bool {
        let slice = self.slice(slice);
        slice.flushed.iter().map(Table::memory_bytes).sum::<usize>() > slice.memory_bytes()
    }

    /// What was flushed during a snapshot, once it has been walked or the snapshot is given up. It may be
    /// slow to free.
    pub fn take_flushed_tables(&mut self, slice: usize, is_given_up: bool) -> Option<impl Send + use<>> {
        let flushed = &mut self.slice_mut(slice).flushed;
        let is_needless = is_given_up || !flushed.iter().any(Table::is_captured);
        (is_needless && !flushed.is_empty()).then(|| std::mem::take(flushed))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use fastrand::Rng;

    use super::*;
    use crate::testing::{SLICES, db_with, fill, key};
    use crate::{Policy, Savepoint, Ttl, Value};

    const DATABASES: u8 = 3;
    const KEYS: usize = 3000;

    type Contents = BTreeMap<(u8, Vec<u8>), (Vec<u8>, Option<i64>)>;

    fn note(contents: &mut Contents, database: u8, record: &Record) {
        let value = (record.bytes().to_vec(), record.deadline());
        assert!(contents.insert((database, record.key().to_vec()), value).is_none(), "a key came twice");
    }

    fn contents(db: &mut Db) -> Contents {
        let mut contents = Contents::new();
        for database in 0..DATABASES {
            db.within(database, |db| db.records().for_each(|record| note(&mut contents, database, record)));
        }
        contents
    }

    /// Long runs of insertions and removals make segments split and merge.
    fn change(db: &mut Db, rng: &mut Rng) {
        db.select(rng.u8(..DATABASES));
        let first = rng.usize(..KEYS);
        let keys = (first..first + [1, 30, KEYS][rng.usize(..3)]).map(|index| key(index % KEYS));
        let value = vec![rng.u8(..); if rng.u8(..8) == 0 { 4100 } else { 5 }];
        match rng.u8(..12) {
            0 => db.flush(db.database()),
            1 => db.swap_databases(db.database(), rng.u8(..DATABASES)),
            2..5 => keys.for_each(|key| _ = db.delete(&key)),
            5 => keys.for_each(|key| _ = db.set_deadline(&key, Some(rng.i64(1..)), |_| true)),
            6 | 7 => keys.for_each(|key| {
                let mut edit = db.edit(&key);
                if edit.exists() {
                    edit.splice(0..1, &value);
                }
            }),
            _ => keys.for_each(|key| db.store(&key, Value::string(&value), Ttl::Keep)),
        }
    }

    #[test]
    fn a_snapshot_that_is_given_up_after_a_flush_ends_at_once() {
        let mut db = db_with(Policy::NoEviction);
        fill(&mut db, 0..KEYS, Ttl::Clear);
        db.begin_snapshot();
        assert!(!db.is_snapshot_outdated(0));
        db.flush(0);
        fill(&mut db, 0..KEYS / 2, Ttl::Clear);
        assert!(db.is_snapshot_outdated(0) && db.take_flushed_tables(0, false).is_none());
        assert!(db.take_flushed_tables(0, true).is_some() && db.walk_snapshot(0, 1).is_none());
    }

    #[test]
    fn a_snapshot_is_exact_whatever_changes_meanwhile() {
        let (mut db, mut rng) = (db_with(Policy::NoEviction), Rng::with_seed(6));
        for round in 0..25 {
            db.within(rng.u8(..DATABASES), |db| fill(db, 0..KEYS, Ttl::Clear));
            let (expected, mut seen) = (contents(&mut db), Contents::new());
            db.begin_snapshot();
            let mut unfinished: Vec<usize> = (0..SLICES).collect();
            while let Some(&slice) = rng.choice(&unfinished) {
                (0..rng.u8(..3)).for_each(|_| change(&mut db, &mut rng));
                if rng.u8(..4) == 0 {
                    db.rollback_to(Savepoint::default());
                }
                db.commit();
                match db.walk_snapshot(slice, rng.usize(1..400)) {
                    Some((database, records)) => {
                        records.iter().for_each(|one| note(&mut seen, database, one))
                    }
                    None => unfinished.retain(|&other| other != slice),
                }
                db.take_flushed_tables(slice, false);
            }
            assert!(seen == expected, "round {round}");
            assert!(db.slices.iter().flatten().all(|slice| slice.flushed.is_empty()));
        }
    }
}
