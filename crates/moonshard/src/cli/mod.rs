//! The command line: its grammar, and what becomes of the process.

mod check;
mod config;
pub(crate) mod flags;
mod meter;
mod reply;
mod run;
mod transfer;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;
use nix::sys::signal::{SigHandler, Signal, signal};

use crate::config::ConfigError;
use crate::daemon::{Daemon, StartError};
use crate::{logging, top};

const NAME: &str = "moonshard";

const EPILOGUE: &str = "\
Examples:
  moonshard                                    Serve on 127.0.0.1:6379, with the data in ./data
  moonshard --port 6380 --scripts-dir scripts  Preload a folder of .lua files
  moonshard --config moonshard.toml            Take settings, tenants and users from a file
  moonshard run limiter.lua user:1 , 10 60     Try a script with no server
  moonshard top                                Watch a running daemon
  moonshard config from-redis redis.conf       Convert a Redis configuration

Exit codes:
  0  Success
  1  The work failed, or the script gave an error
  2  A mistake in the command line or the configuration
  3  The daemon cannot have its port or its folder";

type Outcome = Result<(), Box<dyn Error>>;

fn command() -> Command {
    let completions = Command::new("completions")
        .about("Print the completions for a shell")
        .after_help("Example:\n  source <(moonshard completions bash)")
        .arg(Arg::new("shell").value_name("SHELL").required(true).value_parser(value_parser!(Shell)));
    Command::new(NAME)
        .version(crate::VERSION)
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(EPILOGUE)
        .args_override_self(true)
        .args_conflicts_with_subcommands(true)
        .arg(flags::file().help("A TOML file of settings, tenants and users. Flags override it"))
        .args(crate::config::settings().iter().map(flags::for_setting))
        .subcommand(run::command())
        .subcommand(top::command())
        .subcommand(config::command())
        .subcommand(check::command())
        .subcommands(transfer::commands())
        .subcommand(completions)
}

pub fn main() -> ExitCode {
    // The first allocations would each take a whole one.
    crate::allocator::allow_huge_pages(false);
    abort_on_panic();
    let matches = command().get_matches();
    let outcome = match matches.subcommand() {
        Some((name, matches)) => use_tool(name, matches),
        None => serve(&matches),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    _ = writeln!(io::stderr(), "{NAME}: {error}");
    ExitCode::from(match error.downcast_ref() {
        Some(StartError::Config(_)) => 2,
        Some(_) => 3,
        None if error.is::<ConfigError>() => 2,
        None => 1,
    })
}

fn serve(matches: &ArgMatches) -> Outcome {
    let config = flags::source(matches).load()?;
    logging::start(&config);
    if Daemon::start(config)?.run() { Ok(()) } else { Err("a journal could not be closed whole".into()) }
}

fn use_tool(name: &str, matches: &ArgMatches) -> Outcome {
    end_quietly_on_closed_pipe();
    match name {
        "run" => run::run(matches),
        "top" => top::run(matches),
        "config" => config::run(matches),
        "check" => check::run(matches),
        "import" => transfer::import(matches),
        "export" => transfer::export(matches),
        _ => {
            // The generator panics if it cannot write.
            let (shell, mut script): (&Shell, _) =
                (matches.get_one("shell").expect("it is required"), Vec::new());
            clap_complete::generate(*shell, &mut command(), NAME, &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

/// A half-changed keyspace must not go on serving, whichever profile this was built with.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

/// As other tools do when `head` has seen enough. The daemon outlives the reader of its log.
#[allow(unsafe_code)]
fn end_quietly_on_closed_pipe() {
    // SAFETY: the default action runs none of our code, and there was no handler to lose.
    _ = unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) };
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use nix::sys::resource::{Resource, setrlimit};

    use super::*;

    /// Tests are built to unwind. This one runs itself again, as the process that is to end.
    #[test]
    fn a_panic_on_any_thread_is_reported_and_ends_the_process() {
        const IS_CHILD: &str = "MOONSHARD_TEST_PANICS";
        if std::env::var_os(IS_CHILD).is_some() {
            setrlimit(Resource::RLIMIT_CORE, 0, 0).unwrap();
            abort_on_panic();
            _ = std::thread::spawn(|| panic!("a bug on a shard")).join();
            return;
        }
        let child = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
            .envs([(IS_CHILD, "1"), ("RUST_BACKTRACE", "0")])
            .output()
            .unwrap();
        assert_eq!(child.status.signal(), Some(Signal::SIGABRT as i32));
        assert!(String::from_utf8_lossy(&child.stderr).contains("a bug on a shard"));
    }
}
