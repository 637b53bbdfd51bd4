//! Finds a key's slice and hash, and remembers them for the last key.
//!
//! Routing and then each command of a script mostly name the same key, and comparing it costs far less
//! than hashing it twice.

use std::cell::RefCell;

use crate::counted::is_same;
use crate::router::Router;
use crate::table::KeyHash;

const MAX_REMEMBERED_BYTES: usize = 256;

struct Last {
    key: [u8; MAX_REMEMBERED_BYTES],
    /// More than there is room for, if no key is remembered.
    len: usize,
    location: (usize, KeyHash),
}

pub(crate) struct Locator(RefCell<Last>);

impl Default for Locator {
    fn default() -> Self {
        let location = (0, KeyHash::of(b""));
        Self(RefCell::new(Last { key: [0; MAX_REMEMBERED_BYTES], len: usize::MAX, location }))
    }
}

impl Locator {
    /// `router` must be the same on every call.
    #[inline]
    pub(crate) fn locate(&self, router: Router, key: &[u8]) -> (usize, KeyHash) {
        let last = &mut *self.0.borrow_mut();
        if !last.key.get(..last.len).is_some_and(|known| is_same(known, key)) {
            last.replace(router, key);
        }
        last.location
    }

    /// Precedes a change of router.
    pub(crate) fn forget(&mut self) {
        self.0.get_mut().len = usize::MAX;
    }
}

impl Last {
    #[inline(never)]
    fn replace(&mut self, router: Router, key: &[u8]) {
        (self.len, self.location) = (key.len(), (router.slice_of(key), KeyHash::of(key)));
        if let Some(room) = self.key.get_mut(..key.len()) {
            room.copy_from_slice(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_tells_keys_apart() {
        let (locator, router) = (Locator::default(), Router::new(64, 3));
        for len in (0..40).chain(MAX_REMEMBERED_BYTES - 1..MAX_REMEMBERED_BYTES + 2) {
            let mut key = vec![b'k'; len];
            for at in 0..=len {
                for _ in 0..2 {
                    let (slice, hash) = locator.locate(router, &key);
                    assert_eq!(
                        (slice, hash.position()),
                        (router.slice_of(&key), KeyHash::of(&key).position())
                    );
                }
                key.iter_mut().skip(at).take(1).for_each(|byte| *byte = b'x');
            }
        }
    }
}
