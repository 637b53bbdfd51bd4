//! All of a server's data, in a form that depends on neither encodings nor the order of insertion.

use std::collections::BTreeMap;

use crate::value::Printable;
use crate::{Endpoint, Value};

const DATABASES: u8 = 16;
/// A consumer's clocks are left out: replicas keep their own.
const STREAM_FIELDS: [&str; 6] = [
    "length",
    "last-generated-id",
    "max-deleted-entry-id",
    "entries-added",
    "recorded-first-entry-id",
    "entries",
];
/// So is the lag, which each server works out from these in its own way.
const GROUP_FIELDS: [&str; 4] = ["name", "last-delivered-id", "entries-read", "pel-count"];

/// Contents by database and key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dump(BTreeMap<(u8, Vec<u8>), Contents>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Contents {
    /// The type's name, and then the data.
    values: Vec<Value>,
    /// The key's deadline, and then those of its fields or the times of its deliveries.
    times_ms: Vec<i64>,
}

/// Reads everything with ordinary commands, and leaves database 0 selected.
pub fn dump(endpoint: &mut impl Endpoint) -> Dump {
    let mut dump = Dump::default();
    for database in (0..DATABASES).rev() {
        read(endpoint, &[b"SELECT", database.to_string().as_bytes()]);
        for key in read(endpoint, &[b"KEYS", b"*"]).items() {
            let key = key.as_bytes().expect("a key is a string");
            dump.0.insert((database, key.to_vec()), Contents::read(endpoint, key));
        }
    }
    dump
}

impl Dump {
    pub fn key_count(&self) -> usize {
        self.0.len()
    }

    /// Describes the first key that differs. Times may be `tolerance_ms` apart.
    pub fn compare(&self, actual: &Self, tolerance_ms: u64) -> Result<(), String> {
        for name @ (database, key) in self.0.keys().chain(actual.0.keys()) {
            match [self, actual].map(|dump| dump.0.get(name)) {
                [Some(expected), Some(actual)] if expected.agrees_with(actual, tolerance_ms) => {}
                both => {
                    let [expected, actual] = both.map(|one| one.map_or("nothing".into(), Contents::describe));
                    let key = Printable(key);
                    return Err(format!(
                        "\"{key}\" in database {database}\n  want {expected}\n  got  {actual}"
                    ));
                }
            }
        }
        Ok(())
    }
}

impl Contents {
    fn read(endpoint: &mut impl Endpoint, key: &[u8]) -> Self {
        let kind = read(endpoint, &[b"TYPE", key]);
        let deadline = time_ms(&read(endpoint, &[b"PEXPIRETIME", key]));
        let mut contents = Self { values: vec![kind.clone()], times_ms: vec![deadline] };
        match kind.as_bytes().unwrap_or_default() {
            b"string" => contents.values.push(read(endpoint, &[b"GET", key])),
            b"list" => contents.values.push(read(endpoint, &[b"LRANGE", key, b"0", b"-1"])),
            b"zset" => contents.values.push(read(endpoint, &[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"])),
            b"set" => {
                let mut members = read(endpoint, &[b"SMEMBERS", key]);
                members.sort(1);
                contents.values.push(members);
            }
            b"hash" => contents.read_hash(endpoint, key),
            b"stream" => contents.read_stream(endpoint, key),
            _ => panic!("\"{}\" is listed, but its type is {kind}", Printable(key)),
        }
        contents
    }

    fn read_hash(&mut self, endpoint: &mut impl Endpoint, key: &[u8]) {
        let mut pairs = read(endpoint, &[b"HGETALL", key]);
        pairs.sort(2);
        let count = (pairs.items().len() / 2).to_string();
        let mut args = vec![b"HPEXPIRETIME", key, b"FIELDS", count.as_bytes()];
        args.extend(pairs.items().iter().step_by(2).filter_map(Value::as_bytes));
        self.times_ms.extend(read(endpoint, &args).items().iter().map(time_ms));
        self.values.push(pairs);
    }

    fn read_stream(&mut self, endpoint: &mut impl Endpoint, key: &[u8]) {
        let stream = read(endpoint, &[b"XINFO", b"STREAM", key, b"FULL", b"COUNT", b"0"]);
        self.values.extend(STREAM_FIELDS.map(|name| field(&stream, name).clone()));
        for group in field(&stream, "groups").items() {
            self.values.push(Value::Array(GROUP_FIELDS.map(|name| field(group, name).clone()).into()));
            self.add_pending(group, 2);
            for consumer in field(group, "consumers").items() {
                self.values.push(field(consumer, "name").clone());
                self.add_pending(consumer, 1);
            }
        }
    }

    fn add_pending(&mut self, owner: &Value, time_index: usize) {
        for pending in field(owner, "pending").items() {
            let mut parts = pending.items().to_vec();
            self.times_ms.push(time_ms(&parts.remove(time_index)));
            self.values.push(Value::Array(parts));
        }
    }

    fn agrees_with(&self, other: &Self, tolerance_ms: u64) -> bool {
        let mut times = self.times_ms.iter().zip(&other.times_ms);
        self.values == other.values && times.all(|(one, other)| one.abs_diff(*other) <= tolerance_ms)
    }

    fn describe(&self) -> String {
        format!("{:.2000} at {:?}", Value::Array(self.values.clone()).to_string(), self.times_ms)
    }
}

fn read(endpoint: &mut impl Endpoint, args: &[&[u8]]) -> Value {
    let reply = endpoint.call(args);
    assert!(!reply.is_error(), "a dump needs {}: {reply}", Printable(&args.join(&b' ')));
    reply
}

fn field<'a>(map: &'a Value, name: &str) -> &'a Value {
    map.field(name).unwrap_or_else(|| panic!("no {name} in {map}"))
}

fn time_ms(reply: &Value) -> i64 {
    reply.as_integer().unwrap_or_else(|| panic!("{reply} is not a time"))
}
