//! The latest bytes of a stream, kept once for all its replicas. Blocks of one size make growing, trimming
//! and finding an offset take constant time.

use std::collections::VecDeque;

pub(crate) const BLOCK_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Backlog {
    /// All but the last are full.
    blocks: VecDeque<Vec<u8>>,
    spare: Vec<u8>,
    start: u64,
    end: u64,
}

impl Backlog {
    pub(crate) fn starting_at(offset: u64) -> Self {
        Self { start: offset, end: offset, ..Self::default() }
    }

    pub(crate) fn start(&self) -> u64 {
        self.start
    }

    #[inline]
    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    #[inline]
    pub(crate) fn push(&mut self, mut bytes: &[u8]) {
        self.end += bytes.len() as u64;
        loop {
            if let Some(last) = self.blocks.back_mut() {
                let (fitting, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - last.len()));
                last.extend_from_slice(fitting);
                bytes = rest;
            }
            if bytes.is_empty() {
                return;
            }
            self.spare.reserve_exact(BLOCK_BYTES);
            self.blocks.push_back(std::mem::take(&mut self.spare));
        }
    }

    /// Some of the bytes from `offset` on, which must not be before the start. Empty only at the end.
    pub(crate) fn from(&self, offset: u64) -> &[u8] {
        let position = (offset - self.start) as usize;
        self.blocks.get(position / BLOCK_BYTES).map_or(&[], |block| &block[position % BLOCK_BYTES..])
    }

    /// Lets go of the whole blocks before `offset`.
    pub(crate) fn trim(&mut self, offset: u64) {
        while self.start + BLOCK_BYTES as u64 <= offset.min(self.end) {
            self.spare = self.blocks.pop_front().unwrap_or_default();
            self.spare.clear();
            self.start += BLOCK_BYTES as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kept_offset_gives_its_own_bytes() {
        let (mut backlog, mut rng) = (Backlog::starting_at(7), fastrand::Rng::with_seed(1));
        let byte_at = |offset: u64| (offset % 251) as u8;
        for _ in 0..60 {
            let (end, length) = (backlog.end(), [0, 1, 1000, BLOCK_BYTES, 150_000][rng.usize(..5)] as u64);
            backlog.push(&(end..end + length).map(byte_at).collect::<Vec<_>>());
            let offset = rng.u64(backlog.start()..=backlog.end());
            backlog.trim(offset);
            let bytes = backlog.from(offset);
            assert!(offset - backlog.start() < BLOCK_BYTES as u64);
            assert_eq!(bytes.is_empty(), offset == backlog.end());
            assert!(bytes.iter().zip(offset..).all(|(&byte, offset)| byte == byte_at(offset)));
        }
    }
}
