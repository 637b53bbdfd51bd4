//! Removes what has expired: after a command met it, and in the background.

use crate::db::Db;
use crate::edit::Edit;
use crate::undo::Site;

impl Db {
    #[cold]
    pub(crate) fn note_lapsed(&self, key: &[u8]) {
        self.lapsed.borrow_mut().push((self.database, key.into()));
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
        let (now_ms, databases) = (self.horizon_ms, self.slice(slice).tables().len());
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
