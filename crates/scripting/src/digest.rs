//! The SHA-1 that names a script.

use std::fmt;
use std::hash::{Hash, Hasher};

use sha1::{Digest as _, Sha1};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest([u8; 20]);

impl Digest {
    pub fn of(body: &[u8]) -> Self {
        Self(Sha1::digest(body).into())
    }

    /// Hashes `body` in pieces, and calls `pause` with the length of each.
    pub(crate) fn of_pieces<E>(
        body: &[u8],
        mut pause: impl FnMut(usize) -> Result<(), E>,
    ) -> Result<Self, E> {
        let mut hasher = Sha1::new();
        for piece in body.chunks(16 << 10) {
            hasher.update(piece);
            pause(piece.len())?;
        }
        Ok(Self(hasher.finalize().into()))
    }

    /// Reads forty hexadecimal digits, in either case.
    #[inline]
    pub fn from_hex(text: &[u8]) -> Option<Self> {
        // Every EVALSHA comes this way, so there is no branch, and the compiler vectorizes the loops.
        let text: &[u8; 40] = text.try_into().ok()?;
        let valid = text.iter().fold(true, |valid, digit| valid & digit.is_ascii_hexdigit());
        let values = text.map(|digit| (digit & 0xf) + (digit >> 6) * 9);
        valid.then(|| Self(std::array::from_fn(|at| values[2 * at] << 4 | values[2 * at + 1])))
    }

    pub fn hex(&self) -> [u8; 40] {
        let mut text = [0; 40];
        hex::encode_to_slice(self.0, &mut text).expect("two digits a byte");
        text
    }
}

impl Hash for Digest {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from_le_bytes(std::array::from_fn(|at| self.0[at])));
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&String::from_utf8_lossy(&self.hex()))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hex_is_read_in_either_case() {
        let digest = Digest::of(b"return 1");
        assert_eq!(digest.to_string(), "e0e1f9fabfc9d4800c877a703b823ac0578ff8db");
        assert_eq!(Digest::from_hex(&digest.hex()), Some(digest));
        assert_eq!(Digest::from_hex(&digest.hex().to_ascii_uppercase()), Some(digest));
    }

    #[test]
    fn only_forty_hexadecimal_digits_are_a_digest() {
        assert_eq!(Digest::from_hex(&[b'a'; 39]), None);
        for byte in 0..=u8::MAX {
            let mut text = [b'0'; 40];
            text[39] = byte;
            assert_eq!(Digest::from_hex(&text).is_some(), byte.is_ascii_hexdigit());
        }
    }
}
