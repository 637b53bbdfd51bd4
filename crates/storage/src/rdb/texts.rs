//! The elements of one collection, back to back, in buffers that serve one value after another.

use std::io::BufRead;

use ahash::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::error::Fault;
use super::input::Input;

/// Buffers that one large value has grown beyond this are not kept for the next.
const KEPT_BYTES: usize = 1 << 20;
/// Up to here, comparing all pairs is quicker than hashing.
const FEW: usize = 8;

/// No packed element takes more than this many times its size once it is unpacked.
const MAX_UNPACKED_RATIO: usize = 8;

/// An element of a listpack or ziplist.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Packed<'a> {
    Text(&'a [u8]),
    Integer(i64),
}

impl Packed<'_> {
    /// From up to eight bytes, least significant first.
    pub(super) fn signed(bytes: &[u8]) -> Self {
        let unused_bits = 64 - 8 * bytes.len();
        let value = bytes.iter().rfold(0, |value, &byte| value << 8 | i64::from(byte));
        Self::Integer(value << unused_bits >> unused_bits)
    }
}

#[derive(Default)]
pub(super) struct Texts {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    hasher: RandomState,
}

impl Texts {
    pub(super) fn clear(&mut self) {
        self.truncate(0);
        self.bytes.shrink_to(KEPT_BYTES);
        self.ends.shrink_to(KEPT_BYTES / size_of::<usize>());
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.bytes.truncate(self.ends.last().copied().unwrap_or(0));
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub(super) fn push(&mut self, element: Packed<'_>) {
        match element {
            Packed::Text(text) => self.bytes.extend_from_slice(text),
            Packed::Integer(value) => {
                self.bytes.extend_from_slice(itoa::Buffer::new().format(value).as_bytes())
            }
        }
        self.ends.push(self.bytes.len());
    }

    #[inline]
    fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }

    #[inline]
    pub(super) fn read(&mut self, input: &mut Input<impl BufRead>) -> Result<(), Fault> {
        input.append_string(&mut self.bytes)?;
        self.ends.push(self.bytes.len());
        input.require_room(self.memory_bytes())
    }

    /// Reads packed elements into `blob`, if there is room to add them.
    pub(super) fn read_packed<'a>(
        &self,
        input: &mut Input<impl BufRead>,
        blob: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], Fault> {
        let packed = input.string(blob)?;
        input.require_room(self.memory_bytes() + packed.len() * MAX_UNPACKED_RATIO)?;
        Ok(packed)
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[index]]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Whether the first elements of all groups of `stride` differ.
    pub(super) fn are_distinct(&self, stride: usize, pace: &dyn Fn(usize)) -> bool {
        let indexes = |end| (0..end).step_by(stride);
        if self.len() <= FEW * stride {
            return indexes(self.len())
                .all(|index| indexes(index).all(|other| self.get(other) != self.get(index)));
        }
        let mut seen = HashTable::with_capacity(self.len() / stride);
        let hash = |&index: &usize| self.hasher.hash_one(self.get(index));
        indexes(self.len()).all(|index| {
            pace(1);
            let entry = seen.entry(hash(&index), |&other| self.get(other) == self.get(index), hash);
            let is_new = matches!(entry, Entry::Vacant(_));
            entry.or_insert(index);
            is_new
        })
    }
}
