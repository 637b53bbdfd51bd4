//! Compiles Lua text: a script's own, and what it gives to `load` and `loadstring`.

use crate::lua::{Frame, Raise, Value, natives, steps_for};

/// The longest source that is compiled. Lua's lexer counts in 32 bits.
const MAX_SOURCE_BYTES: usize = 64 << 20;

pub(super) fn open(frame: &mut Frame<'_>) -> Result<(), Raise> {
    frame.set_functions(natives!["load" => load, "loadstring" => loadstring])
}

/// Pushes the function that `source` compiles to, or returns false and pushes a message.
pub(crate) fn compile(frame: &mut Frame<'_>, source: &[u8], chunk_name: &[u8]) -> Result<bool, Raise> {
    if source.len() > MAX_SOURCE_BYTES {
        frame.push_bytes(format!("source is longer than the limit of {MAX_SOURCE_BYTES} bytes").as_bytes());
        return Ok(false);
    }
    frame.compile(source, chunk_name)
}

/// Returns the function on top of the stack, or nil and the message there.
fn results(frame: &mut Frame<'_>, compiled: bool) -> usize {
    if compiled {
        return 1;
    }
    frame.push_nil();
    frame.insert(-2);
    2
}

fn loadstring(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let source = frame.check_bytes(1)?;
    let chunk_name = frame.optional(2, Frame::check_bytes)?.unwrap_or(source);
    compile(frame, source, chunk_name).map(|compiled| results(frame, compiled))
}

/// Gathers the whole text first, so that no script runs while the parser is at work.
fn load(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let chunk_name = frame.optional(2, Frame::check_bytes)?.unwrap_or(b"=(load)");
    frame.check_function(1)?;
    let held_bytes = frame.held_bytes();
    let mut source = Vec::new();
    let compiled = gather(frame, &mut source, held_bytes)? && compile(frame, &source, chunk_name)?;
    frame.hold_bytes(held_bytes);
    Ok(results(frame, compiled))
}

/// Calls the reader until it is done, or returns false and pushes its error.
fn gather(frame: &mut Frame<'_>, source: &mut Vec<u8>, held_bytes: usize) -> Result<bool, Raise> {
    while source.len() <= MAX_SOURCE_BYTES {
        frame.push_copy(1);
        if !frame.try_call(0, Some(1), None)? {
            return Ok(false);
        }
        let is_last = matches!(frame.get(-1), Value::Nil | Value::String([]));
        let piece = match frame.coerce_to_bytes(-1) {
            _ if is_last => break,
            Some(piece) => &piece[..piece.len().min(MAX_SOURCE_BYTES + 1)],
            None => {
                let _ = frame.error("reader function must return a string");
                return Ok(false);
            }
        };
        source.extend_from_slice(piece);
        let steps = steps_for(piece.len());
        frame.pop(1);
        frame.hold_bytes(held_bytes + source.len());
        frame.charge(steps)?;
    }
    Ok(true)
}
