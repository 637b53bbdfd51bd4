//! Blocking commands: who is served, when, and what a client that leaves takes with it.

use testkit::Endpoint;

use crate::harness::Daemon;
use crate::probes::*;

#[test]
fn waiters_are_served_in_order_and_before_any_later_command() {
    let (daemon, [low, high]) = (Daemon::with_shards(3), [key_on(0, 3), key_on(2, 3)]);
    let waits =
        [format!("BLPOP {low} {high} 0"), format!("BRPOP {high} 0"), format!("BLMPOP 0 1 {high} LEFT")];
    let [mut first, mut second, mut third] = waits.map(|line| blocked(&daemon, &line));
    let mut writer = daemon.connect();
    writer.send_raw(format!("RPUSH {high} a b c\r\nLPOP {high}\r\n").as_bytes());
    writer.expect(":3");
    writer.expect("nil");
    first.expect(&format!(r#"["{high}", "a"]"#));
    second.expect(&format!(r#"["{high}", "c"]"#));
    third.expect(&format!(r#"["{high}", ["b"]]"#));
}

#[test]
fn waiters_see_only_what_is_committed() {
    let daemon = Daemon::with_shards(3);
    let (mut waiter, mut writer) = (blocked(&daemon, "BZPOPMIN z 0"), daemon.connect());
    writer.eval("#!lua flags=atomic\nredis.call('zadd', 'z', 1, 'undone') error('no')", "0");
    writer.run(&["MULTI", "ZADD z 1 removed", "DEL z", "EXEC", "SET z text", "DEL z"]);
    let feed = "redis.call('zadd', 'z', 2, 'late') redis.call('zadd', 'z', 1, 'best') return redis.call('zcard', 'z')";
    assert_eq!(writer.eval(feed, "0"), ":2");
    waiter.expect(r#"["z", "best", "1"]"#);
}

#[test]
fn a_client_that_leaves_or_is_killed_takes_nothing() {
    let daemon = Daemon::with_shards(2);
    let mut writer = daemon.connect();
    drop(blocked(&daemon, "BLPOP q 0"));
    writer.wait_for_figure("blocked_clients", 0);
    let mut victim = blocked(&daemon, "BLPOP q 0");
    writer.send_raw(b"CLIENT KILL TYPE normal\r\nRPUSH q a\r\nLLEN q\r\n");
    writer.receive();
    writer.expect(":1");
    writer.expect(":1");
    assert!(victim.is_closed());
}

#[test]
fn a_push_runs_down_a_chain_of_moves_at_once() {
    let (daemon, keys) = (Daemon::with_shards(4), [3, 1, 2, 0].map(|shard| key_on(shard, 4)));
    let movers =
        [2, 0, 1].map(|at| blocked(&daemon, &format!("BLMOVE {} {} LEFT RIGHT 0", keys[at], keys[at + 1])));
    let mut writer = daemon.connect();
    writer.check(&format!("RPUSH {} job", keys[0]), ":1");
    writer.check("KEYS *", &format!(r#"["{}"]"#, keys[3]));
    movers.into_iter().for_each(|mut mover| mover.expect(r#""job""#));

    let mut mover = blocked(&daemon, "BRPOPLPUSH source text 0");
    writer.run(&["SET text 1", "RPUSH source job"]);
    assert_has(&mover.receive().to_string(), "-WRONGTYPE");
    writer.check("LLEN source", ":1");
}

#[test]
fn every_stream_reader_gets_an_entry_but_only_one_of_a_group() {
    let daemon = Daemon::with_shards(3);
    let mut writer = daemon.connect();
    writer.run(&["XADD s 1-0 old 1", "XGROUP CREATE s g $"]);
    let readers = [
        "XREAD BLOCK 0 STREAMS other s $ $",
        "XREAD BLOCK 0 STREAMS s $",
        "XREADGROUP GROUP g a BLOCK 0 STREAMS s >",
    ];
    let readers = readers.map(|line| blocked(&daemon, line));
    let mut unserved = blocked(&daemon, "XREADGROUP GROUP g b BLOCK 0 STREAMS s >");
    writer.run(&["XADD s 2-0 new 1"]);
    readers.into_iter().for_each(|mut reader| reader.expect(r#"[["s", [["2-0", ["new", "1"]]]]]"#));
    writer.check("XPENDING s g", r#"[:1, "2-0", "2-0", [["a", "1"]]]"#);
    writer.run(&["DEL s"]);
    assert_has(&unserved.receive().to_string(), "-NOGROUP");
}

#[test]
fn keys_that_arrive_by_other_ways_serve_waiters() {
    let daemon = Daemon::with_shards(3);
    for arrival in [
        &["SELECT 1", "RPUSH q a", "SWAPDB 0 1"][..],
        &["SELECT 2", "RPUSH q a", "MOVE q 0"],
        &["RPUSH other a", "RENAME other q"],
        &["SADD set a", "SORT set ALPHA STORE q"],
    ] {
        let mut waiter = blocked(&daemon, "BLPOP q 0");
        daemon.connect().run(arrival);
        waiter.expect(r#"["q", "a"]"#);
    }
}

#[test]
fn an_expired_key_that_is_swapped_in_serves_nobody() {
    let (daemon, [key, elsewhere]) = (Daemon::with_shards(2), [0, 1].map(|shard| key_on(shard, 2)));
    let (mut waiter, mut writer) = (blocked(&daemon, &format!("BLPOP {key} 0")), daemon.connect());
    writer.run(&[
        &format!("SET {key} text"),
        "SELECT 1",
        "MULTI",
        &format!("RPUSH {key} old"),
        &format!("PEXPIRE {key} 1"),
    ]);
    writer.run(&["EVAL 'local t = os.clock() while os.clock() < t + 0.003 do end' 0"]);
    writer.send_raw(b"EXEC\r\nSWAPDB 0 1\r\n");
    writer.receive();
    writer.expect("+OK");
    writer.run(&[&format!("GET {elsewhere}"), "SELECT 0", &format!("RPUSH {key} new")]);
    waiter.expect(&format!(r#"["{key}", "new"]"#));
}

#[test]
fn a_wait_ends_by_timeout_or_unblock_and_the_pipeline_goes_on() {
    let daemon = Daemon::with_shards(2);
    let [mut waiter, mut operator] = [(); 2].map(|()| daemon.connect());
    let id = waiter.number("CLIENT ID");
    waiter.send_raw(b"BLPOP q 0.01\r\nCLIENT REPLY SKIP\r\nBLPOP q 0.01\r\nPING\r\n");
    waiter.expect("nil-array");
    waiter.expect("+PONG");
    for (reason, reply) in
        [("TIMEOUT", "nil-array"), ("ERROR", "-UNBLOCKED client unblocked via CLIENT UNBLOCK")]
    {
        waiter.send_raw(b"BLPOP q 0\r\nPING\r\n");
        operator.wait_for_figure("blocked_clients", 1);
        operator.check(&format!("CLIENT UNBLOCK {id} {reason}"), ":1");
        waiter.expect(reply);
        waiter.expect("+PONG");
    }
    assert_eq!(operator.ask(&format!("CLIENT UNBLOCK {id}")), ":0");
}
