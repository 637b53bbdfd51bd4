//! The Redis wire protocol, with no I/O.
//!
//! - [`Requests`] buffers a client's bytes and splits them into commands.
//! - [`Reply`] is the sink that command handlers write to, and [`RespWriter`] the one that yields
//!   RESP2 or RESP3.
//! - [`number`] spells and reads numbers as the protocol does.
//! - [`strict`] reads the lengths in what a server has written.

mod args;
mod grisu;
mod inline;
pub mod number;
mod reply;
mod requests;
pub mod strict;
mod writer;

pub use args::{Args, SpareArgs};
pub use inline::{Quoted, split_words};
pub use reply::{Protocol, Reply};
pub use requests::{Limits, ProtocolError, Requests};
pub use writer::RespWriter;
