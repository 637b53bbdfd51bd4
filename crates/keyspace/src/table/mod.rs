//! A hash table of records: a directory of small segments, chosen by hash prefix.
//!
//! Growing splits one segment, so no insertion pauses for long. Keys never change their place in
//! hash order, which gives `SCAN` its cursor. A clone shares the segments until they are written.

mod capture;
mod resize;
mod walk;
mod warm;

use std::sync::LazyLock;

use hashbrown::HashTable;
use triomphe::Arc;

use self::capture::{Capture, preserve};
use crate::counted::is_same;
use crate::record::Record;

/// What hashbrown fits into 512 buckets.
const SEGMENT_CAPACITY: usize = 448;

/// Keyed at random, so that nobody can prepare colliding keys.
static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);

#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyHash(u64);

impl KeyHash {
    #[inline]
    pub(crate) fn of(key: &[u8]) -> Self {
        use std::hash::{BuildHasher, Hasher};
        let mut hasher = HASHER.build_hasher();
        hasher.write(key);
        Self(hasher.finish())
    }

    /// The key's place in hash order, from bits that hashbrown does not use.
    #[inline]
    pub(crate) fn position(self) -> u32 {
        (self.0 >> 24) as u32
    }
}

fn rehash(record: &Record) -> u64 {
    KeyHash::of(record.key()).0
}

/// Where a record is, until the next insertion or removal.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    segment: u32,
    bucket: u32,
}

/// The records whose positions start with the same `depth` bits as `start`.
struct Segment {
    records: HashTable<Record>,
    start: u32,
    depth: u32,
    /// Nothing in the segment expires before this.
    earliest_deadline: i64,
}

impl Clone for Segment {
    fn clone(&self) -> Self {
        self.prefetch();
        Self { records: self.records.clone(), ..*self }
    }
}

impl Segment {
    fn new(start: u32, depth: u32, capacity: usize) -> Self {
        Self { records: HashTable::with_capacity(capacity), start, depth, earliest_deadline: i64::MAX }
    }

    /// How many positions it covers.
    fn width(&self) -> u64 {
        1 << (u32::BITS - self.depth)
    }

    fn prefetch(&self) {
        Record::prefetch(self.records.iter());
    }

    #[inline]
    fn overhead_bytes(&self) -> usize {
        size_of::<Self>() + 3 * size_of::<usize>() + self.records.allocation_size()
    }
}

#[derive(Clone)]
pub(crate) struct Table {
    /// For each prefix of `depth` bits, an index into `segments`.
    directory: Vec<u32>,
    segments: Vec<Arc<Segment>>,
    depth: u32,
    /// How many segments are as deep as the directory.
    deepest: usize,
    len: usize,
    volatile: usize,
    memory_bytes: usize,
    earliest_deadline: i64,
    /// The sweep's position, and the earliest deadline of all that it has passed or that came since.
    sweep: (u32, i64),
    epoch: bool,
    capture: Option<Box<Capture>>,
}

impl Default for Table {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Table {
    pub(crate) const EMPTY: Self = Self {
        directory: Vec::new(),
        segments: Vec::new(),
        depth: 0,
        deepest: 0,
        len: 0,
        volatile: 0,
        memory_bytes: 0,
        earliest_deadline: i64::MAX,
        sweep: (0, i64::MAX),
        epoch: false,
        capture: None,
    };

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// How many records have a deadline.
    #[inline]
    pub(crate) fn volatile(&self) -> usize {
        self.volatile
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// Nothing expires before this. It may lag behind removals until a sweep has passed.
    #[inline]
    pub(crate) fn earliest_deadline(&self) -> Option<i64> {
        Some(self.earliest_deadline).filter(|&deadline| deadline != i64::MAX)
    }

    #[inline]
    fn directory_index(&self, position: u32) -> usize {
        (u64::from(position) >> (u32::BITS - self.depth)) as usize
    }

    #[inline]
    fn segment_index(&self, position: u32) -> Option<usize> {
        self.directory.get(self.directory_index(position)).map(|&index| index as usize)
    }

    #[inline]
    pub(crate) fn get(&self, hash: KeyHash, key: &[u8]) -> Option<&Record> {
        self.segments[self.segment_index(hash.position())?]
            .records
            .find(hash.0, |record| is_same(record.key(), key))
    }

    #[inline]
    pub(crate) fn find(&self, hash: KeyHash, key: &[u8]) -> Option<Place> {
        let segment = self.segment_index(hash.position())?;
        let bucket =
            self.segments[segment].records.find_bucket_index(hash.0, |record| is_same(record.key(), key))?;
        Some(Place { segment: segment as u32, bucket: bucket as u32 })
    }

    #[inline]
    pub(crate) fn at(&self, place: Place) -> &Record {
        self.segments[place.segment as usize]
            .records
            .get_bucket(place.bucket as usize)
            .expect("a current place")
    }

    /// Changes or replaces a record, which must keep its key.
    #[inline]
    pub(crate) fn update<T>(&mut self, place: Place, change: impl FnOnce(&mut Record) -> T) -> T {
        let segment = Arc::make_mut(&mut self.segments[place.segment as usize]);
        let record = segment.records.get_bucket_mut(place.bucket as usize).expect("a current place");
        self.memory_bytes -= record.memory_bytes();
        self.volatile -= usize::from(record.deadline().is_some());
        preserve(&mut self.capture, record, self.epoch);
        let result = change(record);
        record.set_epoch(self.epoch);
        self.memory_bytes += record.memory_bytes();
        self.volatile += usize::from(record.deadline().is_some());
        let deadline = record.earliest_deadline();
        if deadline < segment.earliest_deadline {
            segment.earliest_deadline = deadline;
            self.note_deadline(deadline);
        }
        result
    }

    /// Adds a record whose key is not in the table.
    #[inline]
    pub(crate) fn insert(&mut self, hash: KeyHash, record: Record) -> Place {
        let index = match self.segment_index(hash.position()) {
            Some(index) if !self.needs_split(index) => index,
            _ => self.make_room(hash),
        };
        let deadline = record.earliest_deadline();
        self.note_deadline(deadline);
        record.set_epoch(self.epoch);
        self.len += 1;
        self.volatile += usize::from(record.deadline().is_some());
        self.memory_bytes += record.memory_bytes();
        let segment = Arc::make_mut(&mut self.segments[index]);
        segment.earliest_deadline = segment.earliest_deadline.min(deadline);
        self.memory_bytes -= segment.overhead_bytes();
        if segment.records.len() == segment.records.capacity() {
            // Growing hashes every key again.
            segment.prefetch();
        }
        let bucket = segment.records.insert_unique(hash.0, record, rehash).bucket_index();
        self.memory_bytes += segment.overhead_bytes();
        Place { segment: index as u32, bucket: bucket as u32 }
    }

    #[inline]
    pub(crate) fn remove(&mut self, place: Place) -> Record {
        let records = &mut Arc::make_mut(&mut self.segments[place.segment as usize]).records;
        let Ok(entry) = records.get_bucket_entry(place.bucket as usize) else {
            unreachable!("a current place")
        };
        let (record, _) = entry.remove();
        preserve(&mut self.capture, &record, self.epoch);
        let is_sparse = records.len() * 8 < records.num_buckets();
        self.len -= 1;
        self.volatile -= usize::from(record.deadline().is_some());
        self.memory_bytes -= record.memory_bytes();
        if is_sparse {
            self.shrink(place.segment as usize);
        }
        record
    }

    #[inline]
    fn note_deadline(&mut self, deadline: i64) {
        self.earliest_deadline = self.earliest_deadline.min(deadline);
        self.sweep.1 = self.sweep.1.min(deadline);
    }
}

#[cfg(test)]
mod tests;
