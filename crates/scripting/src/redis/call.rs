//! `redis.call` and its kin, which hand their arguments to the host as a command.

use resp::number::DoubleText;
use smallvec::SmallVec;

use super::LuaReply;
use super::errors::raise_from_host;
use crate::lua::{Frame, Raise, Value, steps_for};
use crate::{CallError, Failure, Limit};

/// What a command is taken to cost, besides its arguments and its reply.
const COMMAND_STEPS: usize = 256;

pub(super) fn call(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    if run_command(frame)? { Ok(1) } else { Err(Raise::TOP) }
}

pub(super) fn pcall(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    run_command(frame).map(|_| 1)
}

pub(super) fn acl_check_cmd(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let verdict = with_command(frame, |frame, args| frame.host().acl_check(args));
    let allowed = verdict.map_err(|error| raise_from_host(frame, error))?;
    frame.push_boolean(allowed);
    Ok(1)
}

/// Pushes the command's reply, and returns false if that is an error.
#[inline(always)]
fn run_command(frame: &mut Frame<'_>) -> Result<bool, Raise> {
    let outcome = with_command(frame, |frame, args| {
        frame.with_host(|host, stack| {
            let mut reply = LuaReply::new(stack);
            host.call(args, &mut reply).map(|()| (reply.is_error(), reply.is_over_quota()))
        })
    });
    let is_error = match outcome {
        Ok((is_error, false)) => is_error,
        Ok((_, true)) => return Err(frame.exceed(Limit::Memory)),
        Err(CallError::Stop) => return Err(frame.end(Failure::Stopped)),
        Err(error) => {
            frame.truncate(frame.arg_count());
            let _ = raise_from_host(frame, error);
            true
        }
    };
    frame.count_pending();
    frame.check_memory(0)?;
    frame.charge(COMMAND_STEPS)?;
    Ok(!is_error)
}

/// Calls `body` with the arguments as bytes. A number is spelled so that it reads back exactly.
#[inline(always)]
fn with_command<T>(
    frame: &mut Frame<'_>,
    body: impl FnOnce(&mut Frame<'_>, &[&[u8]]) -> Result<T, CallError>,
) -> Result<T, CallError> {
    let refuse = |text: &'static str| Err(CallError::Reply(text.as_bytes().into()));
    if frame.arg_count() == 0 {
        return refuse("ERR Please specify at least one argument for this redis lib call");
    }
    let mut numbers = SmallVec::<[(usize, DoubleText); 8]>::new();
    let mut args = SmallVec::<[&[u8]; 16]>::new();
    let mut total_bytes = 0;
    for position in 1..frame.arg_count() + 1 {
        let bytes: &[u8] = match frame.arg(position) {
            Value::String(bytes) => bytes,
            Value::Number(number) if number.is_nan() && number.is_sign_negative() => b"-nan",
            Value::Number(number) => {
                // Adding zero drops the sign of a negative zero.
                numbers.push((args.len(), DoubleText::new(number + 0.0)));
                b""
            }
            _ => return refuse("ERR Lua redis lib command arguments must be strings or integers"),
        };
        total_bytes += bytes.len();
        args.push(bytes);
    }
    for (at, text) in &numbers {
        args[*at] = text;
    }
    frame.owe(32 * args.len() + steps_for(total_bytes));
    body(frame, &args)
}
