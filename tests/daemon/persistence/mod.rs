//! What outlasts the process: the journal, snapshots, and their faults.

mod crash;
mod faults;
mod formats;
mod restart;
mod snapshots;
mod tenants;

use std::fs;
use std::path::{Path, PathBuf};

use testkit::{Client, Endpoint};

use crate::harness::Daemon;

fn data_dir(daemon: &Daemon) -> PathBuf {
    daemon.folder.path().join("data")
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// The files of the tenant `default`: any snapshot, and then its segments in order.
fn files(daemon: &Daemon) -> Vec<PathBuf> {
    files_in(&data_dir(daemon).join("tenants/default"))
}

/// Sends a `SHUTDOWN`, and waits for a clean end.
fn shut_down(daemon: &mut Daemon, options: &str) {
    let mut client = daemon.connect();
    client.send(&format!("SHUTDOWN {options}"));
    assert!(client.is_closed() && daemon.process.wait().unwrap().success());
}

/// Checks each line's reply.
#[track_caller]
fn expect(client: &mut Client, exchanges: &[(&str, &str)]) {
    for (line, reply) in exchanges {
        assert_eq!(client.ask(line), *reply, "{line}");
    }
}

const OK: &str = "+OK";
