//! One tenant's settings for replication.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// The host goes into `INFO` and the log, so it may have only what names and addresses have.
    pub fn is_host(text: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:%".contains(&byte);
        (1..=255).contains(&text.len()) && text.bytes().all(is_plain)
    }
}

/// `host port`, as Redis has it, or `host:port`.
impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.trim().rsplit_once([' ', ':']).ok_or("argument must be a host and a port")?;
        let host = host.trim().trim_start_matches('[').trim_end_matches(']');
        let port = port.parse().map_err(|_| "Invalid master port")?;
        Self::is_host(host).then(|| Self { host: host.into(), port }).ok_or("Invalid master host")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.host, self.port)
    }
}

/// Addresses in the form `host:port`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peers(Vec<Address>);

impl Peers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, address: &Address) -> bool {
        self.0.contains(address)
    }
}

impl FromStr for Peers {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split([',', ' '])
            .filter(|word| !word.is_empty())
            .map(str::parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl fmt::Display for Peers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = self.0.iter().map(|Address { host, port }| format!("{host}:{port}")).collect();
        formatter.write_str(&words.join(" "))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Counts only until the tenant has a stored role.
    pub replicaof: Option<Address>,
    /// The login at the primary. Each may be empty.
    pub user: String,
    pub password: String,
    pub priority: u64,
    /// Where others reach this replica. Empty and zero for where it is.
    pub announced_ip: String,
    pub announced_port: u16,
    pub backlog_bytes: usize,
    /// For how long without a replica a primary goes on making its stream. Zero is for ever.
    pub backlog_seconds: u64,
    pub timeout_seconds: u64,
    pub ping_seconds: u64,
    pub min_replicas: usize,
    pub max_lag_seconds: u64,
    /// How far a replica may fall behind: at all, and for longer than `soft_time`. Zero turns a bound off.
    pub hard_limit_bytes: usize,
    pub soft_limit_bytes: usize,
    pub soft_time: Duration,
    pub script_cache_entries: usize,
}

impl Settings {
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            replicaof: None,
            user: String::new(),
            password: String::new(),
            priority: 100,
            announced_ip: String::new(),
            announced_port: 0,
            backlog_bytes: 16 << 20,
            backlog_seconds: 3600,
            timeout_seconds: 60,
            ping_seconds: 10,
            min_replicas: 0,
            max_lag_seconds: 10,
            hard_limit_bytes: 256 << 20,
            soft_limit_bytes: 64 << 20,
            soft_time: Duration::from_secs(60),
            script_cache_entries: 10_000,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_two_forms_and_a_plain_host() {
        let read = |text: &str| text.parse::<Address>().ok().map(|address| address.to_string());
        for text in ["::1 7", "[::1]:7", " ::1  7 "] {
            assert_eq!(read(text).as_deref(), Some("::1 7"));
        }
        assert_eq!(["db", "db 65536", " 7", "a\r\nb 7", "a,b 7"].map(read), [const { None }; 5]);
    }
}
