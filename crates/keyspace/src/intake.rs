//! Fills a keyspace that nobody uses yet. Keys go in by the batch, so that their cache misses overlap, and
//! leave nothing to undo.

use smallvec::SmallVec;

use crate::db::Db;
use crate::record::Record;
use crate::table::KeyHash;
use crate::value::Value;

const BATCH: usize = 32;

/// Keys that are on their way in. Of two with the same name, the first counts.
#[derive(Default)]
pub struct Intake {
    database: u8,
    records: Vec<Record>,
}

impl Intake {
    #[inline]
    pub fn add(&mut self, db: &mut Db, database: u8, key: &[u8], value: Value<'_>, deadline: Option<i64>) {
        if database != self.database || self.records.len() == BATCH {
            self.flush(db);
            self.database = database;
        }
        self.records.push(Record::new(key, value, deadline));
    }

    /// Stores what is waiting. Needs every slice.
    pub fn flush(&mut self, db: &mut Db) {
        db.within(self.database, |db| {
            db.warm(&self.records.iter().map(Record::key).collect::<SmallVec<[_; BATCH]>>())
        });
        for record in self.records.drain(..) {
            db.note_creation(&record);
            let (slice, hash) = (db.router().slice_of(record.key()), KeyHash::of(record.key()));
            let table = db.slice_mut(slice).table_mut(self.database);
            if table.get(hash, record.key()).is_none() {
                table.insert(hash, record);
            }
        }
    }
}
