//! `redis.register_function`, which a library calls while it loads.

use std::collections::HashSet;

use super::errors::raise;
use crate::library::{BAD_NAME, valid_name};
use crate::lua::{Anchor, Cursor, Frame, Index, Raise, Value};
use crate::{Function, ScriptFlags};

/// What a library has registered so far.
pub(crate) struct Registrations {
    pub functions: Vec<Function>,
    /// A sequence, in the order of `functions`.
    pub callbacks: Anchor,
    /// In lower case, since that is how `FCALL` matches them.
    names: HashSet<String>,
}

impl Registrations {
    pub(crate) fn new(callbacks: Anchor) -> Self {
        Self { functions: Vec::new(), callbacks, names: HashSet::new() }
    }
}

#[derive(Default)]
struct Request {
    name: Option<Vec<u8>>,
    description: Option<Vec<u8>>,
    flags: ScriptFlags,
    /// Where the function is on the stack.
    callback: Option<Index>,
}

pub(super) fn register_function(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let Some(mut registrations) = frame.session().registrations.take() else {
        return Err(raise(frame, "redis.register_function can only be called on FUNCTION LOAD command"));
    };
    let outcome = register(frame, &mut registrations);
    frame.session().registrations = Some(registrations);
    outcome.map_err(|message| raise(frame, message))?;
    frame.check_memory(0).map(|()| 0)
}

fn register(frame: &mut Frame<'_>, registrations: &mut Registrations) -> Result<(), &'static str> {
    let request = match frame.arg_count() {
        1 => named_request(frame)?,
        2 => positional_request(frame)?,
        _ => return Err("wrong number of arguments to redis.register_function"),
    };
    let name = request.name.ok_or("redis.register_function must get a function name argument")?;
    let callback = request.callback.ok_or("redis.register_function must get a callback argument")?;
    let name = valid_name(&name).ok_or(BAD_NAME)?;
    if !registrations.names.insert(name.to_ascii_lowercase()) {
        return Err("Function already exists in the library");
    }
    let bytes = 2 * (size_of::<Function>() + name.len()) + request.description.as_ref().map_or(0, Vec::len);
    let held_bytes = frame.held_bytes();
    frame.hold_bytes(held_bytes + bytes);
    frame.owe(bytes);

    let flags = request.flags | ScriptFlags::DECLARED;
    registrations.functions.push(Function { name, description: request.description, flags });
    frame.push_anchored(&registrations.callbacks);
    frame.push_copy(callback);
    frame.set_item(-2, registrations.functions.len() as i64).expect("no script can freeze a table");
    Ok(())
}

fn positional_request(frame: &mut Frame<'_>) -> Result<Request, &'static str> {
    let name = frame.arg_bytes(1).ok_or("first argument to redis.register_function must be a string")?;
    if frame.arg(2) != Value::Function {
        return Err("second argument to redis.register_function must be a function");
    }
    Ok(Request { name: Some(name.to_vec()), callback: Some(2), ..Request::default() })
}

fn named_request(frame: &mut Frame<'_>) -> Result<Request, &'static str> {
    if frame.arg(1) != Value::Table {
        return Err(
            "calling redis.register_function with a single argument is only applicable to Lua table \
                    (representing named arguments).",
        );
    }
    let (mut request, mut cursor) = (Request::default(), Cursor::default());
    // Entries stay on the stack, so that the callback does.
    while frame.push_next(1, &mut cursor) {
        let key = frame
            .coerce_to_bytes(-2)
            .ok_or("named argument key given to redis.register_function is not a string")?;
        match &key.to_ascii_lowercase()[..] {
            b"function_name" => {
                let wrong = "function_name argument given to redis.register_function must be a string";
                request.name = Some(frame.coerce_to_bytes(-1).ok_or(wrong)?.to_vec());
            }
            b"description" => {
                let wrong = "description argument given to redis.register_function must be a string";
                request.description = Some(frame.coerce_to_bytes(-1).ok_or(wrong)?.to_vec());
            }
            b"callback" if frame.get(-1) == Value::Function => request.callback = Some(frame.top()),
            b"callback" => {
                return Err("callback argument given to redis.register_function must be a function");
            }
            b"flags" => request.flags = read_flags(frame)?,
            _ => return Err("unknown argument given to redis.register_function"),
        }
    }
    Ok(request)
}

/// Reads the list on top of the stack.
fn read_flags(frame: &mut Frame<'_>) -> Result<ScriptFlags, &'static str> {
    if frame.get(-1) != Value::Table {
        return Err("flags argument to redis.register_function must be a table representing function flags");
    }
    let len = frame.sequence_len(-1);
    frame.owe(16 * len);
    let flag_at = |position| match frame.item(-1, position) {
        Value::String(given) => ScriptFlags::find(|name| name.eq_ignore_ascii_case(given)),
        _ => None,
    };
    (1..=len as i64).map(flag_at).collect::<Option<_>>().ok_or("unknown flag given")
}
