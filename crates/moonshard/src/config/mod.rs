//! The daemon's settings. Each has one name and one syntax in the file, as a flag and in `CONFIG`.

mod file;
mod syntax;
mod table;

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::thread::available_parallelism;

use shards::Engine;
pub use table::{Setting, find, settings};
use tracing::level_filters::LevelFilter;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub bind: Vec<IpAddr>,
    pub port: u16,
    pub metrics_bind: IpAddr,
    pub metrics_port: u16,
    pub dir: PathBuf,
    pub shards: usize,
    /// Empty for none.
    pub requirepass: String,
    pub maxclients: usize,
    pub tcp_keepalive_seconds: u64,
    pub client_query_buffer_limit: usize,
    pub loglevel: LevelFilter,
    pub list_compress_depth: usize,
    pub persistence: crate::persistence::Settings,
    pub tenant: shards::Settings,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            bind: vec![Ipv4Addr::LOCALHOST.into()],
            port: 6379,
            metrics_bind: Ipv4Addr::LOCALHOST.into(),
            metrics_port: 9121,
            dir: "./data".into(),
            shards: available_parallelism().map_or(1, |cores| cores.get().min(Engine::MAX_SHARDS)),
            requirepass: String::new(),
            maxclients: 20_000,
            tcp_keepalive_seconds: 300,
            client_query_buffer_limit: resp::Limits::MAX_REQUEST_BYTES,
            loglevel: LevelFilter::INFO,
            list_compress_depth: 0,
            persistence: Default::default(),
            tenant: shards::Settings::default(),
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
    /// Checks what no single setting can.
    pub fn check(&self) -> Result<(), ConfigError> {
        match self.bind.iter().find(|address| !address.to_canonical().is_loopback()) {
            Some(address) if self.requirepass.is_empty() => Err(ConfigError {
                place: "bind".into(),
                problem: format!("refusing to listen on {address} without a password; set requirepass"),
            }),
            _ => Ok(()),
        }
    }
}
