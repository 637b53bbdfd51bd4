//! `WATCH` and `UNWATCH`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ahash::AHashSet;
use commands::Arity::{AtLeast, Exactly};
use commands::flags::*;
use commands::{Command, Keys};
use keyspace::{Db, Record, SliceSet};
use resp::{Reply, RespWriter};

use crate::executor::{Context, Outcome};
use crate::table::{Action, Row};
use crate::tenant::Tenant;

/// Bounds the keys that one connection watches.
const MAX_BYTES: usize = 1 << 30;
/// A key's entries here and in its slice's interest, besides the two copies of its name.
const KEY_OVERHEAD_BYTES: usize = 256;

pub(crate) fn commands() -> Vec<Row> {
    vec![
        Command::new("watch", AtLeast(2), FAST | IMMEDIATE, Keys::From(1), Action::wire(watch)),
        Command::new("unwatch", Exactly(1), FAST, Keys::None, Action::wire(unwatch)),
    ]
}

/// The keys that a connection watches.
#[derive(Default)]
pub(crate) struct Watch {
    client: u64,
    keys: AHashSet<(u8, Box<[u8]>)>,
    bytes: usize,
    pub(crate) slices: SliceSet,
    is_broken: Arc<AtomicBool>,
    /// When the first of them expires, which breaks the watch whether or not it has been removed by then.
    deadline: Option<i64>,
}

impl Watch {
    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.bytes
    }

    /// Its slices must be held.
    pub(crate) fn is_broken(&self, db: &Db) -> bool {
        self.is_broken.load(Relaxed) || db.is_expired(self.deadline)
    }

    /// Calls `pace` for each key.
    pub(crate) fn clear(&mut self, tenant: &Tenant, pace: impl Fn()) {
        if !self.keys.is_empty() {
            let old = std::mem::take(self);
            for (database, key) in old.keys {
                tenant.slices[tenant.router.slice_of(&key)]
                    .interest
                    .remove_watcher(database, &key, old.client);
                pace();
            }
        }
    }
}

fn watch(Context { executor, caller }: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    if caller.transaction.is_some() {
        return Err("ERR WATCH inside MULTI is not allowed".into());
    }
    let (keys, router, watch) = (&args[1..], executor.db.router(), &mut caller.watch);
    if watch.bytes > MAX_BYTES {
        return Err("ERR the watched keys take more than 1 GB".into());
    }
    let slices = executor.slices_of(keys);
    executor.hold(slices)?;
    let deadline = keys.iter().filter_map(|key| executor.db.peek(key).and_then(Record::deadline)).min();
    // Keys that have expired already go now, or their removal would look like a change.
    executor.db.end_command(args);
    executor.hold_for_waiters()?;
    executor.commit();
    (watch.client, watch.slices) = (caller.client.id, watch.slices | slices);
    watch.deadline = watch.deadline.into_iter().chain(deadline).min();
    for key in keys {
        if watch.keys.insert((caller.database, (*key).into())) {
            watch.bytes += 2 * key.len() + KEY_OVERHEAD_BYTES;
            let interest = &caller.tenant.slices[router.slice_of(key)].interest;
            interest.add_watcher(caller.database, key, watch.client, watch.is_broken.clone());
        }
        executor.db.pace(8);
    }
    out.ok();
    Ok(())
}

fn unwatch(Context { executor, caller }: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    caller.watch.clear(&caller.tenant, || executor.db.pace(8));
    out.ok();
    Ok(())
}
