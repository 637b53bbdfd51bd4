//! `INFO`, from figures that need no slice.

use std::fmt::{Display, Write};
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use scripting::REDIS_VERSION;
use shards::{CommandTotals, Counter, Engine, Moment, Pool, Quota, Tenant};

use super::prelude::*;

type Section = fn(&mut Report<'_>);

/// The title, whether plain `INFO` has it, and what writes it.
const SECTIONS: [(&str, bool, Section); 12] = [
    ("Server", true, server),
    ("Clients", true, clients),
    ("Memory", true, memory),
    ("Persistence", true, persistence),
    ("Stats", true, stats),
    ("Replication", true, replication),
    ("CPU", true, cpu),
    ("Modules", true, |_| {}),
    ("Commandstats", false, commandstats),
    ("Errorstats", true, errorstats),
    ("Cluster", true, |report| report.field("cluster_enabled", 0)),
    ("Keyspace", true, keyspace),
];

pub(super) fn commands(server: &Arc<Server>) -> Vec<Row> {
    let server = server.clone();
    let action = Action::shared(move |context, args, out| info(&server, context, args, out));
    vec![Command::new("info", AtLeast(1), RANDOM | DANGEROUS, Keys::None, action)]
}

struct Report<'a> {
    server: &'a Server,
    engine: &'a Engine,
    tenant: &'a Tenant,
    /// Figures of the whole process would tell a tenant of its neighbours.
    shows_process: bool,
    text: String,
}

impl Report<'_> {
    fn field(&mut self, name: impl Display, value: impl Display) {
        _ = write!(self.text, "{name}:{value}\r\n");
    }

    fn bytes(&mut self, name: &str, bytes: usize) {
        self.field(name, bytes);
        let human = match bytes.max(1).ilog2() / 10 {
            0 => format!("{bytes}B"),
            power => format!(
                "{:.2}{}",
                bytes as f64 / 1024f64.powi(power as i32),
                char::from(b" KMGTPE"[power as usize])
            ),
        };
        self.field(format_args!("{name}_human"), human);
    }
}

fn info(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    context.publish_figures();
    context.record_commits();
    let asked = |name: &str| args[1..].iter().inspect(|_| context.pace(1)).any(|arg| is(arg, name));
    let mut report = Report {
        server,
        engine: context.engine(),
        tenant: context.tenant(),
        shows_process: context.caller.is_operator(),
        text: String::new(),
    };
    for (title, is_usual, write) in SECTIONS {
        if asked(title)
            || asked("all")
            || asked("everything")
            || is_usual && (args.len() == 1 || asked("default"))
        {
            let gap = if report.text.is_empty() { "" } else { "\r\n" };
            _ = write!(report.text, "{gap}# {title}\r\n");
            write(&mut report);
        }
    }
    out.verbatim(b"txt", report.text.as_bytes());
    Ok(())
}

fn server(report: &mut Report<'_>) {
    let (server, now) = (report.server, Moment::now());
    let uptime_seconds = (now - server.started).as_secs();
    report.field("redis_version", REDIS_VERSION);
    report.field("server_name", "moonshard");
    report.field("moonshard_version", crate::VERSION);
    report.field("redis_mode", "standalone");
    report.field("os", format_args!("{} {}", std::env::consts::OS, std::env::consts::ARCH));
    report.field("arch_bits", usize::BITS);
    report.field("process_id", std::process::id());
    report.field("run_id", &server.run_id);
    report.field("tcp_port", server.config().port);
    report.field("server_time_usec", now.unix_us());
    report.field("uptime_in_seconds", uptime_seconds);
    report.field("uptime_in_days", uptime_seconds / 86_400);
    report.field("tenant", report.tenant.name());
    report.field("shards", report.engine.shards());
}

fn clients(report: &mut Report<'_>) {
    let mut clients = report.tenant.clients();
    clients.retain(|client| !client.is_killed() && client.labels().link != Some(shards::Link::Replica));
    let activities: Vec<_> = clients.iter().map(|client| client.activity()).collect();
    report.field("connected_clients", clients.len());
    report.field("maxclients", report.tenant.settings().maxclients);
    report.field("blocked_clients", clients.iter().filter(|client| client.is_blocked()).count());
    report.field("pubsub_clients", activities.iter().filter(|activity| activity.is_subscribed()).count());
    report.field("watching_clients", activities.iter().filter(|activity| activity.watched_keys > 0).count());
    report.field("tracking_clients", 0);
    let keys = report.tenant.keys_of_interest();
    report.field("total_watched_keys", keys.watched);
    report.field("total_blocking_keys", keys.blocking);
    report.field("total_blocking_keys_on_nokey", keys.blocking_on_removal);
}

fn memory(report: &mut Report<'_>) {
    let (settings, functions) = (report.tenant.settings(), report.tenant.functions());
    let (scripts, script_bytes) = report.engine.registry_size(report.tenant);
    let used_bytes = report.tenant.memory_bytes();
    report.bytes("used_memory", used_bytes);
    report.bytes(
        "used_memory_rss",
        if report.shows_process { crate::allocator::resident_bytes() } else { used_bytes },
    );
    report.bytes("used_memory_peak", report.tenant.peak_memory_bytes());
    report.field("used_memory_dataset", used_bytes);
    report.bytes("used_memory_scripts", script_bytes + functions.bytes());
    report.field("number_of_cached_scripts", scripts);
    report.field("number_of_functions", functions.function_count());
    report.field("number_of_libraries", functions.libraries().len());
    report.bytes("maxmemory", settings.maxmemory);
    report.field("maxmemory_policy", settings.data.maxmemory_policy);
    report.field("used_memory_lua", report.tenant.lua_bytes());
    report.field("mem_clients_normal", report.tenant.buffer_bytes());
    if report.shows_process {
        report.bytes("daemon_used_memory", Pool::used_bytes());
    }
    report.field("mem_allocator", "mimalloc");
}

fn persistence(report: &mut Report<'_>) {
    if let Some(store) = report.server.persistence.store(report.tenant) {
        let is_loading = report.tenant.unavailable() == Some(shards::Unavailable::Loading);
        super::persistence::info(&store, is_loading, |name, value| report.field(name, value));
    }
}

fn stats(report: &mut Report<'_>) {
    const COUNTERS: [(&str, Counter); 13] = [
        ("total_connections_received", Counter::Connections),
        ("total_net_input_bytes", Counter::BytesRead),
        ("total_net_output_bytes", Counter::BytesWritten),
        ("expired_keys", Counter::ExpiredKeys),
        ("expired_subkeys", Counter::ExpiredFields),
        ("evicted_keys", Counter::EvictedKeys),
        ("keyspace_hits", Counter::KeyHits),
        ("keyspace_misses", Counter::KeyMisses),
        ("client_output_buffer_limit_disconnections", Counter::DroppedSubscribers),
        ("forwarded_requests", Counter::Forwarded),
        ("script_calls", Counter::ScriptCalls),
        ("script_kills", Counter::ScriptKills),
        ("script_reruns", Counter::ScriptReruns),
    ];
    let totals = report.tenant.totals_since_reset();
    let commands = 0..report.engine.catalog().commands().len();
    report.field("total_commands_processed", commands.map(|index| totals.command(index).calls).sum::<u64>());
    report.field("instantaneous_ops_per_sec", report.tenant.requests_per_second());
    let turned_away = if report.shows_process { report.server.rejected_connections.load(Relaxed) } else { 0 };
    report.field("rejected_connections", totals.refusals(Quota::Connections) + turned_away);
    for (quota, name) in Quota::ALL {
        report.field(format_args!("quota_refusals_{}", name.replace('-', "_")), totals.refusals(quota));
    }
    report.field("total_error_replies", totals.errors.values().sum::<u64>());
    COUNTERS.into_iter().for_each(|(name, counter)| report.field(name, totals[counter]));
    report.field("unexpected_error_replies", totals[Counter::FailedFromPrimary]);
    let status = report.server.replication.of(report.tenant).map(|replicator| replicator.status());
    status
        .iter()
        .flat_map(super::replication_info::stats)
        .for_each(|(name, count)| report.field(name, count));
    let names = ["pubsub_channels", "pubsub_patterns", "pubsubshard_channels"];
    names.into_iter().zip(report.tenant.channel_counts()).for_each(|(name, count)| report.field(name, count));
}

fn replication(report: &mut Report<'_>) {
    if let Some(replicator) = report.server.replication.of(report.tenant) {
        super::replication_info::info(&replicator.status(), |name, value| report.field(name, value));
    }
}

fn cpu(report: &mut Report<'_>) {
    let own_us = (report.tenant.totals()[Counter::BusyNanos] / 1000) as i64;
    let usage = getrusage(UsageWho::RUSAGE_SELF).ok().filter(|_| report.shows_process);
    let times_us =
        usage.map(|usage| [usage.system_time(), usage.user_time()].map(|time| time.num_microseconds()));
    let [system_us, user_us] = times_us.unwrap_or([0, own_us]);
    for (name, time_us) in
        [("used_cpu_sys", system_us), ("used_cpu_user", user_us), ("used_cpu_tenant", own_us)]
    {
        report.field(name, format_args!("{:.6}", time_us as f64 / 1e6));
    }
}

fn commandstats(report: &mut Report<'_>) {
    let totals = report.tenant.totals_since_reset();
    for (index, row) in report.engine.catalog().commands().iter().enumerate() {
        let CommandTotals { calls, nanos, rejected, failed } = totals.command(index);
        if calls + rejected + failed > 0 {
            let (usec, each) = (nanos / 1000, nanos as f64 / 1e3 / calls.max(1) as f64);
            report.field(
                format_args!("cmdstat_{}", row.spec.name.trim_end_matches('|')),
                format_args!("calls={calls},usec={usec},usec_per_call={each:.2},rejected_calls={rejected},failed_calls={failed}"),
            );
        }
    }
}

fn errorstats(report: &mut Report<'_>) {
    for (code, count) in report.tenant.totals_since_reset().errors {
        report.field(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

fn keyspace(report: &mut Report<'_>) {
    for database in 0..keyspace::DATABASES {
        let size = report.tenant.database_size(database);
        if size.keys > 0 {
            report.field(
                format_args!("db{database}"),
                format_args!("keys={},expires={},avg_ttl=0", size.keys, size.volatile),
            );
        }
    }
}
