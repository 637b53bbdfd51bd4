//! Reloading the file, and `TENANT`.

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use testkit::Endpoint;

use super::*;
use crate::harness::wait_for;

const C: &str = "[tenants.c.users.c]\npassword = 'pw-c'\n";

#[test]
fn a_reload_is_all_or_nothing_and_an_error_names_the_line() {
    let platform = Platform::start("");
    let mut root = platform.log_in("root");
    let taken = format!("[tenants.d]\nport = {}", platform.daemon.port);
    let mistakes = [
        ("[tenants.d]\nmaxmemory = 'lots'", "m.toml:5: maxmemory: argument must be a memory value"),
        (
            "[tenants.d.users.d]\nrules = '+nope'",
            "m.toml:4: user \"d\": Error in ACL SETUSER modifier '+nope'",
        ),
        ("[tenants.a]\nreplicaof = '127.0.0.1 1'", "m.toml:4: tenant \"a\": replicaof cannot change"),
        ("[tenants.A]", "m.toml:4: tenant \"A\": another tenant has the same name but for letter case"),
        (&taken, "m.toml:4: tenant \"d\": cannot listen on"),
    ];
    for (text, error) in mistakes {
        platform.rewrite(&format!("maxmemory = '9mb'\n{C}{text}"));
        refused(&mut root, "CONFIG RELOAD", error);
    }
    platform.rewrite("\nlog-format = 'json'");
    refused(&mut root, "CONFIG RELOAD", "m.toml:2: log-format cannot change without a restart");
    fs::write(&platform.file, "").unwrap();
    refused(&mut root, "CONFIG RELOAD", "it declares no tenant");
    root.check("TENANT LIST", r#"["a", "b", "ops"]"#);
    assert_ne!(root.figure("maxmemory"), 9 << 20);

    platform.rewrite(&format!("maxmemory = '9mb'\n{C}"));
    platform.daemon.signal(Signal::SIGHUP);
    platform.daemon.wait_for_log("reloaded");
    assert_eq!((root.figure("maxmemory"), platform.log_in("c").figure("maxmemory")), (9 << 20, 9 << 20));
}

#[test]
fn what_the_file_declares_changes_only_there() {
    let platform = Platform::start("[tenants.ops]\nmaxmemory = '9mb'");
    let mut root = platform.log_in("root");
    for line in [
        "TENANT SET a maxmemory 1mb",
        "TENANT DROP a",
        "TENANT CREATE a",
        "ACL SETUSER a off",
        "ACL DELUSER a",
        "CONFIG SET maxmemory 1mb",
    ] {
        refused(&mut root, line, "is declared in the configuration file");
    }
    root.run(&["CONFIG SET maxclients 7"]);
    assert_eq!((root.figure("maxclients"), platform.log_in("a").figure("maxclients")), (7, 1000));
}

#[test]
fn what_commands_make_survives_a_restart_until_it_is_dropped() {
    let mut platform = Platform::start("");
    let mut root = platform.log_in("root");
    refused(&mut root, "TENANT CREATE ../c", "a tenant's name is");
    refused(&mut root, "TENANT CREATE c shards 2", "a setting of the whole daemon");
    root.run(&["TENANT CREATE c maxmemory 5mb maxclients 9", "ACL SETUSER c tenant=c on >pw-c ~* +@all"]);
    refused(&mut root, "TENANT SET c maxmemory 6mb cpu-weight 0", "cpu-weight: argument must be between");
    refused(&mut root, "TENANT SET c replicaof '127.0.0.1 1'", "replicaof cannot change");
    root.run(&["TENANT SET c maxclients default port 0", "TENANT SUSPEND b"]);
    platform.log_in("c").run(&["SET k v"]);
    let data = platform.daemon.folder.path().join("data");
    assert_eq!(fs::metadata(data.join("roster.toml")).unwrap().permissions().mode() & 0o777, 0o600);

    platform.restart();
    let (mut root, mut user) = (platform.log_in("root"), platform.log_in("c"));
    assert_eq!(
        (user.figure("maxmemory"), user.figure("maxclients"), user.number("DBSIZE")),
        (5 << 20, 1000, 1)
    );
    refused(&mut platform.daemon.connect(), "AUTH b pw-b", "SUSPENDED");
    let port = platform.figure("c", "port") as u16;
    Client::connect(port).run(&["AUTH pw-c"]);
    user.send("EVAL \"redis.call('del', 'k') while true do end\" 0");
    platform.log_in("c").wait_for_script();
    root.run(&["TENANT DROP c"]);
    assert!(user.is_closed() && !data.join("tenants/c").exists());
    wait_for("its port to close", || Client::try_connect(port).err());
    root.run(&["TENANT CREATE c", "ACL SETUSER c tenant=c on >pw-c ~* +@all"]);
    platform.log_in("c").check("DBSIZE", ":0");
}

#[test]
fn a_suspended_tenant_runs_nothing_and_loses_nothing() {
    let platform = Platform::start("");
    let [mut root, mut idle, mut spinning] = ["root", "a", "a"].map(|user| platform.log_in(user));
    idle.run(&["SET k v"]);
    spinning.send("EVAL \"redis.call('del', 'k') while true do end\" 0");
    idle.wait_for_script();
    root.run(&["TENANT SUSPEND a"]);
    assert!(spinning.receive().is_error());
    refused(&mut idle, "GET k", "SUSPENDED tenant 'a'");
    root.run(&["TENANT RESUME a"]);
    idle.check("GET k", r#""v""#);
}

#[test]
fn a_tenant_that_leaves_the_file_keeps_its_data_until_it_is_dropped() {
    let mut platform = Platform::start(C);
    let mut user = platform.log_in("c");
    user.run(&["SET k v"]);
    for restarts in [false, true] {
        platform.rewrite("");
        platform.log_in("root").run(&["CONFIG RELOAD"]);
        assert!(user.is_closed());
        if restarts {
            platform.restart();
        }
        let mut root = platform.log_in("root");
        assert_has(&root.ask("TENANT INFO c"), "undeclared");
        refused(&mut root, "TENANT CREATE c", "TENANT DROP it first");
        platform.rewrite(C);
        root.run(&["CONFIG RELOAD"]);
        user = platform.log_in("c");
        user.check("GET k", r#""v""#);
    }
    platform.rewrite("");
    platform.restart();
    platform.log_in("root").run(&["TENANT DROP c"]);
    assert!(!platform.daemon.folder.path().join("data/tenants/c").exists());
}

#[test]
fn a_far_deadline_neither_delays_a_near_one_nor_keeps_a_dropped_tenant_in_memory() {
    let platform = Platform::start("");
    let mut root = platform.log_in("root");
    root.run(&["TENANT CREATE c", "ACL SETUSER c tenant=c on >pw-c ~* +@all"]);
    let mut client = platform.log_in("c");
    client.run(&["SETRANGE {k}far 8000000 x", "EXPIRE {k}far 100000", "SET {k}near 1 PX 200"]);
    client.wait_for_figure("expired_keys", 1);
    assert!(root.figure("daemon_used_memory") > 7_000_000);
    root.run(&["TENANT DROP c"]);
    wait_for("its memory to be freed", || (root.figure("daemon_used_memory") < 1_000_000).then_some(()));
}

#[test]
fn config_set_leaves_its_thread_to_a_drop_that_waits_for_a_snapshot() {
    let daemon = Daemon::with_shards(1);
    let [mut dropper, mut setter, mut user] = [(); 3].map(|()| daemon.connect());
    dropper.run(&["TENANT CREATE c", "ACL SETUSER c tenant=c on >pw-c ~* +@all"]);
    user.run(&["AUTH c pw-c", "EVAL \"for i = 1, 1e5 do redis.call('set', i, i) end\" 0", "BGSAVE"]);
    dropper.send("TENANT DROP c");
    wait_for("the tenant to go", || {
        setter.run(&["CONFIG SET maxclients 9", "MULTI", "CONFIG SET maxclients 8"]);
        setter.check("EXEC", "[+OK]");
        (setter.ask("TENANT LIST") == r#"["default"]"#).then_some(())
    });
    dropper.expect("+OK");
}

#[test]
fn each_class_of_output_limit_is_set_on_its_own() {
    let daemon = Daemon::with_shards(1);
    let mut client = daemon.connect();
    for command in ["TENANT SET default", "CONFIG SET"] {
        let size = command.len();
        for limit in ["slave 1 1 1".into(), format!("pubsub {size} 2 2"), format!("REPLICA {size} 3 3")] {
            client.run(&[&format!("{command} client-output-buffer-limit '{limit}'")]);
        }
        assert_has(
            &client.ask("CONFIG GET client-output-buffer-limit"),
            &format!("slave {size} 3 3 pubsub {size} 2 2"),
        );
    }
}
