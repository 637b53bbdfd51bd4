//! Sorted set commands: their table, and the replies and the removal that they share.

mod algebra;
mod members;
mod pop;
mod range;

use keyspace::{Scored, ZsetMut};

pub(crate) use self::members::{AddOptions, add};
use crate::prelude::*;

pub(crate) fn commands<R: Reply>() -> Vec<Command<R>> {
    [members::commands(), range::commands(), pop::commands(), algebra::commands()]
        .into_iter()
        .flatten()
        .collect()
}

/// How a list of elements is written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Listing {
    Members,
    /// Flat in RESP2, and pairs in RESP3.
    WithScores,
    Flat,
    Pairs,
}

impl Listing {
    #[inline]
    fn start(self, len: usize, out: &mut impl Reply) {
        match self {
            Self::Members | Self::Pairs => out.array(len),
            Self::WithScores => out.pairs(len),
            Self::Flat => out.array(len * 2),
        }
    }

    #[inline]
    fn write(self, (member, score): Scored<'_>, out: &mut impl Reply) {
        match self {
            Self::Members => return out.bulk(member),
            Self::WithScores => out.pair(),
            Self::Flat => {}
            Self::Pairs => out.array(2),
        }
        out.bulk(member);
        out.double(score);
    }
}

/// Runs `remove`, which returns how many members it took, and announces what became of the key.
#[inline]
fn remove_with(
    db: &mut Db,
    key: &[u8],
    event: &'static str,
    remove: impl FnOnce(&mut ZsetMut<'_>) -> usize,
) -> Result<usize, CommandError> {
    let mut zset = db.zset_mut(key)?;
    let removed = remove(&mut zset);
    if removed > 0 {
        let is_emptied = zset.view().is_empty();
        notify_removal(db, key, (Events::ZSET, event), is_emptied);
    }
    Ok(removed)
}
