//! The settings that apply to one tenant.

use std::time::Duration;

/// When a subscriber that does not read is dropped. Zero turns a bound off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard_bytes: usize,
    pub soft_bytes: usize,
    /// How long its backlog may stay above `soft_bytes`.
    pub soft_time: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub data: keyspace::Settings,
    /// Zero for no limit.
    pub maxmemory: usize,
    /// Its share of a thread when other tenants want it too.
    pub cpu_weight: u32,
    /// Zero for no limit.
    pub max_requests_per_second: u64,
    pub maxclients: usize,
    /// For all that its connections hold. Zero for no limit.
    pub maxmemory_clients: usize,
    /// After this, requests for a script's slices get `BUSY`. Zero for never.
    pub lua_time_limit: Duration,
    /// Zero for none.
    pub script_timeout: Duration,
    pub lua_memory: usize,
    /// For suspended runs and stateful libraries together. Zero for no limit.
    pub lua_memory_total: usize,
    pub script_registry_size: usize,
    pub script_rollback_on_error: bool,
    pub deterministic_scripts: bool,
    pub max_reply_size: usize,
    pub subscriber_limit: OutputLimit,
    /// In microseconds. Negative turns the log off.
    pub slowlog_log_slower_than: i64,
    pub slowlog_max_len: usize,
    pub acllog_max_len: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            data: keyspace::Settings::default(),
            maxmemory: 0,
            cpu_weight: 1,
            max_requests_per_second: 0,
            maxclients: 20_000,
            maxmemory_clients: 0,
            lua_time_limit: Duration::from_secs(5),
            script_timeout: Duration::from_secs(60),
            lua_memory: 256 << 20,
            lua_memory_total: 0,
            script_registry_size: 64 << 20,
            script_rollback_on_error: false,
            deterministic_scripts: false,
            max_reply_size: 1 << 30,
            subscriber_limit: OutputLimit {
                hard_bytes: 32 << 20,
                soft_bytes: 8 << 20,
                soft_time: Duration::from_secs(60),
            },
            slowlog_log_slower_than: 10_000,
            slowlog_max_len: 128,
            acllog_max_len: 128,
        }
    }
}
