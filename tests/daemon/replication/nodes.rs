//! Replication among tenants: logins, the `failover` permission, and following a whole node.

use super::*;
use crate::probes::assert_has;

const ALL: &str = "~* &* +@all";

fn log_in(daemon: &Daemon, user: &str) -> Client {
    let mut client = daemon.connect();
    await_reply(&mut client, &format!("AUTH {user} secret"), "+OK");
    client
}

/// Makes a tenant, and a user of the same name.
fn create(operator: &mut Client, name: &str, rules: &str) {
    operator.run(&[
        &format!("TENANT CREATE {name}"),
        &format!("ACL SETUSER {name} tenant={name} on >secret {ALL} {rules}"),
    ]);
}

#[test]
fn a_tenant_cannot_have_an_operators_login_sent_to_a_node_of_its_choice() {
    let (mut daemon, mut operator) = primary(&["--masterauth", "not-for-tenants"]);
    create(&mut operator, "acme", "failover");
    let (replica, _) = replica_of(daemon.port, &[]);
    assert_has(&log_in(&daemon, "acme").ask("REPLICAOF 127.0.0.1 1"), "-NOPERM");
    let nodes = daemon.folder.path().join("data/nodes");
    crate::harness::wait_for("the replica to be noted", || nodes.exists().then_some(()));
    daemon.restart(&["--masterauth", "not-for-tenants"]);
    let mut acme = log_in(&daemon, "acme");
    await_reply(&mut acme, "PING", "+PONG");
    assert_has(&acme.ask("REPLICAOF 127.0.0.1 1"), "-NOPERM");
    acme.run(&[&format!("REPLICAOF 127.0.0.1 {}", replica.port)]);
}

#[test]
fn the_login_chooses_the_stream_and_needs_the_permission() {
    let (daemon, mut operator) = primary(&[]);
    create(&mut operator, "acme", "");
    operator.run(&["SET owner default"]);
    let mut acme = log_in(&daemon, "acme");
    acme.run(&["SET owner acme"]);
    for line in ["PSYNC ? -1", "REPLICAOF NO ONE", "FAILOVER", "CONFIG REWRITE", "REPLCONF roster 0"] {
        assert_has(&acme.ask(line), "-NOPERM");
    }
    operator.run(&["ACL SETUSER acme failover", "CONFIG SET replication-peers 127.0.0.1:1"]);
    for line in
        ["REPLICAOF NO ONE ALL", "REPLCONF roster 0", "REPLICAOF 127.0.0.1 2", "CONFIG SET maxmemory 1"]
    {
        assert_has(&acme.ask(line), "-NOPERM");
    }
    let (_replica, mut reader) = replica_of(daemon.port, &["--masteruser", "acme", "--masterauth", "secret"]);
    reader.check("GET owner", "\"acme\"");
    reader.check("TENANT LIST", "[\"default\"]");
    assert_eq!([acme.figure("connected_slaves"), operator.figure("connected_slaves")], [1, 0]);
    acme.run(&["REPLICAOF 127.0.0.1 1"]);
    acme.check("SET k 1", READ_ONLY);
    operator.run(&["SET k 1"]);
}

#[test]
fn an_operators_login_follows_every_tenant_until_it_is_promoted() {
    let (daemon, mut operator) = primary(&["--requirepass", "secret"]);
    operator.run(&["AUTH secret"]);
    create(&mut operator, "early", "failover");
    let mut replica = start_following(daemon.port, &["--masterauth", "secret"]);
    let mut local = replica.connect();
    create(&mut operator, "late", "");
    create(&mut operator, "brief", "");
    for name in ["early", "late", "brief"] {
        let (mut writer, mut reader) = (log_in(&daemon, name), log_in(&replica, name));
        writer.run(&[&format!("SET owner {name}")]);
        assert_equal_data(&mut writer, &mut reader);
    }
    // A promoted tenant is out of its old primary's reach.
    let mut early = log_in(&replica, "early");
    early.run(&["REPLICAOF NO ONE"]);
    operator.run(&["TENANT DROP early", "TENANT DROP brief", "TENANT SET late maxmemory 77mb"]);
    log_in(&replica, "late").wait_for_figure("maxmemory", 77 << 20);
    local.check("TENANT LIST", "[\"default\", \"early\", \"late\"]");
    early.check("APPEND owner !", ":6");

    local.run(&["REPLICAOF NO ONE ALL"]);
    create(&mut local, "own", "");
    create(&mut operator, "stale", "");
    replica.restart(&["--replicaof", &format!("127.0.0.1 {}", daemon.port), "--masterauth", "secret"]);
    ["early", "late", "own"].into_iter().for_each(|name| log_in(&replica, name).run(&["SET k 1"]));
    replica.connect().check("TENANT LIST", "[\"default\", \"early\", \"late\", \"own\"]");
}
