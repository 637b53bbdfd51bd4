//! What is to be looked at when, so that periodic work costs nothing for the tenants that have none due.

use std::collections::BTreeMap;

use ahash::AHashMap;

/// Has each id once at most.
pub struct Agenda<T> {
    by_time: BTreeMap<(i64, u64), T>,
    times: AHashMap<u64, i64>,
}

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self { by_time: BTreeMap::new(), times: AHashMap::new() }
    }
}

impl<T> Agenda<T> {
    /// Does nothing if the id is due by `time` already.
    pub fn book(&mut self, id: u64, time: i64, subject: T) {
        let booked = self.times.entry(id).or_insert(time);
        if time <= *booked {
            self.by_time.remove(&(std::mem::replace(booked, time), id));
            self.by_time.insert((time, id), subject);
        }
    }

    /// Removes all that is due by `now`, earliest first.
    pub fn take_due(&mut self, now: i64) -> Vec<T> {
        let due = self.by_time.extract_if(..=(now, u64::MAX), |_, _| true);
        due.inspect(|((_, id), _)| _ = self.times.remove(id)).map(|(_, subject)| subject).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_due_once_at_its_earliest_time() {
        let mut agenda = Agenda::default();
        [(1, 30), (2, 20), (1, 10), (2, 40), (1, 10)]
            .into_iter()
            .for_each(|(id, at)| agenda.book(id, at, id));
        assert_eq!([9, 10, 19, 99].map(|now| agenda.take_due(now)), [vec![], vec![1], vec![], vec![2]]);
        agenda.book(1, 50, 1);
        assert_eq!(agenda.take_due(50), [1]);
    }
}
