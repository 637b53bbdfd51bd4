//! Each quota refuses with its name, is counted, and leaves other tenants alone.

use testkit::Endpoint;

use super::*;
use crate::harness::wait_for;
use crate::probes::http_get;

#[test]
fn a_declared_tenant_is_bounded_unless_told_otherwise() {
    let platform = Platform::start("[tenants.b]\nmaxmemory = 0");
    let (mut a, mut b) = (platform.log_in("a"), platform.log_in("b"));
    assert_eq!((a.figure("maxclients"), b.figure("maxmemory")), (1000, 0));
    let daemons = platform.log_in("root").query("CONFIG GET daemon-maxmemory");
    let daemon_bytes: f64 = crate::probes::text(&daemons.items()[1]).parse().unwrap();
    assert!((a.figure("maxmemory") as f64 / daemon_bytes - 0.25 / 0.8).abs() < 0.001);
}

#[test]
fn memory_script_time_script_memory_and_the_registry() {
    let platform = Platform::start(
        "[tenants.a]\nmaxmemory = '1mb'\nscript-timeout = '300ms'\nlua-memory = '2mb'\nscript-registry-size = 2000",
    );
    let mut client = platform.log_in("a");
    client.run(&["SETRANGE big 2000000 x"]);
    let load = format!("SCRIPT LOAD --{}", "x".repeat(3000));
    let cases = [
        ("SET k v", "maxmemory"),
        ("EVAL 'while true do end' 0", "script-timeout"),
        ("EVAL 'return #string.rep(1, 1e7)' 0", "lua-memory"),
        (&load, "script-registry-size"),
    ];
    for (line, quota) in cases {
        refused(&mut client, line, quota);
        assert_eq!((platform.figure("a", quota), platform.figure("b", quota)), (1, 0), "{quota}");
    }
    assert_eq!(client.figure("quota_refusals_script_timeout"), 1);
    assert_has(
        &http_get(&platform.daemon, "/metrics"),
        r#"moonshard_quota_refusals_total{tenant="a",quota="maxmemory"} 1"#,
    );
    platform.log_in("b").run(&["SET k v", &load]);
}

#[test]
fn requests_past_the_rate_are_refused_and_never_split_a_transaction() {
    let platform = Platform::start("[tenants.a]\nmax-requests-per-second = 3");
    let mut client = platform.log_in("a");
    client.send_raw(&b"MULTI\r\nINCR x\r\nINCR y\r\nEXEC\r\n".repeat(100));
    let replies: String = (0..400).map(|_| client.receive().to_string()).collect();
    assert_has(&replies, "-THROTTLED the tenant is past 3 requests a second (max-requests-per-second)");
    assert_eq!(
        platform.figure("a", "max-requests-per-second") as usize,
        replies.matches("THROTTLED").count()
    );
    let counts =
        wait_for("the bucket to refill", || Some(client.query("MGET x y")).filter(|reply| !reply.is_error()));
    assert_eq!(counts.items()[0], counts.items()[1]);
}

#[test]
fn connections() {
    let platform = Platform::start("[tenants.a]\nmaxclients = 2");
    let (first, _second, mut third) = (platform.log_in("a"), platform.log_in("a"), platform.log_in("b"));
    refused(&mut third, "AUTH a pw-a", "max number of clients reached for tenant 'a' (maxclients)");
    third.check("ACL WHOAMI", r#""b""#);
    assert_eq!(platform.figure("a", "maxclients"), 1);
    drop(first);
    wait_for("room", || (third.ask("AUTH a pw-a") == "+OK").then_some(()));
}

#[test]
fn whatever_connections_hold_counts_and_the_largest_is_closed() {
    let platform = Platform::start("[tenants.a]\nmaxmemory-clients = '1mb'");
    let (mut modest, word) = (platform.log_in("a"), "x".repeat(50_000));
    for (first, repeated) in [("MULTI", "SET k"), ("PING", "WATCH"), ("PING", "SUBSCRIBE")] {
        let mut greedy = platform.log_in("a");
        greedy.run(&[first]);
        let mut replies = (0..40).map(|number| greedy.query(&format!("{repeated} {number}{word}")));
        let error = replies.find(|reply| reply.is_error()).map(|reply| reply.to_string());
        assert_has(&error.unwrap_or_else(|| greedy.receive().to_string()), "maxmemory-clients");
        modest.wait_for_figure("connected_clients", 1);
    }
    let mut deaf = platform.log_in("a");
    deaf.run(&["SUBSCRIBE news"]);
    wait_for("the subscriber to go", || (modest.number(&format!("PUBLISH news {word}")) == 0).then_some(()));
    assert_eq!(platform.figure("a", "maxmemory-clients"), 4);
    modest.run(&["SETRANGE big 2000000 x"]);
    refused(&mut modest, "GET big", "max-reply-size");
}

#[test]
fn the_copies_that_one_write_gives_blocked_readers_count() {
    let platform = Platform::start("shards = 1\n[tenants.a]\nmaxmemory-clients = '1mb'");
    let (mut writer, mut readers) = (platform.log_in("a"), [(); 4].map(|()| platform.log_in("a")));
    for (reader, count) in readers.iter_mut().zip(1..) {
        reader.send("XREAD BLOCK 0 STREAMS log $");
        writer.wait_for_figure("blocked_clients", count);
    }
    writer.run(&["EVAL \"redis.call('XADD', 'log', '*', 'text', string.rep('x', 400000))\" 0"]);
    let replies = readers.map(|mut reader| reader.receive());
    assert!(!replies[0].is_error());
    assert_has(&replies[3].to_string(), "no room for this reply (maxmemory-clients)");
}

#[test]
fn lua_memory_in_all_covers_libraries_and_running_scripts() {
    let platform = Platform::start("[tenants.a]\nlua-memory-total = '10mb'");
    let mut client = platform.log_in("a");
    for name in ["one", "two"] {
        let code = format!(
            "#!lua name={name}\nlocal kept redis.register_function('{name}', function() kept = ('x'):rep(6e6) end)"
        );
        assert!(!client.call(&[b"FUNCTION", b"LOAD", code.as_bytes()]).is_error());
    }
    client.run(&["FCALL one 0"]);
    refused(&mut client, "FCALL two 0", "lua-memory-total");
    refused(&mut client, "EVAL 'local held = string.rep(1, 6e6) while true do end' 0", "lua-memory-total");
    assert_eq!(platform.figure("a", "lua-memory-total"), 2);
    client.run(&["FUNCTION DELETE one", "FCALL two 0"]);
}

#[test]
fn all_tenants_together_stay_under_the_daemons_limit() {
    let platform = Platform::start("daemon-maxmemory = '4mb'\n[tenants.b]\nmaxmemory-policy = 'allkeys-lru'");
    let (mut a, mut b) = (platform.log_in("a"), platform.log_in("b"));
    a.run(&["SETRANGE first 1500000 x"]);
    (0..100).for_each(|key| b.run(&[&format!("SETRANGE {key} 100000 x")]));
    assert!(a.figure("used_memory") + b.figure("used_memory") < 4_500_000);
    b.run(&["FLUSHALL"]);
    a.run(&["SETRANGE second 3000000 x"]);
    refused(&mut a, "SET k v", "daemon-maxmemory");
    assert_eq!(platform.figure("a", "daemon-maxmemory"), 1);
    a.run(&["DEL second", "SET k v"]);
}

#[test]
fn a_script_cannot_flood_the_log() {
    let platform = Platform::start("");
    platform.log_in("a").eval("for i = 1, 20000 do redis.log(redis.LOG_WARNING, 'flood') end", "0");
    assert!((100..5000).contains(&platform.daemon.log().matches("flood").count()));
}
