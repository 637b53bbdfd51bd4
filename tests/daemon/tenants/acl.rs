//! Redis's ACL rules. The replies are those of Redis 8.8.

use testkit::Endpoint;

use super::*;

const NO_KEY: &str = "NOPERM No permissions to access a key";

#[test]
fn rules_are_shown_as_redis_shows_them_and_survive_a_restart() {
    let mut platform = Platform::start("");
    let rules = "%R~a* %W~b* %RW~c* &x (+get ~z*) +@hash +set +select|0 +config|get +config -@hash";
    platform.log_in("root").run(&[&format!("ACL SETUSER u tenant=a on nopass {rules}")]);
    let shown = "user u on nopass sanitize-payload %R~a* %W~b* ~c* resetchannels &x -@all +set +select|0 +config -@hash \
        (~z* resetchannels -@all +get)\"";
    assert_has(&platform.log_in("a").ask("ACL LIST"), shown);
    platform.restart();
    assert_has(&platform.log_in("a").ask("ACL LIST"), shown);
    let mut root = platform.log_in("root");
    let mistakes = [
        ("+nope", "modifier '+nope': Unknown command or category name in ACL"),
        ("~* ~a", "modifier '~a': Adding a pattern after the * pattern"),
        ("%X~a", "Syntax error"),
        ("(on)", "Syntax error"),
        ("(+get", "Unmatched parenthesis in acl selector starting at '(+get'."),
        ("+config|get|a", "Allowing first-arg of a subcommand is not supported"),
        ("#zz", "must be exactly 64 characters"),
        ("tenant=b", "user names are unique across tenants"),
    ];
    mistakes
        .into_iter()
        .for_each(|(rule, error)| refused(&mut root, &format!("ACL SETUSER u off {rule}"), error));
    assert_has(&platform.log_in("a").ask("ACL LIST"), shown);
}

#[test]
fn commands_keys_and_channels_are_checked() {
    let platform = Platform::start("");
    let mut user = platform
        .user_with("+@all -@hash -select +select|0 -client|list %R~r* %W~w* ~both* &news* (+hget ~h)");
    user.run(&[
        "GET r",
        "SET w 1",
        "EXISTS r w",
        "COPY r w",
        "INCR both",
        "HGET h f",
        "SELECT 0",
        "CLIENT ID",
    ]);
    user.run(&["SORT r BY nosort STORE w", "PUBLISH news1 x", "ZUNIONSTORE w 1 r"]);
    for line in [
        "GET w",
        "SET r 1",
        "SET w 1 GET",
        "INCR w",
        "COPY w r",
        "MGET r x",
        "GET h",
        "EVAL '' 1 r",
        "SORT r STORE r",
    ] {
        refused(&mut user, line, NO_KEY);
    }
    refused(&mut user, "HSET both f v", "NOPERM User u has no permissions to run the 'hset' command");
    refused(&mut user, "SELECT 1", "the 'select' command");
    refused(&mut user, "CLIENT LIST", "the 'client|list' command");
    refused(&mut user, "SORT r BY x*", "BY option of SORT denied");
    refused(&mut user, "SORT_RO r LIMIT 0 1 GET x*", "GET option of SORT denied");
    for line in ["PUBLISH other x", "SUBSCRIBE news other", "PSUBSCRIBE news1*"] {
        refused(&mut user, line, "NOPERM No permissions to access a channel");
    }
}

#[test]
fn rules_apply_inside_scripts_to_undeclared_keys_too() {
    let platform = Platform::start("");
    let mut user = platform.user_with("+@scripting +set +sort ~mine*");
    assert_eq!(user.eval("return redis.call('set', 'mine1', 1)", "0"), "+OK");
    assert_has(
        &user.eval("redis.call('set', 'other', 1)", "0"),
        "-ERR ACL failure in script: No permissions to access a key",
    );
    assert_has(
        &user.eval("redis.call('get', 'mine1')", "0"),
        "User u has no permissions to run the 'get' command",
    );
    assert_has(&user.eval("redis.call('sort', 'mine2', 'get', '*')", "0"), "GET option of SORT denied");
    let checks = "local may = redis.acl_check_cmd return {may('set', 'mine', 1), may('set', 'x', 1), may('get', 'mine')}";
    assert_eq!(user.eval(checks, "0"), "[:1, nil, nil]");
    user.query("EVAL \"redis.call('set', 'other', 1)\" 0");
    let log = platform.log_in("a").query("ACL LOG 1");
    let fields = ["count", "reason", "context", "object", "username"]
        .map(|name| log.items()[0].field(name).unwrap().to_string());
    assert_eq!(fields.join(" "), r#":2 "key" "lua" "other" "u""#);
}

#[test]
fn a_change_reaches_live_connections() {
    let platform = Platform::start("");
    let (mut queued, mut root, mut observer) =
        (platform.user_with("+@all ~* &*"), platform.log_in("root"), platform.log_in("a"));
    let [mut blocked, mut loses, mut keeps] = ["u"; 3].map(|user| platform.log_in(user));
    queued.run(&["MULTI", "SET mine 1", "SET other 1"]);
    loses.run(&["SUBSCRIBE other"]);
    keeps.run(&["SUBSCRIBE mine"]);
    blocked.send("BLPOP other 0");
    observer.wait_for_figure("blocked_clients", 1);
    root.run(&["ACL SETUSER u resetkeys ~mine resetchannels &mine"]);
    assert_has(&queued.ask("EXEC"), "[+OK, -NOPERM ACLs rules changed");
    blocked.expect(&format!("-{NO_KEY}"));
    assert!(loses.is_closed());
    observer.check("PUBLISH mine x", ":1");
    root.check("ACL DELUSER u nobody", ":1");
    assert!(queued.is_closed() && blocked.is_closed());
}

#[test]
fn requirepass_is_a_password_of_the_default_user() {
    let daemon = Daemon::start(&["--requirepass", "one"]);
    let mut client = daemon.connect();
    client.run(&["AUTH one", "ACL SETUSER default -flushall", "CONFIG SET requirepass two"]);
    refused(&mut client, "ACL SETUSER default resetpass", "change it with CONFIG SET");
    refused(&mut client, "AUTH one", "WRONGPASS");
    client.run(&["AUTH two", "CONFIG SET requirepass ''"]);
    refused(&mut daemon.connect(), "FLUSHALL", "NOPERM");
}

#[test]
fn rules_from_redis_may_name_what_is_absent_and_mean_the_same_categories() {
    let platform = Platform::start("");
    let mut user = platform
        .user_with("~* +@list +@connection -acl|save -script|debug -cluster|reset -module|load +waitaof");
    user.run(&["SORT k", "WAIT 0 0"]);
    refused(&mut platform.user_with("+@all -@admin"), "ROLE", "NOPERM");
    platform.user_with("~* +@read").run(&["MEMORY USAGE k"]);
    refused(&mut platform.log_in("root"), "ACL SETUSER u -config|sett", "Unknown command");
}
