//! Keeps the tenants' roles in one small file of `--dir`. A tenant that has never been a replica is not in it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use replication::{Address, Role};

use crate::state_file;

const HEADER: &str = "# Written by moonshard: the primary of each tenant. This outranks --replicaof.\n";
const NO_PRIMARY: &str = "no one";

#[derive(Default)]
pub(super) struct Roles {
    path: PathBuf,
    /// Held while the file is written.
    roles: Mutex<BTreeMap<String, Role>>,
}

impl Roles {
    pub(super) fn load(dir: &Path) -> io::Result<Self> {
        let path = dir.join("roles.toml");
        let read = || -> Result<_, Box<dyn std::error::Error>> {
            let text = state_file::read(&path)?.unwrap_or_default();
            let role = |text: &str| {
                if text == NO_PRIMARY { Ok(Role::Primary) } else { text.parse().map(Role::Replica) }
            };
            let entries = toml::from_str::<BTreeMap<String, String>>(&text)?.into_iter();
            entries.map(|(tenant, text)| Ok((tenant, role(&text)?))).collect()
        };
        let roles = read().map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        Ok(Self { path, roles: Mutex::new(roles) })
    }

    pub(super) fn get(&self, tenant: &str) -> Option<Role> {
        self.roles.lock().get(tenant).cloned()
    }

    /// Whether the node is new to replication, or some tenant still follows `primary`.
    pub(super) fn may_follow(&self, primary: &Address) -> bool {
        let roles = self.roles.lock();
        roles.is_empty()
            || roles.values().any(|role| matches!(role, Role::Replica(other) if other == primary))
    }

    pub(super) fn store<'a>(
        &self,
        tenants: impl IntoIterator<Item = &'a str>,
        role: Option<&Role>,
    ) -> io::Result<()> {
        let mut roles = self.roles.lock();
        let mut new = roles.clone();
        for tenant in tenants {
            match role {
                Some(role) => new.insert(tenant.into(), role.clone()),
                None => new.remove(tenant),
            };
        }
        if new != *roles {
            let show = |role: &Role| {
                if let Role::Replica(primary) = role { primary.to_string() } else { NO_PRIMARY.into() }
            };
            let texts: BTreeMap<_, _> = new.iter().map(|(tenant, role)| (tenant, show(role))).collect();
            state_file::replace(
                &self.path,
                &[HEADER, &toml::to_string(&texts).map_err(io::Error::other)?].concat(),
            )?;
            *roles = new;
        }
        Ok(())
    }
}
