//! Removes what has expired: after a command met it, and in the background.

use crate::db::Db;
use crate::edit::Edit;
use crate::undo::Site;

impl Db {
    #[cold]
    pub(crate) fn note_lapsed(&self, key: &[u8]) {
        if !self.keeps_expired {
            self.lapsed.borrow_mut().push((self.database, key.into()));
        }
    }

    #[cold]
    pub(crate) fn remove_lapsed(&mut self) {
        for (database, key) in self.lapsed.take() {
            self.expire(Site { slice: self.router().slice_of(&key) as u8, database }, &key);
        }
    }

    /// Removes what has expired in one segment of a slice. Returns how many keys and fields were looked at
    /// and how many were due, or `None` once nothing in the slice is.
    pub fn sweep(&mut self, slice: usize) -> Option<(usize, usize)> {
        let (now_ms, databases) = (self.horizon_ms, self.slice(slice).tables.len());
        // Starting anywhere keeps a busy database from starving the others.
        let first = self.rng.get_mut().choice(0..databases)?;
        let mut due: Vec<Box<[u8]>> = Vec::new();
        let (database, examined) = (first..databases).chain(0..first).find_map(|database| {
            let table = self.slice_mut(slice).table_mut(database as u8);
            Some((database as u8, table.sweep(now_ms, |record| due.push(record.key().into()))?))
        })?;
        let fields: usize =
            due.iter().map(|key| self.expire(Site { slice: slice as u8, database }, key)).sum();
        Some((examined + fields, due.len() + fields))
    }

    /// Returns how many hash fields it removed.
    fn expire(&mut self, site: Site, key: &[u8]) -> usize {
        self.pace(4);
        Edit::open(self, site, key).expire_fields()
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{db_with, fill, set_clock};
    use crate::{Db, Policy, Savepoint, Ttl};

    /// Returns how many keys were due.
    fn sweep_all(db: &mut Db) -> usize {
        let steps = |slice| std::iter::from_fn(|| db.sweep(slice)).collect::<Vec<_>>();
        let steps: Vec<_> = (0..crate::testing::SLICES).flat_map(steps).collect();
        assert!(steps.iter().all(|&(examined, _)| examined < 500), "a step is short");
        steps.iter().map(|(_, due)| due).sum()
    }

    #[test]
    fn sweeps_remove_exactly_what_is_due_in_every_database() {
        let mut db = db_with(Policy::NoEviction);
        fill(&mut db, 0..100, Ttl::Clear);
        fill(&mut db, 100..6000, Ttl::Until(1000));
        fill(&mut db, 6000..6200, Ttl::Until(2000));
        db.within(9, |db| fill(db, 0..50, Ttl::Until(1000)));
        for (now_ms, due, left) in [(1000, 0, 6200), (1001, 5950, 300), (2001, 200, 100)] {
            set_clock(&mut db, now_ms);
            assert_eq!((sweep_all(&mut db), db.key_count()), (due, left));
            assert_eq!((db.effects().count(), db.take_counts().expired_keys), (due, due as u64));
            db.commit();
        }
        assert!(db.slices.iter().flatten().all(|slice| slice.earliest_deadline().is_none()));
    }

    #[test]
    fn a_deadline_set_behind_a_sweep_is_not_forgotten() {
        let mut db = db_with(Policy::NoEviction);
        fill(&mut db, 0..4000, Ttl::Until(1000));
        set_clock(&mut db, 1001);
        assert!((0..2).all(|_| db.sweep(0).is_some()));
        fill(&mut db, 4000..4100, Ttl::Until(2000));
        sweep_all(&mut db);
        set_clock(&mut db, 2001);
        assert_eq!((sweep_all(&mut db), db.key_count()), (100, 0));
    }

    #[test]
    fn keys_that_a_rollback_restores_are_swept_again() {
        let mut db = db_with(Policy::NoEviction);
        fill(&mut db, 0..2000, Ttl::Until(1000));
        set_clock(&mut db, 1001);
        assert_eq!(sweep_all(&mut db), 2000);
        db.rollback_to(Savepoint::default());
        assert_eq!(sweep_all(&mut db), 2000);
    }

    #[test]
    fn nothing_is_swept_while_expiry_is_suspended() {
        let mut db = db_with(Policy::NoEviction);
        fill(&mut db, 0..10, Ttl::Until(1000));
        set_clock(&mut db, 5000);
        db.suspend_expiry();
        assert_eq!((sweep_all(&mut db), db.key_count()), (0, 10));
    }
}
