//! A large hash: a table with a record for each field.

use smallvec::SmallVec;

use super::Field;
use crate::large::{Collection, Retains};
use crate::record::Record;
use crate::table::{KeyHash, Place, Table};

#[derive(Clone, Default)]
pub(crate) struct FieldTable(Table);

pub(crate) enum FieldInverse {
    Remove(SmallVec<[u8; 16]>),
    Restore(Record),
}

impl Retains for FieldInverse {
    #[inline]
    fn retained_bytes(&self) -> usize {
        match self {
            Self::Remove(name) => name.len(),
            Self::Restore(record) => record.memory_bytes(),
        }
    }
}

impl FieldTable {
    #[inline]
    pub(crate) fn records(&self) -> &Table {
        &self.0
    }

    /// `place` is where the table has a field of this name, if it does.
    #[inline]
    pub(super) fn put(&mut self, hash: KeyHash, place: Option<Place>, new: Record) -> FieldInverse {
        match place {
            Some(place) => FieldInverse::Restore(self.0.update(place, |old| old.replace(new))),
            None => {
                let inverse = FieldInverse::Remove(SmallVec::from_slice(new.key()));
                self.0.insert(hash, new);
                inverse
            }
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, place: Place) -> FieldInverse {
        FieldInverse::Restore(self.0.remove(place))
    }

    /// See [`Table::sweep`].
    pub(super) fn sweep(&mut self, now_ms: i64, visit: impl FnMut(&Record)) -> Option<usize> {
        self.0.sweep(now_ms, visit)
    }

    fn store(&mut self, record: Record) {
        let hash = KeyHash::of(record.key());
        self.put(hash, self.0.find(hash, record.key()), record);
    }
}

impl<'a> FromIterator<Field<'a>> for FieldTable {
    fn from_iter<I: IntoIterator<Item = Field<'a>>>(fields: I) -> Self {
        let mut table = Self::default();
        fields.into_iter().for_each(|field| table.store(field.to_record()));
        table
    }
}

impl Collection for FieldTable {
    type Inverse = FieldInverse;

    #[inline]
    fn memory_bytes(&self) -> usize {
        self.0.memory_bytes()
    }

    fn undo(&mut self, inverse: FieldInverse) {
        match inverse {
            FieldInverse::Remove(name) => {
                self.0.remove(self.0.find(KeyHash::of(&name), &name).expect("the field was added"));
            }
            FieldInverse::Restore(record) => self.store(record),
        }
    }

    #[inline]
    fn earliest_deadline(&self) -> Option<i64> {
        self.0.earliest_deadline()
    }
}
