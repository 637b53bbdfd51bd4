//! The element format of lists and streams, which reads from either end and keeps integers in binary.
//!
//! Each element starts with a header and ends with the same header mirrored. A text has only one
//! encoding, so elements can be compared without decoding them.

use std::num::NonZeroU32;
use std::ops::Deref;

use crate::packed::Scratch;

/// Tags below this are the length of a text.
const INTEGER: u8 = 128;
/// Tags from here on are whole elements: the numbers up to 99.
const TINY: u8 = INTEGER + 8;
/// Tags from here on hold the high bits of a length, and the next byte the low ones.
const MEDIUM: u8 = TINY + 100;
/// Four bytes of length follow.
const LONG: u8 = MEDIUM + 16;

pub(crate) const MAX_DIGITS: usize = 20;

/// The most that encoding adds to a text's length.
pub(crate) const MAX_OVERHEAD_BYTES: usize = 10;

/// How many bits an integer needs beside its sign.
#[inline]
pub(crate) fn magnitude_bits(value: i64) -> usize {
    64 - (value ^ value >> 63).leading_zeros() as usize
}

#[inline]
fn frame<const N: usize>(out: &mut Scratch, header: [u8; N], body: &[u8]) {
    header.into_iter().for_each(|byte| out.push(byte));
    out.extend_from_slice(body);
    header.into_iter().rev().for_each(|byte| out.push(byte));
}

/// Appends one element.
#[inline]
pub(crate) fn encode(out: &mut Scratch, text: &[u8]) {
    match resp::number::parse_i64(text) {
        Some(value @ 0..100) => out.push(TINY + value as u8),
        Some(value) => {
            let width = magnitude_bits(value) / 8 + 1;
            frame(out, [INTEGER + width as u8 - 1], &value.to_le_bytes()[..width]);
        }
        None => encode_verbatim(out, text),
    }
}

/// Appends bytes as they are, even if they spell an integer.
#[inline]
pub(crate) fn encode_verbatim(out: &mut Scratch, bytes: &[u8]) {
    match bytes.len() {
        len @ ..128 => frame(out, [len as u8], bytes),
        len @ ..4096 => frame(out, [MEDIUM + (len >> 8) as u8, len as u8], bytes),
        len => {
            let [a, b, c, d] = u32::try_from(len).expect("a request is smaller than 4 GB").to_le_bytes();
            frame(out, [LONG, a, b, c, d], bytes);
        }
    }
}

/// Appends an element without its mirrored header, where it is only ever read from the front.
#[inline]
pub(crate) fn encode_unmirrored(out: &mut Scratch, text: &[u8]) {
    let start = out.len();
    encode(out, text);
    out.truncate(out.len() - mirror_len(out[start]));
}

/// Reads what [`encode_unmirrored`] wrote, and moves past it.
#[inline]
pub(crate) fn take_unmirrored<'a>(bytes: &mut &'a [u8]) -> Element<'a> {
    let (tag, len) = (bytes[0], encoded_len(|index| bytes[index]));
    let (element, rest) = bytes.split_at(len - mirror_len(tag));
    *bytes = rest;
    Element::from_parts(tag, &element[header_len(tag)..])
}

#[inline]
fn header_len(tag: u8) -> usize {
    match tag {
        ..MEDIUM => 1,
        MEDIUM..LONG => 2,
        LONG.. => 5,
    }
}

#[inline]
fn mirror_len(tag: u8) -> usize {
    if (TINY..MEDIUM).contains(&tag) { 0 } else { header_len(tag) }
}

/// The tag and the body of an encoding.
#[inline(always)]
pub(crate) fn parts(encoding: &[u8]) -> (u8, &[u8]) {
    match *encoding {
        [tag @ ..TINY, ref body @ .., _] => (tag, body),
        _ => (encoding[0], &encoding[header_len(encoding[0])..encoding.len() - mirror_len(encoding[0])]),
    }
}

/// The header and its mirror image around a body that is neither empty nor long: its length above the tag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Frame(NonZeroU32);

impl Frame {
    /// An encoding's frame and body, if it has such a frame.
    #[inline(always)]
    pub(crate) fn split(encoding: &[u8]) -> Option<(Self, &[u8])> {
        let (tag, body) = match *encoding {
            [tag @ ..TINY, ref body @ .., _] | [tag @ MEDIUM..LONG, _, ref body @ .., _, _] => (tag, body),
            _ => return None,
        };
        // Only an empty text has a tag of zero.
        Some((Self(NonZeroU32::new((body.len() as u32) << 8 | u32::from(tag))?), body))
    }

    #[inline]
    pub(crate) fn tag(self) -> u8 {
        self.0.get() as u8
    }

    #[inline]
    pub(crate) fn body_len(self) -> usize {
        (self.0.get() >> 8) as usize
    }

    /// The bytes that it adds to a body.
    pub(crate) fn len(self) -> usize {
        2 * header_len(self.tag())
    }

    /// Appends the encoding that has this frame around `body`.
    pub(crate) fn push(self, out: &mut Vec<u8>, body: &[u8]) {
        let header = &[self.tag(), body.len() as u8][..header_len(self.tag())];
        out.extend_from_slice(header);
        out.extend_from_slice(body);
        out.extend(header.iter().rev());
    }
}

#[inline]
pub(crate) fn encoded(text: &[u8]) -> Scratch {
    let mut out = Scratch::new();
    encode(&mut out, text);
    out
}

/// The size of the element whose header, or mirrored header, has `byte(0)` outermost.
#[inline(always)]
pub(crate) fn encoded_len(byte: impl Fn(usize) -> u8) -> usize {
    match byte(0) {
        tag @ ..INTEGER => usize::from(tag) + 2,
        tag @ INTEGER..TINY => usize::from(tag - INTEGER) + 3,
        TINY..MEDIUM => 1,
        tag @ MEDIUM..LONG => (usize::from(tag - MEDIUM) << 8 | usize::from(byte(1))) + 4,
        LONG.. => u32::from_le_bytes([1, 2, 3, 4].map(byte)) as usize + MAX_OVERHEAD_BYTES,
    }
}

/// The size of `count` elements, where `byte(0)` is the outermost byte of the first.
#[inline]
pub(crate) fn span_of(count: usize, byte: impl Fn(usize) -> u8) -> usize {
    let (mut span, mut left) = (0, count);
    while left > 0 {
        let (tag, len) = (byte(span), encoded_len(|index| byte(span + index)));
        (span, left) = (span + len, left - 1);
        // Neighbours tend to be alike. Predicting so lets the processor step on without waiting for each tag.
        while left > 0 && tag < MEDIUM && byte(span) == tag {
            (span, left) = (span + len, left - 1);
        }
    }
    span
}

/// Walks over the encodings of elements that lie back to back.
#[derive(Clone, Default)]
pub(crate) struct Encodings<'a>(pub(crate) &'a [u8]);

impl<'a> Iterator for Encodings<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.0.first()?;
        self.0.split_off(..encoded_len(|index| self.0[index]))
    }
}

impl DoubleEndedIterator for Encodings<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let last = self.0.len().checked_sub(1)?;
        self.0.split_off(last + 1 - encoded_len(|index| self.0[last - index])..)
    }
}

/// Part of a collection, which may be stored as a number. It dereferences to its text.
#[derive(Clone, Copy)]
pub enum Element<'a> {
    Stored(&'a [u8]),
    /// A number, spelled in this many bytes.
    Digits([u8; MAX_DIGITS], u8),
}

impl<'a> Element<'a> {
    #[inline]
    pub(crate) fn from_parts(tag: u8, body: &'a [u8]) -> Self {
        match tag {
            INTEGER..TINY => {
                let sign = i64::from(body[body.len() - 1] as i8 >> 7);
                Self::integer(body.iter().rfold(sign, |value, &byte| value << 8 | i64::from(byte)))
            }
            TINY..MEDIUM => Self::integer((tag - TINY).into()),
            _ => Self::Stored(body),
        }
    }

    #[inline]
    pub(crate) fn integer(value: i64) -> Self {
        let (mut formatter, mut buffer) = (itoa::Buffer::new(), [0; MAX_DIGITS]);
        let digits = formatter.format(value).as_bytes();
        buffer[..digits.len()].copy_from_slice(digits);
        Self::Digits(buffer, digits.len() as u8)
    }
}

impl Deref for Element<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Stored(text) => text,
            Self::Digits(buffer, len) => &buffer[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Element<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_read_back_from_both_ends() {
        let powers = (0..64).flat_map(|bit| [-1, 0, 1].map(|step| (1i128 << bit) + step));
        let numbers = powers.chain(98..102).flat_map(|value| [value, -value]).map(|value| value.to_string());
        let others = [0, 1, 127, 128, 4095, 4096, 70_000].map(|len| "x".repeat(len));
        let texts: Vec<_> =
            numbers.chain(others).chain(["-0", "007", "+1", " 1"].map(String::from)).collect();
        let mut bytes = Scratch::new();
        texts.iter().for_each(|text| encode(&mut bytes, text.as_bytes()));
        let decoded = Encodings(&bytes).map(parts).map(|(tag, body)| Element::from_parts(tag, body).to_vec());
        assert!(decoded.clone().eq(texts.iter().map(String::as_bytes)));
        assert!(decoded.rev().eq(texts.iter().rev().map(String::as_bytes)));

        let mut bytes = Scratch::new();
        texts.iter().for_each(|text| encode_unmirrored(&mut bytes, text.as_bytes()));
        let mut rest = &bytes[..];
        assert!(texts.iter().all(|text| *take_unmirrored(&mut rest) == *text.as_bytes()) && rest.is_empty());
    }
}
