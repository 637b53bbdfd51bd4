//! Brings records into the cache ahead of their use.
//!
//! One lookup is a chain of cache misses, each waiting for the last. Taking the same step for many keys in
//! a row lets the processor wait for all of theirs at once.

use std::hint::black_box;

use smallvec::SmallVec;

use super::KeyHash;
use crate::db::Db;

type Batch<T> = SmallVec<[T; 32]>;

impl Db {
    /// Only speeds up later lookups of `keys`, of those whose slices are attached.
    pub fn warm(&self, keys: &[&[u8]]) {
        let locate = |key: &&[u8]| {
            let table = self.slices[self.router().slice_of(key)].as_ref()?.table(self.database);
            let hash = KeyHash::of(key);
            Some((&table.segments[table.segment_index(hash.position())?], hash))
        };
        let segments: Batch<_> = keys.iter().filter_map(locate).collect();
        for (segment, hash) in &segments {
            let first_bucket = hash.0 as usize & (segment.records.num_buckets() - 1);
            black_box(segment.records.get_bucket(first_bucket).is_some());
        }
        let records: Batch<_> =
            segments.iter().filter_map(|(segment, hash)| segment.records.iter_hash(hash.0).next()).collect();
        black_box(records.iter().fold(0, |sum, record| sum ^ record.usage()));
        black_box(records.iter().fold(0, |sum, record| sum ^ record.key().last().unwrap_or(&0)));
    }
}
