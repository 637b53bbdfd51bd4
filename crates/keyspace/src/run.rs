//! Neighbouring elements of a list or a stream.
//!
//! Each is [framed](crate::element), unless the run is bare: then all have the same frame, and it is left
//! out. A long list of identifiers or of numbers thus costs only their own bytes.

use std::borrow::Cow;
use std::ops::Range;

use crate::counted::is_same;
use crate::element::{self, Element, Encodings, Frame, encoded_len, span_of};

/// Elements that lie back to back, and their number. It iterates as a run for each.
#[derive(Clone, Copy, Default)]
pub(crate) struct Run<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) len: usize,
    /// The frame of every element, if the run is bare.
    pub(crate) omitted: Option<Frame>,
}

impl<'a> Run<'a> {
    #[inline]
    pub(crate) fn framed(bytes: &'a [u8], len: usize) -> Self {
        Self { bytes, len, omitted: None }
    }

    /// A run whose length is found from its bytes.
    pub(crate) fn counting(bytes: &'a [u8], omitted: Option<Frame>) -> Self {
        let len = omitted.map_or_else(|| Encodings(bytes).count(), |frame| bytes.len() / frame.body_len());
        Self { bytes, len, omitted }
    }

    /// Where the element at `index` starts.
    #[inline(always)]
    pub(crate) fn offset(self, index: usize) -> usize {
        match self.omitted {
            Some(frame) => index * frame.body_len(),
            None if index == 0 => 0,
            None if index == self.len => self.bytes.len(),
            None => walk_to(self.bytes, index, self.len),
        }
    }

    #[inline]
    pub(crate) fn byte_range(self, range: Range<usize>) -> Range<usize> {
        let start = self.offset(range.start);
        let rest = Run { bytes: &self.bytes[start..], len: self.len - range.start, ..self };
        start..start + rest.offset(range.len())
    }

    #[inline]
    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        Self { len: range.len(), bytes: &self.bytes[self.byte_range(range)], ..self }
    }

    /// The same run, made bare if it is one element whose frame can be left out.
    #[inline(always)]
    pub(crate) fn stripped(self) -> Self {
        match self {
            Self { bytes, len: 1, omitted: None } => Frame::split(bytes).map_or(self, |(frame, body)| Self {
                bytes: body,
                len: 1,
                omitted: Some(frame),
            }),
            _ => self,
        }
    }

    /// The same run, made bare if that makes it like `other`.
    #[inline(always)]
    pub(crate) fn like(self, other: Run<'_>) -> Self {
        let stripped = other.omitted.map(|_| self.stripped());
        stripped.filter(|run| run.omitted == other.omitted).unwrap_or(self)
    }

    /// The length of [`Self::framed_bytes`].
    pub(crate) fn framed_size(self) -> usize {
        self.bytes.len() + self.len * self.omitted.map_or(0, Frame::len)
    }

    pub(crate) fn framed_bytes(self) -> Cow<'a, [u8]> {
        let Some(frame) = self.omitted else { return self.bytes.into() };
        let mut bytes = Vec::with_capacity(self.framed_size());
        self.for_each(|one| frame.push(&mut bytes, one.bytes));
        bytes.into()
    }

    /// The size of the element whose outermost byte is `byte(0)`.
    #[inline(always)]
    fn element_size(self, byte: impl Fn(usize) -> u8) -> usize {
        match self.omitted {
            Some(frame) => frame.body_len(),
            None => encoded_len(byte),
        }
    }

    /// The tag and the body of its only element.
    #[inline(always)]
    fn parts(self) -> (u8, &'a [u8]) {
        match self.omitted {
            Some(frame) => (frame.tag(), self.bytes),
            None => element::parts(self.bytes),
        }
    }

    /// Its only element.
    #[inline]
    pub(crate) fn decode(self) -> Element<'a> {
        let (tag, body) = self.parts();
        Element::from_parts(tag, body)
    }

    /// Whether its only element is equal to that of `other`.
    #[inline]
    pub(crate) fn matches(self, other: Run<'_>) -> bool {
        let ((tag, body), (other_tag, other_body)) = (self.parts(), other.parts());
        tag == other_tag && is_same(body, other_body)
    }
}

/// The offset of one of `len` framed elements, found from the nearer end.
fn walk_to(bytes: &[u8], index: usize, len: usize) -> usize {
    if index <= len / 2 {
        span_of(index, |distance| bytes[distance])
    } else {
        bytes.len() - span_of(len - index, |distance| bytes[bytes.len() - 1 - distance])
    }
}

impl Iterator for Run<'_> {
    type Item = Self;

    #[inline(always)]
    fn next(&mut self) -> Option<Self> {
        self.len = self.len.checked_sub(1)?;
        let size = self.element_size(|distance| self.bytes[distance]);
        Some(Self { bytes: self.bytes.split_off(..size)?, len: 1, omitted: self.omitted })
    }
}

impl DoubleEndedIterator for Run<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self> {
        self.len = self.len.checked_sub(1)?;
        let end = self.bytes.len();
        let size = self.element_size(|distance| self.bytes[end - 1 - distance]);
        Some(Self { bytes: self.bytes.split_off(end - size..)?, len: 1, omitted: self.omitted })
    }
}
