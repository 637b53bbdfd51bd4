//! A small sorted set, packed into its record's bytes.
//!
//! ```text
//! (score (8) | member, after its length)* | count (2)
//! ```
//!
//! Scores are binary, so nothing is parsed. The layout is the [counted] one, so adding the highest
//! score, as a log of timestamps does, is one splice.

use std::ops::Range;

use super::order::{Cut, Scored};
use crate::counted;
use crate::packed::{self, Items, Scratch};

const SCORE_BYTES: usize = size_of::<f64>();

#[inline]
pub(super) fn push(out: &mut Scratch, (member, score): Scored<'_>) {
    // Redis's small encoding has no negative zero.
    out.extend_from_slice(&(score + 0.0).to_le_bytes());
    packed::push(out, member);
}

/// The elements that remain to be walked over.
#[derive(Clone, Copy)]
pub(super) struct Small<'a> {
    rest: &'a [u8],
}

/// What one pass learns about a member.
pub(super) struct Found {
    pub(super) rank: usize,
    pub(super) score: f64,
    pub(super) bytes: Range<usize>,
}

impl<'a> Small<'a> {
    /// The elements and their count. No bytes at all are an empty set.
    #[inline]
    pub(super) fn open(bytes: &'a [u8]) -> (Self, usize) {
        let (rest, count) = counted::split(bytes);
        (Self { rest }, count)
    }

    #[inline]
    pub(super) fn byte_len(self) -> usize {
        self.rest.len()
    }

    /// Where `later`, a walk that has gone further, stands in this one's bytes.
    #[inline]
    fn offset_of(self, later: Self) -> usize {
        self.rest.len() - later.rest.len()
    }

    #[inline]
    pub(super) fn find(self, wanted: &[u8]) -> Option<Found> {
        let (mut walk, mut rank) = (self, 0);
        loop {
            let start = walk;
            let (member, score) = walk.next()?;
            if counted::is_same(member, wanted) {
                return Some(Found { rank, score, bytes: self.offset_of(start)..self.offset_of(walk) });
            }
            rank += 1;
        }
    }

    /// Moves up to the cut, and returns how many elements it passed.
    #[inline]
    pub(super) fn seek(&mut self, cut: Cut<'_>) -> usize {
        let (mut ahead, mut passed) = (*self, 0);
        while ahead.next().is_some_and(|(member, score)| cut.follows(score, || member)) {
            (*self, passed) = (ahead, passed + 1);
        }
        passed
    }

    #[inline]
    pub(super) fn offset_at(self, cut: Cut<'_>) -> usize {
        let mut walk = self;
        walk.seek(cut);
        self.offset_of(walk)
    }

    #[inline]
    pub(super) fn after(mut self, count: usize) -> Self {
        (0..count).for_each(|_| _ = self.next());
        self
    }

    #[inline]
    pub(super) fn bytes_of(self, ranks: Range<usize>) -> Range<usize> {
        let start = self.after(ranks.start);
        self.offset_of(start)..self.offset_of(start.after(ranks.len()))
    }
}

impl<'a> Iterator for Small<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        let (score, rest) = self.rest.split_first_chunk::<SCORE_BYTES>()?;
        let mut items = Items::new(rest);
        let member = items.next()?;
        self.rest = &rest[items.offset()..];
        Some((member, f64::from_le_bytes(*score)))
    }
}
