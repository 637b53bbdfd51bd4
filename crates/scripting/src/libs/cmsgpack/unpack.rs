//! Reads MessagePack into Lua values, without recursion.
//!
//! Tables grow entry by entry, nil entries included. Their layout decides what `#` and `pairs` give,
//! and a declared length proves nothing.

use rmp::Marker;
use smallvec::SmallVec;

use super::VALUE_STEPS;
use crate::libs::buffer::push_checked;
use crate::libs::check_room;
use crate::lua::{Frame, Raise};

/// Returns up to `limit` values from `offset` on, after the offset of the next one or -1. If both
/// are zero, returns all values and no offset.
pub(super) fn unpack(frame: &mut Frame, limit: i32, offset: i32) -> Result<usize, Raise> {
    let input = frame.check_bytes(1)?;
    let len = input.len();
    if offset < 0 || limit < 0 {
        // Redis gives the input's length as the limit.
        return Err(
            frame.error(format!("Invalid request to unpack with offset of {offset} and limit of {len}."))
        );
    }
    let Some(rest) = input.get(offset as usize..) else {
        return Err(frame.error(format!("Start offset {offset} greater than input length {len}.")));
    };
    let wants_all = limit == 0 && offset == 0;
    let mut reader = Reader { rest };
    let mut count = 0;
    while !reader.rest.is_empty() && (wants_all || count < limit) {
        reader.push_value(frame)?;
        count += 1;
    }
    if !wants_all {
        frame.push_number(if reader.rest.is_empty() { -1.0 } else { (len - reader.rest.len()) as f64 });
        count += 1;
        frame.insert(-count);
    }
    Ok(count as usize)
}

/// A table that is being filled. A map's keys and values each count as one part.
struct Open {
    is_array: bool,
    parts: u64,
    done: u64,
}

struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    fn take(&mut self, frame: &mut Frame, len: usize) -> Result<&'a [u8], Raise> {
        self.rest.split_off(..len).ok_or_else(|| frame.error("Missing bytes in input."))
    }

    #[inline]
    fn unsigned(&mut self, frame: &mut Frame, len: usize) -> Result<u64, Raise> {
        Ok(self.take(frame, len)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn push_value(&mut self, frame: &mut Frame) -> Result<(), Raise> {
        let mut tables = SmallVec::<[Open; 8]>::new();
        loop {
            frame.charge(VALUE_STEPS)?;
            match self.push_start(frame)? {
                Some(table) if table.parts > 0 => tables.push(table),
                // A whole value goes into its table, which may complete that in turn.
                _ => loop {
                    let Some(table) = tables.last_mut() else { return Ok(()) };
                    table.done += 1;
                    if table.is_array || table.done % 2 == 0 {
                        frame.raw_set(-3)?;
                    }
                    if table.done < table.parts {
                        break;
                    }
                    tables.pop();
                },
            }
            if let Some(Open { is_array: true, done, .. }) = tables.last() {
                frame.push_number((done + 1) as f64);
            }
        }
    }

    /// Pushes a scalar, or an empty table whose contents follow.
    #[inline]
    fn push_start(&mut self, frame: &mut Frame) -> Result<Option<Open>, Raise> {
        let byte = self.take(frame, 1)?[0];
        check_room(frame, 1, "too many return values at once; use unpack_one or unpack_limit instead.")?;
        let marker = Marker::from_u8(byte);
        // The number that the marker holds, or that follows it.
        let number = match marker {
            Marker::FixPos(n) | Marker::FixStr(n) | Marker::FixArray(n) | Marker::FixMap(n) => n.into(),
            Marker::U8 | Marker::I8 | Marker::Str8 => self.unsigned(frame, 1)?,
            Marker::U16 | Marker::I16 | Marker::Str16 | Marker::Array16 | Marker::Map16 => {
                self.unsigned(frame, 2)?
            }
            Marker::U32 | Marker::I32 | Marker::F32 | Marker::Str32 | Marker::Array32 | Marker::Map32 => {
                self.unsigned(frame, 4)?
            }
            Marker::U64 | Marker::I64 | Marker::F64 => self.unsigned(frame, 8)?,
            _ => 0,
        };
        match marker {
            Marker::Null => frame.push_nil(),
            Marker::False | Marker::True => frame.push_boolean(marker == Marker::True),
            Marker::FixNeg(negative) => frame.push_number(negative.into()),
            Marker::I8 => frame.push_number((number as i8).into()),
            Marker::I16 => frame.push_number((number as i16).into()),
            Marker::I32 => frame.push_number((number as i32).into()),
            // Redis reads the widest unsigned integers as signed.
            Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 | Marker::I64 => {
                frame.push_number(number as i64 as f64);
            }
            Marker::F32 => frame.push_number(f32::from_bits(number as u32).into()),
            Marker::F64 => frame.push_number(f64::from_bits(number)),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                let text = self.take(frame, number as usize)?;
                push_checked(frame, text)?;
            }
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
                frame.push_table(0, 0);
                check_room(frame, 1, "in function mp_decode_to_lua_array")?;
                return Ok(Some(Open { is_array: true, parts: number, done: 0 }));
            }
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
                frame.push_table(0, 0);
                return Ok(Some(Open { is_array: false, parts: 2 * number, done: 0 }));
            }
            _ => return Err(frame.error("Bad data format in input.")),
        }
        Ok(None)
    }
}
