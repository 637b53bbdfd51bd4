//! Finds a key's slice and hash, and remembers them for the last key.
//!
//! Routing and then each command of a script mostly name the same key, and comparing it costs far less
//! than hashing it twice.

use std::cell::Cell;

use crate::router::Router;
use crate::table::KeyHash;

/// A whole key of 8 to 32 bytes: its length, and four words that overlap as needed.
type Words = (usize, [u64; 4]);

#[derive(Default)]
pub(crate) struct Locator(Cell<Option<(Words, usize, KeyHash)>>);

#[inline]
fn words(key: &[u8]) -> Option<Words> {
    let last = key.len().checked_sub(8).filter(|&last| last <= 24)?;
    let word = |at: usize| u64::from_ne_bytes(key[at.min(last)..][..8].try_into().expect("8 bytes"));
    Some((key.len(), [word(0), word(8), word(16), word(24)]))
}

impl Locator {
    /// `router` must be the same on every call.
    #[inline]
    pub(crate) fn locate(&self, router: Router, key: &[u8]) -> (usize, KeyHash) {
        let words = words(key);
        match (self.0.get(), words) {
            (Some(((len, known), slice, hash)), Some((key_len, words)))
                if len == key_len && (0..4).fold(0, |bits, at| bits | known[at] ^ words[at]) == 0 =>
            {
                (slice, hash)
            }
            _ => self.compute(router, key, words),
        }
    }

    fn compute(&self, router: Router, key: &[u8], words: Option<Words>) -> (usize, KeyHash) {
        let (slice, hash) = (router.slice_of(key), KeyHash::of(key));
        self.0.set(words.map(|words| (words, slice, hash)));
        (slice, hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_tells_keys_apart() {
        for len in 8..=32 {
            let key = vec![b'k'; len];
            for at in 0..len {
                let mut other = key.clone();
                other[at] = b'x';
                assert_ne!(words(&key), words(&other));
            }
        }
        assert_ne!(words(&[0; 8]), words(&[0; 9]));
        assert_eq!((words(&[0; 7]), words(&[0; 33])), (None, None));
    }
}
