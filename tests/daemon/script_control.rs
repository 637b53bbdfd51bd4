//! Seeing and stopping scripts, the registry's bound, and state that must not depend on the thread.

use std::collections::HashSet;

use scripting::Digest;
use testkit::{Endpoint, Value};

use crate::harness::{Daemon, wait_for};
use crate::probes::*;

const SPIN: &str = "while true do end";

fn digest(script: &str) -> String {
    Digest::of(script.as_bytes()).to_string()
}

fn figure(entry: &Value, name: &str) -> i64 {
    entry.field(name).unwrap().as_integer().unwrap()
}

#[test]
fn only_requests_for_its_slices_get_busy() {
    let daemon = Daemon::start(&["--shards", "2", "--lua-time-limit", "20"]);
    let [free, stuck] = [0, 1].map(|shard| key_on(shard, 2));
    let mut runaway = spinning_on(&daemon, &stuck);
    // One of these shares the script's thread.
    for mut client in [(); 3].map(|()| daemon.connect()) {
        for needy in [&format!("GET {stuck}"), &format!("MSET {free} 1 {stuck} 1"), "DBSIZE"] {
            assert_has(&client.ask(needy), "-BUSY");
        }
        let reach = "redis.call('set', KEYS[1], 1) redis.pcall('get', ARGV[1])";
        assert_has(&client.eval(reach, &format!("1 {free} {stuck}")), "-BUSY");
        assert_eq!(client.eval("return redis.call('get', KEYS[1])", &format!("1 {free}")), "nil");
        client.run(&["PING", "INFO", "PUBLISH c m", "FUNCTION STATS"]);
    }
    daemon.connect().check("FUNCTION KILL", "+OK");
    runaway.expect(KILLED);
    runaway.check("DBSIZE", ":0");
}

#[test]
fn an_early_kill_waits_until_the_script_is_overdue() {
    let daemon = Daemon::start(&["--shards", "2", "--lua-time-limit", "600000"]);
    let (mut killer, mut operator) = (daemon.connect(), daemon.connect());
    assert_has(&killer.ask("SCRIPT KILL"), "-NOTBUSY");
    let mut runaway = spinning_on(&daemon, "k");
    killer.send("SCRIPT KILL");
    wait_for("the kill to arrive", || {
        let script = operator.wait_for_script();
        (figure(&script, "age_ms") > 50).then_some(())
    });
    operator.run(&["CONFIG SET lua-time-limit 1"]);
    killer.expect("+OK");
    runaway.expect(KILLED);
    // The kill was meant for that run alone.
    assert_eq!(runaway.eval("for i = 1, 1e6 do end return 1", "1 k"), ":1");
}

#[test]
fn kills_never_hit_a_script_that_ends_in_time() {
    let daemon = Daemon::start(&["--shards", "1", "--lua-time-limit", "600000"]);
    in_parallel(&daemon, 2, |number, mut client| {
        for _ in 0..20 {
            match number {
                0 => assert_eq!(client.eval("for i = 1, 3e5 do end return 1", "0"), ":1"),
                _ => assert_has(&client.ask("SCRIPT KILL"), "-NOTBUSY"),
            }
        }
    });
}

#[test]
fn running_scripts_are_listed_and_killed_by_shard() {
    let daemon = Daemon::with_shards(3);
    let [mut first, mut second, mut operator] = [(); 3].map(|()| daemon.connect());
    let (id, hog) = (first.number("CLIENT ID"), format!("local kept = ('x'):rep(1e6) {SPIN}"));
    first.send_eval(&hog, &format!("1 {}", key_on(2, 3)));
    let entry = wait_for("its memory to show", || {
        Some(operator.wait_for_script()).filter(|entry| figure(entry, "memory") > 1_000_000)
    });
    assert_eq!((figure(&entry, "shard"), figure(&entry, "client")), (2, id));
    assert_eq!(text(entry.field("digest").unwrap()), digest(&hog));
    second.send_eval(SPIN, &format!("1 {}", key_on(0, 3)));
    wait_for("both", || (operator.query("SCRIPT RUNNING").items().len() == 2).then_some(()));

    assert_has(&operator.ask("SCRIPT KILL SHARD 1"), "-NOTBUSY");
    assert_has(&operator.ask("SCRIPT KILL SHARD 3"), "from 0 to 2");
    operator.check("SCRIPT KILL SHARD 2", "+OK");
    first.expect(KILLED);
    assert_eq!(figure(&operator.wait_for_script(), "shard"), 0);
    operator.check("SCRIPT KILL SHARD 0", "+OK");
    second.expect(KILLED);
    operator.check("SCRIPT RUNNING", "[]");
}

#[test]
fn stats_and_the_slow_log_name_the_costly_script() {
    let daemon =
        Daemon::start(&["--shards", "2", "--script-timeout", "200ms", "--slowlog-log-slower-than", "150000"]);
    let (mut client, [low, high]) = (daemon.connect(), [0, 1].map(|shard| key_on(shard, 2)));
    let costly =
        format!("redis.call('mget', KEYS[1], ARGV[1]) assert(ARGV[2]) if ARGV[2] == 'spin' then {SPIN} end");
    client.eval("return 1", "0");
    for rest in [format!("{high} ok"), format!("{low} ok"), low.clone(), format!("{low} spin")] {
        client.eval(&costly, &format!("1 {low} {rest}"));
    }
    let stats = client.query("SCRIPT STATS");
    let [first, _] = stats.items() else { panic!("{stats}") };
    assert_eq!(text(first.field("digest").unwrap()), digest(&costly));
    assert_eq!(["calls", "errors", "kills", "spanned_shards"].map(|name| figure(first, name)), [4, 1, 1, 1]);
    assert!((200_000..=figure(first, "total_us")).contains(&figure(first, "worst_us")));
    assert_has(&client.ask("SLOWLOG GET 1"), &digest(&costly));
}

#[test]
fn an_error_rolls_back_only_where_that_was_asked_for() {
    let daemon = Daemon::with_shards(2);
    let (mut client, failing) = (daemon.connect(), "redis.call('incr', 'n') error('no')");
    let mut count_after = |script: &str| {
        assert!(client.eval(script, "0").starts_with('-'));
        client.number("GET n")
    };
    assert_eq!(count_after(failing), 1);
    assert_eq!(count_after(&format!("#!lua flags=atomic\n{failing}")), 1);
    assert_eq!(count_after("#!lua flags=atomic\nredis.call('incr', 'n') return {err = 'NO chosen'}"), 2);
    daemon.connect().run(&["CONFIG SET script-rollback-on-error yes"]);
    assert_eq!(count_after(failing), 2);
}

#[test]
fn the_registry_evicts_what_eval_left_and_keeps_what_was_loaded() {
    let daemon = Daemon::start(&["--shards", "2", "--script-registry-size", "100kb"]);
    let [mut client, mut other] = [(); 2].map(|()| daemon.connect());
    let body = |number: usize| format!("return {number} --{:10000}", "");
    let evalsha = |number| format!("EVALSHA {} 0", digest(&body(number)));
    client.run(&[&format!("SCRIPT LOAD '{}'", body(0))]);
    for number in 1..30 {
        assert_eq!(client.eval(&body(number), "0"), format!(":{number}"));
        other.check(&evalsha(number), &format!(":{number}"));
        other.check(&evalsha(1), ":1");
        assert!(client.figure("used_memory_scripts") <= 100 << 10);
    }
    for connection in [&mut client, &mut other] {
        connection.check(&evalsha(0), ":0");
        assert_has(&connection.ask(&evalsha(2)), "-NOSCRIPT");
    }
    let mut loads = (30..50).map(|number| client.query(&format!("SCRIPT LOAD '{}'", body(number))));
    assert_has(&loads.find(Value::is_error).unwrap().to_string(), "script-registry-size");
    assert_eq!(client.eval(&body(99), "0"), ":99");
    other.check(&evalsha(30), ":30");
    client.run(&["SCRIPT FLUSH"]);
    assert_has(&other.ask(&evalsha(30)), "-NOSCRIPT");
}

#[test]
fn a_stateful_library_has_one_state_which_a_rollback_renews() {
    let daemon = Daemon::start(&["--shards", "4", "--lua-time-limit", "0"]);
    let library = "#!lua name=counter\nlocal count = 0
        redis.register_function('next', function(_, args)
            count = count + 1 redis.call('set', 'k' .. count, 1) while args[1] do end return count end)";
    let mut client = daemon.connect();
    assert_eq!(client.call(&[b"FUNCTION", b"LOAD", library.as_bytes()]).to_string(), r#""counter""#);
    let mut counts = in_parallel(&daemon, 4, |number, mut client| {
        (0..25).map(|_| client.number(&format!("FCALL next 1 {}", key_on(number, 4)))).collect::<Vec<_>>()
    })
    .concat();
    counts.sort_unstable();
    assert_eq!(counts, (1..=100).collect::<Vec<_>>());
    client.send("FCALL next 0 spin");
    let mut operator = daemon.connect();
    assert_eq!(text(operator.wait_for_script().field("function").unwrap()), "next");
    operator.run(&["CONFIG SET lua-time-limit 1", "FUNCTION KILL"]);
    client.expect(KILLED);
    operator.check("FCALL next 0", ":1");
    client.check("FCALL next 0", ":2");
}

#[test]
fn a_replaced_library_is_seen_by_every_thread_at_once() {
    let daemon = Daemon::with_shards(3);
    let mut clients = [(); 3].map(|()| daemon.connect());
    for version in 0..9 {
        let library = format!("#!lua name=l\\nredis.register_function('f', function() return {version} end)");
        clients[version % 3].run(&[&format!("FUNCTION LOAD REPLACE \"{library}\"")]);
        clients.iter_mut().for_each(|client| client.check("FCALL f 0", &format!(":{version}")));
    }
}

#[test]
fn random_numbers_repeat_only_when_asked_to() {
    const DRAW: &str = "return math.random(2 ^ 30) .. ' ' .. math.random(2 ^ 30)";
    let daemon = Daemon::with_shards(4);
    let distinct = |script: &str| {
        let draws = in_parallel(&daemon, 4, |_, mut client| [(); 5].map(|()| client.eval(script, "0")));
        draws.concat().into_iter().collect::<HashSet<_>>().len()
    };
    assert_eq!(distinct(&format!("math.randomseed(7) {DRAW}")), 1);
    assert_eq!(distinct(DRAW), 20);
    daemon.connect().run(&["CONFIG SET deterministic-scripts yes"]);
    assert_eq!(distinct(DRAW), 1);
}

#[test]
fn a_library_that_runs_on_as_it_loads_is_refused() {
    let daemon = Daemon::with_shards(2);
    let mut client = daemon.connect();
    client.check("FUNCTION LOAD \"#!lua name=l\\nwhile true do end\"", "-ERR FUNCTION LOAD timeout");
    client.check("FUNCTION LOAD \"#!lua name=l\\nredis.register_function('f', function() end)\"", "\"l\"");
}
