//! Walks the command table, so that no command can cross a tenant's edge.

use std::collections::BTreeSet;

use testkit::{Endpoint, Value};

use super::*;
use crate::probes::text;

/// Everything of the victim's has this in it.
const MARK: &str = "victim";

/// The `@admin` commands that act on the caller's tenant alone. Any other must be for operators.
const TENANTS_OWN: &str = "acl|dryrun acl|getuser acl|list acl|log acl|users bgrewriteaof bgsave client|kill client|list \
    client|no-evict client|pause client|unblock client|unpause config|get config|resetstat lastsave monitor replconf \
    role save slowlog|get slowlog|len slowlog|reset sync";

/// Every command and subcommand: its name, its least number of words, and whether it is `@admin`.
fn table(client: &mut Client) -> Vec<(String, usize, bool)> {
    let row = |entry: &Value| {
        let fields = entry.items();
        (
            text(&fields[0]),
            fields[1].as_integer().unwrap().unsigned_abs() as usize,
            fields[6].to_string().contains("@admin"),
        )
    };
    let rows = |entry: &Value| match entry.items()[9].items() {
        [] => vec![row(entry)],
        subcommands => subcommands.iter().map(row).collect(),
    };
    client.query("COMMAND").items().iter().flat_map(rows).collect()
}

fn padded(name: &str, words: usize, filler: &str) -> String {
    name.replace('|', " ") + &format!(" {filler}").repeat(words - name.split('|').count())
}

#[test]
fn each_admin_command_is_the_tenants_own_or_for_operators() {
    let platform = Platform::start("");
    let (mut user, mut own) = (platform.log_in("a"), BTreeSet::new());
    for (name, words, is_admin) in table(&mut user) {
        let line = padded(&name, words, "x");
        if user.ask(&format!("ACL DRYRUN a {line}")) != "+OK" {
            refused(&mut user, &line, "which is for operators");
            assert_has(
                &user.eval("return redis.call(unpack(ARGV))", &format!("0 {line}")),
                "not allowed from script",
            );
        } else if is_admin {
            own.insert(name);
        }
    }
    assert_eq!(own, TENANTS_OWN.split_whitespace().map(String::from).collect());
}

#[test]
fn before_a_login_only_the_commands_for_it_run() {
    let platform = Platform::start("");
    let mut stranger = platform.daemon.connect();
    for (name, words, _) in table(&mut platform.log_in("a")) {
        if !["auth", "quit", "reset"].contains(&name.as_str()) {
            refused(&mut stranger, &padded(&name, words, "x"), "NOAUTH");
        }
    }
}

#[test]
fn no_command_shows_or_changes_another_tenant() {
    let platform = Platform::start(
        "notify-keyspace-events = 'KEA'\nslowlog-log-slower-than = 0\n[tenants.victim]\nmaxmemory = 987654321\n\
         [tenants.victim.users.victim]\npassword = 'pw-victim'",
    );
    let [mut victim, mut listener, mut blocked, mut watcher] = [MARK; 4].map(|user| platform.log_in(user));
    let (mut spy, mut eavesdropper) = (platform.log_in("a"), platform.log_in("b"));
    let mut monitor = platform.log_in("b");
    eavesdropper.run(&["PSUBSCRIBE *"]);
    monitor.run(&["MONITOR"]);
    let library = r##"FUNCTION LOAD "#!lua name=victim\nredis.register_function('victim', function() return 'victim' end)""##;
    victim.run(&["CLIENT SETNAME victim", "MSET victim victim 1 victim", "PUBLISH victim victim", library]);
    refused(&mut victim, "SHUTDOWN victim", "NOPERM");
    let digest = text(&victim.query("SCRIPT LOAD \"return 'victim'\""));
    listener.run(&["SUBSCRIBE 1"]);
    watcher.run(&["WATCH 1", "MULTI", "PING"]);
    blocked.send("BLPOP 0 0");
    victim.wait_for_figure("blocked_clients", 1);
    let state = |victim: &mut Client| {
        let lines = [
            "MGET victim 1",
            "DBSIZE",
            &format!("EVALSHA {digest} 0"),
            "FCALL victim 0",
            "ACL LIST",
            "CONFIG GET *",
        ];
        let counts = [victim.query("ACL LOG").items().len(), victim.figure("connected_clients")];
        (lines.map(|line| victim.ask(line)), counts)
    };
    let before = state(&mut victim);

    let mut lines: Vec<_> = [
        "CLIENT KILL TYPE normal",
        "CLIENT KILL TYPE pubsub",
        "CLIENT UNBLOCK 3",
        "SLOWLOG GET -1",
        "INFO everything",
        "FUNCTION LIST WITHCODE",
    ]
    .map(String::from)
    .into();
    lines.extend([format!("EVALSHA {digest} 0"), format!("SCRIPT SHOW {digest}")]);
    for (name, words, _) in table(&mut spy) {
        lines.extend(["0", "1", "*"].map(|filler| padded(&name, words, filler)));
    }
    for line in lines {
        // Some block, some close the connection and some change its mode, so each gets its own.
        let mut client = platform.daemon.connect();
        client.send_raw(format!("AUTH a pw-a\r\n{line}\r\n").as_bytes());
        client.stream().shutdown(std::net::Shutdown::Write).unwrap();
        let mut replies = Vec::new();
        std::io::Read::read_to_end(&mut client.stream(), &mut replies).unwrap();
        let replies = String::from_utf8_lossy(&replies);
        assert!(!replies.contains(MARK) && !replies.contains("987654321"), "{line}: {replies}");
    }

    assert_eq!(state(&mut victim), before);
    watcher.check("EXEC", "[+PONG]");
    victim.run(&["PUBLISH 1 first", "RPUSH 0 first"]);
    listener.expect(r#"["message", "1", "first"]"#);
    blocked.expect(r#"["0", "first"]"#);
    platform.log_in("b").run(&["PUBLISH own first"]);
    eavesdropper.expect(r#"["pmessage", "*", "own", "first"]"#);
    let mut seen =
        std::iter::repeat_with(|| monitor.receive().to_string()).take_while(|line| !line.contains("own"));
    assert!(!seen.any(|line| line.contains(MARK)));
}

#[test]
fn names_and_figures_stop_at_the_edge_for_operators_too() {
    let platform = Platform::start("");
    platform.log_in("b").run(&["SETRANGE big 5000000 x"]);
    for user in ["root", "a"] {
        let mut client = platform.log_in(user);
        client.check("ACL GETUSER b", "nil");
        client.check("ACL USERS", &format!("[{user:?}]"));
        client.check("CLIENT ID", ":1");
        refused(&mut client, "CLIENT KILL USER b", "No such user");
        assert!(client.figure("used_memory") < 10_000);
    }
    let mut user = platform.log_in("a");
    assert_eq!(user.figure("used_memory_rss"), user.figure("used_memory"));
    user.check("CONFIG GET dir", "[]");
}
