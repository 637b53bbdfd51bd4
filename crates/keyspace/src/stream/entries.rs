//! A stream's entries, as a deque of nodes of which none is empty, and the counters that describe them.

use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use super::id::StreamId;
use super::node::{Entry, Fill, Node};
use crate::large::Retains;
use crate::run::Run;
use crate::settings::Settings;
use crate::tallied::{Part, Tallied};

/// What a stream remembers of entries that may be gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub last_id: StreamId,
    /// Trimming does not count as deleting.
    pub max_deleted_id: StreamId,
    pub entries_added: u64,
}

/// Which of the oldest entries to remove.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trim {
    pub threshold: Threshold,
    /// Remove only whole nodes, and at most this many entries.
    pub approximate: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    MaxLen(usize),
    MinId(StreamId),
}

#[derive(Clone, Default)]
pub(super) struct Entries {
    nodes: Tallied<Node>,
    pub(super) counters: Counters,
}

pub(crate) enum Inverse {
    /// Holds the earlier last identifier, and the earlier fill unless the entry started a node.
    Unappend(StreamId, Option<Fill>),
    InsertNodes(usize, Box<[Node]>),
    InsertEntries(Box<Removed>),
    Counters(Box<Counters>),
}

/// Entries that were taken from a node that is still there.
pub(crate) struct Removed {
    position: usize,
    indexes: Range<usize>,
    bytes: SmallVec<[u8; 128]>,
    highest_deleted: StreamId,
}

impl Retains for Inverse {
    #[inline]
    fn retained_bytes(&self) -> usize {
        match self {
            Self::Unappend(..) | Self::Counters(_) => 0,
            Self::InsertNodes(_, nodes) => {
                nodes.iter().map(|node| size_of::<Node>() + node.memory_bytes()).sum()
            }
            Self::InsertEntries(removed) => size_of::<Removed>() + removed.bytes.len(),
        }
    }
}

/// A place between two entries.
#[derive(Clone, Copy, Default)]
pub(super) struct Gap {
    position: usize,
    index: usize,
    offset: usize,
}

impl Entries {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.nodes.elements()
    }

    pub(super) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        self.nodes.memory_bytes()
    }

    /// The gap before the first entry that is not `before`, which may be at the end of a node.
    #[inline]
    fn seek(&self, before: impl Fn(StreamId) -> bool) -> Gap {
        let following = match self.nodes.back() {
            Some(last) if before(last.base) => self.nodes.len(),
            _ => self.nodes.partition_point(|node| before(node.base)),
        };
        let Some(position) = following.checked_sub(1) else { return Gap::default() };
        let (index, offset) = self.nodes[position].seek(before);
        Gap { position, index, offset }
    }

    #[inline]
    pub(super) fn range(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl DoubleEndedIterator<Item = Entry<'_>> + Clone {
        let (start, end) = (self.seek(|id| id < *ids.start()), self.seek(|id| id <= *ids.end()));
        let is_empty = ids.is_empty() || self.nodes.is_empty();
        (start.position..if is_empty { 0 } else { end.position + 1 }).flat_map(move |position| {
            let node = &self.nodes[position];
            let bytes = node.chunk.run().bytes;
            let bytes = if position == end.position { &bytes[..end.offset] } else { bytes };
            node.entries_in(if position == start.position { &bytes[start.offset..] } else { bytes })
        })
    }

    #[inline]
    pub(super) fn first(&self) -> Option<Entry<'_>> {
        self.nodes.front()?.entries().next()
    }

    #[inline]
    pub(super) fn last(&self) -> Option<Entry<'_>> {
        self.nodes.back()?.entries().next_back()
    }

    /// An entry, and the gap after it.
    #[inline]
    pub(super) fn find(&self, wanted: StreamId) -> Option<(Entry<'_>, Gap)> {
        let gap = self.seek(|id| id <= wanted);
        let node = self.nodes.get(gap.position)?;
        let entry = node.entries_in(&node.chunk.run().bytes[..gap.offset]).next_back()?;
        (entry.id() == wanted).then_some((entry, gap))
    }

    /// The identifier must be above the last one.
    #[inline]
    pub(super) fn append(&mut self, id: StreamId, fields: &[&[u8]], settings: &Settings) -> Inverse {
        let last = self.nodes.len().checked_sub(1);
        let fill = last.and_then(|last| {
            self.nodes.update(last, |node| {
                let fill = node.admits(fields, settings).then_some(node.fill);
                if fill.is_some() {
                    node.append(id, fields)
                } else {
                    node.chunk.shrink()
                }
                fill
            })
        });
        if fill.is_none() {
            let node = Node::new(id, fields, self.nodes.back());
            self.nodes.link(self.nodes.len(), [node]);
        }
        self.counters.entries_added = self.counters.entries_added.wrapping_add(1);
        Inverse::Unappend(std::mem::replace(&mut self.counters.last_id, id), fill)
    }

    pub(super) fn set_counters(&mut self, counters: Counters) -> Inverse {
        Inverse::Counters(Box::new(std::mem::replace(&mut self.counters, counters)))
    }

    /// How many whole nodes a trim removes, and how many entries of the next.
    #[inline]
    pub(super) fn excess(&self, trim: Trim) -> (usize, usize) {
        let mut removed = 0;
        for (position, node) in self.nodes.iter().enumerate() {
            let (excess, is_whole) = match trim.threshold {
                Threshold::MaxLen(len) => ((self.len() - removed).saturating_sub(len), true),
                Threshold::MinId(min) => (node.seek(|id| id < min).0, node.highest_deleted < min),
            };
            match trim.approximate {
                Some(limit) if excess < node.len() || !is_whole || removed + node.len() > limit => {
                    return (position, 0);
                }
                None if excess < node.len() => return (position, excess),
                _ => removed += node.len(),
            }
        }
        (self.nodes.len(), 0)
    }

    pub(super) fn remove_nodes(&mut self, positions: Range<usize>) -> Inverse {
        Inverse::InsertNodes(positions.start, self.nodes.unlink(positions))
    }

    #[inline]
    pub(super) fn remove_entries(&mut self, position: usize, indexes: Range<usize>) -> Inverse {
        if indexes.len() == self.nodes[position].len() {
            return self.remove_nodes(position..position + 1);
        }
        self.nodes.update(position, |node| {
            let bytes = node.chunk.remove(indexes.clone(), |run| SmallVec::from_slice(run.bytes));
            let highest_deleted = node.highest_deleted;
            Inverse::InsertEntries(Box::new(Removed { position, indexes, bytes, highest_deleted }))
        })
    }

    /// Takes what [`Self::find`] gave.
    pub(super) fn delete(&mut self, id: StreamId, Gap { position, index, .. }: Gap) -> Inverse {
        let inverse = self.remove_entries(position, index - 1..index);
        if let Inverse::InsertEntries(removed) = &inverse {
            self.nodes.update(position, |node| node.highest_deleted = removed.highest_deleted.max(id));
        }
        inverse
    }

    pub(super) fn undo(&mut self, inverse: Inverse) {
        match inverse {
            Inverse::Unappend(last_id, fill) => {
                let last = self.nodes.len() - 1;
                let len = self.nodes[last].len();
                self.remove_entries(last, len - 1..len);
                if let Some(fill) = fill {
                    self.nodes.update(last, |node| node.fill = fill);
                }
                self.counters.last_id = last_id;
                self.counters.entries_added = self.counters.entries_added.wrapping_sub(1);
            }
            Inverse::InsertNodes(position, nodes) => _ = self.nodes.link(position, nodes),
            Inverse::InsertEntries(removed) => self.nodes.update(removed.position, |node| {
                node.insert(removed.indexes.start, Run::framed(&removed.bytes, removed.indexes.len()));
                node.highest_deleted = removed.highest_deleted;
            }),
            Inverse::Counters(counters) => self.counters = *counters,
        }
    }
}
