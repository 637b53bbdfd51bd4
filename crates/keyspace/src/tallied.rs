//! A deque of the parts of a list or a stream, which keeps their totals.

use std::collections::VecDeque;
use std::ops::{Deref, Range};

pub(crate) trait Part {
    /// How many elements it holds.
    fn len(&self) -> usize;

    fn memory_bytes(&self) -> usize;
}

/// It reads as its parts, and every change goes through the methods below.
#[derive(Clone)]
pub(crate) struct Tallied<T> {
    parts: VecDeque<T>,
    elements: usize,
    part_bytes: usize,
}

impl<T> Default for Tallied<T> {
    fn default() -> Self {
        Self { parts: VecDeque::new(), elements: 0, part_bytes: 0 }
    }
}

impl<T> Deref for Tallied<T> {
    type Target = VecDeque<T>;

    #[inline]
    fn deref(&self) -> &VecDeque<T> {
        &self.parts
    }
}

impl<T: Part> Tallied<T> {
    #[inline]
    pub(crate) fn elements(&self) -> usize {
        self.elements
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.parts.capacity() * size_of::<T>() + self.part_bytes
    }

    #[inline]
    pub(crate) fn update<R>(&mut self, position: usize, change: impl FnOnce(&mut T) -> R) -> R {
        let part = &mut self.parts[position];
        let (old_len, old_bytes) = (part.len(), part.memory_bytes());
        let result = change(part);
        self.elements = self.elements - old_len + part.len();
        self.part_bytes = self.part_bytes - old_bytes + part.memory_bytes();
        result
    }

    /// Returns the position after the new parts.
    pub(crate) fn link(&mut self, position: usize, parts: impl IntoIterator<Item = T>) -> usize {
        let following = self.parts.len() - position;
        // Turning the deque brings the gap to its back, where adding a part moves no other.
        self.parts.rotate_right(following);
        for part in parts {
            self.elements += part.len();
            self.part_bytes += part.memory_bytes();
            if self.parts.len() == self.parts.capacity() {
                self.parts.reserve_exact(1 + self.parts.len() / 4);
            }
            self.parts.push_back(part);
        }
        self.parts.rotate_left(following);
        self.parts.len() - following
    }

    pub(crate) fn unlink(&mut self, positions: Range<usize>) -> Box<[T]> {
        let parts: Box<[T]> = self.parts.drain(positions).collect();
        self.elements -= parts.iter().map(T::len).sum::<usize>();
        self.part_bytes -= parts.iter().map(T::memory_bytes).sum::<usize>();
        if self.parts.len() < self.parts.capacity() / 8 {
            self.parts.shrink_to(self.parts.len() * 2);
        }
        parts
    }
}
