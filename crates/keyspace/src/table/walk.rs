//! Ways through a table other than by key: all of it, by cursor, at random and by deadline.

use fastrand::Rng;
use triomphe::Arc;

use super::Table;
use crate::record::Record;

impl Table {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Record> + Clone {
        self.segments.iter().flat_map(|segment| {
            segment.prefetch();
            segment.records()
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
        let (mut position, mut left) = (position, count.max(1));
        while left > 0 {
            position = self.segment(position)?.scan(position, &mut left, &mut visit).try_into().ok()?;
        }
        Some(position)
    }

    /// Each record is about equally likely.
    pub(crate) fn random(&self, rng: &mut Rng) -> Option<&Record> {
        if self.len == 0 {
            return None;
        }
        // A segment's share of the positions follows its share of the records.
        loop {
            let segment = self.segment(rng.u32(..))?;
            if segment.len() > 0 {
                return Some(segment.random(rng));
            }
        }
    }

    /// Some record that has a deadline, if there is one.
    pub(crate) fn random_volatile(&self, rng: &mut Rng) -> Option<&Record> {
        if self.volatile == 0 {
            return None;
        }
        let (before, after) = self.segments.split_at(rng.usize(..self.segments.len()));
        let segment = after.iter().chain(before).find(|segment| segment.has_volatile())?;
        segment.records_from_anywhere(rng).find(|record| record.has_deadline())
    }

    /// The records of the segments where something may have expired before `now_ms`.
    pub(crate) fn possibly_due(&self, now_ms: i64) -> impl Iterator<Item = &Record> {
        let segments = self.segments.iter().filter(move |segment| segment.earliest_deadline < now_ms);
        segments.flat_map(|segment| segment.records())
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
                let mut earliest = i64::MAX;
                for record in segment.records() {
                    match record.earliest_deadline() {
                        deadline if deadline < now_ms => visit(record),
                        deadline => earliest = earliest.min(deadline),
                    }
                }
                (segment.earliest_deadline, examined) = (earliest, Some(segment.len()));
            }
            let segment = &self.segments[index];
            self.sweep.1 = self.sweep.1.min(segment.earliest_deadline);
            self.sweep.0 = segment.positions().end as u32;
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
