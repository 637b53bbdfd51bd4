//! Promotion, demotion and `FAILOVER`.

use nix::sys::signal::Signal;

use super::*;
use crate::probes::{assert_has, blocked};

#[test]
fn after_a_promotion_the_others_go_on_from_the_backlog() {
    let (first, mut old) = primary(&[]);
    let ((second, mut new), (_third, mut sibling)) =
        (replica_of(first.port, &[]), replica_of(first.port, &[]));
    old.run(&["SELECT 3", "INCR k"]);
    settle(&mut old, &mut new);
    // As Sentinel does it.
    new.run(&[
        "MULTI",
        "SLAVEOF NO ONE",
        "CONFIG REWRITE",
        "CLIENT KILL TYPE normal",
        "CLIENT KILL TYPE pubsub",
    ]);
    new.check("EXEC", "[+OK, +OK, :0, :0]");
    new.run(&["INCR k"]);
    settle(&mut old, &mut sibling);
    let mut waiter = blocked(&first, "BLPOP list 0");
    follow(&mut sibling, &second);
    follow(&mut old, &second);
    assert_has(&waiter.receive().to_string(), "-UNBLOCKED");
    new.run(&["INCR k"]);
    assert_equal_data(&mut new, &mut old);
    assert_equal_data(&mut new, &mut sibling);
    assert_eq!(["sync_full", "sync_partial_ok"].map(|name| new.figure(name)), [0, 2]);
}

#[test]
fn a_primary_that_went_on_alone_loses_those_writes_when_it_rejoins() {
    let (first, mut old) = primary(&[]);
    let (second, mut new) = replica_of(first.port, &[]);
    new.run(&["REPLICAOF NO ONE", "SET k new", "SET padding to-pass-the-other-offset"]);
    old.run(&["SET k old"]);
    follow(&mut old, &second);
    assert_equal_data(&mut new, &mut old);
    assert_eq!(new.figure("sync_full"), 1);
}

#[test]
fn the_stored_role_outranks_the_flag() {
    let (first, mut old) = primary(&[]);
    let (mut second, mut new) = replica_of(first.port, &[]);
    new.run(&["REPLICAOF NO ONE", "SET k promoted"]);
    second.restart(&["--replicaof", &format!("127.0.0.1 {}", first.port)]);
    second.connect().check("APPEND k !", ":9");
    assert_eq!(old.figure("sync_full"), 1);
}

#[test]
fn a_failover_under_load_loses_no_acknowledged_write() {
    let (first, mut old) = primary(&["--shards", "2"]);
    let (_second, mut new) = replica_of(first.port, &[]);
    let write = |key: &str| {
        let mut client = first.connect();
        let script = "redis.call('incr', 'total') return redis.call('incr', KEYS[1])";
        let replies = std::iter::repeat_with(|| client.eval(script, &format!("1 {key}")));
        replies.take_while(|reply| !reply.starts_with("-READONLY")).count() as i64
    };
    let acknowledged: i64 = std::thread::scope(|scope| {
        let writers = ["a", "b", "c"].map(|key| scope.spawn(move || write(key)));
        wait_for("some writes", || (old.number("INCRBY total 0") > 50).then_some(()));
        old.check("FAILOVER", "+OK");
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    assert_eq!(new.number("INCRBY total 0"), acknowledged);
    await_field(&mut old, "master_failover_state", "no-failover");
    new.run(&["SET after 1"]);
    assert_equal_data(&mut new, &mut old);
}

#[test]
fn a_failover_that_times_out_or_is_aborted_lets_writes_go_on() {
    let (first, mut client) = primary(&[]);
    client.check("FAILOVER", "-ERR FAILOVER requires connected replicas.");
    client.check("FAILOVER ABORT", "-ERR No failover in progress.");
    let (second, _) = replica_of(first.port, &[]);
    client.check("FAILOVER TO 127.0.0.1 1", "-ERR FAILOVER target HOST and PORT is not a replica.");
    second.signal(Signal::SIGSTOP);
    wait_for("the replica to stop", || {
        (client.ask("SET k 1") == "+OK" && client.ask("WAIT 1 30") == ":0").then_some(())
    });
    client.run(&["FAILOVER TIMEOUT 20", "SET k 2"]);
    await_field(&mut client, "master_failover_state", "no-failover");
    client.run(&["FAILOVER"]);
    assert_eq!(field(&mut client, "master_failover_state"), "waiting-for-sync");
    client.check("REPLICAOF NO ONE", "-ERR REPLICAOF not allowed while failing over.");
    client.run(&["FAILOVER ABORT", "SET k 3"]);
    client.run(&[&format!("FAILOVER TO 127.0.0.1 {} TIMEOUT 1 FORCE", second.port)]);
    await_field(&mut client, "master_failover_state", "failover-in-progress");
    client.run(&["FAILOVER ABORT", "SET k 4"]);
}

#[test]
fn a_clients_pause_neither_ends_a_failovers_nor_makes_it_last() {
    let (first, mut client) = primary(&[]);
    let _never_catches_up = Tap::open(&first, "psync2");
    client.run(&["SET k 1"]);
    wait_for("the failover to begin", || (client.ask("FAILOVER") == "+OK").then_some(()));
    client.run(&["CLIENT UNPAUSE"]);
    let mut writer = first.connect();
    writer.send("SET k 2");
    client.wait_for_figure("blocked_clients", 1);
    client.run(&["CLIENT PAUSE 1 ALL"]);
    client.check("GET k", r#""1""#);
    client.run(&["FAILOVER ABORT"]);
    writer.expect("+OK");
}
