//! `moonshard config`: checks a file, or makes one from Redis's.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{ArgMatches, Command};

use super::{Outcome, flags};
use crate::config::{Config, Source, from_redis};
use crate::offline::Offline;

pub(super) fn command() -> Command {
    let check = Command::new("check")
        .about("Check a TOML file, and the scripts, passwords and certificates that it names")
        .after_help("Example:\n  moonshard config check moonshard.toml")
        .args([
            flags::path("file", "FILE").required_unless_present("config").help("The file"),
            flags::file().conflicts_with("file").help("The same, as the daemon takes it"),
        ]);
    let convert = Command::new("from-redis")
        .about("Print a redis.conf as TOML, and list what could not be carried over")
        .after_help("Example:\n  moonshard config from-redis /etc/redis/redis.conf > moonshard.toml")
        .arg(
            flags::path("file", "FILE").required(true).help("The configuration of a Redis or Valkey server"),
        );
    Command::new("config")
        .about("Check a configuration, or convert one from Redis")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([check, convert])
}

pub(super) fn run(matches: &ArgMatches) -> Outcome {
    let (name, matches) = matches.subcommand().expect("it is required");
    let path =
        matches.get_one::<PathBuf>("file").or_else(|| matches.get_one("config")).expect("one is required");
    if name == "check" {
        let config = Source { file: Some(path.clone()), ..Source::default() }.load()?;
        let (tenants, users) = Offline::start(Config { shards: 1, ..config })?.server.check_plan()?;
        return Ok(writeln!(io::stdout(), "{}: ok (tenants: {tenants}, users: {users})", path.display())?);
    }
    let offline = Offline::start(Config { shards: 1, ..Config::default() })?;
    let conversion = from_redis(path, offline.server.engine().catalog())?;
    io::stdout().write_all(conversion.toml.as_bytes())?;
    conversion.omissions.iter().for_each(|omission| eprintln!("not carried over: {omission}"));
    Ok(())
}
