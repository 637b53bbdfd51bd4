//! Resident memory for each key or element, and how much comes back after deletion.
//!
//! Each product has its default settings, so only moonshard keeps a journal.

use std::thread::sleep;
use std::time::Duration;

use testkit::Endpoint;

use crate::report::is_picked;
use crate::server::{Product, Server};

const COUNT: usize = 1_000_000;

/// The Lua arguments that add item `i`, which is `n` when padded to twelve digits.
const SHAPES: [(&str, &str); 15] = [
    ("counters with an expiry", "'SET', 'rate:' .. n, i % 100, 'EX', 3600"),
    ("locks with an expiry", "'SET', 'lock:' .. n, 'owner-0123456789a-' .. n, 'EX', 3600"),
    ("two-field hashes", "'HSET', 'tb:' .. n, 'tokens', i % 100, 'at', 1700000000000 + i"),
    ("counters, short keys", "'SET', 'c:' .. i, i, 'EX', 3600"),
    ("locks, long keys", "'SET', 'lock:tenant:42:resource:' .. n, 'owner-0123456789a-' .. n, 'EX', 3600"),
    ("two-field hashes of text", "'HSET', 'user:' .. i, 'name', 'n' .. i, 'mail', 'x@example'"),
    ("one list", "'RPUSH', 'k', 'job:' .. n"),
    ("one list of integers", "'RPUSH', 'k', i"),
    ("one list, 100 bytes each", "'RPUSH', 'k', string.rep('x', 88) .. n"),
    ("one set", "'SADD', 'k', 'member:' .. n"),
    ("one hash", "'HSET', 'k', 'field:' .. n, i"),
    ("one sorted set", "'ZADD', 'k', i, 'member:' .. n"),
    ("one sorted set, scattered", "'ZADD', 'k', i * 7919 % 1000003, 'member:' .. n"),
    ("one stream", "'XADD', 'k', '*', 'event', 'added', 'id', n"),
    ("one stream, 100 bytes each", "'XADD', 'k', '*', 'body', string.rep('x', 88) .. n"),
];

pub fn run(filters: &[String]) {
    println!(
        "| Resident bytes each, of a million | moonshard | Redis | Valkey | Ratio | Counted by quotas | Left after deletion |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (name, add) in SHAPES.into_iter().filter(|(name, _)| is_picked(filters, name)) {
        let [(server, before, ours), (.., redis), (.., valkey)] = Product::ALL.map(|product| {
            let server = Server::start(product, &[]);
            let before = settled_bytes(&server);
            server.fill(add, COUNT);
            let each = (settled_bytes(&server) - before) / COUNT as f64;
            (server, before, each)
        });
        let counted = server.info("used_memory") / COUNT as f64;
        server.connect().ask("FLUSHALL");
        let left = (settled_bytes(&server) - before) / COUNT as f64;
        let ratio = ours / redis.min(valkey);
        println!("| {name} | {ours:.0} | {redis:.0} | {valkey:.0} | {ratio:.2} | {counted:.0} | {left:.0} |");
    }
}

/// A compaction holds some memory, and allocators give it back after a delay.
fn settled_bytes(server: &Server) -> f64 {
    while server.info("aof_rewrite_in_progress") != 0.0 {
        sleep(Duration::from_millis(50));
    }
    sleep(Duration::from_millis(2500));
    server.info("used_memory_rss")
}
