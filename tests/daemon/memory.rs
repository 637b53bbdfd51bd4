//! `maxmemory` under each policy, and memory coming back by expiry and deletion.

use testkit::{Client, Endpoint};

use crate::harness::{Daemon, wait_for};
use crate::probes::*;

const MAXMEMORY: usize = 512 << 10;

/// Writes four times `maxmemory`, by commands and by scripts in turn. Returns how many writes were refused.
fn overfill(client: &mut Client, options: &str) -> usize {
    let value = "x".repeat(MAXMEMORY / 50);
    let is_refused = |number: &usize| {
        let lead = ["SET", "EVAL \"return redis.call('set', unpack(ARGV))\" 0"][number % 2];
        let reply = client.ask(&format!("{lead} k{number} {value} {options}"));
        assert!(reply == "+OK" || reply.starts_with("-OOM"), "{reply}");
        reply != "+OK"
    };
    (0..200).filter(is_refused).count()
}

#[test]
fn each_policy_keeps_within_maxmemory_and_evicts_only_what_it_may() {
    let daemon = Daemon::start(&["--shards", "3", "--maxmemory", &MAXMEMORY.to_string()]);
    let mut client = daemon.connect();
    for policy in [
        "noeviction",
        "allkeys-lru",
        "allkeys-lfu",
        "allkeys-random",
        "volatile-lru",
        "volatile-lfu",
        "volatile-random",
        "volatile-ttl",
    ] {
        client.run(&[
            "FLUSHALL",
            "CONFIG RESETSTAT",
            &format!("CONFIG SET maxmemory-policy {policy}"),
            "SET lasting 1",
        ]);
        assert_eq!(overfill(&mut client, "EX 1000") > 0, policy == "noeviction", "{policy}");
        assert_eq!(client.figure("evicted_keys") > 0, policy != "noeviction", "{policy}");
        assert!(
            (MAXMEMORY * 9 / 10..MAXMEMORY * 11 / 10).contains(&client.figure("used_memory")),
            "{policy}"
        );
        if !policy.starts_with("allkeys") {
            client.check("EXISTS lasting", ":1");
            assert!(overfill(&mut client, "") > 0, "{policy}");
        }
    }
}

#[test]
fn past_maxmemory_a_script_may_read_delete_or_say_allow_oom() {
    let daemon = Daemon::start(&["--shards", "2", "--lua-memory", "4mb"]);
    let mut client = daemon.connect();
    client.run(&["SETRANGE big 2000000 x", "SET small 1", "CONFIG SET maxmemory 1mb"]);
    for (script, start) in [
        ("return redis.call('get', 'small')", "\"1\""),
        ("return redis.call('incr', 'n')", "-OOM"),
        ("#!lua\nreturn 1", "-OOM"),
        ("#!lua flags=no-writes\nreturn 1", ":1"),
        ("#!lua flags=allow-oom\nreturn redis.call('incr', 'n')", ":1"),
        ("redis.call('del', 'small') return redis.call('incr', 'n')", ":2"),
        ("redis.call('del', 'n') for i = 1, 1e3 do redis.call('copy', 'big', i) end", "-OOM Script killed"),
    ] {
        let reply = client.eval(script, "0");
        assert!(reply.starts_with(start), "{script}: {reply}");
    }
    client.check("DBSIZE", ":2");
    client.run(&["MULTI"]);
    assert_has(&client.ask("SET k v"), "-OOM");
    assert_has(&client.ask("EXEC"), "-EXECABORT");
}

#[test]
fn keys_and_fields_that_nobody_touches_expire_in_the_background() {
    let daemon = Daemon::with_shards(3);
    let mut client = daemon.connect();
    let fill = "for i = 1, 5000 do redis.call('select', i % 3) redis.call('set', i, i, 'px', 20) end
        redis.call('hset', 'h', 'f', 1) redis.call('hpexpire', 'h', 20, 'fields', 1, 'f')";
    assert_eq!(client.eval(fill, "0"), "nil");
    client.wait_for_figure("expired_subkeys", 1);
    wait_for("every key to go", || (!client.ask("INFO keyspace").contains("keys=")).then_some(()));
    assert!(client.figure("expired_keys") >= 5000);
}

#[test]
fn what_is_resident_follows_what_is_counted_up_and_down() {
    const FILL: &str =
        "for i = 1, 100 do redis.call('SET', ARGV[1] .. ':' .. i, string.rep('x', 1000 + i)) end";
    let daemon = Daemon::start(&["--shards", "2", "--appendonly", "no"]);
    let mut client = daemon.connect();
    let idle = client.figure("used_memory_rss");
    (0..500).for_each(|batch| assert!(!client.query(&format!("EVAL \"{FILL}\" 0 {batch}")).is_error()));
    let counted = client.figure("used_memory");
    let mut await_growth_in = |command, bytes: std::ops::Range<usize>| {
        client.run(&[command]);
        wait_for(command, || {
            bytes.contains(&client.figure("used_memory_rss").saturating_sub(idle)).then_some(())
        });
    };
    await_growth_in("PING", counted * 9 / 10..counted * 12 / 10);
    await_growth_in("FLUSHALL", 0..counted / 5);
}
