//! Lists of a command's words, which borrow from wherever the words lie.

use std::mem;

use smallvec::SmallVec;

/// A command's name and arguments.
pub type Args<'a> = SmallVec<[&'a [u8]; 16]>;

/// Room for more words than this is given back after use.
const MAX_KEPT_WORDS: usize = 1024;

/// Room for the words of one command after another. Filling it takes half as long as filling [`Args`].
#[derive(Default)]
pub struct SpareArgs(Vec<&'static [u8]>);

impl SpareArgs {
    /// An empty list.
    #[inline]
    pub fn take<'a>(&mut self) -> Vec<&'a [u8]> {
        mem::take(&mut self.0)
    }

    #[inline]
    pub fn put_back(&mut self, mut args: Vec<&[u8]>) {
        if args.capacity() <= MAX_KEPT_WORDS {
            args.clear();
            // Collecting keeps the allocation, and only changes the lifetime.
            self.0 = args.into_iter().map(|_| &[][..]).collect();
        }
    }
}
