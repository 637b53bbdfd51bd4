//! Help, exit codes, pipes and the log.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use serde_json::Value;
use testkit::Endpoint;

use super::{folder_of, tool};
use crate::harness::{Daemon, moonshard, wait_for};
use crate::probes::{Probe, assert_has};

#[test]
fn it_explains_itself() {
    let folder = folder_of(&[]);
    assert_eq!(tool(&folder, "--version").1, format!("moonshard {}\n", env!("CARGO_PKG_VERSION")));
    let help = tool(&folder, "--help").1;
    ["\nExamples:\n", "\nPersistence:\n", "\nExit codes:\n"]
        .into_iter()
        .for_each(|part| assert_has(&help, part));
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&tool(&folder, &format!("completions {shell}")).1, "scripts-dir");
    }
}

#[test]
fn a_failed_start_gives_one_line_and_its_code() {
    let (daemon, folder) = (Daemon::with_shards(1), folder_of(&[("file", "")]));
    for (flags, code, cause) in [
        (format!("--port {}", daemon.port), 3, "(port): Address already in use"),
        ("--port 0 --dir file/data".into(), 3, "the folder file/data: Not a directory"),
        ("--port 0 --maxmemory lots".into(), 2, "--maxmemory: argument must be"),
    ] {
        let outcome = tool(&folder, &format!("--metrics-port 0 {flags}"));
        assert_eq!((outcome.0, &*outcome.1, outcome.2.lines().count()), (code, "", 1), "{}", outcome.2);
        assert_has(&outcome.2, cause);
    }
}

#[test]
fn a_closed_pipe_ends_a_tool_quietly() {
    let folder = folder_of(&[("s.lua", "return 1"), ("redis.conf", "port 1")]);
    for line in ["run s.lua", "completions bash", "config from-redis redis.conf", "--help"] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = moonshard().current_dir(&folder).args(line.split(' ')).stdout(closed).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{line}");
        assert!(output.status.success() || output.status.signal() == Some(Signal::SIGPIPE as i32), "{line}");
    }
}

#[test]
fn a_script_logs_as_json_with_its_tags_and_at_a_bounded_rate() {
    let daemon = Daemon::start(&["--log-format", "json"]);
    let mut client = daemon.connect();
    let source = b"-- name: chatty\nfor i = 1, ARGV[1] do redis.log(redis.LOG_WARNING, 'a\\nb') end";
    client.call(&[b"EVAL", source, b"0", b"20000"]);
    let lines = wait_for("a count of dropped lines", || {
        client.call(&[b"EVAL", source, b"0", b"1"]);
        let lines: Vec<Value> =
            daemon.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        lines.iter().any(|line| line["dropped"].is_u64()).then_some(lines)
    });
    let last = lines.last().unwrap();
    assert_eq!([&last["level"], &last["tenant"], &last["name"]], ["WARN", "default", "chatty"]);
    assert_eq!(last["script"], scripting::Digest::of(source).to_string());
    assert!(lines.len() < 10_000);
}

#[test]
fn the_level_of_the_log_changes_without_a_restart() {
    let daemon = Daemon::start(&["--loglevel", "notice"]);
    let mut client = daemon.connect();
    for level in ["notice", "verbose", "warning"] {
        client.run(&[&format!("CONFIG SET loglevel {level}")]);
        client.eval("redis.log(redis.LOG_VERBOSE, ARGV[1])", &format!("0 at-{level}"));
    }
    assert_eq!(
        ["at-notice", "at-verbose", "at-warning"].map(|line| daemon.log().contains(line)),
        [false, true, false]
    );
}
