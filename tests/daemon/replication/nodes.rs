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

#[test]
fn a_link_ends_with_its_users_right_to_it() {
    let (daemon, mut operator) = primary(&[]);
    create(&mut operator, "acme", "");
    let link = |tenant: &str| {
        let mut client = log_in(&daemon, "copier");
        client.run(&[&format!("REPLCONF tenant {tenant}")]);
        Tap::over(&client)
    };
    for (change, keeps_own) in [
        ("DELUSER copier", false),
        ("SETUSER copier nooperator", false),
        ("SETUSER copier -psync", false),
        ("SETUSER copier nooperator failover", true),
    ] {
        operator.run(&[&format!("ACL SETUSER copier reset on >secret {ALL} operator")]);
        let (mut own, mut foreign) = (link("default"), link("acme"));
        operator.run(&["ACL SETUSER copier >another -get"]);
        assert_eq!(foreign.commands(&mut log_in(&daemon, "acme")), [""; 0]);
        operator.run(&[&format!("ACL {change}")]);
        log_in(&daemon, "acme").wait_for_figure("connected_slaves", 0);
        operator.wait_for_figure("connected_slaves", keeps_own.into());
        if keeps_own {
            assert_eq!(own.commands(&mut operator), [""; 0]);
        }
    }
}

#[test]
fn a_tenant_moves_to_another_node_under_load_as_the_manual_says() {
    let ((old, mut old_operator), (mut new, mut new_operator)) = (primary(&[]), primary(&[]));
    for operator in [&mut old_operator, &mut new_operator] {
        create(operator, "acme", "");
        create(operator, "neighbour", "");
        operator.run(&[
            &format!("ACL SETUSER mover tenant=acme on >secret {ALL} failover"),
            "TENANT SET acme masteruser mover masterauth secret",
        ]);
    }
    let mut writer = log_in(&old, "acme");
    let digest = text(&writer.query("SCRIPT LOAD \"return redis.call('incr', 'count')\""));
    let call = format!("EVALSHA {digest} 0");
    let acknowledged = std::thread::scope(|scope| {
        let replies = std::iter::repeat_with(|| writer.ask(&call));
        let load = scope.spawn(|| replies.take_while(|reply| reply.starts_with(':')).count());
        follow(&mut log_in(&new, "mover"), &old);
        let mut mover = log_in(&old, "mover");
        mover.run(&[&format!("FAILOVER TO 127.0.0.1 {}", new.port)]);
        await_field(&mut mover, "master_link_status", "up");
        load.join().unwrap()
    });
    assert_has(&writer.ask(&call), "-READONLY");
    old_operator.run(&["TENANT DROP acme"]);
    [&old, &new].into_iter().for_each(|node| log_in(node, "neighbour").run(&["SET k 1"]));
    log_in(&new, "acme").check(&call, &format!(":{}", acknowledged + 1));
    new.restart(&[]);
    await_reply(&mut log_in(&new, "acme"), &call, &format!(":{}", acknowledged + 2));
}
