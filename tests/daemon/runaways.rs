//! Every kind of runaway script ends in a clear error, with its writes undone and others still served.

use testkit::{Client, Endpoint};

use crate::harness::{Daemon, wait_for};
use crate::probes::*;

const PRELUDE: &str =
    "redis.call('set', '{a}text', 'dirty') redis.call('del', '{a}list') redis.call('incr', '{a}new')
    local function spin() while true do end end
    local wide, cycle = {}, {}
    for i = 1, 40 do wide, cycle[i] = {wide, wide, wide, wide}, cycle end";

/// These go on for hours, if memory allows.
const ENDLESS: [&str; 22] = [
    "spin()",
    "while true do pcall(spin) end",
    "xpcall(error, spin)",
    "while true do coroutine.resume(coroutine.create(spin)) end",
    "for i = 1, math.huge do redis.call('rpush', '{a}log', i) end",
    "for i = 1, math.huge do redis.pcall('set', '{a}' .. i, i) end",
    "string.find(('a'):rep(40), ('a*'):rep(40) .. 'b')",
    "string.gsub(('a'):rep(40), ('a?'):rep(40) .. ('a'):rep(40) .. 'b', '')",
    "local s = ('a'):rep(1e7) while true do s:find(s:sub(5e6) .. 'b', 1, true) end",
    "while true do string.rep('', 2 ^ 31 - 1) end",
    "local t = {} for i = 1, 2e6 do t[i] = i * 7919 % 100003 end while true do table.sort(t) end",
    "local function f() return f() end f()",
    "local function f() while true do pcall(string.gsub, 'a', 'a', f) end end f()",
    "return wide",
    "cjson.encode(wide)",
    "cmsgpack.pack(wide)",
    "cmsgpack.pack(cycle)",
    "redis.call('setrange', '{a}big', 1e7, 'x') while true do redis.call('get', '{a}big') end",
    "redis.call('srandmember', '{a}set', -1e9)",
    "redis.call('set', '{a}' .. ('a'):rep(2e5), 1) redis.call('keys', '*' .. ('?'):rep(1e5) .. 'b')",
    "local keys = {} for i = 1, 7000 do keys[i] = '{a}set' end redis.call('sunionstore', '{a}out', unpack(keys))",
    "local keys = {} for i = 1, 7000 do keys[i] = '{a}set' end redis.call('zunion', #keys, unpack(keys))",
];

fn start(flags: &[&str]) -> (Daemon, Client) {
    let daemon = Daemon::start(&[&["--shards", "2"], flags].concat());
    let mut client = daemon.connect();
    client.run(&["SET {a}text clean", "RPUSH {a}list 1 2"]);
    let members: String = (0..10_000).map(|member| format!(" {member}")).collect();
    client.run(&[&format!("SADD {{a}}set{members}")]);
    (daemon, client)
}

/// Runs each after some writes, lets a second client act meanwhile, and checks what is left.
fn check_each(flags: &[&str], runaways: &[&str], error: &str, meanwhile: impl Fn(&mut Client)) {
    let (daemon, mut caller) = start(flags);
    let mut other = daemon.connect();
    for runaway in runaways {
        caller.send_eval(&format!("{PRELUDE} {runaway}"), "1 {a}");
        meanwhile(&mut other);
        other.check("PING", "+PONG");
        let reply = caller.try_receive().map(|reply| reply.to_string());
        assert!(
            reply.as_ref().is_ok_and(|reply| reply.starts_with('-') && reply.contains(error)),
            "{runaway}: {reply:.200?}"
        );
        other.check("DBSIZE", ":3");
        other.check("GET {a}text", r#""clean""#);
        other.check("LRANGE {a}list 0 -1", r#"["1", "2"]"#);
        // The same Lua state is small again. Freeing takes time, which a short timeout may cut off.
        wait_for("memory to come back", || {
            (caller.eval("return collectgarbage('count') < 2048", "1 {a}") == ":1").then_some(())
        });
    }
    assert!(other.figure("script_kills") >= runaways.len());
}

#[test]
fn script_kill_stops_each() {
    check_each(&["--lua-time-limit", "60"], &ENDLESS, KILLED, |other| {
        other.wait_for_script();
        wait_for("the kill", || (other.ask("SCRIPT KILL") == "+OK").then_some(()));
    });
}

#[test]
fn script_timeout_stops_each() {
    check_each(&["--script-timeout", "60ms"], &ENDLESS, "(script-timeout)", |_| {});
}

#[test]
fn lua_memory_stops_each_hog() {
    let hogs = [
        "pcall(string.rep, 'x', 2 ^ 31 - 1)",
        "local t = {} for i = 1, math.huge do t[i] = {} end",
        "local s = 'x' while true do pcall(function() s = s .. s end) end",
        "for i = 1, math.huge do redis.pcall('set', '{a}' .. i, i) end",
        "local s = ('x'):rep(1e4) while true do redis.call('append', '{a}big', s) end",
        "local s = ('x'):rep(1e4) while true do redis.call('publish', 'news', s) end",
        "redis.pcall('srandmember', '{a}set', -1e9)",
        "return wide",
        "pcall(cjson.encode, wide)",
        "pcall(cmsgpack.pack, cycle)",
    ];
    check_each(&["--lua-memory", "1mb"], &hogs, "(lua-memory)", |_| {});
}

#[test]
fn depth_limits_cannot_be_caught() {
    check_each(&[], &["pcall(string.find, ('a'):rep(3e5), ('a?'):rep(3e5) .. '$')"], "depth limit", |_| {});
    check_each(&[], &["return cycle"], "reached lua stack limit", |_| {});
}

#[test]
fn overflows_are_ordinary_errors_which_keep_earlier_writes() {
    let (_daemon, mut client) = start(&[]);
    let overflows = [
        ("local function f() return 1 + f() end f()", "stack overflow"),
        ("local function f() string.gsub('a', 'a', f) end f()", "stack overflow"),
        ("cjson.encode(cycle)", "excessive nesting"),
    ];
    for (count, (overflow, error)) in (1..).zip(overflows) {
        assert_has(&client.eval(&format!("{PRELUDE} {overflow}"), "0"), error);
        assert_eq!(client.eval(&format!("{PRELUDE} return pcall(function() {overflow} end)"), "0"), "nil");
        assert_eq!(client.number("GET {a}new"), 2 * count);
    }
}

#[test]
fn a_script_may_delete_a_value_larger_than_its_memory() {
    let daemon = Daemon::start(&["--lua-memory", "1mb"]);
    let mut client = daemon.connect();
    client.run(&["SETRANGE big 4000000 x"]);
    assert_eq!(client.eval("return redis.call('del', 'big')", "0"), ":1");
    assert!(client.figure("used_memory") < 100_000);
}
