//! The data commands. Knows nothing of sockets, threads or Lua.
//!
//! A command is one [`Command`] row in its family's file. Its handler is generic over the reply
//! sink, so the same code serves the wire and `redis.call`. A handler fails before it writes or
//! replies, and changes data only through [`keyspace::Db`].

mod bits;
mod block;
mod catalog;
mod decimal;
mod endings;
mod error;
mod generic;
mod geo;
pub mod glob;
mod hashes;
mod hyperloglog;
mod lists;
pub mod parse;
mod prelude;
mod sample;
mod scan;
mod sets;
mod spec;
mod streams;
mod strings;
mod vectorized;
mod zsets;

pub use block::Block;
pub use catalog::{Catalog, Unmatched};
pub use endings::announce_deletion;
pub use error::{CommandError, printable};
use keyspace::Db;
use resp::Reply;
pub use spec::{Arity, Command, Elements, Flags, Group, Keys, Spec, flags};

/// Runs one data command. Dispatch has checked arity and access, and holds every key's slice.
pub type Handler<R> = fn(&mut Db, &[&[u8]], &mut R) -> Result<(), CommandError>;

/// Every data command, in the same order for every sink.
pub fn all<R: Reply>() -> Vec<Command<Handler<R>>> {
    let mut all = Vec::new();
    let mut add = |group: Group, family: Vec<Command<Handler<R>>>| all.extend(group.of(family));
    add(Group::String, strings::commands());
    add(Group::Bitmap, bits::commands());
    add(Group::HyperLogLog, hyperloglog::commands());
    add(Group::Hash, hashes::commands());
    add(Group::Set, sets::commands());
    add(Group::List, lists::commands());
    add(Group::SortedSet, zsets::commands());
    add(Group::Stream, streams::commands());
    add(Group::Geo, geo::commands());
    add(Group::Keyspace, generic::commands());
    add(Group::Server, generic::server_commands());
    all
}
