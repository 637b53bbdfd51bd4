//! Splits full segments and merges sparse ones.

use triomphe::Arc;

use super::segment::{HALF_SLOTS, Prefix, Segment};
use super::{KeyHash, Table, cell_of};
use crate::record::Record;

/// A full segment of this size is split.
const SEGMENT_SLOTS: usize = 448;
/// From this depth on, at about 18,000 records, a table's size matters more than the length of its probes.
const DENSE_DEPTH: u32 = 6;
/// Keeps the directory small even if hashes were to collide. Deeper segments simply grow.
const MAX_DEPTH: u32 = 24;
/// A segment this small is kept as it is, so that one key coming and going allocates no table.
const KEPT_SLOTS: usize = 14;

impl Prefix {
    /// How many cells it covers.
    fn width(self) -> u64 {
        1 << (u32::BITS - self.depth)
    }
}

impl Segment {
    fn adopt(&mut self, hash: KeyHash, record: Record) {
        self.earliest_deadline = self.earliest_deadline.min(record.earliest_deadline());
        self.insert(hash, record);
    }

    /// The lowest of its positions whose cell is `cell` or higher.
    fn first_position_in(&self, cell: u32) -> u64 {
        let mut range = self.positions();
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            if cell_of(middle as u32) < cell { range.start = middle + 1 } else { range.end = middle }
        }
        range.start
    }
}

impl Table {
    #[inline]
    pub(super) fn needs_split(&self, index: usize) -> bool {
        let segment = &self.segments[index];
        segment.is_full() && segment.slot_count() >= SEGMENT_SLOTS && segment.prefix.depth < MAX_DEPTH
    }

    /// Returns the index of a segment that can take `hash`.
    #[cold]
    pub(super) fn make_room(&mut self, hash: KeyHash) -> usize {
        match self.segment_index(hash.position()) {
            Some(index) => self.split(index),
            None => {
                self.directory.push(0);
                self.add_segment(Segment::new(Prefix { start: 0, depth: 0 }, 0..1 << u32::BITS, 0));
            }
        }
        self.segment_index(hash.position()).expect("the directory is not empty")
    }

    fn split(&mut self, index: usize) {
        let old = self.take_segment(index);
        if old.prefix.depth == self.depth {
            self.directory = self.directory.iter().flat_map(|&index| [index, index]).collect();
            self.depth += 1;
            self.deepest = 0;
        }
        let lower = Prefix { depth: old.prefix.depth + 1, ..old.prefix };
        let upper = Prefix { start: lower.start + lower.width() as u32, ..lower };
        let (whole, middle) = (old.positions(), old.first_position_in(upper.start));
        let slots = if lower.depth >= DENSE_DEPTH { HALF_SLOTS } else { SEGMENT_SLOTS };
        let mut halves = [(lower, whole.start..middle), (upper, middle..whole.end)]
            .map(|(prefix, positions)| Segment::new(prefix, positions, slots));
        for (hash, record) in old.into_records() {
            halves[usize::from(u64::from(hash.position()) >= middle)].adopt(hash, record);
        }
        halves.into_iter().for_each(|half| self.add_segment(half));
    }

    #[cold]
    pub(super) fn shrink(&mut self, mut index: usize) {
        while let Some(merged) = self.merge_with_buddy(index) {
            index = merged;
        }
        while self.deepest == 0 {
            self.directory = self.directory.iter().copied().step_by(2).collect();
            self.depth -= 1;
            self.deepest = self.segments.iter().filter(|segment| segment.prefix.depth == self.depth).count();
            self.segments.shrink_to(self.directory.len());
        }
        let segment = Arc::make_mut(&mut self.segments[index]);
        if segment.slot_count() > KEPT_SLOTS.max(segment.len() * 8) {
            self.memory_bytes -= segment.overhead_bytes();
            segment.resize(segment.len() * 2);
            self.memory_bytes += segment.overhead_bytes();
        }
    }

    fn merge_with_buddy(&mut self, index: usize) -> Option<usize> {
        let segment = &self.segments[index];
        let buddy_start = segment.prefix.start ^ u32::try_from(segment.prefix.width()).ok()?;
        let buddy_index = self.directory[self.directory_index(buddy_start)] as usize;
        let buddy = &self.segments[buddy_index];
        let len = segment.len() + buddy.len();
        if buddy.prefix.depth != segment.prefix.depth || len > SEGMENT_SLOTS / 2 {
            return None;
        }
        let (lower, upper) =
            if buddy_start < segment.prefix.start { (buddy, segment) } else { (segment, buddy) };
        let prefix = Prefix { depth: lower.prefix.depth - 1, ..lower.prefix };
        let mut merged = Segment::new(prefix, lower.positions().start..upper.positions().end, len * 3 / 2);
        for index in [index.max(buddy_index), index.min(buddy_index)] {
            self.take_segment(index).into_records().for_each(|(hash, record)| merged.adopt(hash, record));
        }
        self.add_segment(merged);
        Some(self.segments.len() - 1)
    }

    /// Leaves the directory's entries for it stale, until its successors are added.
    fn take_segment(&mut self, index: usize) -> Segment {
        let segment = Arc::unwrap_or_clone(self.segments.swap_remove(index));
        if index < self.segments.len() {
            self.point_directory_at(index);
        }
        self.deepest -= usize::from(segment.prefix.depth == self.depth);
        self.memory_bytes -= segment.overhead_bytes();
        segment
    }

    fn add_segment(&mut self, segment: Segment) {
        self.deepest += usize::from(segment.prefix.depth == self.depth);
        self.memory_bytes += segment.overhead_bytes();
        self.segments.push(Arc::new(segment));
        self.point_directory_at(self.segments.len() - 1);
    }

    fn point_directory_at(&mut self, index: usize) {
        let Prefix { start, depth } = self.segments[index].prefix;
        let (first, entries) = (self.directory_index(start), 1 << (self.depth - depth));
        self.directory[first..][..entries].fill(index as u32);
    }
}
