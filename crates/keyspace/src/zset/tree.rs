//! A B+tree that keeps scored members in order and finds them by value or by rank.
//!
//! Scores lie in the nodes, so a search reads a member only to break a tie. A clone shares the nodes
//! until they are written.
//!
//! Invariant: all leaves are equally deep, every node but the root has from `MIN_WIDTH` to `MAX_WIDTH`
//! slots, and each `Subtree` states the length and the lowest score of what lies under it.

use std::ops::Range;

use triomphe::Arc;

use super::order::{Cut, Scored};
use crate::record::Record;

const MAX_WIDTH: usize = 64;
const MIN_WIDTH: usize = MAX_WIDTH / 4;
/// Nodes grow to the next multiple of this many slots, which is one of the allocator's sizes.
const GROWTH: usize = 8;
/// A tree with no more entries than this tends to stay in the cache.
const CACHED_ENTRIES: usize = 64 * 1024;

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) score: f64,
    /// Its key is the member.
    pub(super) record: Record,
}

impl Entry {
    #[inline]
    pub(super) fn scored(&self) -> Scored<'_> {
        (self.record.key(), self.score)
    }
}

enum Node {
    Leaf(Vec<Entry>),
    Branch(Vec<Subtree>),
}

impl Clone for Node {
    fn clone(&self) -> Self {
        match self {
            Self::Leaf(entries) => {
                Record::prefetch(entries.iter().map(|entry| &entry.record));
                Self::Leaf(entries.clone())
            }
            Self::Branch(children) => Self::Branch(children.clone()),
        }
    }
}

#[derive(Clone)]
pub(super) struct Subtree {
    lowest: f64,
    len: usize,
    node: Arc<Node>,
}

/// Steers a descent.
trait Target {
    fn child(&mut self, children: &[Subtree]) -> usize;
    fn slot(&self, entries: &[Entry]) -> usize;
}

impl Target for Cut<'_> {
    #[inline]
    fn child(&mut self, children: &[Subtree]) -> usize {
        self.place_among(&children[1..], |child| child.lowest, Subtree::first_member)
    }

    #[inline]
    fn slot(&self, entries: &[Entry]) -> usize {
        self.place_among(entries, |entry| entry.score, |entry| entry.record.key())
    }
}

/// Counts from the start of the node that the descent has reached.
struct Rank(usize);

impl Target for Rank {
    #[inline]
    fn child(&mut self, children: &[Subtree]) -> usize {
        let holds = |child: &Subtree| self.0.checked_sub(child.len).map(|rest| self.0 = rest).is_none();
        children.iter().position(holds).expect("the rank is in range")
    }

    #[inline]
    fn slot(&self, _: &[Entry]) -> usize {
        self.0
    }
}

impl Subtree {
    pub(super) fn from_sorted(entries: Vec<Entry>) -> Self {
        let mut level = Self::level(entries, Node::Leaf);
        while level.len() > 1 {
            level = Self::level(level, Node::Branch);
        }
        level.pop().unwrap_or_else(|| Self::of(Node::Leaf(Vec::new())))
    }

    /// Deals the slots evenly to as few nodes as hold them.
    fn level<T>(slots: Vec<T>, node: fn(Vec<T>) -> Node) -> Vec<Self> {
        let (nodes, mut slots) = (slots.len().div_ceil(MAX_WIDTH), slots.into_iter());
        let deal = |nodes_left| {
            let width = slots.len() / nodes_left;
            Self::of(node(slots.by_ref().take(width).collect()))
        };
        (1..=nodes).rev().map(deal).collect()
    }

    fn of(node: Node) -> Self {
        let len = match &node {
            Node::Leaf(entries) => entries.len(),
            Node::Branch(children) => children.iter().map(Self::len).sum(),
        };
        Self { lowest: node.lowest(), len, node: Arc::new(node) }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The nodes' size at their usual fill, without the records.
    pub(super) fn memory_bytes(&self) -> usize {
        size_of::<Node>() + self.len * (size_of::<Entry>() + 4)
    }

    fn first_member(&self) -> &[u8] {
        match &*self.node {
            Node::Leaf(entries) => entries[0].record.key(),
            Node::Branch(children) => children[0].first_member(),
        }
    }

    /// The leaf and slot that `target` leads to. `passed` gets the subtrees that lie before it.
    #[inline]
    fn descend(&self, mut target: impl Target, mut passed: impl FnMut(&[Self])) -> (&[Entry], usize) {
        let mut node = &*self.node;
        loop {
            match node {
                Node::Leaf(entries) => return (entries, target.slot(entries)),
                Node::Branch(children) => {
                    let index = target.child(children);
                    passed(&children[..index]);
                    node = &children[index].node;
                }
            }
        }
    }

    /// Fetches the leaves of two scores side by side, so that their cache misses overlap.
    pub(super) fn warm(&self, scores: [f64; 2]) {
        if self.len <= CACHED_ENTRIES {
            return;
        }
        let [mut first, mut second] = scores.map(|score| Cut::at_score(score, true));
        let mut nodes = [&*self.node; 2];
        while let [Node::Branch(one), Node::Branch(other)] = nodes {
            nodes = [&one[first.child(one)].node, &other[second.child(other)].node];
        }
        if let [Node::Leaf(one), Node::Leaf(other)] = nodes {
            let lines = [one, other].into_iter().flat_map(|entries| entries.iter().step_by(4));
            std::hint::black_box(lines.fold(0, |sum, entry| sum ^ entry.score.to_bits()));
        }
    }

    /// How many entries lie before the cut.
    pub(super) fn rank(&self, cut: Cut<'_>) -> usize {
        let mut before = 0;
        let (_, slot) = self.descend(cut, |passed| before += passed.iter().map(Self::len).sum::<usize>());
        before + slot
    }

    /// The first of the ranks, as far as one leaf holds them. There must be some.
    pub(super) fn first_run(&self, ranks: &Range<usize>) -> &[Entry] {
        let (entries, slot) = self.descend(Rank(ranks.start), |_| {});
        &entries[slot..entries.len().min(slot + ranks.len())]
    }

    /// The last of the ranks, likewise.
    pub(super) fn last_run(&self, ranks: &Range<usize>) -> &[Entry] {
        let (entries, slot) = self.descend(Rank(ranks.end - 1), |_| {});
        &entries[(slot + 1).saturating_sub(ranks.len())..=slot]
    }

    /// Adds an entry that is not in the tree. `member` is its record's key.
    pub(super) fn insert(&mut self, member: &[u8], entry: Entry) {
        self.change(Cut::after((member, entry.score)), |entries, slot| insert_slot(entries, slot, entry));
    }

    /// Removes an entry that is in the tree.
    pub(super) fn remove(&mut self, element: Scored<'_>) {
        self.change(Cut::after(element), |entries, slot| drop(entries.remove(slot - 1)));
    }

    /// Takes out the first of the ranks, as far as one leaf holds them. There must be some.
    pub(super) fn remove_run(&mut self, ranks: &Range<usize>) -> Box<[Entry]> {
        self.change(Rank(ranks.start), |entries, slot| {
            entries.drain(slot..entries.len().min(slot + ranks.len())).collect()
        })
    }

    /// Changes one leaf under the root, and restores the invariant.
    #[inline]
    fn change<T>(&mut self, target: impl Target, edit: impl FnOnce(&mut Vec<Entry>, usize) -> T) -> T {
        let result = self.change_below(target, edit);
        match &*self.node {
            Node::Branch(children) if children.len() == 1 => *self = children[0].clone(),
            node if node.width() > MAX_WIDTH => {
                let upper = self.split();
                *self = Self::of(Node::Branch(vec![self.clone(), upper]));
            }
            _ => {}
        }
        result
    }

    /// Leaves this node's own width for its parent to mend.
    fn change_below<T>(
        &mut self,
        mut target: impl Target,
        edit: impl FnOnce(&mut Vec<Entry>, usize) -> T,
    ) -> T {
        let node = Arc::make_mut(&mut self.node);
        let result = match node {
            Node::Leaf(entries) => {
                let slot = target.slot(entries);
                let result = edit(entries, slot);
                if entries.capacity() > entries.len() + 2 * GROWTH {
                    entries.shrink_to(entries.len() + GROWTH);
                }
                self.len = entries.len();
                result
            }
            Node::Branch(children) => {
                let index = target.child(children);
                let child = &mut children[index];
                self.len -= child.len;
                let result = child.change_below(target, edit);
                self.len += child.len;
                if !(MIN_WIDTH..=MAX_WIDTH).contains(&child.node.width()) {
                    rebalance(children, index);
                }
                result
            }
        };
        self.lowest = node.lowest();
        result
    }

    /// Gives up its upper half.
    fn split(&mut self) -> Self {
        let upper = Self::of(match Arc::make_mut(&mut self.node) {
            Node::Leaf(entries) => Node::Leaf(upper_half(entries)),
            Node::Branch(children) => Node::Branch(upper_half(children)),
        });
        self.len -= upper.len;
        upper
    }

    fn absorb(&mut self, next: Self) {
        match (Arc::make_mut(&mut self.node), Arc::unwrap_or_clone(next.node)) {
            (Node::Leaf(entries), Node::Leaf(more)) => entries.extend(more),
            (Node::Branch(children), Node::Branch(more)) => children.extend(more),
            _ => unreachable!("siblings are equally deep"),
        }
        self.len += next.len;
        self.lowest = self.node.lowest();
    }
}

impl Node {
    #[inline]
    fn width(&self) -> usize {
        match self {
            Self::Leaf(entries) => entries.len(),
            Self::Branch(children) => children.len(),
        }
    }

    #[inline]
    fn lowest(&self) -> f64 {
        match self {
            Self::Leaf(entries) => entries.first().map_or(f64::INFINITY, |entry| entry.score),
            Self::Branch(children) => children[0].lowest,
        }
    }
}

/// Merges a narrow child with a neighbour, and splits a wide one.
#[cold]
fn rebalance(children: &mut Vec<Subtree>, mut index: usize) {
    if children[index].node.width() < MIN_WIDTH {
        index = index.saturating_sub(1);
        let next = children.remove(index + 1);
        children[index].absorb(next);
    }
    if children[index].node.width() > MAX_WIDTH {
        let upper = children[index].split();
        insert_slot(children, index + 1, upper);
    }
}

#[inline]
fn insert_slot<T>(slots: &mut Vec<T>, index: usize, slot: T) {
    if slots.len() == slots.capacity() {
        slots.reserve_exact(GROWTH - slots.len() % GROWTH);
    }
    slots.insert(index, slot);
}

fn upper_half<T>(slots: &mut Vec<T>) -> Vec<T> {
    let upper = slots.split_off(slots.len() / 2);
    slots.shrink_to_fit();
    upper
}

#[cfg(test)]
impl Subtree {
    /// Checks the invariant, and returns the depth.
    pub(super) fn check(&self) -> usize {
        let fresh = Self::of(Node::clone(&self.node));
        assert_eq!((self.len, self.lowest), (fresh.len, fresh.lowest));
        assert!(self.node.width() <= MAX_WIDTH);
        let Node::Branch(children) = &*self.node else { return 1 };
        let depth = children[0].check();
        assert!(children.iter().all(|child| child.node.width() >= MIN_WIDTH && child.check() == depth));
        depth + 1
    }
}
