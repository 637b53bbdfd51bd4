//! A large sorted set: a table that finds a member's score, and a tree that keeps the order.
//!
//! Invariant: both hold the same records. Each is one shared allocation with the member and its score.

use std::ops::Range;

use super::order::Scored;
use super::tree::{Entry, Subtree};
use crate::large::Collection;
use crate::record::Record;
use crate::table::{KeyHash, Place, Table};

#[derive(Clone)]
pub(crate) struct Indexed {
    pub(crate) members: Table,
    pub(super) order: Subtree,
}

pub(crate) struct Inverse(Step);

enum Step {
    Remove(Record),
    Restore(Record),
    RestoreRun(Box<[Entry]>),
}

/// The inverse of a change, and the size of the old data that it keeps.
pub(super) type Taken = (Inverse, usize);

#[inline]
pub(super) fn scored(record: &Record) -> Scored<'_> {
    (record.key(), f64::from_le_bytes(record.bytes().try_into().expect("a member's value is its score")))
}

fn restoring(old: Record) -> Taken {
    let bytes = old.memory_bytes();
    (Inverse(Step::Restore(old)), bytes)
}

/// A member that has been looked up, until the next change.
#[derive(Clone, Copy)]
pub(super) struct Lookup {
    hash: KeyHash,
    place: Option<Place>,
}

impl Indexed {
    /// A member that comes twice keeps its first score.
    pub(super) fn from_sorted<'a>(elements: impl Iterator<Item = Scored<'a>>) -> Self {
        let (mut members, mut entries) = (Table::default(), Vec::with_capacity(elements.size_hint().0));
        for (member, score) in elements {
            let hash = KeyHash::of(member);
            if members.find(hash, member).is_none() {
                let record = Record::shared(member, &score.to_le_bytes());
                members.insert(hash, record.clone());
                entries.push(Entry { score, record });
            }
        }
        Self { members, order: Subtree::from_sorted(entries) }
    }

    #[inline]
    pub(super) fn look_up(&self, member: &[u8]) -> Lookup {
        let hash = KeyHash::of(member);
        Lookup { hash, place: self.members.find(hash, member) }
    }

    #[inline]
    pub(super) fn score(&self, lookup: Lookup) -> Option<f64> {
        lookup.place.map(|place| scored(self.members.at(place)).1)
    }

    pub(super) fn set(&mut self, lookup: Lookup, (member, score): Scored<'_>) -> Taken {
        let record = Record::shared(member, &score.to_le_bytes());
        if lookup.place.is_none() {
            self.put(lookup, member, record.clone());
            return (Inverse(Step::Remove(record)), 0);
        }
        restoring(self.put(lookup, member, record).expect("the member is there"))
    }

    /// Returns the record that it replaces. `member` is the record's key.
    fn put(&mut self, Lookup { hash, place }: Lookup, member: &[u8], record: Record) -> Option<Record> {
        let score = scored(&record).1;
        let old = place.map(|place| self.members.update(place, |old| std::mem::replace(old, record.clone())));
        match &old {
            Some(old) => {
                self.order.warm([scored(old).1, score]);
                self.order.remove(scored(old));
            }
            None => _ = self.members.insert(hash, record.clone()),
        }
        self.order.insert(member, Entry { score, record });
        old
    }

    pub(super) fn remove(&mut self, lookup: Lookup) -> Taken {
        let old = self.members.remove(lookup.place.expect("the member is there"));
        self.order.remove(scored(&old));
        restoring(old)
    }

    /// Removes the first few of the ranks, and shortens the range by as many.
    pub(super) fn remove_run(&mut self, ranks: &mut Range<usize>) -> Taken {
        let run = self.order.remove_run(ranks);
        ranks.end -= run.len();
        let mut bytes = size_of_val(&*run);
        for entry in &run {
            let place = self.look_up(entry.record.key()).place.expect("the table has what the tree has");
            bytes += self.members.remove(place).memory_bytes();
        }
        (Inverse(Step::RestoreRun(run)), bytes)
    }

    fn restore(&mut self, record: &Record) {
        self.put(self.look_up(record.key()), record.key(), record.clone());
    }
}

impl Collection for Indexed {
    type Inverse = Inverse;

    fn memory_bytes(&self) -> usize {
        self.members.memory_bytes() + self.order.memory_bytes()
    }

    fn undo(&mut self, inverse: Inverse) {
        match inverse.0 {
            Step::Remove(record) => _ = self.remove(self.look_up(record.key())),
            Step::Restore(record) => self.restore(&record),
            Step::RestoreRun(run) => run.iter().for_each(|entry| self.restore(&entry.record)),
        }
    }
}
