//! The functions of the `table` library that walk a table, and so must count their work.

mod sort;

use super::buffer::push_built;
use crate::lua::{Cursor, Frame, Index, Raise, Value, natives};

/// The table is the first argument of every function.
const TABLE: Index = 1;

/// What moving or visiting one item costs.
const ITEM_STEPS: usize = 4;

pub(super) fn open(frame: &mut Frame) -> Result<(), Raise> {
    frame.set_functions(natives![
        "concat" => concat,
        "foreach" => for_each,
        "foreachi" => for_each_item,
        "insert" => insert,
        "maxn" => highest_key,
        "remove" => remove,
        "sort" => sort::sort,
    ])
}

#[inline]
fn checked_len(frame: &mut Frame) -> Result<i64, Raise> {
    frame.check_table(TABLE)?;
    Ok(frame.raw_len(TABLE) as i64)
}

#[inline(always)]
fn copy_item(frame: &mut Frame, from: i64, to: i64) -> Result<(), Raise> {
    frame.push_item(TABLE, from);
    frame.set_item(TABLE, to)?;
    frame.charge(ITEM_STEPS)
}

fn insert(frame: &mut Frame) -> Result<usize, Raise> {
    let end = checked_len(frame)? + 1;
    let position = match frame.arg_count() {
        2 => end,
        3 => frame.check_int(2)?.into(),
        _ => return Err(frame.error("wrong number of arguments to 'insert'")),
    };
    for from in (position..end).rev() {
        copy_item(frame, from, from + 1)?;
    }
    frame.push_copy(frame.arg_count());
    frame.set_item(TABLE, position).map(|()| 0)
}

fn remove(frame: &mut Frame) -> Result<usize, Raise> {
    let len = checked_len(frame)?;
    let position = frame.optional(2, Frame::check_int)?.map_or(len, i64::from);
    if !(1..=len).contains(&position) {
        return Ok(0);
    }
    frame.push_item(TABLE, position);
    for to in position..len {
        copy_item(frame, to + 1, to)?;
    }
    frame.push_nil();
    frame.set_item(TABLE, len).map(|()| 1)
}

fn concat(frame: &mut Frame) -> Result<usize, Raise> {
    let separator = frame.optional(2, Frame::check_bytes)?.unwrap_or_default();
    let len = checked_len(frame)?;
    let first = frame.optional(3, Frame::check_int)?.map_or(1, i64::from);
    let last = frame.optional(4, Frame::check_int)?.map_or(len, i64::from);
    push_built(frame, |frame, out| {
        for position in first..last + 1 {
            frame.push_item(TABLE, position);
            if !out.append_top(frame)? {
                let type_name = frame.type_name(-1);
                return Err(frame.error(format!(
                    "invalid value ({type_name}) at index {position} in table for 'concat'"
                )));
            }
            frame.pop(1);
            if position < last {
                out.append(frame, separator)?;
            }
            frame.charge(ITEM_STEPS)?;
        }
        Ok(1)
    })
}

fn highest_key(frame: &mut Frame) -> Result<usize, Raise> {
    frame.check_table(TABLE)?;
    let (mut highest, mut cursor) = (0.0, Cursor::default());
    while frame.push_next(TABLE, &mut cursor) {
        if let Value::Number(key) = frame.get(-2)
            && key > highest
        {
            highest = key;
        }
        frame.pop(2);
        frame.charge(ITEM_STEPS)?;
    }
    frame.push_number(highest);
    Ok(1)
}

/// Calls the second argument with each key and value that `push_entry` gives, until it returns something.
fn visit(frame: &mut Frame, mut push_entry: impl FnMut(&mut Frame) -> bool) -> Result<usize, Raise> {
    frame.check_function(2)?;
    loop {
        frame.push_copy(2);
        if !push_entry(frame) {
            return Ok(0);
        }
        frame.call(2, 1)?;
        if frame.get(-1) != Value::Nil {
            return Ok(1);
        }
        frame.pop(1);
        frame.charge(ITEM_STEPS)?;
    }
}

fn for_each(frame: &mut Frame) -> Result<usize, Raise> {
    frame.check_table(TABLE)?;
    let mut cursor = Cursor::default();
    visit(frame, |frame| frame.push_next(TABLE, &mut cursor))
}

fn for_each_item(frame: &mut Frame) -> Result<usize, Raise> {
    let mut positions = 1..=checked_len(frame)?;
    visit(frame, |frame| {
        let Some(position) = positions.next() else { return false };
        frame.push_number(position as f64);
        frame.push_item(TABLE, position);
        true
    })
}
