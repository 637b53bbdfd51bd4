//! Whatever random commands leave behind comes back the same from a file and from payloads.

use std::io::{self, BufReader, Write};

use keyspace::Settings;
use moonshard_storage::rdb::{Item, Reader, Version, Writer};
use testkit::{Endpoint, Templates};

use crate::allocation::largest_in;
use crate::server::Server;

fn tiny() -> Settings {
    Settings {
        hash_max_listpack_entries: 2,
        list_max_listpack_size: 2,
        set_max_intset_entries: 2,
        set_max_listpack_entries: 2,
        zset_max_listpack_entries: 2,
        stream_node_max_entries: 2,
        ..Settings::default()
    }
}

fn assert_comes_back(server: &mut Server) {
    Server::import_bytes(&server.save()).unwrap().0.assert_holds(server);
    let mut copy = Server::with(tiny());
    for (database, record) in server.records() {
        server.loaded.db.select(database);
        copy.loaded.db.select(database);
        let (payload, deadline) =
            (server.call(&[b"DUMP", record.key()]), record.deadline().unwrap_or(0).to_string());
        let reply = copy.call(&[
            b"RESTORE",
            record.key(),
            deadline.as_bytes(),
            payload.as_bytes().unwrap(),
            b"ABSTTL",
        ]);
        assert_eq!(reply.to_string(), "+OK");
    }
    copy.assert_holds(server);
}

#[test]
fn random_data() {
    for (name, templates) in Templates::all() {
        for (seed, settings) in [(1, Settings::default()), (2, tiny())] {
            println!("{name}, seed {seed}");
            let (mut server, mut samples) = (Server::with(settings), templates.samples(seed));
            for _ in 0..8 {
                for sample in samples.by_ref().take(100) {
                    // Unlike a replay, a live server stores no deadline that has passed.
                    server.loaded.db.begin(server.loaded.db.database(), 1_800_000_000_000_000);
                    server.call_words(&sample.words);
                }
                server.loaded.db.suspend_expiry();
                assert_comes_back(&mut server);
            }
        }
    }
}

#[test]
fn long_elements_and_many_of_them() {
    let mut server = Server::new();
    let long = [63, 64, 4096, 16_378, 16_383, 16_384, 70_000].map(|len| "x".repeat(len));
    for text in (0..700).map(|index| (index * 97 - 900).to_string()).chain(long) {
        for command in ["SET _ _", "RPUSH l _", "SADD s _", "ZADD z 0.1 _", "HSET h _ _", "XADD x 1-* f _"] {
            assert!(!server.query(&command.replace('_', &text)).is_error());
        }
    }
    assert_comes_back(&mut server);
}

#[test]
fn a_huge_value_is_written_in_little_memory() {
    let mut server = Server::new();
    server.query("SETRANGE string 1000000 x");
    for command in ["RPUSH list", "XADD stream 1-* f"] {
        (0..100).for_each(|_| _ = server.query(&format!("{command} {}", "x".repeat(10_000))));
    }
    let records = server.records();
    let largest = largest_in(|| {
        let mut writer = Writer::new(io::sink(), Version::V11).unwrap();
        records.iter().for_each(|(_, record)| writer.record(0, record).unwrap());
    });
    assert!(records.len() == 3 && largest <= 128 << 10, "{largest}");
}

#[test]
fn only_a_field_with_a_deadline_needs_version_12() {
    let mut server = Server::new();
    server.query("HSETEX h PXAT 4000000000000 FIELDS 1 a 1");
    assert!(server.save().starts_with(b"REDIS0012"));
    assert!(Writer::new(io::sink(), Version::V11).unwrap().record(0, &server.records()[0].1).is_err());
    server.query("HPERSIST h FIELDS 1 a");
    assert!(server.save().starts_with(b"REDIS0011"));
}

#[test]
fn reading_stops_at_the_end_whatever_the_buffer() {
    let mut writer = Writer::new(Vec::new(), Version::V11).unwrap();
    writer.aux("name", b"12").unwrap();
    writer.script(b"return 1").unwrap();
    writer.library(b"#!lua name=l").unwrap();
    let mut bytes = writer.finish().unwrap();
    bytes.write_all(b"*1\r\n").unwrap();
    for capacity in 1..=bytes.len() {
        let mut source = BufReader::with_capacity(capacity, &bytes[..]);
        let mut reader = Reader::new(&mut source, Settings::default()).unwrap();
        assert!(matches!(reader.next_item(), Ok(Some(Item::Aux { name: b"name", value: b"12" }))));
        assert!(matches!(reader.next_item(), Ok(Some(Item::Script(b"return 1")))));
        assert!(matches!(reader.next_item(), Ok(Some(Item::Library(b"#!lua name=l")))));
        assert!(matches!(reader.next_item(), Ok(None)));
        assert_eq!(io::read_to_string(source).unwrap(), "*1\r\n");
    }
}
