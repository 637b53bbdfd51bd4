//! Writes a Lua value as JSON. Nesting uses the Lua stack and not Rust's, since a script sets its limit.

use smallvec::SmallVec;

use super::escapes::{is_plain, write_escaped};
use super::settings::NonFinite;
use super::{ARRAY_MARK, Settings, VALUE_STEPS};
use crate::libs::buffer::{Buffer, push_built};
use crate::lua::{Cursor, Frame, Index, Raise, Value};
use crate::number_format::{NUMBER_STEPS, format_g};
use crate::scan::PIECE_BYTES;

/// A table that is being written.
enum Open {
    Array { done: i64, len: i64 },
    Object(Cursor),
}

pub(super) fn encode(frame: &mut Frame, settings: &Settings) -> Result<usize, Raise> {
    push_built(frame, |frame, out| {
        let mut tables = SmallVec::<[Open; 8]>::new();
        loop {
            // The value to write is on top of the stack, above its key if it has one, and its table.
            let mut is_first = frame.get(-1) == Value::Table;
            if is_first {
                tables.push(open_table(frame, out, settings, tables.len() + 1)?);
            } else {
                write_scalar(frame, out, settings)?;
            }
            out.settle(frame)?;
            frame.charge(VALUE_STEPS)?;
            loop {
                let Some(table) = tables.last_mut() else { return Ok(1) };
                if push_member(frame, out, settings, table, is_first)? {
                    break;
                }
                tables.pop();
                is_first = false;
            }
        }
    })
}

/// Replaces the member just written with the next, and writes what goes before it. After the last,
/// closes the table and returns false.
#[inline]
fn push_member(
    frame: &mut Frame,
    out: &mut Buffer,
    settings: &Settings,
    table: &mut Open,
    is_first: bool,
) -> Result<bool, Raise> {
    if !is_first {
        frame.pop(if let Open::Array { .. } = table { 1 } else { 2 });
    }
    let closer = match table {
        Open::Array { done, len } if *done < *len => {
            *done += 1;
            frame.push_item(-1, *done);
            None
        }
        Open::Array { .. } => Some(b']'),
        Open::Object(cursor) => (!frame.push_next(-1, cursor)).then_some(b'}'),
    };
    if let Some(closer) = closer {
        out.push(closer);
        return Ok(false);
    }
    if !is_first {
        out.push(b',');
    }
    if let Open::Object(_) = table {
        out.push(b'"');
        match frame.get(-2) {
            Value::String(_) => write_text(frame, out, -2)?,
            Value::Number(key) => write_number(frame, out, settings, key)?,
            _ => return Err(refuse(frame, -2, "table key must be a number or string")),
        }
        out.extend_from_slice(b"\":");
    }
    Ok(true)
}

#[inline]
fn open_table(frame: &mut Frame, out: &mut Buffer, settings: &Settings, depth: usize) -> Result<Open, Raise> {
    if depth > settings.encode_depth as usize || !frame.has_room(3) {
        return Err(frame.error(format!("Cannot serialise, excessive nesting ({depth})")));
    }
    let len =
        if is_marked_as_array(frame)? { Some(frame.raw_len(-1) as i64) } else { array_len(frame, settings)? };
    out.push(if len.is_some() { b'[' } else { b'{' });
    Ok(len.map_or(Open::Object(Cursor::default()), |len| Open::Array { done: 0, len }))
}

#[inline]
fn is_marked_as_array(frame: &mut Frame) -> Result<bool, Raise> {
    if !frame.push_metatable(-1) {
        return Ok(false);
    }
    frame.push_bytes(ARRAY_MARK.as_bytes());
    frame.index(-2)?;
    let is_marked = frame.is_true(-1);
    frame.pop(2);
    Ok(is_marked)
}

/// The highest key of the table on top of the stack, if it has keys and all are positive integers.
#[inline]
fn array_len(frame: &mut Frame, settings: &Settings) -> Result<Option<i64>, Raise> {
    if let Some(len) = frame.plain_sequence_len(-1) {
        return Ok((len > 0).then_some(len as i64));
    }
    let (mut count, mut highest, mut cursor) = (0_i64, 0_i64, Cursor::default());
    while frame.push_next(-1, &mut cursor) {
        let key = if let Value::Number(key) = frame.get(-2) { key } else { 0.0 };
        frame.pop(2);
        if key >= 1.0 && f64::from(key as i32) == key {
            highest = highest.max(key as i64);
        } else if key >= 1.0 && key.floor() == key {
            // Redis's length overflows here, so that a table keyed by timestamps is an object.
            highest = 0;
        } else {
            return Ok(None);
        }
        count += 1;
        frame.charge(2)?;
    }
    let ratio = i64::from(settings.sparse_ratio);
    let is_sparse = ratio > 0 && highest > count * ratio && highest > settings.sparse_safe_len.into();
    if is_sparse && !settings.sparse_becomes_object {
        return Err(refuse(frame, -1, "excessively sparse array"));
    }
    Ok((highest > 0 && !is_sparse).then_some(highest))
}

#[inline]
fn write_scalar(frame: &mut Frame, out: &mut Buffer, settings: &Settings) -> Result<(), Raise> {
    match frame.get(-1) {
        Value::String(_) => {
            out.push(b'"');
            write_text(frame, out, -1)?;
            out.push(b'"');
        }
        Value::Number(number) => write_number(frame, out, settings, number)?,
        Value::Boolean(true) => out.extend_from_slice(b"true"),
        Value::Boolean(false) => out.extend_from_slice(b"false"),
        Value::Nil | Value::Null => out.extend_from_slice(b"null"),
        _ => return Err(refuse(frame, -1, "type not supported")),
    }
    Ok(())
}

fn write_number(frame: &mut Frame, out: &mut Buffer, settings: &Settings, number: f64) -> Result<(), Raise> {
    frame.owe(NUMBER_STEPS);
    match settings.non_finite {
        NonFinite::Refused if !number.is_finite() => {
            return Err(frame.error("Cannot serialise number: must not be NaN or Inf"));
        }
        NonFinite::Null if !number.is_finite() => out.extend_from_slice(b"null"),
        _ if number.is_nan() => out.extend_from_slice(b"nan"),
        _ => out.extend_from_slice(&format_g(number, settings.precision as usize)),
    }
    Ok(())
}

/// Writes the string at `index`, without quotes.
#[inline(always)]
fn write_text(frame: &mut Frame, out: &mut Buffer, index: Index) -> Result<(), Raise> {
    match frame.get(index) {
        Value::String(text) if text.len() <= PIECE_BYTES && is_plain(text) => out.extend_from_slice(text),
        _ => out.append_from_stack(frame, index, write_escaped)?,
    }
    Ok(())
}

#[cold]
fn refuse(frame: &mut Frame, index: Index, reason: &str) -> Raise {
    let type_name = frame.type_name(index);
    frame.error(format!("Cannot serialise {type_name}: {reason}"))
}
