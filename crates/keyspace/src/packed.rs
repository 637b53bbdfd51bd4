//! The element format of small collections: byte strings back to back, each after its length.

use std::ops::Range;

use smallvec::SmallVec;

/// Room to encode a few elements without allocating.
pub(crate) type Scratch = SmallVec<[u8; 256]>;

/// Appends one element.
#[inline]
pub(crate) fn push(out: &mut Scratch, item: &[u8]) {
    let mut len = item.len();
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    out.push(len as u8);
    out.extend_from_slice(item);
}

/// Walks over elements.
#[derive(Clone)]
pub(crate) struct Items<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Items<'a> {
    /// Starts at `offset`, which lets a header precede the elements.
    #[inline]
    pub(crate) fn new(bytes: &'a [u8], offset: usize) -> Self {
        Self { bytes, offset }
    }

    /// Where the next element's encoding starts.
    #[inline]
    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    /// The next element, and the range of its whole encoding.
    #[inline]
    pub(crate) fn next_with_range(&mut self) -> Option<(&'a [u8], Range<usize>)> {
        let start = self.offset;
        self.next().map(|item| (item, start..self.offset))
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (mut len, mut shift) = (0, 0);
        loop {
            let byte = *self.bytes.get(self.offset)?;
            self.offset += 1;
            len |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
            shift += 7;
        }
        self.offset += len;
        Some(&self.bytes[self.offset - len..self.offset])
    }
}
