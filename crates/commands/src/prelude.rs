//! What every command family uses.

pub(crate) use keyspace::{Db, Events};
pub(crate) use resp::Reply;

pub(crate) use crate::endings::{announce_deletion, notify_removal, store_result};
pub(crate) use crate::parse::{is, meaning_of, parse_i64, parse_positive};
pub(crate) use crate::spec::Arity::{AtLeast, Exactly};
pub(crate) use crate::spec::flags::*;
pub(crate) use crate::{CommandError, Elements, Keys};

pub(crate) type Command<R> = crate::Command<crate::Handler<R>>;
pub(crate) type Outcome = Result<(), CommandError>;

/// About as much work as one element of a collection.
pub(crate) const BYTES_PER_STEP: usize = 256;

/// How many elements go into one effect. Each effect repeats some names, so long ones make it take more.
pub(crate) fn batch_len(usual: usize, name_bytes: usize) -> usize {
    usual.max(name_bytes / 16)
}

/// Refuses a value that is too large for the tenant, before it is built.
#[inline]
pub(crate) fn check_size(db: &Db, bytes: usize) -> Outcome {
    if bytes > db.max_value_bytes() { Err(CommandError::TooLarge) } else { Ok(()) }
}

/// What it costs to hash, compare or copy one text, for [`Db::pace`]. A request can name a long one any number of times.
#[inline]
pub(crate) fn steps_for(text: &[u8]) -> usize {
    1 + text.len() / BYTES_PER_STEP
}
