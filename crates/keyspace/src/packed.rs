//! The element format of small collections: byte strings back to back, each after its length.

use smallvec::SmallVec;

/// Room to encode a few elements without allocating.
pub(crate) type Scratch = SmallVec<[u8; 256]>;

/// Appends a number, seven bits to a byte.
#[inline]
pub(crate) fn push_varint(out: &mut Scratch, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Reads a number, and moves `offset` past it.
#[inline]
pub(crate) fn read_varint(bytes: &[u8], offset: &mut usize) -> Option<u64> {
    let first = *bytes.get(*offset)?;
    *offset += 1;
    if first < 0x80 {
        return Some(first.into());
    }
    let (mut number, mut shift) = (u64::from(first & 0x7f), 7);
    loop {
        let byte = *bytes.get(*offset)?;
        *offset += 1;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

/// Appends one element.
#[inline]
pub(crate) fn push(out: &mut Scratch, item: &[u8]) {
    push_varint(out, item.len() as u64);
    out.extend_from_slice(item);
}

/// Walks over elements.
#[derive(Clone)]
pub(crate) struct Items<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Items<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, offset: 0 }
    }

    /// Where the next element's encoding starts.
    #[inline]
    pub(crate) fn offset(&self) -> usize {
        self.offset
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let len = read_varint(self.bytes, &mut self.offset)? as usize;
        self.offset += len;
        Some(&self.bytes[self.offset - len..self.offset])
    }
}
