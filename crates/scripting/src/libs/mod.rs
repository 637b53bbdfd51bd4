//! The standard libraries, where they differ from stock Lua's.

mod base;
mod chunks;
mod debug;
mod math;
mod os;

pub(crate) use base::push_as_string;
pub(crate) use chunks::compile;
pub(crate) use math::Random;

use crate::lua::{Frame, Raise, Value};

/// Adds to, or replaces parts of, the library table on top of the stack.
type Open = fn(&mut Frame<'_>) -> Result<(), Raise>;

const LIBRARIES: &[(&str, Open)] = &[
    ("_G", base::open),
    ("_G", chunks::open),
    ("debug", debug::open),
    ("math", math::open),
    ("os", os::open),
];

/// Puts the libraries into the globals, which are on top of the stack and still writable.
pub(crate) fn open(frame: &mut Frame<'_>) -> Result<(), Raise> {
    for &(name, open) in LIBRARIES {
        if frame.push_field(-1, name) == Value::Nil {
            frame.pop(1);
            frame.push_table(0, 0);
        }
        open(frame)?;
        frame.set_field(-2, name)?;
    }
    Ok(())
}
