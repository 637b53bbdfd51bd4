//! What a replica has, shows and refuses.

use nix::sys::signal::Signal;
use testkit::Templates;

use super::*;
use crate::probes::{assert_has, blocked};

#[test]
fn every_command_reaches_a_chain_of_replicas_with_other_shard_counts() {
    let (first, mut client) = primary(&["--shards", "2"]);
    let mut run = |seed| {
        for (_, templates) in Templates::all() {
            client.run(&[&format!("SELECT {}", seed % 3)]);
            for sample in templates.samples(seed).take(120) {
                // Nothing blocks inside a transaction.
                client.run(&["MULTI"]);
                client.call_words(&sample.words);
                client.query("EXEC");
            }
        }
    };
    run(1);
    let (second, mut middle) = replica_of(first.port, &["--shards", "3"]);
    run(2);
    // Its copy is taken while the stream has database 2 selected.
    let (_third, mut last) = replica_of(second.port, &["--shards", "1"]);
    run(5);
    client.run(&["SET mark 1"]);
    assert_equal_data(&mut client, &mut middle);
    assert_equal_data(&mut client, &mut last);
}

#[test]
fn a_replica_serves_reads_and_refuses_writes() {
    let (daemon, mut client) = primary(&[]);
    client.run(&["SET k 1", "PFADD sketch a b"]);
    let (_replica, mut reader) = replica_of(daemon.port, &[]);
    for line in ["SET k 2", "FLUSHALL", "BLPOP list 0", "FUNCTION FLUSH"] {
        reader.check(line, READ_ONLY);
    }
    assert_eq!(reader.eval("return redis.call('get', 'k') + 1", "0"), ":2");
    assert_has(&reader.eval("return redis.call('del', 'k')", "0"), READ_ONLY);
    assert_has(&reader.eval("#!lua\nreturn 1", "0"), "-READONLY Can not run script with write flag");
    assert_eq!(reader.eval("#!lua flags=no-writes\nreturn 1", "0"), ":1");
    reader.check("PFCOUNT sketch", ":2");
    reader.run(&["PUBLISH channel local"]);
    assert_has(&reader.ask("WAIT 1 0"), "-ERR WAIT cannot be used with replica instances");
    assert_has(&reader.ask("ROLE"), "connected");
    assert_has(&reader.ask("HELLO 2"), "replica");
    assert_has(&client.ask("CLIENT LIST TYPE replica"), "flags=S");
    assert_equal_data(&mut client, &mut reader);
}

#[test]
fn messages_and_new_entries_reach_those_who_wait_on_a_replica() {
    let (daemon, mut client) = primary(&[]);
    let (replica, mut subscriber) = replica_of(daemon.port, &[]);
    subscriber.run(&["SUBSCRIBE news"]);
    let mut waiter = blocked(&replica, "XREAD BLOCK 0 STREAMS s 0");
    client.eval("redis.call('xadd', 's', '7-7', 'a', 'b') redis.call('publish', 'news', 'hello')", "0");
    assert_has(&subscriber.receive().to_string(), "hello");
    assert_has(&waiter.receive().to_string(), "7-7");
}

#[test]
fn keys_that_are_due_are_hidden_and_go_only_on_the_primarys_word() {
    let (daemon, mut client) = primary(&[]);
    let (_replica, mut reader) =
        replica_of(daemon.port, &["--maxmemory", "1", "--maxmemory-policy", "allkeys-lru"]);
    client.run(&[
        "MULTI",
        "SET k 1 PX 50",
        "HSETEX h PX 50 FIELDS 1 f 1",
        "CLIENT PAUSE 600000 WRITE",
        "EXEC",
    ]);
    settle(&mut client, &mut reader);
    await_reply(&mut reader, "EXISTS k", ":0");
    await_reply(&mut reader, "HEXISTS h f", ":0");
    assert_eq!(reader.eval("return redis.call('dbsize')", "0"), ":2");
    client.run(&["CLIENT UNPAUSE"]);
    await_reply(&mut reader, "DBSIZE", ":0");
    assert_eq!(reader.figure("expired_keys") + reader.figure("evicted_keys"), 0);
}

#[test]
fn no_reader_sees_half_a_script() {
    const SPREAD: &str = "for index = 1, 100 do redis.call('incr', 'k' .. index) end";
    let (daemon, mut client) = primary(&["--shards", "2"]);
    let (_replica, mut reader) = replica_of(daemon.port, &["--shards", "4"]);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            (0..150).for_each(|_| _ = client.eval(SPREAD, "0"));
            client.check("WAIT 1 0", ":1");
        });
        while !writer.is_finished() {
            let values = reader.query("MGET k1 k2 k50 k99 k100");
            assert!(values.items().windows(2).all(|pair| pair[0] == pair[1]), "{values}");
        }
    });
    assert_eq!(reader.number("GET k100"), 150);
}

#[test]
fn a_replicas_files_have_the_copy_and_the_stream_and_none_of_the_old_data() {
    let ((daemon, mut client), (mut replica, mut reader)) = (primary(&[]), primary(&[]));
    reader.run(&["RPUSH list old", "SET gone 1", "SAVE", "RPUSH list older"]);
    client.run(&["RPUSH list a"]);
    follow(&mut reader, &daemon);
    client.run(&["RPUSH list b"]);
    client.check("WAIT 1 0", ":1");
    let expected = dump(&mut client);
    drop(daemon);
    replica.restart(&[]);
    expected.compare(&dump(&mut replica.connect()), 0).unwrap();
    replica.connect().check("SET k 1", READ_ONLY);
}

#[test]
fn wait_and_min_replicas_count_the_replicas_that_answer() {
    const REFUSAL: &str = "-NOREPLICAS Not enough good replicas to write.";
    let (daemon, mut client) = primary(&["--min-replicas-to-write", "1"]);
    client.check("SET k 1", REFUSAL);
    assert_has(&client.eval("return redis.call('incr', 'k')", "0"), REFUSAL);
    client.check("EXISTS k", ":0");
    let (replica, _) = replica_of(daemon.port, &[]);
    await_reply(&mut client, "SET k 1", "+OK");
    client.check("WAIT 1 0", ":1");
    replica.signal(Signal::SIGSTOP);
    wait_for("the replica to stop", || {
        (client.ask("SET k 2") == "+OK" && client.ask("WAIT 1 30") == ":0").then_some(())
    });
    client.send("WAIT 1 0");
    replica.signal(Signal::SIGCONT);
    client.expect(":1");
    drop(replica);
    await_reply(&mut client, "SET k 3", REFUSAL);
}
