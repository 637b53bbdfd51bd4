//! The series by tenant. Every tenant has the same ones, whatever its clients send.

use replication::{LinkState, Phase, Status};
use shards::{Counter, ERROR_KINDS, Moment, Quota, Tenant, Totals};

use super::page::{Page, Series, seconds};
use crate::persistence::Store;
use crate::server::Server;

#[rustfmt::skip]
const COUNTERS: [(&str, Counter, &str); 9] = [
    ("moonshard_requests_total", Counter::Requests, "Requests answered."),
    ("moonshard_killed_scripts_total", Counter::ScriptKills, "Runs of any script that were stopped by request or by a limit."),
    ("moonshard_keyspace_hits_total", Counter::KeyHits, "Reads that found their key."),
    ("moonshard_keyspace_misses_total", Counter::KeyMisses, "Reads that did not find their key."),
    ("moonshard_expired_keys_total", Counter::ExpiredKeys, "Keys removed at their deadline."),
    ("moonshard_evicted_keys_total", Counter::EvictedKeys, "Keys removed for maxmemory."),
    ("moonshard_accepted_connections_total", Counter::Connections, "Connections that have joined the tenant."),
    ("moonshard_received_bytes_total", Counter::BytesRead, "Bytes read from clients."),
    ("moonshard_sent_bytes_total", Counter::BytesWritten, "Bytes written to clients."),
];

pub(super) fn write(page: &mut Page, server: &Server, tenant: &Tenant, totals: &Totals) {
    let mut series = page.labelled(&[("tenant", tenant.name())]);
    write_traffic(&mut series, totals);
    write_state(&mut series, tenant);
    if let Some(store) = server.persistence.store(tenant) {
        write_storage(&mut series, &store);
    }
    if let Some(replicator) = server.replication.of(tenant) {
        write_replication(&mut series, &replicator.status());
    }
}

#[rustfmt::skip]
fn write_traffic(series: &mut Series<'_>, totals: &Totals) {
    COUNTERS.into_iter().for_each(|(name, counter, help)| series.counter(name, totals[counter], help));
    let known = ERROR_KINDS.map(|kind| (kind, totals.errors.get(kind).copied().unwrap_or(0)));
    let others = totals.errors.values().sum::<u64>() - known.iter().map(|(_, count)| count).sum::<u64>();
    let refusals = Quota::ALL.map(|(quota, name)| (name, totals.refusals(quota)));
    series.counters(("moonshard_errors_total", "kind"), known.into_iter().chain([("other", others)]), "Errors, by their first word. Those that scripts catch count too.");
    series.counters(("moonshard_quota_refusals_total", "quota"), refusals, "Requests, scripts and connections refused or ended, by the quota's setting.");
    series.histogram("moonshard_request_duration_seconds", &totals.latency, "From when a request was read until it had run, with its waits for a turn, a slice and its pipeline.");
    series.counter("moonshard_cpu_seconds_total", seconds(totals[Counter::BusyNanos]), "Time that shard threads spent on the tenant's work.");
}

#[rustfmt::skip]
fn write_state(series: &mut Series<'_>, tenant: &Tenant) {
    let settings = tenant.settings();
    series.gauge("moonshard_memory_bytes", tenant.memory_bytes(), "What the tenant's data takes.");
    series.gauge("moonshard_memory_limit_bytes", settings.maxmemory, "maxmemory, or 0 for no limit.");
    series.gauge("moonshard_lua_memory_bytes", tenant.lua_bytes(), "What running scripts and stateful libraries hold.");
    series.gauge("moonshard_buffer_memory_bytes", tenant.buffer_bytes(), "What connections hold.");
    series.gauge("moonshard_keys", tenant.key_count(), "Keys in all databases.");
    series.gauge("moonshard_connections", tenant.client_count(), "Open connections.");
    series.gauge("moonshard_connections_limit", settings.maxclients, "maxclients.");
    series.gauge("moonshard_tenant_available", u8::from(tenant.unavailable().is_none()), "0 while the tenant loads, or is offline for a fault in its files.");
}

#[rustfmt::skip]
fn write_storage(series: &mut Series<'_>, store: &Store) {
    let status = store.status();
    let (saved_at, has_failed) = (status.saved_at, status.failed_at.is_some());
    drop(status);
    let age = (Moment::now().unix_us() as u64 / 1_000_000).saturating_sub(saved_at);
    series.gauge("moonshard_snapshot_age_seconds", age, "Time since the last snapshot or, with none, since the tenant was opened.");
    series.gauge("moonshard_snapshot_failed", u8::from(has_failed), "1 if the last attempt at a snapshot failed.");
    series.gauge("moonshard_journal_bytes", store.journal_bytes(), "The journal since the last snapshot, which a start must replay.");
}

#[rustfmt::skip]
fn write_replication(series: &mut Series<'_>, status: &Status) {
    let upstream = status.upstream.as_ref();
    let online = || status.replicas.iter().filter(|replica| replica.phase == Phase::Online);
    let lag_bytes = online().map(|replica| status.offset.saturating_sub(replica.offset)).max().unwrap_or(0);
    let silence = online().map(|replica| replica.silence).chain(upstream.map(|upstream| upstream.silence)).max();
    let is_down = upstream.is_some_and(|upstream| upstream.state != LinkState::Connected);
    series.gauge("moonshard_replication_is_replica", u8::from(upstream.is_some()), "1 if the tenant follows a primary.");
    series.gauge("moonshard_replication_link_down", u8::from(is_down), "1 on a replica that is not connected to its primary, or is taking a full copy.");
    series.gauge("moonshard_replication_replicas", online().count(), "Replicas that have their copy and follow the tenant.");
    series.gauge("moonshard_replication_offset_bytes", status.offset, "How far the replication stream has come.");
    series.gauge("moonshard_replication_lag_bytes", lag_bytes, "What the slowest replica has not acknowledged.");
    series.gauge("moonshard_replication_lag_seconds", silence.unwrap_or_default().as_secs_f64(), "The longest that a replica, or the primary, has now been silent. Replicas speak each second, and an idle primary each repl-ping-replica-period.");
    series.counter("moonshard_replication_full_copies_total", status.full_syncs, "Full copies sent to replicas.");
}
