//! `scripts-dir`.

use std::fs;

use scripting::Digest;
use testkit::{Client, Endpoint};

use super::{folder_of, tool};
use crate::harness::Daemon;
use crate::probes::assert_has;

fn call(client: &mut Client, body: &str) -> String {
    client.ask(&format!("EVALSHA {} 0", Digest::of(body.as_bytes())))
}

#[test]
fn files_are_preloaded_named_and_reloaded_all_or_nothing() {
    let scripts = folder_of(&[
        ("one.lua", "return 1\n"),
        ("Café.LUA", "\u{feff}-- é\r\nreturn 2\r\n"),
        ("._one.lua", "\0"),
        ("notes.txt", "="),
    ]);
    let write = |name, text| fs::write(scripts.path().join(name), text).unwrap();
    let flags = ["--shards", "2", "--scripts-dir", scripts.path().to_str().unwrap()];
    let mut daemon = Daemon::start(&flags);
    let client = &mut daemon.connect();
    assert_eq!(client.ask("SCRIPT FLUSH"), "+OK");
    assert_eq!(
        ["return 1\n", "-- é\r\nreturn 2\r\n", "-- é\nreturn 2\n"].map(|body| call(client, body)),
        [":1", ":2", ":2"]
    );
    assert_has(&client.ask("SCRIPT STATS"), r#""name", "one", "calls", :1"#);

    write("one.lua", "return 3");
    write("two.lua", "\nreturn =");
    assert_has(&client.ask("CONFIG RELOAD"), "two.lua:2: ERR Error compiling");
    assert_eq!(call(client, "return 1\n"), ":1");
    assert_has(&call(client, "return 3"), "NOSCRIPT");

    write("two.lua", "return 4");
    assert_eq!(client.ask("CONFIG RELOAD"), "+OK");
    assert_eq!(call(client, "return 3"), ":3");
    assert_has(&call(client, "return 1\n"), "NOSCRIPT");

    // Only what a client has loaded is data, and so outlasts the folder.
    client.call(&[b"SCRIPT", b"LOAD", b"return 4"]);
    assert_eq!(client.ask("SAVE"), "+OK");
    daemon.restart(&[]);
    let client = &mut daemon.connect();
    assert_eq!(call(client, "return 4"), ":4");
    assert_has(&call(client, "return 3"), "NOSCRIPT");
}

#[test]
fn each_tenant_has_its_own() {
    let folder = folder_of(&[("a/one.lua", "return 1")]);
    let file = folder.path().join("m.toml");
    let users = "[tenants.a.users.a]\npassword = 'p'\n[tenants.b.users.b]\npassword = 'p'";
    fs::write(&file, format!("[tenants.a]\nscripts-dir = {:?}\n{users}", folder.path().join("a"))).unwrap();
    let daemon = Daemon::start(&["--config", file.to_str().unwrap()]);
    let client = &mut daemon.connect();
    for (user, reply) in [("a", ":1"), ("b", "NOSCRIPT")] {
        assert_eq!(client.ask(&format!("AUTH {user} p")), "+OK");
        assert_has(&call(client, "return 1"), reply);
    }
}

#[test]
fn a_bad_file_stops_the_start() {
    let folder = folder_of(&[("s/bad.lua", "return return")]);
    let (code, _, error) = tool(&folder, "--port 0 --metrics-port 0 --scripts-dir s");
    assert_eq!((code, error.lines().count()), (2, 1));
    assert_has(&error, "s/bad.lua:1: ERR Error compiling");
}
