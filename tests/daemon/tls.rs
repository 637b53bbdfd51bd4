//! TLS for clients: certificates, reloading, and handshakes that go wrong.

use std::io::{Read, Write};

use nix::sys::signal::Signal;
use testkit::{Client, Endpoint, Value};

use crate::certificates::Authority;
use crate::harness::wait_for;
use crate::lifecycle::refusal;
use crate::probes::*;

#[test]
fn client_certificates_are_required_optional_or_ignored() {
    let (ours, foreign) = (Authority::new(), Authority::new());
    let (daemon, port) = ours.daemon(&[]);
    let served = || [Some(&ours), None, Some(&foreign)].map(|signer| ours.connect(port, signer).is_served());
    assert_eq!(served(), [true, false, false]);
    daemon.connect().check("CONFIG SET tls-auth-clients optional", "+OK");
    assert_eq!(served(), [true, true, false]);
    daemon.connect().check("CONFIG SET tls-auth-clients no", "+OK");
    assert_eq!(served(), [true; 3]);
}

#[test]
fn the_key_exchange_is_post_quantum() {
    let authority = Authority::new();
    let (_daemon, port) = authority.daemon(&["--shards", "1"]);
    let mut client = authority.connect(port, Some(&authority));
    assert!(client.is_served());
    let group = client.0.get_ref().conn.negotiated_key_exchange_group().unwrap();
    assert_eq!(group.name(), rustls::NamedGroup::X25519MLKEM768);
}

#[test]
fn replies_far_larger_than_the_socket_arrive_whole_and_end_in_order() {
    let authority = Authority::new();
    let (_daemon, port) = authority.daemon(&["--shards", "3"]);
    let (mut client, value) = (authority.connect(port, Some(&authority)), vec![b'v'; 300_000]);
    client.call(&[b"SET", b"big", &value]);
    client.0.get_mut().write_all(("GET big\r\n".repeat(40) + "QUIT\r\n").as_bytes()).unwrap();
    for _ in 0..40 {
        assert!(Value::read(&mut client.0).unwrap().as_bytes() == Some(&value));
    }
    // Without TLS's closing message, this would be an error.
    assert_eq!(std::io::read_to_string(client.0).unwrap(), "+OK\r\n");
}

#[test]
fn connections_keep_their_session_as_they_move_between_threads() {
    let authority = Authority::new();
    let (daemon, port) = authority.daemon(&["--shards", "3"]);
    let mut clients = [(); 6].map(|()| authority.connect(port, Some(&authority)));
    let mut count_up = |expected| {
        for (number, client) in clients.iter_mut().enumerate() {
            assert_eq!(client.ask(&format!("HINCRBY {} {number} 1", key_on(1, 3))), expected);
        }
    };
    count_up(":1");
    // A long script spreads the connections, which begin on one thread, over more.
    let _runaway = spinning_on(&daemon, &key_on(0, 3));
    count_up(":2");
    count_up(":3");
}

#[test]
fn certificates_change_without_a_restart_and_old_connections_go_on() {
    let (first, second, third) = (Authority::new(), Authority::new(), Authority::new());
    let (daemon, port) = first.daemon(&[]);
    let is_trusted_by = |authority: &Authority| authority.connect(port, Some(authority)).is_served();
    let (mut old, mut operator) = (first.connect(port, Some(&first)), daemon.connect());
    assert!(old.is_served());

    let half = format!("CONFIG SET tls-key-file {}", second.path("tls-key-file"));
    assert_has(&operator.ask(&half), "cannot be used with tls-cert-file");
    assert_has(&operator.ask("CONFIG GET tls-key-file"), &first.path("tls-key-file"));
    assert!(is_trusted_by(&first));

    let files = second.files().map(|(setting, path)| format!("{setting} {path}")).join(" ");
    operator.check(&format!("CONFIG SET {files}"), "+OK");
    assert_eq!([&first, &second].map(is_trusted_by), [false, true]);

    std::fs::write(second.path("tls-cert-file"), "half written").unwrap();
    daemon.signal(Signal::SIGHUP);
    daemon.wait_for_log("holds no certificate");
    operator.check("CONFIG SET tcp-keepalive 60", "+OK");
    assert!(is_trusted_by(&second));

    for (setting, path) in third.files() {
        std::fs::copy(path, second.path(setting)).unwrap();
    }
    daemon.signal(Signal::SIGHUP);
    wait_for("the new certificate", || is_trusted_by(&third).then_some(()));
    assert!(old.is_served());
}

#[test]
fn handshakes_that_stall_or_are_not_tls_are_closed() {
    let authority = Authority::new();
    let (daemon, port) = authority.daemon(&["--shards", "1"]);
    let mut stalled = Client::connect(port);
    stalled.send_raw(b"\x16\x03\x01");
    assert!(authority.connect(port, Some(&authority)).is_served());

    let (mut plain, mut answer) = (Client::connect(port), Vec::new());
    plain.send("SET k v");
    _ = plain.stream().read_to_end(&mut answer);
    assert_eq!(answer.first(), Some(&0x15), "a TLS alert");
    daemon.connect().check("EXISTS k", ":0");

    daemon.connect().check("CONFIG SET login-timeout 50", "+OK");
    assert!(Client::connect(port).is_closed());
}

#[test]
fn tls_only_leaves_no_plain_port() {
    let authority = Authority::new();
    let (daemon, _) = authority.daemon(&["--tls-only", "yes"]);
    let mut operator = authority.connect(daemon.port, Some(&authority));
    assert_eq!(operator.ask("TENANT CREATE acme port 0"), "+OK");
    let mut daemon = daemon;
    for port in [daemon.port, daemon.logged_port("tenant acme has port ")] {
        assert!(authority.connect(port, Some(&authority)).is_served());
        let mut plain = Client::connect(port);
        plain.send("PING");
        assert!(plain.try_receive().is_err());
    }
}

#[test]
fn a_proxy_header_comes_before_the_handshake() {
    let authority = Authority::new();
    let (_daemon, port) = authority.daemon(&["--proxy-protocol-from", "127.0.0.1"]);
    let mut client = authority.connect(port, Some(&authority));
    let stream = client.0.get_mut();
    let mut opening = b"PROXY TCP4 192.0.2.7 192.0.2.1 4242 6379\r\n".to_vec();
    stream.conn.write_tls(&mut opening).unwrap();
    stream.sock.write_all(&opening).unwrap();
    assert_has(&client.ask("CLIENT INFO"), " addr=192.0.2.7:4242 ");
}

#[test]
fn a_missing_or_wrong_file_is_named_at_the_start() {
    let authority = Authority::new();
    let [(_, certificate), (_, key), _] = authority.files();
    let with = |certificate, key| {
        refusal(&["--tls-port", "0", "--tls-cert-file", certificate, "--tls-key-file", key])
    };
    assert_has(&refusal(&["--tls-port", "0"]), "tls-cert-file: it must be set");
    assert_has(&with("missing.pem", &key), "tls-cert-file: missing.pem: No such file");
    assert_has(&with("/dev/null", &key), "not a regular file");
    assert_has(&with(&certificate, &certificate), "no unencrypted private key");
    assert_has(&with(&certificate, &key), "tls-ca-cert-file: it must be set unless tls-auth-clients is no");
}
