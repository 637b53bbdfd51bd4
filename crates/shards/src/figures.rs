//! What may be known of shards and scripts from any thread, without a slice and without a shard's help.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use keyspace::SliceSet;
use scripting::{Digest, UsageTotals};
use tokio::runtime::RuntimeMetrics;

use crate::clock::Moment;
use crate::engine::Engine;
use crate::histogram::{Buckets, Histogram, bump};
use crate::scripts::Run;
use crate::session::Caller;
use crate::tenant::Tenant;

/// One shard thread's own counts, over all tenants.
#[derive(Default)]
pub(crate) struct Meters {
    borrowed: AtomicU64,
    forwarded: AtomicU64,
    inbox_waits: Buckets,
    /// Brought up to date by housekeeping.
    pub(crate) spare_lua_bytes: AtomicUsize,
    pub(crate) runtime: OnceLock<RuntimeMetrics>,
}

impl Meters {
    /// Counts a stretch of one connection's requests, which has run from `started` to `now`.
    #[inline]
    pub(crate) fn count_requests(&self, caller: &mut Caller, requests: u64, started: Moment, now: Moment) {
        let Some(queued_at) = &mut caller.queued_at else { return bump(&self.borrowed, requests) };
        bump(&self.forwarded, requests);
        self.inbox_waits.count(started.nanos_since(*queued_at));
        // It may go on to another inbox.
        *queued_at = now;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ShardFigures {
    /// The time in which the thread has not waited for work.
    pub busy: Duration,
    /// Requests that ran where they were read.
    pub borrowed: u64,
    /// Requests that came through its inbox.
    pub forwarded: u64,
    pub inbox_waits: Histogram,
    /// The heaps of the Lua states that are between runs.
    pub spare_lua_bytes: usize,
}

/// A script or function, and what it has cost.
#[derive(Clone, Debug)]
pub struct ScriptFigures {
    /// For a function, that of its library.
    pub digest: Digest,
    /// Empty for a script that has none.
    pub name: Arc<str>,
    pub is_function: bool,
    pub usage: UsageTotals,
}

impl ScriptFigures {
    /// When it last ran or, if it never has, was loaded.
    pub fn last_used(&self) -> Moment {
        Moment { nanos: self.usage.last_used_nanos }
    }
}

/// A script or function that has outlasted a time slice.
#[derive(Clone, Debug)]
pub struct RunningScript {
    /// Names this one run to `SCRIPT KILL RUN`.
    pub id: String,
    /// `None` while code is only being loaded.
    pub digest: Option<Digest>,
    pub name: Arc<str>,
    pub is_function: bool,
    pub client: u64,
    pub thread: usize,
    pub slices: SliceSet,
    pub age: Duration,
    pub memory_bytes: usize,
}

impl Engine {
    pub fn shard_figures(&self, index: usize) -> ShardFigures {
        let meters = &self.post(index).meters;
        let mut inbox_waits = Histogram::default();
        inbox_waits.include(&meters.inbox_waits);
        ShardFigures {
            busy: meters
                .runtime
                .get()
                .map_or(Duration::ZERO, |runtime| runtime.worker_total_busy_duration(0)),
            borrowed: meters.borrowed.load(Relaxed),
            forwarded: meters.forwarded.load(Relaxed),
            inbox_waits,
            spare_lua_bytes: meters.spare_lua_bytes.load(Relaxed),
        }
    }

    /// Empty if the script has none, or is not in the registry.
    pub(crate) fn script_name(&self, tenant: &Tenant, digest: Digest) -> Arc<str> {
        self.script_of(tenant, digest).map(|entry| entry.name()).unwrap_or_default()
    }

    /// All of a tenant's scripts and functions.
    pub fn script_figures(&self, tenant: &Tenant) -> Vec<ScriptFigures> {
        let scripts = self.scripts_of(tenant).into_iter().map(|entry| ScriptFigures {
            digest: entry.script.digest(),
            name: entry.name(),
            is_function: false,
            usage: entry.usage.totals(),
        });
        let loaded = tenant.functions();
        let functions = loaded.libraries().flat_map(|loaded| {
            loaded.library.functions().iter().zip(&loaded.usage).map(|(function, usage)| ScriptFigures {
                digest: loaded.library.digest(),
                name: function.name.as_str().into(),
                is_function: true,
                usage: usage.totals(),
            })
        });
        scripts.chain(functions).collect()
    }
}

impl Tenant {
    /// Oldest first.
    pub fn running_scripts(&self) -> Vec<RunningScript> {
        let describe = |run: &Arc<Run>| {
            let progress = run.progress();
            RunningScript {
                id: run.id(),
                digest: run.digest,
                name: run.name.clone(),
                is_function: run.is_function,
                client: run.client,
                thread: run.thread,
                slices: progress.slices,
                age: Moment::now() - run.started,
                memory_bytes: progress.memory_bytes,
            }
        };
        self.runs.list().iter().map(describe).collect()
    }

    /// How many of its jobs wait in a shard's inbox.
    pub fn queued_jobs(&self, shard: usize) -> usize {
        self.slices[shard].lock.queued_jobs()
    }

    /// In all databases.
    pub fn key_count(&self) -> usize {
        (0..keyspace::DATABASES).map(|database| self.database_size(database).keys).sum()
    }
}
