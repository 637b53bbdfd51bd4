//! Who a connection is, and what it may do.
//!
//! Invariant: a change to a user changes its tenant's version. A connection that was found to need no
//! checks remembers the version at which it was, so its requests pay one comparison.

mod log;
mod login;
mod needs;
mod profile;
mod selector;

use std::sync::{Arc, Weak};

use commands::flags::*;
use commands::{Catalog, Spec};
pub(crate) use log::AccessLog;
pub use log::{LogEntry, Place};
use parking_lot::{Mutex, RwLock};
use profile::Rank;
pub use profile::{PasswordHash, Profile, RuleError};
pub use selector::{Denial, Selector, categories};

use crate::client::{Client, Link};
use crate::executor::{Executor, Halt, Outcome};
use crate::session::Caller;
use crate::table::Action;
use crate::tenant::Tenant;

pub struct User {
    name: String,
    tenant: Arc<Tenant>,
    profile: RwLock<Arc<Profile>>,
    links: Mutex<Vec<ReplicaLink>>,
}

/// A connection that is sent a replication stream. It makes no more requests that could be checked, and an
/// operator's may be listed in another tenant.
struct ReplicaLink {
    client: Weak<Client>,
    /// What it asked with, and the rank that its choice of tenant takes.
    command: usize,
    rank: Rank,
}

impl User {
    pub fn new(name: &str, tenant: Arc<Tenant>, profile: Profile) -> Arc<Self> {
        let profile = RwLock::new(Arc::new(profile));
        Arc::new(Self { name: name.into(), tenant, profile, links: Mutex::default() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn tenant(&self) -> &Arc<Tenant> {
        &self.tenant
    }

    pub fn profile(&self) -> Arc<Profile> {
        self.profile.read().clone()
    }

    /// Applies to its connections too, and ends whatever they wait for and may no longer have.
    pub fn set_profile(&self, profile: Profile, catalog: &Catalog<Action>) {
        let profile = Arc::new(profile);
        *self.profile.write() = profile.clone();
        self.tenant.update(|_| {});
        let denial = |command: usize, args: &[&[u8]]| {
            let spec = &catalog.commands()[command].spec;
            profile.check(command, spec, args).err().map(|denial| denial.error(&self.name, spec))
        };
        let monitor = catalog.identify(&[b"monitor"]).expect("the engine has this command");
        for client in self.tenant.clients().iter().filter(|client| client.labels().user == self.name) {
            client.unblock_if(denial);
            if client.activity().is_monitor && denial(monitor, &[b"monitor"]).is_some() {
                client.kill();
            }
        }
        self.tenant.drop_subscribers(|client, name, is_pattern| {
            client.labels().user == self.name && !profile.allows_channel(name, is_pattern)
        });
        self.review_links(catalog);
    }

    /// Closes the links that it has lost the right to.
    fn review_links(&self, catalog: &Catalog<Action>) {
        let mut links = self.links.lock();
        let profile = self.profile();
        links.retain(|ReplicaLink { client, command, rank }| {
            let spec = &catalog.commands()[*command].spec;
            let is_allowed =
                profile.rank() >= *rank && profile.check(*command, spec, &[spec.name.as_bytes()]).is_ok();
            let Some(client) = client.upgrade() else { return false };
            if !is_allowed {
                client.kill();
            }
            is_allowed
        });
    }

    /// Closes its connections.
    pub fn retire(&self) {
        *self.profile.write() = Arc::default();
        self.tenant.update(|_| {});
        let clients = self.tenant.clients();
        clients.iter().filter(|client| client.labels().user == self.name).for_each(|client| client.kill());
        self.links.lock().drain(..).filter_map(|link| link.client.upgrade()).for_each(|client| client.kill());
    }
}

/// A connection's user, and its copy of the user's rights.
#[derive(Default)]
pub(crate) struct Pass {
    /// None before a login, and for the daemon's own sessions, which have every right.
    user: Option<Arc<User>>,
    /// None if they allow every command, key and channel.
    restrictions: Option<Arc<Profile>>,
    rank: Rank,
    /// The tenant's version when the copy was made.
    copied_at: Option<u64>,
    /// The same, if there is then nothing to check but [`OPERATOR`].
    cleared_at: Option<u64>,
    /// The next request has been counted against the rate, and is only being tried again.
    pub(crate) has_paid: bool,
}

impl Pass {
    #[inline]
    pub(crate) fn is_restricted(&self) -> bool {
        self.restrictions.is_some()
    }

    fn user_name(&self) -> &str {
        self.user.as_ref().map_or("", |user| user.name())
    }

    pub(crate) fn check<'a>(&self, command: usize, spec: &Spec, args: &[&'a [u8]]) -> Result<(), Denial<'a>> {
        if !self.rank.allows(spec) {
            return Err(Denial::Operator);
        }
        self.restrictions.as_ref().map_or(Ok(()), |profile| profile.check(command, spec, args))
    }
}

impl Caller {
    pub fn user(&self) -> Option<&Arc<User>> {
        self.pass.user.as_ref()
    }

    pub fn is_operator(&self) -> bool {
        self.pass.rank == Rank::Operator
    }

    pub fn may_fail_over(&self) -> bool {
        self.pass.rank >= Rank::Failover
    }

    /// Notes that the running command makes it a replica's link, for as long as its user may have one.
    pub fn become_link(&self, catalog: &Catalog<Action>) {
        self.client.labels().link = Some(Link::Replica);
        if let (Some(user), Some(command)) = (self.user(), self.last_command) {
            let rank = if Arc::ptr_eq(&user.tenant, &self.tenant) { Rank::Failover } else { Rank::Operator };
            user.links.lock().push(ReplicaLink { client: Arc::downgrade(&self.client), command, rank });
            user.review_links(catalog);
        }
    }
}

impl Executor {
    /// Checks the user's rights, and that the tenant takes requests.
    #[inline]
    pub(crate) fn authorize(
        &self,
        caller: &mut Caller,
        command: usize,
        spec: &Spec,
        args: &[&[u8]],
    ) -> Outcome {
        if caller.pass.cleared_at == Some(self.view.version) && !spec.flags.contains(OPERATOR) {
            return Ok(());
        }
        self.authorize_in_full(caller, command, spec, args)
    }

    fn authorize_in_full(&self, caller: &mut Caller, command: usize, spec: &Spec, args: &[&[u8]]) -> Outcome {
        self.renew_pass(&mut caller.pass);
        if spec.flags.contains(NO_AUTH) || caller.pass.user.is_none() {
            return Ok(());
        }
        if let Err(denial) = caller.pass.check(command, spec, args) {
            let place = if caller.transaction.is_some() { Place::Transaction } else { Place::Request };
            caller.log_denial(denial, spec, place);
            return Err(Halt::Refused(denial.error(caller.pass.user_name(), spec).into()));
        }
        // To refuse MULTI would let the commands after it run one by one.
        if spec.flags.intersects(IMMEDIATE | OPERATOR) && spec.name != "exec" {
            return Ok(());
        }
        if self.view.is_suspended {
            return Err(Halt::Refused(self.local.tenant.suspension_error().into()));
        }
        if std::mem::take(&mut caller.pass.has_paid) || spec.flags.contains(IMMEDIATE) {
            return Ok(());
        }
        self.pay_for_request()
    }

    fn renew_pass(&self, pass: &mut Pass) {
        let version = Some(self.view.version);
        if pass.copied_at != version {
            let profile = pass.user.as_ref().map(|user| user.profile());
            pass.rank = profile.as_ref().map_or(Rank::Operator, |profile| profile.rank());
            pass.restrictions = profile.filter(|profile| !profile.allows_everything());
            let has_gate = self.view.is_suspended || self.view.settings.max_requests_per_second != 0;
            pass.cleared_at = version.filter(|_| !pass.is_restricted() && !has_gate);
            pass.copied_at = version;
        }
    }

    /// Checks a queued command again, since the rules may have changed.
    #[inline]
    pub(crate) fn authorize_queued(
        &self,
        caller: &Caller,
        command: usize,
        spec: &Spec,
        args: &[&[u8]],
    ) -> Outcome {
        caller.pass.check(command, spec, args).map_err(|denial| {
            caller.log_denial(denial, spec, Place::Transaction);
            denial.error_at_exec().into()
        })
    }
}

impl Caller {
    /// Checks a script's command. The rights are those that the user had when the script began.
    pub(crate) fn authorize_call(&self, command: usize, spec: &Spec, args: &[&[u8]]) -> Result<(), String> {
        self.pass.check(command, spec, args).map_err(|denial| {
            self.log_denial(denial, spec, Place::Script);
            denial.error_in_script(self.pass.user_name(), spec)
        })
    }
}
