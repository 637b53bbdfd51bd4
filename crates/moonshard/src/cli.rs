//! The command line.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Arg, ArgMatches, Command, value_parser};

use crate::config::{self, Config, ConfigError, Source};
use crate::daemon::Daemon;
use crate::persistence::{check, transfer};
use crate::top;

/// As clap uses for a bad flag.
const BAD_CONFIGURATION: u8 = 2;

fn command() -> Command {
    let defaults = Config::default();
    let flags = config::settings().iter().map(|setting| {
        let default = Some(setting.get(&defaults)).filter(|default| !default.is_empty());
        Arg::new(setting.name)
            .long(setting.name)
            .aliases(setting.alias)
            .value_name("VALUE")
            .num_args(1..)
            .allow_negative_numbers(true)
            .help(
                default
                    .map_or(setting.help.into(), |default| format!("{} [default: {default}]", setting.help)),
            )
    });
    let file = Arg::new("config").long("config").value_name("FILE").value_parser(value_parser!(PathBuf));
    Command::new("moonshard")
        .version(crate::VERSION)
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .args_override_self(true)
        .arg(file.help("A TOML file of these settings. Flags override it"))
        .args(flags)
        .subcommand(check::command())
        .subcommand(top::command())
        .subcommands(transfer::commands())
}

fn configure(matches: &ArgMatches) -> Result<Config, ConfigError> {
    let flag = |setting: &config::Setting| {
        let words = matches.get_many::<String>(setting.name)?;
        Some((setting.name.to_owned(), words.map(String::as_str).collect::<Vec<_>>().join(" ")))
    };
    let flags = config::settings().iter().filter_map(flag).collect();
    Source { file: matches.get_one::<PathBuf>("config").cloned(), flags }.load()
}

pub fn main() -> ExitCode {
    let matches = command().get_matches();
    if let Some((name, matches)) = matches.subcommand() {
        let outcome = match name {
            "import" => transfer::import(matches),
            "export" => transfer::export(matches),
            "top" => top::run(matches),
            _ => check::run(matches),
        };
        return u8::from(outcome.inspect_err(|error| eprintln!("moonshard: {error}")).is_err()).into();
    }
    let config = match configure(&matches) {
        Ok(config) => config,
        Err(error) => {
            eprintln!("moonshard: {error}");
            return BAD_CONFIGURATION.into();
        }
    };
    tracing_subscriber::fmt().with_max_level(config.loglevel).with_target(false).with_ansi(false).init();
    match Daemon::start(config) {
        Ok(daemon) => u8::from(!daemon.run()).into(),
        Err(error) => {
            eprintln!("moonshard: {error}");
            ExitCode::FAILURE
        }
    }
}
