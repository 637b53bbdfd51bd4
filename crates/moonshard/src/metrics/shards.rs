//! The series by shard.

use std::time::Duration;

use shards::{Engine, RunningScript, Tenant};

use super::page::Page;

/// What the tenants have waiting and running on one shard.
#[derive(Clone, Copy, Default)]
struct Load {
    queued_jobs: usize,
    lua_bytes: usize,
    oldest_run: Duration,
}

pub(super) struct Loads(Vec<Load>);

impl Loads {
    pub(super) fn new(engine: &Engine) -> Self {
        Self(vec![Load::default(); engine.shards()])
    }

    pub(super) fn include(&mut self, tenant: &Tenant, runs: &[RunningScript]) {
        for (index, load) in self.0.iter_mut().enumerate() {
            load.queued_jobs += tenant.queued_jobs(index);
        }
        for run in runs {
            self.0[run.thread].lua_bytes += run.memory_bytes;
            run.slices
                .iter()
                .for_each(|index| self.0[index].oldest_run = self.0[index].oldest_run.max(run.age));
        }
    }

    #[rustfmt::skip]
    pub(super) fn write(&self, page: &mut Page, engine: &Engine) {
        for (index, load) in self.0.iter().enumerate() {
            let (figures, mut series) = (engine.shard_figures(index), page.labelled(&[("shard", &index.to_string())]));
            let paths = [("borrowed", figures.borrowed), ("forwarded", figures.forwarded)];
            series.counter("moonshard_shard_busy_seconds_total", figures.busy.as_secs_f64(), "Time in which the thread was not waiting for work.");
            series.counters(("moonshard_shard_requests_total", "path"), paths, "Requests that the thread ran on borrowed slices, or that were forwarded to its inbox.");
            series.gauge("moonshard_shard_inbox_depth", load.queued_jobs, "Connections and housekeeping jobs that wait in the inbox.");
            series.histogram("moonshard_shard_inbox_wait_seconds", &figures.inbox_waits, "From when a connection was forwarded until its requests began to run.");
            series.gauge("moonshard_shard_lua_memory_bytes", figures.spare_lua_bytes + load.lua_bytes, "The thread's Lua states, spare and running.");
            series.gauge("moonshard_shard_running_script_age_seconds", load.oldest_run.as_secs_f64(), "The age of the oldest script that holds a slice of the shard, or 0.");
        }
    }
}
