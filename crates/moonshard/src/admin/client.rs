//! The `CLIENT` subcommands that set something, on this connection or on others.

use commands::parse::parse_i64;
use shards::{Moment, Pause, PauseCause, ReplyMode};

use super::parse_timeout;
use super::prelude::*;

const MAX_LABEL_BYTES: usize = 4096;

pub(super) fn commands() -> Vec<Row> {
    let row = |name, arity, flags, action| Command::new(name, arity, flags, Keys::None, action);
    vec![
        row("client|id", Exactly(2), NONE, Action::wire(id)).help("", "Give this connection's id."),
        row("client|getname", Exactly(2), NONE, Action::wire(getname))
            .help("", "Give this connection's name."),
        row("client|setname", Exactly(3), NONE, Action::wire(setname))
            .help("<name>", "Name this connection."),
        row("client|setinfo", Exactly(4), NONE, Action::wire(setinfo))
            .help("LIB-NAME|LIB-VER <value>", "Say which library this connection comes from."),
        row("client|reply", Exactly(3), NONE, Action::wire(reply))
            .help("ON|OFF|SKIP", "Turn this connection's replies on or off."),
        row("client|no-evict", Exactly(3), ADMIN, Action::wire(no_evict))
            .help("ON|OFF", "Set the flag of that name. No connection is ever evicted."),
        row("client|unblock", AtLeast(3), ADMIN, Action::wire(unblock))
            .help("<id> [TIMEOUT|ERROR]", "End a connection's blocking command."),
        row("client|pause", AtLeast(3), ADMIN, Action::wire(pause))
            .help("<milliseconds> [WRITE|ALL]", "Hold back writes, or all commands, for a time."),
        row("client|unpause", Exactly(2), ADMIN, Action::wire(unpause)).help("", "End a pause."),
    ]
}

/// Text that keeps a line of `CLIENT LIST` readable.
fn parse_label(text: &[u8], what: &str) -> Result<String, CommandError> {
    if text.len() > MAX_LABEL_BYTES {
        return Err(format!("ERR {what} cannot be longer than {MAX_LABEL_BYTES} bytes.").into());
    }
    if !text.iter().all(u8::is_ascii_graphic) {
        return Err(format!("ERR {what} cannot contain spaces, newlines or special characters.").into());
    }
    Ok(printable(text).into_owned())
}

pub(super) fn parse_name(text: &[u8]) -> Result<String, CommandError> {
    parse_label(text, "Client names")
}

fn id(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    out.integer(context.caller.client.id as i64);
    Ok(())
}

fn getname(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    out.bulk_or_null(Some(context.caller.client.labels().name.as_bytes()).filter(|name| !name.is_empty()));
    Ok(())
}

fn setname(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.caller.client.labels().name = parse_name(args[2])?;
    out.ok();
    Ok(())
}

fn setinfo(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let mut labels = context.caller.client.labels();
    let label = match args[2] {
        attribute if is(attribute, "lib-name") => &mut labels.library_name,
        attribute if is(attribute, "lib-ver") => &mut labels.library_version,
        attribute => Err(format!("ERR Unrecognized option '{}'", printable(attribute)))?,
    };
    *label = parse_label(args[3], &printable(args[2]))?;
    out.ok();
    Ok(())
}

fn reply(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let mode = &mut context.caller.reply_mode;
    *mode = match args[2] {
        word if is(word, "on") => ReplyMode::On,
        word if is(word, "off") => ReplyMode::Off,
        word if is(word, "skip") && *mode == ReplyMode::Off => ReplyMode::Off,
        // This command's own reply, and the next.
        word if is(word, "skip") => ReplyMode::Skip(2),
        _ => Err(CommandError::Syntax)?,
    };
    out.ok();
    Ok(())
}

fn no_evict(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    if !is(args[2], "on") && !is(args[2], "off") {
        return Err(CommandError::Syntax.into());
    }
    context.caller.client.labels().no_evict = is(args[2], "on");
    out.ok();
    Ok(())
}

/// Reads the option that may follow a subcommand's one argument.
fn is_second_option(
    args: &[&[u8]],
    [usual, second]: [&str; 2],
    error: &'static str,
) -> Result<bool, CommandError> {
    match args[3..] {
        [] => Ok(false),
        [word] if is(word, usual) || is(word, second) => Ok(is(word, second)),
        [_] => Err(error.into()),
        _ => Err(CommandError::subcommand_syntax(args)),
    }
}

fn unblock(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let fails =
        is_second_option(args, ["timeout", "error"], "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")?;
    let error = fails.then_some("UNBLOCKED client unblocked via CLIENT UNBLOCK");
    let client = context.tenant().client(parse_i64(args[2])? as u64);
    out.integer(client.is_some_and(|client| client.unblock(error)).into());
    Ok(())
}

fn pause(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let allows_reads =
        is_second_option(args, ["all", "write"], "ERR CLIENT PAUSE mode must be WRITE or ALL")?;
    let (now, tenant) = (Moment::now(), context.tenant());
    let mut pause = Pause { until: now + parse_timeout(args[2])?, allows_reads };
    // A second pause never shortens or loosens the first.
    if let Some(earlier) = tenant.pauses().of(PauseCause::Client, now) {
        pause = Pause {
            until: pause.until.max(earlier.until),
            allows_reads: allows_reads && earlier.allows_reads,
        };
    }
    tenant.set_pause(PauseCause::Client, Some(pause));
    out.ok();
    Ok(())
}

fn unpause(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.tenant().set_pause(PauseCause::Client, None);
    out.ok();
    Ok(())
}
