//! Errors as the `redis` library raises them, `{err = "CODE text"}`, and as the client gets them.

use crate::libs::push_as_string;
use crate::lua::{Frame, Name, Raise, Value, up_to_zero};
use crate::{CallError, Failure};

/// Pushes `{[name] = text}`.
pub(super) fn push_wrapped(frame: &mut Frame<'_>, name: Name, text: &[u8]) {
    frame.push_bytes(text);
    frame.wrap(name);
}

/// Raises an error table with the code `ERR`.
#[cold]
pub(super) fn raise(frame: &mut Frame<'_>, message: &str) -> Raise {
    push_wrapped(frame, Name::Err, format!("ERR {message}").as_bytes());
    Raise::TOP
}

#[cold]
pub(super) fn raise_from_host(frame: &mut Frame<'_>, error: CallError) -> Raise {
    match error {
        CallError::Reply(text) => {
            push_wrapped(frame, Name::Err, &text);
            Raise::TOP
        }
        CallError::Stop => frame.end(Failure::Stopped),
    }
}

/// The error handler of a run. It notes where the script was, and leaves the error as it is.
pub(crate) fn note_error_site(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let raiser =
        frame.caller(1).and_then(|raiser| if raiser.kind == b"C" { frame.caller(2) } else { Some(raiser) });
    frame.session().error_site = raiser.map(|site| [site.source, format!(":{}", site.line).into()].concat());
    frame.push_arg(1);
    Ok(1)
}

/// The text, code first, of the error value on top of the stack.
pub(crate) fn error_line(frame: &mut Frame<'_>) -> Vec<u8> {
    let code: &[u8] = if frame.get(-1) == Value::Table {
        frame.push_named(-1, Name::Err);
        b""
    } else {
        push_as_string(frame, -1);
        b"ERR "
    };
    frame.coerce_to_bytes(-1).map_or(b"ERR unknown error".into(), |text| [code, up_to_zero(text)].concat())
}
