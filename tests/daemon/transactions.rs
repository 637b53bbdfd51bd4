//! `MULTI`, `EXEC` and `WATCH`, where they meet scripts, other clients and the clock.

use testkit::{Client, Endpoint};

use crate::harness::{Daemon, wait_for};
use crate::probes::*;

fn is_watch_broken(client: &mut Client) -> bool {
    client.run(&["MULTI"]);
    client.ask("EXEC") == "nil-array"
}

#[test]
fn a_script_that_is_stopped_inside_exec_is_undone_by_itself() {
    let daemon = Daemon::start(&["--shards", "3", "--lua-time-limit", "10"]);
    let [mut client, mut operator] = [(); 2].map(|()| daemon.connect());
    let runaway = r#"EVAL "redis.call('incr', 'a') redis.call('set', 'b', 1) while true do end" 0"#;
    client.run(&["MULTI", "INCR a", runaway, "INCR a", r#"EVAL "return redis.call('incr', 'c')" 0"#]);
    client.send("EXEC");
    operator.wait_for_script();
    operator.check("SCRIPT KILL", "+OK");
    client.expect(&format!("[:1, {KILLED}, :2, :1]"));
    operator.check("MGET a b c", r#"["2", nil, "1"]"#);
}

#[test]
fn only_a_committed_change_breaks_a_watch() {
    let daemon = Daemon::start(&["--shards", "3", "--lua-memory", "1mb"]);
    let [mut watcher, mut writer] = [(); 2].map(|()| daemon.connect());
    for (script, breaks) in [
        ("redis.call('set', 'k', 2)", true),
        ("redis.call('set', 'k', 2) error('kept')", true),
        ("redis.call('flushall')", true),
        ("redis.call('swapdb', 0, 1)", true),
        ("redis.call('rename', 'k', 'other')", true),
        ("#!lua flags=atomic\nredis.call('set', 'k', 2) error('undone')", false),
        ("redis.call('flushall') return ('x'):rep(1e9)", false),
        ("redis.call('setnx', 'k', 2) redis.call('select', 1) redis.call('set', 'k', 2)", false),
    ] {
        watcher.run(&["SET k 1", "WATCH a b k"]);
        writer.eval(script, "0");
        assert_eq!(is_watch_broken(&mut watcher), breaks, "{script}");
    }
}

#[test]
fn expiry_breaks_a_watch_only_if_it_comes_after_it() {
    let daemon = Daemon::with_shards(2);
    let mut client = daemon.connect();
    wait_for("a watch to come before the deadline", || {
        client.run(&["UNWATCH", "SET k 1 PX 50", "WATCH k"]);
        (client.number("EXISTS k") == 1).then_some(())
    });
    wait_for("the key to expire", || (client.number("DBSIZE") == 0).then_some(()));
    assert!(is_watch_broken(&mut client));

    client.send_raw(
        b"SET k 1 PX 1\r\nEVAL 'local t = os.clock() while os.clock() < t + 0.01 do end' 0\r\nWATCH k\r\n",
    );
    ["+OK", "nil", "+OK"].into_iter().for_each(|reply| client.expect(reply));
    client.check("GET k", "nil");
    assert!(!is_watch_broken(&mut client));
}

#[test]
fn a_transaction_that_meets_a_busy_slice_leaves_nothing() {
    let daemon = Daemon::start(&["--shards", "2", "--lua-time-limit", "1"]);
    let [free, stuck] = [0, 1].map(|shard| key_on(shard, 2));
    let (_runaway, mut client) = (spinning_on(&daemon, &stuck), daemon.connect());
    client.run(&[
        "MULTI",
        &format!("SET {free} 1"),
        &format!("EVAL \"redis.call('get', '{stuck}')\" 1 {free}"),
    ]);
    assert_has(&client.ask("EXEC"), "-EXECABORT Transaction discarded because of: BUSY");
    client.check(&format!("GET {free}"), "nil");
}

#[test]
fn running_a_transaction_again_does_not_revive_a_killed_script() {
    let (daemon, [low, high]) = (Daemon::with_shards(2), [0, 1].map(|shard| key_on(shard, 2)));
    let [mut client, mut other, mut operator] = [(); 3].map(|()| daemon.connect());
    let reach = format!("EVAL \"return redis.call('incr', '{high}')\" 1 {low}");
    client.run(&["MULTI", &format!("EVAL 'while true do end' 1 {low}"), &reach]);
    client.send("EXEC");
    operator.wait_for_script();
    other.send_eval("while true do end", &format!("1 {high}"));
    wait_for("both", || (operator.query("SCRIPT RUNNING").items().len() == 2).then_some(()));
    operator.check("SCRIPT KILL SHARD 0", "+OK");
    operator.wait_for_figure("script_reruns", 1);
    operator.check("SCRIPT KILL SHARD 1", "+OK");
    client.expect(&format!("[{KILLED}, :1]"));
}
