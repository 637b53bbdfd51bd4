//! Writes Lua values as MessagePack, each in its shortest exact form.

use rmp::encode;

use super::VALUE_STEPS;
use crate::libs::buffer::{Buffer, push_built};
use crate::lua::{Cursor, Frame, Index, Raise, Value, to_integer};

/// A table nested deeper is written as nil, which also ends a cycle.
const MAX_DEPTH: u32 = 16;

pub(super) fn pack(frame: &mut Frame) -> Result<usize, Raise> {
    let count = frame.arg_count();
    if count == 0 || !frame.has_room(count as usize) {
        let message = if count == 0 {
            "MessagePack pack needs input."
        } else {
            "Too many arguments for MessagePack pack."
        };
        return Err(frame.arg_error(0, message));
    }
    push_built(frame, |frame, out| {
        for position in 1..=count {
            frame.push_copy(position);
            write_top(frame, out, 0)?;
        }
        Ok(1)
    })
}

#[inline]
fn written<T, E>(result: Result<T, E>) {
    debug_assert!(result.is_ok(), "writing to a vector cannot fail");
}

/// Pops a value and writes it.
fn write_top(frame: &mut Frame, out: &mut Buffer, depth: u32) -> Result<(), Raise> {
    let bytes: &mut Vec<u8> = out;
    match frame.get(-1) {
        Value::String(text) => {
            let Ok(len) = u32::try_from(text.len()) else {
                return Err(frame.error("String too long for MessagePack."));
            };
            written(encode::write_str_len(bytes, len));
            out.append_from_stack(frame, -1, Vec::extend_from_slice)?;
        }
        Value::Number(number) => match (to_integer(number), number as f32) {
            (integer, _) if integer as f64 == number => written(encode::write_sint(bytes, integer)),
            (_, single) if f64::from(single) == number => written(encode::write_f32(bytes, single)),
            _ => written(encode::write_f64(bytes, number)),
        },
        Value::Boolean(boolean) => written(encode::write_bool(bytes, boolean)),
        Value::Table if depth < MAX_DEPTH => write_table(frame, out, depth + 1)?,
        _ => written(encode::write_nil(bytes)),
    }
    frame.pop(1);
    out.settle(frame)?;
    frame.charge(VALUE_STEPS)
}

/// How many entries a table has, and whether their keys are exactly 1 to that number.
fn measure(frame: &mut Frame, table: Index) -> Result<(u32, bool), Raise> {
    if let Some(len) = frame.plain_sequence_len(table) {
        return Ok((len as u32, true));
    }
    let (mut count, mut highest, mut cursor) = (0, 0, Cursor::default());
    while frame.push_next(table, &mut cursor) {
        count += 1;
        highest = highest.max(match frame.get(-2) {
            Value::Number(key) if key >= 1.0 && f64::from(key as u32) == key => key as u32,
            _ => u32::MAX,
        });
        frame.pop(2);
        frame.charge(2)?;
    }
    Ok((count, highest == count))
}

fn write_table(frame: &mut Frame, out: &mut Buffer, depth: u32) -> Result<(), Raise> {
    let table = frame.top();
    let (count, is_array) = measure(frame, table)?;
    if is_array {
        written(encode::write_array_len(&mut **out, count));
        for position in 1..=count {
            frame.push_item(table, position.into());
            write_top(frame, out, depth)?;
        }
    } else {
        written(encode::write_map_len(&mut **out, count));
        let mut cursor = Cursor::default();
        while frame.push_next(table, &mut cursor) {
            frame.push_copy(-2);
            write_top(frame, out, depth)?;
            write_top(frame, out, depth)?;
            frame.pop(1);
        }
    }
    Ok(())
}
