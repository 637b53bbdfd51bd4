//! The commands that are about connections and the server, and not about data.

mod client;
mod client_list;
mod command;
mod config;
mod connection;
mod info;
mod payloads;
mod persistence;
mod server;

use std::sync::Arc;

use commands::Group;
use resp::RespWriter;
use shards::{Action, Context, Outcome, Row};

use crate::server::Server;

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
}

pub(crate) fn commands(server: &Arc<Server>) -> Vec<Row> {
    let about_connections =
        [connection::commands(server), client::commands(), client_list::commands(), command::commands()];
    let about_server = [
        config::commands(server),
        info::commands(server),
        persistence::commands(server),
        server::commands(server),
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
