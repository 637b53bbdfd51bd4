//! The standard libraries, where they differ from stock Lua's.

mod base;
mod bit;
mod buffer;
mod chunks;
mod cjson;
mod cmsgpack;
mod debug;
#[cfg(test)]
mod differential;
mod math;
mod os;
mod string;
mod structs;
mod table;

pub(crate) use base::push_as_string;
pub(crate) use chunks::compile;
pub(crate) use cjson::Settings as JsonSettings;
pub(crate) use math::Random;

use crate::lua::{Frame, Raise, Value};

/// Adds to, or replaces parts of, the library table on top of the stack.
type Open = fn(&mut Frame<'_>) -> Result<(), Raise>;

const LIBRARIES: &[(&str, Open)] = &[
    ("_G", base::open),
    ("_G", chunks::open),
    ("bit", bit::open),
    ("cjson", cjson::open),
    ("cmsgpack", cmsgpack::open),
    ("debug", debug::open),
    ("math", math::open),
    ("os", os::open),
    ("string", string::open),
    ("struct", structs::open),
    ("table", table::open),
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

/// Stores strings in the table on top of the stack.
fn set_texts(frame: &mut Frame<'_>, fields: &[(&str, &str)]) -> Result<(), Raise> {
    fields.iter().try_for_each(|(name, text)| {
        frame.push_bytes(text.as_bytes());
        frame.set_field(-2, name)
    })
}

/// Fails as Lua does if `count` more values are too many for a library function.
#[inline]
fn check_room(frame: &mut Frame<'_>, count: usize, reason: &str) -> Result<(), Raise> {
    if frame.has_room(count) { Ok(()) } else { Err(frame.error(["stack overflow (", reason, ")"].concat())) }
}
