//! The ways in which a run ends without a reply.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// An ordinary error: the finished line, code first.
    Error(Vec<u8>),
    Limit(Limit),
    /// The host asked for it, and knows why.
    Stopped,
}

impl Failure {
    /// An ordinary error with the code `ERR`, whose text is these parts.
    pub(crate) fn error(parts: &[&[u8]]) -> Self {
        Self::Error([&[&b"ERR "[..]], parts].concat().concat())
    }
}

/// A bound that a script cannot catch. It displays as the whole error line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("ERR Script killed: it exceeded its memory limit (lua-memory)")]
    Memory,
    #[error("ERR Script killed: a pattern is too complex, and exceeded the depth limit of a match")]
    PatternDepth,
    /// In Redis's words, which it puts at the bottom of the reply.
    #[error("ERR reached lua stack limit")]
    ReplyDepth,
    #[error("ERR Script killed: the size of its reply exceeded its memory limit (lua-memory)")]
    ReplySize,
}

pub(crate) const MAX_REPLY_DEPTH: usize = 1000;
