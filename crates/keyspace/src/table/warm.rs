//! Brings records, and the elements of large collections, into the cache ahead of their use.
//!
//! One lookup is a chain of cache misses, each waiting for the last. Taking the same step for many keys in
//! a row lets the processor wait for all of theirs at once.

use std::hint::black_box;

use smallvec::SmallVec;

use super::{KeyHash, Segment, Table};
use crate::db::{Db, WrongType};
use crate::hash::FieldTable;
use crate::record::{LINE_BYTES, Record};
use crate::set::MemberTable;
use crate::value::Kind;
use crate::zset::Indexed;

const BATCH: usize = 32;
const MAX_TOUCHED_BYTES: usize = 1024;
/// A table with no more entries than this tends to stay in the cache.
const CACHED_ENTRIES: usize = 16 * 1024;
/// Fewer lookups than this gain nothing from a pass ahead of them.
const MIN_OVERLAPPED: usize = 3;

type Batch<T> = SmallVec<[T; BATCH]>;
type Probe<'a> = (&'a Segment, KeyHash);

impl Table {
    #[inline]
    fn probe(&self, key: &[u8]) -> Option<Probe<'_>> {
        let hash = KeyHash::of(key);
        Some((self.segment(hash.position())?, hash))
    }
}

impl Record {
    /// Checks its type. A walk through a packed collection would meet one cache miss after another, so its
    /// lines are also read now, all at once.
    #[inline]
    pub(crate) fn expect_kind(&self, kind: Kind) -> Result<(), WrongType> {
        if kind != Kind::String {
            let (bytes, mut at) = (self.bytes(), LINE_BYTES);
            while at < bytes.len().min(MAX_TOUCHED_BYTES) {
                black_box(bytes[at]);
                at += LINE_BYTES;
            }
        }
        if self.kind() == kind { Ok(()) } else { Err(WrongType) }
    }
}

fn follow(probes: &[Probe<'_>]) {
    black_box(probes.iter().fold(0, |sum, (segment, hash)| sum ^ segment.touch(*hash)));
    let records: Batch<_> = probes.iter().filter_map(|(segment, hash)| segment.candidate(*hash)).collect();
    Record::prefetch(records.iter().copied());
    black_box(records.iter().fold(0, |sum, record| sum ^ record.touch_end()));
}

impl Db {
    #[inline]
    fn attached_table(&self, key: &[u8]) -> Option<&Table> {
        Some(self.slices[self.router().slice_of(key)].as_ref()?.table(self.database))
    }

    /// Only speeds up later lookups of `keys`, of those whose slices are attached.
    pub fn warm(&self, keys: &[&[u8]]) {
        follow(&keys.iter().filter_map(|key| self.attached_table(key)?.probe(key)).collect::<Batch<_>>());
    }

    /// Yields `keys`, and [warms](Self::warm) them by the batch if the keyspace is large.
    #[inline]
    pub fn warmed<'k>(&self, keys: &'k [&'k [u8]]) -> impl Iterator<Item = &'k [u8]> {
        let is_worthwhile = keys.len() >= MIN_OVERLAPPED
            && self.slices.iter().flatten().any(|slice| slice.table(self.database).len() > CACHED_ENTRIES);
        keys.iter().enumerate().map(move |(index, &key)| {
            if is_worthwhile && index % BATCH == 0 {
                self.warm(&keys[index..keys.len().min(index + BATCH)]);
            }
            key
        })
    }

    /// Like [`Self::warm`], for pairs of a key and a field or member of its value.
    pub fn warm_elements(&self, elements: &[(&[u8], &[u8])]) {
        let (mut probes, mut buckets) = (Batch::new(), Batch::new());
        for run in elements.chunk_by(|one, next| one.0 == next.0) {
            let (key, names) = (run[0].0, run.iter().map(|&(_, name)| name));
            let record = self.attached_table(key).and_then(|table| table.get(KeyHash::of(key), key));
            if let Some(table) = record.and_then(element_table).filter(|table| table.len() > CACHED_ENTRIES) {
                probes.extend(names.filter_map(|name| table.probe(name)));
            } else if let Some(set) = record.and_then(Record::collection::<MemberTable>)
                && set.len() > CACHED_ENTRIES
            {
                buckets.extend(names.map(|name| set.bucket_of(name)));
            }
        }
        follow(&probes);
        black_box(buckets.iter().fold(0, |sum, bucket| sum ^ bucket.touch()));
    }
}

fn element_table(record: &Record) -> Option<&Table> {
    let fields = record.collection().map(FieldTable::records);
    fields.or_else(|| record.collection().map(|zset: &Indexed| &zset.members))
}
