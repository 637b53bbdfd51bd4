//! `moonshard run`: one script on an instance that has no port and no folder.

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use resp::{Limits, Protocol, Reply, RespWriter};
use shards::{Engine, Session, Step, Tenant, Trace};
use storage::Loaded;
use storage::aof::Source;

use super::flags::switch;
use super::{Outcome, flags, reply};
use crate::config::{self, ConfigError};
use crate::offline::Offline;
use crate::script_files::ScriptFile;
use crate::tenancy::DEFAULT;

/// The same on every machine, and enough that unrelated keys seldom share one.
const SHARDS: usize = 8;
const SETTINGS: [&str; 4] =
    ["script-timeout", "lua-memory", "script-rollback-on-error", "deterministic-scripts"];
const MAX_NAMED_KEYS: usize = 10;

const EXAMPLES: &str = "\
Examples:
  moonshard run limiter.lua user:1 , 10 60
  moonshard run --trace --rdb dump.rdb transfer.lua alice bob , 25
  moonshard run library.lua --function take user:1
  moonshard run echo.lua , -- --word-with-dashes";

pub(super) fn command() -> Command {
    let setting = |name| flags::for_setting(config::find(name).expect("it is in the table")).num_args(1);
    Command::new("run")
        .about("Run a script on a throwaway instance, and print its reply")
        .after_help(EXAMPLES)
        .args([
            flags::path("script", "SCRIPT").required(true).help("A Lua file"),
            Arg::new("words")
                .value_name("KEY... , ARG")
                .num_args(0..)
                .action(ArgAction::Append)
                .allow_negative_numbers(true)
                .value_parser(value_parser!(OsString))
                .help("The keys, a comma with a space on each side, and the arguments"),
            switch("trace").help("Show each redis.call with its line, shard and reply"),
            flags::path("rdb", "FILE")
                .long("rdb")
                .help("Start from an RDB or append-only file, which is only read"),
            Arg::new("function")
                .long("function")
                .value_name("NAME")
                .help("SCRIPT is a library: call this function"),
            switch("resp3").help("Reply as to a client that speaks RESP3"),
            switch("raw").help("Print bare values, as when the output is no terminal"),
            switch("no-raw")
                .overrides_with("raw")
                .help("Print types, quotes and numbering, as on a terminal"),
            flags::file().help("Take the top-level settings of this TOML file"),
            setting("shards")
                .help_heading(None)
                .help(format!("How many shards there are [default: {SHARDS}]")),
        ])
        .args(SETTINGS.map(setting))
}

pub(super) fn run(matches: &ArgMatches) -> Outcome {
    let mut config = flags::source(matches).load()?;
    if !config.places.contains_key("shards") {
        config.shards = SHARDS;
    }
    let path = matches.get_one::<PathBuf>("script").expect("it is required");
    let file = ScriptFile::read(path)
        .map_err(|problem| ConfigError { place: path.display().to_string(), problem })?;
    let words: Vec<_> =
        matches.get_many::<OsString>("words").unwrap_or_default().map(|word| word.as_bytes()).collect();
    let comma = words.iter().position(|word| word == b",").unwrap_or(words.len());
    let (keys, args) = (&words[..comma], words.get(comma + 1..).unwrap_or_default());
    if let Some(key) = keys.iter().find(|key| comma == words.len() && key.contains(&b',')) {
        eprintln!(
            "note: {} is taken as a key; a comma before arguments needs spaces around it",
            resp::Quoted(key)
        );
    }

    let offline = Offline::start(config.clone())?;
    let engine = offline.server.engine();
    let tenant = engine.add_tenant(DEFAULT, config.tenant);
    if let Some(path) = matches.get_one::<PathBuf>("rdb") {
        load(engine, &tenant, path)?;
    }
    let protocol = if matches.get_flag("resp3") { Protocol::Resp3 } else { Protocol::Resp2 };
    let ask = |words: &[&[u8]]| {
        let (reply, trace) = ask(engine, &tenant, protocol, words)?;
        show_trace(&trace, path, matches.get_flag("trace"));
        match reply.as_bytes() {
            [b'-', line @ ..] => Err(file.explain(&commands::printable(line.trim_ascii_end()))),
            _ => Ok(reply),
        }
    };
    let call: [&[u8]; 2] = match matches.get_one::<String>("function") {
        Some(name) => {
            ask(&[b"FUNCTION", b"LOAD", b"REPLACE", &file.body]).map(|_| [b"FCALL", name.as_bytes()])?
        }
        None if file.is_library() => Err(format!("{} is a library; choose a --function", path.display()))?,
        None => [b"EVAL", &file.body],
    };
    let reply = ask(&[&call[..], &[keys.len().to_string().as_bytes()], keys, args].concat())?;
    let is_raw = matches.get_flag("raw") || !(matches.get_flag("no-raw") || io::stdout().is_terminal());
    Ok(reply::print(reply.as_bytes(), is_raw, &mut BufWriter::new(io::stdout()))?)
}

fn load(engine: &Engine, tenant: &Arc<Tenant>, path: &Path) -> Outcome {
    let mut loaded = Loaded::empty(tenant.router(), tenant.settings().data);
    loaded.import(Source::open(path)?, |_| ())?;
    Ok(engine.install(tenant, loaded.db.detach_all(), &loaded.code)?)
}

/// Sends one command as a client would.
fn ask(
    engine: &Engine,
    tenant: &Arc<Tenant>,
    protocol: Protocol,
    words: &[&[u8]],
) -> Result<(RespWriter, Trace), String> {
    let (mut wire, mut requests, bound) =
        (RespWriter::default(), resp::Requests::default(), Limits::MAX_REQUEST_BYTES);
    wire.array(words.len());
    words.iter().for_each(|word| wire.bulk(word));
    requests.room().extend_from_slice(wire.as_bytes());
    let limits = Limits { bulk_bytes: bound, request_bytes: bound, authenticated: true };
    requests.split(&limits).map_err(|error| error.to_string())?;

    let ((sender, receiver), tenant) = (mpsc::channel(), tenant.clone());
    engine.on_shard(0, move |shard| {
        let (shard, mut session) = (shard.clone(), Session::new(shard, tenant, String::new(), String::new()));
        (session.requests, session.caller.is_authenticated) = (requests, true);
        session.caller.trace = Some(Box::default());
        session.out.set_protocol(protocol);
        tokio::task::spawn_local(async move {
            let Session { out, mut caller, .. } = *shard.serve(session).await;
            _ = sender.send((out, *caller.trace.take().unwrap_or_default()));
        });
    });
    receiver.recv().map_err(|error| error.to_string())
}

/// All of this goes to standard error, which leaves standard output to the reply.
fn show_trace(trace: &Trace, path: &Path, shows_calls: bool) {
    for step in &trace.steps {
        match step {
            Step::Log(message) => eprintln!("log: {message}"),
            Step::Call { line, command, shards, reply } if shows_calls => {
                let shards: Vec<_> = shards.iter().map(|shard| shard.to_string()).collect();
                let shards = match &shards[..] {
                    [] => "no shard".into(),
                    [shard] => format!("shard {shard}"),
                    _ => format!("shards {}", shards.join(" ")),
                };
                let line = line.map(|line| format!(":{line}")).unwrap_or_default();
                let reply = reply.clone().unwrap_or_else(|error| format!("(error) {error}"));
                eprintln!("{}{line}: [{shards}] {command} -> {reply}", path.display());
            }
            Step::Call { .. } => {}
        }
    }
    if shows_calls && trace.omitted_steps > 0 {
        eprintln!("note: {} more steps are not shown", trace.omitted_steps);
    }
    if !trace.undeclared.is_empty() {
        eprintln!(
            "note: undeclared keys: {}. They work, but may cost a rerun; pass them before the comma",
            some_of(trace.undeclared.iter().cloned())
        );
    }
    if trace.key_by_shard.len() > 1 {
        eprintln!(
            "note: the keys are spread over {} shards: {}. The script holds them all; a shared {{hash tag}} keeps keys on one",
            trace.key_by_shard.len(),
            some_of(trace.key_by_shard.iter().map(|(shard, key)| format!("{key} on {shard}")))
        );
    }
}

fn some_of(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = (items.len() > MAX_NAMED_KEYS).then(|| "and more".into());
    items.take(MAX_NAMED_KEYS).chain(more).collect::<Vec<_>>().join(", ")
}
