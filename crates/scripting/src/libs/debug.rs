//! The part of `debug` that cannot leave the sandbox: where code is, and never its values.

use crate::lua::{Activation, Frame, Raise, Value, natives};

/// How many levels a traceback shows.
const TRACEBACK_LEVELS: usize = 22;

pub(super) fn open(frame: &mut Frame<'_>) -> Result<(), Raise> {
    frame.set_functions(natives!["getinfo" => getinfo, "traceback" => traceback])
}

fn getinfo(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let activation = match frame.arg(1) {
        Value::Function => frame.function_info(1),
        Value::Number(_) | Value::String(_) => frame.check_int(1).map(|level| frame.caller(level))?,
        _ => return Err(frame.arg_error(1, "function or level expected")),
    };
    let Some(Activation { source, short_source, kind, line, first_line, last_line, .. }) = activation else {
        frame.push_nil();
        return Ok(1);
    };
    frame.push_table(0, 6);
    for (field, text) in [("source", source), ("short_src", short_source), ("what", kind)] {
        frame.push_bytes(&text);
        frame.set_field(-2, field)?;
    }
    for (field, line) in [("currentline", line), ("linedefined", first_line), ("lastlinedefined", last_line)]
    {
        frame.push_number(line.into());
        frame.set_field(-2, field)?;
    }
    Ok(1)
}

fn traceback(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let mut text = match frame.arg_bytes(1) {
        Some(message) => [message, b"\n"].concat(),
        None if frame.arg_count() == 0 => Vec::new(),
        None => {
            frame.push_copy(1);
            return Ok(1);
        }
    };
    text.extend_from_slice(b"stack traceback:");
    let first_level = frame.optional(2, Frame::check_int)?.unwrap_or(1);
    for (shown, level) in (first_level..=i32::MAX).enumerate() {
        let Some(activation) = frame.named_caller(level) else { break };
        if shown == TRACEBACK_LEVELS {
            text.extend_from_slice(b"\n\t...");
            break;
        }
        describe(&activation, &mut text);
        frame.charge(0)?;
    }
    frame.push_bytes(&text);
    Ok(1)
}

fn describe(activation: &Activation, text: &mut Vec<u8>) {
    let source = String::from_utf8_lossy(&activation.short_source);
    let line = if activation.line > 0 { format!("{}:", activation.line) } else { String::new() };
    let role = match (&activation.name, &activation.kind[..]) {
        (Some(name), _) => format!("in function '{}'", String::from_utf8_lossy(name)),
        (None, b"main") => "in main chunk".to_owned(),
        (None, b"Lua") => format!("in function <{source}:{}>", activation.first_line),
        (None, _) => "?".to_owned(),
    };
    text.extend_from_slice(format!("\n\t{source}:{line} {role}").as_bytes());
}
