//! Damaged and hostile data gives an error or a sound value: never a panic, or a large allocation.

use std::fs;

use fastrand::Rng;
use keyspace::Settings;
use moonshard_storage::rdb::{self, Fault, Reader};
use testkit::Endpoint;

use crate::allocation::largest_in;
use crate::server::{PEERS, Server, fixture};

const MAX_ALLOCATION: usize = 256 << 10;

fn files() -> Vec<Vec<u8>> {
    let mut files = PEERS.map(|peer| fs::read(fixture(peer).join("dump.rdb")).unwrap()).to_vec();
    let (mut ours, _) = Server::import_bytes(&files[1]).unwrap();
    ours.query("SELECT 0");
    ours.query("DEL compressed");
    files.push(ours.save());
    files
}

fn read(bytes: &[u8]) -> Result<(), rdb::Error> {
    let mut reader = Reader::new(bytes, Settings::default())?;
    while reader.next_item()?.is_some() {}
    Ok(())
}

fn corrupt(bytes: &mut [u8], rng: &mut Rng) {
    for _ in 0..rng.usize(1..4) {
        let byte = &mut bytes[rng.usize(..bytes.len())];
        let changes = [
            *byte ^ 1 << rng.u8(..8),
            byte.wrapping_add(1),
            byte.wrapping_sub(1),
            rng.u8(..),
            0,
            0x80,
            0x81,
            0xc3,
            0xff,
        ];
        *byte = rng.choice(changes).unwrap();
    }
}

/// A file with these items, and no checksum.
fn file_of(items: &[u8]) -> Vec<u8> {
    [b"REDIS0014", items, b"\xff\0\0\0\0\0\0\0\0"].concat()
}

#[test]
fn every_truncation_is_noticed() {
    for file in files() {
        for len in 0..file.len() {
            assert!(matches!(read(&file[..len]), Err(rdb::Error { fault: Fault::Truncated, .. })), "{len}");
        }
    }
}

#[test]
fn every_corruption_of_a_file_is_noticed() {
    let mut rng = Rng::with_seed(1);
    for file in files() {
        for round in 0..1000 {
            let mut damaged = file.clone();
            corrupt(&mut damaged, &mut rng);
            let largest = largest_in(|| assert_eq!(read(&damaged).is_ok(), damaged == file, "round {round}"));
            assert!(largest < MAX_ALLOCATION, "round {round}: {largest}");
        }
    }
}

/// Each key's value as its server encoded it, with the version that a payload of it ends in.
fn bodies() -> Vec<(Vec<u8>, u8)> {
    let mut bodies = Vec::new();
    for file in files() {
        let mut reader = Reader::new(&file[..], Settings::default()).unwrap();
        let mut start = 0;
        while let Some(item) = reader.next_item().unwrap() {
            let name = if let rdb::Item::Key(key) = item {
                [&[key.name.len() as u8], key.name].concat()
            } else {
                vec![]
            };
            let item =
                &file[std::mem::replace(&mut start, reader.offset() as usize)..reader.offset() as usize];
            if let Some(at) = (1..item.len()).find(|&at| !name.is_empty() && item[at..].starts_with(&name)) {
                bodies.push((
                    [&item[at - 1..at], &item[at + name.len()..]].concat(),
                    if file[0] == b'V' { 80 } else { 14 },
                ));
            }
        }
    }
    bodies
}

#[test]
fn a_payload_with_a_valid_seal_is_refused_or_sound() {
    let (mut server, mut rng, mut accepted) = (Server::new(), Rng::with_seed(2), 0);
    for (body, version) in bodies() {
        let mut restores = |body: &[u8]| {
            let (payload, mut is_accepted) = ([body, &[version], &[0; 9]].concat(), false);
            let largest = largest_in(|| {
                is_accepted = !server.call(&[b"RESTORE", b"k", b"0", &payload, b"REPLACE"]).is_error()
            });
            assert!(largest < MAX_ALLOCATION, "{largest} for {}", payload.escape_ascii());
            if is_accepted {
                assert_eq!(testkit::dump(&mut server).key_count(), 1);
                read(&server.save()).unwrap();
            }
            is_accepted
        };
        assert!(restores(&body), "{}", body.escape_ascii());
        assert!((0..body.len()).all(|len| !restores(&body[..len])));
        for _ in 0..body.len().min(100) {
            let mut damaged = body.clone();
            corrupt(&mut damaged, &mut rng);
            accepted += usize::from(restores(&damaged));
        }
    }
    assert!(accepted > 100, "{accepted}");
}

#[test]
fn a_fault_names_its_cause_its_offset_and_its_key() {
    let faults: [(&[u8], &str); 11] = [
        (b"\x02\x01k\x02\x01a\x01a", "at offset 17, key \"k\": a member or field occurs twice"),
        (b"\x04\x01\n\x00", "at offset 13, key \"\\n\": a collection is empty"),
        (b"\x05\x01k\x01\x01a\0\0\0\0\0\0\xf8\x7f", "at offset 23, key \"k\": a score is not a number"),
        (b"\x03\x01k\x01\x01a\xfd", "at offset 16, key \"k\": a score is not a number"),
        (b"\x00\x01k\x80\x7f\xff\xff\xff", "at offset 26, key \"k\": the data ends too early"),
        (
            b"\x00\x01k\xc3\x02\x80\x7f\xff\xff\xff\x00a",
            "at offset 21, key \"k\": a compressed string is damaged",
        ),
        (
            b"\x07\x01k\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03",
            "at offset 21, key \"k\": the module type ReJSON-RL is not supported",
        ),
        (b"\x1c\x01k", "at offset 12, key \"k\": the array type is not supported"),
        (b"\x16\x01k", "at offset 12, key \"k\": the value has an unknown type"),
        (b"\xfe\x10\x00\x01k\x00", "at offset 14, key \"k\": a database above 15 is not supported"),
        (b"\x00\x01k\x00\x00\x01k\x00", "at offset 13: the key \"k\" occurs twice"),
    ];
    for (items, expected) in faults {
        let largest = largest_in(|| {
            let error = Server::import_bytes(&file_of(items)).err().expect(expected);
            assert_eq!(error.problem.to_string(), expected);
        });
        assert!(largest <= MAX_ALLOCATION, "{expected}: {largest}");
    }
    assert_eq!(read(b"REDIS0015").unwrap_err().to_string(), "at offset 0: RDB version 15 is not supported");
}

#[test]
fn rare_items_are_understood() {
    let module = b"\xf7\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x02\x02\x05\x01x\x03abcd\x04abcdefgh\x00";
    let items =
        [&module[..], b"\xf4\x05\x01\x00\xfd\x00\x00\x00\x70\x03\x01z\x02\x01a\x031.5\x01b\xff"].concat();
    let (mut server, omissions) = Server::import_bytes(&file_of(&items)).unwrap();
    assert_eq!(omissions.modules, ["ReJSON-RL"]);
    assert_eq!(server.ask("ZRANGE z 0 -1 WITHSCORES"), r#"["b", "-inf", "a", "1.5"]"#);
    assert_eq!(server.ask("EXPIRETIME z"), ":1879048192");
}
