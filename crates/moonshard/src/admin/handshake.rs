//! The commands with which a replica asks for its stream.

use std::time::Duration;

use commands::parse::parse_i64;
use replication::{Address, OWN_CAPABILITY, Peer, Request};

use super::prelude::*;
use super::replication::{address, replicator};
use crate::replicating::Enlistment;

const NO_TENANT: &str = "NOTENANT there is no such tenant";
/// Well within the least `repl-timeout`.
const ROSTER_WAIT: Duration = Duration::from_millis(500);

pub(super) fn commands(server: &Arc<Server>) -> Vec<Row> {
    let (guarded, shared) = (ADMIN | OPERATOR | FAILOVER | NO_MULTI, server.clone());
    let replconf = Action::wire(move |context, args, out| replconf(&shared, context, args, out));
    vec![
        Command::new("psync", AtLeast(3), guarded, Keys::None, with_server(server, psync)),
        Command::new("replconf", AtLeast(1), ADMIN, Keys::None, replconf),
    ]
}

/// What a connection has said with `REPLCONF`.
#[derive(Clone, Default)]
struct Handshake {
    ip: Option<String>,
    port: u16,
    is_kin: bool,
    wants_copy_only: bool,
    /// An operator's choice of another tenant than its own.
    tenant: Option<String>,
}

fn handshake(context: &Context<'_>) -> Handshake {
    context.caller.attachment.as_ref().and_then(|any| any.downcast_ref()).cloned().unwrap_or_default()
}

fn replconf(
    server: &Arc<Server>,
    context: &mut Context<'_>,
    args: &[&[u8]],
    out: &mut RespWriter,
) -> Outcome {
    let (pairs, []) = args[1..].as_chunks() else { return Err(CommandError::Syntax.into()) };
    let (mut said, mut reply) = (handshake(context), "OK".to_owned());
    for &[name, value] in pairs {
        match &name.to_ascii_lowercase()[..] {
            b"listening-port" => {
                said.port = parse_i64(value)?.try_into().map_err(|_| CommandError::NotInteger)?
            }
            b"ip-address" => said.ip = Some(address(value, b"0")?.host),
            b"capa" => said.is_kin |= is(value, OWN_CAPABILITY),
            b"rdb-only" => said.wants_copy_only = parse_i64(value)? != 0,
            b"version" => {}
            // Only a link has an answer to these.
            b"ack" | b"getack" => return Ok(()),
            b"tenant" => {
                reply = pick_tenant(server, context, &printable(value))?;
                said.tenant = Some(reply.clone());
            }
            b"roster" => return send_roster(server, context, parse_i64(value)? as u64),
            _ => return Err(format!("ERR Unrecognized REPLCONF option: {}", printable(name)).into()),
        }
    }
    context.caller.attachment = Some(Box::new(said));
    out.status(reply.as_bytes());
    Ok(())
}

/// The tenant whose stream a replica will get, if its own is called `name`. Only an operator has a choice.
fn pick_tenant(server: &Server, context: &Context<'_>, name: &str) -> Result<String, CommandError> {
    let roster = server.roster();
    if !context.caller.is_operator() || roster.sole_tenant().is_some() {
        return Ok(context.tenant().name().into());
    }
    roster.member(name).map(|_| name.into()).ok_or(NO_TENANT.into())
}

/// Replies with the tenants and users once their version is another than `known`, or after a while with nothing.
fn send_roster(server: &Arc<Server>, context: &mut Context<'_>, known: u64) -> Outcome {
    if !context.caller.is_operator() || !context.may_wait() {
        return Err("NOPERM only an operator may follow a whole node, and not inside a transaction".into());
    }
    let (server, mut version) = (server.clone(), server.replication.roster_version.subscribe());
    context.caller.wait_briefly(async move {
        let (mut out, mut text) = (RespWriter::default(), String::new());
        if tokio::time::timeout(ROSTER_WAIT, version.wait_for(|&version| version != known)).await.is_ok() {
            let listed =
                server.replication.runtime.clone().spawn_blocking(move || toml::to_string(&server.listing()));
            text = listed.await.ok().and_then(Result::ok).unwrap_or_default();
        }
        out.text(&text);
        out
    });
    Ok(())
}

fn psync(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let (id, next) = (printable(args[1]).into(), parse_i64(args[2])?);
    let takes_over = args.get(3).is_some_and(|word| is(word, "failover"));
    enlist(server, context, Request::Resume { id, next, takes_over }, out)
}

/// Whether a `SYNC` is to be followed by the stream.
pub(super) fn wants_stream(context: &Context<'_>) -> bool {
    context.caller.may_fail_over() && !handshake(context).wants_copy_only
}

/// Has the connection handed to replication, once its earlier replies have left.
pub(super) fn enlist(
    server: &Server,
    context: &mut Context<'_>,
    request: Request,
    out: &mut RespWriter,
) -> Outcome {
    let said = handshake(context);
    let replicator = match said.tenant.filter(|_| context.caller.is_operator()) {
        Some(name) => server.replication.named(&name).ok_or(NO_TENANT)?,
        None => replicator(server, context)?,
    };
    let tenant = replicator.host().tenant.clone();
    if let Some(reason) = tenant.unavailable() {
        return Err(reason.line().to_owned().into());
    }
    let (user, is_operator) = (context.caller.user().cloned(), context.caller.is_operator());
    context.enter(&tenant, user.as_ref(), out)?;
    let client = &context.caller.client;
    let ip = client.address.rsplit_once(':').map_or("", |(ip, _)| ip.trim_matches(['[', ']']));
    let address = Address { host: said.ip.unwrap_or_else(|| ip.into()), port: said.port };
    context.caller.become_link(server.engine().catalog());
    if is_operator && address.port != 0 {
        server.replication.vouch_for(&address);
    }
    let enlistment = Enlistment { replicator, peer: Peer { address, is_kin: said.is_kin }, request };
    context.caller.attachment = Some(Box::new(enlistment));
    context.caller.is_closing = true;
    Ok(())
}
