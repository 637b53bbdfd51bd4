//! Messages and keyspace notifications reach each subscriber once, and only for what is committed.

use testkit::{Client, Endpoint};

use crate::harness::{Daemon, wait_for};
use crate::probes::*;

fn subscriber(daemon: &Daemon, line: &str) -> Client {
    let mut client = daemon.connect();
    client.run(&[line]);
    client
}

#[test]
fn channels_patterns_and_shard_channels_have_their_own_audiences() {
    let daemon = Daemon::with_shards(3);
    let [mut plain, mut pattern, mut sharded] =
        ["SUBSCRIBE news", "PSUBSCRIBE n*", "SSUBSCRIBE news"].map(|line| subscriber(&daemon, line));
    let mut publisher = daemon.connect();
    publisher.check("PUBLISH news a", ":2");
    publisher.check("SPUBLISH news b", ":1");
    plain.expect(r#"["message", "news", "a"]"#);
    pattern.expect(r#"["pmessage", "n*", "news", "a"]"#);
    sharded.expect(r#"["smessage", "news", "b"]"#);
    publisher.check("PUBSUB NUMSUB news none", r#"["news", :1, "none", :0]"#);
    drop(plain);
    pattern.check("RESET", "+RESET");
    wait_for("the subscriber to go", || (publisher.number("PUBLISH news c") == 0).then_some(()));
}

#[test]
fn a_script_publishes_at_its_commit_or_never() {
    let daemon = Daemon::start(&["--shards", "2", "--lua-time-limit", "0"]);
    let [low, high] = [0, 1].map(|shard| key_on(shard, 2));
    let (mut listener, mut runaway) = (subscriber(&daemon, "SUBSCRIBE news"), spinning_on(&daemon, &high));
    let [mut rerun, mut operator] = [(); 2].map(|()| daemon.connect());
    let script = "redis.call('publish', 'news', ARGV[1]) redis.call('get', ARGV[2]) assert(ARGV[3])";
    assert!(
        operator
            .eval(&format!("#!lua flags=atomic\n{script}"), &format!("1 {low} undone {low}"))
            .starts_with('-')
    );
    rerun.send_eval(script, &format!("1 {low} once {high} ok"));
    operator.wait_for_figure("script_reruns", 1);
    operator.run(&["PUBLISH news first", "SCRIPT KILL SHARD 1"]);
    runaway.expect(KILLED);
    rerun.expect("nil");
    operator.run(&["PUBLISH news last"]);
    for payload in ["first", "once", "last"] {
        listener.expect(&format!(r#"["message", "news", "{payload}"]"#));
    }
}

#[test]
fn notifications_follow_commits_in_order() {
    let daemon = Daemon::start(&["--shards", "3", "--notify-keyspace-events", "KEA"]);
    let [mut by_key, mut by_event] = ["SUBSCRIBE __keyspace@0__:k", "SUBSCRIBE __keyevent@0__:expired"]
        .map(|line| subscriber(&daemon, line));
    let mut writer = daemon.connect();
    writer.eval("#!lua flags=atomic\nredis.call('sadd', 'k', 1) error('undone')", "0");
    writer
        .eval("redis.call('rpush', 'k', 1) redis.call('lpop', 'k') redis.call('set', 'k', 1, 'px', 1)", "0");
    for event in ["rpush", "lpop", "del", "set", "expire", "expired"] {
        by_key.expect(&format!(r#"["message", "__keyspace@0__:k", "{event}"]"#));
    }
    by_event.expect(r#"["message", "__keyevent@0__:expired", "k"]"#);
}

#[test]
fn a_subscriber_that_does_not_read_is_dropped_and_one_that_does_is_not() {
    let daemon = Daemon::start(&["--shards", "2", "--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let [_deaf, mut attentive] = [(); 2].map(|()| subscriber(&daemon, "SUBSCRIBE news"));
    let (mut publisher, payload) = (daemon.connect(), vec![b'x'; 200_000]);
    wait_for("a subscriber to be dropped", || {
        let audience = publisher.call(&[b"PUBLISH", b"news", &payload]).as_integer();
        assert!(attentive.receive().items()[2].as_bytes() == Some(&payload));
        (audience == Some(1)).then_some(())
    });
    assert_eq!(publisher.figure("client_output_buffer_limit_disconnections"), 1);
}

#[test]
fn a_slow_match_of_patterns_gives_way_and_can_be_killed() {
    let daemon = Daemon::with_shards(1);
    let slow = format!("PSUBSCRIBE *{}b", "?".repeat(500_000));
    let [_slow, mut listener] = [&slow, "PSUBSCRIBE x*"].map(|line| subscriber(&daemon, line));
    let [mut publisher, mut operator] = [(); 2].map(|()| daemon.connect());
    publisher.send_eval("redis.call('publish', ('a'):rep(1e6), 'never')", "0");
    operator.wait_for_script();
    operator.check("SCRIPT KILL SHARD 0", "+OK");
    publisher.expect(KILLED);
    publisher.check(&format!("PUBLISH {} heard", "x".repeat(100)), ":1");
    assert_eq!(text(&listener.receive().items()[3]), "heard");
}
