//! Replication with TLS, `/readyz` and draining.

use std::net::{Ipv4Addr, TcpListener};

use nix::sys::signal::Signal;

use super::*;
use crate::certificates::Authority;
use crate::probes::{assert_has, http_get};

#[test]
fn a_replica_follows_every_tenant_over_tls_and_announces_its_tls_port() {
    let authority = Authority::new();
    let (primary, port) = authority.daemon(&[]);
    let mut writer = primary.connect();
    writer.call(&[b"SET", b"copied", &vec![b'v'; 1 << 20]]);
    let flags = ["--tls-replication", "yes", "--replicaof", "127.0.0.1", &port.to_string()];
    let (replica, replica_port) = authority.daemon(&flags);
    let mut reader = replica.connect();
    await_field(&mut reader, "master_link_status", "up");
    writer.call(&[b"SET", b"streamed", &vec![b'w'; 8 << 20]]);
    writer.check("WAIT 1 0", ":1");
    assert_eq!(["copied", "streamed"].map(|key| reader.number(&format!("STRLEN {key}"))), [1 << 20, 8 << 20]);
    assert_has(&field(&mut writer, "slave0"), &format!("port={replica_port},"));
    writer.run(&["TENANT CREATE acme"]);
    wait_for("the new tenant", || reader.ask("TENANT LIST").contains("acme").then_some(()));
}

#[test]
fn each_end_of_a_link_checks_the_other() {
    let (ours, foreign) = (Authority::for_name("primary.test"), Authority::new());
    let (_primary, port) = ours.daemon(&[]);
    let (replica, _) = foreign.daemon(&["--tls-replication", "yes"]);
    let mut operator = replica.connect();
    operator.run(&[&format!("REPLICAOF 127.0.0.1 {port}")]);
    replica.wait_for_log("invalid peer certificate");
    operator.run(&[&format!("CONFIG SET tls-ca-cert-file {}", ours.path("tls-ca-cert-file"))]);
    replica.wait_for_log("not valid for name");
    operator.run(&["CONFIG SET tls-primary-name primary.test"]);
    assert_eq!(field(&mut operator, "master_link_status"), "down");
    let [(_, certificate), (_, key), _] = ours.files();
    operator.run(&[&format!("CONFIG SET tls-client-cert-file {certificate} tls-client-key-file {key}")]);
    await_field(&mut operator, "master_link_status", "up");
}

#[test]
fn readyz_follows_the_first_copy_and_the_role() {
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let replica = start_following(silent.local_addr().unwrap().port(), &[]);
    let answer = |path| http_get(&replica, path).lines().last().unwrap().to_owned();
    assert_eq!(answer("/readyz"), "copying");
    let ((primary, _), mut operator) = (primary(&[]), replica.connect());
    follow(&mut operator, &primary);
    let paths = ["/readyz", "/readyz?primary=default", "/readyz?primary=nobody"];
    assert_eq!(paths.map(answer), ["ok", "not primary", "not primary"]);
    operator.run(&["REPLICAOF NO ONE"]);
    assert_eq!(paths.map(answer), ["ok", "ok", "not primary"]);
}

#[test]
fn a_draining_primary_waits_for_a_replica_that_lags() {
    let (mut primary, mut writer) = primary(&["--shutdown-timeout", "3600"]);
    let (replica, mut reader) = replica_of(primary.port, &[]);
    writer.run(&["SET first 1", "WAIT 1 0"]);
    replica.signal(Signal::SIGSTOP);
    // More than the sockets hold, so that a primary that just left would take some of it along.
    (0..16).for_each(|_| _ = writer.call(&[b"APPEND", b"last", &vec![b'v'; 1 << 20]]));
    primary.signal(Signal::SIGTERM);
    assert!(writer.is_closed());
    primary.wait_for_log("waiting for replicas");
    replica.signal(Signal::SIGCONT);
    assert!(primary.wait_for_exit().success());
    assert_eq!(reader.number("STRLEN last"), 16 << 20);
}

#[test]
fn a_replica_that_never_catches_up_does_not_outlast_the_deadline() {
    let (mut primary, mut writer) = primary(&["--shutdown-timeout", "1"]);
    let (replica, _) = replica_of(primary.port, &[]);
    writer.run(&["SET first 1", "WAIT 1 0"]);
    replica.signal(Signal::SIGSTOP);
    writer.run(&["SET last 1"]);
    primary.signal(Signal::SIGTERM);
    assert!(primary.wait_for_exit().success());
    assert_has(&primary.log(), "a replica has not caught up");
}

#[test]
fn a_draining_primary_waits_for_a_replica_that_has_just_lost_its_link() {
    let (mut primary, mut writer) = primary(&["--shutdown-timeout", "3600", "--drain-delay", "10m"]);
    let (replica, mut reader) = replica_of(primary.port, &[]);
    replica.signal(Signal::SIGSTOP);
    writer.run(&["CLIENT KILL TYPE replica"]);
    writer.wait_for_figure("connected_slaves", 0);
    writer.run(&["SET last 1"]);
    primary.signal(Signal::SIGTERM);
    primary.wait_for_log("waiting for a replica to connect again");
    replica.signal(Signal::SIGCONT);
    assert!(primary.wait_for_exit().success());
    assert_eq!(reader.number("GET last"), 1);
}

#[test]
fn a_draining_primary_finishes_a_full_copy() {
    let (mut primary, mut writer) = primary(&["--shutdown-timeout", "3600"]);
    // More than the sockets hold, so the copy stalls until it is read.
    let mut random = fastrand::Rng::with_seed(1);
    let piece: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(1 << 20).collect();
    (0..24).for_each(|_| _ = writer.call(&[b"APPEND", b"large", &piece]));
    let mut link = primary.connect();
    link.send("PSYNC ? -1");
    wait_for("the copy", || field(&mut writer, "slave0").contains("send_bulk").then_some(()));
    writer.run(&["SET last 1"]);
    primary.signal(Signal::SIGTERM);
    primary.wait_for_log("waiting for replicas");
    let mut tap = Tap::after_request(&link);
    while !Value::read(&mut tap.0).unwrap().to_string().contains("last") {}
    link.send(&format!("REPLCONF ACK {}", i64::MAX));
    assert!(primary.wait_for_exit().success());
}
