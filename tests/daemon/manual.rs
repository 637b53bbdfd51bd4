//! Keeps the pages of commands and settings, and the example file, in step with their tables.
//! `UPDATE_DOCS=1` rewrites them.

use std::collections::BTreeMap;
use std::fmt::Write;

use moonshard::config::{Config, settings};
use testkit::{Client, Endpoint, Value};

use crate::harness::Daemon;
use crate::probes::text;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const REGENERATE: &str = "UPDATE_DOCS=1 cargo test -p moonshard --test daemon manual";

const INTRODUCTION: &str = "\
Commands take the arguments and give the replies that they do on Redis; [differences.md](differences.md) lists the
exceptions. Each works in RESP2 and RESP3, over keys on any shards, and from scripts unless it is flagged `noscript`.

*Words* counts the command's name too. *Keys* gives their positions, where the first argument is 1. The flags are
those of `COMMAND INFO`: `denyoom` is refused past `maxmemory`, and `no_multi` inside a transaction.
";

/// The ACL categories that are families, with their headings.
const FAMILIES: [(&str, &str); 14] = [
    ("@scripting", "Scripts and functions"),
    ("@string", "Strings"),
    ("@bitmap", "Bits"),
    ("@hash", "Hashes"),
    ("@list", "Lists"),
    ("@set", "Sets"),
    ("@sortedset", "Sorted sets"),
    ("@stream", "Streams"),
    ("@hyperloglog", "HyperLogLog"),
    ("@geo", "Geo"),
    ("@keyspace", "Keys and databases"),
    ("@transaction", "Transactions"),
    ("@pubsub", "Pub/sub"),
    ("@connection", "Connections"),
];

/// What `HELP` says of a subcommand: its arguments, and its job.
fn help(client: &mut Client, name: &str) -> Option<(String, String)> {
    let (container, subcommand) = name.split_once(' ')?;
    let lines: Vec<_> = client.query(&format!("{container} HELP")).items().iter().map(text).collect();
    let entry = lines[1..].windows(2).find(|pair| pair[0].split(' ').next() == Some(subcommand))?;
    Some((entry[0][subcommand.len()..].into(), entry[1].trim().into()))
}

/// The family of an entry of `COMMAND`, and its row.
fn row(client: &mut Client, entry: &[Value]) -> (usize, String) {
    let name = text(&entry[0]).to_uppercase().replace('|', " ");
    let [arity, first, last, step] = [1, 3, 4, 5].map(|at| entry[at].as_integer().unwrap());
    let mut flags: Vec<_> = entry[2].items().iter().map(text).collect();
    let keys = match (first, last, step) {
        _ if flags.pop_if(|flag| flag == "movablekeys").is_some() => "by its arguments".into(),
        (0, ..) => String::new(),
        (_, -1, 2) => "1, 3, ...".into(),
        (_, -1, _) => format!("{first} to the last"),
        (_, -2, _) => "all but the last".into(),
        _ if first == last => first.to_string(),
        _ => format!("{first} to {last}"),
    };
    let words = format!("{}{}", arity.abs(), if arity < 0 { "+" } else { "" });
    let (arguments, job) = help(client, &name).unwrap_or_default();
    let cells = [format!("`{name}{arguments}`"), words, keys, flags.join(", "), job];
    let categories: Vec<_> = entry[6].items().iter().map(text).collect();
    let family = FAMILIES.iter().position(|(category, _)| categories.iter().any(|known| known == category));
    (
        family.unwrap_or(FAMILIES.len()),
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | ")),
    )
}

fn page(client: &mut Client) -> String {
    let mut tables = BTreeMap::<usize, Vec<String>>::new();
    for command in client.query("COMMAND").items() {
        let subcommands = command.items()[9].items();
        let runs_bare = subcommands.is_empty() || command.items()[1] == Value::Integer(-1);
        for entry in runs_bare.then_some(command).into_iter().chain(subcommands) {
            let (family, row) = row(client, entry.items());
            tables.entry(family).or_default().push(row);
        }
    }
    let mut page = format!(
        "# Commands\n\n{INTRODUCTION}\nThis page is generated from the command table by\n`{REGENERATE}`.\n"
    );
    for (family, mut rows) in tables {
        rows.sort_by_key(|row| row.replace('`', " "));
        let heading = FAMILIES.get(family).map_or("Server", |(_, heading)| heading);
        let header = "| Command | Words | Keys | Flags | Notes |\n|---|---|---|---|---|";
        write!(page, "\n## {heading}\n\n{header}\n{}", rows.concat()).unwrap();
    }
    page
}

fn assert_current(name: &str, page: &str) {
    let path = format!("{ROOT}/{name}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|kept| kept == page),
        "{name} is stale; run {REGENERATE}"
    );
}

#[test]
fn the_page_of_commands_is_current() {
    assert_current("docs/commands.md", &page(&mut Daemon::with_shards(1).connect()));
}

#[test]
fn the_page_of_settings_is_current() {
    let kept = std::fs::read_to_string(format!("{ROOT}/docs/configuration.md")).unwrap();
    let mut page = format!("{}{REGENERATE}`.\n", kept.split_once(REGENERATE).unwrap().0);
    for section in settings().chunk_by(|one, next| one.section() == next.section()) {
        let header = "| Setting | Default | Scope | Meaning |\n|---|---|---|---|";
        writeln!(page, "\n### {}\n\n{header}", section[0].section()).unwrap();
        for setting in section {
            let names = setting.names().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", or ");
            let default = match setting.usual_value().as_deref() {
                None => "by the machine".into(),
                Some("") => "none".into(),
                Some(value) => format!("`{value}`"),
            };
            let scope = if setting.is_per_tenant { "tenant" } else { "daemon" };
            let restart = if setting.is_fixed { ", restart" } else { "" };
            writeln!(page, "| {names} | {default} | {scope}{restart} | {} |", setting.help).unwrap();
        }
    }
    assert_current("docs/configuration.md", &page);
}

#[test]
fn the_example_has_every_setting_with_its_default() {
    let mut text =
        "# Every setting of moonshard, with its default. Each is also a flag, and flags override the file.\n\
        # SIGHUP reloads the file. For tenants and users, see tenants.toml.\n"
            .to_owned();
    let parts =
        [(false, "The daemon"), (true, "The defaults for all tenants, which [tenants.NAME] may override")];
    for (is_per_tenant, title) in parts {
        writeln!(text, "\n## {title}").unwrap();
        for setting in settings().iter().filter(|setting| setting.is_per_tenant == is_per_tenant) {
            let restart = if setting.is_fixed { " A change needs a restart." } else { "" };
            let value = match setting.usual_value() {
                None if setting.name == "shards" => "4".into(),
                None => r#""8gb""#.into(),
                Some(value) if value.parse::<i64>().is_ok() => value,
                Some(value) => format!("{value:?}"),
            };
            writeln!(text, "\n# {}.{restart}\n#{} = {value}", setting.help, setting.name).unwrap();
        }
    }
    assert_current("config/moonshard.toml", &text);

    let uncommented =
        text.lines().filter_map(|line| line.strip_prefix('#')).filter(|line| !line.starts_with([' ', '#']));
    let (file, mut config) = (tempfile::NamedTempFile::new().unwrap(), Config::default());
    std::fs::write(&file, uncommented.collect::<Vec<_>>().join("\n")).unwrap();
    config.read_file(file.path()).unwrap();
    assert_eq!(
        config,
        Config { shards: 4, daemon_maxmemory: 8 << 30, places: config.places.clone(), ..Config::default() }
    );
}
