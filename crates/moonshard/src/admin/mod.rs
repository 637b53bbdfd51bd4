//! The commands that are about connections and the server, and not about data.

mod acl;
mod client;
mod client_list;
mod command;
mod config;
mod connection;
mod handshake;
mod info;
mod payloads;
mod persistence;
mod replication;
mod replication_info;
mod server;
mod tenant;
mod top;

use std::sync::Arc;
use std::time::Duration;

use commands::Group;
use resp::number::parse_i64;
use resp::{Reply, RespWriter};
use shards::{Action, Context, Moment, Outcome, Row};

use crate::server::Server;
use crate::tenancy::Refusal;

/// What every family here uses.
mod prelude {
    pub(super) use std::sync::Arc;

    pub(super) use commands::Arity::{AtLeast, Exactly};
    pub(super) use commands::flags::*;
    pub(super) use commands::parse::is;
    pub(super) use commands::{Command, CommandError, Keys, printable};
    pub(super) use resp::{Reply, RespWriter};
    pub(super) use shards::{Action, Context, Outcome, Row};

    pub(super) use super::with_server;
    pub(super) use crate::server::Server;

    pub(super) const DROPPED: &str = "ERR this tenant has been dropped";
}

pub(crate) fn commands(server: &Arc<Server>) -> Vec<Row> {
    let about_connections = [
        connection::commands(server),
        client::commands(),
        client_list::commands(server),
        command::commands(),
    ];
    let about_server = [
        acl::commands(server),
        config::commands(server),
        handshake::commands(server),
        info::commands(server),
        persistence::commands(server),
        replication::commands(server),
        server::commands(server),
        tenant::commands(server),
        top::commands(),
    ];
    let about_connections = about_connections.into_iter().flat_map(|family| Group::Connection.of(family));
    about_connections
        .chain(about_server.into_iter().flat_map(|family| Group::Server.of(family)))
        .chain(payloads::commands())
        .collect()
}

type ServerHandler = fn(&Server, &mut Context<'_>, &[&[u8]], &mut RespWriter) -> Outcome;

fn with_server(server: &Arc<Server>, handler: ServerHandler) -> Action {
    let server = server.clone();
    Action::wire(move |context, args, out| handler(&server, context, args, out))
}

/// Is given the caller's tenant and the arguments.
type Change = fn(&Server, &str, &[Vec<u8>], &mut RespWriter) -> Result<(), Refusal>;

/// Runs a change that waits for the disk on no shard's thread. It is made even if the client leaves.
fn deferred(server: &Arc<Server>, change: Change) -> Action {
    let server = server.clone();
    Action::wire(move |context, args, out| {
        let (tenant, mut reply) = (context.tenant().clone(), RespWriter::new(out.protocol()));
        let (args, shared) = (args.iter().map(|arg| arg.to_vec()).collect::<Vec<_>>(), server.clone());
        let done = server.doorman().runtime.spawn_blocking(move || {
            if let Err(Refusal(reason)) = change(&shared, tenant.name(), &args, &mut reply) {
                reply.error(format!("ERR {reason}").as_bytes());
            }
            reply
        });
        context.caller.wait_briefly(async { done.await.unwrap_or_default() });
        Ok(())
    })
}

fn text(word: &[u8]) -> Result<&str, String> {
    str::from_utf8(word).map_err(|_| "names and values must be UTF-8 text".into())
}

/// Milliseconds from now.
fn parse_timeout(word: &[u8]) -> Result<Duration, &'static str> {
    let time_ms = parse_i64(word).ok_or("ERR timeout is not an integer or out of range")?;
    time_ms.checked_add(Moment::now().unix_us() / 1000).ok_or("ERR timeout is out of range")?;
    time_ms.try_into().map(Duration::from_millis).map_err(|_| "ERR timeout is negative")
}
