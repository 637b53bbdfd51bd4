//! The replication script cache: the digests of the scripts that every replica is known to have.

use std::collections::{HashSet, VecDeque};

/// In hexadecimal.
pub(crate) type Digest = [u8; 40];

#[derive(Default)]
pub(crate) struct ScriptCache {
    digests: HashSet<Digest>,
    oldest_first: VecDeque<Digest>,
}

impl ScriptCache {
    pub(crate) fn contains(&self, digest: &Digest) -> bool {
        self.digests.contains(digest)
    }

    /// Takes a digest that it lacks.
    pub(crate) fn add(&mut self, digest: Digest, max_entries: usize) {
        self.digests.insert(digest);
        self.oldest_first.push_back(digest);
        for oldest in self.oldest_first.drain(..self.oldest_first.len().saturating_sub(max_entries)) {
            self.digests.remove(&oldest);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.digests.len()
    }
}

/// An encoded `EVALSHA`: what precedes its name, its digest, and what follows that.
pub(crate) fn split_evalsha(command: &[u8]) -> Option<(&[u8], Digest, &[u8])> {
    const NAME_AND_LENGTH: &[u8] = b"$7\r\nevalsha\r\n$40\r\n";
    let (count, rest) = command.split_at(command.iter().position(|&byte| byte == b'\n')? + 1);
    let (name, rest) = rest.split_at_checked(NAME_AND_LENGTH.len())?;
    let (digest, rest) = rest.split_first_chunk().filter(|_| name.eq_ignore_ascii_case(NAME_AND_LENGTH))?;
    Some((count, digest.map(|digit| digit.to_ascii_lowercase()), rest))
}
