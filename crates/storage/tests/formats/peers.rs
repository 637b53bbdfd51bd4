//! The files that real servers wrote hold what the same commands give here.

use std::fs;

use moonshard_storage::Omissions;
use testkit::Endpoint;

use crate::server::{Server, fixture};

fn given(scripts: &[&str]) -> Server {
    let mut server = Server::new();
    for script in scripts {
        let text = fs::read_to_string(fixture(script)).unwrap();
        let is_about_data = |line: &&str| {
            !["#", "CONFIG", "FUNCTION", "MULTI", "EXEC"].iter().any(|word| line.starts_with(word))
        };
        text.lines().filter(is_about_data).for_each(|line| assert!(!server.query(line).is_error(), "{line}"));
    }
    server
}

fn imported(name: &str) -> Server {
    let (server, omissions) = Server::import(&fixture(name)).unwrap();
    assert_eq!(omissions, Omissions::default());
    server
}

#[test]
fn recent_servers() {
    for peer in ["redis-8.8", "valkey-9.1"] {
        imported(&format!("{peer}/dump.rdb")).assert_holds(&mut given(&["common.txt", "recent.txt"]));
        let mut server = imported(peer);
        let mut expected = given(&["common.txt", "recent.txt", "appended.txt"]);
        if peer == "valkey-9.1" {
            // A base of commands cannot make a deleted entry pending, on any server.
            assert_eq!(expected.ask("XACK stream busy 2-0"), ":1");
        }
        server.assert_holds(&mut expected);
        assert!(server.loaded.code.libraries.keys().eq(["greet"]));
    }
}

#[test]
fn redis_6() {
    let files = [("dump.rdb", &["common.txt"][..]), ("appendonly.aof", &["common.txt", "appended.txt"])];
    for (file, scripts) in files {
        let mut expected = given(scripts);
        // It does not count what groups have read, so the counts are worked out on loading.
        for counted in
            ["stream idle 0 ENTRIESREAD 0", "stream busy $ ENTRIESREAD 5", "empty-stream g 0 ENTRIESREAD 0"]
        {
            assert_eq!(expected.ask(&format!("XGROUP SETID {counted}")), "+OK");
        }
        imported(&format!("redis-6.2/{file}")).assert_holds(&mut expected);
    }
}
