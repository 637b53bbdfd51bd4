//! Primaries and replicas, each a real daemon.

mod deployment;
mod following;
mod links;
mod nodes;
mod roles;
mod scripts;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use testkit::{Client, Endpoint, Value, dump};

use crate::harness::{Daemon, wait_for};
use crate::probes::{Probe, await_field, await_reply, field, text};

const READ_ONLY: &str = "-READONLY You can't write against a read only replica.";

fn start_following(port: u16, flags: &[&str]) -> Daemon {
    Daemon::start(&[&["--replicaof", "127.0.0.1", &port.to_string()], flags].concat())
}

/// A new replica whose link is up, and a connection to it.
fn replica_of(port: u16, flags: &[&str]) -> (Daemon, Client) {
    let replica = start_following(port, flags);
    let mut client = replica.connect();
    await_field(&mut client, "master_link_status", "up");
    (replica, client)
}

fn primary(flags: &[&str]) -> (Daemon, Client) {
    let daemon = Daemon::start(flags);
    let client = daemon.connect();
    (daemon, client)
}

#[track_caller]
fn follow(client: &mut Client, primary: &Daemon) {
    client.check(&format!("REPLICAOF 127.0.0.1 {}", primary.port), "+OK");
    await_field(client, "master_link_status", "up");
}

/// Waits until the replica has all that the primary has done.
#[track_caller]
fn settle(primary: &mut Client, replica: &mut Client) {
    let position =
        |client: &mut Client| ["master_replid", "master_repl_offset"].map(|name| field(client, name));
    wait_for("the replica to catch up", || (position(primary) == position(replica)).then_some(()));
}

#[track_caller]
fn assert_equal_data(primary: &mut Client, replica: &mut Client) {
    settle(primary, replica);
    assert_eq!(replica.figure("unexpected_error_replies"), 0);
    dump(primary).compare(&dump(replica), 0).unwrap();
}

/// Reads a primary's stream as a replica would, and acknowledges nothing.
struct Tap(BufReader<TcpStream>);

impl Tap {
    fn open(daemon: &Daemon, capability: &str) -> Self {
        let mut client = daemon.connect();
        client.check(&format!("REPLCONF capa {capability}"), "+OK");
        Self::over(&client)
    }

    fn over(client: &Client) -> Self {
        client.stream().write_all(b"PSYNC ? -1\r\n").unwrap();
        Self::after_request(client)
    }

    fn after_request(client: &Client) -> Self {
        let mut tap = Self(BufReader::new(client.stream().try_clone().unwrap()));
        let mut lines = tap.0.by_ref().lines().map(Result::unwrap).filter(|line| !line.is_empty());
        assert!(lines.next().unwrap().starts_with("+FULLRESYNC"));
        let mut copy = vec![0; lines.next().unwrap()[1..].parse().unwrap()];
        tap.0.read_exact(&mut copy).unwrap();
        tap
    }

    /// The commands since the last call, apart from `SELECT 0` and pings.
    fn commands(&mut self, client: &mut Client) -> Vec<String> {
        client.run(&["PUBLISH tap end"]);
        let next =
            || Value::read(&mut self.0).unwrap().items().iter().map(text).collect::<Vec<_>>().join(" ");
        let lines = std::iter::repeat_with(next).take_while(|line| line != "PUBLISH tap end");
        lines.filter(|line| line != "SELECT 0" && line != "PING").collect()
    }
}
