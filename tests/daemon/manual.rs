//! Keeps `docs/commands.md` in step with the command table. `UPDATE_DOCS=1` rewrites it.

use std::collections::BTreeMap;
use std::fmt::Write;

use testkit::{Client, Endpoint, Value};

use crate::harness::Daemon;
use crate::probes::text;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");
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

#[test]
fn the_page_of_commands_is_current() {
    let daemon = Daemon::with_shards(1);
    let page = page(&mut daemon.connect());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE).is_ok_and(|kept| kept == page),
        "docs/commands.md is stale; run {REGENERATE}"
    );
}
