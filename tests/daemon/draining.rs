//! SIGTERM and `/readyz`.

use std::io::Write;

use nix::sys::signal::Signal;
use testkit::{Client, Endpoint};

use crate::harness::{Daemon, wait_for};
use crate::probes::*;

/// Times that no passing test waits out.
const PATIENT: [&str; 6] = ["--drain-delay", "10m", "--shutdown-timeout", "3600", "--shards", "2"];

fn wait_for_closed_port(daemon: &Daemon) {
    wait_for("the port to close", || Client::try_connect(daemon.port).err());
}

#[test]
fn readyz_tells_a_primary_from_any_other_name() {
    let daemon = Daemon::with_shards(1);
    assert_has(&http_get(&daemon, "/readyz?primary=default"), "HTTP/1.1 200");
    assert_has(&http_get(&daemon, "/readyz?primary=acme"), "HTTP/1.1 503");
    daemon.connect().run(&["TENANT CREATE acme"]);
    wait_for("acme", || http_get(&daemon, "/readyz?primary=acme").contains("HTTP/1.1 200").then_some(()));
    assert_has(&http_get(&daemon, "/readyz?primry=acme"), "HTTP/1.1 400");
}

#[test]
fn a_watched_daemon_turns_unready_and_serves_on_until_its_clients_have_left() {
    let mut daemon = Daemon::start(&PATIENT);
    let mut client = daemon.connect();
    client.check("INCR n", ":1");
    assert_has(&http_get(&daemon, "/readyz"), "HTTP/1.1 200");
    daemon.signal(Signal::SIGTERM);
    wait_for("unreadiness", || http_get(&daemon, "/readyz").ends_with("draining\n").then_some(()));
    assert_has(&http_get(&daemon, "/readyz?primary=default"), "HTTP/1.1 503");
    assert_has(&http_get(&daemon, "/healthz"), "HTTP/1.1 200");
    client.check("INCR n", ":2");
    daemon.connect().check("INCR n", ":3");
    drop(client);
    assert!(daemon.wait_for_exit().success());
}

#[test]
fn what_has_begun_is_finished_and_answered() {
    let mut daemon = Daemon::start(&PATIENT);
    let mut waiter = blocked(&daemon, "BLPOP jobs 0");
    let [mut idle, mut subscriber, mut transaction, mut partial] = [(); 4].map(|()| daemon.connect());
    idle.run(&["PING"]);
    subscriber.run(&["SUBSCRIBE news"]);
    transaction.run(&["MULTI", "INCR n"]);
    partial.send_raw(b"PING\r\n*2\r\n$4\r\nINCR\r\n");
    partial.expect("+PONG");
    daemon.signal(Signal::SIGTERM);

    waiter.expect("-UNBLOCKED the server is shutting down");
    assert!(waiter.is_closed() && idle.is_closed() && subscriber.is_closed());
    wait_for_closed_port(&daemon);
    transaction.check("INCR n", "+QUEUED");
    transaction.check("EXEC", "[:1, :2]");
    partial.send_raw(b"$1\r\nn\r\n");
    partial.expect(":3");
    assert!(transaction.is_closed() && partial.is_closed());
    assert!(daemon.wait_for_exit().success());
    daemon.restart(&[]);
    assert_eq!(daemon.connect().number("GET n"), 3);
}

#[test]
fn the_writes_that_remain_are_exactly_those_that_were_answered() {
    let mut daemon = Daemon::start(&["--shards", "2"]);
    let answered = in_parallel(&daemon, 4, |number, mut client| {
        // Each keeps a pipeline of its own depth full, whatever the daemon does.
        let (mut socket, mut answered) = (client.stream().try_clone().unwrap(), 0);
        client.send_raw("INCR n\r\n".repeat(1 + number * 20).as_bytes());
        while let Ok(reply) = client.try_receive() {
            answered += 1;
            if reply.as_integer().unwrap() == 2000 {
                daemon.signal(Signal::SIGTERM);
            }
            _ = socket.write_all(b"INCR n\r\n");
        }
        answered
    });
    assert!(daemon.wait_for_exit().success());
    daemon.restart(&[]);
    assert_eq!(daemon.connect().number("GET n"), answered.iter().sum::<i64>());
}

#[test]
fn at_the_deadline_scripts_and_open_transactions_leave_no_trace() {
    let mut daemon = Daemon::start(&["--shutdown-timeout", "1", "--shards", "1"]);
    let mut transaction = daemon.connect();
    transaction.run(&["MULTI", "SET queued 1"]);
    let _runaway = spinning_on(&daemon, "k");
    daemon.signal(Signal::SIGTERM);
    assert!(transaction.is_closed());
    assert!(daemon.wait_for_exit().success());
    daemon.restart(&[]);
    daemon.connect().check("DBSIZE", ":0");
}

#[test]
fn a_second_signal_or_shutdown_ends_the_wait() {
    for second in [Some(Signal::SIGTERM), Some(Signal::SIGINT), None] {
        let mut daemon = Daemon::start(&PATIENT);
        let mut client = daemon.connect();
        client.run(&["PING"]);
        http_get(&daemon, "/readyz");
        daemon.signal(Signal::SIGTERM);
        daemon.wait_for_log("draining");
        match second {
            Some(signal) => daemon.signal(signal),
            None => client.send("SHUTDOWN"),
        }
        assert!(daemon.wait_for_exit().success());
    }
}

#[test]
fn service_resumes_if_the_last_snapshot_fails() {
    let daemon = Daemon::start(&["--appendonly", "no"]);
    daemon.connect().run(&["SET k v"]);
    let tenants = daemon.folder.path().join("data/tenants");
    _ = std::fs::remove_dir_all(&tenants);
    std::fs::write(tenants, "in the way").unwrap();
    daemon.signal(Signal::SIGTERM);
    daemon.wait_for_log("not stopping");
    let mut client = wait_for("the port to open", || Client::try_connect(daemon.port).ok());
    assert_eq!(client.ask("EXISTS k"), ":1");
    assert_has(&http_get(&daemon, "/readyz"), "HTTP/1.1 200");
}
