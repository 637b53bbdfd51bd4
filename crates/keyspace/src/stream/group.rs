//! A consumer group: how far it has read, its consumers, and what they have yet to acknowledge.
//!
//! Invariant: an entry is pending in the group exactly if it is pending for the consumer that it names.

use triomphe::Arc;

use super::id::StreamId;
use super::sorted::{Item, Sorted};

pub(super) type Name = Arc<[u8]>;

/// How far a group has read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub last_id: StreamId,
    /// How many entries had been added up to that one, if that is known.
    pub entries_read: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity {
    /// When the consumer last asked for entries.
    pub seen_ms: i64,
    /// When it last got some.
    pub active_ms: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub time_ms: i64,
    pub count: u64,
}

#[derive(Clone)]
pub struct Pending {
    pub id: StreamId,
    pub delivery: Delivery,
    consumer: Name,
}

impl Pending {
    pub fn consumer(&self) -> &[u8] {
        &self.consumer
    }
}

#[derive(Clone)]
pub struct Consumer {
    name: Name,
    pub activity: Activity,
    pending: Sorted<StreamId>,
}

impl Consumer {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    /// What is pending for this consumer, from that identifier on.
    pub fn pending_from(&self, first: StreamId) -> impl Iterator<Item = StreamId> + Clone {
        self.pending.iter_from(&first).copied()
    }
}

#[derive(Clone)]
pub struct Group {
    pub(super) name: Name,
    pub progress: Progress,
    pending: Sorted<Pending>,
    consumers: Sorted<Consumer>,
}

/// One change to a group. Its inverse is another.
pub(super) enum Change {
    Progress(Progress),
    AddConsumer(Name, Activity),
    /// Nothing may be pending for it.
    RemoveConsumer(Name),
    Activity(Name, Activity),
    /// The entry need not be pending yet.
    Assign(Pending),
    Acknowledge(StreamId),
}

impl Group {
    pub(super) fn new(name: &[u8], progress: Progress) -> Self {
        Self { name: name.into(), progress, pending: Sorted::default(), consumers: Sorted::default() }
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    #[inline]
    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name)
    }

    /// In the order of their names.
    pub fn consumers(&self) -> impl Iterator<Item = &Consumer> + Clone {
        self.consumers.iter()
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    #[inline]
    pub fn pending(&self, id: StreamId) -> Option<&Pending> {
        self.pending.get(&id)
    }

    pub fn pending_from(&self, first: StreamId) -> impl Iterator<Item = &Pending> + Clone {
        self.pending.iter_from(&first)
    }

    pub fn last_pending(&self) -> Option<&Pending> {
        self.pending.iter().next_back()
    }

    /// The change that gives an existing consumer this activity.
    #[inline]
    pub(super) fn activity_change(&self, consumer: &[u8], activity: Activity) -> Option<Change> {
        self.consumer(consumer).map(|consumer| Change::Activity(consumer.name.clone(), activity))
    }

    /// The change that makes an entry pending for a consumer, if that exists.
    #[inline]
    pub(super) fn assignment(&self, id: StreamId, consumer: &[u8], delivery: Delivery) -> Option<Change> {
        Some(Change::Assign(Pending { id, delivery, consumer: self.consumer(consumer)?.name.clone() }))
    }

    /// Returns the inverse.
    #[inline]
    pub(super) fn apply(&mut self, change: Change) -> Change {
        match change {
            Change::Progress(progress) => Change::Progress(std::mem::replace(&mut self.progress, progress)),
            Change::AddConsumer(name, activity) => {
                self.consumers.insert(Consumer { name: name.clone(), activity, pending: Sorted::default() });
                Change::RemoveConsumer(name)
            }
            Change::RemoveConsumer(name) => {
                let old = self.consumers.remove(&name).expect("the consumer exists");
                Change::AddConsumer(old.name, old.activity)
            }
            Change::Activity(name, activity) => {
                let old = self
                    .consumers
                    .update(&name, |consumer| std::mem::replace(&mut consumer.activity, activity));
                Change::Activity(name, old)
            }
            Change::Assign(new) => {
                let id = new.id;
                let is_new_owner =
                    self.consumers.update(&new.consumer, |consumer| consumer.pending.insert(id)).is_none();
                let Some(old) = self.pending.insert(new) else { return Change::Acknowledge(id) };
                if is_new_owner {
                    self.consumers.update(&old.consumer, |consumer| consumer.pending.remove(&id));
                }
                Change::Assign(old)
            }
            Change::Acknowledge(id) => {
                let old = self.pending.remove(&id).expect("the entry is pending");
                self.consumers.update(&old.consumer, |consumer| consumer.pending.remove(&id));
                Change::Assign(old)
            }
        }
    }
}

impl Item for StreamId {
    type Key = Self;

    fn key(&self) -> &Self {
        self
    }
}

impl Item for Pending {
    type Key = StreamId;

    fn key(&self) -> &StreamId {
        &self.id
    }
}

impl Item for Consumer {
    type Key = [u8];

    fn key(&self) -> &[u8] {
        &self.name
    }

    fn heap_bytes(&self) -> usize {
        size_of::<usize>() + self.name.len() + self.pending.memory_bytes()
    }
}

impl Item for Group {
    type Key = [u8];

    fn key(&self) -> &[u8] {
        &self.name
    }

    fn heap_bytes(&self) -> usize {
        size_of::<usize>() + self.name.len() + self.pending.memory_bytes() + self.consumers.memory_bytes()
    }
}
