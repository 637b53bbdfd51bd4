//! A tenant's data. Knows nothing of sockets, threads or Lua.
//!
//! - A [`Slice`] is one shard's part of the keyspace: a segmented table of [`Record`]s for each
//!   database. The [`Router`] says which slice a key belongs to.
//! - A [`Db`] is the view of the slices that one request holds. Every change goes through it and
//!   records its inverse, so that it can be rolled back until it is committed.
//! - Each value type has a module that adds its operations to `Db`. Small collections are packed
//!   into their record's bytes, and large ones are built of chunks that are copied on write.

mod batch;
mod chunk;
mod code;
mod consumer;
mod counted;
mod db;
mod edit;
mod effects;
mod element;
mod events;
mod eviction;
mod expiry;
mod hash;
mod intake;
mod keys;
mod large;
mod list;
mod locate;
mod packed;
mod record;
mod router;
mod run;
mod set;
mod settings;
mod sizes;
mod slice;
mod snapshot;
pub mod stream;
mod string;
mod table;
mod tallied;
#[cfg(test)]
mod testing;
mod undo;
mod usage;
mod value;
mod zset;

pub use batch::{Batch, Placing, Trouble};
pub use code::Code;
pub use consumer::{Consumer, Part, record_bound};
pub use db::{Counts, Db, Pacer, WrongType};
pub use effects::{Effect, Targets};
pub use element::Element;
pub use events::{Event, Events};
pub use eviction::Policy;
pub use hash::{Field, FieldMut, HashMut, HashRef};
pub use intake::Intake;
pub use keys::Ttl;
pub use list::{End, ListMut, ListRef};
pub use record::Record;
pub use router::{Router, SliceSet, slot};
pub use set::{SetMut, SetRef};
pub use settings::Settings;
pub use slice::{DATABASES, DatabaseSize, Slice};
pub use string::StringMut;
pub use undo::{Changed, Garbage, Savepoint};
pub use value::{Kind, Value};
pub use zset::{Cut, Rescored, Scored, ZsetMut, ZsetRef};
