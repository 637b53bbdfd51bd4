//! Many clients at once see one ordinary server, and none of them is starved or stalled.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastrand::Rng;
use testkit::{Endpoint, Value};

use crate::harness::Daemon;
use crate::probes::*;

const ACCOUNTS: usize = 12;

fn numbers(reply: &Value) -> Vec<i64> {
    reply
        .items()
        .iter()
        .map(|item| if *item == Value::Nil { 0 } else { text(item).parse().unwrap() })
        .collect()
}

#[test]
fn transfers_between_undeclared_keys_are_atomic_and_happen_once() {
    // Some pause between their writes for longer than a time slice.
    const TRANSFER: &str = "redis.call('decrby', ARGV[1], ARGV[3]) for i = 1, ARGV[4] do end
        return redis.call('incrby', ARGV[2], ARGV[3])";
    let names: Vec<_> = (0..ACCOUNTS).map(|account| format!("account{account}")).collect();
    let all = names.join(" ");
    for shards in [2, 7] {
        let daemon = Daemon::with_shards(shards);
        let moved = in_parallel(&daemon, 8, |number, mut client| {
            let (mut random, mut moved) = (Rng::with_seed(number as u64), [0; ACCOUNTS]);
            for round in 0..150 {
                match number {
                    0 => assert_eq!(numbers(&client.query(&format!("MGET {all}"))).iter().sum::<i64>(), 0),
                    1 => {
                        let sum = "local sum = 0
                            for _, key in ipairs(ARGV) do sum = sum + (redis.call('get', key) or 0) end return sum";
                        assert_eq!(client.eval(sum, &format!("0 {all}")), ":0");
                    }
                    _ => {
                        let (from, to) = (random.usize(..ACCOUNTS), random.usize(..ACCOUNTS));
                        let (amount, pause) = (random.i64(1..100), if round % 16 == 0 { 100_000 } else { 0 });
                        // A new body has no mark yet, and so takes the path of a rerun.
                        let script = format!("{TRANSFER} -- {}", round / 2);
                        let reply = client
                            .eval(&script, &format!("0 {} {} {amount} {pause}", names[from], names[to]));
                        assert!(reply.starts_with(':'), "{reply}");
                        moved[from] -= amount;
                        moved[to] += amount;
                    }
                }
            }
            moved
        });
        let expected: Vec<i64> = (0..ACCOUNTS).map(|at| moved.iter().map(|moved| moved[at]).sum()).collect();
        assert_eq!(numbers(&daemon.connect().query(&format!("MGET {all}"))), expected);
    }
}

#[test]
fn no_reader_sees_a_later_write_of_a_pipeline_before_an_earlier_one() {
    const ROUNDS: i64 = 2000;
    let (daemon, [first, second]) = (Daemon::with_shards(3), [key_on(2, 3), key_on(0, 3)]);
    in_parallel(&daemon, 4, |number, mut client| {
        if number == 0 {
            client.send_raw(format!("INCR {first}\r\nINCR {second}\r\n").repeat(ROUNDS as usize).as_bytes());
            return (0..2 * ROUNDS).for_each(|index| client.expect(&format!(":{}", index / 2 + 1)));
        }
        loop {
            client.send_raw(format!("INCRBY {second} 0\r\nINCRBY {first} 0\r\n").as_bytes());
            let [later, earlier] = [(); 2].map(|()| client.receive().as_integer().unwrap());
            assert!(earlier >= later, "{later} was seen before {earlier}");
            if later == ROUNDS {
                break;
            }
        }
    });
}

#[test]
fn watched_increments_lose_no_update() {
    let (daemon, [low, high]) = (Daemon::with_shards(3), [key_on(0, 3), key_on(2, 3)]);
    daemon.connect().run(&[&format!("MSET {low} 0 {high} 0")]);
    in_parallel(&daemon, 4, |_, mut client| {
        let mut done = 0;
        while done < 40 {
            client.run(&[&format!("WATCH {high}")]);
            let next = client.number(&format!("GET {high}")) + 1;
            client.run(&["MULTI", &format!("SET {high} {next}"), &format!("INCR {low}")]);
            match client.ask("EXEC").as_str() {
                "nil-array" => continue,
                reply => assert_eq!(reply, format!("[+OK, :{next}]")),
            }
            done += 1;
        }
    });
    daemon.connect().check(&format!("MGET {low} {high}"), r#"["160", "160"]"#);
}

#[test]
fn blocked_consumers_get_each_element_once() {
    const EACH: usize = 100;
    let (daemon, queues) = (Daemon::with_shards(3), [0, 1, 2].map(|shard| key_on(shard, 3)));
    let taken = in_parallel(&daemon, 12, |number, mut client| {
        let mut taken = Vec::new();
        if number < 6 {
            for element in number * EACH..(number + 1) * EACH {
                let push = format!("0 {} {element}", queues[element % 3]);
                assert!(client.eval("return redis.call('rpush', unpack(ARGV))", &push).starts_with(':'));
            }
        }
        // The short timeout races with the pushes.
        while number >= 6 && taken.len() < EACH {
            let reply = client.query(&format!("BLPOP {} {}", queues.join(" "), ["0", "0.001"][number % 2]));
            taken.extend(reply.items().last().map(|element| text(element).parse::<usize>().unwrap()));
        }
        taken
    });
    let mut taken = taken.concat();
    taken.sort_unstable();
    assert_eq!(taken, (0..6 * EACH).collect::<Vec<_>>());
}

#[test]
fn a_stream_of_slow_scripts_does_not_starve_a_request_over_several_slices() {
    let (daemon, keys) = (Daemon::with_shards(3), [0, 1, 2].map(|shard| key_on(shard, 3)));
    let is_done = AtomicBool::new(false);
    in_parallel(&daemon, 7, |number, mut client| {
        if number == 6 {
            client.wait_for_script();
            client.send_raw(format!("EXISTS {}\r\n", keys.join(" ")).repeat(3).as_bytes());
            let replies = [(); 3].map(|()| client.try_receive().ok());
            is_done.store(true, SeqCst);
            assert_eq!(replies, [const { Some(Value::Integer(0)) }; 3]);
        }
        while !is_done.load(SeqCst) {
            assert_eq!(client.eval("for i = 1, 2e5 do end", &format!("1 {}", keys[number % 3])), "nil");
        }
    });
}

#[test]
fn waiting_behind_a_runaway_stalls_no_other_slice() {
    let daemon = Daemon::start(&["--shards", "3", "--lua-time-limit", "0"]);
    let [low, stuck, high] = [0, 1, 2].map(|shard| key_on(shard, 3));
    let (mut runaway, mut other) = (spinning_on(&daemon, &stuck), daemon.connect());
    let [mut command, mut script, mut transaction] = [(); 3].map(|()| daemon.connect());
    command.send(&format!("EXISTS {low} {stuck} {high}"));
    script.send_eval(
        "redis.call('incr', KEYS[1]) return redis.call('get', ARGV[1])",
        &format!("1 {low} {stuck}"),
    );
    transaction.send_raw(format!("MULTI\r\nINCR {high}\r\nGET {stuck}\r\nEXEC\r\n").as_bytes());
    for _ in 0..100 {
        other.check(&format!("MGET {low} {high}"), "[nil, nil]");
    }
    other.check("SCRIPT KILL SHARD 1", "+OK");
    runaway.expect(KILLED);
    assert!(command.receive().as_integer().is_some());
    script.expect("nil");
    ["+OK", "+QUEUED", "+QUEUED", "[:1, nil]"].into_iter().for_each(|reply| transaction.expect(reply));
    other.check(&format!("MGET {low} {stuck} {high}"), r#"["1", nil, "1"]"#);
}
