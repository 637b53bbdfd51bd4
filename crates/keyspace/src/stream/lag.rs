//! Counts how far a group has read and how far it lags, where deletions leave that knowable.

use super::{Progress, Stream, StreamId};

impl Stream {
    /// Whether an entry from `id` on may have been deleted.
    fn has_gap_from(&self, id: StreamId) -> bool {
        let deleted = self.counters().max_deleted_id;
        deleted != StreamId::MIN && id <= deleted
    }

    /// How many entries had been added up to `id`, judged from the counters alone.
    fn added_up_to(&self, id: StreamId) -> Option<u64> {
        let (counters, first) = (self.counters(), self.first_id());
        if id != StreamId::MIN && id < counters.max_deleted_id {
            None
        } else if id == counters.last_id {
            Some(counters.entries_added)
        } else if id <= first && !self.has_gap_from(first) {
            Some(counters.entries_added.saturating_sub(self.len() as u64) + u64::from(id == first))
        } else {
            None
        }
    }

    /// Where a group stands once it has read the entry `next`.
    #[inline]
    pub fn advance(&self, from: Progress, next: StreamId) -> Progress {
        let entries_read = match from.entries_read {
            Some(read) if from.last_id >= self.first_id() && !self.has_gap_from(from.last_id) => {
                Some(read.wrapping_add(1))
            }
            _ => self.added_up_to(next),
        };
        Progress { last_id: next, entries_read }
    }

    /// How many entries a group has yet to read. Counters that clients have set can make it negative.
    pub fn lag(&self, Progress { last_id, entries_read }: Progress) -> Option<i64> {
        let first = self.first_id();
        if self.is_empty() || (last_id < first && !self.has_gap_from(first)) {
            return Some(self.len() as i64);
        }
        let read =
            entries_read.filter(|_| !self.has_gap_from(last_id)).or_else(|| self.added_up_to(last_id))?;
        Some(self.counters().entries_added.wrapping_sub(read) as i64)
    }
}
