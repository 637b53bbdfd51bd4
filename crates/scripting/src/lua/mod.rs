//! A safe layer over Lua's C code, and the only place in the crate that touches it.
//!
//! - [`State`] owns a Lua state, and lends it to one run at a time.
//! - [`Frame`] is the stack of a running library function, or of the run itself. Its methods are
//!   spread by topic over `frame`, `tables`, `arguments`, `calls`, `inputs`, `meter` and `inspect`.
//! - `interpreter` runs Lua functions. It and the frame reach objects through a `Heap`, whose methods are
//!   spread over `heap`, `region`, `strings` and `layout`.
//! - `sys` and `text` are the two sides' view of each other.
//! - [`Native`] makes a `fn(&mut Frame) -> Result<usize, Raise>` callable from Lua.
//!
//! Invariant: Lua's `longjmp` never crosses a Rust frame that owns anything. Allocation under a library
//! function cannot fail, its calls into Lua are protected, and an error travels as [`Raise`] until the
//! library function has returned.

#![allow(unsafe_code)]

mod arguments;
mod calls;
mod frame;
mod heap;
mod inputs;
mod inspect;
mod interpreter;
mod layout;
mod meter;
mod names;
mod region;
mod state;
mod strings;
mod sys;
mod tables;
mod text;

pub(crate) use arguments::{to_bits, to_integer, to_unsigned, up_to_zero};
pub(crate) use calls::{Native, Raise, natives};
pub(crate) use frame::{Frame, Index, Value};
pub(crate) use inspect::Activation;
pub(crate) use interpreter::Callee;
pub(crate) use layout::grown_len;
pub(crate) use meter::{Collector, steps_for};
pub(crate) use names::Name;
pub(crate) use state::{Anchor, Lifetime, State};
pub(crate) use tables::Cursor;
pub(crate) use text::spell_number;
