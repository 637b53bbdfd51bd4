//! What the machine, or the daemon's cgroup, allows. Some defaults follow it.

use std::sync::LazyLock;
use std::thread::available_parallelism;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// Asked once, so that a reload does not take a resized container for a change to `shards`.
pub(super) static CORES: LazyLock<usize> = LazyLock::new(|| available_parallelism().map_or(1, usize::from));

/// Zero if it is not known, which makes those defaults no limit.
pub(super) static MEMORY_BYTES: LazyLock<usize> = LazyLock::new(|| {
    let Ok(mut system) = System::new() else { return 0 };
    system.refresh_memory();
    let own_cgroup = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            false,
            ProcessRefreshKind::nothing(),
        );
        system.process(pid)?.cgroup_limits()
    });
    let limits = own_cgroup.into_iter().chain(system.cgroup_limits()).map(|limits| limits.total_memory);
    limits.filter(|&bytes| bytes > 0).fold(system.total_memory(), u64::min).try_into().unwrap_or(usize::MAX)
});
