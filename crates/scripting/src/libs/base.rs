//! The base functions that need a guard, that Redis changes, or that scripts call most.

use crate::lua::{Callee, Collector, Frame, Index, Name, Raise, Value, natives, up_to_zero};

/// These reach the host, run code unobserved, or change what outlives a run.
const REMOVED: [&str; 6] = ["dofile", "loadfile", "print", "newproxy", "getfenv", "setfenv"];

pub(super) fn open(frame: &mut Frame<'_>) -> Result<(), Raise> {
    for name in REMOVED {
        frame.push_nil();
        frame.set_field(-2, name)?;
    }
    frame.set_functions(natives![
        "collectgarbage" => collectgarbage,
        "gcinfo" => gcinfo,
        "pcall" => pcall,
        "tonumber" => tonumber,
        "tostring" => tostring,
        "type" => type_of,
        "unpack" => unpack,
    ])?;
    frame.set_shortcuts(&[("tonumber", Callee::ToNumber), ("type", Callee::Type)]);
    Ok(())
}

fn collectgarbage(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    const OPTIONS: [&str; 7] = ["collect", "count", "step", "stop", "restart", "setpause", "setstepmul"];
    let option = frame.optional(1, |frame, position| frame.check_option(position, &OPTIONS))?.unwrap_or(0);
    let amount = frame.optional(2, Frame::check_int)?.unwrap_or(0);
    frame.mark_unrepeatable();
    let result = match OPTIONS[option] {
        "collect" => frame.collect_garbage().map(|()| 0.0)?,
        "count" => frame.heap_bytes() as f64 / 1024.0,
        "step" => {
            let finished = frame.collect_for(amount.max(0) as usize * 1024)?;
            frame.push_boolean(finished);
            return Ok(1);
        }
        "stop" => frame.tune_collector(Collector::Stop).into(),
        "restart" => frame.tune_collector(Collector::Restart).into(),
        "setpause" => frame.tune_collector(Collector::Pause(amount)).into(),
        _ => frame.tune_collector(Collector::StepMultiplier(amount)).into(),
    };
    frame.push_number(result);
    Ok(1)
}

fn gcinfo(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    frame.mark_unrepeatable();
    let kilobytes = frame.heap_bytes() / 1024;
    frame.push_number(kilobytes as f64);
    Ok(1)
}

/// As on Redis, an error table comes back as its text, which is what older scripts expect. If its `err` is
/// no text, that follows the table.
fn pcall(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let arg_count = frame.arg_count();
    frame.push_boolean(true);
    (1..=arg_count.max(1)).for_each(|position| frame.push_arg(position));
    if frame.try_call(arg_count.max(1) - 1, None, None)? {
        return Ok((frame.top() - arg_count) as usize);
    }
    if frame.get(-1) == Value::Table {
        frame.push_name(Name::Err);
        frame.index(-2)?;
        if matches!(frame.get(-1), Value::String(_) | Value::Number(_)) {
            frame.replace(-2);
        }
    }
    frame.push_boolean(false);
    frame.replace(arg_count + 1);
    Ok((frame.top() - arg_count) as usize)
}

fn tonumber(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let number = match frame.optional(2, Frame::check_int)? {
        None | Some(10) => frame.check_any(1).map(|_| frame.number_at(1))?,
        Some(base) => {
            let text = frame.check_bytes(1)?;
            if !(2..=36).contains(&base) {
                return Err(frame.arg_error(2, "base out of range"));
            }
            frame.owe(text.len());
            parse_in_base(up_to_zero(text), base as u32).map(|whole| whole as f64)
        }
    };
    match number {
        Some(number) => frame.push_number(number),
        None => frame.push_nil(),
    }
    Ok(1)
}

/// Reads as C's `strtoul` does: too large a number is the largest, and a negative one wraps.
fn parse_in_base(text: &[u8], base: u32) -> Option<u64> {
    let text = str::from_utf8(text).ok()?.trim_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let unprefixed = digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X"));
    let digits = unprefixed.filter(|_| base == 16).unwrap_or(digits);
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(base)) {
        return None;
    }
    let signed = |magnitude: u64| if text.starts_with('-') { magnitude.wrapping_neg() } else { magnitude };
    Some(u64::from_str_radix(digits, base).map_or(u64::MAX, signed))
}

fn tostring(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    if frame.check_any(1)? == Value::Table
        && frame.push_metatable(1)
        && frame.push_named(-1, Name::ToString) != Value::Nil
    {
        frame.push_copy(1);
        frame.call(1, 1)?;
    } else {
        push_as_string(frame, 1);
    }
    Ok(1)
}

/// Pushes what `tostring` makes of a value with no metatable.
#[inline]
pub(crate) fn push_as_string(frame: &mut Frame<'_>, index: Index) {
    match frame.get(index) {
        Value::String(_) | Value::Number(_) => {
            frame.push_copy(index);
            frame.coerce_to_bytes(-1);
        }
        Value::Nil => frame.push_name(Name::Nil),
        Value::Boolean(value) => frame.push_bytes(if value { b"true" } else { b"false" }),
        Value::Null => frame.push_bytes(b"userdata: (nil)"),
        _ => {
            frame.mark_unrepeatable();
            frame.push_bytes(format!("{}: {:#x}", frame.type_name(index), frame.address(index)).as_bytes());
        }
    }
}

fn type_of(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let name = frame.check_any(1)?.type_name();
    frame.push_name(name);
    Ok(1)
}

fn unpack(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    frame.check_table(1)?;
    let first = frame.optional(2, Frame::check_int)?.map_or(1, i64::from);
    let last = frame.optional(3, Frame::check_int)?.map_or_else(|| frame.raw_len(1) as i64, i64::from);
    let count = (last - first + 1).max(0) as usize;
    if count > 0 && !frame.has_room(count) {
        return Err(frame.error("too many results to unpack"));
    }
    for position in first..=last {
        frame.push_item(1, position);
    }
    frame.owe(count);
    Ok(count)
}
