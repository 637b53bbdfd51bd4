//! Reading a sorted set in either encoding.

use std::ops::Range;

use fastrand::Rng;
use smallvec::SmallVec;

use super::indexed::{self, Indexed};
use super::order::{Cut, Scored};
use super::small::Small;
use super::tree::{Entry, Subtree};
use crate::db::{Db, WrongType};
use crate::record::Record;
use crate::value::Kind;

impl Record {
    #[inline]
    pub fn as_zset(&self) -> Option<ZsetRef<'_>> {
        (self.kind() == Kind::Zset).then(|| ZsetRef::of(self))
    }
}

impl Db {
    #[inline]
    pub fn zset(&self, key: &[u8]) -> Result<Option<ZsetRef<'_>>, WrongType> {
        Ok(self.read_kind(key, Kind::Zset)?.map(ZsetRef::of))
    }
}

/// The default is the empty set, which is how a missing key reads.
#[derive(Clone, Copy)]
pub struct ZsetRef<'a> {
    pub(super) encoding: Encoding<'a>,
    len: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Encoding<'a> {
    Small(Small<'a>),
    Large(&'a Indexed),
}

impl Default for ZsetRef<'_> {
    #[inline]
    fn default() -> Self {
        Self::packed(&[])
    }
}

impl<'a> ZsetRef<'a> {
    #[inline]
    pub(super) fn of(record: &'a Record) -> Self {
        match record.collection::<Indexed>() {
            Some(large) => Self { encoding: Encoding::Large(large), len: large.order.len() },
            None => Self::packed(record.bytes()),
        }
    }

    #[inline]
    fn packed(bytes: &'a [u8]) -> Self {
        let (small, len) = Small::open(bytes);
        Self { encoding: Encoding::Small(small), len }
    }

    /// Redis's name for it.
    pub fn encoding(self) -> &'static str {
        if self.is_packed() { "listpack" } else { "skiplist" }
    }

    pub fn is_packed(self) -> bool {
        matches!(self.encoding, Encoding::Small(_))
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn score(self, member: &[u8]) -> Option<f64> {
        match self.encoding {
            Encoding::Small(small) => small.find(member).map(|found| found.score),
            Encoding::Large(large) => large.score(large.look_up(member)),
        }
    }

    /// A member's rank and score.
    pub fn rank(self, member: &[u8]) -> Option<(usize, f64)> {
        match self.encoding {
            Encoding::Small(small) => small.find(member).map(|found| (found.rank, found.score)),
            Encoding::Large(large) => {
                self.score(member).map(|score| (large.order.rank(Cut::after((member, score))) - 1, score))
            }
        }
    }

    /// The ranks of the elements between two cuts.
    #[inline]
    pub fn between(self, low: Cut<'_>, high: Cut<'_>) -> Range<usize> {
        match self.encoding {
            Encoding::Small(mut small) => {
                let start = small.seek(low);
                start..if high.is_end() { self.len } else { start + small.seek(high) }
            }
            Encoding::Large(large) => {
                let start = if low.is_start() { 0 } else { large.order.rank(low) };
                start..if high.is_end() { self.len } else { large.order.rank(high).max(start) }
            }
        }
    }

    /// In ascending order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Scored<'a>> + Clone {
        self.range(0..self.len)
    }

    /// In ascending order. The ranks must exist.
    #[inline]
    pub fn range(self, ranks: Range<usize>) -> impl ExactSizeIterator<Item = Scored<'a>> + Clone {
        let source = match self.encoding {
            Encoding::Small(small) => Source::Small(small.after(ranks.start)),
            Encoding::Large(large) => Source::Large(&large.order, [].iter()),
        };
        Elements { source, ranks }
    }

    /// Visits the ranks, which must exist, in either direction.
    #[inline]
    pub fn visit(self, mut ranks: Range<usize>, descending: bool, mut visit: impl FnMut(Scored<'a>)) {
        match self.encoding {
            _ if !descending || ranks.len() == 1 => self.range(ranks).for_each(visit),
            Encoding::Small(_) => {
                self.range(ranks).collect::<SmallVec<[_; 32]>>().iter().rev().copied().for_each(visit)
            }
            Encoding::Large(large) => {
                while !ranks.is_empty() {
                    let run = large.order.last_run(&ranks);
                    ranks.end -= run.len();
                    run.iter().rev().for_each(|entry| visit(entry.scored()));
                }
            }
        }
    }

    pub fn random(self, rng: &mut Rng) -> Option<Scored<'a>> {
        let rank = rng.choice(0..self.len)?;
        self.range(rank..rank + 1).next()
    }

    /// Visits about `count` elements, or all of a small set, and returns the cursor to go on from.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Scored<'a>)) -> u64 {
        let next = match self.encoding {
            Encoding::Small(small) => {
                small.for_each(visit);
                None
            }
            Encoding::Large(large) => {
                large.members.scan(cursor as u32, count, |record| visit(indexed::scored(record)))
            }
        };
        next.map_or(0, u64::from)
    }
}

#[derive(Clone)]
struct Elements<'a> {
    source: Source<'a>,
    ranks: Range<usize>,
}

#[derive(Clone)]
enum Source<'a> {
    Small(Small<'a>),
    /// With what is left of the current leaf.
    Large(&'a Subtree, std::slice::Iter<'a, Entry>),
}

impl<'a> Iterator for Elements<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        let rank = self.ranks.next()?;
        match &mut self.source {
            Source::Small(small) => small.next(),
            Source::Large(tree, run) => {
                if run.len() == 0 {
                    *run = tree.first_run(&(rank..self.ranks.end)).iter();
                }
                run.next().map(Entry::scored)
            }
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.ranks.size_hint()
    }
}

impl ExactSizeIterator for Elements<'_> {}
