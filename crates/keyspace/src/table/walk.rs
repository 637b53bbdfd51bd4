//! Ways through a table other than by key: all of it, by cursor, at random and by deadline.

use fastrand::Rng;
use triomphe::Arc;

use super::{KeyHash, Table};
use crate::record::Record;

impl Table {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Record> + Clone {
        self.segments.iter().flat_map(|segment| {
            segment.prefetch();
            segment.records.iter()
        })
    }

    /// Visits about `count` records from `position` on in hash order, and returns where to go on, or
    /// `None` at the end. A record that is there for a whole scan is visited exactly once.
    pub(crate) fn scan<'a>(
        &'a self,
        position: u32,
        count: usize,
        mut visit: impl FnMut(&'a Record),
    ) -> Option<u32> {
        let (mut position, mut visited) = (position, 0);
        loop {
            let segment = &self.segments[self.segment_index(position)?];
            let (len, from) = (segment.records.len(), u64::from(position));
            // Part of a segment costs hashing all of it, so take a share that is worth it.
            let wanted = (count - visited).max(len / 16).clamp(1, len.max(1)) as u64;
            let width = (segment.width() * wanted).div_ceil(len.max(1) as u64);
            let to = (from + width).min(u64::from(segment.start) + segment.width());
            let is_whole = to - from == segment.width();
            for record in &segment.records {
                if is_whole || (from..to).contains(&KeyHash::of(record.key()).position().into()) {
                    visit(record);
                    visited += 1;
                }
            }
            position = u32::try_from(to).ok()?;
            if visited >= count {
                return Some(position);
            }
        }
    }

    /// Each record is about equally likely.
    pub(crate) fn random(&self, rng: &mut Rng) -> Option<&Record> {
        if self.len == 0 {
            return None;
        }
        // A segment's share of the directory follows its share of the records.
        let records = loop {
            let records = &self.segments[self.directory[rng.usize(..self.directory.len())] as usize].records;
            if !records.is_empty() {
                break records;
            }
        };
        std::iter::repeat_with(|| records.get_bucket(rng.usize(..records.num_buckets()))).flatten().next()
    }

    /// Some record that has a deadline, if there is one.
    pub(crate) fn random_volatile(&self, rng: &mut Rng) -> Option<&Record> {
        if self.volatile == 0 {
            return None;
        }
        let (before, after) = self.segments.split_at(rng.usize(..self.segments.len()));
        let segments = after.iter().chain(before);
        // The latest possible deadline leaves no mark on its segment, so the rest are searched last.
        let marked = segments.clone().filter(|segment| segment.earliest_deadline != i64::MAX);
        marked.chain(segments.filter(|segment| !segment.records.is_empty())).find_map(|segment| {
            let (buckets, first) =
                (segment.records.num_buckets(), rng.usize(..segment.records.num_buckets()));
            let mut records =
                (first..buckets).chain(0..first).filter_map(|index| segment.records.get_bucket(index));
            records.find(|record| record.deadline().is_some())
        })
    }

    /// The records of the segments where something may have expired before `now_ms`.
    pub(crate) fn possibly_due(&self, now_ms: i64) -> impl Iterator<Item = &Record> {
        let segments = self.segments.iter().filter(move |segment| segment.earliest_deadline < now_ms);
        segments.flat_map(|segment| segment.records.iter())
    }

    /// Moves the sweep to the next segment where something may have expired before `now_ms`, and
    /// visits the records for which that is so. The caller must remove or mend each of them, because the
    /// segment forgets their deadlines.
    ///
    /// Returns how many records it looked at, or `None` once nothing is due.
    pub(crate) fn sweep(&mut self, now_ms: i64, mut visit: impl FnMut(&Record)) -> Option<usize> {
        while self.earliest_deadline < now_ms {
            let index = self.segment_index(self.sweep.0)?;
            let mut examined = None;
            if self.segments[index].earliest_deadline < now_ms {
                let segment = Arc::make_mut(&mut self.segments[index]);
                segment.earliest_deadline = i64::MAX;
                for record in &segment.records {
                    match record.earliest_deadline() {
                        deadline if deadline < now_ms => visit(record),
                        deadline => segment.earliest_deadline = segment.earliest_deadline.min(deadline),
                    }
                }
                examined = Some(segment.records.len());
            }
            let segment = &self.segments[index];
            self.sweep.1 = self.sweep.1.min(segment.earliest_deadline);
            self.sweep.0 = (u64::from(segment.start) + segment.width()) as u32;
            if self.sweep.0 == 0 {
                self.earliest_deadline = std::mem::replace(&mut self.sweep.1, i64::MAX);
            }
            if examined.is_some() {
                return examined;
            }
        }
        None
    }
}
