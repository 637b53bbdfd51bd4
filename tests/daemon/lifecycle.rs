//! Starting and stopping the daemon, its settings, its password and its HTTP port.

use nix::sys::signal::Signal;
use testkit::Endpoint;

use crate::harness::{Daemon, moonshard};
use crate::probes::*;

/// What the daemon says as it refuses to start.
pub fn refusal(flags: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let output = moonshard()
        .args(["--port", "0", "--metrics-port", "0", "--dir"])
        .arg(folder.path())
        .args(flags)
        .output();
    let output = output.unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn it_refuses_to_listen_beyond_loopback_without_a_password() {
    // This address is reserved for documentation, so no machine could bind it even without the check.
    assert_has(&refusal(&["--bind", "192.0.2.1"]), "refusing to listen on 192.0.2.1 without a password");
}

#[test]
fn a_bad_setting_or_a_taken_port_is_named() {
    assert_has(&refusal(&["--lua-memory", "lots"]), "--lua-memory");
    assert_has(&refusal(&["--shards", "0"]), "--shards");
    assert_has(&refusal(&["--config", "missing.toml"]), "missing.toml");
    let daemon = Daemon::with_shards(1);
    assert_has(&refusal(&["--port", &daemon.port.to_string()]), &format!("127.0.0.1:{}", daemon.port));
}

#[test]
fn flags_override_the_file_and_config_set_overrides_both() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "shards = 3\nlua-memory = \"8mb\"\nlua-time-limit = 7\n").unwrap();
    let daemon = Daemon::start(&["--config", file.path().to_str().unwrap(), "--lua-time-limit", "9"]);
    let mut client = daemon.connect();
    client.check("CONFIG GET shards", r#"["shards", "3"]"#);
    client.check("CONFIG GET lua-time-limit", r#"["lua-time-limit", "9"]"#);
    assert!(client.query("CONFIG SET lua-memory 1mb lua-time-limit soon").is_error());
    client.check("CONFIG GET lua-memory", r#"["lua-memory", "8388608"]"#);
    assert_eq!(client.eval("return #('x'):rep(2e6)", "0"), ":2000000");
    client.check("CONFIG SET lua-memory 1mb", "+OK");
    assert_has(&daemon.connect().eval("return #('x'):rep(2e6)", "0"), "lua-memory");
    assert_has(&client.ask("CONFIG SET shards 2"), "immutable");
}

#[test]
fn a_password_guards_every_command() {
    let daemon = Daemon::start(&["--requirepass", "sesame"]);
    let mut client = daemon.connect();
    for command in ["PING", "GET k", "EVAL 'return 1' 0", "HELLO 3", "SHUTDOWN", "MULTI"] {
        assert_has(&client.ask(command), "-NOAUTH");
    }
    for login in ["AUTH sesam", "AUTH other sesame", "HELLO 3 AUTH default wrong"] {
        assert_has(&client.ask(login), "-WRONGPASS");
    }
    client.run(&["AUTH sesame", "SET k v", "RESET"]);
    assert_has(&client.ask("GET k"), "-NOAUTH");
    // A long argument is allowed right behind the login that permits it.
    client.send_raw(
        format!("AUTH default sesame\r\n*2\r\n$6\r\nEXISTS\r\n$20000\r\n{:20000}\r\n", "").as_bytes(),
    );
    client.expect("+OK");
    client.expect(":0");
    daemon.connect().run(&["HELLO 3 AUTH default sesame", "GET k"]);
    daemon.connect().check("A B C D E F G H I J K", "-ERR Protocol error: unauthenticated multibulk length");
    assert!(!daemon.log().contains("sesame"));
}

#[test]
fn health_and_metrics_answer_while_a_script_spins() {
    let daemon = Daemon::with_shards(1);
    assert_eq!(daemon.connect().eval("return 1", "0"), ":1");
    let _runaway = spinning_on(&daemon, "k");
    assert!(http_get(&daemon, "/healthz").starts_with("HTTP/1.1 200"));
    assert!(http_get(&daemon, "/elsewhere").starts_with("HTTP/1.1 404"));
    let metrics = http_get(&daemon, "/metrics");
    assert_has(&metrics, "# TYPE moonshard_");
    assert_has(&metrics, r#"tenant="default""#);
}

#[test]
fn shutdown_and_signals_end_the_daemon_cleanly_whatever_it_is_doing() {
    for cause in ["SHUTDOWN", "SHUTDOWN NOSAVE", "SIGTERM", "SIGINT"] {
        let mut daemon = Daemon::start(&["--shards", "2", "--shutdown-timeout", "1"]);
        let mut clients = [blocked(&daemon, "BLPOP none 0"), spinning_on(&daemon, "k"), daemon.connect()];
        clients[2].send_raw("EVAL 'while true do end' 1 k\r\n".repeat(1000).as_bytes());
        if cause.starts_with("SHUTDOWN") {
            let mut client = daemon.connect();
            client.send(cause);
            assert!(client.is_closed());
        } else {
            daemon.signal(cause.parse::<Signal>().unwrap());
        }
        assert!(daemon.wait_for_exit().success(), "{cause}");
    }
}
