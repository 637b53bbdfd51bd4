//! Snapshots: saved, downloaded and adopted, and what stands in for the journal when it is off.

use std::fs;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tempfile::TempDir;
use testkit::Endpoint;

use super::{OK, data_dir, expect, files, shut_down};
use crate::harness::Daemon;
use crate::probes::{await_field, field};

const NO_JOURNAL: &[&str] = &["--appendonly", "no"];

/// What `redis-cli --rdb` does.
fn download(daemon: &Daemon) -> Vec<u8> {
    let (mut client, mut reply) = (daemon.connect(), Vec::new());
    expect(&mut client, &[("REPLCONF capa eof", OK), ("REPLCONF rdb-only 1", OK)]);
    client.send("SYNC");
    client.stream().read_to_end(&mut reply).unwrap();
    let file = reply.split_off(reply.iter().position(|&byte| byte == b'\n').unwrap() + 1);
    assert_eq!(reply, format!("${}\r\n", file.len()).as_bytes());
    file
}

/// A daemon whose otherwise empty folder has this `dump.rdb`.
fn start_on(rdb: &[u8]) -> Daemon {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("data")).unwrap();
    fs::write(folder.path().join("data/dump.rdb"), rdb).unwrap();
    let mut daemon = Daemon::start_in(folder, &[]);
    daemon.restart(&[]);
    daemon
}

#[test]
fn a_snapshot_is_of_one_instant_while_writes_go_on() {
    const SUM: &str =
        "EVAL \"local sum = 0 for i = 1, 10000 do sum = sum + redis.call('GET', i) end return sum\" 0";
    let (daemon, is_done) = (Daemon::with_shards(3), AtomicBool::new(false));
    daemon.connect().ask("EVAL \"for i = 1, 10000 do redis.call('SET', i, 100) end\" 0");
    let downloads = std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut client, mut rng) = (daemon.connect(), fastrand::Rng::with_seed(6));
            while !is_done.load(Relaxed) {
                let [from, to] = [(); 2].map(|()| rng.u32(1..=10_000));
                client.ask(&format!(
                    "EVAL \"redis.call('DECR', KEYS[1]) redis.call('INCR', KEYS[2])\" 2 {from} {to}"
                ));
            }
        });
        let downloads = [(); 3].map(|()| scope.spawn(|| download(&daemon))).map(|thread| thread.join());
        is_done.store(true, Relaxed);
        downloads.map(Result::unwrap)
    });
    for rdb in downloads {
        expect(&mut start_on(&rdb).connect(), &[(SUM, ":1000000")]);
    }
}

#[test]
fn a_dump_in_an_empty_folder_is_adopted_once_and_left_untouched() {
    let source = Daemon::start(&[]);
    let mut client = source.connect();
    expect(&mut client, &[("HSET hash field 1", ":1"), ("SET counter 1", OK)]);
    assert!(download(&source).starts_with(b"REDIS0011"));
    expect(&mut client, &[("HPEXPIREAT hash 32503680000000 FIELDS 1 field", "[:1]")]);
    let rdb = download(&source);
    assert!(rdb.starts_with(b"REDIS0012"));
    let mut daemon = start_on(&rdb);
    expect(
        &mut daemon.connect(),
        &[("HPEXPIRETIME hash FIELDS 1 field", "[:32503680000000]"), ("INCR counter", ":2")],
    );
    daemon.restart(&[]);
    expect(&mut daemon.connect(), &[("INCR counter", ":3"), ("FLUSHALL", OK), ("SAVE", OK)]);
    daemon.restart(&[]);
    expect(&mut daemon.connect(), &[("DBSIZE", ":0")]);
    assert_eq!(fs::read(data_dir(&daemon).join("dump.rdb")).unwrap(), rdb);
}

#[test]
fn with_no_journal_a_clean_shutdown_saves_unless_told_not_to() {
    let mut daemon = Daemon::start(NO_JOURNAL);
    for (points, options, kept) in [("3600 1", "", 1), ("3600 1", "NOSAVE", 1), ("", "", 1), ("", "SAVE", 2)]
    {
        expect(&mut daemon.connect(), &[(&format!("CONFIG SET save '{points}'"), OK)]);
        daemon.connect().ask("INCR counter");
        shut_down(&mut daemon, options);
        daemon.restart(NO_JOURNAL);
        expect(&mut daemon.connect(), &[("GET counter", &format!("\"{kept}\""))]);
    }
}

#[test]
fn with_no_journal_save_points_and_bgsave_keep_the_data() {
    let mut daemon = Daemon::start(&["--appendonly", "no", "--save", "1", "2"]);
    let mut client = daemon.connect();
    let opened = client.query("LASTSAVE").as_integer();
    expect(&mut client, &[("INCR counter", ":1"), ("INCR counter", ":2")]);
    await_field(&mut client, "rdb_saves", "1");
    assert!(client.query("LASTSAVE").as_integer() > opened);
    expect(&mut client, &[("INCR counter", ":3")]);
    assert_eq!(field(&mut client, "rdb_changes_since_last_save"), "1");
    expect(&mut client, &[("BGSAVE", "+Background saving started")]);
    await_field(&mut client, "rdb_bgsave_in_progress", "0");
    expect(&mut client, &[("INCR counter", ":4")]);
    daemon.restart(NO_JOURNAL);
    expect(&mut daemon.connect(), &[("GET counter", r#""3""#)]);
}

#[test]
fn turning_the_journal_on_or_off_loses_and_hides_nothing() {
    let mut daemon = Daemon::start(&[]);
    expect(&mut daemon.connect(), &[("INCR counter", ":1")]);
    daemon.restart(NO_JOURNAL);
    let exchanges = [("INCR counter", ":2"), ("CONFIG SET appendonly yes", OK), ("INCR counter", ":3")];
    expect(&mut daemon.connect(), &exchanges);
    daemon.restart(&[]);
    expect(
        &mut daemon.connect(),
        &[("INCR counter", ":4"), ("CONFIG SET appendonly no", OK), ("INCR counter", ":5")],
    );
    assert_eq!(files(&daemon).len(), 1);
    shut_down(&mut daemon, "");
    daemon.restart(&[]);
    expect(&mut daemon.connect(), &[("CONFIG SET appendfsync always", OK), ("INCR counter", ":6")]);
    daemon.restart(NO_JOURNAL);
    expect(&mut daemon.connect(), &[("GET counter", r#""6""#)]);
}

#[test]
fn a_shutdown_that_cannot_save_is_refused() {
    let mut daemon = Daemon::start(NO_JOURNAL);
    let (mut client, obstacle) =
        (daemon.connect(), data_dir(&daemon).join("tenants/default/dump.rdb.partial"));
    fs::create_dir_all(&obstacle).unwrap();
    expect(&mut client, &[("SET key 1", OK), ("SHUTDOWN", "-ERR Errors trying to SHUTDOWN. Check logs.")]);
    assert!(client.ask("SAVE").starts_with("-ERR the snapshot was not saved: Is a directory"));
    assert_eq!(field(&mut client, "rdb_last_bgsave_status"), "err");
    fs::remove_dir(obstacle).unwrap();
    shut_down(&mut daemon, "");
    daemon.restart(NO_JOURNAL);
    expect(&mut daemon.connect(), &[("GET key", r#""1""#)]);
}
