//! Each tenant's files are its own.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use tempfile::NamedTempFile;
use testkit::{Client, Endpoint};

use super::{OK, data_dir, expect, files_in};
use crate::harness::{Daemon, wait_for};
use crate::probes::Probe;

/// A file that declares the tenants `t0` and so on, each with one user of its name.
fn declare(tenants: usize) -> NamedTempFile {
    let (file, mut text) = (NamedTempFile::new().unwrap(), "requirepass = \"secret\"\n".to_owned());
    (0..tenants)
        .for_each(|index| _ = writeln!(text, "[tenants.t{index}.users.t{index}]\npassword = \"secret\""));
    fs::write(&file, text).unwrap();
    file
}

fn log_in(daemon: &Daemon, user: &str) -> Client {
    let mut client = daemon.connect();
    expect(&mut client, &[(&format!("AUTH {user} secret"), OK)]);
    client.wait_until_loaded();
    client
}

#[test]
fn a_damaged_tenant_keeps_no_other_from_starting() {
    let config = declare(2);
    let flags = ["--config", config.path().to_str().unwrap()];
    let mut daemon = Daemon::start(&flags);
    for name in ["t0", "t1"] {
        expect(&mut log_in(&daemon, name), &[(&format!("SET name {name}"), OK), ("SAVE", OK)]);
    }
    daemon.kill();
    let snapshot = data_dir(&daemon).join("tenants/t0/dump.rdb");
    let mut bytes = fs::read(&snapshot).unwrap();
    *bytes.iter_mut().nth_back(9).unwrap() ^= 1;
    fs::write(&snapshot, bytes).unwrap();
    daemon.restart(&flags);
    let refusal = log_in(&daemon, "t0").ask("GET name");
    assert!(
        refusal.starts_with("-MISCONF") && refusal.contains("dump.rdb cannot be loaded at offset"),
        "{refusal}"
    );
    expect(&mut log_in(&daemon, "t1"), &[("GET name", r#""t1""#)]);
}

#[test]
fn a_reply_waits_for_the_journal_of_the_tenant_that_it_came_from() {
    let config = declare(2);
    let flags = ["--config", config.path().to_str().unwrap(), "--appendfsync", "always"];
    let mut daemon = Daemon::start(&flags);
    let mut client = log_in(&daemon, "t0");
    client.send_raw(b"INCR counter\r\nINCR counter\r\nAUTH t1 secret\r\n");
    assert_eq!([(); 3].map(|()| client.receive().to_string()), [":1", ":2", OK]);
    daemon.restart(&flags);
    expect(&mut log_in(&daemon, "t0"), &[("GET counter", r#""2""#)]);
}

#[test]
fn a_tenant_that_is_dropped_while_it_saves_leaves_no_files() {
    let daemon = Daemon::start(&["--requirepass", "secret"]);
    let mut operator = log_in(&daemon, "default");
    for _ in 0..2 {
        expect(
            &mut operator,
            &[("TENANT CREATE brief", OK), ("ACL SETUSER brief tenant=brief on >secret ~* +@all", OK)],
        );
        let fill = ("EVAL \"for i = 1, 20000 do redis.call('SET', i, i) end\" 0", "nil");
        expect(
            &mut log_in(&daemon, "brief"),
            &[("DBSIZE", ":0"), fill, ("BGSAVE", "+Background saving started")],
        );
        expect(&mut operator, &[("TENANT DROP brief", OK)]);
        assert!(!data_dir(&daemon).join("tenants/brief").exists());
    }
}

#[test]
fn journals_keep_open_a_quarter_of_the_files_allowed_and_none_when_idle() {
    const TENANTS: usize = 250;
    let config = declare(TENANTS);
    let flags = ["--config", config.path().to_str().unwrap(), "--appendfsync", "no"];
    let daemon = Daemon::start(&flags);
    let limit = Rlimit { current: Some(200), ..getrlimit(Resource::Nofile) };
    prlimit(Some(Pid::from_child(&daemon.process)), Resource::Nofile, limit).unwrap();
    let mut client = daemon.connect();
    for count in [":1", ":2"] {
        for index in 0..TENANTS {
            expect(&mut client, &[(&format!("AUTH t{index} secret"), OK), ("INCR counter", count)]);
        }
    }
    let open_journals = || {
        let descriptors = files_in(Path::new(&format!("/proc/{}/fd", daemon.process.id())));
        let targets = descriptors.iter().filter_map(|descriptor| descriptor.read_link().ok());
        targets.filter(|target| target.to_string_lossy().contains("/journal-")).count()
    };
    assert!(open_journals() < 60);
    wait_for("idle journals to be closed", || (open_journals() == 0).then_some(()));
}
