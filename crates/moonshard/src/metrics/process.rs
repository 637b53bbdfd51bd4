//! The series that describe the daemon as a whole.

use std::sync::atomic::Ordering::Relaxed;

use metrics::{counter, describe_counter, describe_gauge, gauge, with_local_recorder};
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage};
use nix::sys::time::TimeValLike;
use shards::Pool;
use storage::Timings;

use super::page::Page;
use crate::server::Server;

pub(super) fn write(page: &mut Page, server: &Server, tenants: usize) {
    with_local_recorder(&page.recorder, || record(server, tenants));
    let (mut series, disk) = (page.labelled(&[]), &server.persistence.disk);
    if let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) {
        let seconds = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
        series.counter("moonshard_process_cpu_seconds_total", seconds, "CPU time in user and kernel mode.");
    }
    for (name, timings, help) in [
        ("moonshard_journal_write_duration_seconds", &disk.write_times, "Writes to all tenants' journals."),
        ("moonshard_journal_fsync_duration_seconds", &disk.sync_times, "Syncs of all tenants' journals."),
    ] {
        series.buckets(name, (&Timings::BOUNDS_US, &timings.counts(), timings.total()), help);
    }
}

#[rustfmt::skip]
fn record(server: &Server, tenants: usize) {
    describe_gauge!("moonshard_build_info", "Always 1, with moonshard's version and that of Redis that it answers as.");
    gauge!("moonshard_build_info", "version" => crate::VERSION, "redis_version" => scripting::REDIS_VERSION).set(1);
    describe_counter!("moonshard_rejected_connections_total", "Connections turned away by a limit.");
    counter!("moonshard_rejected_connections_total").absolute(server.rejected_connections.load(Relaxed));

    let resident_bytes = Some(crate::allocator::resident_bytes() as u64);
    let open_files = std::fs::read_dir("/dev/fd").ok().map(|files| files.count() as u64);
    let max_files = getrlimit(Resource::RLIMIT_NOFILE).ok().map(|(soft, _)| soft);
    let gauges = [
        ("moonshard_process_start_time_seconds", Some(server.started.unix_us() as u64 / 1_000_000), "When the daemon started, in Unix time."),
        ("moonshard_process_resident_memory_bytes", resident_bytes, "The memory that the process has in RAM."),
        ("moonshard_process_open_fds", open_files, "Open files and sockets."),
        ("moonshard_process_max_fds", max_files, "The limit on open files and sockets."),
        ("moonshard_daemon_memory_bytes", Some(Pool::used_bytes() as u64), "What counts against daemon-maxmemory."),
        ("moonshard_daemon_memory_limit_bytes", Some(server.config().daemon_maxmemory as u64), "daemon-maxmemory, or 0 for no limit."),
        ("moonshard_tenants", Some(tenants as u64), "How many tenants there are."),
    ];
    for (name, value, help) in gauges {
        describe_gauge!(name, help);
        value.into_iter().for_each(|value| gauge!(name).set(value as f64));
    }
}
