//! One shard's part of a tenant's keyspace.

use crate::table::Table;

pub const DATABASES: usize = 16;

#[derive(Default)]
pub struct Slice {
    /// Only as many as have been written to, since most tenants use one.
    pub(crate) tables: Vec<Table>,
    /// Tables that were flushed before a snapshot had all their records.
    pub(crate) flushed: Vec<Table>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DatabaseSize {
    pub keys: usize,
    /// Keys that have a deadline.
    pub volatile: usize,
}

impl Slice {
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.tables.iter().map(Table::memory_bytes).sum()
    }

    /// Nothing expires before this.
    #[inline]
    pub fn earliest_deadline(&self) -> Option<i64> {
        self.tables.iter().filter_map(Table::earliest_deadline).min()
    }

    /// Whether some hash has a field with a deadline. Walks the databases in which anything has one.
    pub fn has_field_deadlines(&self) -> bool {
        let timed = self.tables.iter().filter(|table| table.earliest_deadline().is_some());
        timed.flat_map(Table::iter).any(|record| record.has_field_deadlines())
    }

    /// By database, up to the last one that has been written to.
    #[inline]
    pub fn sizes(&self) -> impl Iterator<Item = DatabaseSize> {
        self.tables.iter().map(|table| DatabaseSize { keys: table.len(), volatile: table.volatile() })
    }

    #[inline]
    pub(crate) fn table(&self, database: u8) -> &Table {
        static EMPTY: Table = Table::EMPTY;
        self.tables.get(usize::from(database)).unwrap_or(&EMPTY)
    }

    #[inline]
    pub(crate) fn table_mut(&mut self, database: u8) -> &mut Table {
        let index = usize::from(database);
        if index >= self.tables.len() {
            self.tables.reserve_exact(index + 1 - self.tables.len());
            self.tables.resize(index + 1, Table::EMPTY);
        }
        &mut self.tables[index]
    }

    pub(crate) fn swap(&mut self, first: u8, second: u8) {
        self.table_mut(first.max(second));
        self.tables.swap(first.into(), second.into());
    }
}
