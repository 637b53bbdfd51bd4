//! The scripts and libraries that one Lua state has compiled.

use hashbrown::HashMap;

use crate::Digest;
use crate::lua::Anchor;

/// A script's function, or the sequence of a library's. Lua's registry has it as `f_<digest>`.
pub(crate) struct Compiled {
    pub anchor: Anchor,
    /// About how much of the heap it takes.
    pub bytes: usize,
    pub is_stateful: bool,
}

pub(crate) struct Cache {
    entries: HashMap<Digest, Compiled, ahash::RandomState>,
    bytes: usize,
}

impl Cache {
    pub(crate) fn new(sandbox_bytes: usize) -> Self {
        Self { entries: HashMap::default(), bytes: sandbox_bytes }
    }

    /// How much of the heap is code, the sandbox's included.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(crate) fn get(&self, digest: Digest) -> Option<&Compiled> {
        self.entries.get(&digest)
    }

    pub(crate) fn insert(&mut self, digest: Digest, compiled: Compiled) {
        self.bytes += compiled.bytes;
        self.entries.insert(digest, compiled);
    }

    pub(crate) fn remove(&mut self, digest: Digest) -> Option<Compiled> {
        self.entries.remove(&digest).inspect(|compiled| self.bytes -= compiled.bytes)
    }
}
