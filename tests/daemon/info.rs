//! What `INFO` and `MONITOR` show to libraries and dashboards. The expected values are Redis 8.8's.

use testkit::{Client, Endpoint};

use crate::harness::Daemon;
use crate::probes::{await_field, field};

#[test]
fn an_error_inside_a_script_is_counted_once() {
    let daemon = Daemon::with_shards(2);
    let mut client = daemon.connect();
    for (script, errors, failed_scripts) in [
        ("return redis.call('SELECT', 99)", 1, 1),
        ("return redis.pcall('SELECT', 99)", 1, 1),
        ("redis.pcall('SELECT', 99)", 1, 0),
        ("redis.pcall('SELECT', 99) redis.pcall('SELECT', 99) return redis.call('SELECT', 99)", 3, 1),
        ("redis.pcall('GET') return redis.error_reply('ERR another')", 2, 1),
    ] {
        client.ask("CONFIG RESETSTAT");
        client.call(&[b"EVAL", script.as_bytes(), b"0"]);
        assert_eq!(field(&mut client, "errorstat_ERR"), format!("count={errors}"), "{script}");
        let calls = field(&mut client, "cmdstat_eval");
        assert!(calls.ends_with(&format!("failed_calls={failed_scripts}")), "{script}: {calls}");
    }
}

#[test]
fn keys_are_counted_while_clients_wait_on_them() {
    let daemon = Daemon::with_shards(2);
    let [mut client, mut popper, mut reader] = [(); 3].map(|()| daemon.connect());
    let counts = |client: &mut Client| {
        ["total_watched_keys", "total_blocking_keys", "total_blocking_keys_on_nokey"]
            .map(|name| field(client, name))
    };
    client.ask("WATCH a b c");
    popper.send("BLPOP a b 0");
    await_field(&mut client, "blocked_clients", "1");
    client.ask("XGROUP CREATE a group $ MKSTREAM");
    reader.send("XREADGROUP GROUP group me BLOCK 0 STREAMS a a > >");
    await_field(&mut client, "blocked_clients", "2");
    assert_eq!(counts(&mut client), ["3", "2", "1"]);
    client.ask("DEL a");
    client.ask("UNWATCH");
    assert!(reader.receive().is_error());
    assert_eq!(counts(&mut client), ["0", "2", "0"]);
}

#[test]
fn the_peak_of_memory_outlasts_the_data() {
    let daemon = Daemon::with_shards(2);
    let mut client = daemon.connect();
    client.ask("SETRANGE large 100000 x");
    let used = field(&mut client, "used_memory");
    client.ask("DEL large");
    assert_ne!(field(&mut client, "used_memory"), used);
    assert_eq!(field(&mut client, "used_memory_peak"), used);
}

#[test]
fn an_empty_tenant_is_over_a_limit_of_one_byte() {
    let daemon = Daemon::start(&["--maxmemory", "1"]);
    let mut client = daemon.connect();
    assert_eq!(client.ask("SET key value"), "-OOM command not allowed when used memory > 'maxmemory'.");
    assert_eq!(field(&mut client, "errorstat_OOM"), "count=1");
}

#[test]
fn a_monitor_sees_exec_after_its_commands() {
    let daemon = Daemon::with_shards(2);
    let [mut monitor, mut client] = [(); 2].map(|()| daemon.connect());
    monitor.ask("MONITOR");
    let lines = ["MULTI", "DBSIZE", "EXEC"];
    lines.iter().for_each(|line| _ = client.ask(line));
    for line in lines {
        let shown = monitor.receive().to_string();
        assert!(shown.contains(line), "{shown}");
    }
}
