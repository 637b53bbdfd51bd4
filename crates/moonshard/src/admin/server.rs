//! `SHUTDOWN`, and clear answers for the parts of Redis that are left out.

use tokio::sync::oneshot;

use super::prelude::*;
use crate::daemon::Stop;

const NO_CLUSTER: &str = "ERR This instance has cluster support disabled";
const NO_MODULES: &str = "ERR moonshard does not support modules";
const NO_TRACKING: &str = "ERR moonshard does not support client-side caching";

pub(super) fn commands(server: &Arc<Server>) -> Vec<Row> {
    let refused = |name, arity, error: &'static str| {
        Command::new(name, arity, NONE, Keys::None, Action::wire(move |_, _, _| Err(error.into())))
            .help("", "Not supported.")
    };
    vec![
        Command::new(
            "shutdown",
            AtLeast(1),
            ADMIN | OPERATOR | NO_MULTI,
            Keys::None,
            with_server(server, shutdown),
        ),
        refused("cluster", AtLeast(2), NO_CLUSTER),
        refused("asking", Exactly(1), NO_CLUSTER),
        refused("readonly", Exactly(1), NO_CLUSTER),
        refused("readwrite", Exactly(1), NO_CLUSTER),
        Command::new("module|list", Exactly(2), NONE, Keys::None, Action::wire(list_modules))
            .help("", "Give an empty list."),
        refused("module|load", AtLeast(3), NO_MODULES),
        refused("module|loadex", AtLeast(3), NO_MODULES),
        refused("module|unload", Exactly(3), NO_MODULES),
        refused("client|tracking", AtLeast(3), NO_TRACKING),
        refused("client|trackinginfo", Exactly(2), NO_TRACKING),
        refused("client|caching", Exactly(3), NO_TRACKING),
        refused("client|getredir", Exactly(2), NO_TRACKING),
    ]
}

/// Libraries ask this to choose between a module's commands and their own scripts.
fn list_modules(_: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    out.array(0);
    Ok(())
}

fn shutdown(server: &Server, context: &mut Context<'_>, args: &[&[u8]], _: &mut RespWriter) -> Outcome {
    let has = |option| args[1..].iter().any(|word| is(word, option));
    match &args[1..] {
        [word] if is(word, "abort") => Err("ERR No shutdown in progress.")?,
        _ if has("save") && has("nosave") => Err(CommandError::Syntax)?,
        words
            if words
                .iter()
                .all(|word| ["save", "nosave", "now", "force"].iter().any(|known| is(word, known))) => {}
        _ => Err(CommandError::Syntax)?,
    }
    let (refusal, refused) = oneshot::channel();
    let saves = (has("save") || has("nosave")).then(|| has("save"));
    _ = server.shutdown.send(Stop { saves, is_forced: has("force"), refusal: Some(refusal) });
    context.caller.wait = Some(Box::pin(async move {
        // Success is the connection closing as the daemon ends.
        let Ok(()) = refused.await else { return std::future::pending().await };
        let mut out = RespWriter::default();
        out.error(b"ERR Errors trying to SHUTDOWN. Check logs.");
        out
    }));
    Ok(())
}
