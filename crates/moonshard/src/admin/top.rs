//! `TOP`: in one reply, the running totals that `moonshard top` turns into rates. It needs no slice.

use std::cmp::Reverse;
use std::time::Duration;

use shards::{Counter, Engine, Moment, Quota, Tenant};

use super::prelude::*;

const SCRIPTS_PER_TENANT: usize = 32;
/// Scripts that have run within this time are listed before the others.
const RECENT: Duration = Duration::from_secs(10);

pub(super) fn commands() -> Vec<Row> {
    vec![Command::new("top", Exactly(1), RANDOM | DANGEROUS, Keys::None, Action::wire(top))]
}

/// Starts a map, and leaves `lists` more fields to the caller.
fn write_record(texts: &[(&str, &str)], numbers: &[(&str, u64)], lists: usize, out: &mut RespWriter) {
    out.map(texts.len() + numbers.len() + lists);
    texts.iter().flat_map(|&(name, text)| [name, text]).for_each(|text| out.text(text));
    for &(name, number) in numbers {
        out.text(name);
        out.integer(number as i64);
    }
}

fn start_list(name: &str, len: usize, out: &mut RespWriter) {
    out.text(name);
    out.array(len);
}

fn top(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.publish_figures();
    let (engine, is_operator, now) = (context.engine(), context.caller.is_operator(), Moment::now());
    let tenants = if is_operator { engine.tenants() } else { vec![context.tenant().clone()] };
    write_record(&[("version", crate::VERSION)], &[("time_us", now.unix_us() as u64)], 2, out);
    start_list("shards", engine.shards(), out);
    for index in 0..engine.shards() {
        let figures = engine.shard_figures(index);
        let numbers = [
            ("shard", index as u64),
            ("queued", tenants.iter().map(|tenant| tenant.queued_jobs(index) as u64).sum()),
            ("busy_us", figures.busy.as_micros() as u64),
            ("borrowed", figures.borrowed),
            ("forwarded", figures.forwarded),
            ("lua_memory", figures.spare_lua_bytes as u64),
        ];
        // The rest would tell a tenant of its neighbours.
        write_record(&[], if is_operator { &numbers } else { &numbers[..2] }, 0, out);
        context.pace(tenants.len());
    }
    start_list("tenants", tenants.len(), out);
    for tenant in &tenants {
        write_tenant(tenant, out);
        write_running(tenant, out);
        context.pace(256 + 16 * write_scripts(engine, tenant, now, out));
    }
    Ok(())
}

fn write_tenant(tenant: &Tenant, out: &mut RespWriter) {
    let totals = tenant.totals();
    let numbers = [
        ("requests", totals[Counter::Requests]),
        ("errors", totals.errors.values().sum()),
        ("refusals", Quota::ALL.iter().map(|&(quota, _)| totals.refusals(quota)).sum()),
        ("cpu_us", totals[Counter::BusyNanos] / 1000),
        ("memory", tenant.memory_bytes() as u64),
        ("maxmemory", tenant.settings().maxmemory as u64),
        ("keys", tenant.key_count() as u64),
        ("connections", tenant.client_count() as u64),
    ];
    write_record(&[("tenant", tenant.name())], &numbers, 3, out);
    start_list("latency", totals.latency.counts.len(), out);
    totals.latency.counts.into_iter().for_each(|count| out.integer(count as i64));
}

fn write_running(tenant: &Tenant, out: &mut RespWriter) {
    let runs = tenant.running_scripts();
    start_list("running", runs.len(), out);
    for run in runs {
        let digest = run.digest.map(|digest| digest.to_string()).unwrap_or_default();
        let shards = run.slices.iter().map(|index| index.to_string()).collect::<Vec<_>>().join(",");
        let texts = [("run", &*run.id), ("digest", &digest), ("name", &run.name), ("shards", &shards)];
        let numbers = [
            ("client", run.client),
            ("age_us", run.age.as_micros() as u64),
            ("memory", run.memory_bytes as u64),
        ];
        write_record(&texts, &numbers, 0, out);
    }
}

/// Returns how many it has looked at.
fn write_scripts(engine: &Engine, tenant: &Tenant, now: Moment, out: &mut RespWriter) -> usize {
    let mut scripts = engine.script_figures(tenant);
    let count = scripts.len();
    if count > SCRIPTS_PER_TENANT {
        scripts.select_nth_unstable_by_key(SCRIPTS_PER_TENANT, |script| {
            Reverse((now - script.last_used() < RECENT, script.usage.total_nanos))
        });
        scripts.truncate(SCRIPTS_PER_TENANT);
    }
    start_list("scripts", scripts.len(), out);
    for script in scripts {
        let usage = script.usage;
        let numbers = [
            ("calls", usage.calls),
            ("errors", usage.errors),
            ("kills", usage.kills),
            ("reruns", usage.reruns),
            ("total_us", usage.total_nanos / 1000),
            ("worst_us", usage.worst_nanos / 1000),
        ];
        write_record(&[("digest", &script.digest.to_string()), ("name", &script.name)], &numbers, 0, out);
    }
    count
}
