//! Each stated limit is tried just under, just over and far over, on a daemon with capped memory and CPU time.

use std::io::{BufReader, ErrorKind, Write};
use std::net::TcpListener;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use testkit::{Client, Endpoint, Value, encoded, words};

use crate::harness::{Daemon, wait_for};
use crate::probes::*;

const MB: usize = 1 << 20;
/// More than any machine holds, or any test could wait for.
const HUGE: usize = 1 << 40;
/// The longest string that Lua can be asked for.
const LUA_MAX: usize = i32::MAX as usize;
const MAX_RESIDENT_KB: usize = 300 << 10;

fn start_capped(flags: &str) -> Daemon {
    let daemon =
        Daemon::start(&["--shards", "2"].into_iter().chain(flags.split_whitespace()).collect::<Vec<_>>());
    // The allocator and the threads reserve far more addresses than they use.
    for (resource, cap) in [(Resource::As, 4 << 30), (Resource::Cpu, 30)] {
        let cap = Rlimit { current: Some(cap), maximum: Some(cap) };
        prlimit(Some(Pid::from_child(&daemon.process)), resource, cap).unwrap();
    }
    daemon
}

fn peak_resident_kb(daemon: &Daemon) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.process.id())).unwrap();
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

/// The daemon may refuse a request, and hang up, before all of it is sent.
fn try_raw(client: &mut Client, request: &[u8]) -> Value {
    _ = client.stream().write_all(request);
    client.receive()
}

fn try_line(client: &mut Client, line: &str) -> Value {
    try_raw(client, &encoded(&words(line)))
}

/// Flags, the first of three sizes that must work, two that must not, and what the error must say.
type Sizes<'a> = (&'a str, [usize; 3], &'a str);

/// The largest goes first, so that the last shows the daemon to be unharmed.
#[track_caller]
fn sweep((flags, sizes, cause): Sizes<'_>, attempt: impl Fn(&mut Client, usize) -> Value) {
    let daemon = start_capped(flags);
    for size in sizes.into_iter().rev() {
        let reply = attempt(&mut daemon.connect(), size);
        let is_right = if size == sizes[0] {
            !reply.is_error()
        } else {
            reply.is_error() && text(&reply).contains(cause)
        };
        assert!(is_right, "{cause}, at {size}: {:.200}", reply.to_string());
    }
    let peak_kb = peak_resident_kb(&daemon);
    assert!(peak_kb < MAX_RESIDENT_KB, "{cause}: {peak_kb} KB");
}

/// In each script, `n` is the size. One that is refused must leave nothing.
#[track_caller]
fn sweep_scripts(flags: &str, cause: &str, scripts: &[(&str, [usize; 3])]) {
    for &(script, sizes) in scripts {
        println!("{script}");
        sweep((flags, sizes, cause), |client, size| {
            let reply = client.query(&format!("EVAL \"local n = {size} {script}\" 0"));
            assert!(!reply.is_error() || client.ask("DBSIZE") == ":0");
            reply
        });
    }
}

fn first_error(client: &mut Client, lines: impl Iterator<Item = String>) -> Value {
    lines.map(|line| client.query(&line)).find(Value::is_error).unwrap_or(Value::Nil)
}

fn filler(bytes: usize) -> String {
    "x".repeat(bytes)
}

#[test]
fn the_memory_of_a_script() {
    let scripts = [
        ("return #('x'):rep(n)", [MB * 9 / 10, MB + 1, LUA_MAX]),
        ("local t = {} for i = 1, n do t[i] = i end", [MB / 32, MB / 16 + 1, HUGE]),
        (
            "for i = 1, n do local garbage = {i} end local t = {} for i = 1, n do t = {t} end",
            [11_000, 14_000, 300_000],
        ),
        ("local s, t = ('x'):rep(1e4), {} for i = 1, n do t[i] = s end return t", [90, 110, 30_000]),
        ("local s = ('x'):rep(1e4) for i = 1, n do redis.call('publish', 'news', s) end", [90, 110, HUGE]),
        ("local s = ('x'):rep(1e4) for i = 1, n do redis.call('set', i, s) end", [90, 110, HUGE]),
        ("redis.call('setrange', 'k', n, 'x') return #redis.call('get', 'k')", [MB * 9 / 10, MB, 100 * MB]),
    ];
    sweep_scripts("--lua-memory 1mb", "(lua-memory)", &scripts);
    sweep_scripts("--lua-memory-total 1mb", "lua-memory", &scripts[..2]);
}

#[test]
fn the_data_that_a_script_adds() {
    let scripts = [
        ("for i = 1, n do redis.call('setrange', i, 1e5, 'x') end", [25, 40, HUGE]),
        ("redis.call('setrange', 'k', n, 'x')", [MB * 5 / 2, MB * 7 / 2, 500 * MB]),
    ];
    sweep_scripts("--maxmemory 2mb --lua-memory 1mb", "past maxmemory", &scripts);
}

#[test]
fn what_one_command_adds() {
    let flags = "--maxmemory 2mb --lua-memory 1mb";
    let sizes = (flags, [MB * 5 / 2, MB * 7 / 2, 500 * MB], "past maxmemory");
    for line in
        ["SETRANGE k {bytes} x", "SETBIT k {bits} 1", "BITFIELD k SET u1 {bits} 1", "SORT list{gets} STORE k"]
    {
        sweep(sizes, |client, bytes| {
            client.run(&["FLUSHALL", "RPUSH list 1", "SETRANGE 1 50000 x"]);
            let line =
                line.replace("{bytes}", &bytes.to_string()).replace("{bits}", &(8 * bytes).to_string());
            let reply = client.query(&line.replace("{gets}", &" GET *".repeat(bytes / 50_000)));
            assert_eq!(client.number("EXISTS k"), i64::from(!reply.is_error()));
            reply
        });
    }
    for (add, copy) in [
        ("SET source", "COPY source k"),
        ("SET source", "BITOP NOT k source"),
        ("SADD source", "SUNIONSTORE k source"),
        ("ZADD source 1", "ZRANGESTORE k source 0 -1"),
    ] {
        sweep((flags, [MB / 2, MB * 5 / 4, 8 * MB], "past maxmemory"), |client, bytes| {
            client.run(&["FLUSHALL", &format!("{add} {}", filler(bytes))]);
            let used_bytes = client.number("MEMORY USAGE source");
            client.run(&[&format!("CONFIG SET maxmemory {}", used_bytes + 100_000)]);
            let reply = client.query(copy);
            assert_eq!(client.number("EXISTS k"), i64::from(!reply.is_error()));
            reply
        });
    }
}

#[test]
fn names_that_are_added_past_maxmemory() {
    let long = filler(100_000);
    let lines = [
        "RENAME {n} {n}{long}",
        "SMOVE {n} {n}{long} 1",
        "XREADGROUP GROUP g {n}{long} STREAMS s >",
        "XAUTOCLAIM s g {n}{long} 0 0",
    ];
    for line in lines
        .map(String::from)
        .into_iter()
        .chain(["EVAL \"redis.call('rename', unpack(ARGV))\" 0 {n} {n}{long}".into()])
    {
        sweep(("--maxmemory 2mb --lua-memory 1mb", [25, 40, 400], "past maxmemory"), |client, count| {
            client.run(&["FLUSHALL", "XGROUP CREATE s g 0 MKSTREAM"]);
            (0..count).for_each(|key| client.run(&[&format!("SADD {key} 1")]));
            first_error(
                client,
                (0..count).map(|key| line.replace("{n}", &key.to_string()).replace("{long}", &long)),
            )
        });
    }
}

/// A string in RDB's form: `start`, then about `bytes` that repeat its last two, then `end`.
fn compressed(start: &[u8], bytes: usize, end: &[u8]) -> Vec<u8> {
    const RUN_BYTES: usize = 264;
    let literal = |text: &[u8]| [&[text.len() as u8 - 1], text].concat();
    let data = [literal(start), b"\xe0\xff\x01".repeat(bytes / RUN_BYTES), literal(end)].concat();
    let lengths = [data.len(), start.len() + bytes / RUN_BYTES * RUN_BYTES + end.len()];
    let [packed, expanded] = lengths.map(|len| [&[0x80][..], &(len as u32).to_be_bytes()].concat());
    [vec![0xc3], packed, expanded, data].concat()
}

#[test]
fn what_a_payload_expands_to() {
    let sizes = |near| ("--maxmemory 2mb --lua-memory 1mb", [near, MB * 7 / 2, 1000 * MB], "past maxmemory");
    let sealed = |body: &[&[u8]]| [&body.concat()[..], &[11], &[0; 9]].concat();
    let restore = |client: &mut Client, body: &[&[u8]]| client.call(&[b"RESTORE", b"k", b"0", &sealed(body)]);
    sweep(sizes(MB * 5 / 2), |client, bytes| restore(client, &[b"\x00", &compressed(b"ab", bytes, b"c")]));
    // A list of 50 strings, and one of 50 listpacks of small integers.
    sweep(sizes(MB * 5 / 2), |client, bytes| {
        restore(client, &[b"\x01\x32", &compressed(b"ab", bytes / 50, b"c").repeat(50)])
    });
    sweep(sizes(MB / 2), |client, bytes| {
        let bytes = (bytes / 50).next_multiple_of(264);
        let start = [&(bytes as u32 + 9).to_le_bytes()[..], b"\xff\xff\x07\x01"].concat();
        restore(client, &[b"\x12\x32", &[&[2], &compressed(&start, bytes, b"\xff")[..]].concat().repeat(50)])
    });
    let daemon = start_capped(sizes(0).0);
    let libraries = [&[0xf5], &compressed(b"ab", MB, b"c")[..]].concat().repeat(500);
    assert_has(
        &daemon.connect().call(&[b"FUNCTION", b"RESTORE", &sealed(&[&libraries])]).to_string(),
        "past maxmemory",
    );
}

#[test]
fn a_key_that_is_named_often_takes_little_memory() {
    let mut daemon = start_capped("");
    let (mut client, key) = (daemon.connect(), filler(100_000));
    client.eval("for i = 1, 512 do redis.call('sadd', 's', i) end", "0");
    let before_kb = peak_resident_kb(&daemon);
    assert_eq!(client.number(&format!("ZUNIONSTORE z 5000{}", " s".repeat(5000))), 512);
    client.run(&[&format!("HSETEX {key} PXAT 4000000000000 FIELDS 1 f old")]);
    client.run(&[&format!("HSETEX {key} KEEPTTL FIELDS 5000{}", " f new".repeat(5000))]);
    assert!(peak_resident_kb(&daemon) < before_kb + (30 << 10));
    daemon.restart(&[]);
    let mut client = daemon.connect();
    assert_eq!(client.ask(&format!("HGET {key} f")), "\"new\"");
    assert_eq!(client.ask(&format!("HPEXPIRETIME {key} FIELDS 1 f")), "[:4000000000000]");
}

#[test]
fn the_data_that_scripts_add_one_after_another() {
    for start in ["#!lua flags=allow-oom\\n", "redis.call('del', 0)"] {
        sweep(("--maxmemory 2mb --lua-memory 1mb", [25, 40, HUGE], "past maxmemory"), |client, count| {
            // Without the flag, a script may go on once it has written.
            let script = format!("{start} redis.call('setrange', KEYS[1], 1e5, 'x')");
            let refusal = first_error(client, (1..=count).map(|key| format!("EVAL \"{script}\" 1 {key}")));
            client.run(&[
                "CONFIG SET maxmemory 1",
                "EVAL \"redis.call('flushall')\" 0",
                "CONFIG SET maxmemory 2mb",
            ]);
            refusal
        });
    }
}

#[test]
fn what_a_transaction_adds() {
    let publish = "EVAL \"redis.call('publish', 'news', ('x'):rep(1e5))\" 0";
    for quota in ["maxmemory", "daemon-maxmemory"] {
        for line in ["SETRANGE {n} 100000 x", "BITOP OR same source source", publish] {
            sweep(
                (&format!("--{quota} 4mb --lua-memory 1mb"), [40, 120, 4000], "past maxmemory"),
                |client, count| {
                    client.run(&["SETRANGE source 100000 x", "MULTI"]);
                    (0..count).for_each(|key| client.run(&[&line.replace("{n}", &key.to_string())]));
                    let reply = client.query("EXEC");
                    assert!(!reply.is_error() || client.ask("DBSIZE") == ":1");
                    reply
                },
            );
        }
    }
}

#[test]
fn the_depths_in_a_script() {
    let nest = "local t = {} for i = 2, n do t = {t} end";
    let (reply, json) = (format!("{nest} return t"), format!("{nest} return cjson.encode(t)"));
    let deep_replies =
        move || sweep_scripts("", "reached lua stack limit", &[(&reply, [1000, 1001, 300_000])]);
    // The client reads a reply by recursion.
    std::thread::Builder::new().stack_size(64 * MB).spawn(deep_replies).unwrap().join().unwrap();
    sweep_scripts("", "excessive nesting", &[(&json, [1000, 1001, 300_000])]);
    let decode = "cjson.decode(('['):rep(n) .. (']'):rep(n))";
    sweep_scripts("", "too many nested", &[(decode, [1000, 1001, 10 * MB])]);
    let choices = "return string.find(('a'):rep(n), ('a?'):rep(n) .. '$')";
    sweep_scripts("", "depth limit", &[(choices, [10_000, 10_002, MB])]);
    let recursion = "local function f(n) return n == 0 and 0 or 1 + f(n - 1) end return f(n)";
    sweep_scripts("", "stack overflow", &[(recursion, [16_000, 20_001, HUGE])]);
    let syntax = "assert(loadstring('return ' .. ('('):rep(n) .. 1 .. (')'):rep(n)))";
    sweep_scripts("", "too many syntax levels", &[(syntax, [190, 201, 10 * MB])]);
}

#[test]
fn the_source_of_a_script() {
    sweep_scripts("", "64", &[("assert(loadstring((' '):rep(n)))", [64 * MB, 64 * MB + 1, 100 * MB])]);
}

#[test]
fn the_time_of_a_script_or_of_loading_a_library() {
    let wait = "local start = os.clock() while os.clock() < start + n / 1000 do end";
    // Further under than the others, since a loaded machine stretches time.
    sweep_scripts("--script-timeout 2s", "(script-timeout)", &[(wait, [500, 60_000, HUGE])]);
    sweep(("", [1000, HUGE / 1000, HUGE], "timeout"), |client, steps| {
        let code = format!("for i = 1, {steps} do end redis.register_function('f', function() end)");
        client.query(&format!("FUNCTION LOAD \"#!lua name=lib\\n{code}\""))
    });
}

#[test]
fn the_registry() {
    // Each body is charged 2 KB more.
    let sizes = ("--script-registry-size 64kb", [62 << 10, (64 << 10) + 1, 4 * MB], "script-registry-size");
    sweep(sizes, |client, bytes| client.query(&format!("SCRIPT LOAD --{}", filler(bytes - 2))));
    sweep(sizes, |client, bytes| {
        let code = "#!lua name=lib\nredis.register_function('f', function() end) --";
        client.call(&[b"FUNCTION", b"LOAD", (code.to_owned() + &filler(bytes - code.len())).as_bytes()])
    });
    for keeper in [
        "local s = ('x'):rep(n) redis.register_function('f', function() return s end)",
        "local f for i = 1, n / 50 do local g = f f = function() return g end end redis.register_function('f', f)",
        "redis.register_function{function_name = 'f', callback = redis.log, description = ('x'):rep(n)}",
        "redis.register_function(('f'):rep(n), redis.log)",
    ] {
        sweep((sizes.0, [32 << 10, (64 << 10) + 1, MB], sizes.2), |client, bytes| {
            client.call(&[
                b"FUNCTION",
                b"LOAD",
                format!("#!lua name=lib\nlocal n = {bytes} {keeper}").as_bytes(),
            ])
        });
    }
}

/// Work that grew with the square of these counts would meet the cap on CPU time.
#[test]
fn many_libraries_and_many_keys_for_one_script() {
    let daemon = start_capped("");
    let mut client = daemon.connect();
    client.stream().set_read_timeout(None).unwrap();
    let library = |n| format!("#!lua name=l{n}\nredis.register_function('f{n}', function() end)");
    let payload = storage::rdb::payload::of_libraries((0..15_000).map(library));
    assert_eq!(client.call(&[b"FUNCTION", b"RESTORE", &payload]).to_string(), "+OK");
    for n in 15_000..25_000 {
        assert!(!client.call(&[b"FUNCTION", b"LOAD", library(n).as_bytes()]).is_error());
    }
    let keys: String = (0..300_000).map(|key| format!(" {key}")).collect();
    assert_eq!(client.eval("return #KEYS", &format!("300000{keys}")), ":300000");
}

#[test]
fn the_sizes_of_requests() {
    sweep(("--proto-max-bulk-len 1mb", [MB, MB + 1, 8 * MB], "invalid bulk length"), |client, bytes| {
        try_line(client, &format!("SET k {}", filler(bytes)))
    });
    // Each key takes 1 KB with its framing.
    sweep(
        ("--client-query-buffer-limit 1mb", [1023, 1024, 8192], "client-query-buffer-limit"),
        |client, keys| try_line(client, &format!("DEL{}", format!(" {}", filler(1015)).repeat(keys))),
    );
    sweep(("", [64 << 10, (64 << 10) + 1, 8 * MB], "too big inline request"), |client, bytes| {
        try_raw(client, format!("ECHO {}\n", filler(bytes - 5)).as_bytes())
    });
}

#[test]
fn requests_before_a_login() {
    let flags = format!("--requirepass {}", filler(16 << 10));
    sweep((&flags, [16 << 10, (16 << 10) + 1, 8 * MB], "unauthenticated bulk length"), |client, bytes| {
        try_line(client, &format!("AUTH {}", filler(bytes)))
    });
    sweep(("--requirepass p", [10, 11, 100_000], "unauthenticated multibulk length"), |client, args| {
        let logins = 2 - args % 2;
        let options = " AUTH default p".repeat(logins) + &" SETNAME a".repeat((args - 2 - 3 * logins) / 2);
        try_line(client, &format!("HELLO 2{options}"))
    });
}

#[test]
fn what_all_connections_hold_before_a_login() {
    let daemon = start_capped("--requirepass p --login-timeout 0");
    let request = encoded(&vec![filler(16 << 10); 10]);
    let strangers: Vec<_> = (0..150).map(|_| daemon.connect()).collect();
    strangers.iter().for_each(|stranger| _ = stranger.stream().write_all(&request[..request.len() - 1]));
    wait_for("some to be closed", || {
        let has_ended = |stranger: &Client| {
            stranger.stream().set_nonblocking(true).unwrap();
            !stranger.stream().peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        };
        (strangers.iter().filter(|stranger| has_ended(stranger)).count() > 30).then_some(())
    });
    daemon.connect().run(&["AUTH p", "SET k v"]);
}

#[test]
fn the_longest_string() {
    let flags = "--proto-max-bulk-len 1mb";
    let sizes = (flags, [MB, MB + 1, HUGE], "proto-max-bulk-len");
    sweep(sizes, |client, bytes| client.query(&format!("SETRANGE k {} x", bytes - 1)));
    sweep((flags, [1, 2, MB], "proto-max-bulk-len"), |client, bytes| {
        client.run(&[&format!("SETRANGE k {} x", MB - 2)]);
        client.query(&format!("APPEND k {}", filler(bytes)))
    });
    sweep((flags, [500, 520, MB], "proto-max-bulk-len"), |client, bytes| {
        client.run(&[&format!("SET k {}", filler(bytes))]);
        client.query("LCS k k")
    });
    for command in ["SETBIT k", "BITFIELD k SET u1"] {
        sweep((flags, [MB, MB + 1, HUGE], "out of range"), |client, bytes| {
            client.query(&format!("{command} {} 1", 8 * bytes - 1))
        });
    }
}

#[test]
fn the_size_of_a_reply() {
    // Each element takes 1 KB with its framing.
    let sizes = |far| ("--max-reply-size 1mb", [1023, 1025, far], "max-reply-size");
    let element = filler(1015);
    for (add, sample) in [("SADD k", "SRANDMEMBER"), ("ZADD k 1", "ZRANDMEMBER"), ("HSETNX k", "HRANDFIELD")]
    {
        sweep(sizes(HUGE), |client, count| {
            client.run(&[&format!("{add} {element} {}", if add == "HSETNX k" { "v" } else { "" })]);
            client.query(&format!("{sample} k -{count}"))
        });
    }
    let repeaters =
        [("SET k", "MGET", " k"), ("HSET k f", "HMGET k", " f"), ("SET 1", "SORT list", " GET *")];
    for (add, command, repeated) in repeaters {
        sweep(sizes(100_000), |client, count| {
            let element = if count > 2000 { filler(100_000) } else { element.clone() };
            client.run(&["FLUSHALL", "RPUSH list 1", &format!("{add} {element}")]);
            client.query(&format!("{command}{}", repeated.repeat(count)))
        });
    }
}

#[test]
fn the_size_of_a_reply_to_a_blocked_client() {
    let daemon = start_capped("--max-reply-size 1mb");
    for (count, fits) in [(10, true), (11, false), (5000, false)] {
        let mut reader =
            blocked(&daemon, &format!("XREAD BLOCK 0 STREAMS{}{}", " s".repeat(count), " $".repeat(count)));
        daemon.connect().run(&[&format!("XADD s * f {}", filler(100_000))]);
        let reply = reader.receive();
        assert_eq!(reply.is_error() && text(&reply).contains("max-reply-size"), !fits, "{count}");
    }
    let mut popper = blocked(&daemon, "BLMPOP 0 1 list LEFT COUNT 2");
    daemon.connect().run(&[&format!("RPUSH list {0} {0}", filler(MB * 3 / 4))]);
    assert_has(&popper.receive().to_string(), "max-reply-size");
    popper.check("LLEN list", ":2");
    assert!(peak_resident_kb(&daemon) < MAX_RESIDENT_KB);
}

#[test]
fn a_replica_keeps_no_reply_to_its_primary() {
    let (daemon, primary) = (start_capped(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut client = daemon.connect();
    client.run(&[&format!("REPLICAOF 127.0.0.1 {}", primary.local_addr().unwrap().port())]);
    let mut link = BufReader::new(primary.accept().unwrap().0);
    while text(&Value::read(&mut link).unwrap().items()[0]) != "PSYNC" {
        link.get_mut().write_all(b"+OK\r\n").unwrap();
    }
    let copy = format!("+FULLRESYNC {} 0\r\n$18\r\nREDIS0011", "0".repeat(40));
    let stream = ["SADD s member", &format!("SRANDMEMBER s -{HUGE}"), "SET done 1"]
        .map(|line| encoded(&words(line)))
        .concat();
    link.get_mut().write_all(&[copy.as_bytes(), &[0xff], &[0; 8], &stream].concat()).unwrap();
    wait_for("the last command", || (client.ask("EXISTS done") == ":1").then_some(()));
}

#[test]
fn the_memory_of_a_tenant_and_of_the_daemon() {
    for quota in ["maxmemory", "daemon-maxmemory"] {
        sweep((&format!("--{quota} 4mb"), [30, 50, HUGE], quota), |client, count| {
            client.run(&["FLUSHALL"]);
            first_error(client, (0..count).map(|key| format!("SETRANGE {key} 100000 x")))
        });
    }
}

#[test]
fn the_memory_of_connections() {
    sweep(("--maxmemory-clients 2mb", [MB, 3 * MB, 16 * MB], "maxmemory-clients"), |client, bytes| {
        try_line(client, &format!("EXISTS {}", filler(bytes)))
    });
}

#[test]
fn the_rate_of_requests() {
    let daemon = start_capped("--max-requests-per-second 1000");
    let mut client = daemon.connect();
    let mut refusals = |count: usize| {
        client.send_raw(&b"GET k\r\n".repeat(count));
        (0..count)
            .map(|_| client.receive())
            .filter(|reply| reply.is_error() && text(reply).contains("max-requests"))
            .count()
    };
    assert_eq!(refusals(1000), 0);
    assert!(refusals(30_000) > 0);
}

#[test]
fn the_number_of_connections() {
    for quota in ["maxclients", "daemon-maxclients"] {
        let daemon = start_capped(&format!("--{quota} 20"));
        let mut clients: Vec<_> = (0..200)
            .map(|_| daemon.connect())
            .map(|mut client| (try_line(&mut client, "PING"), client))
            .collect();
        for (reply, _) in clients.split_off(20) {
            assert_has(&reply.to_string(), "-ERR max number of clients reached");
        }
        clients.iter_mut().for_each(|(_, client)| client.check("PING", "+PONG"));
        clients.pop();
        wait_for("room", || (!try_line(&mut daemon.connect(), "PING").is_error()).then_some(()));
    }
}

#[test]
fn the_watches_of_a_connection_that_changes_tenant() {
    sweep(("", [50, 1000, 50_000], "RESET this connection first"), |client, count| {
        client.query("TENANT CREATE other");
        let keys: String = (0..count).map(|key| format!(" {key}")).collect();
        client.run(&["ACL SETUSER u tenant=other on nopass", &format!("WATCH{keys}")]);
        client.query("AUTH u any")
    });
}

#[test]
fn the_size_of_preloaded_scripts() {
    let folder = tempfile::tempdir().unwrap();
    let flags = format!("--script-registry-size 64kb --scripts-dir {}", folder.path().display());
    sweep((&flags, [62 << 10, (64 << 10) + 1, 60 * MB], "script-registry-size"), |client, bytes| {
        // A comment of zeros, which take no room on the disk.
        let mut file = std::fs::File::create(folder.path().join("script.lua")).unwrap();
        file.write_all(b"--").and_then(|()| file.set_len(bytes as u64)).unwrap();
        client.query("CONFIG RELOAD")
    });
}

#[test]
fn the_lengths_of_names() {
    sweep(("", [64, 65, MB], "64"), |client, bytes| {
        client.query(&format!("TENANT CREATE {}", filler(bytes)))
    });
    sweep(("", [256, 257, MB], "256"), |client, bytes| {
        client.query(&format!("ACL SETUSER {}", filler(bytes)))
    });
}

#[test]
fn the_readings_of_a_streams_history() {
    sweep(("", [16, 17, 50_000], "16"), |client, count| {
        client.run(&["FLUSHALL", "XADD s 1 f v", "XGROUP CREATE s g 0", "XREADGROUP GROUP g c STREAMS s >"]);
        client.query(&format!("XREADGROUP GROUP g c STREAMS{}{}", " s".repeat(count), " 0".repeat(count)))
    });
}

#[test]
fn long_names_that_the_journal_would_repeat_for_each_entry() {
    let name = filler(1025 << 10);
    let fill = |client: &mut Client, count: usize| {
        client.run(&["FLUSHALL", "XGROUP CREATE s g 0 MKSTREAM"]);
        client.eval("for i = 1, ARGV[1] do redis.call('xadd', 's', i, 'f', 'v') end", &format!("0 {count}"));
        client.run(&[&format!("XREADGROUP GROUP g {name} STREAMS s >")]);
    };
    for line in [
        "XREADGROUP GROUP g {name} STREAMS s 0",
        "XAUTOCLAIM s g {name} 0 0 COUNT 9999",
        "XCLAIM s g {name} 0{ids}",
    ] {
        sweep(("", [16, 18, 5000], "names are too long"), |client, count| {
            fill(client, count);
            let ids: String = (1..=count).map(|id| format!(" {id}")).collect();
            client.query(&line.replace("{ids}", &ids).replace("{name}", &name))
        });
    }
    sweep(("", [16, 18, 5000], "names are too long"), |client, count| {
        client.run(&["FLUSHALL", "XGROUP CREATE s g 0 MKSTREAM"]);
        client.query(&format!(
            "XREADGROUP GROUP g {name} STREAMS{}{}",
            " s".repeat(count),
            " >".repeat(count)
        ))
    });
}

#[test]
fn a_long_key_is_not_repeated_for_each_batch_of_elements() {
    let daemon = start_capped("--lua-memory 16mb");
    let script = "local key = ('k'):rep(1e6)
        for i = 1, 20000 do redis.call('sadd', 'set', i) end
        return {redis.call('sort', 'set', 'store', key), redis.call('rename', 'set', key), #redis.call('spop', key, 19999)}";
    assert_eq!(daemon.connect().eval(script, "0"), "[:20000, +OK, :19999]");
}

#[test]
fn logs_keep_their_latest_entries() {
    let daemon = start_capped("--slowlog-log-slower-than 0 --slowlog-max-len 10 --acllog-max-len 10");
    let mut client = daemon.connect();
    client.run(&["ACL SETUSER u on nopass +@all", "AUTH u any"]);
    for (count, kept) in [(9, 9), (1000, 10)] {
        client.run(&["ACL LOG RESET"]);
        (0..count).for_each(|key| assert_has(&client.ask(&format!("GET {key}")), "NOPERM"));
        assert_eq!(client.query("ACL LOG 1000").items().len(), kept);
        client.run(&["SLOWLOG RESET"]);
        (1..count).for_each(|_| client.run(&["DBSIZE"]));
        assert_eq!(client.number("SLOWLOG LEN"), kept as i64);
    }
}

#[test]
fn a_list_of_clients_that_repeats_one() {
    sweep(("--max-reply-size 1mb", [200, 300, 100_000], "max-reply-size"), |client, count| {
        client.run(&[&format!("CLIENT SETNAME {}", filler(4000))]);
        let id = client.number("CLIENT ID");
        client.query(&format!("CLIENT LIST ID{}", format!(" {id}").repeat(count)))
    });
}
