//! Sandboxed Lua 5.1 with the scripting API of Redis.
//!
//! A [`Vm`] is one Lua state. It runs a [`Script`], or a function of a [`Library`], for a [`Host`],
//! which carries out commands and decides when the run must give way or stop.
//!
//! - `lua` is the safe layer over Lua's C code, which `build.rs` compiles with the guards in `lua/`.
//! - `libs` holds the standard libraries as scripts see them, and `redis` the `redis` library.
//! - `sandbox` puts them into read-only globals.

mod cache;
mod digest;
mod failure;
mod flags;
mod host;
mod library;
mod libs;
mod lua;
mod number_format;
mod pattern;
mod redis;
mod registry;
mod sandbox;
mod scan;
mod script;
mod session;
mod vm;

pub use digest::Digest;
pub use failure::{Failure, Limit};
pub use flags::ScriptFlags;
pub use host::{CallError, Detached, Host, Stop};
pub use library::{Function, Library};
pub use redis::{LuaReply, REDIS_VERSION, quoted};
pub use registry::{
    Admission, Ending, Functions, Loaded, MAX_NAME_LETTERS, Registered, Registry, Usage, UsageTotals,
    plain_name,
};
pub use script::Script;
pub use vm::{Options, Program, STACK_BYTES, Vm};
