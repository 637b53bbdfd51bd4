//! After `kill -9`, the journal gives back what the daemon had.

use std::os::unix::fs::PermissionsExt;

use testkit::{Endpoint, Templates, dump};

use super::{OK, data_dir, expect, files};
use crate::harness::{Daemon, moonshard, wait_for};
use crate::probes::{await_field, field};

const LIBRARY: &str = r##""#!lua name=NAME\nredis.register_function('NAME', function() return 'NAME' end)""##;

/// Moves the deadlines that could pass while the data is compared.
const POSTPONE: &str = "for database = 0, 15 do redis.call('SELECT', database) \
    for _, key in ipairs(redis.call('KEYS', '*')) do \
        if redis.call('PTTL', key) >= 0 then redis.call('EXPIRE', key, 3600, 'GT') end \
        for _, field in ipairs(redis.call('TYPE', key).ok == 'hash' and redis.call('HKEYS', key) or {}) do \
            redis.call('HEXPIRE', key, 3600, 'GT', 'FIELDS', 1, field) end end end";

fn library(name: &str) -> String {
    LIBRARY.replace("NAME", name)
}

#[test]
fn every_command_replays_to_the_same_data_on_any_number_of_shards() {
    let mut daemon = Daemon::with_shards(3);
    for (index, (family, templates)) in Templates::all().into_iter().enumerate() {
        let mut client = daemon.connect();
        client.ask("FLUSHALL");
        for (count, sample) in templates.samples(6).take(300).enumerate() {
            // Inside a transaction nothing blocks.
            client.send("MULTI");
            client.send_args(&sample.words);
            client.send("EXEC");
            (0..3).for_each(|_| drop(client.receive()));
            if count == 150 && index % 2 == 0 {
                assert_eq!(client.ask("SAVE"), OK);
            }
        }
        assert_eq!(client.call(&[b"EVAL", POSTPONE.as_bytes(), b"0"]).to_string(), "nil");
        let before = dump(&mut client);
        daemon.restart(&["--shards", &(1 + index % 4).to_string()]);
        assert_eq!(before.compare(&dump(&mut daemon.connect()), 0), Ok(()), "{family}");
        assert!(!daemon.log().contains("WARN"), "{family}");
    }
}

#[test]
fn scripts_and_functions_come_back_from_the_journal_and_from_a_snapshot() {
    let mut daemon = Daemon::start(&[]);
    let mut client = daemon.connect();
    let flushed = client.ask("SCRIPT LOAD 'return 1'");
    client.ask(&format!("FUNCTION LOAD {}", library("flushed")));
    expect(&mut client, &[("SCRIPT FLUSH", OK), ("FUNCTION FLUSH", OK), ("EVAL 'return 3' 0", ":3")]);
    let (loaded, cached) = (
        client.ask("SCRIPT LOAD 'return 2'"),
        client.ask("EVAL 'return redis.sha1hex(ARGV[1])' 0 'return 3'"),
    );
    client.ask(&format!("FUNCTION LOAD {}", library("deleted")));
    for line in ["MULTI", &format!("FUNCTION LOAD {}", library("kept")), "FUNCTION DELETE deleted", "EXEC"] {
        client.ask(line);
    }
    client.ask(&format!("FUNCTION LOAD REPLACE {}", library("kept").replace("return 'kept'", "return 4")));
    for _ in 0..2 {
        daemon.restart(&[]);
        expect(
            &mut daemon.connect(),
            &[
                (&format!("SCRIPT EXISTS {flushed}"), "[:0]"),
                (&format!("EVALSHA {loaded} 0"), ":2"),
                (&format!("EVALSHA {cached} 0"), ":3"),
                ("FCALL kept 0", ":4"),
                ("FCALL deleted 0", "-ERR Function not found"),
                ("FCALL flushed 0", "-ERR Function not found"),
                ("SAVE", OK),
            ],
        );
    }
}

#[test]
fn only_what_was_committed_and_meant_for_the_journal_comes_back() {
    let mut daemon = Daemon::with_shards(2);
    let (mut client, mut waiter) = (daemon.connect(), daemon.connect());
    waiter.send("BLMOVE queue taken LEFT LEFT 0");
    wait_for("it to block", || client.ask("INFO clients").contains("blocked_clients:1").then_some(()));
    let payload = (client.ask("SET dumped 5"), client.query("DUMP dumped")).1;
    client.call(&[b"RESTORE", b"restored", b"0", payload.as_bytes().unwrap()]);
    for line in [
        "RPUSH queue a b",
        r##"EVAL "#!lua flags=atomic\nredis.call('SET', 'undone', 1) error('no')" 0"##,
        r#"EVAL "redis.call('SET', 'before-error', 1) error('no')" 0"#,
        r#"EVAL "redis.set_repl(redis.REPL_REPLICA) redis.call('SET', 'unrecorded', 1)" 0"#,
        "SET after 1",
    ] {
        client.ask(line);
    }
    assert_eq!(waiter.receive().to_string(), r#""a""#);
    daemon.restart(&[]);
    let kept = ("MGET undone before-error unrecorded after restored", r#"[nil, "1", nil, "1", "5"]"#);
    expect(
        &mut daemon.connect(),
        &[kept, ("LRANGE queue 0 -1", r#"["b"]"#), ("LRANGE taken 0 -1", r#"["a"]"#)],
    );
}

#[test]
fn expiry_is_replayed_as_it_happened() {
    let mut daemon = Daemon::start(&[]);
    let mut client = daemon.connect();
    for line in [
        "MULTI",
        "SET kept 1 PX 1",
        "INCR kept",
        "PERSIST kept",
        "SET anew 5 PX 1",
        "SET gone 1 PX 1",
        "EXEC",
    ] {
        client.ask(line);
    }
    wait_for("it to expire", || (client.ask("EXISTS anew") == ":0").then_some(()));
    expect(&mut client, &[("INCR anew", ":1")]);
    daemon.restart(&[]);
    expect(
        &mut daemon.connect(),
        &[("DBSIZE", ":2"), ("MGET kept anew", r#"["2", "1"]"#), ("INCR gone", ":1")],
    );
    daemon.restart(&[]);
    expect(&mut daemon.connect(), &[("GET gone", r#""1""#), ("TTL gone", ":-1")]);
}

#[test]
fn what_expired_while_the_daemon_was_down_is_gone_from_every_slice() {
    const FILL: &str = "EVAL \"for i = 1, 50 do redis.call('SET', i, 1, 'PX', 100) end\" 0";
    let mut daemon = Daemon::with_shards(4);
    expect(&mut daemon.connect(), &[(FILL, "nil")]);
    daemon.kill();
    std::thread::sleep(std::time::Duration::from_millis(101));
    daemon.restart(&["--shards", "4"]);
    expect(&mut daemon.connect(), &[("DBSIZE", ":0")]);
}

#[test]
fn the_journal_is_compacted_as_it_grows() {
    let mut daemon = Daemon::start(&["--auto-aof-rewrite-min-size", "100kb"]);
    let mut client = daemon.connect();
    expect(&mut client, &[(r#"EVAL "for i = 1, 5000 do redis.call('INCR', 'counter') end" 0"#, "nil")]);
    await_field(&mut client, "aof_rewrites", "1");
    assert!(files(&daemon).iter().map(|path| path.metadata().unwrap().len()).sum::<u64>() < 1000);
    expect(&mut client, &[("BGREWRITEAOF", "+Background append only file rewriting started")]);
    await_field(&mut client, "aof_rewrites", "2");
    assert_eq!(field(&mut client, "aof_last_bgrewrite_status"), "ok");
    daemon.restart(&[]);
    expect(&mut daemon.connect(), &[("GET counter", r#""5000""#)]);
}

#[test]
fn a_flush_during_a_compaction_loses_nothing_that_follows_it() {
    let mut daemon = Daemon::with_shards(2);
    let mut client = daemon.connect();
    expect(&mut client, &[(r#"EVAL "for i = 1, 30000 do redis.call('SET', i, i) end" 0"#, "nil")]);
    expect(&mut client, &[("BGREWRITEAOF", "+Background append only file rewriting started")]);
    expect(&mut client, &[("SET earlier 1", OK), ("FLUSHALL", OK), ("SET later 1", OK)]);
    await_field(&mut client, "aof_rewrites", "1");
    assert_eq!(field(&mut client, "aof_last_bgrewrite_status"), "ok");
    daemon.restart(&[]);
    expect(&mut daemon.connect(), &[("DBSIZE", ":1"), ("GET later", r#""1""#)]);
}

#[test]
fn files_come_with_the_first_write_and_are_private_to_one_daemon() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.connect();
    expect(&mut client, &[("GET key", "nil")]);
    assert!(files(&daemon).is_empty());
    expect(&mut client, &[("SET key 1", OK), ("SAVE", OK)]);
    let (dir, files) = (data_dir(&daemon), files(&daemon));
    for path in files.iter().flat_map(|file| file.ancestors().take(4)) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    for words in [&["--port", "0", "--metrics-port", "0"][..], &["check"]] {
        let second = moonshard().args(words).arg("--dir").arg(&dir).output().unwrap();
        assert!(!second.status.success() && String::from_utf8_lossy(&second.stderr).contains("in use"));
    }
}
