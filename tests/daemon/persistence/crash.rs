//! Kills a daemon at random moments under cross-shard scripts and constant compaction.
//!
//! `MOONSHARD_CRASH_CYCLES` sets how often, and `MOONSHARD_CRASH_SEED` the random choices.

use std::io::Write;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use testkit::{Client, Endpoint, Value};

use super::files;
use crate::harness::Daemon;

const WRITERS: usize = 4;
/// Counts in six keys of one writer, some undeclared, and in a total that all share.
const SCRIPT: &str = "local count = redis.call('INCR', KEYS[1]) \
    for copy = 1, 4 do redis.call('HINCRBY', KEYS[1] .. ':' .. copy, 'count', 1) end \
    redis.call('RPUSH', KEYS[1] .. ':recent', count) redis.call('LTRIM', KEYS[1] .. ':recent', -3, -1) \
    redis.call('SET', 'filler:' .. count % 500 .. KEYS[1], count) redis.call('INCR', 'total') return count";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn number(reply: &Value) -> i64 {
    let text = || str::from_utf8(reply.as_bytes()?).ok()?.parse().ok();
    assert!(!reply.is_error(), "{reply}");
    reply.as_integer().or_else(text).unwrap_or(0)
}

/// Sends `line` in pipelines until the daemon dies. Returns the last number that it was told.
fn repeat(mut client: Client, line: &str, depth: usize, check: impl Fn(&Value) -> i64) -> i64 {
    let (requests, mut last) = (format!("{line}\r\n").repeat(depth), 0);
    while client.stream().write_all(requests.as_bytes()).is_ok() {
        for _ in 0..depth {
            let Ok(reply) = client.try_receive() else { return last };
            last = check(&reply);
        }
    }
    last
}

/// Returns each writer's count, and then the total.
fn counts_if_whole(client: &mut Client) -> Vec<i64> {
    let mut counts = Vec::new();
    for writer in 0..WRITERS {
        let count = number(&client.query(&format!("GET w{writer}")));
        let copies = (1..=4).map(|copy| format!("HGET w{writer}:{copy} count"));
        for line in copies.chain([format!("LINDEX w{writer}:recent -1")]) {
            assert_eq!(number(&client.query(&line)), count, "a script is half applied: {line}");
        }
        counts.push(count);
    }
    counts.push(counts.iter().sum());
    assert_eq!(number(&client.query("GET total")), counts[WRITERS], "a script is half applied");
    counts
}

#[test]
fn nothing_acknowledged_is_lost_and_no_script_is_half_applied() {
    let (cycles, seed) = (setting("MOONSHARD_CRASH_CYCLES", 8), setting("MOONSHARD_CRASH_SEED", 6));
    let (mut rng, mut daemon) = (Rng::with_seed(seed), Daemon::start(&[]));
    let digest = daemon.connect().call(&[b"SCRIPT", b"LOAD", SCRIPT.as_bytes()]).to_string();
    let (mut told, mut kills_in_compaction) = (vec![0; WRITERS + 1], 0);
    for cycle in 0..=cycles {
        let (shards, policy) = (rng.u8(1..=5).to_string(), ["always", "everysec", "no"][rng.usize(..3)]);
        daemon.restart(&["--shards", &shards, "--appendfsync", policy]);
        let found = counts_if_whole(&mut daemon.connect());
        assert!(
            found.iter().zip(&told).all(|(found, told)| found >= told),
            "cycle {cycle}: {found:?} < {told:?}"
        );
        if cycle == cycles {
            break;
        }
        told = thread::scope(|scope| {
            let lines = (0..WRITERS)
                .map(|writer| format!("EVALSHA {digest} 1 w{writer}"))
                .chain(["GET total".into()]);
            let start = |line: String| {
                let (client, depth) = (daemon.connect(), [1, 1, 16][rng.usize(..3)]);
                scope.spawn(move || repeat(client, &line, depth, number))
            };
            let clients: Vec<_> = lines.map(start).collect();
            if rng.u8(..4) > 0 {
                let client = daemon.connect();
                scope.spawn(move || repeat(client, "SAVE", 1, |reply| i64::from(reply.to_string() == "+OK")));
            }
            // However slow the machine, something is at stake.
            assert!(!daemon.connect().query(&format!("EVALSHA {digest} 1 w0")).is_error());
            thread::sleep(Duration::from_micros(rng.u64(..60_000)));
            daemon.kill();
            clients.into_iter().map(|client| client.join().unwrap()).collect()
        });
        kills_in_compaction += usize::from(files(&daemon).len() > 2);
    }
    let scripts = counts_if_whole(&mut daemon.connect())[WRITERS];
    assert!(scripts >= cycles as i64);
    println!("{cycles} kills, {kills_in_compaction} of them in a compaction, over {scripts} scripts");
}
