//! What every command family uses.

pub(crate) use keyspace::{Db, Events};
pub(crate) use resp::Reply;

pub(crate) use crate::parse::{is, parse_i64};
pub(crate) use crate::spec::Arity::{AtLeast, Exactly};
pub(crate) use crate::spec::flags::*;
pub(crate) use crate::{CommandError, Elements, Keys};

pub(crate) type Command<R> = crate::Command<crate::Handler<R>>;
pub(crate) type Outcome = Result<(), CommandError>;
