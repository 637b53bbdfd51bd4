//! Every setting, declared once.
//!
//! A row whose field is under `tenant`, `persistence` or `replication` is one that each tenant may override.
//! The others are daemon-wide.

use std::sync::LazyLock;

use shards::Engine;

use super::syntax::{
    Addresses, CLIENT_AUTH, FSYNC, HostName, Integer, LEVEL, LOG_FORMAT, LocalAddress, Memory, Networks,
    OptionalPort, OutputLimits, Path, Plain, Primary, RequiredPath, SavePoints, Switch, Syntax, Time,
};
use super::{Config, Overrides};

pub struct Setting {
    pub name: &'static str,
    /// Another name that Redis has for it.
    pub alias: Option<&'static str>,
    pub help: &'static str,
    /// `CONFIG SET` cannot change it.
    pub is_fixed: bool,
    /// `CONFIG GET` does not show it.
    pub is_secret: bool,
    /// `[tenants.NAME]` may override it. At the top level it is the default for all tenants.
    pub is_per_tenant: bool,
    get: fn(&Config) -> String,
    set: fn(&mut Config, &str) -> Result<(), String>,
    merge: fn(&str, &str) -> String,
}

impl Setting {
    pub fn get(&self, config: &Config) -> String {
        (self.get)(config)
    }

    pub fn set(&self, config: &mut Config, value: &str) -> Result<(), String> {
        (self.set)(config, value)
    }

    /// Keeps a value that has been checked, in place of as much of an earlier one as it speaks of.
    pub fn record(&self, overrides: &mut Overrides, value: &str) {
        let kept = overrides.entry(self.name.into()).or_default();
        *kept = (self.merge)(kept, value);
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        [self.name].into_iter().chain(self.alias)
    }

    fn fixed(self) -> Self {
        Self { is_fixed: true, ..self }
    }

    fn daemon_wide(self) -> Self {
        Self { is_per_tenant: false, ..self }
    }

    fn per_tenant(self) -> Self {
        Self { is_per_tenant: true, ..self }
    }

    fn secret(self) -> Self {
        Self { is_secret: true, ..self }
    }

    fn also(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }
}

macro_rules! setting {
    ($name:literal, $($field:ident).+, $syntax:expr, $help:literal) => {
        Setting {
            name: $name,
            alias: None,
            help: $help,
            is_fixed: false,
            is_secret: false,
            is_per_tenant: ["tenant", "persistence", "replication"].contains(&[$(stringify!($field)),+][0]),
            get: |config| $syntax.show(&config.$($field).+),
            set: |config, text| $syntax.read(text).map(|value| config.$($field).+ = value),
            merge: |_earlier, later| later.into(),
        }
    };
}

const MB: i64 = 1 << 20;
const ANY: Integer = Integer(0..=i64::MAX);
const BYTES: Memory = Memory(0..=i64::MAX);
const SECONDS: Integer = Integer(1..=i32::MAX as i64);
const PORT: Integer = Integer(0..=u16::MAX as i64);
const REQUEST_BYTES: Memory = Memory(MB..=resp::Limits::MAX_REQUEST_BYTES as i64);

#[rustfmt::skip]
static SETTINGS: LazyLock<Vec<Setting>> = LazyLock::new(|| vec![
    setting!("bind", bind, Addresses, "The addresses to listen on. Any but loopback need a password").fixed(),
    setting!("port", port, PORT, "The RESP port. 0 picks a free one, which the log names").fixed(),
    setting!("metrics-bind", metrics_bind, LocalAddress, "The address for /metrics, /healthz and /readyz").fixed(),
    setting!("metrics-port", metrics_port, PORT, "Their port. 0 picks a free one").fixed(),
    setting!("metrics-token", metrics_token, Plain, "The bearer token that a request for /metrics must have").secret(),
    setting!("dir", dir, RequiredPath, "The folder for the daemon's files").fixed(),
    setting!("shards", shards, Integer(1..=Engine::MAX_SHARDS as i64), "Threads that serve requests, one for each core unless set. It never changes a result").fixed(),
    setting!("requirepass", requirepass, Plain, "The password of the user default").secret(),
    setting!("login-timeout", login_timeout, Time::ShownWithUnit, "A connection that has not logged in by then is closed. 0 is never"),
    setting!("daemon-maxclients", daemon_maxclients, Integer(1..=i64::MAX), "The most connections of all tenants together"),
    setting!("daemon-maxmemory", daemon_maxmemory, BYTES, "The most for all tenants' data, buffers and scripts. Four fifths of the machine or cgroup unless set. 0 is no limit"),
    setting!("tcp-keepalive", tcp_keepalive_seconds, Integer(0..=32_767), "Idle seconds before a new connection's peer is probed. 0 is never"),
    setting!("loglevel", loglevel, LEVEL, "debug, verbose, notice, warning or nothing"),
    setting!("log-format", log_format, LOG_FORMAT, "text, or json for one object a line").fixed(),

    setting!("proxy-protocol-from", proxy_protocol_from, Networks, "The addresses and networks whose connections begin with a PROXY header"),
    setting!("drain-delay", drain_delay, Time::ShownWithUnit, "How long service goes on after SIGTERM, for a load balancer to see /readyz fail"),
    setting!("shutdown-timeout", shutdown_timeout_seconds, Integer(0..=i32::MAX as i64), "Seconds after SIGTERM by which clients and replicas are waited for no longer"),
    setting!("shutdown-save-timeout", shutdown_save_timeout, Time::ShownWithUnit, "How long the last syncs and snapshots may then take, before the process ends without them. 0 is for ever"),

    setting!("tls-port", tls.port, OptionalPort, "A second RESP port, with TLS. 0 picks a free one").fixed(),
    setting!("tls-only", tls.is_on_every_port, Switch, "Use TLS on port and on tenants' own ports too").fixed(),
    setting!("tls-cert-file", tls.cert_file, Path, "The daemon's certificate, then any intermediate ones, in PEM"),
    setting!("tls-key-file", tls.key_file, Path, "Its private key, in PEM"),
    setting!("tls-ca-cert-file", tls.ca_cert_file, Path, "The authorities that clients' and primaries' certificates must come from, in PEM"),
    setting!("tls-auth-clients", tls.auth_clients, CLIENT_AUTH, "Whether a client must show a certificate: yes, optional or no"),
    setting!("tls-replication", tls.is_for_replication, Switch, "Connect to primaries with TLS"),
    setting!("tls-client-cert-file", tls.client_cert_file, Path, "The certificate to show a primary, if not tls-cert-file"),
    setting!("tls-client-key-file", tls.client_key_file, Path, "Its private key"),
    setting!("tls-primary-name", tls.primary_name, Plain, "The name that a primary's certificate must have, if not its host in REPLICAOF"),

    setting!("cpu-weight", tenant.cpu_weight, Integer(1..=1000), "A tenant's share of the CPU when others are busy too"),
    setting!("max-requests-per-second", tenant.max_requests_per_second, Integer(0..=100_000_000), "Requests past this rate are refused. 0 is no limit"),
    setting!("maxclients", tenant.maxclients, Integer(1..=i64::MAX), "The most connections of a tenant. 1000 for a declared one unless set"),
    setting!("maxmemory-clients", tenant.maxmemory_clients, BYTES, "The most that a tenant's connections hold in all. 0 is no limit"),

    setting!("lua-time-limit", tenant.lua_time_limit, Time::ShownInMilliseconds, "Milliseconds after which requests for a script's slices get BUSY, and SCRIPT KILL stops it. 0 is never").also("busy-reply-threshold"),
    setting!("scripts-dir", scripts_dir, Path, "A folder of .lua files that are preloaded, at the start and on each reload").per_tenant(),
    setting!("script-timeout", tenant.script_timeout, Time::ShownWithUnit, "After this a script is killed and rolled back. 0 is never"),
    setting!("lua-memory", tenant.lua_memory, Memory(1..=i64::MAX), "The most for one script: its Lua heap, reply and pending records"),
    setting!("lua-memory-total", tenant.lua_memory_total, BYTES, "The most for a tenant's running scripts and stateful libraries together. 0 is no limit"),
    setting!("script-registry-size", tenant.script_registry_size, BYTES, "The most for kept scripts, and again for function libraries"),
    setting!("script-rollback-on-error", tenant.script_rollback_on_error, Switch, "Roll a script back on an ordinary error too"),
    setting!("deterministic-scripts", tenant.deterministic_scripts, Switch, "Sorted replies, repeatable random numbers, and no write after a random command"),

    setting!("maxmemory", tenant.maxmemory, BYTES, "The most for a tenant's data. 0 is no limit. A quarter of the machine or cgroup for a declared tenant unless set"),
    setting!("maxmemory-policy", tenant.data.maxmemory_policy, Plain, "What to evict at maxmemory"),
    setting!("notify-keyspace-events", tenant.data.notify_keyspace_events, Plain, "The classes of keyspace notifications to publish"),
    setting!("slowlog-log-slower-than", tenant.slowlog_log_slower_than, Integer(-1..=i64::MAX), "Microseconds from which SLOWLOG keeps a request. -1 is never"),
    setting!("slowlog-max-len", tenant.slowlog_max_len, ANY, "How many requests SLOWLOG keeps"),
    setting!("acllog-max-len", tenant.acllog_max_len, ANY, "How many refusals ACL LOG keeps"),

    setting!("appendonly", persistence.appendonly, Switch, "Keep a journal, so that a crash loses no acknowledged write"),
    setting!("appendfsync", persistence.appendfsync, FSYNC, "When the journal is synced to the disk: always, everysec or no"),
    setting!("save", persistence.save, SavePoints, "With no journal: pairs of seconds and changes after which a snapshot is saved"),
    setting!("auto-aof-rewrite-percentage", persistence.rewrite_percentage, ANY, "Compact when the journal reaches this share of the snapshot's size. 0 is never"),
    setting!("auto-aof-rewrite-min-size", persistence.rewrite_min_bytes, BYTES, "And only when the two together are larger than this"),

    setting!("replicaof", replication.replicaof, Primary, "The host and port of a primary to follow, until the tenant has a stored role").also("slaveof").fixed(),
    setting!("masteruser", replication.user, Plain, "The user that a replica logs in as. An operator can follow every tenant"),
    setting!("masterauth", replication.password, Plain, "Its password").secret(),
    setting!("replication-peers", replication_peers, Plain, "The primaries, each as host:port, that a user with the failover permission may name. If empty, those that an operator has vouched for"),
    setting!("replica-priority", replication.priority, ANY, "Sentinel promotes the lowest first, and 0 never").also("slave-priority"),
    setting!("replica-announce-ip", replication.announced_ip, HostName, "The address that a replica gives as its own").also("slave-announce-ip"),
    setting!("replica-announce-port", replication.announced_port, PORT, "The port that it gives. 0 is the one that it listens on").also("slave-announce-port"),
    setting!("repl-backlog-size", replication.backlog_bytes, Memory(1..=i64::MAX), "How much of the stream is kept for a replica that reconnects"),
    setting!("repl-backlog-ttl", replication.backlog_seconds, ANY, "Seconds with no replica after which a primary stops making its stream. 0 is never"),
    setting!("repl-timeout", replication.timeout_seconds, SECONDS, "Seconds of silence after which either end closes a link"),
    setting!("repl-ping-replica-period", replication.ping_seconds, SECONDS, "Seconds between a primary's pings").also("repl-ping-slave-period"),
    setting!("repl-script-cache-size", replication.script_cache_entries, ANY, "How many digests the replication script cache keeps"),
    setting!("min-replicas-to-write", replication.min_replicas, ANY, "With fewer good replicas, writes are refused").also("min-slaves-to-write"),
    setting!("min-replicas-max-lag", replication.max_lag_seconds, ANY, "Seconds of silence after which a replica is not good").also("min-slaves-max-lag"),

    setting!("proto-max-bulk-len", tenant.data.proto_max_bulk_len, REQUEST_BYTES, "The longest argument, and the longest string").daemon_wide(),
    setting!("client-query-buffer-limit", client_query_buffer_limit, REQUEST_BYTES, "The largest request"),
    setting!("max-reply-size", tenant.max_reply_size, Memory(MB..=i64::MAX), "The largest reply. A request that makes a larger one is rolled back"),
    Setting {
        get: OutputLimits::show,
        set: OutputLimits::apply,
        merge: OutputLimits::merge,
        ..setting!("client-output-buffer-limit", replication.hard_limit_bytes, BYTES, "The backlog at which a subscriber or monitor (pubsub), or a replica, is dropped")
    },

    setting!("hash-max-listpack-entries", tenant.data.hash_max_listpack_entries, ANY, "The most fields in a packed hash").also("hash-max-ziplist-entries"),
    setting!("hash-max-listpack-value", tenant.data.hash_max_listpack_value, BYTES, "The longest field or value in a packed hash").also("hash-max-ziplist-value"),
    setting!("set-max-intset-entries", tenant.data.set_max_intset_entries, ANY, "The most members in a packed set of integers"),
    setting!("set-max-listpack-entries", tenant.data.set_max_listpack_entries, ANY, "The most members in any other packed set"),
    setting!("set-max-listpack-value", tenant.data.set_max_listpack_value, BYTES, "The longest member in a packed set"),
    setting!("zset-max-listpack-entries", tenant.data.zset_max_listpack_entries, ANY, "The most members in a packed sorted set").also("zset-max-ziplist-entries"),
    setting!("zset-max-listpack-value", tenant.data.zset_max_listpack_value, BYTES, "The longest member in a packed sorted set").also("zset-max-ziplist-value"),
    setting!("stream-node-max-entries", tenant.data.stream_node_max_entries, ANY, "The most entries in one node of a stream"),
    setting!("stream-node-max-bytes", tenant.data.stream_node_max_bytes, BYTES, "The most bytes in one node of a stream"),
    setting!("hll-sparse-max-bytes", tenant.data.hll_sparse_max_bytes, BYTES, "The largest sparse HyperLogLog"),
    setting!("list-max-listpack-size", tenant.data.list_max_listpack_size, Integer(i32::MIN as i64..=i32::MAX as i64), "The most elements in one chunk of a list, or -1 to -5 for 4 to 64 KB").also("list-max-ziplist-size"),
    setting!("list-compress-depth", list_compress_depth, ANY, "Accepted for tools that set it. It has no effect"),
]);

pub fn settings() -> &'static [Setting] {
    &SETTINGS
}

/// By either of its names, in any letter case.
pub fn find(name: &str) -> Option<&'static Setting> {
    settings().iter().find(|setting| setting.names().any(|known| known.eq_ignore_ascii_case(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_reads_back() {
        let mut config = Config::default();
        for setting in settings() {
            assert_eq!(
                setting.set(&mut config, &setting.get(&Config::default())),
                Ok(()),
                "{}",
                setting.name
            );
        }
        assert_eq!(config, Config::default());
    }
}
