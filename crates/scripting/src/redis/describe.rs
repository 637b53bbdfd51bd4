//! Spells a command's reply as the Lua value that the script is given, for traces.

use std::fmt::Write;

use resp::number::DoubleText;

use crate::lua::{Cursor, Frame, Value};

/// No further item of a table is shown once the text is this long.
const MAX_TEXT_BYTES: usize = 400;
const MAX_STRING_BYTES: usize = 120;

/// The start of a string, as redis-cli quotes it.
pub fn quoted(bytes: &[u8]) -> String {
    let start = resp::Quoted(&bytes[..bytes.len().min(MAX_STRING_BYTES)]);
    let rest =
        if bytes.len() > MAX_STRING_BYTES { format!("...({} bytes)", bytes.len()) } else { String::new() };
    format!("{start}{rest}")
}

/// Describes the value on top of the stack, and leaves it there.
pub(super) fn describe_top(frame: &mut Frame<'_>, text: &mut String) {
    match frame.get(-1) {
        Value::Boolean(truth) => _ = write!(text, "{truth}"),
        Value::Number(number) => *text += &String::from_utf8_lossy(&DoubleText::new(number)),
        Value::String(bytes) => *text += &quoted(bytes),
        Value::Table => describe_table(frame, text),
        _ => *text += "nil",
    }
}

fn describe_table(frame: &mut Frame<'_>, text: &mut String) {
    let (table, mut cursor, mut position) = (frame.top(), Cursor::default(), 0.0);
    text.push('{');
    while frame.push_next(table, &mut cursor) {
        *text += if position > 0.0 { ", " } else { "" };
        position += 1.0;
        if text.len() > MAX_TEXT_BYTES {
            *text += "...";
            frame.pop(2);
            break;
        }
        match frame.get(-2) {
            Value::Number(key) if key == position => {}
            Value::String(key @ [_, ..])
                if key.len() < MAX_STRING_BYTES && key.iter().all(u8::is_ascii_alphabetic) =>
            {
                _ = write!(text, "{} = ", key.escape_ascii());
            }
            _ => {
                text.push('[');
                frame.push_copy(-2);
                describe_top(frame, text);
                frame.pop(1);
                *text += "] = ";
            }
        }
        describe_top(frame, text);
        frame.pop(2);
    }
    text.push('}');
}
