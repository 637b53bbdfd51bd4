//! A server in process, on which nothing expires, that can be saved and loaded.

use std::path::{Path, PathBuf};

use commands::parse::{is, parse_database};
use commands::{Catalog, Handler};
use keyspace::{DATABASES, Record, Router, Settings};
use moonshard_storage::aof::{self, Source};
use moonshard_storage::rdb::{self, Version, Writer};
use moonshard_storage::{Loaded, Omissions};
use resp::{Reply, RespWriter};
use testkit::{Endpoint, Value};

pub struct Server {
    pub loaded: Loaded,
    catalog: Catalog<Handler<RespWriter>>,
}

impl Server {
    pub fn new() -> Self {
        Self::with(Settings::default())
    }

    pub fn with(settings: Settings) -> Self {
        let catalog = Catalog::new([commands::all(), rdb::commands::all()].concat());
        let mut loaded = Loaded::empty(Router::new(2, 0), settings);
        // Loading lifts the limit on strings, which random commands would then reach for.
        loaded.db.set_settings(Settings { proto_max_bulk_len: 1 << 20, ..settings });
        Self { loaded, catalog }
    }

    pub fn import(path: &Path) -> Result<(Self, Omissions), aof::Error> {
        let mut server = Self::new();
        let omissions = server.loaded.import(Source::open(path)?, |_| {})?;
        Ok((server, omissions))
    }

    pub fn import_bytes(bytes: &[u8]) -> Result<(Self, Omissions), aof::Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Self::import(file.path())
    }

    pub fn records(&mut self) -> Vec<(u8, Record)> {
        let db = &mut self.loaded.db;
        let of = |database| {
            db.within(database, |db| db.records().map(|one| (database, one.clone())).collect::<Vec<_>>())
        };
        (0..DATABASES as u8).flat_map(of).collect()
    }

    /// In order of key, so that the databases alternate.
    pub fn save(&mut self) -> Vec<u8> {
        let mut records = self.records();
        records.sort_by_key(|(_, record)| record.key().to_vec());
        let version = Version::needed_for(records.iter().map(|(_, record)| record));
        let mut writer = Writer::new(Vec::new(), version).unwrap();
        records.iter().for_each(|(database, record)| writer.record(*database, record).unwrap());
        writer.finish().unwrap()
    }

    #[track_caller]
    pub fn assert_holds(&mut self, expected: &mut Self) {
        testkit::dump(expected).compare(&testkit::dump(self), 0).unwrap_or_else(|fault| panic!("{fault}"));
    }
}

impl Endpoint for Server {
    fn call(&mut self, args: &[&[u8]]) -> Value {
        let (db, mut out) = (&mut self.loaded.db, RespWriter::default());
        out.allow(64 << 20);
        let outcome = match self.catalog.find(args) {
            Ok((_, command)) => (command.handler)(db, args, &mut out),
            Err(_) if is(args[0], "select") && args.len() == 2 => parse_database(args[1]).map(|index| {
                db.select(index);
                out.ok();
            }),
            Err(unmatched) => Err(unmatched.error(args)),
        };
        db.end_command(args);
        db.commit();
        outcome.unwrap_or_else(|error| out.error(error.into_text().as_bytes()));
        Value::read(&mut out.as_bytes()).unwrap()
    }
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/peers").join(name)
}

pub const PEERS: [&str; 3] = ["redis-6.2", "redis-8.8", "valkey-9.1"];
