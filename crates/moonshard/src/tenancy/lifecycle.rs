//! The one way in which a tenant begins, changes and ends, whether the file or a command asks.
//!
//! `config` is the tenant's own: the daemon's settings, with its overrides applied. Calls never overlap.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shards::{Engine, Tenant};

use crate::config::Config;
use crate::persistence::Persistence;

/// Holds a folder for each tenant that has stored anything.
pub fn folders(dir: &Path) -> PathBuf {
    dir.join("tenants")
}

/// Runs on no shard thread.
pub fn open(persistence: &Persistence, engine: &Arc<Engine>, name: &str, config: &Config) -> Arc<Tenant> {
    let tenant = engine.add_tenant(name, config.tenant.clone());
    persistence.open(engine, &tenant, &config.persistence);
    tenant
}

/// May run on a shard thread, so it must not wait.
pub fn reconfigure(persistence: &Persistence, tenant: &Arc<Tenant>, config: &Config) {
    tenant.set_settings(config.tenant.clone());
    if let Some(store) = persistence.store(tenant) {
        store.reconfigure(&config.persistence);
    }
}

/// Destroys a tenant and its data. `tenant` is `None` if only its files are left. Runs on no shard thread.
pub fn destroy(
    persistence: &Persistence,
    engine: &Arc<Engine>,
    name: &str,
    tenant: Option<&Arc<Tenant>>,
    dir: &Path,
) -> io::Result<()> {
    if let Some(tenant) = tenant {
        engine.remove_tenant(tenant);
        persistence.forget(tenant);
    }
    match std::fs::remove_dir_all(folders(dir).join(name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
