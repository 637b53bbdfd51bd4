//! Streams: entries in packed nodes, and consumer groups. Unlike other collections, a stream may be empty.

mod build;
mod change;
mod entries;
mod group;
mod id;
mod lag;
mod node;
mod sorted;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

pub use self::build::StreamBuilder;
pub use self::change::{GroupMut, StreamMut};
use self::entries::Entries;
pub use self::entries::{Counters, Threshold, Trim};
pub use self::group::{Activity, Consumer, Delivery, Group, Pending, Progress};
use self::group::{Change, Name};
pub use self::id::{IdText, StreamId};
pub use self::node::Entry;
use self::sorted::Sorted;
use crate::db::{Db, WrongType};
use crate::large::Collection;
use crate::record::Record;
use crate::value::Kind;

#[derive(Clone, Default)]
pub struct Stream {
    entries: Entries,
    groups: Sorted<Group>,
}

impl Stream {
    /// The most that one entry's names and values may add up to, as in Redis.
    pub const MAX_ENTRY_BYTES: usize = 1 << 30;

    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn node_count(&self) -> usize {
        self.entries.node_count()
    }

    #[inline]
    pub fn counters(&self) -> Counters {
        self.entries.counters
    }

    #[inline]
    pub fn first(&self) -> Option<Entry<'_>> {
        self.entries.first()
    }

    /// Zero if the stream is empty.
    #[inline]
    pub fn first_id(&self) -> StreamId {
        self.first().map(Entry::id).unwrap_or_default()
    }

    #[inline]
    pub fn last(&self) -> Option<Entry<'_>> {
        self.entries.last()
    }

    #[inline]
    pub fn get(&self, id: StreamId) -> Option<Entry<'_>> {
        self.entries.find(id).map(|(entry, _)| entry)
    }

    #[inline]
    pub fn range(&self, ids: RangeInclusive<StreamId>) -> impl DoubleEndedIterator<Item = Entry<'_>> + Clone {
        self.entries.range(ids)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> + Clone {
        self.range(StreamId::MIN..=StreamId::MAX)
    }

    /// The entries above that identifier.
    #[inline]
    pub fn after(&self, id: StreamId) -> impl Iterator<Item = Entry<'_>> + Clone {
        self.range(id.next().map_or(StreamId::MAX..=StreamId::MIN, |next| next..=StreamId::MAX))
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    #[inline]
    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.groups.get(name)
    }

    /// In the order of their names.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter()
    }
}

pub(crate) struct Inverse(Step);

enum Step {
    Entries(entries::Inverse),
    AddGroup(Box<Group>),
    RemoveGroup(Name),
    ChangeGroup(Box<(Name, Change)>),
}

impl Collection for Stream {
    type Inverse = Inverse;

    #[inline]
    fn memory_bytes(&self) -> usize {
        self.entries.memory_bytes() + self.groups.memory_bytes()
    }

    fn undo(&mut self, inverse: Inverse) {
        match inverse.0 {
            Step::Entries(inverse) => self.entries.undo(inverse),
            Step::AddGroup(group) => _ = self.groups.insert(*group),
            Step::RemoveGroup(name) => _ = self.groups.remove(&name),
            Step::ChangeGroup(step) => {
                let (name, change) = *step;
                self.groups.update(&name, |group| group.apply(change));
            }
        }
    }
}

impl Record {
    #[inline]
    pub fn as_stream(&self) -> Option<&Stream> {
        self.collection()
    }
}

impl Db {
    #[inline]
    pub fn stream(&self, key: &[u8]) -> Result<Option<&Stream>, WrongType> {
        Ok(self.read_kind(key, Kind::Stream)?.and_then(Record::as_stream))
    }
}
