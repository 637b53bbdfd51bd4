//! A small hash in which some field has had a deadline.
//!
//! Invariant: fields are ordered by deadline, and those without one come last, in the order added.

use super::Field;
use crate::counted;
use crate::large::{Collection, Retains};
use crate::record::Record;

#[derive(Clone, Default)]
pub(crate) struct TimedFields {
    records: Vec<Record>,
    record_bytes: usize,
}

/// Takes out the field at one index, and then puts a field in at another.
pub(crate) struct Swap {
    out: Option<u16>,
    into: Option<(u16, Record)>,
}

impl Retains for Swap {
    fn retained_bytes(&self) -> usize {
        self.into.as_ref().map_or(0, |(_, record)| record.memory_bytes())
    }
}

impl TimedFields {
    pub(super) fn records(&self) -> &[Record] {
        &self.records
    }

    pub(super) fn find(&self, name: &[u8]) -> Option<usize> {
        self.records.iter().position(|record| counted::is_same(record.key(), name))
    }

    /// Puts `new` in place of the field at `index`. Either may be absent. Returns the inverse.
    pub(super) fn replace(&mut self, index: Option<usize>, new: Option<Record>) -> Swap {
        let into = new.map(|new| {
            let position = match (index, new.deadline()) {
                (Some(index), deadline) if self.records[index].deadline() == deadline => index,
                (_, deadline) => {
                    let is_earlier =
                        |other: &Record| deadline.is_none_or(|own| other.earliest_deadline() < own);
                    let position = self.records.partition_point(is_earlier);
                    position - usize::from(index.is_some_and(|index| index < position))
                }
            };
            (position as u16, new)
        });
        self.apply(Swap { out: index.map(|index| index as u16), into })
    }

    fn apply(&mut self, swap: Swap) -> Swap {
        self.record_bytes += swap.retained_bytes();
        let old = swap.out.map(|index| (index, self.records.remove(index.into())));
        let out = swap.into.map(|(index, record)| {
            self.records.insert(index.into(), record);
            index
        });
        let inverse = Swap { out, into: old };
        self.record_bytes -= inverse.retained_bytes();
        inverse
    }
}

impl<'a> FromIterator<Field<'a>> for TimedFields {
    fn from_iter<I: IntoIterator<Item = Field<'a>>>(fields: I) -> Self {
        let mut timed = Self::default();
        for field in fields {
            timed.replace(timed.find(field.name), Some(field.to_record()));
        }
        timed
    }
}

impl Collection for TimedFields {
    type Inverse = Swap;

    fn memory_bytes(&self) -> usize {
        self.record_bytes + self.records.len() * size_of::<Record>()
    }

    fn undo(&mut self, inverse: Swap) {
        self.apply(inverse);
    }

    fn earliest_deadline(&self) -> Option<i64> {
        self.records.first()?.deadline()
    }
}
