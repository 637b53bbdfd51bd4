//! The PROXY protocol.

use std::net::Shutdown;

use testkit::Endpoint;

use crate::harness::Daemon;
use crate::probes::*;

const V1: &[u8] = b"PROXY TCP4 192.0.2.7 192.0.2.1 4242 6379\r\n";
const V2_ENDS: &[u8] = &[192, 0, 2, 7, 192, 0, 2, 1, 0x10, 0x92, 0x18, 0xeb];

fn v2(command: u8, family: u8, rest: &[u8]) -> Vec<u8> {
    [b"\r\n\r\n\0\r\nQUIT\n", &[command, family][..], &(rest.len() as u16).to_be_bytes(), rest].concat()
}

fn behind_proxy(flags: &[&str]) -> Daemon {
    Daemon::start(&[&["--proxy-protocol-from", "2001:db8::1 127.0.0.0/8"], flags].concat())
}

#[test]
fn a_header_names_the_client_whether_it_comes_whole_or_in_pieces() {
    let daemon = behind_proxy(&[]);
    let extension = [&[0x04, 0x03, 0xe8][..], &[0; 1000]].concat();
    let headers = [
        (V1.to_vec(), "192.0.2.7:4242 "),
        (b"PROXY TCP6 2001:db8::7 2001:db8::1 1 2\r\n".to_vec(), "[2001:db8::7]:1 "),
        (b"PROXY UNKNOWN\r\n".to_vec(), "127.0.0.1:"),
        (v2(0x21, 0x11, V2_ENDS), "192.0.2.7:4242 "),
        (v2(0x21, 0x11, &[V2_ENDS, &extension].concat()), "192.0.2.7:4242 "),
        (v2(0x21, 0x21, &[1; 36]), "[101:101:101:101:101:101:101:101]:257 "),
        (v2(0x20, 0x11, V2_ENDS), "127.0.0.1:"),
        (v2(0x20, 0x00, &[]), "127.0.0.1:"),
    ];
    for (header, address) in headers {
        for piece_bytes in [1, usize::MAX] {
            let mut client = daemon.connect();
            [&header, &b"CLIENT INFO\r\n"[..]]
                .concat()
                .chunks(piece_bytes)
                .for_each(|piece| client.send_raw(piece));
            assert_has(&text(&client.receive()), &format!(" addr={address}"));
        }
    }
}

#[test]
fn a_listed_address_must_send_a_sound_header() {
    let daemon = behind_proxy(&["--loglevel", "verbose"]);
    let openings = [
        b"PING\r\n".to_vec(),
        b"PROXY TCP4 192.0.2.7\r\nPING\r\n".to_vec(),
        b"PROXY TCP4 192.0.2.7 192.0.2.1 99999 1\r\nPING\r\n".to_vec(),
        "PROXY UNKNOWN\r\u{e9}\r\nPING\r\n".into(),
        format!("PROXY UNKNOWN {:200}\r\nPING\r\n", "").into(),
        V1[..20].to_vec(),
        v2(0x31, 0x11, V2_ENDS),
        v2(0x21, 0x21, V2_ENDS),
        v2(0x21, 0x11, V2_ENDS)[..20].to_vec(),
    ];
    for opening in openings {
        let mut client = daemon.connect();
        client.send_raw(&opening);
        _ = client.stream().shutdown(Shutdown::Write);
        assert!(client.is_closed(), "{}", opening.escape_ascii());
    }
    daemon.wait_for_log("the address is in proxy-protocol-from");
    let mut operator = daemon.connect();
    operator.send_raw(V1);
    operator.check("CONFIG SET login-timeout 50", "+OK");
    assert!(daemon.connect().is_closed());
}

#[test]
fn other_addresses_cannot_claim_to_be_somebody_else() {
    for listed in ["", "192.0.2.0/24"] {
        let daemon = Daemon::start(&["--proxy-protocol-from", listed]);
        let mut client = daemon.connect();
        client.send_raw(V1);
        assert_has(&client.receive().to_string(), "-ERR unknown command 'PROXY'");
        assert_has(&client.ask("CLIENT INFO"), " addr=127.0.0.1:");
    }
}

#[test]
fn a_failed_login_is_put_down_to_the_real_client() {
    let daemon = behind_proxy(&["--requirepass", "sesame"]);
    let mut client = daemon.connect();
    client.send_raw(V1);
    assert_has(&client.ask("AUTH wrong"), "-WRONGPASS");
    client.check("AUTH sesame", "+OK");
    assert_has(&client.ask("ACL LOG"), " addr=192.0.2.7:4242 ");
}
