//! A few kilobytes of a list or a stream: a window on a buffer that is copied on write.
//!
//! Taking elements from either end only moves the window, and adding them uses the room beside it.

use std::ops::Range;

use triomphe::Arc;

use crate::element::span_of;
use crate::record::size_class;
use crate::tallied::Part;

/// What an `Arc` keeps before the buffer.
const COUNTER_BYTES: usize = size_of::<usize>();
const MIN_ALLOCATION_BYTES: usize = 256;

/// Encoded elements that lie back to back, and their number.
#[derive(Clone, Copy, Default)]
pub(crate) struct Run<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) len: usize,
}

impl Run<'_> {
    /// Where the element at `index` starts, found from the nearer end.
    #[inline]
    fn offset(self, index: usize) -> usize {
        let size = self.bytes.len();
        if index <= self.len / 2 {
            span_of(index, |distance| self.bytes[distance])
        } else {
            size - span_of(self.len - index, |distance| self.bytes[size - 1 - distance])
        }
    }

    #[inline]
    pub(crate) fn byte_range(self, range: Range<usize>) -> Range<usize> {
        let start = self.offset(range.start);
        let rest = Run { bytes: &self.bytes[start..], len: self.len - range.start };
        start..start + rest.offset(range.len())
    }

    #[inline]
    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        Self { len: range.len(), bytes: &self.bytes[self.byte_range(range)] }
    }
}

/// How much one chunk may hold. An element that is larger has a chunk to itself.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    elements: u32,
    allocation_bytes: u32,
}

impl Limit {
    pub(crate) const SMALLEST: Self = Self { elements: u32::MAX, allocation_bytes: 4096 };

    /// Reads `list-max-listpack-size`: a number of elements or, from -1 to -5, 4 to 64 KB.
    #[inline]
    pub(crate) fn new(setting: i64) -> Self {
        match setting {
            0.. => Self { elements: setting.clamp(1, u32::MAX.into()) as u32, allocation_bytes: 8192 },
            ..0 => Self { elements: u32::MAX, allocation_bytes: 2048 << setting.unsigned_abs().min(5) },
        }
    }

    /// A page of the allocator holds nine blocks of 7 KB, but beside its header only seven of 8 KB.
    #[inline]
    pub(crate) fn filling_pages(self) -> Self {
        let eighths = if self.allocation_bytes <= 8192 { 7 } else { 8 };
        Self { allocation_bytes: self.allocation_bytes / 8 * eighths, ..self }
    }

    #[inline]
    pub(crate) fn allows(self, elements: usize, bytes: usize) -> bool {
        elements <= self.elements as usize && bytes + COUNTER_BYTES <= self.allocation_bytes as usize
    }
}

#[derive(Clone)]
pub(crate) struct Chunk {
    buffer: Arc<[u8]>,
    window: Range<usize>,
    len: usize,
}

impl Part for Chunk {
    #[inline]
    fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn memory_bytes(&self) -> usize {
        COUNTER_BYTES + self.buffer.len()
    }
}

impl Chunk {
    /// A copy of `run`, with hardly any room to spare.
    pub(crate) fn new(run: Run<'_>) -> Self {
        Self::assemble(&[run.bytes], run.len, 0, false)
    }

    fn assemble(parts: &[&[u8]], len: usize, allocation_bytes: usize, room_in_front: bool) -> Self {
        let used: usize = parts.iter().map(|part| part.len()).sum();
        let needed = used + COUNTER_BYTES;
        // Allocators round up to size classes only so far, and by whole pages after that.
        let needed = size_class(needed).min(needed.next_multiple_of(4096));
        let capacity = needed.max(allocation_bytes) - COUNTER_BYTES;
        let mut buffer: Arc<[u8]> = std::iter::repeat_n(0, capacity).collect();
        let bytes = Arc::get_mut(&mut buffer).expect("the buffer is new");
        let start = if room_in_front { capacity - used } else { 0 };
        let end = parts.iter().fold(start, |offset, part| {
            bytes[offset..offset + part.len()].copy_from_slice(part);
            offset + part.len()
        });
        Self { buffer, window: start..end, len }
    }

    #[inline]
    pub(crate) fn run(&self) -> Run<'_> {
        Run { bytes: &self.buffer[self.window.clone()], len: self.len }
    }

    #[inline]
    pub(crate) fn admits(&self, run: Run<'_>, limit: Limit) -> bool {
        limit.allows(self.len + run.len, self.window.len() + run.bytes.len())
    }

    /// Gives back the spare room, if that is worth a copy.
    pub(crate) fn shrink(&mut self) {
        if size_class(self.window.len() + COUNTER_BYTES) < self.memory_bytes() {
            *self = Self::new(self.run());
        }
    }

    #[inline]
    pub(crate) fn insert(&mut self, index: usize, new: Run<'_>, limit: Limit) {
        let offset = self.run().offset(index);
        self.len += new.len;
        self.splice(offset..offset, new.bytes, limit);
    }

    /// Exchanges one element for another, unless that would pass the limit. Returns what `keep` makes
    /// of the old one.
    pub(crate) fn replace<T>(
        &mut self,
        index: usize,
        new: &[u8],
        limit: Limit,
        keep: impl FnOnce(&[u8]) -> T,
    ) -> Option<T> {
        let old = self.run().byte_range(index..index + 1);
        // An oversized chunk is not reused, or a small element would keep all of its room.
        limit.allows(self.len, self.window.len() + new.len().saturating_sub(old.len())).then(|| {
            let kept = keep(&self.run().bytes[old.clone()]);
            self.splice(old, new, limit);
            kept
        })
    }

    /// Replaces a range of the window's bytes.
    #[inline]
    fn splice(&mut self, old: Range<usize>, new: &[u8], limit: Limit) {
        let Range { start, end } = self.window;
        let (in_front, size) = (old.start == 0, end - start - old.len() + new.len());
        let old = start + old.start..start + old.end;
        match Arc::get_mut(&mut self.buffer) {
            Some(bytes) if in_front && new.len() <= old.end => {
                self.window.start = old.end - new.len();
                bytes[self.window.start..old.end].copy_from_slice(new);
            }
            Some(bytes) if !in_front && start + size <= bytes.len() => {
                if old.end < end && old.len() != new.len() {
                    bytes.copy_within(old.end..end, old.start + new.len());
                }
                bytes[old.start..][..new.len()].copy_from_slice(new);
                self.window.end = start + size;
            }
            _ => {
                let parts = [&self.buffer[start..old.start], new, &self.buffer[old.end..end]];
                let roomy = (size * 3 / 2).next_power_of_two();
                let allocation_bytes = roomy.clamp(MIN_ALLOCATION_BYTES, limit.allocation_bytes as usize);
                *self = Self::assemble(&parts, self.len, allocation_bytes, in_front);
            }
        }
    }

    /// Returns what `keep` makes of the removed bytes.
    #[inline]
    pub(crate) fn remove<T>(&mut self, range: Range<usize>, keep: impl FnOnce(&[u8]) -> T) -> T {
        let gap = self.run().byte_range(range.clone());
        let kept = keep(&self.run().bytes[gap.clone()]);
        self.len -= range.len();
        if gap.start == 0 {
            self.window.start += gap.len();
        } else if gap.end == self.window.len() {
            self.window.end -= gap.len();
        } else {
            self.splice(gap, &[], Limit::SMALLEST);
        }
        kept
    }
}
