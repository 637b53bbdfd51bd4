//! Plain commands of every family, beside the peers, as the data grows.

use testkit::Endpoint;

use crate::load::Load;
use crate::report::{Comparison, is_picked};
use crate::server::{NO_JOURNAL, Product, Server};

const SIZES: [usize; 3] = [10, 10_000, 1_000_000];
/// CPU time for one measurement.
const BUDGET_SECONDS: f64 = 0.06;

/// The name, the Lua arguments that add element `i`, which is `n` when padded as `__rand_int__` is, and the
/// commands to time, where `?` is a random element and `#` the size. None changes the size much.
const FAMILIES: [(&str, &str, &[&str]); 10] = [
    (
        "string",
        "'SET', 'k' .. n, '1234567890123456'",
        &["GET k?", "SET k? 1234567890123456 EX 999", "INCR k?", "MGET k? k? k? k? k? k? k? k?"],
    ),
    (
        "keyspace",
        "'SET', 'k' .. n, 'v'",
        &[
            "EXISTS k?",
            "PEXPIRE k? 999999",
            "COPY k? k REPLACE",
            "SCAN 0",
            "SCAN 0 COUNT 100",
            "RANDOMKEY",
            "KEYS *99",
        ],
    ),
    (
        "bitmap",
        "'SETBIT', 'k', i * 8 + i % 8, 1",
        &["SETBIT k 77 1", "BITCOUNT k", "BITOP AND out k twin", "BITFIELD k INCRBY u8 8 1"],
    ),
    (
        "hash",
        "'HSET', 'k', n, 'value'",
        &["HGET k ?", "HSET k ? value", "HMGET k ? ? ? ?", "HSCAN k 0", "HSCAN k 0 COUNT 100", "HGETALL k"],
    ),
    (
        "list",
        "'RPUSH', 'k', 'job:' .. n",
        &["LMOVE k k LEFT RIGHT", "LINDEX k 5", "LRANGE k 0 99", "LPOS k missing", "LRANGE k 0 -1"],
    ),
    (
        "set",
        "'SADD', 'k', 'm' .. n",
        &["SISMEMBER k m?", "SADD k m?", "SRANDMEMBER k", "SSCAN k 0", "SINTERCARD 2 k twin", "SMEMBERS k"],
    ),
    (
        "zset",
        "'ZADD', 'k', i, n",
        &[
            "ZSCORE k ?",
            "ZADD k ? ?",
            "ZRANK k ?",
            "ZRANGEBYSCORE k ? +inf LIMIT 0 10",
            "ZSCAN k 0",
            "ZUNIONSTORE out 2 k twin",
        ],
    ),
    (
        "stream",
        "'XADD', 'k', (i + 1) .. '-0', 'event', 'added', 'id', n",
        &[
            "XRANGE k ? + COUNT 10",
            "XREVRANGE k + - COUNT 1",
            "XRANGE k - +",
            "XADD k MAXLEN ~ # * event added id ?",
        ],
    ),
    ("hll", "'PFADD', 'k', n", &["PFADD k ?", "PFCOUNT k", "PFMERGE out k"]),
    (
        "geo",
        "'GEOADD', 'k', 10 + i % 1000 / 100, 40 + math.floor(i / 1000) / 100, n",
        &["GEOPOS k ?", "GEODIST k ? ?", "GEOSEARCH k FROMMEMBER ? BYRADIUS 3 km"],
    ),
];

pub fn run(filters: &[String]) {
    let mut table = Comparison::new("Thousand calls per CPU second");
    for (family, add, commands) in FAMILIES.into_iter().filter(|(family, ..)| is_picked(filters, family)) {
        for size in SIZES {
            let servers = Product::ALL.map(|product| Server::start(product, NO_JOURNAL));
            for server in &servers {
                server.fill(add, size);
                server.connect().ask("COPY k twin");
            }
            for command in commands {
                let line = command.replace('?', "__rand_int__").replace('#', &size.to_string());
                let words: Vec<_> = line.split(' ').collect();
                let load = load_for(&servers[Product::Redis as usize], &words, size);
                table.row(&format!("{family}, {size}: {command}"), |product| {
                    load.run(&servers[product as usize], &words) / 1e3
                });
            }
        }
    }
    table.finish();
}

/// As many calls as fit the budget on `server`.
fn load_for(server: &Server, words: &[&str], size: usize) -> Load {
    let load = |calls: usize| {
        let (clients, pipeline) = ((calls / 1000).clamp(1, 10), calls.min(32));
        Load { calls: calls.next_multiple_of(clients * pipeline), clients, pipeline, keys: size }
    };
    let mut calls = 1;
    loop {
        let fitting = (load(calls).run(server, words) * BUDGET_SECONDS).ceil() as usize;
        if fitting <= calls * 4 {
            return load(fitting);
        }
        calls = fitting;
    }
}
