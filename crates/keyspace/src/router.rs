//! Maps a key to its Redis Cluster slot, and the slot to a slice.

use std::ops::{BitAnd, BitOr, BitOrAssign};

use crc::{CRC_16_XMODEM, Crc, Table};

const SLOT_BITS: u32 = 14;
static CRC16: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_XMODEM);

/// The Redis Cluster slot of `key`.
#[inline]
pub fn slot(key: &[u8]) -> u16 {
    let hashed = hash_tag(key).unwrap_or(key);
    // The library takes what is no whole block a byte at a time, each waiting for the one before. From
    // a start of zero, each byte's share of the CRC depends only on how far from the end it is.
    let (head, blocks) = hashed.split_at(hashed.len() % 16);
    let shares = head.iter().rev().zip(CRC16.table()).map(|(&byte, shares)| shares[usize::from(byte)]);
    let mut digest = CRC16.digest_with_initial(shares.fold(0, |crc, share| crc ^ share));
    if !blocks.is_empty() {
        digest.update(blocks);
    }
    digest.finalize() % (1 << SLOT_BITS)
}

#[inline]
fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[position_of(b'{', key)? + 1..];
    Some(&rest[..position_of(b'}', rest)?]).filter(|tag| !tag.is_empty())
}

/// Below 16 bytes the library looks at one at a time, so such a text is searched as two words.
#[inline]
fn position_of(byte: u8, text: &[u8]) -> Option<usize> {
    const EACH: u64 = u64::MAX / 0xff;
    let (Some(first), Some(last), ..16) = (text.first_chunk(), text.last_chunk(), text.len()) else {
        return if text.len() < 8 {
            text.iter().position(|&other| other == byte)
        } else {
            memchr::memchr(byte, text)
        };
    };
    let in_word = |word: &[u8; 8]| {
        let differences = u64::from_le_bytes(*word) ^ (EACH * u64::from(byte));
        let zeros = differences.wrapping_sub(EACH) & !differences & EACH << 7;
        (zeros != 0).then(|| zeros.trailing_zeros() as usize / 8)
    };
    in_word(first).or_else(|| Some(text.len() - 8 + in_word(last)?))
}

/// How one tenant's keys are spread over its slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Router {
    slices: usize,
    rotation: usize,
}

impl Router {
    /// `rotation` differs by tenant, so that equal hot keys of two tenants fall on different threads.
    pub fn new(slices: usize, rotation: usize) -> Self {
        assert!((1..=SliceSet::CAPACITY).contains(&slices));
        Self { slices, rotation: rotation % slices }
    }

    #[inline]
    pub fn slice_of(self, key: &[u8]) -> usize {
        if self.slices == 1 {
            return 0;
        }
        let rotated = ((usize::from(slot(key)) * self.slices) >> SLOT_BITS) + self.rotation;
        if rotated >= self.slices { rotated - self.slices } else { rotated }
    }

    /// The slice of the lowest slots among `slices`, which must not be empty.
    pub fn first_of(self, slices: SliceSet) -> usize {
        slices.iter().find(|&index| index >= self.rotation).or(slices.lowest()).expect("there is a slice")
    }

    #[inline]
    pub fn slices(self) -> usize {
        self.slices
    }

    #[inline]
    pub fn all(self) -> SliceSet {
        SliceSet(u64::MAX >> (SliceSet::CAPACITY - self.slices))
    }
}

/// Some of a tenant's slices. Iterates in ascending order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SliceSet(u64);

impl SliceSet {
    pub const CAPACITY: usize = u64::BITS as usize;
    pub const EMPTY: Self = Self(0);

    #[inline]
    pub fn only(index: usize) -> Self {
        Self(1 << index)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    #[inline]
    pub fn has_several(self) -> bool {
        self.0 & self.0.wrapping_sub(1) != 0
    }

    #[inline]
    pub fn contains(self, index: usize) -> bool {
        self.0 >> index & 1 == 1
    }

    #[inline]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    #[inline]
    pub fn lowest(self) -> Option<usize> {
        (self.0 != 0).then(|| self.0.trailing_zeros() as usize)
    }

    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || self.lowest().inspect(|_| self.0 &= self.0 - 1))
    }
}

impl BitOr for SliceSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for SliceSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for SliceSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_those_of_redis_cluster() {
        assert_eq!(slot(b"123456789"), 0x31c3);
        assert_eq!(slot(b"foo"), 12182);
        for len in 0..50 {
            let key: Vec<u8> = (1..=len).collect();
            assert_eq!(slot(&key), CRC16.checksum(&key) % 16384);
            for byte in 0..=len + 1 {
                assert_eq!(position_of(byte, &key), memchr::memchr(byte, &key));
            }
        }
    }

    #[test]
    fn only_the_first_nonempty_tag_counts() {
        assert_eq!(slot(b"a{foo}b{bar}"), slot(b"foo"));
        assert_eq!(slot(b"{{foo}}"), slot(b"{foo"));
        assert_eq!(hash_tag(b"{}{foo}"), None);
        assert_eq!(hash_tag(b"{foo"), None);
    }

    #[test]
    fn every_slice_gets_keys() {
        for slices in [1, 2, 7, 64] {
            let router = Router::new(slices, 5);
            let keys = (0..5000).map(|n| SliceSet::only(router.slice_of(format!("k{n}").as_bytes())));
            assert_eq!(keys.fold(SliceSet::EMPTY, BitOr::bitor), router.all());
        }
    }
}
