//! Links that are cut, stalled or slow.

use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::*;

/// Passes connections on to a daemon, and cuts each after a seeded number of bytes from it.
struct Cutter {
    port: u16,
    /// The most that a new connection gets.
    allowance: Arc<AtomicU64>,
}

impl Cutter {
    fn before(daemon: &Daemon, allowance: u64) -> Self {
        let (listener, target) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), daemon.port);
        let cutter =
            Self { port: listener.local_addr().unwrap().port(), allowance: Arc::new(allowance.into()) };
        let (allowance, mut rng) = (cutter.allowance.clone(), fastrand::Rng::with_seed(7));
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect((Ipv4Addr::LOCALHOST, target)) else { return };
                let most = allowance.load(Relaxed);
                for (from, to, bytes) in [(&near, &far, u64::MAX), (&far, &near, rng.u64(most / 4..=most))] {
                    let (from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    to.set_nodelay(true).unwrap();
                    std::thread::spawn(move || {
                        _ = io::copy(&mut from.take(bytes), &mut to);
                        _ = to.shutdown(Shutdown::Both);
                    });
                }
            }
        });
        cutter
    }
}

#[test]
fn links_cut_at_random_bytes_go_on_from_the_backlog() {
    const SCRIPT: &str =
        "redis.call('rpush', KEYS[1], ARGV[1]) redis.call('select', 1) redis.call('incr', KEYS[1])";
    for mode in ["no", "yes"] {
        let (daemon, mut client) = primary(&["--deterministic-scripts", mode]);
        let cutter = Cutter::before(&daemon, 3000);
        let (_replica, mut reader) = replica_of(cutter.port, &[]);
        for round in 0..300 {
            client.eval(SCRIPT, &format!("1 k{} {round}", round % 7));
            client.run(&[&format!("APPEND log {round}")]);
        }
        assert_equal_data(&mut client, &mut reader);
        assert_eq!(client.figure("sync_full"), 1);
        assert!(client.figure("sync_partial_ok") > 10);
    }
}

#[test]
fn the_old_data_stays_until_a_full_copy_has_arrived() {
    let ((daemon, mut client), (_replica, mut reader)) = (primary(&[]), primary(&[]));
    client.eval("for index = 1, 500 do redis.call('set', index, redis.sha1hex(index)) end", "0");
    let cutter = Cutter::before(&daemon, 10_000);
    reader.run(&["SET old 1", &format!("REPLICAOF 127.0.0.1 {}", cutter.port)]);
    wait_for("some copies to be cut", || (client.figure("sync_full") > 3).then_some(()));
    reader.check("KEYS *", "[\"old\"]");
    cutter.allowance.store(u64::MAX, Relaxed);
    assert_equal_data(&mut client, &mut reader);
}

#[test]
fn a_replica_that_the_backlog_has_left_behind_gets_a_full_copy() {
    let (daemon, mut client) = primary(&["--repl-backlog-size", "1kb"]);
    let cutter = Cutter::before(&daemon, u64::MAX);
    let (_replica, mut reader) = replica_of(cutter.port, &[]);
    cutter.allowance.store(0, Relaxed);
    reader.check("CLIENT KILL TYPE master", ":1");
    client.wait_for_figure("connected_slaves", 0);
    client.run(&[&format!("SET large {}", "x".repeat(200_000))]);
    cutter.allowance.store(u64::MAX, Relaxed);
    assert_equal_data(&mut client, &mut reader);
    assert_eq!(["sync_full", "sync_partial_err"].map(|name| client.figure(name)), [2, 1]);
}

#[test]
fn a_replica_that_does_not_read_is_dropped_at_its_bound() {
    let limit = ["--client-output-buffer-limit", "replica 1mb 0 0"];
    let (daemon, mut client) =
        primary(&[&limit[..], &["--repl-backlog-size", "1kb", "--appendonly", "no"]].concat());
    let _tap = Tap::open(&daemon, "eof");
    wait_for("the replica to be dropped", || {
        client.eval("redis.call('set', 'k', string.rep('x', 200000))", "0");
        (client.figure("connected_slaves") == 0).then_some(())
    });
    assert_eq!(client.figure("replicas_dropped_for_lag"), 1);
    wait_for("the backlog to shrink", || (client.figure("repl_backlog_histlen") < 100_000).then_some(()));
}

#[test]
fn a_primary_makes_no_stream_without_replicas() {
    let (daemon, mut client) = primary(&["--repl-backlog-ttl", "1"]);
    client.run(&["SET k 1"]);
    assert_eq!(client.figure("master_repl_offset"), 0);
    drop(Tap::open(&daemon, "eof"));
    client.wait_for_figure("repl_backlog_active", 0);
    let offset = client.figure("master_repl_offset");
    client.run(&["SET k 2"]);
    assert_eq!(client.figure("master_repl_offset"), offset);
    let (_replica, mut reader) = replica_of(daemon.port, &[]);
    assert_equal_data(&mut client, &mut reader);
}
