//! Which tenants and users there should be, and with what settings.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use shards::access::PasswordHash;

use super::{DEFAULT, store};
use crate::config::{Config, ConfigError, Definition, EVERY_RIGHT, Overrides, TenantEntry, UserEntry};

/// Why a tenant exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// It is `default`, and nothing declares it.
    Implicit,
    File,
    Command,
}

pub(super) type Tenants<'a> = BTreeMap<&'a str, (Origin, &'a TenantEntry)>;

#[derive(Clone)]
pub(crate) struct Plan {
    /// From the file and the flags.
    pub(super) loaded: Config,
    /// By `TENANT` and `ACL` commands. It is stored.
    pub(super) made: Definition,
    /// By `CONFIG SET`, until a restart: daemon-wide settings, and those of each tenant.
    pub(super) adjusted: Overrides,
    pub(super) adjusted_tenants: BTreeMap<String, Overrides>,
    /// The next change reads the TLS files. Others must not, since the files may be half replaced.
    pub(super) reads_tls_files: bool,
    /// Likewise for every `scripts-dir`, and not only one that is new.
    pub(super) reads_scripts: bool,
}

impl Plan {
    pub(crate) fn new(loaded: Config) -> Self {
        Self {
            loaded,
            made: Definition::default(),
            adjusted: Overrides::new(),
            adjusted_tenants: BTreeMap::new(),
            reads_tls_files: true,
            reads_scripts: true,
        }
    }

    /// The file declares no tenant, so the daemon behaves as one Redis.
    pub(super) fn is_single(&self) -> bool {
        self.loaded.declared.tenants.is_empty()
    }

    /// Forgets what commands made and the file now declares.
    pub(super) fn yield_to_file(&mut self) {
        let declared = &self.loaded.declared;
        self.made.tenants.retain(|name, _| !declared.tenants.contains_key(name));
        self.made.users.retain(|name, _| !declared.users.contains_key(name));
    }

    pub(super) fn config(&self) -> Result<Config, ConfigError> {
        let mut config = self.loaded.clone();
        config.apply(&self.adjusted).map_err(|problem| self.error(None, problem))?;
        Ok(config)
    }

    pub(super) fn error(&self, place: Option<&String>, problem: String) -> ConfigError {
        let place = place.cloned().unwrap_or_else(|| store::path(&self.loaded.dir).display().to_string());
        ConfigError { place, problem }
    }

    pub(super) fn tenants<'a>(&'a self, config: &Config) -> Tenants<'a> {
        static NO_OVERRIDES: TenantEntry = TenantEntry { port: None, settings: BTreeMap::new(), place: None };
        let listed = |definition: &'a Definition, origin| {
            definition.tenants.iter().map(move |(name, entry)| (name.as_str(), (origin, entry)))
        };
        let mut tenants: BTreeMap<_, _> =
            listed(&self.made, Origin::Command).filter(|(name, _)| *name != DEFAULT).collect();
        if self.is_single() || !config.requirepass.is_empty() {
            tenants
                .insert(DEFAULT, (Origin::Implicit, self.made.tenants.get(DEFAULT).unwrap_or(&NO_OVERRIDES)));
        }
        tenants.extend(listed(&self.loaded.declared, Origin::File));
        tenants
    }

    /// Finds a port that is used twice, without taking any.
    pub(super) fn check_ports(&self, config: &Config, tenants: &Tenants<'_>) -> Result<(), ConfigError> {
        let metrics = config.metrics_bind;
        let is_shared = |ip: &IpAddr| {
            ip.is_ipv4() == metrics.is_ipv4()
                && (*ip == metrics || ip.is_unspecified() || metrics.is_unspecified())
        };
        let metrics_port = config.bind.iter().any(is_shared).then_some(config.metrics_port);
        let of_daemon =
            [("port", Some(config.port)), ("tls-port", config.tls.port), ("metrics-port", metrics_port)];
        let of_daemon = of_daemon.map(|(name, port)| (config.places.get(name), port));
        let of_tenants = tenants.values().map(|(_, entry)| (entry.place.as_ref(), entry.port));
        let mut taken = HashMap::new();
        for (place, port) in of_daemon.into_iter().chain(of_tenants) {
            if let Some(port @ 1..) = port
                && let Some(earlier) = taken.insert(port, place)
            {
                return Err(self.error(place.or(earlier), format!("the port {port} is used twice")));
            }
        }
        Ok(())
    }

    /// The user `default`, before `requirepass`, unless the file declares it.
    ///
    /// Once the file declares tenants, it is no operator, and nothing that commands have stored can open it.
    pub(super) fn default_user(&self, config: &Config) -> Option<UserEntry> {
        let usual = format!("on nopass {EVERY_RIGHT}");
        let rules = if self.is_single() {
            format!("{} operator", self.made.users.get(DEFAULT).map_or(&usual, |entry| &entry.rules))
        } else {
            (!config.requirepass.is_empty()).then_some(usual)?
        };
        Some(UserEntry { tenant: DEFAULT.into(), rules, place: Some("requirepass".into()) })
    }

    /// Those of tenants that have left the file are among them.
    pub(super) fn users(&self, config: &Config) -> BTreeMap<&str, UserEntry> {
        let made = self.made.users.iter().filter(|(name, _)| *name != DEFAULT);
        let listed =
            made.chain(&self.loaded.declared.users).map(|(name, entry)| (name.as_str(), entry.clone()));
        let mut users: BTreeMap<_, _> =
            self.default_user(config).map(|entry| (DEFAULT, entry)).into_iter().chain(listed).collect();
        if let Some(entry) = users.get_mut(DEFAULT).filter(|_| !config.requirepass.is_empty()) {
            entry.rules += &format!(" #{}", PasswordHash::of(config.requirepass.as_bytes()));
        }
        users
    }
}
