//! `CONFIG`.

use std::time::Duration;

use super::deferred;
use super::prelude::*;
use crate::config::{self, Config, Setting};

/// For another change to end. That may be waiting for the transaction's own slices.
const PATIENCE_IN_TRANSACTION: Duration = Duration::from_secs(5);

pub(super) fn commands(server: &Arc<Server>) -> Vec<Row> {
    let reload = deferred(server, |server, _, _, out| Ok(server.reload().map(|()| out.ok())?));
    let shared = server.clone();
    vec![
        Command::new("config|get", AtLeast(3), ADMIN, Keys::None, with_server(server, get))
            .help("<pattern> [<pattern> ...]", "Show the settings whose names match."),
        Command::new(
            "config|set",
            AtLeast(4),
            ADMIN | OPERATOR | SECRET,
            Keys::None,
            Action::wire(move |context, args, out| set(&shared, context, args, out)),
        )
        .help("<name> <value> [<name> <value> ...]", "Change settings, all or none."),
        Command::new("config|reload", Exactly(2), ADMIN | OPERATOR | NO_MULTI, Keys::None, reload)
            .help("", "Read the configuration file again, all or nothing, as SIGHUP does."),
        Command::new("config|resetstat", Exactly(2), ADMIN, Keys::None, Action::wire(resetstat))
            .help("", "Start the figures of INFO from zero."),
    ]
}

/// Only an operator sees the daemon-wide settings, apart from the two that bound every request.
fn get(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let own = server.roster().member(context.tenant().name()).map(|member| member.config.clone());
    let (own, daemons) = (own.ok_or(DROPPED)?, server.config().clone());
    let is_shown = |setting: &&Setting| {
        let bounds_requests = matches!(setting.name, "proto-max-bulk-len" | "client-query-buffer-limit");
        !setting.is_secret && (setting.is_per_tenant || bounds_requests || context.caller.is_operator())
    };
    let value = |setting: &Setting| setting.get(if setting.is_per_tenant { &own } else { &daemons });
    let shown = config::settings().iter().filter(is_shown);
    let values = shown.flat_map(|setting| setting.names().map(|name| (name, value(setting))));
    let values = values.chain([("databases", keyspace::DATABASES.to_string())]);
    let patterns: Vec<_> = args[2..].iter().map(|pattern| pattern.to_ascii_lowercase()).collect();
    let found: Vec<_> = values
        .filter(|(name, _)| patterns.iter().any(|pattern| context.matches(pattern, name.as_bytes())))
        .collect();
    out.map(found.len());
    for (name, value) in found {
        out.text(name);
        out.text(&value);
    }
    Ok(())
}

fn set(server: &Arc<Server>, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else { return Err(CommandError::Syntax.into()) };
    let failed = |name: &str, problem: &str| {
        format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {problem}")
    };
    let (mut values, mut scratch) = (Vec::<(&Setting, _)>::new(), Config::default());
    for [name, value] in pairs {
        let name = printable(name);
        let setting = config::find(&name)
            .ok_or_else(|| format!("ERR Unknown option or number of arguments for CONFIG SET - '{name}'"))?;
        let value = match str::from_utf8(value) {
            _ if setting.is_fixed => Err("can't set immutable config".into()),
            _ if values.iter().any(|(seen, _)| seen.name == setting.name) => {
                Err("duplicate parameter".into())
            }
            Ok(value) => setting.set(&mut scratch, value).map(|()| value.to_owned()),
            Err(_) => Err("argument must be UTF-8 text".into()),
        };
        values.push((setting, value.map_err(|problem| failed(&name, &problem))?));
    }
    let (shared, tenant) = (server.clone(), context.tenant().clone());
    let patience = if context.may_wait() { Duration::MAX } else { PATIENCE_IN_TRANSACTION };
    let adjusted =
        server.doorman().runtime.spawn_blocking(move || shared.adjust(tenant.name(), &values, patience));
    let outcome = context.wait_in_place(adjusted).map_err(|_| "ERR the server is shutting down")?;
    outcome.map_err(|error| failed(&error.place, &error.problem))?;
    super::persistence::confirm_settings(server, context, out);
    Ok(())
}

fn resetstat(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.publish_figures();
    context.tenant().reset_stats();
    out.ok();
    Ok(())
}
