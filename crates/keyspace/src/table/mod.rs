//! A hash table of records: a directory of small segments, chosen by hash prefix.
//!
//! Growing splits one segment, so no insertion pauses for long. Keys never change their place in
//! hash order, which gives `SCAN` its cursor. A clone shares the segments until they are written.

mod capture;
mod resize;
mod segment;
mod walk;
mod warm;

use std::sync::LazyLock;

use triomphe::Arc;

use self::capture::{Capture, preserve};
use self::segment::Segment;
use crate::record::Record;

/// Keyed at random, so that nobody can prepare colliding keys.
static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);

#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyHash(u32);

impl KeyHash {
    #[inline]
    pub(crate) fn of(key: &[u8]) -> Self {
        use std::hash::{BuildHasher, Hasher};
        let mut hasher = HASHER.build_hasher();
        hasher.write(key);
        Self((hasher.finish() >> 24) as u32)
    }

    /// The key's place in hash order.
    #[inline]
    pub(crate) fn position(self) -> u32 {
        self.0
    }
}

/// The number whose prefix chooses a position's segment. It keeps the order, and packs the first positions
/// twice as densely as the last.
///
/// Segments of equal width would all split at once, and leave the whole table half empty. This way they are
/// at every stage of filling, and a key's share of the slots is the same whatever the number of keys.
#[inline]
fn cell_of(position: u32) -> u32 {
    position - ((u64::from(position) * u64::from(!position / 3)) >> 32) as u32
}

/// Where a record is, until the next insertion or removal.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    segment: u32,
    slot: u32,
}

#[derive(Clone)]
pub(crate) struct Table {
    /// For each prefix of `depth` bits of a [cell](cell_of), an index into `segments`.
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
    fn directory_index(&self, cell: u32) -> usize {
        (u64::from(cell) >> (u32::BITS - self.depth)) as usize
    }

    #[inline]
    fn segment_index(&self, position: u32) -> Option<usize> {
        self.directory.get(self.directory_index(cell_of(position))).map(|&index| index as usize)
    }

    #[inline]
    fn segment(&self, position: u32) -> Option<&Segment> {
        self.segment_index(position).map(|index| &*self.segments[index])
    }

    #[inline]
    pub(crate) fn get(&self, hash: KeyHash, key: &[u8]) -> Option<&Record> {
        self.segment(hash.position())?.find(hash, key).map(|(_, record)| record)
    }

    #[inline]
    pub(crate) fn find(&self, hash: KeyHash, key: &[u8]) -> Option<Place> {
        let segment = self.segment_index(hash.position())?;
        let (slot, _) = self.segments[segment].find(hash, key)?;
        Some(Place { segment: segment as u32, slot: slot as u32 })
    }

    #[inline]
    pub(crate) fn at(&self, place: Place) -> &Record {
        self.segments[place.segment as usize].get(place.slot as usize).expect("a current place")
    }

    /// Changes or replaces a record, which must keep its key.
    #[inline]
    pub(crate) fn update<T>(&mut self, place: Place, change: impl FnOnce(&mut Record) -> T) -> T {
        let segment = Arc::make_mut(&mut self.segments[place.segment as usize]);
        let (result, deadline) = segment.update(place.slot as usize, |record| {
            self.memory_bytes -= record.memory_bytes();
            self.volatile -= usize::from(record.has_deadline());
            preserve(&mut self.capture, record, self.epoch);
            let result = change(record);
            record.set_epoch(self.epoch);
            self.memory_bytes += record.memory_bytes();
            self.volatile += usize::from(record.has_deadline());
            (result, record.earliest_deadline())
        });
        if deadline < segment.earliest_deadline {
            segment.earliest_deadline = deadline;
            self.note_deadline(deadline);
        }
        result
    }

    /// The record, unless a snapshot or a copy needs it, for a change that takes none of the bookkeeping of
    /// [`Self::update`]: its size and its handle stay, and it expires no sooner.
    #[inline]
    pub(crate) fn plain_record_mut(&mut self, place: Place) -> Option<&mut Record> {
        let segment = Arc::get_mut(&mut self.segments[place.segment as usize])?;
        segment.get_mut(place.slot as usize).filter(|_| self.capture.is_none())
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
        self.volatile += usize::from(record.has_deadline());
        self.memory_bytes += record.memory_bytes();
        let segment = Arc::make_mut(&mut self.segments[index]);
        segment.earliest_deadline = segment.earliest_deadline.min(deadline);
        self.memory_bytes -= segment.overhead_bytes();
        let slot = segment.insert(hash, record);
        self.memory_bytes += segment.overhead_bytes();
        Place { segment: index as u32, slot: slot as u32 }
    }

    #[inline]
    pub(crate) fn remove(&mut self, place: Place) -> Record {
        let segment = Arc::make_mut(&mut self.segments[place.segment as usize]);
        let record = segment.remove(place.slot as usize);
        preserve(&mut self.capture, &record, self.epoch);
        let is_sparse = segment.len() * 8 < segment.slot_count();
        self.len -= 1;
        self.volatile -= usize::from(record.has_deadline());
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
