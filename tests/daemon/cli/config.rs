//! `moonshard config`.

use std::fs;

use tempfile::TempDir;
use testkit::Endpoint;

use super::{folder_of, tool};
use crate::harness::Daemon;
use crate::probes::assert_has;

#[test]
fn check_names_the_line_and_the_nearest_name() {
    let cases = [
        ("\nMAX_MEMORY = 1", r#"m.toml:2: unknown setting "MAX_MEMORY"; the nearest is "maxmemory""#),
        ("[tenant.a]", r#"m.toml:1: unknown setting "tenant"; the nearest is "tenants""#),
        ("[tenants.a]\n[tenants.a.user.u]", r#"m.toml:2: unknown setting "user"; the nearest is "users""#),
        (
            "[tenants.a]\ncpu-wieght = 2",
            r#"m.toml:2: unknown setting "cpu-wieght"; the nearest is "cpu-weight""#,
        ),
        (
            "[tenants.a.users.u]\nrule = ''",
            r#"m.toml:2: unknown key of a user "rule"; the nearest is "rules""#,
        ),
        ("\n[tenants.a.users.u]\nrules = '+gett'", r#"m.toml:2: user "u""#),
        ("bind = '0.0.0.0'", "without a password"),
        ("[tenants.a]\nport = 6379", "m.toml:1: the port 6379 is used twice"),
        ("\nport = 9121", "m.toml:2: the port 9121 is used twice"),
        ("dir = ''", "m.toml:1: dir: the path is empty"),
        ("scripts-dir = 'none'", "none: No such file"),
        ("\nport =\u{a0}1", "the line has U+00A0"),
        ("tls-port = 1", "tls-cert-file"),
    ];
    for (text, error) in cases {
        let outcome = tool(&folder_of(&[("m.toml", text)]), "config check m.toml");
        assert_eq!(outcome.0, 2, "{text}");
        assert_has(&outcome.2, error);
    }
    let folder = folder_of(&[("m.toml", "\u{feff}maxmemory = '1GB' # é\r\n")]);
    assert_eq!(
        tool(&folder, "config check m.toml"),
        (0, "m.toml: ok (tenants: 1, users: 1)\n".into(), String::new())
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    fs::write(folder.path().join("m.toml"), b"\n# caf\xe9").unwrap();
    assert_has(&tool(&folder, "config check m.toml").2, "m.toml:2: this line is not UTF-8");
}

/// The result, which has passed its check and is in `m.toml`, and the omissions.
fn convert(folder: &TempDir) -> (String, String) {
    let (code, toml, omissions) = tool(folder, "config from-redis redis.conf");
    assert_eq!(code, 0, "{omissions}");
    fs::write(folder.path().join("m.toml"), &toml).unwrap();
    assert_eq!(tool(folder, "config check m.toml").2, "", "{toml}");
    (toml, omissions)
}

#[test]
fn settings_are_converted_and_the_rest_is_listed() {
    let conf = "\u{feff}PORT 7000\r\n# it's é\r\nbind 127.0.0.1 -::1\r\nsave 1 1\r\nsave \"\"\r\nsave 900 1\r\nsave 60 5\r\n\
        maxmemory 1gb\r\ninclude more/*.conf\r\nrequirepass \"0 \\\"é\"\r\ndaemonize yes\r\nmaxmemory-clients 5%\r\n\
        tls-port 0\r\ndatabases 16\r\nclient-output-buffer-limit pubsub 1kb 1KB 7\r\ntls-key-file-pass hidden";
    let (toml, omissions) = convert(&folder_of(&[
        ("redis.conf", conf),
        ("more/a.conf", "maxmemory 2GB\nhash-max-ziplist-value 9"),
    ]));
    for line in [
        "port = 7000",
        r#"save = "900 1 60 5""#,
        r#"maxmemory = "2GB""#,
        "hash-max-listpack-value = 9",
        "pubsub 1kb 1kb 7",
        "0 \"é",
    ] {
        assert_has(&toml, line);
    }
    let places: Vec<_> = omissions
        .lines()
        .map(|line| line.split(": ").skip(1).take(2).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        places,
        [
            "redis.conf:3 bind",
            "redis.conf:11 daemonize",
            "redis.conf:12 maxmemory-clients",
            "redis.conf:16 tls-key-file-pass"
        ]
    );
    assert!(!toml.contains("hidden"));

    let (toml, omissions) = convert(&folder_of(&[("redis.conf", "bind 0.0.0.0\nport 0")]));
    assert_has(&omissions, "needs a password");
    assert!(toml.lines().all(|line| line.is_empty() || line.starts_with('#')), "{toml}");
    for conf in
        ["", "include redis.conf", "aclfile none", "requirepass a b", "requirepass\u{a0}x", "dir \"open"]
    {
        assert_eq!(tool(&folder_of(&[("redis.conf", conf)]), "config from-redis redis.conf").0, 2, "{conf}");
    }
}

#[test]
fn users_keep_their_rights_and_gain_none() {
    let conf = "requirepass main\nuser reader on \">two words\" ~r:* +get (+set ~w:*)\nuser idle >p +@all\naclfile users.acl";
    let folder = folder_of(&[("redis.conf", conf), ("users.acl", "user odd.one on >p +json.get +@all")]);
    let (toml, omissions) = convert(&folder);
    assert!(!toml.contains("two words") && !toml.contains("main"), "{toml}");
    assert_has(&omissions, r#"users.acl:1: user: "odd.one" is turned off"#);

    let daemon = Daemon::start(&["--config", folder.path().join("m.toml").to_str().unwrap()]);
    let mut client = daemon.connect();
    for (request, reply) in [
        ("GET r:1", "-NOAUTH"),
        ("AUTH idle p", "-WRONGPASS"),
        ("AUTH odd.one p", "-WRONGPASS"),
        ("AUTH reader \"two words\"", "+OK"),
        ("SET w:1 v", "+OK"),
        ("SET r:1 v", "-NOPERM"),
        ("AUTH main", "+OK"),
        ("CONFIG GET maxmemory", "\"0\""),
        ("CONFIG SET timeout-typo 1", "Unknown option"),
    ] {
        assert_has(&client.ask(request), reply);
    }
}
