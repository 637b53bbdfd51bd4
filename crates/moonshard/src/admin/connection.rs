//! The commands with which a connection starts, is checked and ends.

use commands::parse::parse_database;
use resp::Protocol;
use resp::number::parse_i64;
use scripting::REDIS_VERSION;

use super::client::parse_name;
use super::prelude::*;
use crate::tenancy::DEFAULT;

pub(super) fn commands(server: &Arc<Server>) -> Vec<Row> {
    let (login, leave) = (FAST | NO_AUTH | SECRET, FAST | NO_AUTH | IMMEDIATE | SUBSCRIBED);
    vec![
        Command::new("ping", AtLeast(1), FAST | SUBSCRIBED | UNDOABLE, Keys::None, Action::shared(ping)),
        Command::new("echo", Exactly(2), FAST | UNDOABLE, Keys::None, Action::shared(echo)),
        Command::new("select", Exactly(2), FAST | UNDOABLE, Keys::None, Action::shared(select)),
        Command::new("auth", AtLeast(2), login | NO_MULTI, Keys::None, with_server(server, auth)),
        Command::new("hello", AtLeast(1), login, Keys::None, with_server(server, hello)),
        Command::new("reset", Exactly(1), leave, Keys::None, with_server(server, reset)),
        Command::new("quit", AtLeast(1), leave, Keys::None, Action::wire(quit)),
    ]
}

fn ping(context: &mut Context<'_>, args: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    if args.len() > 2 {
        return Err(CommandError::arity_of(args).into());
    }
    match args.get(1) {
        // Such a client can only read messages, so the answer looks like one.
        message
            if context.caller.is_subscribed() && out.protocol() == Protocol::Resp2 && !out.feeds_script() =>
        {
            out.array(2);
            out.text("pong");
            out.bulk(message.copied().unwrap_or_default());
        }
        Some(message) => out.bulk(message),
        None => out.status(b"PONG"),
    }
    Ok(())
}

fn echo(_: &mut Context<'_>, args: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    out.bulk(args[1]);
    Ok(())
}

fn select(context: &mut Context<'_>, args: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    context.select(parse_database(args[1])?);
    out.ok();
    Ok(())
}

fn auth(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let (user, password) = match args[1..] {
        [_] if server.needs_no_login(context.caller) => {
            Err("ERR AUTH <password> called without any password configured for the \
            default user. Are you sure your configuration is correct?")?
        }
        [password] => (DEFAULT.as_bytes(), password),
        [user, password] => (user, password),
        _ => Err(CommandError::Syntax)?,
    };
    if server.log_in(context, user, password, out)? {
        out.ok();
    }
    Ok(())
}

fn hello(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let protocol = match args.get(1).map(|version| parse_i64(version)) {
        None => out.protocol(),
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => Err("NOPROTO unsupported protocol version")?,
        Some(None) => Err("ERR Protocol version is not an integer or out of range")?,
    };
    let (mut options, mut login, mut name) = (args.get(2..).unwrap_or_default(), None, None);
    loop {
        match options {
            [] => break,
            [option, user, password, rest @ ..] if is(option, "auth") => {
                (login, options) = (Some((user, password)), rest)
            }
            [option, given, rest @ ..] if is(option, "setname") => {
                (name, options) = (Some(parse_name(given)?), rest)
            }
            [option, ..] => Err(format!("ERR Syntax error in HELLO option '{}'", printable(option)))?,
        }
    }
    if let Some((user, password)) = login
        && !server.log_in(context, user, password, out)?
    {
        return Ok(());
    }
    if !context.caller.is_authenticated {
        return Err("NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> \
            AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at \
            the same time"
            .into());
    }
    if let Some(name) = name {
        context.caller.client.labels().name = name;
    }
    context.caller.set_protocol(protocol, out);
    out.map(8);
    ["server", "redis", "version", REDIS_VERSION, "proto"].into_iter().for_each(|text| out.text(text));
    out.integer(protocol.version().into());
    out.text("id");
    out.integer(context.caller.client.id as i64);
    let is_replica = server.replication.of(context.tenant()).is_some_and(|it| !it.is_primary());
    ["mode", "standalone", "role", if is_replica { "replica" } else { "master" }, "modules"]
        .into_iter()
        .for_each(|text| out.text(text));
    out.array(0);
    // Last, because some clients read the fields above by position.
    ["moonshard_version", crate::VERSION].into_iter().for_each(|text| out.text(text));
    Ok(())
}

fn reset(server: &Server, context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.reset_connection(out);
    server.log_out(context, out)?;
    let mut labels = context.caller.client.labels();
    (labels.name, labels.no_evict) = (String::new(), false);
    out.status(b"RESET");
    Ok(())
}

fn quit(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.caller.is_closing = true;
    out.ok();
    Ok(())
}
