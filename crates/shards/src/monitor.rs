//! `MONITOR`: shows a tenant's commands as they commit.

use std::fmt::Write;

use commands::Arity::Exactly;
use commands::flags::*;
use commands::{Command, Keys, Spec};
use resp::{Reply, RespWriter};

use crate::executor::{Context, Executor, Outcome};
use crate::pubsub::Outgoing;
use crate::session::Caller;
use crate::table::{Action, Row};

pub(crate) fn commands() -> Vec<Row> {
    vec![Command::new("monitor", Exactly(1), ADMIN | DANGEROUS, Keys::None, Action::wire(monitor))]
}

fn monitor(Context { executor, caller }: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    if executor.in_transaction {
        return Err("ERR MONITOR isn't allowed for DENY BLOCKING client".into());
    }
    if !std::mem::replace(&mut caller.is_monitor, true) {
        caller.tenant.update(|state| {
            state.monitors = state.monitors.iter().chain([&caller.client]).cloned().collect()
        });
        out.ok();
    }
    Ok(())
}

impl Caller {
    pub(crate) fn stop_monitoring(&mut self) {
        if std::mem::take(&mut self.is_monitor) {
            self.tenant.update(|state| {
                state.monitors =
                    state.monitors.iter().filter(|client| client.id != self.client.id).cloned().collect();
            });
        }
    }
}

/// The words of a command that may be shown to others.
pub(crate) fn redacted<'a>(spec: &Spec, args: &[&'a [u8]]) -> impl Iterator<Item = &'a [u8]> {
    let shown = if spec.flags.contains(SECRET) { spec.name.split('|').count() } else { args.len() };
    args.iter().enumerate().map(move |(index, arg)| if index < shown { *arg } else { b"(redacted)" })
}

impl Executor {
    #[cold]
    pub(crate) fn show_to_monitors(&mut self, source: &str, spec: &Spec, args: &[&[u8]]) {
        if spec.flags.contains(ADMIN) {
            return;
        }
        let (now_us, database) = (self.db.now_us(), self.db.database());
        let mut line = format!("{}.{:06} [{database} {source}]", now_us / 1_000_000, now_us % 1_000_000);
        for arg in redacted(spec, args) {
            _ = write!(line, " {}", resp::Quoted(arg));
        }
        self.outbox.push(Outgoing::Monitored(line));
    }
}
