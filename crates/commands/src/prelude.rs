//! What every command family uses.

pub(crate) use keyspace::{Db, Events};
pub(crate) use resp::Reply;

pub(crate) use crate::parse::{is, parse_i64};
pub(crate) use crate::spec::Arity::{AtLeast, Exactly};
pub(crate) use crate::spec::flags::*;
pub(crate) use crate::{CommandError, Elements, Keys};

pub(crate) type Command<R> = crate::Command<crate::Handler<R>>;
pub(crate) type Outcome = Result<(), CommandError>;

/// How many elements go into one effect. Each effect repeats some names, so long ones make it take more.
pub(crate) fn batch_len(usual: usize, name_bytes: usize) -> usize {
    usual.max(name_bytes / 16)
}
