//! Scripts in the stream, as their effects and as themselves.

use super::*;

const DETERMINISTIC: [&str; 2] = ["--deterministic-scripts", "yes"];

fn load(client: &mut Client, body: &str) -> String {
    text(&client.call(&[b"SCRIPT", b"LOAD", body.as_bytes()]))
}

#[test]
fn a_script_goes_as_one_transaction_of_the_effects_that_it_chooses() {
    let (daemon, mut client) = primary(&[]);
    let mut tap = Tap::open(&daemon, "eof");
    let script = "redis.call('incr', 'a') redis.set_repl(redis.REPL_AOF) redis.call('incr', 'b') \
                  redis.set_repl(redis.REPL_REPLICA) redis.call('select', 12) redis.call('incr', 'c')";
    client.eval(script, "0");
    client.eval("return redis.call('get', 'a')", "0");
    assert_eq!(tap.commands(&mut client), ["MULTI", "incr a", "SELECT 12", "incr c", "EXEC"]);
}

#[test]
fn a_promoted_replica_has_every_script_and_function() {
    let (daemon, mut client) = primary(&[]);
    let teach = |client: &mut Client, number: u8| {
        load(client, &format!("return {number}"));
        client.eval(&format!("return -{number}"), "0");
        let library = format!(
            "#!lua name=l{number}\nredis.register_function('f{number}', function() return {number} end)"
        );
        client.call(&[b"FUNCTION", b"LOAD", library.as_bytes()]);
    };
    teach(&mut client, 1);
    let (_replica, mut reader) = replica_of(daemon.port, &[]);
    teach(&mut client, 2);
    settle(&mut client, &mut reader);
    reader.run(&["REPLICAOF NO ONE"]);
    for number in [1, -1, 2, -2] {
        let digest = load(&mut client, &format!("return {number}"));
        assert_eq!(reader.number(&format!("EVALSHA {digest} 0")), number);
        assert_eq!(reader.number(&format!("FCALL f{} 0", number.abs())), number.abs());
    }
}

#[test]
fn the_replication_script_cache_keeps_its_rules() {
    let (daemon, mut client) = primary(&[&DETERMINISTIC[..], &["--repl-script-cache-size", "2"]].concat());
    let bodies = ["a", "b", "c"].map(|key| format!("redis.call('incr','{key}')"));
    let digests = bodies.each_ref().map(|body| load(&mut client, body));
    let mut tap = Tap::open(&daemon, "moonshard");
    // Calls scripts by digest. Those in capitals are to go with their bodies.
    let check = |tap: &mut Tap, client: &mut Client, calls: &str| {
        let call = |letter: u8| {
            let index = usize::from(letter.to_ascii_lowercase() - b'a');
            let line = format!("EVALSHA {} 0 x", digests[index]);
            client.run(&[&line]);
            if letter.is_ascii_uppercase() { format!("EVAL {} 0 x", bodies[index]) } else { line }
        };
        let expected: Vec<_> = calls.bytes().map(call).collect();
        assert_eq!(tap.commands(client), expected, "{calls}");
    };
    check(&mut tap, &mut client, "AaBab");
    // The oldest is evicted, however lately it was used.
    check(&mut tap, &mut client, "aCbcAcB");
    let _second = Tap::open(&daemon, "moonshard");
    check(&mut tap, &mut client, "BbAa");

    for flush in ["SCRIPT FLUSH", "script flush async", "SCRIPT FLUSH SYNC"] {
        client.run(&[flush]);
        (0..2).for_each(|_| _ = load(&mut client, &bodies[0]));
        client.eval(&bodies[0], "1 k");
        let (loaded, run) = (format!("SCRIPT LOAD {}", bodies[0]), format!("EVAL {} 1 k", bodies[0]));
        assert_eq!(tap.commands(&mut client), [flush, &loaded, &loaded, &run]);
        check(&mut tap, &mut client, "Aa");
    }

    let stranger = Tap::open(&daemon, "eof");
    client.eval(&bodies[0], "0");
    assert_eq!(tap.commands(&mut client), ["incr a"]);
    drop(stranger);
    client.wait_for_figure("connected_slaves", 2);
    check(&mut tap, &mut client, "Aa");
}

#[test]
fn each_script_in_a_transaction_goes_as_itself_or_as_its_effects() {
    let (daemon, mut client) = primary(&DETERMINISTIC);
    let copy = "redis.call('append','b',redis.call('get','a'))redis.call('incr','a')";
    let (digest, timed) = (load(&mut client, copy), "redis.call('incr','a')os.clock()");
    load(&mut client, timed);
    let (_replica, mut reader) = replica_of(daemon.port, &[]);
    settle(&mut client, &mut reader);
    let mut tap = Tap::open(&daemon, "moonshard");
    let (by_digest, by_body) = (format!("EVALSHA {digest} 0"), format!("EVAL {copy} 0"));
    let lines = ["MULTI", "INCR a", &by_digest, &format!("EVAL \"{timed}\" 0"), &by_digest, "INCR a", "EXEC"];
    client.run(&lines);
    let sent = ["MULTI", "INCR a", &by_body, "incr a", &by_digest, "INCR a", "EXEC"];
    assert_eq!(tap.commands(&mut client), sent);

    let _stranger = Tap::open(&daemon, "eof");
    client.run(&["MULTI", &by_digest, "INCR a", "EXEC"]);
    assert_eq!(tap.commands(&mut client), ["MULTI", "append b 5", "incr a", "INCR a", "EXEC"]);
    settle(&mut client, &mut reader);
    reader.check("MGET a b", r#"["7", "135"]"#);
}

#[test]
fn a_run_that_might_not_repeat_goes_as_its_effects() {
    let (daemon, mut client) = primary(&DETERMINISTIC);
    client.run(&[
        "SADD set a b c",
        "HSET hash a 1 b 2",
        "SET timed 1 EX 1000",
        "HSETEX fields EX 1000 FIELDS 1 f 1",
    ]);
    let mut tap = Tap::open(&daemon, "moonshard");
    let mut goes_as_itself = |script: &str| {
        client.eval(script, "0");
        let commands = tap.commands(&mut client);
        assert!(commands.iter().any(|line| line == "incr n" || line.starts_with("EVAL")), "{script}");
        commands.iter().any(|line| line.starts_with("EVAL"))
    };
    for step in ["math.random()", "redis.call('smembers', 'set')", "unpack{1, 2}", "setmetatable({}, {})"] {
        assert!(goes_as_itself(&format!("redis.call('incr', 'n') local _ = {step}")), "{step}");
    }
    assert!(!goes_as_itself("redis.replicate_commands() redis.call('incr', 'n')"));
    for step in [
        "redis.call('spop', 'set')",
        "redis.call('xadd', 'stream', '*', 'a', 1)",
        "redis.call('set', 'new', 1, 'ex', 1000)",
        "redis.call('expire', 'set', 1000)",
        "redis.call('get', 'timed')",
        "redis.call('hget', 'fields', 'f')",
        "redis.call('hgetall', 'hash')",
        "redis.call('time')",
        "redis.call('publish', 'channel', 1)",
        "redis.pcall('setrange', 'k', 2^30, 'x')",
        "next{a = 1}",
        "cjson.encode{a = 1, b = 2}",
        "os.clock()",
        "tostring({})",
        "collectgarbage('count')",
        "gcinfo()",
        "setmetatable({}, {__mode = 'v'})",
        "error('late')",
    ] {
        assert!(!goes_as_itself(&format!("redis.call('incr', 'n') local _ = {step}")), "{step}");
    }
}

#[test]
fn a_table_that_turns_weak_unnoticed_loses_nothing_while_the_run_may_be_repeated() {
    let script = |last_step: &str| {
        format!(
            "local weak = {{}} setmetatable(weak, weak) weak.__mode = 'v' weak[1] = {{}} \
             for i = 1, 300 do local _ = string.rep('x', 100000) .. i end {last_step} return #weak"
        )
    };
    let (_daemon, mut client) = primary(&DETERMINISTIC);
    assert_eq!(["", "collectgarbage()"].map(|step| client.eval(&script(step), "0")), [":1", ":0"]);
    client.run(&["CONFIG SET deterministic-scripts no"]);
    assert_eq!(client.eval(&script(""), "0"), ":0");
}

#[test]
fn scripts_that_are_forwarded_as_they_came_reach_the_journal_too() {
    let (mut daemon, mut client) = primary(&DETERMINISTIC);
    let (_replica, mut reader) = replica_of(daemon.port, &[]);
    let flushed = load(&mut client, "return 1");
    client.run(&["script flush async", "script load 'return 2'"]);
    let question = format!("SCRIPT EXISTS {flushed} {}", load(&mut client, "return 2"));
    assert_equal_data(&mut client, &mut reader);
    reader.check(&question, "[:0, :1]");
    daemon.restart(&[]);
    daemon.connect().check(&question, "[:0, :1]");
}

#[test]
fn a_replica_repeats_scripts_from_many_shards_under_no_limit_of_its_own() {
    const SCRIPT: &str = "local text = string.rep('x', 300000) for _ = 1, 20000 do end \
        redis.call('rpush', KEYS[1], math.random(1000) + #text + redis.call('incr', 'shared'))";
    let (daemon, mut client) = primary(&[&DETERMINISTIC[..], &["--shards", "4"]].concat());
    let limits =
        ["--lua-memory", "100kb", "--script-timeout", "1", "--script-registry-size", "1", "--maxmemory", "1"];
    let (mut replica, mut reader) = replica_of(daemon.port, &limits);
    let digest = load(&mut client, SCRIPT);
    for _ in 0..2 {
        crate::probes::in_parallel(&daemon, 4, |number, mut client| {
            (0..10).for_each(|_| client.run(&[&format!("EVALSHA {digest} 1 k{number}")]))
        });
        assert_equal_data(&mut client, &mut reader);
        reader.run(&["SCRIPT FLUSH"]);
    }
    assert_eq!((client.figure("sync_full"), reader.figure("script_calls")), (1, 80));
    // Its journal has the effects, and so needs no script.
    client.check("WAIT 1 0", ":1");
    let expected = dump(&mut client);
    drop(daemon);
    replica.restart(&[]);
    expected.compare(&dump(&mut replica.connect()), 0).unwrap();
}

#[test]
fn a_stranger_further_down_a_chain_gets_effects_too() {
    let (daemon, mut client) = primary(&DETERMINISTIC);
    let (middle, mut reader) = replica_of(daemon.port, &[]);
    let mut tap = Tap::open(&middle, "eof");
    client.run(&["SET k 0"]);
    client.check("WAIT 1 0", ":1");
    client.eval("redis.call('incr', 'k')", "0");
    assert_eq!(tap.commands(&mut client).last().unwrap(), "incr k");
    assert_eq!(reader.figure("script_calls"), 0);
}
