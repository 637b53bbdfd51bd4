//! The ways in which commands of several families end: what becomes of the key, and the events that say so.

use keyspace::{Db, Events, Ttl, Value};

/// An event's class and name.
type Event = (Events, &'static str);

/// Follows the removal of elements. `is_gone` says that they were the last.
#[inline]
pub(crate) fn notify_removal(db: &Db, key: &[u8], (class, name): Event, is_gone: bool) {
    db.notify(class, name, key);
    if is_gone {
        db.notify(Events::GENERIC, "del", key);
    }
}

/// Replaces whatever the key holds. An empty result deletes it.
pub(crate) fn store_result(db: &mut Db, key: &[u8], result: Option<Value<'_>>, (class, name): Event) {
    match result {
        Some(value) => {
            db.store(key, value, Ttl::Clear);
            db.notify(class, name, key);
        }
        None if db.delete(key) => db.notify(Events::GENERIC, "del", key),
        None => {}
    }
}

/// For a command other than `DEL` that has deleted `key` and done nothing else to it.
pub fn announce_deletion(db: &mut Db, key: &[u8]) {
    db.notify(Events::GENERIC, "del", key);
    db.effect(&[b"DEL", key]);
}
