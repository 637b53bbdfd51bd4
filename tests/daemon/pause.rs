//! What `CLIENT PAUSE WRITE` holds back, and what it lets through.

use testkit::Endpoint;

use crate::harness::Daemon;
use crate::probes::{await_field, await_reply, field};

const PAUSE: &str = "CLIENT PAUSE 600000 WRITE";

#[test]
fn only_code_that_declares_no_writes_runs() {
    let daemon = Daemon::with_shards(2);
    let [mut client, mut writer] = [(); 2].map(|()| daemon.connect());
    let body = r##""#!lua flags=no-writes\nreturn 1""##;
    let function = "{function_name='one', callback=function() return 1 end, flags={'no-writes'}}";
    client.ask(&format!(r##"FUNCTION LOAD "#!lua name=reads\nredis.register_function{function}""##));
    let digest = client.query(&format!("SCRIPT LOAD {body}"));
    let digest = str::from_utf8(digest.as_bytes().unwrap()).unwrap();
    client.ask(PAUSE);
    for call in [&format!("EVAL {body} 0"), &format!("EVALSHA {digest} 0"), "FCALL one 0"] {
        assert_eq!(client.ask(call), ":1");
        assert_eq!(["MULTI", call, "EXEC"].map(|line| client.ask(line)), ["+OK", "+QUEUED", "[:1]"]);
    }

    writer.send("EVAL 'return 2' 0");
    await_field(&mut client, "blocked_clients", "1");
    client.ask("CLIENT UNPAUSE");
    assert_eq!(writer.receive().to_string(), ":2");
    assert_eq!(field(&mut client, "blocked_clients"), "0");
}

#[test]
fn an_expired_key_is_hidden_but_stays() {
    let daemon = Daemon::with_shards(2);
    let mut client = daemon.connect();
    for line in ["MULTI", "SET brief value PX 100", PAUSE, "EXEC"] {
        client.ask(line);
    }
    await_reply(&mut client, "EXISTS brief", ":0");
    assert_eq!(field(&mut client, "expired_keys"), "0");
    client.ask("CLIENT UNPAUSE");
    client.ask("GET brief");
    await_field(&mut client, "expired_keys", "1");
}
