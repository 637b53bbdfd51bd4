//! `redis.call` and its kin, which hand their arguments to the host as a command.

use resp::SpareArgs;
use resp::number::DoubleText;

use super::LuaReply;
use super::errors::raise_from_host;
use crate::lua::{Frame, Raise, Value, steps_for};
use crate::{CallError, Failure, Limit};

/// What a command is taken to cost, besides its arguments and its reply.
const COMMAND_STEPS: usize = 256;
const MAX_KEPT_NUMBERS: usize = 64;

/// Room for a command's words, and for the texts of those that are numbers.
#[derive(Default)]
pub(crate) struct Room {
    args: SpareArgs,
    numbers: Vec<DoubleText>,
}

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
    let mut has_run = false;
    let outcome = with_command(frame, |frame, args| {
        has_run = true;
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
    if is_error && has_run {
        // Only Redis has a use for this field, but scripts can see it.
        frame.push_boolean(true);
        frame.set_field(-2, "ignore_error_stats_update")?;
    }
    frame.count_pending();
    frame.check_memory(0)?;
    frame.charge(COMMAND_STEPS)?;
    Ok(!is_error)
}

/// Calls `body` with the arguments as bytes.
#[inline(always)]
fn with_command<T>(
    frame: &mut Frame<'_>,
    body: impl FnOnce(&mut Frame<'_>, &[&[u8]]) -> Result<T, CallError>,
) -> Result<T, CallError> {
    let refuse = |text: &'static str| Err(CallError::Reply(text.as_bytes().into()));
    if frame.arg_count() == 0 {
        return refuse("ERR Please specify at least one argument for this redis lib call");
    }
    let mut room = frame.session().command_room.take().unwrap_or_default();
    let Room { args: spare_args, numbers } = &mut *room;
    let mut total_bytes = 0;
    numbers.clear();
    for arg in frame.args() {
        match arg {
            Value::String(bytes) => total_bytes += bytes.len(),
            Value::Number(number) => numbers.push(spell(number)),
            _ => return refuse("ERR Lua redis lib command arguments must be strings or integers"),
        }
    }
    let (mut args, mut texts) = (spare_args.take(), numbers.iter());
    args.extend(frame.args().map(|arg| match arg {
        Value::String(bytes) => bytes,
        _ => texts.next().map_or(&[][..], |text| text),
    }));
    frame.owe(32 * args.len() + steps_for(total_bytes));
    let outcome = body(frame, &args);
    spare_args.put_back(args);
    if numbers.capacity() <= MAX_KEPT_NUMBERS {
        frame.session().command_room = Some(room);
    }
    outcome
}

/// A text that reads back exactly. Adding zero drops the sign of a negative zero.
#[inline]
fn spell(number: f64) -> DoubleText {
    if number.is_nan() && number.is_sign_negative() {
        DoubleText::NEGATIVE_NAN
    } else {
        DoubleText::new(number + 0.0)
    }
}
