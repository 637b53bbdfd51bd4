//! A small keyspace for unit tests.

use std::ops::Range;

use crate::{Db, Events, Policy, Router, Settings, Targets, Ttl, Value};

pub(crate) const SLICES: usize = 3;

/// Records effects, and the events of expiry and eviction.
pub(crate) fn db_with(maxmemory_policy: Policy) -> Db {
    let mut db = Db::standalone(Router::new(SLICES, 0), 1);
    let notify_keyspace_events = Events::EXPIRED | Events::EVICTED;
    db.set_settings(Settings { maxmemory_policy, notify_keyspace_events, ..Settings::default() });
    db.set_effect_targets(Targets::DISK);
    db
}

pub(crate) fn set_clock(db: &mut Db, now_ms: i64) {
    db.begin(0, now_ms * 1000);
}

pub(crate) fn key(index: usize) -> Vec<u8> {
    format!("k{index}").into_bytes()
}

/// Stores a string in each of these keys, and commits.
pub(crate) fn fill(db: &mut Db, indexes: Range<usize>, ttl: Ttl) {
    indexes.for_each(|index| db.store(&key(index), Value::string(b"v"), ttl));
    db.commit();
}
