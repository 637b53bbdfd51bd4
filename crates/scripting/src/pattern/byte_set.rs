//! Sets of bytes, and the ones that `%a`, `%d` and the other classes name in the C locale.

use std::ops::{BitAnd, BitOr, Not};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct ByteSet([u64; 4]);

const LOWER: ByteSet = ByteSet::range(b'a', b'z');
const UPPER: ByteSet = ByteSet::range(b'A', b'Z');
const DIGITS: ByteSet = ByteSet::range(b'0', b'9');
const LETTERS: ByteSet = LOWER.union(UPPER);
const ALPHANUMERIC: ByteSet = LETTERS.union(DIGITS);
const CONTROL: ByteSet = ByteSet::range(0, 31).union(ByteSet::single(127));
const SPACE: ByteSet = ByteSet::range(b'\t', b'\r').union(ByteSet::single(b' '));
const HEX: ByteSet = DIGITS.union(ByteSet::range(b'a', b'f')).union(ByteSet::range(b'A', b'F'));
const VISIBLE: ByteSet = ByteSet::range(b'!', b'~');

impl ByteSet {
    pub(super) const NONE: Self = Self([0; 4]);
    pub(super) const ALL: Self = Self([u64::MAX; 4]);

    #[inline]
    pub(super) const fn single(byte: u8) -> Self {
        let mut set = Self::NONE;
        set.0[byte as usize / 64] = 1 << (byte % 64);
        set
    }

    /// Empty if `first` is above `last`.
    pub(super) const fn range(first: u8, last: u8) -> Self {
        let mut set = Self::NONE;
        let mut word = first as usize / 64;
        while word <= last as usize / 64 {
            set.0[word] = u64::MAX;
            word += 1;
        }
        set.0[first as usize / 64] &= u64::MAX << (first % 64);
        set.0[last as usize / 64] &= u64::MAX >> (63 - last % 64);
        set
    }

    /// What `%` and this byte stand for: a class, its complement, or the byte itself.
    #[inline]
    pub(super) fn escaped(byte: u8) -> Self {
        let class = match byte.to_ascii_lowercase() {
            b'a' => LETTERS,
            b'c' => CONTROL,
            b'd' => DIGITS,
            b'l' => LOWER,
            b'p' => VISIBLE & !ALPHANUMERIC,
            b's' => SPACE,
            b'u' => UPPER,
            b'w' => ALPHANUMERIC,
            b'x' => HEX,
            b'z' => Self::single(0),
            _ => return Self::single(byte),
        };
        if byte.is_ascii_uppercase() { !class } else { class }
    }

    #[inline]
    pub(super) fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 != 0
    }

    const fn union(self, other: Self) -> Self {
        let (a, b) = (self.0, other.0);
        Self([a[0] | b[0], a[1] | b[1], a[2] | b[2], a[3] | b[3]])
    }
}

impl BitOr for ByteSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.union(other)
    }
}

impl BitAnd for ByteSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        !(!self | !other)
    }
}

impl Not for ByteSet {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0.map(|word| !word))
    }
}
