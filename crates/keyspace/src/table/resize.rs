//! Splits full segments and merges sparse ones.

use triomphe::Arc;

use super::{KeyHash, SEGMENT_CAPACITY, Segment, Table, rehash};

/// Keeps the directory small even if hashes were to collide. Deeper segments simply grow.
const MAX_DEPTH: u32 = 24;
/// A segment this small is kept as it is, so that one key coming and going allocates no table.
const MIN_BUCKETS: usize = 8;

impl Table {
    /// Whether one more insertion could make hashbrown outgrow a segment's size. It grows, rather than
    /// clears its tombstones, once it is more than half full.
    #[inline]
    pub(super) fn needs_split(&self, index: usize) -> bool {
        let Segment { records, depth, .. } = &*self.segments[index];
        records.len() == records.capacity()
            && records.num_buckets() > SEGMENT_CAPACITY
            && records.len() >= SEGMENT_CAPACITY / 2
            && *depth < MAX_DEPTH
    }

    /// Returns the index of a segment that can take `hash`.
    #[cold]
    pub(super) fn make_room(&mut self, hash: KeyHash) -> usize {
        match self.segment_index(hash.position()) {
            Some(index) => self.split(index),
            None => {
                self.directory.push(0);
                self.add_segment(Segment::new(0, 0, 0));
            }
        }
        self.segment_index(hash.position()).expect("the directory is not empty")
    }

    fn split(&mut self, index: usize) {
        let old = self.take_segment(index);
        if old.depth == self.depth {
            self.directory = self.directory.iter().flat_map(|&index| [index, index]).collect();
            self.depth += 1;
            self.deepest = 0;
        }
        old.prefetch();
        let middle = old.start + (old.width() / 2) as u32;
        let mut halves =
            [old.start, middle].map(|start| Segment::new(start, old.depth + 1, old.records.len() / 2));
        for record in old.records {
            let hash = KeyHash::of(record.key());
            let half = &mut halves[usize::from(hash.position() >= middle)];
            half.earliest_deadline = half.earliest_deadline.min(record.earliest_deadline());
            half.records.insert_unique(hash.0, record, rehash);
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
            self.deepest = self.segments.iter().filter(|segment| segment.depth == self.depth).count();
            self.segments.shrink_to(self.directory.len());
        }
        let segment = Arc::make_mut(&mut self.segments[index]);
        if segment.records.num_buckets() > MIN_BUCKETS {
            self.memory_bytes -= segment.overhead_bytes();
            segment.records.shrink_to(segment.records.len() * 2, rehash);
            self.memory_bytes += segment.overhead_bytes();
        }
    }

    fn merge_with_buddy(&mut self, index: usize) -> Option<usize> {
        let segment = &self.segments[index];
        let buddy_start = segment.start ^ u32::try_from(segment.width()).ok()?;
        let buddy_index = self.segment_index(buddy_start)?;
        let buddy = &self.segments[buddy_index];
        let len = segment.records.len() + buddy.records.len();
        if buddy.depth != segment.depth || len > SEGMENT_CAPACITY / 2 {
            return None;
        }
        let mut merged = Segment::new(segment.start.min(buddy_start), segment.depth - 1, len);
        for index in [index.max(buddy_index), index.min(buddy_index)] {
            let half = self.take_segment(index);
            merged.earliest_deadline = merged.earliest_deadline.min(half.earliest_deadline);
            for record in half.records {
                merged.records.insert_unique(rehash(&record), record, rehash);
            }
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
        self.deepest -= usize::from(segment.depth == self.depth);
        self.memory_bytes -= segment.overhead_bytes();
        segment
    }

    fn add_segment(&mut self, segment: Segment) {
        self.deepest += usize::from(segment.depth == self.depth);
        self.memory_bytes += segment.overhead_bytes();
        self.segments.push(Arc::new(segment));
        self.point_directory_at(self.segments.len() - 1);
    }

    fn point_directory_at(&mut self, index: usize) {
        let segment = &self.segments[index];
        let (first, entries) = (self.directory_index(segment.start), 1 << (self.depth - segment.depth));
        self.directory[first..][..entries].fill(index as u32);
    }
}
