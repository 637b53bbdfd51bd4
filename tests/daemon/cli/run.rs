//! `moonshard run`.

use super::{folder_of, tool};
use crate::probes::{assert_has, key_on};

fn run(source: &str, words: &str) -> (i32, String, String) {
    let folder = folder_of(&[("s.lua", source)]);
    let outcome = tool(&folder, format!("run s.lua {words}").trim_end());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1, "it has left a file");
    outcome
}

#[test]
fn a_reply_looks_as_it_does_in_redis_cli() {
    let source =
        "\u{feff}return {KEYS,\r\nARGV, 7, false, {}, {ok='FINE'}, 'é\\n\"', {err='E x'}, 9, {{1, 2}}}";
    let lines = [
        " 1) 1) \"a\"",
        "    2) \"b\"",
        " 2) 1) \"-1\"",
        "    2) \",\"",
        " 3) (integer) 7",
        " 4) (nil)",
        " 5) (empty array)",
        " 6) FINE",
        r#" 7) "\xc3\xa9\n\"""#,
        " 8) (error) E x",
        " 9) (integer) 9",
        "10) 1) 1) (integer) 1",
        "       2) (integer) 2\n",
    ];
    assert_eq!(run(source, "--shards 1 a b , -1 , --no-raw"), (0, lines.join("\n"), String::new()));
    assert_eq!(run("return {1, false, {'é'}, ARGV[1]}", ", -- --x").1, "1\n\né\n--x\n");
    assert_eq!(run("return {map={a={double=1.5}}}", "--resp3 --no-raw").1, "1# \"a\" => (double) 1.5\n");
    let nested = "1# \"a\" => \n   1) (integer) 1\n   2) (integer) 2\n";
    assert_eq!(run("return {map={a={1, 2}}}", "--resp3 --no-raw").1, nested);
}

#[test]
fn a_trace_has_each_call_once_and_notes_name_the_keys() {
    let (own, other) = (key_on(1, 8), key_on(5, 8));
    let source = format!(
        "redis.call('set', KEYS[1], 'a b')\nredis.pcall('incr', KEYS[1])\nredis.log(redis.LOG_DEBUG, 'half')\n\
         redis.call('ping')\nreturn redis.call('mget', KEYS[1], '{other}')"
    );
    let (code, out, trace) = run(&source, &format!("{own} --trace"));
    assert_eq!((code, &*out), (0, "a b\n\n"));
    let lines: Vec<_> = trace.lines().collect();
    assert_eq!(
        lines[..5],
        [
            format!(r#"s.lua:1: [shard 1] set {own} "a b" -> {{ok = "OK"}}"#),
            format!("s.lua:2: [shard 1] incr {own} -> (error) ERR value is not an integer or out of range"),
            "log: half".into(),
            r#"s.lua:4: [no shard] ping -> {ok = "PONG"}"#.into(),
            format!(r#"s.lua:5: [shards 1 5] mget {own} {other} -> {{"a b", false}}"#),
        ]
    );
    assert_has(lines[5], &format!("undeclared keys: \"{other}\"."));
    assert_has(lines[6], &format!("spread over 2 shards: \"{own}\" on 1, \"{other}\" on 5."));
    assert_eq!(run("return redis.call('mget', unpack(KEYS))", "{t}a {t}b").2, "");
}

#[test]
fn an_error_shows_file_line_and_source() {
    let cases = [
        (
            "local a\r\nreturn a + 1\r\n",
            "2: ERR attempt to perform arithmetic on local 'a' (a nil value)\n    2 | return a + 1",
        ),
        (
            "#!lua\n\nreturn = 1",
            "3: ERR Error compiling script (new function): unexpected symbol near '='\n    3 | return = 1",
        ),
        (
            "\nredis.call('nope')",
            "2: ERR Unknown Redis command called from script\n    2 | redis.call('nope')",
        ),
        ("return redis.error_reply('LIMIT reached')", " LIMIT reached"),
    ];
    for (source, error) in cases {
        assert_eq!(run(source, ""), (1, String::new(), format!("moonshard: s.lua:{error}\n")));
    }
    assert_eq!(tool(&folder_of(&[]), "run none.lua").0, 2);
}

#[test]
fn a_runaway_is_stopped_and_its_trace_is_bounded() {
    let (code, _, trace) =
        run("redis.call('incr', KEYS[1]) while true do end", "k --trace --script-timeout 500ms");
    assert_eq!(code, 1);
    assert_has(&trace, "incr k -> 1\n");
    assert_has(&run("for i = 1, 10003 do redis.call('get', KEYS[1]) end", "k --trace").2, "3 more steps");
}

#[test]
fn it_starts_from_an_rdb_file_and_calls_functions() {
    let rdb = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/peers/redis-8.8/dump.rdb");
    let folder = folder_of(&[
        ("s.lua", "return {redis.call('type', KEYS[1]), #redis.call('info') > 0}"),
        ("l.lua", "#!lua name=l\nredis.register_function('f', function(_, args)\nreturn args[1] .. '!' end)"),
    ]);
    std::os::unix::fs::symlink(rdb, folder.path().join("dump.rdb")).unwrap();
    assert_eq!(tool(&folder, "run --rdb dump.rdb s.lua stream"), (0, "stream\n1\n".into(), String::new()));
    assert_eq!(tool(&folder, "run l.lua --function f , hi").1, "hi!\n");
    assert_has(&tool(&folder, "run l.lua --function f").2, "    3 | return args[1]");
    assert_has(&tool(&folder, "run l.lua").2, "choose a --function");
}
