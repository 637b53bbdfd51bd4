//! `COMMAND`: the command table, as client libraries read it.

use std::collections::BTreeMap;

use commands::{Arity, Spec, Unmatched};

use super::prelude::*;

pub(super) fn commands() -> Vec<Row> {
    let row = |name, arity, action| Command::new(name, arity, NONE, Keys::None, action);
    vec![
        row("command|", Exactly(1), Action::shared(info)).help("", "Describe every command."),
        row("command|info", AtLeast(2), Action::shared(info))
            .help("[<command> ...]", "Describe some commands, or all."),
        row("command|count", Exactly(2), Action::shared(count)).help("", "Count the commands."),
        row("command|list", AtLeast(2), Action::shared(list))
            .help("[FILTERBY ACLCAT <category> | PATTERN <pattern>]", "Name the commands."),
        row("command|getkeys", AtLeast(3), Action::shared(getkeys))
            .help("<command> [<arg> ...]", "Pick out a command's keys."),
    ]
}

/// A top-level name, with its own row if it has one, and its subcommands.
#[derive(Default)]
struct Entry {
    own: Option<Spec>,
    subcommands: Vec<Spec>,
}

fn entries(context: &Context<'_>) -> BTreeMap<&'static str, Entry> {
    let mut entries = BTreeMap::<_, Entry>::new();
    for spec in context.engine().catalog().commands().iter().map(|row| row.spec) {
        match spec.name.split_once('|') {
            None => entries.entry(spec.name).or_default().own = Some(spec),
            Some((name, "")) => {
                entries.entry(name).or_default().own = Some(Spec { name, arity: AtLeast(1), ..spec })
            }
            Some((name, _)) => {
                let entry = entries.entry(name).or_default();
                entry.own.get_or_insert(Spec {
                    name,
                    arity: AtLeast(2),
                    flags: NONE,
                    keys: Keys::None,
                    ..spec
                });
                entry.subcommands.push(spec);
            }
        }
    }
    entries
}

/// The first key, the last, and the step between them, as far as they are fixed.
fn key_positions(keys: Keys) -> [i64; 3] {
    match keys {
        Keys::None | Keys::Counted(_) | Keys::Found(_) => [0, 0, 0],
        Keys::At(index) => [index as i64, index as i64, 1],
        Keys::From(first) => [first as i64, -1, 1],
        Keys::Pair => [1, 2, 1],
        Keys::Alternating => [1, -1, 2],
        Keys::BeforeLast => [1, -2, 1],
        Keys::StoreCounted => [1, 1, 1],
    }
}

fn describe(spec: &Spec, subcommands: &[Spec], out: &mut dyn Reply) {
    let names = [
        (WRITE, "write"),
        (READ, "readonly"),
        (GROWS, "denyoom"),
        (ADMIN, "admin"),
        (NO_SCRIPT, "noscript"),
        (BLOCKS, "blocking"),
        (FAST, "fast"),
        (NO_AUTH, "no_auth"),
        (NO_MULTI, "no_multi"),
    ];
    let flags =
        names.into_iter().filter(|(flag, _)| spec.flags.contains(*flag)).map(|(_, name)| name.to_owned());
    let movable = matches!(spec.keys, Keys::Counted(_) | Keys::StoreCounted | Keys::Found(_))
        .then(|| "movablekeys".into());
    let statuses = |texts: Vec<String>, out: &mut dyn Reply| {
        out.set(texts.len());
        texts.iter().for_each(|text| out.status(text.as_bytes()));
    };
    out.array(10);
    out.text(spec.name);
    out.integer(match spec.arity {
        Arity::Exactly(words) => words as i64,
        Arity::AtLeast(words) => -(words as i64),
    });
    statuses(flags.chain(movable).collect(), out);
    key_positions(spec.keys).into_iter().for_each(|position| out.integer(position));
    statuses(spec.categories().iter().map(|category| format!("@{category}")).collect(), out);
    // Tips and key specifications serve cluster clients only.
    out.set(0);
    out.set(0);
    out.array(subcommands.len());
    subcommands.iter().for_each(|subcommand| describe(subcommand, &[], out));
}

fn info(context: &mut Context<'_>, args: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    let entries = entries(context);
    let names: Vec<String> = match args.get(2..).unwrap_or_default() {
        [] => entries.keys().map(|&name| name.into()).collect(),
        given => given.iter().map(|name| printable(name).to_ascii_lowercase()).collect(),
    };
    out.array(names.len());
    for name in &names {
        let entry = name.split('|').next().and_then(|top| entries.get(top));
        match entry
            .and_then(|entry| entry.own.iter().chain(&entry.subcommands).find(|spec| spec.name == name))
        {
            _ if out.is_full() => break,
            Some(spec) => describe(spec, entries.get(spec.name).map_or(&[], |entry| &entry.subcommands), out),
            None => out.null(),
        }
        context.pace(32);
    }
    Ok(())
}

fn count(context: &mut Context<'_>, _: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    out.count(entries(context).len());
    Ok(())
}

fn list(context: &mut Context<'_>, args: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    let mut specs: Vec<_> = entries(context)
        .into_values()
        .flat_map(|entry| entry.own.into_iter().chain(entry.subcommands))
        .collect();
    match args[2..] {
        [] => {}
        [by, kind, _] if is(by, "filterby") && is(kind, "module") => specs.clear(),
        [by, kind, category] if is(by, "filterby") && is(kind, "aclcat") => {
            specs.retain(|spec| spec.categories().iter().any(|name| is(category, name)));
        }
        [by, kind, pattern] if is(by, "filterby") && is(kind, "pattern") => {
            let pattern = pattern.to_ascii_lowercase();
            specs.retain(|spec| context.matches(&pattern, spec.name.as_bytes()));
        }
        _ => Err(CommandError::Syntax)?,
    }
    out.array(specs.len());
    specs.iter().for_each(|spec| out.text(spec.name));
    Ok(())
}

fn getkeys(context: &mut Context<'_>, args: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    let args = &args[2..];
    let (_, row) = context.engine().catalog().find(args).map_err(|unmatched| match unmatched {
        Unmatched::Arity(_) => "ERR Invalid number of arguments specified for command",
        _ => "ERR Invalid command specified",
    })?;
    let mut keys = Vec::new();
    row.spec.keys.for_each(args, |index| keys.push(args[index]));
    match row.spec.keys {
        Keys::None => Err("ERR The command has no key arguments")?,
        _ if keys.is_empty() && !row.spec.flags.contains(RUNS_SCRIPT) => {
            Err("ERR Invalid arguments specified for command")?
        }
        _ => out.array(keys.len()),
    }
    keys.into_iter().for_each(|key| out.bulk(key));
    Ok(())
}
