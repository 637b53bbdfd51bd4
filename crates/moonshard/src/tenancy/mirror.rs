//! Lists a node's tenants and users for its replicas, and makes a replica's the same.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::apply::Reach;
use super::{DEFAULT, Refusal};
use crate::config::{Definition, check_tenant_name, check_user_name};
use crate::server::Server;

/// They describe a node's own link to its primary.
const UNSHARED_SETTINGS: [&str; 6] = [
    "replicaof",
    "masteruser",
    "masterauth",
    "replica-priority",
    "replica-announce-ip",
    "replica-announce-port",
];

#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) version: u64,
    /// Every tenant that has not been dropped, in use or not.
    names: BTreeSet<String>,
    /// What the file declares and what commands have made, alike.
    pub(crate) definition: Definition,
}

impl Listing {
    /// A name becomes that of a folder.
    pub(crate) fn check(&self) -> Result<(), String> {
        self.definition.tenants.keys().try_for_each(|name| check_tenant_name(name))?;
        self.definition.users.keys().try_for_each(|name| check_user_name(name))
    }
}

impl Server {
    /// It may wait for a change to be stored, and so runs on no shard thread.
    pub(crate) fn listing(&self) -> Listing {
        let plan = self.plan.lock();
        let (mut definition, declared) = (plan.made.clone(), &plan.loaded.declared);
        definition.tenants.extend(declared.tenants.clone());
        definition.users.extend(declared.users.clone().into_iter().filter(|(name, _)| name != DEFAULT));
        for entry in definition.tenants.values_mut() {
            entry.settings.retain(|name, _| !UNSHARED_SETTINGS.contains(&name.as_str()));
        }
        let (version, names) =
            (*self.replication.roster_version.borrow(), self.roster().names().cloned().collect());
        Listing { version, names, definition }
    }

    /// Makes each tenant that `follows` what it is in the listing, with its users. This node's file outranks it.
    pub(crate) fn mirror(&self, listing: &Listing, follows: impl Fn(&str) -> bool) -> Result<(), Refusal> {
        let (declared, theirs) = (self.plan.lock().loaded.declared.clone(), &listing.definition);
        let is_gone = |name: &&String| {
            follows(name)
                && *name != DEFAULT
                && !listing.names.contains(*name)
                && !declared.tenants.contains_key(*name)
        };
        let gone: Vec<_> = self.roster().names().filter(is_gone).cloned().collect();
        gone.iter().try_for_each(|name| self.drop_tenant(name, ""))?;
        let copy = |takes_ports: bool| {
            self.change(Reach::All, |plan| {
                let made = &mut plan.made;
                let mut old = std::mem::take(&mut made.tenants);
                for (name, entry) in theirs.tenants.iter().filter(|(name, _)| follows(name)) {
                    let (mut entry, own) = (entry.clone(), old.remove(name).unwrap_or_default());
                    entry.port = if takes_ports { entry.port } else { own.port };
                    let is_unshared =
                        |(name, _): &(String, String)| UNSHARED_SETTINGS.contains(&name.as_str());
                    entry.settings.extend(own.settings.into_iter().filter(is_unshared));
                    made.tenants.insert(name.clone(), entry);
                }
                made.tenants.extend(old.into_iter().filter(|(name, _)| !follows(name)));
                made.suspended.retain(|name| !follows(name));
                made.suspended.extend(theirs.suspended.iter().filter(|name| follows(name)).cloned());
                made.users.retain(|_, entry| !follows(&entry.tenant));
                for (name, entry) in theirs.users.iter().filter(|(_, entry)| follows(&entry.tenant)) {
                    made.users.entry(name.clone()).or_insert_with(|| entry.clone());
                }
                plan.yield_to_file();
                Ok::<_, Refusal>(())
            })
        };
        // A tenant's own port is taken already if both nodes are on one machine.
        copy(true).or_else(|_| copy(false))
    }
}
