//! Brings the roster into line with a plan, all or nothing.
//!
//! Invariant: whatever can fail, including binding ports and storing the plan, comes before any change.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use shards::access::{Profile, User};
use shards::{NamedScript, Pool};

use super::door::Door;
use super::plan::Tenants;
use super::roster::Member;
use super::{Origin, Plan, lifecycle, store};
use crate::config::{Config, ConfigError, UserEntry, check_fixed};
use crate::server::Server;
use crate::{logging, script_files};

/// The tenants whose settings a change may have touched.
#[derive(Clone, Copy)]
pub(super) enum Reach<'a> {
    All,
    One(&'a str),
    /// All, but only to check them, so no port is taken.
    Rehearsal,
    None,
}

struct TenantChange<'a> {
    name: &'a str,
    origin: Origin,
    config: Box<Config>,
    /// Some if its port changes.
    door: Option<Option<Door>>,
    /// Some if its `scripts-dir` has been read.
    scripts: Option<Vec<NamedScript>>,
}

impl Server {
    /// Edits a copy of the plan, and applies it if nothing is wrong with it.
    pub(super) fn change<T, E: From<ConfigError>>(
        &self,
        reach: Reach<'_>,
        edit: impl FnOnce(&mut Plan) -> Result<T, E>,
    ) -> Result<T, E> {
        self.change_held(&mut self.plan.lock(), reach, edit)
    }

    pub(super) fn change_held<T, E: From<ConfigError>>(
        &self,
        current: &mut Plan,
        reach: Reach<'_>,
        edit: impl FnOnce(&mut Plan) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut plan = current.clone();
        let result = edit(&mut plan)?;
        let mut config = plan.config()?;
        config.port = self.config().port;
        config.metrics_port = self.config().metrics_port;
        config.tls.port = self.config().tls.port;
        let tls = std::mem::take(&mut plan.reads_tls_files).then(|| config.tls.load()).transpose()?;
        let tenants = plan.tenants(&config);
        let mut users = plan.users(&config);
        users.retain(|_, entry| tenants.contains_key(entry.tenant.as_str()));

        let profiles = self.compile_changed(&plan, &config, &users)?;
        let changes = self.prepare_tenants(&plan, &config, &tenants, reach)?;
        if plan.made != current.made {
            store::save(&config.dir, &plan.made)?;
        }

        Pool::set_limit(config.daemon_maxmemory);
        logging::set_level(config.loglevel);
        self.set_config(config);
        if let Some(tls) = tls {
            *self.tls.write() = tls;
        }
        changes.into_iter().for_each(|change| self.apply_tenant(&plan, change));
        self.apply_users(&users, profiles);
        self.retire_others(&tenants);
        if plan.made != current.made || plan.loaded.declared != current.loaded.declared {
            self.replication.roster_version.send_modify(|version| *version += 1);
        }
        *current = Plan { reads_scripts: false, ..plan };
        Ok(result)
    }

    /// Finds the mistakes that would stop a start, and changes nothing. Returns how many tenants and users there are.
    pub(crate) fn check_plan(&self) -> Result<(usize, usize), ConfigError> {
        let plan = self.plan.lock();
        let config = plan.config()?;
        config.tls.load()?;
        let (tenants, users) = (plan.tenants(&config), plan.users(&config));
        self.compile_changed(&plan, &config, &users)?;
        self.prepare_tenants(&plan, &config, &tenants, Reach::Rehearsal)?;
        plan.check_ports(&config, &tenants)?;
        Ok((tenants.len(), users.len()))
    }

    fn compile_changed<'a>(
        &self,
        plan: &Plan,
        config: &Config,
        users: &BTreeMap<&'a str, UserEntry>,
    ) -> Result<Vec<(&'a str, Profile)>, ConfigError> {
        let public = config.public_address();
        let mut profiles = Vec::new();
        for (&name, entry) in users {
            let is_same = |(user, rules): &(Arc<User>, String)| {
                *rules == entry.rules && user.tenant().name() == entry.tenant
            };
            if self.roster().users.get(name).is_some_and(is_same) {
                continue;
            }
            let error = |problem| plan.error(entry.place.as_ref(), problem);
            let profile =
                self.compile(&entry.rules).map_err(|problem| error(format!("user {name:?}: {problem}")))?;
            if let Some(address) = public.filter(|_| profile.is_open()) {
                return Err(error(format!(
                    "refusing to listen on {address} without a password for user {name:?}"
                )));
            }
            profiles.push((name, profile));
        }
        Ok(profiles)
    }

    pub(super) fn compile(&self, rules: &str) -> Result<Profile, String> {
        let (mut profile, words) = (Profile::default(), rules.split_whitespace().collect::<Vec<_>>());
        profile.apply(&words, self.engine().catalog()).map_err(|error| error.to_string())?;
        Ok(profile)
    }

    fn prepare_tenants<'a>(
        &self,
        plan: &Plan,
        base: &Config,
        tenants: &Tenants<'a>,
        reach: Reach<'_>,
    ) -> Result<Vec<TenantChange<'a>>, ConfigError> {
        let (roster, mut changes, mut folded_names) = (self.roster(), Vec::new(), None);
        for (&name, &(origin, entry)) in tenants {
            let member = roster.member(name);
            let is_reached = matches!(reach, Reach::All) || matches!(reach, Reach::One(one) if one == name);
            if !is_reached && member.is_some_and(|member| member.origin == Some(origin)) {
                continue;
            }
            let error = |problem| plan.error(entry.place.as_ref(), format!("tenant {name:?}: {problem}"));
            if !roster.has(name) {
                let folded = folded_names.get_or_insert_with(|| {
                    roster.names().map(|name| name.to_ascii_lowercase()).collect::<HashSet<_>>()
                });
                if !folded.insert(name.to_ascii_lowercase()) {
                    return Err(error("another tenant has the same name but for letter case".into()));
                }
            }
            let overrides = [&entry.settings].into_iter().chain(plan.adjusted_tenants.get(name));
            let config = Box::new(base.for_tenant(origin != Origin::Implicit, overrides).map_err(error)?);
            if let Some(member) = member {
                check_fixed(&member.config, &config, |setting| setting.is_per_tenant)
                    .map_err(|fixed| error(fixed.problem))?;
            }
            let old_port = member.and_then(|member| member.door.as_ref()).map(|door| door.asked_port);
            let open = |port| {
                Door::bind(self.doorman(), &base.bind, port).map_err(|problem| error(problem.to_string()))
            };
            let keeps_door = old_port == entry.port || matches!(reach, Reach::Rehearsal);
            let door = if keeps_door { None } else { Some(entry.port.map(open).transpose()?) };
            let is_new_folder = member.is_none_or(|member| member.config.scripts_dir != config.scripts_dir);
            let read = || script_files::read_folder(&config.scripts_dir, &config.tenant);
            let scripts = (plan.reads_scripts || is_new_folder).then(read).transpose();
            let scripts = scripts.map_err(|problem| ConfigError {
                place: format!("scripts-dir of tenant {name:?}"),
                problem,
            })?;
            changes.push(TenantChange { name, origin, config, door, scripts });
        }
        Ok(changes)
    }

    fn apply_tenant(&self, plan: &Plan, change: TenantChange<'_>) {
        let TenantChange { name, origin, config, door, scripts } = change;
        let existing =
            self.roster().member(name).map(|member| (member.tenant.clone(), member.config != config));
        let (tenant, has_changed) =
            existing.unwrap_or_else(|| (lifecycle::open(self, name, &config, origin), false));
        if has_changed {
            lifecycle::reconfigure(self, &tenant, &config);
        }
        if let Some(scripts) = scripts {
            self.engine().preload(&tenant, &scripts);
        }
        if plan.made.suspended.contains(name) != tenant.is_suspended() {
            self.engine().set_suspended(&tenant, !tenant.is_suspended());
        }
        let roster = &mut *self.roster.write();
        roster.dormant.remove(name);
        let fresh =
            || Member { tenant, config: config.clone(), origin: None, users: BTreeMap::new(), door: None };
        let member = roster.members.entry(name.into()).or_insert_with(fresh);
        (member.origin, member.config) = (Some(origin), config);
        if let Some(door) = door {
            if let Some(old) = std::mem::replace(&mut member.door, door) {
                roster.ports.remove(&old.port);
            }
            if let Some(door) = &mut member.door {
                roster.ports.insert(door.port, name.into());
                door.open(self.doorman(), name);
            }
        }
    }

    fn apply_users(&self, users: &BTreeMap<&str, UserEntry>, profiles: Vec<(&str, Profile)>) {
        let (mut guard, mut changed) = (self.roster.write(), Vec::new());
        let roster = &mut *guard;
        let is_gone = |name: &String, (user, _): &mut (Arc<User>, String)| {
            users.get(name.as_str()).is_none_or(|entry| entry.tenant != user.tenant().name())
        };
        let gone: Vec<_> = roster.users.extract_if(is_gone).map(|(_, (user, _))| user).collect();
        for user in &gone {
            roster.members.get_mut(user.tenant().name()).map(|member| member.users.remove(user.name()));
        }
        for (name, profile) in profiles {
            let entry = &users[name];
            if let Some((user, rules)) = roster.users.get_mut(name) {
                rules.clone_from(&entry.rules);
                changed.push((user.clone(), profile));
            } else {
                let member = roster.members.get_mut(&entry.tenant).expect("tenants come before their users");
                let user = User::new(name, member.tenant.clone(), profile);
                member.users.insert(name.into(), user.clone());
                roster.users.insert(name.into(), (user, entry.rules.clone()));
            }
        }
        // A login holds the roster until its connection is listed, so none is missed below.
        drop(guard);
        gone.iter().for_each(|user| user.retire());
        changed.into_iter().for_each(|(user, profile)| user.set_profile(profile, self.engine().catalog()));
    }

    /// Closes the ports of the tenants that the plan lacks. They keep their data.
    fn retire_others(&self, tenants: &Tenants<'_>) {
        let is_leaving = |(name, member): &(&String, &Member)| {
            member.origin.is_some() && !tenants.contains_key(name.as_str())
        };
        let leaving: Vec<_> =
            self.roster().members.iter().filter(is_leaving).map(|(name, _)| name.clone()).collect();
        for name in leaving {
            let roster = &mut *self.roster.write();
            let member = roster.members.get_mut(&name).expect("changes never overlap");
            member.origin = None;
            member.door.take().map(|door| roster.ports.remove(&door.port));
            self.engine().evict_clients(&member.tenant);
        }
    }
}
