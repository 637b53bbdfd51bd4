//! A small set of integers: ascending, all two, four or eight bytes wide, and then a trailer.

use std::ops::Range;

use crate::counted;
use crate::packed::Scratch;

/// Trailers above this give the width, and the others are the count of a packed set.
const MARK: usize = counted::MAX_COUNT + 1;

#[derive(Clone, Copy)]
pub(super) struct Integers<'a> {
    body: &'a [u8],
    width: usize,
}

#[inline]
fn width_of(number: i64) -> usize {
    match number {
        -0x8000..0x8000 => 2,
        -0x8000_0000..0x8000_0000 => 4,
        _ => 8,
    }
}

/// `numbers` must ascend.
pub(super) fn encode(numbers: &[i64]) -> Scratch {
    let width = numbers.iter().copied().map(width_of).max().unwrap_or(2);
    let mut bytes = Scratch::with_capacity(numbers.len() * width + counted::TRAILER_BYTES);
    numbers.iter().for_each(|number| bytes.extend_from_slice(&number.to_le_bytes()[..width]));
    bytes.extend_from_slice(&counted::trailer(MARK + width));
    bytes
}

impl<'a> Integers<'a> {
    #[inline]
    pub(super) fn new(body: &'a [u8], trailer: usize) -> Option<Self> {
        trailer.checked_sub(MARK).map(|width| Self { body, width })
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        self.body.len() >> self.width.trailing_zeros()
    }

    #[inline]
    pub(super) fn is_wide_enough_for(self, number: i64) -> bool {
        width_of(number) <= self.width
    }

    /// The bytes of the integer at `index`.
    #[inline]
    pub(super) fn range(self, index: usize) -> Range<usize> {
        index * self.width..(index + 1) * self.width
    }

    #[inline]
    pub(super) fn at(self, index: usize) -> i64 {
        match self.width {
            2 => i16::from_le_bytes(self.body.as_chunks().0[index]).into(),
            4 => i32::from_le_bytes(self.body.as_chunks().0[index]).into(),
            _ => i64::from_le_bytes(self.body.as_chunks().0[index]),
        }
    }

    #[inline]
    pub(super) fn iter(self) -> impl Iterator<Item = i64> + Clone {
        (0..self.len()).map(move |index| self.at(index))
    }

    /// The number's index, or else the index that it would have.
    #[inline]
    pub(super) fn search(self, number: i64) -> Result<usize, usize> {
        match self.width {
            2 => self.search_as(number, |bytes| i16::from_le_bytes(*bytes).into()),
            4 => self.search_as(number, |bytes| i32::from_le_bytes(*bytes).into()),
            _ => self.search_as(number, |bytes| i64::from_le_bytes(*bytes)),
        }
    }

    #[inline]
    fn search_as<const WIDTH: usize>(
        self,
        number: i64,
        read: impl Fn(&[u8; WIDTH]) -> i64,
    ) -> Result<usize, usize> {
        self.body.as_chunks().0.binary_search_by_key(&number, read)
    }
}
