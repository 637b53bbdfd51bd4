//! Torn and damaged files, a full disk, a failing one, and a slow start.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Output;

use nix::sys::signal::Signal;
use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use tempfile::TempDir;
use testkit::Endpoint;

use super::{OK, data_dir, expect, files, files_in};
use crate::harness::{Daemon, moonshard, wait_for};
use crate::probes::{assert_has, await_field, http_get};

/// A stopped daemon whose journal has three records of one size, after its header.
fn three_records() -> Daemon {
    let mut daemon = Daemon::start(&[]);
    expect(&mut daemon.connect(), &[("INCR counter", ":1"), ("INCR counter", ":2"), ("INCR counter", ":3")]);
    daemon.kill();
    daemon
}

fn check(daemon: &Daemon, flags: &[&str]) -> (bool, String) {
    let Output { status, stdout, .. } =
        moonshard().arg("check").args(flags).arg("--dir").arg(data_dir(daemon)).output().unwrap();
    (status.success(), String::from_utf8(stdout).unwrap())
}

/// No file of the daemon's may grow past this, which stands in for a full disk.
fn limit_files(daemon: &Daemon, bytes: Option<u64>) {
    let usual = getrlimit(Resource::Fsize);
    let limit = Rlimit { current: bytes.or(usual.current), ..usual };
    prlimit(Some(Pid::from_child(&daemon.process)), Resource::Fsize, limit).unwrap();
}

#[test]
fn a_torn_last_record_is_dropped_with_a_log_line() {
    let mut daemon = three_records();
    let segment = File::options().write(true).open(&files(&daemon)[0]).unwrap();
    segment.set_len(segment.metadata().unwrap().len() - 1).unwrap();
    assert!(matches!(check(&daemon, &[]), (true, report) if report.contains("torn record")));
    daemon.restart(&[]);
    assert!(daemon.log().contains("torn record of 38 bytes at offset 102"));
    expect(&mut daemon.connect(), &[("INCRBY counter 10", ":12")]);
    daemon.restart(&[]);
    expect(&mut daemon.connect(), &[("GET counter", r#""12""#)]);
}

#[test]
fn damage_keeps_the_tenant_offline_and_its_files_untouched_until_a_repair() {
    let mut daemon = three_records();
    let segment = files(&daemon).remove(0);
    let mut damaged = fs::read(&segment).unwrap();
    damaged[90] ^= 1;
    fs::write(&segment, &damaged).unwrap();
    daemon.restart(&[]);
    let (mut client, cause) = (daemon.connect(), format!("{} is damaged at offset 63", segment.display()));
    for line in ["GET counter", "SET key 1", "EVAL 'return 1' 0", "FLUSHALL", "SAVE", "BGREWRITEAOF", "PING"]
    {
        assert!(client.ask(line).contains(&cause), "{line}");
    }
    assert!(daemon.log().contains(&cause));
    super::shut_down(&mut daemon, "SAVE");
    assert!(matches!(check(&daemon, &[]), (false, report) if report.contains(&cause)));
    assert_eq!((files(&daemon), fs::read(&segment).unwrap()), (vec![segment], damaged.clone()));

    assert!(check(&daemon, &["--repair"]).0);
    let copies = files_in(&data_dir(&daemon).join("before-repair/default.1"));
    assert_eq!(fs::read(&copies[0]).unwrap(), damaged);
    daemon.restart(&[]);
    expect(&mut daemon.connect(), &[("GET counter", r#""1""#)]);
}

#[test]
fn a_full_disk_refuses_writes_whole_while_reads_go_on() {
    const WRITE: &str =
        "EVAL \"redis.call('APPEND', 'text', string.rep('x', 1000)) return redis.call('INCR', 'count')\" 0";
    let mut daemon = Daemon::with_shards(1);
    limit_files(&daemon, Some(100_000));
    let mut client = daemon.connect();
    expect(&mut client, &[("PFADD sketch a", ":1")]);
    let mut replies = (0..200).map(|count| (count, client.ask(WRITE)));
    let (count, refusal) = replies.find(|(_, reply)| reply.starts_with('-')).unwrap();
    assert!(refusal.starts_with("-MISCONF") && refusal.contains("File too large"), "{refusal}");
    let journal_bytes = fs::metadata(&files(&daemon)[0]).unwrap().len();
    assert!(journal_bytes > 98_000, "a write that fits is refused at {journal_bytes}");
    wait_for("the last bytes to go", || client.query("INCR small").is_error().then_some(()));
    let lengths = ("EVAL \"return #redis.call('GET', 'text') / 1000 - redis.call('GET', 'count')\" 0", ":0");
    expect(&mut client, &[lengths, ("GET count", &format!("\"{count}\"")), ("PFCOUNT sketch", ":1")]);
    expect(&mut client, &[("MULTI", OK), ("INCR count", "+QUEUED")]);
    assert!(
        client.ask("EXEC").starts_with("-EXECABORT")
            && client.ask("SCRIPT LOAD 'return 1'").starts_with("-MISCONF")
    );
    await_field(&mut client, "aof_last_write_status", "err");

    limit_files(&daemon, None);
    assert_eq!(wait_for("writes to resume", || client.query(WRITE).as_integer()), count + 1);
    daemon.restart(&[]);
    expect(&mut daemon.connect(), &[lengths, ("GET count", &format!("\"{}\"", count + 1))]);
}

#[test]
fn nothing_is_acknowledged_or_shown_while_a_write_fails() {
    let mut daemon = Daemon::start(&[]);
    let (mut writer, mut subscriber, mut other) = (daemon.connect(), daemon.connect(), daemon.connect());
    subscriber.ask("SUBSCRIBE news");
    expect(&mut writer, &[(&format!("SET padding {}", "x".repeat(5000)), OK)]);
    // Room has been set aside beyond this already, so it is the write itself that fails.
    limit_files(&daemon, Some(5000));
    writer.send("EVAL \"redis.call('SET', 'key', 1) return redis.call('PUBLISH', 'news', 'set')\" 0");
    daemon.wait_for_log("cannot be written");
    wait_for("the tenant to go offline", || other.ask("GET key").starts_with("-MISCONF").then_some(()));
    for client in [&writer, &subscriber] {
        client.stream().set_nonblocking(true).unwrap();
        assert!(client.stream().peek(&mut [0]).is_err(), "an unwritten change was shown");
        client.stream().set_nonblocking(false).unwrap();
    }
    limit_files(&daemon, None);
    assert_eq!(
        [writer.receive(), subscriber.receive()].map(|it| it.to_string()),
        [":1", r#"["message", "news", "set"]"#]
    );
    wait_for("service to resume", || (other.ask("GET key") == r#""1""#).then_some(()));
    daemon.restart(&[]);
    expect(&mut daemon.connect(), &[("GET key", r#""1""#)]);
}

/// A daemon that waits for its disk until the returned file is opened.
fn stuck_on_a_file(flags: &[&str]) -> (Daemon, PathBuf) {
    let folder = TempDir::new().unwrap();
    let pipe = folder.path().join("data/tenants/default/dump.rdb");
    fs::create_dir_all(pipe.parent().unwrap()).unwrap();
    // Opening it waits for a writer.
    mknodat(CWD, &pipe, FileType::Fifo, Mode::RWXU, 0).unwrap();
    (Daemon::start_in(folder, flags), pipe)
}

#[test]
fn a_disk_that_hangs_does_not_outlast_the_deadline_of_sigterm() {
    let (mut daemon, _) = stuck_on_a_file(&["--shutdown-save-timeout", "100ms"]);
    daemon.signal(Signal::SIGTERM);
    assert_eq!(daemon.wait_for_exit().code(), Some(1));
    assert!(daemon.log().lines().any(|line| line.contains("as a crash would") && line.contains("default")));
}

#[test]
fn clients_get_loading_until_the_files_are_read() {
    let (daemon, pipe) = stuck_on_a_file(&[]);
    let mut client = daemon.connect();
    for line in ["PING", "GET key", "DBSIZE", "SCRIPT LOAD 'return 1'", "BGSAVE"] {
        assert!(client.ask(line).starts_with("-LOADING"), "{line}");
    }
    expect(&mut client, &[("SELECT 1", OK)]);
    await_field(&mut client, "loading", "1");
    assert_has(&http_get(&daemon, "/readyz"), "HTTP/1.1 503");
    File::create(&pipe).unwrap();
    await_field(&mut client, "loading", "0");
    assert_has(&http_get(&daemon, "/readyz"), "HTTP/1.1 200");
}
