//! The `redis` library, and the conversions between replies and Lua values.

mod call;
mod describe;
mod errors;
mod from_lua;
mod register;
mod to_lua;
mod utilities;

pub(crate) use call::Room;
pub use describe::quoted;
pub(crate) use errors::{error_line, note_error_site};
pub(crate) use from_lua::write_reply;
pub(crate) use register::Registrations;
pub use to_lua::LuaReply;

use crate::lua::{Frame, Raise, natives};

/// The version of Redis that moonshard reports.
pub const REDIS_VERSION: &str = "7.4.0";
const REDIS_VERSION_NUMBER: u32 = 0x07_04_00;

const LOG_LEVELS: [(&str, u32); 4] =
    [("LOG_DEBUG", 0), ("LOG_VERBOSE", 1), ("LOG_NOTICE", 2), ("LOG_WARNING", 3)];
const REPLICATION_TARGETS: [(&str, u32); 5] =
    [("REPL_NONE", 0), ("REPL_AOF", 1), ("REPL_SLAVE", 2), ("REPL_REPLICA", 2), ("REPL_ALL", 3)];

/// Pushes the library that scripts and functions see.
pub(crate) fn push_library(frame: &mut Frame<'_>) -> Result<(), Raise> {
    push_common(frame)?;
    set_numbers(frame, &REPLICATION_TARGETS)?;
    frame.set_functions(natives![
        "call" => call::call,
        "pcall" => call::pcall,
        "acl_check_cmd" => call::acl_check_cmd,
        "error_reply" => utilities::error_reply,
        "status_reply" => utilities::status_reply,
        "replicate_commands" => utilities::replicate_commands,
        "set_repl" => utilities::set_repl,
        "setresp" => utilities::setresp,
        "sha1hex" => utilities::sha1hex,
        // Outside Redis's debugger, which we lack, these two do nothing there either.
        "debug" => |_| Ok(0),
        "breakpoint" => |frame| {
            frame.push_boolean(false);
            Ok(1)
        },
    ])
}

/// Pushes what a library of functions sees while it loads.
pub(crate) fn push_loading_library(frame: &mut Frame<'_>) -> Result<(), Raise> {
    push_common(frame)?;
    frame.set_functions(natives!["register_function" => register::register_function])
}

fn push_common(frame: &mut Frame<'_>) -> Result<(), Raise> {
    frame.push_table(0, 0);
    frame.push_bytes(REDIS_VERSION.as_bytes());
    frame.set_field(-2, "REDIS_VERSION")?;
    set_numbers(frame, &[("REDIS_VERSION_NUM", REDIS_VERSION_NUMBER)])?;
    set_numbers(frame, &LOG_LEVELS)?;
    frame.set_functions(natives!["log" => utilities::log])
}

fn set_numbers(frame: &mut Frame<'_>, numbers: &[(&str, u32)]) -> Result<(), Raise> {
    numbers.iter().try_for_each(|&(name, number)| {
        frame.push_number(number.into());
        frame.set_field(-2, name)
    })
}
