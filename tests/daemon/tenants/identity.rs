//! Logins, and connections that have made none.

use testkit::{Client, Endpoint};

use super::*;
use crate::harness::moonshard;

#[test]
fn passwords_come_as_text_hash_or_file_and_show_nowhere() {
    let hash = "f52fbd32b2b3b86ff88ef6c490628285f482af15ddcb29541f94bcf526a3f6c7";
    let platform = Platform::start(&format!(
        "slowlog-log-slower-than = 0\n[tenants.a.users.h]\npassword-hash = '{hash}'\n[tenants.a.users.f]\npassword-file = 'secret'\nrules = 'nopass'"
    ));
    let (mut monitor, mut client, mut root) =
        (platform.log_in("a"), platform.log_in("a"), platform.log_in("root"));
    monitor.check("MONITOR", "+OK");
    client.run(&["AUTH h hunter2", "HELLO 2 AUTH f 'from a file'", "AUTH a pw-a"]);
    refused(&mut client, "AUTH f hunter3", "WRONGPASS");
    root.run(&["ACL SETUSER new on >hunter4"]);
    let mut shown: String = (0..4).map(|_| monitor.receive().to_string()).collect();
    for line in ["SLOWLOG GET -1", "CONFIG GET *", "ACL LIST", "ACL LOG", "TENANT INFO a"] {
        shown += &(client.ask(line) + &root.ask(line));
    }
    shown += &(platform.daemon.log()
        + &fs::read_to_string(platform.daemon.folder.path().join("data/roster.toml")).unwrap());
    assert!(!["hunter", "from a file", "pw-"].iter().any(|password| shown.contains(password)), "{shown}");
}

#[test]
fn a_tenants_port_takes_a_password_alone_and_only_its_own_users() {
    let platform = Platform::start("[tenants.a]\nport = 0");
    let mut client = Client::connect(platform.figure("a", "port") as u16);
    refused(&mut client, "GET k", "NOAUTH");
    refused(&mut client, "AUTH b pw-b", "WRONGPASS");
    client.run(&["AUTH pw-a", "HELLO 3 AUTH default pw-a"]);
    client.check("ACL WHOAMI", r#""a""#);
    refused(&mut platform.daemon.connect(), "AUTH pw-a", "WRONGPASS");
}

#[test]
fn a_pipeline_can_change_tenant_and_takes_nothing_along() {
    let platform = Platform::start("");
    let (mut client, mut stays) = (platform.log_in("a"), platform.log_in("a"));
    client.run(&["HELLO 3 SETNAME mover", "SELECT 3", "WATCH k", "SUBSCRIBE news"]);
    client.send_raw(b"SET k a\r\nAUTH b pw-b\r\nGET k\r\nMULTI\r\nSET k b\r\nEXEC\r\nCLIENT GETNAME\r\n");
    ["+OK", "+OK", "_", "+OK", "+QUEUED", "[+OK]", "_"].into_iter().for_each(|reply| client.expect(reply));
    assert_eq!(
        (
            stays.number("PUBLISH news x"),
            stays.figure("connected_clients"),
            stays.figure("total_watched_keys")
        ),
        (0, 1, 0)
    );
    platform.log_in("b").check("GET k", r#""b""#);

    client.run(&["MULTI", "HELLO 3 AUTH a pw-a"]);
    assert_has(&client.ask("EXEC"), "not allowed inside a transaction");
    client.run(&["MULTI"]);
    refused(&mut client, "AUTH a pw-a", "not allowed inside a transaction");
    client.send_raw(b"RESET\r\nGET k\r\nAUTH a pw-a\r\nSELECT 3\r\nGET k\r\n");
    client.stream().shutdown(std::net::Shutdown::Write).unwrap();
    ["+RESET", "-NOAUTH Authentication required.", "+OK", "+OK", r#""a""#]
        .into_iter()
        .for_each(|reply| client.expect(reply));
}

#[test]
fn default_is_open_only_on_purpose_and_is_then_no_operator() {
    let platform = Platform::start("[tenants.default.users.default]");
    platform.daemon.connect().run(&["SET k 1"]);
    refused(&mut platform.daemon.connect(), "SHUTDOWN", "for operators");
    platform.rewrite("");
    platform.log_in("root").run(&["CONFIG RELOAD"]);
    refused(&mut platform.daemon.connect(), "GET k", "NOAUTH");
}

#[test]
fn before_a_login_time_and_input_are_short() {
    let platform = Platform::start("");
    let mut loud = platform.daemon.connect();
    loud.send("AUTH a wrong");
    _ = std::io::Write::write_all(&mut loud.stream(), &b"AUTH a wrong\r\n".repeat(200_000));
    assert!((0..10).any(|_| loud.try_receive().is_err()));

    let mut root = platform.log_in("root");
    root.run(&["CONFIG SET login-timeout 50ms"]);
    assert!(platform.daemon.connect().is_closed());
    root.check("PING", "+PONG");
}

#[test]
fn http_is_dropped_before_its_body_runs() {
    let daemon = Daemon::with_shards(2);
    for start in ["POST / HTTP/1.1", "GET / HTTP/1.1", "PUT /x HTTP/1.0", "Host: localhost"] {
        let mut client = daemon.connect();
        client.send_raw(format!("{start}\r\n\r\nSET k 1\r\n").as_bytes());
        assert!(client.is_closed(), "{start}");
    }
    daemon.connect().check("DBSIZE", ":0");
}

#[test]
fn a_user_without_a_password_keeps_the_daemon_on_loopback() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("m.toml"), format!("[tenants.c.users.c]\n{USERS}")).unwrap();
    let flags = ["--config", "m.toml", "--bind", "192.0.2.1", "--port", "0", "--metrics-port", "0"];
    let output = moonshard().current_dir(folder.path()).args(flags).output().unwrap();
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        r#"m.toml:1: refusing to listen on 192.0.2.1 without a password for user "c""#,
    );
}

#[test]
fn the_example_works() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("m.toml");
    fs::write(&file, include_str!("../../../config/tenants.toml").replace("6380", "0")).unwrap();
    let daemon = Daemon::start_in(folder, &["--config", file.to_str().unwrap()]);
    let mut client = daemon.connect();
    client.run(&["AUTH shop change-me", "SET orders:1 x", "AUTH reports change-me-too", "GET orders:1"]);
    for line in ["DEL orders:1", "KEYS *", "CLIENT KILL TYPE normal"] {
        refused(&mut client, line, "NOPERM");
    }
    client.run(&["AUTH sessions change-me"]);
    client.check("CONFIG GET maxmemory", r#"["maxmemory", "268435456"]"#);
    client.run(&["AUTH admin change-me"]);
    client.check("TENANT LIST", r#"["platform", "sessions", "shop"]"#);
}

#[test]
fn reconnecting_does_not_shorten_the_delay_and_a_right_password_still_works() {
    let platform = Platform::start("");
    for least_ms in [100, 200, 400] {
        let (mut client, started) = (platform.daemon.connect(), std::time::Instant::now());
        refused(&mut client, "AUTH a guess", "WRONGPASS");
        assert!(started.elapsed().as_millis() >= least_ms);
        platform.log_in("a");
    }
}
