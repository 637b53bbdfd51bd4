//! What each client of the soak does in one turn. A wrong reply is a panic.

use std::io::Write;
use std::net::Shutdown;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use testkit::{Client, Endpoint, Templates, Value};

use crate::server::Server;
use crate::tenants::log_in;

pub const BANK: usize = 0;
const MIXED: usize = 1;
const SPINNING: usize = 2;
const FILLING: usize = 3;
const FLOODING: usize = 4;
const RUDE: usize = 5;

/// The settings of each tenant above.
pub const TENANTS: [&str; 6] = [
    "",
    "",
    "script-timeout = '40ms'\nlua-time-limit = 10",
    "maxmemory = '16mb'\nmaxmemory-policy = 'allkeys-lru'\nlua-memory = '8mb'\nscript-registry-size = '1mb'",
    "max-requests-per-second = 10000",
    "maxmemory-clients = '8mb'\nmaxclients = 50",
];

const ACCOUNTS: usize = 200;

pub struct Turn<'a> {
    pub server: &'a Server,
    pub client: Client,
    pub random: Rng,
    /// Connections that are left open, and not read.
    pub stalled: Vec<Client>,
}

pub struct Actor {
    pub name: &'static str,
    pub tenant: usize,
    /// The mean time between its turns, which keeps the soak to a share of one core.
    pub pause_ms: u64,
    /// Whether it has a right to quick turns.
    pub is_polite: bool,
    pub act: fn(&mut Turn<'_>),
}

const fn polite(name: &'static str, tenant: usize, pause_ms: u64, act: fn(&mut Turn<'_>)) -> Actor {
    Actor { name, tenant, pause_ms, is_polite: true, act }
}

const fn heavy(name: &'static str, tenant: usize, pause_ms: u64, act: fn(&mut Turn<'_>)) -> Actor {
    Actor { name, tenant, pause_ms, is_polite: false, act }
}

pub const ACTORS: [Actor; 15] = [
    polite("transfers by script", BANK, 5, transfer),
    polite("transfers under WATCH", BANK, 10, transfer_watched),
    polite("audits", BANK, 100, |turn| audit(&mut turn.client)),
    polite("queues jobs", BANK, 20, |turn| run(&mut turn.client, "LPUSH jobs job")),
    polite("takes jobs", BANK, 5, |turn| run(&mut turn.client, "BRPOP jobs idle 0.05")),
    polite("connects and leaves", BANK, 10, |turn| run(&mut log_in(turn.server, BANK), "SET visit 1")),
    polite("sends random commands", MIXED, 100, random_commands),
    heavy("spins", SPINNING, 1500, spin),
    heavy("spins too", SPINNING, 1500, spin),
    heavy("fills its keys", FILLING, 200, fill_keys),
    heavy("fills its Lua heap and registry", FILLING, 1000, fill_lua),
    heavy("floods", FLOODING, 500, flood),
    heavy("stalls", RUDE, 500, stall),
    heavy("vanishes", RUDE, 50, vanish),
    heavy("saves, and cuts replicas off", BANK, 2000, operate),
];

#[track_caller]
fn run(client: &mut Client, line: &str) {
    let reply = client.query(line);
    assert!(!reply.is_error(), "{line}: {reply}");
}

fn account(random: &mut Rng) -> String {
    format!("account{}", random.usize(..ACCOUNTS))
}

fn transfer(Turn { client, random, .. }: &mut Turn<'_>) {
    let script = "redis.call('decrby', ARGV[1], 7) return redis.call('incrby', ARGV[2], 7)";
    run(client, &format!("EVAL \"{script}\" 0 {} {}", account(random), account(random)));
}

fn transfer_watched(Turn { client, random, .. }: &mut Turn<'_>) {
    let (from, to) = (account(random), account(random));
    run(client, &format!("WATCH {from}"));
    let balance = client.query(&format!("GET {from}"));
    let balance = balance.as_bytes().and_then(resp::number::parse_i64).unwrap_or(0);
    for line in ["MULTI", &format!("SET {from} {}", balance - 3), &format!("INCRBY {to} 3"), "EXEC"] {
        run(client, line);
    }
}

pub fn audit(client: &mut Client) {
    let script = "local sum = 0
        for i = 0, ARGV[1] do sum = sum + (redis.call('get', 'account' .. i) or 0) end return sum";
    assert_eq!(client.ask(&format!("EVAL_RO \"{script}\" 0 {ACCOUNTS}")), ":0");
}

fn random_commands(Turn { client, random, .. }: &mut Turn<'_>) {
    static FILES: LazyLock<Vec<(String, Templates)>> = LazyLock::new(Templates::all);
    if random.u16(..500) == 0 {
        run(client, "FLUSHALL");
    }
    // Nothing blocks inside a transaction.
    run(client, "MULTI");
    let samples = random.choice(FILES.iter()).unwrap().1.samples(random.u64(..));
    samples.take(10).for_each(|sample| drop(client.call_words(&sample.words)));
    client.query("EXEC");
}

fn spin(Turn { server, client, random, .. }: &mut Turn<'_>) {
    let spins =
        ["while true do end", "while true do pcall(string.find, ('a'):rep(40), ('a*'):rep(40) .. 'b') end"];
    let script = format!("redis.call('set', ARGV[1], 'dirty') {}", spins[random.usize(..2)]);
    client.send(&format!("EVAL \"{script}\" 0 {}", account(random)));
    let mut other = log_in(server, SPINNING);
    if random.bool() {
        other.query("SCRIPT KILL");
    }
    assert!(client.receive().is_error());
    let size = other.ask("DBSIZE");
    assert!(size == ":0" || size.starts_with("-BUSY"), "{size}");
}

fn fill_keys(Turn { client, random, .. }: &mut Turn<'_>) {
    let script = "local value = ('x'):rep(ARGV[2])
        for i = 1, 50 do redis.call('set', ARGV[1] .. i, value) redis.call('rpush', ARGV[1], i) end";
    run(client, &format!("EVAL \"{script}\" 0 {} {}", random.u64(..), random.u32(1..5000)));
}

fn fill_lua(Turn { client, random, .. }: &mut Turn<'_>) {
    let hogs = ["t[i] = {i}", "t[i] = ('x'):rep(1000) .. i", "redis.pcall('append', 'hog', ('x'):rep(9999))"];
    let script = format!("local t = {{}} for i = 1, math.huge do {} end", hogs[random.usize(..hogs.len())]);
    let reply = client.ask(&format!("EVAL \"{script}\" 0"));
    assert!(reply.contains("lua-memory"), "{reply}");
    (0..20).for_each(|_| run(client, &format!("EVAL 'return {}' 0", random.u64(..))));
}

fn flood(Turn { client, random, .. }: &mut Turn<'_>) {
    const DEPTH: usize = 5000;
    let request = |_| format!("EVAL \"return redis.call('incr', KEYS[1])\" 1 {}\r\n", account(random));
    client.send_raw((0..DEPTH).map(request).collect::<String>().as_bytes());
    for _ in 0..DEPTH {
        let reply = client.receive();
        assert!(matches!(reply, Value::Integer(_)) || reply.to_string().starts_with("-THROTTLED"), "{reply}");
    }
}

/// A connection that has sent something which leaves the daemon waiting, or with much to say.
fn rude_client(server: &Server, random: &mut Rng) -> Client {
    let requests = [
        "GET big\r\n".repeat(40),
        "*2\r\n$3\r\nGET\r\n$100000\r\nhalf".into(),
        "SUBSCRIBE news\r\nPSUBSCRIBE n*\r\n".into(),
        "MONITOR\r\n".into(),
        format!("BLPOP {} 0\r\n", random.u64(..)),
        format!("WATCH {}\r\nMULTI\r\nINCR never\r\n", random.u64(..)),
        "EVAL 'for i = 1, 1e5 do end return redis.call(\"incr\", \"left\")' 0\r\n".into(),
        "AUTH nobody wrong\r\n".into(),
        "*x\r\n".into(),
    ];
    let client = server.connect();
    let login = if random.u8(..10) == 0 { String::new() } else { format!("AUTH t{RUDE} t{RUDE}\r\n") };
    // One that does not log in is an operator, and only dawdles.
    let request = if login.is_empty() { "*1\r\n" } else { &requests[random.usize(..requests.len())] };
    _ = client.stream().write_all((login + request).as_bytes());
    client
}

fn stall(Turn { server, client, random, stalled }: &mut Turn<'_>) {
    run(client, "SETRANGE big 100000 x");
    stalled.push(rude_client(server, random));
    if stalled.len() > 20 {
        stalled.swap_remove(random.usize(..stalled.len()));
    }
    run(client, &format!("PUBLISH news {}", "x".repeat(50_000)));
}

fn vanish(Turn { server, random, .. }: &mut Turn<'_>) {
    let client = rude_client(server, random);
    sleep(Duration::from_micros(random.u64(..2000)));
    // To close with replies unread resets the connection.
    if random.bool() {
        _ = client.stream().shutdown(Shutdown::Write);
    }
}

fn operate(Turn { server, random, .. }: &mut Turn<'_>) {
    let line = ["BGSAVE", "BGREWRITEAOF", "BGSAVE", "CLIENT KILL TYPE replica"][random.usize(..4)];
    let reply = log_in(server, random.usize(..TENANTS.len())).ask(line);
    assert!(!reply.starts_with('-') || reply.contains("in progress"), "{line}: {reply}");
}
