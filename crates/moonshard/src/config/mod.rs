//! The daemon's settings. Each has one name and one syntax in the file, as a flag and in `CONFIG`.

mod definition;
mod file;
mod machine;
mod redis;
mod sections;
mod syntax;
mod table;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::redis::from_redis;
pub use definition::{Definition, Overrides, TenantEntry, UserEntry, check_tenant_name, check_user_name};
pub use file::EVERY_RIGHT;
use shards::Engine;
pub use table::{Setting, find, settings};
use tracing::level_filters::LevelFilter;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub bind: Vec<IpAddr>,
    pub port: u16,
    pub metrics_bind: IpAddr,
    pub metrics_port: u16,
    /// Empty for none.
    pub metrics_token: String,
    pub dir: PathBuf,
    pub shards: usize,
    /// Empty for none.
    pub requirepass: String,
    pub login_timeout: Duration,
    pub daemon_maxclients: usize,
    pub daemon_maxmemory: usize,
    pub tcp_keepalive_seconds: u64,
    pub client_query_buffer_limit: usize,
    pub proxy_protocol_from: Vec<ipnet::IpNet>,
    pub tls: crate::transport::tls::Settings,
    pub drain_delay: Duration,
    pub shutdown_timeout_seconds: u64,
    pub shutdown_save_timeout: Duration,
    pub loglevel: LevelFilter,
    pub log_format: LogFormat,
    /// Empty for none.
    pub scripts_dir: PathBuf,
    pub list_compress_depth: usize,
    pub persistence: crate::persistence::Settings,
    pub replication: replication::Settings,
    pub replication_peers: replication::Peers,
    pub tenant: shards::Settings,
    /// The file's tenants and users.
    pub declared: Arc<Definition>,
    pub source: Arc<Source>,
    /// For each setting that the file or a flag gives, where.
    pub places: Arc<BTreeMap<&'static str, String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

/// What the settings are read from, at the start and at each reload.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub file: Option<PathBuf>,
    pub flags: Overrides,
}

impl Source {
    pub fn load(&self) -> Result<Config, ConfigError> {
        let mut config = Config { source: Arc::new(self.clone()), ..Config::default() };
        if let Some(path) = &self.file {
            config.read_file(path)?;
        }
        for (setting, value) in
            settings().iter().filter_map(|setting| Some((setting, self.flags.get(setting.name)?)))
        {
            let place = format!("--{}", setting.name);
            config.give(setting, value, &place).map_err(|problem| ConfigError { place, problem })?;
        }
        Ok(config)
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            bind: vec![Ipv4Addr::LOCALHOST.into()],
            port: 6379,
            metrics_bind: Ipv4Addr::LOCALHOST.into(),
            metrics_port: 9121,
            metrics_token: String::new(),
            dir: "./data".into(),
            shards: Engine::MAX_SHARDS.min(*machine::CORES),
            requirepass: String::new(),
            login_timeout: Duration::from_secs(10),
            daemon_maxclients: 100_000,
            daemon_maxmemory: *machine::MEMORY_BYTES / 5 * 4,
            tcp_keepalive_seconds: 300,
            client_query_buffer_limit: resp::Limits::MAX_REQUEST_BYTES,
            proxy_protocol_from: Vec::new(),
            tls: Default::default(),
            drain_delay: Duration::from_secs(2),
            shutdown_timeout_seconds: 10,
            shutdown_save_timeout: Duration::from_secs(240),
            loglevel: LevelFilter::INFO,
            log_format: LogFormat::Text,
            scripts_dir: PathBuf::new(),
            list_compress_depth: 0,
            persistence: Default::default(),
            replication: Default::default(),
            replication_peers: Default::default(),
            tenant: shards::Settings::default(),
            declared: Arc::default(),
            source: Arc::default(),
            places: Arc::default(),
        }
    }
}

/// An operator's mistake.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ConfigError {
    /// The flag, or the file and line.
    pub place: String,
    pub problem: String,
}

impl Config {
    fn give(&mut self, setting: &Setting, value: &str, place: &str) -> Result<(), String> {
        Arc::make_mut(&mut self.places).insert(setting.name, place.into());
        setting.set(self, value)
    }

    /// An address to listen on that other machines can reach.
    pub(crate) fn public_address(&self) -> Option<&IpAddr> {
        self.bind.iter().find(|address| !address.to_canonical().is_loopback())
    }

    fn place_of(&self, setting: &Setting) -> String {
        let file = self.source.file.as_ref().map(|path| path.display().to_string());
        self.places.get(setting.name).cloned().or(file).unwrap_or_else(|| setting.name.into())
    }

    pub(crate) fn apply(&mut self, overrides: &Overrides) -> Result<(), String> {
        overrides.iter().try_for_each(|(name, value)| {
            let setting = find(name).ok_or_else(|| definition::unknown_setting(name))?;
            setting.set(self, value).map_err(|problem| format!("{name}: {problem}"))
        })
    }

    /// One tenant's settings. One that `is_declared` shares the machine, so it has bounds unless told otherwise.
    pub(crate) fn for_tenant<'a>(
        &self,
        is_declared: bool,
        overrides: impl Iterator<Item = &'a Overrides>,
    ) -> Result<Self, String> {
        let mut config = Self { declared: Arc::default(), ..self.clone() };
        let (machine_bytes, own) = (*machine::MEMORY_BYTES, &mut config.tenant);
        let bounds = [
            ("maxmemory", &mut own.maxmemory, machine_bytes / 4),
            ("maxclients", &mut own.maxclients, 1000),
            ("maxmemory-clients", &mut own.maxmemory_clients, machine_bytes / 16),
            ("lua-memory-total", &mut own.lua_memory_total, machine_bytes / 8),
        ];
        for (_, value, bound) in
            bounds.into_iter().filter(|(name, ..)| is_declared && !self.places.contains_key(name))
        {
            *value = bound;
        }
        overrides.into_iter().try_for_each(|overrides| config.apply(overrides))?;
        // One reply or one script can have no more than all of them may.
        let own = &mut config.tenant;
        for (part, whole) in
            [(&mut own.max_reply_size, own.maxmemory_clients), (&mut own.lua_memory, own.lua_memory_total)]
        {
            *part = if whole == 0 { *part } else { whole.min(*part) };
        }
        Ok(config)
    }
}

/// Fails at the first of these settings that differs, though only a restart can change it.
pub(crate) fn check_fixed(
    old: &Config,
    new: &Config,
    is_meant: impl Fn(&Setting) -> bool,
) -> Result<(), ConfigError> {
    let mut fixed = settings().iter().filter(|setting| setting.is_fixed && is_meant(setting));
    let Some(setting) = fixed.find(|setting| setting.get(old) != setting.get(new)) else { return Ok(()) };
    let problem = format!("{} cannot change without a restart", setting.name);
    Err(ConfigError { place: new.place_of(setting), problem })
}
