//! The fields of a packed hash: each name after its length, and then its value after a tag.
//!
//! Small hashes mostly hold counts and times. A count below 128 is just a tag, and a long number takes half
//! a byte for each digit, which is nearly as small as binary and needs no arithmetic to read or write.

use std::ops::Range;

use resp::number::parse_i64;

use super::Field;
use crate::counted::is_same;
use crate::edit::Edit;
use crate::element::{Element, MAX_DIGITS};
use crate::packed::{self, Scratch};

/// Tags below this are the length of a text. After this one comes a longer text, with its length.
const LONG: u8 = HALVED - 1;
/// Tags from here on give the length of a text that is [halved](halve).
const HALVED: u8 = TINY - (MAX_HALVED_BYTES - MIN_HALVED_BYTES + 1) as u8;
/// Tags from here on are whole values.
const TINY: u8 = 128;

const MIN_HALVED_BYTES: usize = 8;
const MAX_HALVED_BYTES: usize = 16;
const EACH_BYTE: u64 = u64::MAX / 0xff;
/// The first of the sixteen characters that take half a byte. They include the digits, `.` and `:`.
const LOWEST: u64 = EACH_BYTE * b'-' as u64;
const LOW_HALVES: u64 = EACH_BYTE * 0x0f;

/// The numbers that are tags, each padded to three digits.
static TINY_TEXTS: [[u8; 3]; 128] = {
    let (mut texts, mut number) = ([[0; 3]; 128], 0u8);
    while number < 128 {
        texts[number as usize] = [b'0' + number / 100, b'0' + number / 10 % 10, b'0' + number % 10];
        number += 1;
    }
    texts
};

/// Puts the first half of a text into the low bits of bytes, and the second into their high bits. If its
/// length is odd, the halves overlap.
#[inline]
fn halve(text: &[u8]) -> Option<[u8; 8]> {
    let words = [text.first_chunk()?, text.last_chunk()?];
    let [first, last] = words.map(|word| u64::from_le_bytes(*word).wrapping_sub(LOWEST));
    let fits = text.len() <= MAX_HALVED_BYTES && (first | last) & !LOW_HALVES == 0;
    fits.then(|| (first | last >> (8 * (8 - text.len().div_ceil(2))) << 4).to_le_bytes())
}

#[inline(always)]
fn unhalve(bytes: &[u8], len: usize) -> Element<'static> {
    let ends = bytes.first_chunk().zip(bytes.last_chunk()).expect("half of a text has four bytes or more");
    let [front, back] = [ends.0, ends.1].map(|word| u64::from(u32::from_le_bytes(*word)));
    let (halves, mut text) = (front | back << (8 * (bytes.len() - 4)), [0; MAX_DIGITS]);
    text[..8].copy_from_slice(&((halves & LOW_HALVES) + LOWEST).to_le_bytes());
    text[len / 2..][..8].copy_from_slice(&((halves >> 4 & LOW_HALVES) + LOWEST).to_le_bytes());
    Element::Digits(text, len as u8)
}

#[inline]
fn halved_len(tag: u8) -> usize {
    usize::from(tag - HALVED) + MIN_HALVED_BYTES
}

/// The encoding of a value that is not stored as text, and its length.
#[inline(always)]
fn shorten(value: &[u8]) -> Option<([u8; 9], usize)> {
    let mut encoding = [0; 9];
    if value.len() <= 3 {
        encoding[0] = TINY + u8::try_from(parse_i64(value)?).ok().filter(|&number| number < 128)?;
        return Some((encoding, 1));
    }
    encoding[1..].copy_from_slice(&halve(value)?);
    encoding[0] = HALVED + (value.len() - MIN_HALVED_BYTES) as u8;
    Some((encoding, 1 + value.len().div_ceil(2)))
}

#[inline]
fn push_text(out: &mut Scratch, text: &[u8]) {
    if text.len() >= LONG.into() {
        out.push(LONG);
    }
    packed::push(out, text);
}

#[inline]
pub(super) fn push_value(out: &mut Scratch, value: &[u8]) {
    match shorten(value) {
        Some((encoding, len)) => out.extend_from_slice(&encoding[..len]),
        None => push_text(out, value),
    }
}

/// Gives `value` to the field whose value's encoding is `old`.
#[inline]
pub(super) fn replace_value(edit: &mut Edit<'_>, old: Range<usize>, value: &[u8]) {
    if let Some((encoding, len)) = shorten(value) {
        return edit.splice(old, &encoding[..len]);
    }
    let mut encoding = Scratch::new();
    push_text(&mut encoding, value);
    edit.splice(old, &encoding);
}

#[inline]
pub(super) fn push(out: &mut Scratch, name: &[u8], value: &[u8]) {
    packed::push(out, name);
    push_value(out, value);
}

/// Reads what [`push_value`] wrote.
#[inline(always)]
pub(super) fn decode_value(encoding: &[u8]) -> Element<'_> {
    let (&tag, rest) = encoding.split_first().expect("a value has a tag");
    match tag {
        ..LONG => Element::Stored(rest),
        LONG => Element::Stored(packed::Items::new(rest).next().expect("a text follows")),
        HALVED..TINY => unhalve(rest, halved_len(tag)),
        TINY.. => {
            let number = usize::from(tag - TINY);
            Element::Stored(&TINY_TEXTS[number][usize::from(number < 10) + usize::from(number < 100)..])
        }
    }
}

/// Moves past one field, and returns where its name and its value's encoding lie.
#[inline(always)]
fn step(body: &[u8], offset: &mut usize) -> Option<(Range<usize>, Range<usize>)> {
    let name_len = packed::read_varint(body, offset)? as usize;
    let name = *offset..*offset + name_len;
    let tag = body[name.end];
    *offset = name.end + 1;
    if tag < LONG {
        *offset += usize::from(tag);
    } else if tag == LONG {
        *offset += packed::read_varint(body, offset)? as usize;
    } else if tag < TINY {
        *offset += halved_len(tag).div_ceil(2);
    }
    Some((name.clone(), name.end..*offset))
}

/// Walks over fields.
#[derive(Clone)]
pub(super) struct Pairs<'a>(pub(super) &'a [u8]);

impl<'a> Iterator for Pairs<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        let (name, value) = step(self.0, &mut 0)?;
        let pair = self.0.split_off(..value.end)?;
        Some(Field::packed(&pair[name], &pair[value]))
    }
}

/// Where one field lies.
pub(super) struct Found<'a> {
    pub(super) name: &'a [u8],
    /// Where the name's encoding starts.
    pub(super) start: usize,
    /// The value's encoding.
    pub(super) value: Range<usize>,
}

#[inline(always)]
pub(super) fn find<'a>(body: &'a [u8], wanted: &[u8]) -> Option<Found<'a>> {
    let mut offset = 0;
    loop {
        let (start, (name, value)) = (offset, step(body, &mut offset)?);
        if name.end - name.start == wanted.len() && is_same(&body[name.clone()], wanted) {
            return Some(Found { name: &body[name], start, value });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded_len(value: &[u8]) -> usize {
        let mut body = Scratch::new();
        push(&mut body, b"first", value);
        push(&mut body, b"second", b"last");
        let values: Vec<_> = Pairs(&body).map(|field| field.value.to_vec()).collect();
        assert_eq!(values, [value, b"last"]);
        find(&body, b"first").unwrap().value.len()
    }

    #[test]
    fn every_byte_reads_back_from_every_place_in_a_number() {
        for len in 1..=MAX_HALVED_BYTES + 1 {
            for (at, byte) in (0..len).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
                let mut value = b"12345678909876543"[..len].to_vec();
                value[at] = byte;
                assert!(encoded_len(&value) <= 1 + len);
            }
        }
    }

    #[test]
    fn counts_and_times_are_short() {
        assert!((0..128).all(|count| encoded_len(count.to_string().as_bytes()) == 1));
        let values = ["128", "-1", "07", "1700000000", "1700000000000", "1700000000.123"];
        assert_eq!(values.map(|value| encoded_len(value.as_bytes())), [4, 3, 3, 6, 8, 8]);
        assert_eq!([0, 117, 118, 300].map(|len| encoded_len(&vec![b'x'; len])), [1, 118, 120, 303]);
    }
}
