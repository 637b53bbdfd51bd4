//! Listpacks, in which Redis 7 and later store small collections, and all versions store streams.
//!
//! ```text
//! total bytes (4) | count (2) | (tag and data | their length, to be read backwards)* | 0xff
//! ```

use resp::number::parse_i64;

use super::error::{Fault, require};
use super::texts::Packed;

const HEADER_BYTES: usize = 6;
/// Stands for any count from here on.
const UNCOUNTED: u16 = u16::MAX;
const DAMAGED: &str = "a listpack is damaged";

/// Tags below this are whole elements: the numbers up to 127.
const TEXT_6: u8 = 0x80;
const INTEGER_13: u8 = 0xc0;
const TEXT_12: u8 = 0xe0;
const TEXT_32: u8 = 0xf0;
const INTEGER_16: u8 = 0xf1;
const INTEGER_64: u8 = 0xf4;
const END: u8 = 0xff;
/// The bytes that follow each tag from `INTEGER_16` on.
const INTEGER_WIDTHS: [usize; 4] = [2, 3, 4, 8];

/// How many bytes repeat an element's length after it. Each holds seven bits.
fn trailer_len(len: usize) -> usize {
    len.ilog2() as usize / 7 + 1
}

pub(super) struct Listpack<'a> {
    body: &'a [u8],
    /// How many elements the header has yet to see, if it counts them.
    expected: Option<u16>,
}

impl<'a> Listpack<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self, Fault> {
        let &[a, b, c, d, low, high, ref body @ .., END] = bytes else { return Err(DAMAGED.into()) };
        require(u32::from_le_bytes([a, b, c, d]) as usize == bytes.len(), DAMAGED)?;
        Ok(Self { body, expected: Some(u16::from_le_bytes([low, high])).filter(|&count| count != UNCOUNTED) })
    }

    /// Whether every element has been read.
    pub(super) fn is_spent(&self) -> bool {
        self.body.is_empty() && self.expected.is_none_or(|count| count == 0)
    }

    #[inline]
    pub(super) fn element(&mut self) -> Result<Packed<'a>, Fault> {
        self.split_element().ok_or(DAMAGED.into())
    }

    pub(super) fn integer(&mut self) -> Result<i64, Fault> {
        match self.element()? {
            Packed::Integer(value) => Ok(value),
            Packed::Text(text) => parse_i64(text).ok_or(DAMAGED.into()),
        }
    }

    #[inline]
    fn split_element(&mut self) -> Option<Packed<'a>> {
        let (before, body) = (self.body.len(), &mut self.body);
        let element = match *body.split_off_first()? {
            tag @ ..TEXT_6 => Packed::Integer(tag.into()),
            tag @ TEXT_6..INTEGER_13 => Packed::Text(body.split_off(..usize::from(tag - TEXT_6))?),
            tag @ INTEGER_13..TEXT_12 => {
                Packed::Integer((i16::from_be_bytes([tag, *body.split_off_first()?]) << 3 >> 3).into())
            }
            tag @ TEXT_12..TEXT_32 => {
                let len = u16::from_be_bytes([tag - TEXT_12, *body.split_off_first()?]);
                Packed::Text(body.split_off(..usize::from(len))?)
            }
            TEXT_32 => {
                let len = u32::from_le_bytes(body.split_off(..4)?.try_into().ok()?);
                Packed::Text(body.split_off(..len as usize)?)
            }
            tag @ INTEGER_16..=INTEGER_64 => {
                Packed::signed(body.split_off(..INTEGER_WIDTHS[usize::from(tag - INTEGER_16)])?)
            }
            _ => return None,
        };
        let len = before - body.len();
        // Where the bytes would be just full, Redis 6.2 puts a zero before them.
        let trailer_len = trailer_len(len) + usize::from(body.first() == Some(&0));
        let stated =
            body.split_off(..trailer_len)?.iter().fold(0, |len, byte| len << 7 | usize::from(byte & 127));
        if let Some(count) = &mut self.expected {
            *count = count.checked_sub(1)?;
        }
        (stated == len).then_some(element)
    }
}

#[derive(Default)]
pub(super) struct ListpackBuilder {
    bytes: Vec<u8>,
    count: usize,
}

impl ListpackBuilder {
    pub(super) fn start(&mut self) {
        self.bytes.clear();
        self.bytes.resize(HEADER_BYTES, 0);
        self.count = 0;
    }

    fn push(&mut self, header: &[u8], data: &[u8]) {
        let len = header.len() + data.len();
        self.bytes.extend_from_slice(header);
        self.bytes.extend_from_slice(data);
        let groups = (0..trailer_len(len)).rev().map(|index| (len >> (7 * index)) as u8 & 127);
        self.bytes.extend(groups.enumerate().map(|(index, bits)| if index == 0 { bits } else { bits | 128 }));
        self.count += 1;
    }

    pub(super) fn integer(&mut self, value: i64) {
        match value {
            0..128 => self.push(&[value as u8], &[]),
            -4096..4096 => self.push(&[INTEGER_13 | (value >> 8) as u8 & 31, value as u8], &[]),
            _ => {
                let fits = |(_, width): &(u8, usize)| matches!(value >> (8 * width - 1), 0 | -1);
                let (tag, width) = (INTEGER_16..).zip(INTEGER_WIDTHS).find(fits).expect("eight bytes fit");
                self.push(&[tag], &value.to_le_bytes()[..width]);
            }
        }
    }

    pub(super) fn text(&mut self, text: &[u8]) {
        match (parse_i64(text), text.len()) {
            (Some(value), _) => self.integer(value),
            (_, len @ ..64) => self.push(&[TEXT_6 | len as u8], text),
            (_, len @ ..4096) => self.push(&[TEXT_12 | (len >> 8) as u8, len as u8], text),
            (_, len) => {
                let [a, b, c, d] = (len as u32).to_le_bytes();
                self.push(&[TEXT_32, a, b, c, d], text);
            }
        }
    }

    pub(super) fn finish(&mut self) -> &[u8] {
        self.bytes.push(END);
        let total = self.bytes.len() as u32;
        self.bytes[..4].copy_from_slice(&total.to_le_bytes());
        self.bytes[4..HEADER_BYTES]
            .copy_from_slice(&u16::try_from(self.count).unwrap_or(UNCOUNTED).to_le_bytes());
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_of_every_width_read_back() {
        let powers = (0..63).flat_map(|bit| [-1, 0, 1].map(|step| (1i64 << bit) + step));
        let numbers: Vec<_> = powers.flat_map(|value| [value, -value]).chain([i64::MIN, i64::MAX]).collect();
        let texts = [0, 63, 64, 125, 126, 4095, 4096, 16_377, 16_378, 16_379].map(|len| vec![b'x'; len]);
        let mut builder = ListpackBuilder::default();
        builder.start();
        numbers.iter().for_each(|&value| builder.integer(value));
        texts.iter().for_each(|text| builder.text(text));
        let mut listpack = Listpack::open(builder.finish()).unwrap();
        numbers.iter().for_each(|&value| assert_eq!(listpack.integer().unwrap(), value));
        texts.iter().for_each(|text| assert_eq!(listpack.element().unwrap(), Packed::Text(text)));
        assert!(listpack.is_spent());
    }

    #[test]
    fn a_trailer_that_is_just_full_is_written_short_and_read_either_way() {
        let (mut builder, text) = (ListpackBuilder::default(), [b'x'; 16_378]);
        builder.start();
        builder.text(&text);
        let mut bytes = builder.finish().strip_suffix(b"\x7f\xff\xff").unwrap().to_vec();
        bytes.extend(b"\x00\xff\xff\xff");
        bytes[0] += 1;
        assert_eq!(Listpack::open(&bytes).unwrap().element().unwrap(), Packed::Text(&text));
    }
}
