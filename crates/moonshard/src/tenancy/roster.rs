//! The tenants and users that there are, and who a login is.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use shards::Tenant;
use shards::access::{PasswordHash, User};

use super::door::Door;
use super::{DEFAULT, Origin};
use crate::config::Config;

pub(crate) struct Member {
    pub(crate) tenant: Arc<Tenant>,
    /// With its own overrides applied.
    pub(crate) config: Box<Config>,
    /// None once it has left the file. It then has its data, and no users.
    pub(crate) origin: Option<Origin>,
    pub(crate) users: BTreeMap<String, Arc<User>>,
    pub(crate) door: Option<Door>,
}

#[derive(Default)]
pub(crate) struct Roster {
    pub(super) members: BTreeMap<String, Member>,
    /// Tenants that nothing declares, of which there are only files.
    pub(super) dormant: BTreeSet<String>,
    /// Each with the rules that it was made from.
    pub(super) users: HashMap<String, (Arc<User>, String)>,
    /// The tenants that have a port of their own.
    pub(super) ports: HashMap<u16, String>,
}

impl Roster {
    pub(crate) fn member(&self, name: &str) -> Option<&Member> {
        self.members.get(name)
    }

    /// Of all tenants that can be dropped.
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.members.keys().chain(&self.dormant)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.members.contains_key(name) || self.dormant.contains(name)
    }

    /// The daemon's tenant, if `default` is all there is.
    pub(crate) fn sole_tenant(&self) -> Option<&Arc<Tenant>> {
        self.members.get(DEFAULT).filter(|_| self.members.len() == 1).map(|member| &member.tenant)
    }

    pub(crate) fn user(&self, name: &[u8]) -> Option<&Arc<User>> {
        self.users.get(str::from_utf8(name).ok()?).map(|(user, _)| user)
    }

    /// Who a new connection to `port` is, if it needs no login.
    pub(crate) fn open_user(&self, port: u16) -> Option<&Arc<User>> {
        self.user(DEFAULT.as_bytes()).filter(|user| user.profile().is_open() && self.is_served_on(user, port))
    }

    fn is_served_on(&self, user: &User, port: u16) -> bool {
        self.ports.get(&port).is_none_or(|name| name == user.tenant().name())
    }

    /// On a tenant's own port, the name `default` stands for whichever of its users has the password.
    pub(crate) fn authenticate(&self, port: u16, name: &[u8], password: &[u8]) -> Option<&Arc<User>> {
        let hash = PasswordHash::of(password);
        match self.ports.get(&port).filter(|_| name == DEFAULT.as_bytes()) {
            Some(tenant) => self.members.get(tenant)?.users.values().find(|user| {
                let profile = user.profile();
                // A user that takes any password would hide those after it, and let every mistake in.
                profile.accepts(hash) && (!profile.is_open() || self.members[tenant].users.len() == 1)
            }),
            None => {
                self.user(name).filter(|user| user.profile().accepts(hash) && self.is_served_on(user, port))
            }
        }
    }

    /// The tenant whose business a failed login is.
    pub(crate) fn tenant_asked_for(&self, port: u16, name: &[u8]) -> Option<&Arc<Tenant>> {
        match self.ports.get(&port) {
            Some(tenant) => self.members.get(tenant).map(|member| &member.tenant),
            None => self.user(name).map(|user| user.tenant()).or(self.sole_tenant()),
        }
    }
}
