//! A large list: a deque of chunks, none of them empty.
//!
//! Inverses name elements by index and never by chunk, which leaves chunks free to split and merge.

use std::collections::vec_deque;
use std::ops::Range;

use smallvec::SmallVec;

use crate::chunk::{Chunk, Limit};
use crate::element::Frame;
use crate::large::{Collection, Retains};
use crate::run::Run;
use crate::tallied::{Part, Tallied};

#[derive(Clone)]
pub(crate) struct Chunks {
    chunks: Tallied<Chunk>,
    limit: Limit,
}

pub(crate) enum Inverse {
    Remove(Range<usize>),
    /// Puts back part of one chunk.
    Insert(usize, Option<Frame>, SmallVec<[u8; 16]>),
    Replace(usize, Option<Frame>, SmallVec<[u8; 16]>),
    InsertChunks(usize, Box<[Chunk]>),
}

impl Retains for Inverse {
    #[inline]
    fn retained_bytes(&self) -> usize {
        match self {
            Self::Remove(_) => 0,
            Self::Insert(.., bytes) | Self::Replace(.., bytes) => bytes.len(),
            Self::InsertChunks(_, chunks) => chunks.iter().map(Chunk::memory_bytes).sum(),
        }
    }
}

/// A range of a list: part of a chunk, whole chunks, and part of another.
pub(super) type Span<'a> = (Run<'a>, vec_deque::Iter<'a, Chunk>, Run<'a>);

impl Chunks {
    pub(super) fn new(limit: Limit) -> Self {
        Self { chunks: Tallied::default(), limit }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.chunks.elements()
    }

    /// Whether Redis would hold as much in one listpack.
    pub(super) fn is_one_ordinary_chunk(&self) -> bool {
        self.chunks.len() == 1 && self.chunks[0].admits(Run::default(), self.limit)
    }

    /// A short list keeps to the setting exactly, since its encoding shows it.
    #[inline]
    fn growth_limit(&self) -> Limit {
        if self.chunks.len() > 2 { self.limit.filling_pages() } else { self.limit }
    }

    /// The chunk that holds the element at `index`, and the element's index in it.
    #[inline]
    fn locate(&self, index: usize) -> (usize, usize) {
        let (mut position, mut first);
        if index < self.len() / 2 {
            (position, first) = (0, 0);
            while first + self.chunks[position].len() <= index {
                first += self.chunks[position].len();
                position += 1;
            }
        } else {
            (position, first) = (self.chunks.len(), self.len());
            while first > index {
                position -= 1;
                first -= self.chunks[position].len();
            }
        }
        (position, index - first)
    }

    /// The range must not be empty.
    #[inline]
    pub(super) fn span(&self, range: Range<usize>) -> Span<'_> {
        let (first, start) = self.locate(range.start);
        let run = self.chunks[first].run();
        if start + range.len() <= run.len {
            return (run.slice(start..start + range.len()), Default::default(), Run::default());
        }
        let (last, end) = self.locate(range.end - 1);
        (
            run.slice(start..run.len),
            self.chunks.range(first + 1..last),
            self.chunks[last].run().slice(0..end + 1),
        )
    }

    /// Makes a chunk start at `index`, and returns its position.
    fn split(&mut self, index: usize) -> usize {
        let (position, offset) = self.locate(index);
        if offset == 0 {
            return position;
        }
        let tail = self.chunks.update(position, |chunk| {
            let tail = chunk.remove(offset..chunk.len(), Chunk::new);
            chunk.shrink();
            tail
        });
        self.chunks.link(position + 1, [tail]);
        position + 1
    }

    /// Joins the chunk at `position` to the one before it, if they fit in one.
    fn merge(&mut self, position: usize) {
        if (1..self.chunks.len()).contains(&position)
            && self.chunks[position - 1].admits(self.chunks[position].run(), self.growth_limit())
        {
            let (limit, next) = (self.growth_limit(), self.chunks.unlink(position..position + 1));
            self.chunks.update(position - 1, |chunk| chunk.insert(chunk.len(), next[0].run(), limit));
        }
    }

    /// Inserts a run that is one element, or no larger than a chunk.
    #[inline]
    pub(super) fn insert(&mut self, index: usize, run: Run<'_>) {
        let limit = self.growth_limit();
        let (position, offset) = match index.checked_sub(1).map(|previous| self.locate(previous)) {
            Some((position, offset)) => (position, offset + 1),
            None => (0, 0),
        };
        if let Some(chunk) = self.chunks.get(position)
            && let run = run.like(chunk.run())
            && chunk.admits(run, limit)
        {
            return self.chunks.update(position, |chunk| chunk.insert(offset, run, limit));
        }
        // The first chunk keeps its frames, as a packed list does.
        let is_first = self.chunks.is_empty();
        if !is_first {
            self.chunks.update(position, Chunk::shrink);
        }
        self.insert_chunks(index, [Chunk::new(if is_first { run } else { run.stripped() })]);
    }

    pub(super) fn insert_chunks(&mut self, index: usize, chunks: impl IntoIterator<Item = Chunk>) {
        let first = self.split(index);
        let end = self.chunks.link(first, chunks);
        // A split may have left a small chunk on either side, which suits its other neighbour.
        [end + 1, end, first, first.wrapping_sub(1)].into_iter().for_each(|position| self.merge(position));
    }

    /// The range must not be empty.
    #[inline]
    pub(super) fn remove(&mut self, range: Range<usize>) -> Inverse {
        let is_inner = range.start > 0 && range.end < self.len();
        let (mut position, start) = self.locate(range.start);
        let chunk_len = self.chunks[position].len();
        let inverse = if start + range.len() <= chunk_len && range.len() < chunk_len {
            let keep =
                |old: Run<'_>| Inverse::Insert(range.start, old.omitted, SmallVec::from_slice(old.bytes));
            self.chunks.update(position, |chunk| chunk.remove(start..start + range.len(), keep))
        } else {
            position = self.split(range.start);
            let end = self.split(range.end);
            Inverse::InsertChunks(range.start, self.chunks.unlink(position..end))
        };
        if is_inner {
            self.merge(position + 1);
            self.merge(position);
        }
        inverse
    }

    /// Exchanges an element within its chunk, if there is room.
    pub(super) fn replace(&mut self, index: usize, new: Run<'_>) -> Option<Inverse> {
        let ((position, offset), limit) = (self.locate(index), self.limit);
        let keep = |old: Run<'_>| Inverse::Replace(index, old.omitted, SmallVec::from_slice(old.bytes));
        self.chunks.update(position, |chunk| chunk.replace(offset, new, limit, keep))
    }

    pub(super) fn into_chunks(mut self) -> Box<[Chunk]> {
        self.chunks.unlink(0..self.chunks.len())
    }
}

impl Collection for Chunks {
    type Inverse = Inverse;

    #[inline]
    fn memory_bytes(&self) -> usize {
        self.chunks.memory_bytes()
    }

    fn undo(&mut self, inverse: Inverse) {
        match inverse {
            Inverse::Remove(range) => _ = self.remove(range),
            Inverse::Insert(index, omitted, bytes) => self.insert(index, Run::counting(&bytes, omitted)),
            Inverse::Replace(index, omitted, bytes) => {
                self.insert(index + 1, Run { bytes: &bytes, len: 1, omitted });
                self.remove(index..index + 1);
            }
            Inverse::InsertChunks(index, chunks) => self.insert_chunks(index, chunks),
        }
    }
}
