//! The identifier of a stream entry.

use std::ops::Deref;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub ms: u64,
    pub seq: u64,
}

impl StreamId {
    pub const MIN: Self = Self { ms: 0, seq: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, seq: u64::MAX };

    #[inline]
    pub fn next(self) -> Option<Self> {
        self.rank().checked_add(1).map(Self::from_rank)
    }

    pub fn previous(self) -> Option<Self> {
        self.rank().checked_sub(1).map(Self::from_rank)
    }

    #[inline]
    fn rank(self) -> u128 {
        u128::from(self.ms) << 64 | u128::from(self.seq)
    }

    #[inline]
    fn from_rank(rank: u128) -> Self {
        Self { ms: (rank >> 64) as u64, seq: rank as u64 }
    }

    #[inline]
    pub fn text(self) -> IdText {
        let (mut buffer, mut formatter) = ([b'-'; 41], itoa::Buffer::new());
        let mut write = |offset: usize, number: u64| {
            let digits = formatter.format(number).as_bytes();
            buffer[offset..offset + digits.len()].copy_from_slice(digits);
            offset + digits.len()
        };
        let dash = write(0, self.ms);
        let len = write(dash + 1, self.seq) as u8;
        IdText { buffer, len }
    }
}

/// An identifier as `ms-seq`.
pub struct IdText {
    buffer: [u8; 41],
    len: u8,
}

impl Deref for IdText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[..usize::from(self.len)]
    }
}
