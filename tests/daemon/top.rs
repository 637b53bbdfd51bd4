//! `moonshard top`, and what the commands behind it show to whom.

use std::process::Output;

use testkit::{Client, Endpoint};

use crate::certificates::Authority;
use crate::harness::{Daemon, moonshard};
use crate::probes::{KILLED, Probe, assert_has, text};

fn logged_in(daemon: &Daemon, user: &str) -> Client {
    let mut client = daemon.connect();
    client.run(&[&format!("AUTH {user} pw")]);
    client
}

/// Has the tenants acme and bolt, with a user of the same name each, and a script that spins in acme.
fn busy_daemon() -> (Daemon, Client) {
    let daemon = Daemon::start(&["--shards", "2", "--requirepass", "pw"]);
    for name in ["acme", "bolt"] {
        let user = format!("ACL SETUSER {name} tenant={name} on >pw +@all ~*");
        logged_in(&daemon, "default").run(&[&format!("TENANT CREATE {name}"), &user]);
    }
    let mut spinner = logged_in(&daemon, "acme");
    spinner.send_eval("-- name: treadmill\nwhile true do end", "0");
    logged_in(&daemon, "acme").wait_for_script();
    (daemon, spinner)
}

fn top(words: &str) -> (Option<i32>, String) {
    let Output { status, stdout, stderr } =
        moonshard().args(["top", "--interval", "10ms"]).args(words.split(' ')).output().unwrap();
    (status.code(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

#[test]
fn an_operator_sees_every_tenant_and_a_user_its_own() {
    let (daemon, _spinner) = busy_daemon();
    let (status, all) = top(&format!("--port {} --password pw", daemon.port));
    assert_eq!(status, Some(0));
    ["Tenants (3)", "Shards (2)", "Running scripts (1)", "treadmill"]
        .into_iter()
        .for_each(|part| assert_has(&all, part));
    let (_, own) = top(&format!("redis://bolt:pw@127.0.0.1:{}", daemon.port));
    ["Tenants (1)", "bolt", "Running scripts (0)"].into_iter().for_each(|part| assert_has(&own, part));
    let reply = logged_in(&daemon, "bolt").ask("TOP");
    assert!(["acme", "treadmill", "busy_us"].iter().all(|secret| !reply.contains(secret)), "{reply}");
}

#[test]
fn only_an_operator_kills_in_another_tenant() {
    let (daemon, mut spinner) = busy_daemon();
    let run = text(logged_in(&daemon, "acme").wait_for_script().field("run").unwrap());
    let kill = |user, tenant| logged_in(&daemon, user).ask(&format!("SCRIPT KILL RUN {run} TENANT {tenant}"));
    assert_has(&kill("bolt", "acme"), "NOPERM");
    assert_eq!(kill("bolt", "nobody"), kill("bolt", "acme"));
    assert_has(&kill("bolt", "bolt"), "NOTBUSY");
    assert_has(&kill("default", "nobody"), "no such tenant");
    assert_eq!(kill("default", "acme"), "+OK");
    spinner.expect(KILLED);
}

#[test]
fn a_mistake_gets_one_line_without_the_password() {
    let daemon = Daemon::start(&["--shards", "1", "--requirepass", "pw"]);
    for (words, code, cause) in [
        (format!("--port {}", daemon.port), 1, "needs a login"),
        (format!("redis://:hunter2@127.0.0.1:{}", daemon.port), 1, "WRONGPASS"),
        ("http://:hunter2@127.0.0.1".into(), 2, "URL: expected one such as"),
    ] {
        let (status, output) = top(&words);
        assert_has(&output, cause);
        assert!(
            status == Some(code) && output.lines().count() == 1 && !output.contains("hunter2"),
            "{output}"
        );
    }
}

#[test]
fn it_connects_over_tls_and_checks_the_daemon() {
    let (ours, foreign) = (Authority::new(), Authority::new());
    let (daemon, port) = ours.daemon(&["--shards", "1"]);
    let flag = |authority: &Authority, name| format!("--{name} {}", authority.path(name));
    let (trust, certificate) = (flag(&ours, "tls-ca-cert-file"), flag(&ours, "tls-cert-file"));
    let identity = format!("{certificate} {}", flag(&ours, "tls-key-file"));
    let url = format!("rediss://127.0.0.1:{port}");
    for (words, code, part) in [
        (format!("{url} {trust} {identity}"), 0, "Tenants (1)"),
        (format!("--port {port} {trust} {identity}"), 0, "Tenants (1)"),
        (format!("{url} {trust}"), 1, "127.0.0.1"),
        (format!("{url} {} {identity}", flag(&foreign, "tls-ca-cert-file")), 1, "invalid peer certificate"),
        (format!("--port {port} --tls"), 1, "certificate"),
        (format!("{url} {certificate} {}", flag(&foreign, "tls-key-file")), 2, "cannot be used with"),
        (format!("{url} --tls-ca-cert-file missing.pem"), 2, "tls-ca-cert-file: missing.pem: No such file"),
    ] {
        let (status, output) = top(&words);
        assert_eq!(status, Some(code), "{words}: {output}");
        assert_has(&output, part);
    }
    daemon.connect().check("CONFIG SET tls-auth-clients no", "+OK");
    assert_has(&top(&format!("{url} {trust}")).1, "Tenants (1)");
}
