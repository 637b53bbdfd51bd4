//! The functions of the `string` library that could run long, or that scripts call most.
//!
//! Lua's own `len`, `char` and `dump` stay, as their work is bounded by the stack or by the code.

mod format;
mod search;
mod substitute;

use super::buffer::{push_built, push_checked};
use super::check_room;
use crate::lua::{Callee, Frame, Raise, natives};
use crate::scan::PIECE_BYTES;

pub(super) fn open(frame: &mut Frame) -> Result<(), Raise> {
    frame.set_functions(natives![
        "byte" => byte,
        "find" => search::find,
        "format" => format::format,
        "gmatch" => search::gmatch,
        "gsub" => substitute::gsub,
        "lower" => |frame| convert(frame, u8::to_ascii_lowercase),
        "match" => search::first_match,
        "rep" => rep,
        "reverse" => reverse,
        "sub" => sub,
        "upper" => |frame| convert(frame, u8::to_ascii_uppercase),
    ])?;
    frame.set_shortcuts(&[("byte", Callee::Byte)]);
    frame.push_field(-1, "gmatch");
    frame.set_field(-2, "gfind")
}

/// A position from 1 upwards or from -1 downwards, as one from 1 upwards. Zero is before the start.
#[inline]
fn absolute(position: i64, text: &[u8]) -> usize {
    if position >= 0 {
        position as usize
    } else {
        (text.len() + 1).saturating_sub(position.unsigned_abs() as usize)
    }
}

/// The bytes from position `first` to position `last`, as far as there are any.
#[inline]
fn slice(text: &[u8], first: i64, last: i64) -> &[u8] {
    text.get(absolute(first, text).max(1) - 1..absolute(last, text).min(text.len())).unwrap_or_default()
}

fn sub(frame: &mut Frame) -> Result<usize, Raise> {
    let (text, first) = (frame.check_bytes(1)?, frame.check_integer(2)?);
    let last = frame.optional(3, Frame::check_integer)?.unwrap_or(-1);
    push_checked(frame, slice(text, first, last)).map(|()| 1)
}

fn byte(frame: &mut Frame) -> Result<usize, Raise> {
    let text = frame.check_bytes(1)?;
    let first = frame.optional(2, Frame::check_integer)?.unwrap_or(1);
    let bytes = slice(text, first, frame.optional(3, Frame::check_integer)?.unwrap_or(first));
    check_room(frame, bytes.len(), "string slice too long")?;
    frame.owe(bytes.len());
    bytes.iter().for_each(|&byte| frame.push_number(byte.into()));
    Ok(bytes.len())
}

fn convert(frame: &mut Frame, change: impl Fn(&u8) -> u8) -> Result<usize, Raise> {
    let text = frame.check_bytes(1)?;
    push_built(frame, |frame, out| {
        out.append_with(frame, text, |out, piece| out.extend(piece.iter().map(&change)))
    })?;
    Ok(1)
}

fn reverse(frame: &mut Frame) -> Result<usize, Raise> {
    let text = frame.check_bytes(1)?;
    push_built(frame, |frame, out| {
        for piece in text.rchunks(PIECE_BYTES) {
            out.extend(piece.iter().rev());
            out.settle(frame)?;
        }
        Ok(1)
    })
}

fn rep(frame: &mut Frame) -> Result<usize, Raise> {
    let text = frame.check_bytes(1)?;
    let len = text.len().saturating_mul(frame.check_int(2)?.max(0) as usize);
    frame.check_memory(len)?;
    push_built(frame, |frame, out| {
        out.reserve(len);
        out.append(frame, &text[..text.len().min(len)])?;
        while out.len() < len {
            // What is there repeats, so copy from the same place in the first repetition.
            let start = out.len() % text.len();
            let count = (out.len() - start).min(len - out.len()).min(PIECE_BYTES);
            out.extend_from_within(start..start + count);
            out.settle(frame)?;
        }
        Ok(1)
    })
}
