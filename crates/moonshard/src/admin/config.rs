//! `CONFIG`.

use commands::glob;

use super::prelude::*;
use crate::config::{self, Config};

pub(super) fn commands(server: &Arc<Server>) -> Vec<Row> {
    vec![
        Command::new("config|get", AtLeast(3), ADMIN, Keys::None, with_server(server, get))
            .help("<pattern> [<pattern> ...]", "Show the settings whose names match."),
        Command::new("config|set", AtLeast(4), ADMIN | SECRET, Keys::None, with_server(server, set))
            .help("<name> <value> [<name> <value> ...]", "Change settings, all or none."),
        Command::new("config|resetstat", Exactly(2), ADMIN, Keys::None, Action::wire(resetstat))
            .help("", "Start the figures of INFO from zero."),
    ]
}

fn get(server: &Server, _: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let patterns: Vec<_> = args[2..].iter().map(|pattern| pattern.to_ascii_lowercase()).collect();
    let config = server.config();
    let shown = config::settings().iter().filter(|setting| !setting.is_secret);
    let values = shown.flat_map(|setting| setting.names().map(|name| (name, setting.get(&config))));
    let values = values.chain([("databases", keyspace::DATABASES.to_string())]);
    let found: Vec<_> = values
        .filter(|(name, _)| patterns.iter().any(|pattern| glob::matches(pattern, name.as_bytes())))
        .collect();
    out.map(found.len());
    for (name, value) in found {
        out.text(name);
        out.text(&value);
    }
    Ok(())
}

fn set(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else { return Err(CommandError::Syntax.into()) };
    server.reconfigure(context.tenant(), |config| apply(config, pairs))?;
    super::persistence::confirm_settings(server, context, out);
    Ok(())
}

fn apply(config: &mut Config, pairs: &[[&[u8]; 2]]) -> Result<(), String> {
    let failed = |name: &str, problem: &str| {
        format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {problem}")
    };
    let mut seen = Vec::new();
    for [name, value] in pairs {
        let name = printable(name);
        let setting = config::find(&name)
            .ok_or_else(|| format!("ERR Unknown option or number of arguments for CONFIG SET - '{name}'"))?;
        let outcome = match str::from_utf8(value) {
            _ if setting.is_fixed => Err("can't set immutable config".into()),
            _ if seen.contains(&setting.name) => Err("duplicate parameter".into()),
            Ok(value) => setting.set(config, value),
            Err(_) => Err("argument must be UTF-8 text".into()),
        };
        outcome.map_err(|problem| failed(&name, &problem))?;
        seen.push(setting.name);
    }
    config.check().map_err(|error| failed(&error.place, &error.problem))
}

fn resetstat(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.publish_figures();
    context.tenant().reset_stats();
    out.ok();
    Ok(())
}
