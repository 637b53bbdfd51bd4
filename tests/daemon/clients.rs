//! The commands that show and steer other connections, and those that describe the server.

use std::collections::BTreeSet;

use testkit::{Endpoint, Value};

use crate::harness::Daemon;
use crate::probes::*;

#[test]
fn connections_are_listed_and_killed_by_filter() {
    let daemon = Daemon::with_shards(3);
    let [mut worker, mut listener, mut operator] = [(); 3].map(|()| daemon.connect());
    let id = worker.number("CLIENT ID");
    worker.run(&[
        "CLIENT SETNAME worker",
        "CLIENT SETINFO LIB-NAME kit",
        "CLIENT NO-EVICT ON",
        "SELECT 3",
        "MULTI",
        "GET k",
    ]);
    listener.run(&["SUBSCRIBE news"]);
    assert_eq!(text(&operator.query("CLIENT LIST")).lines().count(), 3);
    let line = operator.ask(&format!("CLIENT LIST ID {id}"));
    let address = format!(" addr={} ", worker.stream().local_addr().unwrap());
    for field in [&address, " name=worker ", " flags=xe ", " db=3 ", " multi=1 ", " lib-name=kit "] {
        assert_has(&line, field);
    }
    assert_has(&operator.ask("CLIENT LIST TYPE pubsub"), " sub=1 ");
    assert_has(&operator.ask("CLIENT INFO"), " cmd=client|info ");
    operator.check("CLIENT KILL TYPE pubsub", ":1");
    operator.check(&format!("CLIENT KILL ID {id}"), ":1");
    assert!(listener.is_closed() && worker.is_closed());
    operator.check("CLIENT KILL TYPE normal SKIPME no", ":1");
    assert!(operator.is_closed());
}

#[test]
fn a_pause_holds_writes_back_until_it_ends() {
    let daemon = Daemon::with_shards(2);
    let [mut command, mut script, mut operator] = [(); 3].map(|()| daemon.connect());
    operator.run(&["CLIENT PAUSE 600000 WRITE"]);
    command.send_raw(b"GET a\r\nINCR a\r\n");
    script.send_raw(b"GET b\r\nEVAL \"return redis.call('incr', 'b')\" 0\r\n");
    command.expect("nil");
    script.expect("nil");
    operator.check("MGET a b", "[nil, nil]");
    operator.run(&["CLIENT UNPAUSE"]);
    command.expect(":1");
    script.expect(":1");
    operator.run(&["CLIENT PAUSE 20", "PING"]);
}

#[test]
fn replies_can_be_turned_off_or_skipped() {
    let daemon = Daemon::with_shards(2);
    let mut client = daemon.connect();
    client.send_raw(b"CLIENT REPLY OFF\r\nINCR n\r\nNONSENSE\r\nCLIENT REPLY ON\r\nCLIENT REPLY SKIP\r\nINCR n\r\nINCR n\r\n");
    client.expect("+OK");
    client.expect(":3");
}

#[test]
fn a_monitor_sees_commands_and_scripts_but_no_password() {
    let daemon = Daemon::with_shards(3);
    let [mut monitor, mut client] = [(); 2].map(|()| daemon.connect());
    monitor.check("MONITOR", "+OK");
    client.run(&["SELECT 1", r#"SET k "a\r\n\"b""#, r#"EVAL "redis.call('get', 'k')" 0"#]);
    client.query("AUTH sesame");
    let address = client.stream().local_addr().unwrap();
    assert_has(&text(&monitor.receive()), r#""SELECT" "1""#);
    for line in [
        format!(r#"[1 {address}] "SET" "k" "a\r\n\"b""#),
        format!(r#"[1 {address}] "EVAL" "redis.call('get', 'k')" "0""#),
        r#"[1 lua] "get" "k""#.into(),
        format!(r#"[1 {address}] "AUTH" "(redacted)""#),
    ] {
        assert_eq!(text(&monitor.receive()).split_once(' ').unwrap().1, line);
    }
}

#[test]
fn command_describes_each_command_and_each_container_has_help() {
    let daemon = Daemon::with_shards(1);
    let mut client = daemon.connect();
    assert_eq!(client.query("COMMAND").items().len() as i64, client.number("COMMAND COUNT"));
    assert_has(&client.ask("COMMAND INFO mset"), r#"[["mset", :-3, [+write, +denyoom], :1, :-1, :2, "#);
    let names: Vec<_> = client.query("COMMAND LIST").items().iter().map(text).collect();
    let subcommands: Vec<_> = names.iter().filter_map(|name| name.split_once('|')).collect();
    let containers: BTreeSet<_> = subcommands.iter().map(|(container, _)| *container).collect();
    assert!(
        ["client", "config", "function", "object", "script", "xinfo"]
            .iter()
            .all(|name| containers.contains(name))
    );
    for (container, subcommand) in subcommands {
        assert_has(&client.ask(&format!("{container} HELP")), &format!("+{}", subcommand.to_uppercase()));
    }
}

#[test]
fn info_counts_what_has_happened_on_every_thread() {
    let daemon = Daemon::with_shards(3);
    let mut clients = [(); 3].map(|()| daemon.connect());
    for (number, client) in clients.iter_mut().enumerate() {
        client.run(&[&format!("SET k{number} v EX 1000"), &format!("GET k{number}"), "GET none"]);
        assert!(matches!(client.query(&format!("LPOP k{number}")), Value::Error(_)));
    }
    let info = text(&clients[0].query("INFO everything"));
    for line in [
        "redis_version:",
        "moonshard_version:",
        "role:master",
        "loading:0",
        "maxmemory_policy:noeviction",
        "connected_clients:3",
        "keyspace_hits:3",
        "keyspace_misses:3",
        "cmdstat_get:calls=6,",
        "errorstat_WRONGTYPE:count=3",
        "db0:keys=3,expires=3",
    ] {
        assert_has(&info, &format!("\n{line}"));
    }
    clients[1].run(&["CONFIG RESETSTAT"]);
    assert_eq!(clients[2].figure("keyspace_hits"), 0);
}

#[test]
fn what_is_left_out_says_so() {
    let daemon = Daemon::with_shards(1);
    for (line, cause) in [
        ("CLUSTER INFO", "cluster"),
        ("MODULE LOAD x", "modules"),
        ("MODULE LIST", "[]"),
        ("JSON.GET k", "JSON"),
        ("CLIENT TRACKING ON", "client-side caching"),
    ] {
        assert_has(&daemon.connect().ask(line), cause);
    }
}
