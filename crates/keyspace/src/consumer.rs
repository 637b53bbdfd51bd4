//! What a tenant's commits are handed to: its journal, or its replication stream.

use std::task::{Context, Poll};

use crate::effects::Effect;

/// Some of a commit's effects, and the `EVAL` or `EVALSHA` that repeats them, if there is one.
pub struct Part<'a> {
    pub call: Option<Effect<'a>>,
    pub effects: Vec<Effect<'a>>,
}

/// Receives one record for each commit, in the tenant's one order of commits. An offset counts the bytes
/// of records. No method may wait for a disk or a peer, since they are called on shard threads.
pub trait Consumer: Send + Sync {
    /// Promises room for at least `bytes` of records, and says for how many. An error is the line to refuse
    /// the request with.
    fn poll_lease(&self, bytes: usize, context: &Context<'_>) -> Poll<Result<usize, String>>;

    /// Takes back the unused part of a lease.
    fn end_lease(&self, bytes: usize);

    /// Adds one commit's record to `records`, in no more than [`record_bound`] bytes.
    fn encode(&self, effects: &mut dyn Iterator<Item = Effect<'_>>, records: &mut Vec<u8>);

    /// Like [`Self::encode`], for a commit of which some parts may be sent as the scripts that made them.
    fn encode_parts(&self, parts: Vec<Part<'_>>, records: &mut Vec<u8>) {
        self.encode(&mut parts.into_iter().flat_map(|part| part.effects), records);
    }

    /// Takes whole records, whose writer still holds every slice that they touch.
    fn append(&self, records: &[u8]);

    /// Where the records appended so far end.
    fn offset(&self) -> u64;

    /// Hears that a snapshot for new readers begins here. Gives the offset, and the database selected there.
    fn begin_copy(&self) -> (u64, u8) {
        (self.offset(), 0)
    }

    /// Ready once clients may be shown the commits up to `offset`. `attempt` counts this wait's earlier polls.
    fn poll_safe(&self, offset: u64, attempt: u32, context: &Context<'_>) -> Poll<()>;
}

/// The most that a record may take, with its frame and a change of database before every command.
#[inline]
pub fn record_bound(commands: usize, command_bytes: usize) -> usize {
    const FRAME_BYTES: usize = 32;
    const SELECT_BYTES: usize = 24;
    FRAME_BYTES + commands * SELECT_BYTES + command_bytes
}
