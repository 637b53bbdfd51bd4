//! The one way in which a tenant begins, changes and ends, whether the file or a command asks.
//!
//! `config` is the tenant's own: the daemon's settings, with its overrides applied. Calls never overlap, and
//! run on no shard thread.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shards::Tenant;

use super::Origin;
use crate::config::Config;
use crate::server::Server;

/// Holds a folder for each tenant that has stored anything.
pub fn folders(dir: &Path) -> PathBuf {
    dir.join("tenants")
}

pub(super) fn open(server: &Server, name: &str, config: &Config, origin: Origin) -> Arc<Tenant> {
    let tenant = server.engine().add_tenant(name, config.tenant.clone());
    server.replication.open(&server.doorman().server, &tenant, config, origin != Origin::Command);
    server.persistence.open(server.engine(), &tenant, &config.persistence);
    tenant
}

pub(super) fn reconfigure(server: &Server, tenant: &Arc<Tenant>, config: &Config) {
    tenant.set_settings(config.tenant.clone());
    if let Some(replicator) = server.replication.of(tenant) {
        replicator.reconfigure(&config.replication);
    }
    if let Some(store) = server.persistence.store(tenant) {
        store.reconfigure(&config.persistence);
    }
}

/// Destroys a tenant and its data. `tenant` is `None` if only its files are left.
pub(super) fn destroy(
    server: &Server,
    name: &str,
    tenant: Option<&Arc<Tenant>>,
    dir: &Path,
) -> io::Result<()> {
    let role_removal = server.replication.forget(name);
    if let Some(tenant) = tenant {
        server.engine().remove_tenant(tenant);
        server.persistence.forget(tenant);
    }
    role_removal?;
    match std::fs::remove_dir_all(folders(dir).join(name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
