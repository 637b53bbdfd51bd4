//! Puts the data commands, the engine's and the embedder's into one table.

use std::collections::BTreeMap;

use commands::Arity::Exactly;
use commands::flags::*;
use commands::{Catalog, Command, Group, Handler, Keys, Spec};
use resp::{Reply, RespWriter};
use scripting::LuaReply;

use crate::executor::{Context, Outcome};
use crate::{monitor, pubsub, scripts, slowlog, transaction, watch};

type WireHandler = dyn Fn(&mut Context<'_>, &[&[u8]], &mut RespWriter) -> Outcome + Send + Sync;
type SharedHandler = dyn Fn(&mut Context<'_>, &[&[u8]], &mut dyn Reply) -> Outcome + Send + Sync;

/// How a command is run.
pub enum Action {
    /// It needs only the keyspace. One handler, built for each sink.
    Data(Handler<RespWriter>, Handler<LuaReply>),
    /// Scripts cannot call it.
    Wire(Box<WireHandler>),
    /// Clients and scripts can call it.
    Shared(Box<SharedHandler>),
}

impl Action {
    pub fn wire(
        handler: impl Fn(&mut Context<'_>, &[&[u8]], &mut RespWriter) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        Self::Wire(Box::new(handler))
    }

    pub fn shared(
        handler: impl Fn(&mut Context<'_>, &[&[u8]], &mut dyn Reply) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        Self::Shared(Box::new(handler))
    }
}

pub type Row = Command<Action>;

/// Joins the same data commands, built for each sink.
pub fn data_rows(wire: Vec<Command<Handler<RespWriter>>>, lua: Vec<Command<Handler<LuaReply>>>) -> Vec<Row> {
    wire.into_iter().zip(lua).map(|(wire, lua)| wire.map(|wire| Action::Data(wire, lua.handler))).collect()
}

pub(crate) fn build(embedders: Vec<Row>) -> Catalog<Action> {
    let mut rows = data_rows(commands::all(), commands::all());
    rows.extend(Group::Scripting.of(scripts::commands()));
    rows.extend(Group::Transaction.of(transaction::commands()));
    rows.extend(Group::Transaction.of(watch::commands()));
    rows.extend(Group::PubSub.of(pubsub::commands()));
    rows.extend(Group::Server.of(slowlog::commands()));
    rows.extend(Group::Server.of(monitor::commands()));
    rows.extend(embedders);
    rows.extend(help_rows(&rows));
    for row in rows
        .iter_mut()
        .filter(|row| matches!(row.handler, Action::Wire(_)) || row.spec.flags.contains(OPERATOR))
    {
        row.spec.flags |= NO_SCRIPT;
    }
    Catalog::new(rows)
}

/// A `HELP` for each container, made from the rows of its subcommands.
fn help_rows(rows: &[Row]) -> Vec<Row> {
    let mut containers = BTreeMap::<_, Vec<Spec>>::new();
    for row in rows {
        if let Some((container, _)) = row.spec.name.split_once('|') {
            containers.entry(container).or_default().push(row.spec);
        }
    }
    let help_row = |(container, specs): (&str, Vec<Spec>)| {
        let name = format!("{container}|help").leak();
        let mut row = Command::new(name, Exactly(2), NONE, Keys::None, ()).help("", "Show this list.");
        row.spec.group = specs[0].group;
        let mut lines =
            vec![format!("{} <subcommand> [<arg> ...]. Subcommands are:", container.to_uppercase())];
        for Spec { name, help: (arguments, summary), .. } in specs.into_iter().chain([row.spec]) {
            let usage = format!("{} {arguments}", name[container.len() + 1..].to_uppercase());
            lines.push(if usage == " " { "(no subcommand)".into() } else { usage.trim_end().into() });
            lines.push(format!("    {summary}"));
        }
        row.map(|()| {
            Action::shared(move |_, _, out| {
                out.array(lines.len());
                lines.iter().for_each(|line| out.status(line.as_bytes()));
                Ok(())
            })
        })
    };
    containers.into_iter().map(help_row).collect()
}
