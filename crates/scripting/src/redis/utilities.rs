//! The functions of the `redis` library that run no command.

use resp::Protocol;

use super::errors::{push_wrapped, raise, raise_from_host};
use crate::Digest;
use crate::lua::{Frame, Name, Raise, Value, to_integer, up_to_zero};

/// The most of one message that reaches the log.
const MAX_LOG_BYTES: usize = 4096;
const LOG_STEPS: usize = 2048;

pub(super) fn error_reply(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let Some(given) = sole_string(frame) else { return Ok(1) };
    let given = up_to_zero(given);
    let given = given.strip_prefix(b"-").unwrap_or(given);
    // A single word is a message, and otherwise the first word is the code.
    let (code, mut message) =
        memchr::memchr(b' ', given).map_or((&b"ERR "[..], given), |space| given.split_at(space + 1));
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = message {
        message = rest;
    }
    frame.owe(given.len());
    push_wrapped(frame, Name::Err, &[code, message].concat());
    Ok(1)
}

pub(super) fn status_reply(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    if sole_string(frame).is_some() {
        frame.push_copy(1);
        frame.wrap(Name::Ok);
    }
    Ok(1)
}

/// The only argument, if it is a string. Otherwise pushes an error table.
fn sole_string<'a>(frame: &mut Frame<'a>) -> Option<&'a [u8]> {
    if let (1, Value::String(text)) = (frame.arg_count(), frame.arg(1)) {
        return Some(text);
    }
    push_wrapped(frame, Name::Err, b"ERR wrong number or type of arguments");
    None
}

/// The only argument as an integer, or zero if it is no number.
fn sole_integer(frame: &mut Frame<'_>, function: &str) -> Result<i64, Raise> {
    if frame.arg_count() != 1 {
        return Err(raise(frame, &format!("redis.{function}() requires one argument.")));
    }
    Ok(frame.number_at(1).map_or(0, to_integer))
}

pub(super) fn setresp(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    frame.session().protocol = match sole_integer(frame, "setresp")? {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(raise(frame, "RESP version must be 2 or 3.")),
    };
    Ok(0)
}

pub(super) fn set_repl(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let flags @ 0..=3 = sole_integer(frame, "set_repl")? else {
        let message = "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.";
        return Err(raise(frame, message));
    };
    frame.host().set_repl(flags as u8).map_err(|error| raise_from_host(frame, error))?;
    Ok(0)
}

pub(super) fn replicate_commands(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let is_on = frame.host().replicate_commands();
    frame.push_boolean(is_on);
    Ok(1)
}

pub(super) fn sha1hex(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    if frame.arg_count() != 1 {
        return Err(raise(frame, "wrong number of arguments"));
    }
    let text = frame.arg_bytes(1).unwrap_or_default();
    let digest = Digest::of_pieces(text, |bytes| frame.charge(64 + bytes))?;
    frame.push_bytes(&digest.hex());
    Ok(1)
}

pub(super) fn log(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    if frame.arg_count() < 2 {
        return Err(raise(frame, "redis.log() requires two arguments or more."));
    }
    let level = match frame.number_at(1).map(to_integer) {
        Some(level @ 0..=3) => level as u8,
        Some(_) => return Err(raise(frame, "Invalid log level.")),
        None => return Err(raise(frame, "First argument must be a number (log level).")),
    };
    let mut message = Vec::new();
    for position in 2..=frame.arg_count() {
        let Some(text) = frame.arg_bytes(position) else { continue };
        let separator = (position > 2).then_some(&b' ');
        message.extend(separator.into_iter().chain(text).take(MAX_LOG_BYTES - message.len()));
    }
    frame.host().log(level, &message);
    frame.charge(LOG_STEPS).map(|()| 0)
}
