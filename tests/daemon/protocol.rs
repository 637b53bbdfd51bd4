//! The bytes on a connection: framing, protocol errors, back-pressure and closing.

use std::io::{Read, Write};
use std::net::Shutdown;

use testkit::{Endpoint, Value};

use crate::harness::{Daemon, wait_for};
use crate::probes::*;

/// Sends the pieces, closes the sending half, and returns all that comes back.
fn exchange<'a>(daemon: &Daemon, pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
    let (client, mut received) = (daemon.connect(), Vec::new());
    pieces.into_iter().for_each(|piece| client.stream().write_all(piece).unwrap());
    client.stream().shutdown(Shutdown::Write).unwrap();
    client.stream().read_to_end(&mut received).unwrap();
    received.escape_ascii().to_string()
}

#[test]
fn replies_are_exact_however_the_requests_are_cut() {
    let daemon = Daemon::with_shards(2);
    let exchanges: [(&[u8], &[u8]); 8] = [
        (b"PING\r\n\r\nping\nECHO \"a b\\x00\"\r\n", b"+PONG\r\n+PONG\r\n$4\r\na b\0\r\n"),
        (b"*0\r\n*-1\r\n*2\r\n$4\r\nECHO\r\n$0\r\n\r\n", b"$0\r\n\r\n"),
        (
            b"*3\r\n$3\r\nSET\r\n$4\r\n\0\r\n\xff\r\n$2\r\n\r\n\r\n*2\r\n$6\r\nGETDEL\r\n$4\r\n\0\r\n\xff\r\n",
            b"+OK\r\n$2\r\n\r\n\r\n",
        ),
        (b"GET none\r\nLPOP none 1\r\nKEYS none\r\nDEL none\r\n", b"$-1\r\n*-1\r\n*0\r\n:0\r\n"),
        (b"\"no\\r\\n+OK\"\r\n", b"-ERR unknown command 'no  +OK'\r\n"),
        (b"EVAL \"return {{ok = ARGV[1]}, {err = ARGV[1]}}\" 0 \"A b\\r\\n:1\"\r\n", b"*2\r\n+A b  :1\r\n-A b  :1\r\n"),
        (
            b"CLIENT REPLY SKIP\r\nHELLO 3\r\nGET none\r\nHGETALL none\r\nSMEMBERS none\r\nSUBSCRIBE c\r\n",
            b"_\r\n%0\r\n~0\r\n>3\r\n$9\r\nsubscribe\r\n$1\r\nc\r\n:1\r\n",
        ),
        (b"PING\r\n*2\r\n$4\r\nECHO\r\n$5\r\nunf", b"+PONG\r\n"),
    ];
    for (requests, replies) in exchanges {
        for piece_bytes in [1, 7, requests.len()] {
            assert_eq!(exchange(&daemon, requests.chunks(piece_bytes)), replies.escape_ascii().to_string());
        }
    }
    assert_eq!(exchange(&daemon, [&b"QUIT\r\nPING\r\n"[..]]), "+OK\\r\\n");
}

#[test]
fn a_protocol_error_closes_only_its_connection() {
    let daemon = Daemon::with_shards(1);
    let mut bystander = daemon.connect();
    for (request, problem) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*3000000000\r\n", "invalid multibulk length"),
        ("*1\r\n$-5\r\n", "invalid bulk length"),
        ("*1\r\n$600000000\r\n", "invalid bulk length"),
        ("*1\r\n:1\r\n", "expected '$', got ':'"),
        ("ECHO \"open\r\n", "unbalanced quotes in request"),
        (&"x".repeat(65_537), "too big inline request"),
    ] {
        let mut client = daemon.connect();
        client.send_raw(format!("PING\r\n{request}").as_bytes());
        client.expect("+PONG");
        client.expect(&format!("-ERR Protocol error: {problem}"));
        assert!(client.is_closed());
        bystander.check("PING", "+PONG");
    }
}

#[test]
fn a_declared_length_allocates_nothing() {
    let daemon = Daemon::with_shards(1);
    let mut observer = daemon.connect();
    let mapped_kb = || {
        let status = std::fs::read_to_string(format!("/proc/{}/statm", daemon.process.id())).unwrap();
        status.split(' ').next().unwrap().parse::<usize>().unwrap() * 4
    };
    let before_kb = mapped_kb();
    let claim = |_| {
        let mut client = daemon.connect();
        client.send_raw(b"PING\r\n*100000000\r\n$500000000\r\nx");
        client.expect("+PONG");
        client
    };
    let _claimants: Vec<_> = (0..40).map(claim).collect();
    observer.check("PING", "+PONG");
    // They have claimed 20 GB, and the allocator reserves addresses a gigabyte at a time.
    assert!(mapped_kb() < before_kb + (2 << 20));
}

#[test]
fn a_client_that_does_not_read_takes_bounded_memory_and_loses_nothing() {
    const VALUE_BYTES: usize = 256 << 10;
    const READS: usize = 1000;
    let daemon = Daemon::with_shards(1);
    let (mut slow, mut observer) = (daemon.connect(), daemon.connect());
    slow.run(&[&format!("SETRANGE big {} x", VALUE_BYTES - 1), "SET served 0"]);
    slow.send_raw("GET big\r\nINCR served\r\n".repeat(READS).as_bytes());
    wait_for("the first replies", || (observer.number("GET served") > 0).then_some(()));
    for _ in 0..200 {
        assert!(observer.number("GET served") < READS as i64 / 4);
    }
    for served in 1..=READS {
        assert_eq!(slow.receive().as_bytes().unwrap().len(), VALUE_BYTES);
        slow.expect(&format!(":{served}"));
    }
}

#[test]
fn a_huge_pipeline_may_be_written_before_any_reply_is_read() {
    let daemon = Daemon::with_shards(2);
    let (mut client, payload) = (daemon.connect(), vec![b'x'; 100_000]);
    (0..500).for_each(|_| client.send_args(&[&b"ECHO"[..], &payload]));
    client.stream().shutdown(Shutdown::Write).unwrap();
    (0..500).for_each(|_| assert!(client.receive().as_bytes() == Some(&payload)));
    assert!(client.is_closed());
}

#[test]
fn a_reply_past_its_bound_is_refused_and_rolled_back() {
    let daemon = Daemon::start(&["--max-reply-size", "1mb"]);
    let mut client = daemon.connect();
    client.run(&[
        "SETRANGE big 600000 x",
        "MULTI",
        "DEL big",
        "SETRANGE other 600000 x",
        "MGET other other other",
    ]);
    assert_has(&client.ask("EXEC"), "max-reply-size");
    client.check("KEYS *", r#"["big"]"#);
}

#[test]
fn the_redis_crate_works_in_both_protocols() -> redis::RedisResult<()> {
    let daemon = Daemon::with_shards(3);
    for protocol in ["resp2", "resp3"] {
        let client = redis::Client::open(format!("redis://127.0.0.1:{}/2?protocol={protocol}", daemon.port))?;
        let (mut connection, mut listener) = (client.get_connection()?, client.get_connection()?);
        let mut messages = listener.as_pubsub();
        messages.subscribe("news")?;
        let script =
            redis::Script::new("redis.call('publish', 'news', ARGV[1]) return redis.call('incr', KEYS[1])");
        assert_eq!(script.key(protocol).arg("hello").invoke::<i64>(&mut connection)?, 1);
        assert_eq!(messages.get_message()?.get_payload::<String>()?, "hello");
        let mut transaction = redis::pipe();
        transaction.atomic().incr(protocol, 2).zadd("z", "m", 1.5).ignore().zscore("z", "m");
        assert_eq!(transaction.query::<(i64, f64)>(&mut connection)?, (3, 1.5));
    }
    let mut client = daemon.connect();
    client.run(&["SELECT 2"]);
    assert_eq!(client.query("DBSIZE"), Value::Integer(3));
    Ok(())
}
