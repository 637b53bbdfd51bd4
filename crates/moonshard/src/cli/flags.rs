//! The flags that several subcommands have, and those that stand for settings.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, ValueHint, value_parser};

use crate::config::{self, Setting, Source};

pub(crate) fn path(id: &'static str, value_name: &'static str) -> Arg {
    Arg::new(id).value_name(value_name).value_parser(value_parser!(PathBuf))
}

pub(crate) fn switch(name: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue)
}

pub(super) fn dir() -> Arg {
    path("dir", "DIR").long("dir").default_value("./data").help("The folder of a daemon that is not running")
}

pub(super) fn file() -> Arg {
    path("config", "FILE").long("config")
}

pub(super) fn for_setting(setting: &Setting) -> Arg {
    let help = match setting.usual_value() {
        Some(default) if !default.is_empty() => format!("{} [default: {default}]", setting.help),
        _ => setting.help.into(),
    };
    let (value_name, hint) = match setting.name.rsplit('-').next() {
        Some("dir") => ("DIR", ValueHint::DirPath),
        Some("file") => ("FILE", ValueHint::FilePath),
        _ => ("VALUE", ValueHint::Other),
    };
    Arg::new(setting.name)
        .long(setting.name)
        .aliases(setting.alias)
        .value_name(value_name)
        .value_hint(hint)
        .num_args(1..)
        .allow_negative_numbers(true)
        .help_heading(setting.section())
        .help(help)
}

/// The file, and whichever settings the command has flags for.
pub(super) fn source(matches: &ArgMatches) -> Source {
    let flag = |setting: &Setting| {
        let words = matches.try_get_many::<String>(setting.name).ok()??;
        Some((setting.name.to_owned(), words.map(String::as_str).collect::<Vec<_>>().join(" ")))
    };
    let flags = config::settings().iter().filter_map(flag).collect();
    Source { file: matches.get_one::<PathBuf>("config").cloned(), flags }
}
