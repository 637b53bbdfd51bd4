//! A few kilobytes of a list or a stream: a window on a buffer that is copied on write.
//!
//! Taking elements from either end only moves the window, and adding them uses the room beside it.

use std::ops::Range;

use triomphe::Arc;

use crate::element::Frame;
use crate::run::Run;
use crate::sizes::{resident_size, size_class};
use crate::tallied::Part;

/// What an `Arc` keeps before the buffer.
const COUNTER_BYTES: usize = size_of::<usize>();
const MIN_ALLOCATION_BYTES: usize = 256;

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
    len: u32,
    omitted: Option<Frame>,
}

impl Part for Chunk {
    #[inline]
    fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    fn memory_bytes(&self) -> usize {
        COUNTER_BYTES + self.buffer.len()
    }
}

impl Chunk {
    /// A copy of `run`, with hardly any room to spare.
    pub(crate) fn new(run: Run<'_>) -> Self {
        let (buffer, window) = window_on(&[run.bytes], 0, false);
        Self { buffer, window, len: run.len as u32, omitted: run.omitted }
    }

    #[inline]
    pub(crate) fn run(&self) -> Run<'_> {
        Run { bytes: &self.buffer[self.window.clone()], len: self.len(), omitted: self.omitted }
    }

    #[inline]
    pub(crate) fn admits(&self, run: Run<'_>, limit: Limit) -> bool {
        let bytes = if run.omitted == self.omitted {
            self.window.len() + run.bytes.len()
        } else {
            self.run().framed_size() + run.framed_size()
        };
        limit.allows(self.len() + run.len, bytes)
    }

    /// Gives back the spare room, if that is worth a copy.
    pub(crate) fn shrink(&mut self) {
        if size_class(self.window.len() + COUNTER_BYTES) < self.memory_bytes() {
            *self = Self::new(self.run());
        }
    }

    #[inline]
    pub(crate) fn insert(&mut self, index: usize, new: Run<'_>, limit: Limit) {
        if new.omitted != self.omitted {
            return self.insert_unlike(index, new, limit);
        }
        let offset = self.run().offset(index);
        self.len += new.len as u32;
        self.splice(offset..offset, new.bytes, limit);
    }

    /// Gives both runs their frames back.
    #[cold]
    fn insert_unlike(&mut self, index: usize, new: Run<'_>, limit: Limit) {
        if self.omitted.is_some() {
            *self = Self::new(Run::framed(&self.run().framed_bytes(), self.len()));
        }
        self.insert(index, Run::framed(&new.framed_bytes(), new.len), limit);
    }

    /// Exchanges one element for another, unless that would pass the limit or end its being bare. Returns
    /// what `keep` makes of the old one.
    pub(crate) fn replace<T>(
        &mut self,
        index: usize,
        new: Run<'_>,
        limit: Limit,
        keep: impl FnOnce(Run<'_>) -> T,
    ) -> Option<T> {
        let new = Some(new.like(self.run())).filter(|new| new.omitted == self.omitted)?.bytes;
        let old = self.run().byte_range(index..index + 1);
        // An oversized chunk is not reused, or a small element would keep all of its room.
        limit.allows(self.len(), self.window.len() + new.len().saturating_sub(old.len())).then(|| {
            let kept = keep(Run { bytes: &self.run().bytes[old.clone()], len: 1, ..self.run() });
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
                (self.buffer, self.window) = window_on(&parts, allocation_bytes, in_front);
            }
        }
    }

    /// Returns what `keep` makes of the removed elements.
    #[inline]
    pub(crate) fn remove<T>(&mut self, range: Range<usize>, keep: impl FnOnce(Run<'_>) -> T) -> T {
        let gap = self.run().byte_range(range.clone());
        let kept = keep(Run { bytes: &self.run().bytes[gap.clone()], len: range.len(), ..self.run() });
        self.len -= range.len() as u32;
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

/// A buffer with the parts at one end, and the window on them.
fn window_on(parts: &[&[u8]], allocation_bytes: usize, room_in_front: bool) -> (Arc<[u8]>, Range<usize>) {
    let used: usize = parts.iter().map(|part| part.len()).sum();
    let capacity = resident_size(used + COUNTER_BYTES).max(allocation_bytes) - COUNTER_BYTES;
    let start = if room_in_front { capacity - used } else { 0 };
    (assemble(parts, capacity, start), start..start + used)
}

/// A buffer that has the parts back to back, from `start` on.
#[inline]
pub(crate) fn assemble(parts: &[&[u8]], capacity: usize, start: usize) -> Arc<[u8]> {
    let mut buffer: Arc<[u8]> = std::iter::repeat_n(0, capacity).collect();
    let mut rest = &mut Arc::get_mut(&mut buffer).expect("the buffer is new")[start..];
    for part in parts {
        rest.split_off_mut(..part.len()).expect("there is room").copy_from_slice(part);
    }
    buffer
}
