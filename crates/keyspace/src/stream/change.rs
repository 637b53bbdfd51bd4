//! The changes to a stream and its groups. Each records its inverse.

use super::group::{Change, Name};
use super::sorted::Item;
use super::{Activity, Counters, Delivery, Group, Inverse, Progress, Step, Stream, StreamId, Trim};
use crate::db::{Db, WrongType};
use crate::edit::Edit;
use crate::large::Retains;
use crate::record::Record;
use crate::undo::Notice;
use crate::value::{Kind, Value};

impl Db {
    #[inline]
    pub fn stream_mut<'a>(&'a mut self, key: &'a [u8]) -> Result<StreamMut<'a>, WrongType> {
        self.edit_kind(key, Kind::Stream).map(StreamMut)
    }
}

/// A stream, or a missing key that becomes one when it gets an entry or a group.
pub struct StreamMut<'a>(Edit<'a>);

impl<'a> StreamMut<'a> {
    #[inline]
    pub fn view(&self) -> Option<&Stream> {
        self.0.record().and_then(Record::as_stream)
    }

    #[inline]
    pub fn db(&self) -> &Db {
        self.0.db
    }

    #[inline]
    fn change(&mut self, notice: Notice, change: impl FnOnce(&mut Stream) -> Step) {
        if !self.0.exists() {
            self.0.put(Value::large(Kind::Stream, Stream::default()), None);
        }
        self.0.change(|stream, undo| {
            let step = change(stream);
            let retained_bytes = match &step {
                Step::Entries(inverse) => inverse.retained_bytes(),
                Step::AddGroup(group) => group.heap_bytes(),
                Step::RemoveGroup(_) => 0,
                Step::ChangeGroup(step) => size_of_val(&**step),
            };
            undo.push_with(notice, Inverse(step), retained_bytes);
        });
    }

    /// `fields` are names and values, alternating. The identifier must be above the last one.
    #[inline]
    pub fn append(&mut self, id: StreamId, fields: &[&[u8]]) {
        let settings = self.db().settings;
        self.change(Notice::Everyone, |stream| Step::Entries(stream.entries.append(id, fields, &settings)));
    }

    /// Returns how many entries it removed.
    #[inline]
    pub fn trim(&mut self, trim: Trim) -> usize {
        let Some(stream) = self.view() else { return 0 };
        let (len, (nodes, entries)) = (stream.len(), stream.entries.excess(trim));
        if nodes > 0 {
            self.change(Notice::Everyone, |stream| Step::Entries(stream.entries.remove_nodes(0..nodes)));
        }
        if entries > 0 {
            self.change(Notice::Everyone, |stream| {
                Step::Entries(stream.entries.remove_entries(0, 0..entries))
            });
        }
        len - self.view().map_or(0, Stream::len)
    }

    /// Removes one entry as trimming does, which the counters do not note. Returns whether there was one.
    pub fn discard(&mut self, id: StreamId) -> bool {
        let Some((_, gap)) = self.view().and_then(|stream| stream.entries.find(id)) else { return false };
        self.change(Notice::Everyone, |stream| Step::Entries(stream.entries.delete(id, gap)));
        true
    }

    /// Returns whether there was such an entry.
    pub fn delete(&mut self, id: StreamId) -> bool {
        let (counters, existed) = (self.view().map(Stream::counters).unwrap_or_default(), self.discard(id));
        if existed && id > counters.max_deleted_id {
            self.set_counters(Counters { max_deleted_id: id, ..counters });
        }
        existed
    }

    /// Ends an entry's being pending in each group that is `chosen`. Returns whether it was in any.
    pub fn acknowledge(&mut self, id: StreamId, chosen: impl Fn(&Group) -> bool) -> bool {
        let groups = self.view().into_iter().flat_map(Stream::groups).inspect(|_| self.db().pace(1));
        let holders = groups.filter(|group| chosen(group) && group.pending(id).is_some());
        let names: Vec<Name> = holders.map(|group| group.name.clone()).collect();
        names.iter().for_each(|name| self.change_group(name, Notice::Journal, Change::Acknowledge(id)));
        !names.is_empty()
    }

    fn change_group(&mut self, name: &Name, notice: Notice, change: Change) {
        self.change(notice, |stream| {
            Step::ChangeGroup(Box::new((
                name.clone(),
                stream.groups.update(name, |group| group.apply(change)),
            )))
        });
        self.db().pace(4);
    }

    /// The last identifier must not be below any entry's.
    pub fn set_counters(&mut self, counters: Counters) {
        self.change(Notice::Everyone, |stream| Step::Entries(stream.entries.set_counters(counters)));
    }

    #[inline]
    fn group_name(&self, name: &[u8]) -> Option<Name> {
        Some(self.view()?.group(name)?.name.clone())
    }

    /// Returns whether the name was free.
    pub fn create_group(&mut self, name: &[u8], progress: Progress) -> bool {
        let is_free = self.group_name(name).is_none();
        if is_free {
            self.change(Notice::Journal, |stream| {
                stream.groups.insert(Group::new(name, progress));
                Step::RemoveGroup(name.into())
            });
        }
        is_free
    }

    /// Returns whether there was such a group.
    pub fn destroy_group(&mut self, name: &[u8]) -> bool {
        let exists = self.group_name(name).is_some();
        if exists {
            // Its blocked readers must hear of it.
            self.change(Notice::Everyone, |stream| {
                Step::AddGroup(Box::new(stream.groups.remove(name).expect("the group exists")))
            });
        }
        exists
    }

    #[inline]
    pub fn group_mut(self, name: &[u8]) -> Option<GroupMut<'a>> {
        Some(GroupMut { name: self.group_name(name)?, stream: self })
    }
}

/// A group that exists. As in Redis, changes within it neither break a `WATCH` nor wake a reader.
pub struct GroupMut<'a> {
    stream: StreamMut<'a>,
    name: Name,
}

impl GroupMut<'_> {
    #[inline]
    pub fn stream(&self) -> &Stream {
        self.stream.view().expect("the stream exists")
    }

    #[inline]
    pub fn view(&self) -> &Group {
        self.stream().group(&self.name).expect("the group exists")
    }

    #[inline]
    pub fn db(&self) -> &Db {
        self.stream.db()
    }

    /// See [`Db::effect`].
    #[inline]
    pub fn effect(&mut self, args: &[&[u8]]) {
        self.stream.0.db.effect(args);
    }

    fn apply(&mut self, notice: Notice, change: Change) {
        self.stream.change_group(&self.name, notice, change);
    }

    pub fn set_progress(&mut self, progress: Progress) {
        self.apply(Notice::Journal, Change::Progress(progress));
    }

    /// Notes that a consumer asks for entries now, and whether it gets any. Returns whether it is new.
    pub fn visit(&mut self, consumer: &[u8], gets_entries: bool) -> bool {
        let (group, now_ms) = (self.view(), self.db().now_ms());
        let old = group.consumer(consumer).map(|consumer| consumer.activity);
        let active_ms = if gets_entries { Some(now_ms) } else { old.and_then(|old| old.active_ms) };
        let new = Activity { seen_ms: now_ms, active_ms };
        if old != Some(new) {
            match group.activity_change(consumer, new) {
                // Polling an idle stream is not a write.
                Some(change) => self.apply(Notice::Nobody, change),
                None => self.apply(Notice::Journal, Change::AddConsumer(consumer.into(), new)),
            }
        }
        old.is_none()
    }

    /// If the consumer exists, returns how many entries were pending for it.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let count = self.view().consumer(name)?.pending_count();
        for _ in 0..count {
            let id = self.view().consumer(name)?.pending_from(StreamId::MIN).next()?;
            self.apply(Notice::Journal, Change::Acknowledge(id));
        }
        self.apply(Notice::Journal, Change::RemoveConsumer(name.into()));
        Some(count)
    }

    /// Makes an entry pending for a consumer that has [visited](Self::visit), and for no other.
    pub fn assign(&mut self, id: StreamId, consumer: &[u8], delivery: Delivery) {
        let change = self.view().assignment(id, consumer, delivery).expect("the consumer exists");
        self.apply(Notice::Journal, change);
    }

    /// Returns whether the entry was pending.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        let is_pending = self.view().pending(id).is_some();
        if is_pending {
            self.apply(Notice::Journal, Change::Acknowledge(id));
        }
        is_pending
    }
}
