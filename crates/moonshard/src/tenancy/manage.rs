//! The changes that an operator can ask for. They wait for the disk, for the shards and for one
//! another, and so run on no shard thread.

use std::sync::Arc;
use std::time::Duration;

use shards::access::PasswordHash;

use super::apply::Reach;
use super::{DEFAULT, Plan, lifecycle, store};
use crate::config::{self, ConfigError, Setting, TenantEntry, UserEntry, check_tenant_name, check_user_name};
use crate::server::Server;

/// Why a change was not made, as a command's error says it.
pub(crate) struct Refusal(pub(crate) String);

impl From<ConfigError> for Refusal {
    fn from(error: ConfigError) -> Self {
        Self(error.to_string())
    }
}

impl From<String> for Refusal {
    fn from(text: String) -> Self {
        Self(text)
    }
}

/// A setting's name and its value, or `None` for the default.
pub(crate) type Assignment = (String, Option<String>);

fn refuse_if_declared(kind: &str, name: &str, place: Option<&Option<String>>) -> Result<(), Refusal> {
    let Some(place) = place else { return Ok(()) };
    let place = place.as_deref().unwrap_or_default();
    Err(format!("{kind} '{name}' is declared in the configuration file ({place}), and changes only there")
        .into())
}

impl Plan {
    fn check_tenant_is_managed(&self, name: &str) -> Result<(), Refusal> {
        refuse_if_declared("tenant", name, self.loaded.declared.tenants.get(name).map(|entry| &entry.place))
    }

    fn check_user_is_managed(&self, name: &str) -> Result<(), Refusal> {
        if name == DEFAULT && !self.is_single() {
            return Err("once the configuration file declares tenants, user 'default' changes only there"
                .to_owned()
                .into());
        }
        refuse_if_declared("user", name, self.loaded.declared.users.get(name).map(|entry| &entry.place))
    }

    fn assign(&mut self, name: &str, assignments: &[Assignment]) -> Result<(), Refusal> {
        let entry: &mut TenantEntry = self.made.tenants.entry(name.into()).or_default();
        for (setting, value) in assignments {
            entry.set(setting, value.as_deref())?;
            self.adjusted_tenants
                .get_mut(name)
                .zip(config::find(setting))
                .map(|(old, setting)| old.remove(setting.name));
        }
        Ok(())
    }
}

impl Server {
    /// Makes the tenants that the file declares and that commands have stored.
    pub(crate) fn start_tenants(&self) -> Result<(), ConfigError> {
        let dir = self.config().dir.clone();
        let folders = lifecycle::folders(&dir).read_dir().into_iter().flatten().flatten();
        let names = folders.filter_map(|folder| folder.file_name().into_string().ok());
        self.roster.write().dormant = names.filter(|name| check_tenant_name(name).is_ok()).collect();
        self.plan.lock().made = store::load(&dir)?;
        self.change(Reach::All, |plan| {
            plan.yield_to_file();
            Ok::<_, ConfigError>(())
        })?;
        for name in &self.roster().dormant {
            tracing::warn!("tenant {name} is not declared, and keeps its files until TENANT DROP");
        }
        Ok(())
    }

    /// Reads the file again. Where a value in it has changed, it outranks an earlier `CONFIG SET`.
    pub(crate) fn reload(&self) -> Result<(), ConfigError> {
        let outcome = self.change(Reach::All, |plan| {
            let source = plan.loaded.source.clone();
            (plan.reads_tls_files, plan.reads_scripts) = (true, true);
            let has_scripts = self
                .roster()
                .members
                .values()
                .any(|member| !member.config.scripts_dir.as_os_str().is_empty());
            if source.file.is_none() && !self.config().tls.is_used() && !has_scripts {
                return Err(ConfigError {
                    place: "--config".into(),
                    problem: "the daemon has no file to reload".into(),
                });
            }
            let old = std::mem::replace(&mut plan.loaded, source.load()?);
            config::check_fixed(&old, &plan.loaded, |_| true)?;
            // A file that is caught half written must not make everybody an operator.
            if plan.is_single() && !old.declared.tenants.is_empty() {
                let problem =
                    "it declares no tenant, which would make user default an operator; that needs a restart";
                let place = source.file.iter().map(|path| path.display().to_string()).collect();
                return Err(ConfigError { place, problem: problem.into() });
            }
            let is_same = |name: &str| {
                config::find(name).is_some_and(|setting| setting.get(&old) == setting.get(&plan.loaded))
            };
            plan.adjusted.retain(|name, _| is_same(name));
            for (tenant, adjusted) in &mut plan.adjusted_tenants {
                let entry = plan.loaded.declared.tenants.get(tenant);
                adjusted.retain(|name, _| {
                    is_same(name) && entry.is_none_or(|entry| !entry.settings.contains_key(name))
                });
            }
            plan.yield_to_file();
            Ok(())
        });
        match &outcome {
            Ok(()) => tracing::info!("reloaded the configuration"),
            Err(error) => tracing::error!("the configuration is unchanged: {error}"),
        }
        outcome
    }

    /// `CONFIG SET`: daemon-wide settings, and those of the caller's tenant. The values have been checked.
    /// It waits for another change to end for no longer than `patience`.
    pub(crate) fn adjust(
        &self,
        tenant: &str,
        values: &[(&Setting, String)],
        patience: Duration,
    ) -> Result<(), ConfigError> {
        let error = |setting: &Setting, problem| ConfigError { place: setting.name.into(), problem };
        let is_wide = values.iter().any(|(setting, _)| !setting.is_per_tenant);
        let mut current = self
            .plan
            .try_lock_for(patience)
            .ok_or_else(|| error(values[0].0, "another change is under way".into()))?;
        self.change_held(&mut current, if is_wide { Reach::All } else { Reach::One(tenant) }, |plan| {
            for (setting, value) in values {
                let entry = plan.loaded.declared.tenants.get(tenant);
                let place =
                    entry.filter(|entry| entry.settings.contains_key(setting.name)).map(|entry| &entry.place);
                refuse_if_declared("setting", setting.name, place)
                    .and_then(|()| self.check_is_active(tenant))
                    .map_err(|Refusal(problem)| error(setting, problem))?;
                plan.reads_tls_files |= setting.name.starts_with("tls-");
                let overrides = if setting.is_per_tenant {
                    plan.adjusted_tenants.entry(tenant.into()).or_default()
                } else {
                    &mut plan.adjusted
                };
                setting.record(overrides, value);
            }
            Ok(())
        })
    }

    fn check_is_active(&self, name: &str) -> Result<(), Refusal> {
        match self.roster().member(name) {
            Some(member) if member.origin.is_some() => Ok(()),
            _ => Err(format!("no such tenant '{name}'").into()),
        }
    }

    pub(crate) fn create_tenant(&self, name: &str, assignments: &[Assignment]) -> Result<(), Refusal> {
        check_tenant_name(name)?;
        self.change(Reach::One(name), |plan| {
            plan.check_tenant_is_managed(name)?;
            if self.check_is_active(name).is_ok() {
                return Err(format!("tenant '{name}' already exists").into());
            }
            // Whatever the name has left behind belongs to somebody else.
            if self.roster().has(name) || plan.made.users.values().any(|entry| entry.tenant == name) {
                return Err(format!(
                    "tenant '{name}' has left the file and keeps its data; TENANT DROP it first"
                )
                .into());
            }
            if name == DEFAULT {
                return Err("only the configuration file can declare tenant 'default'".to_owned().into());
            }
            plan.made.suspended.remove(name);
            plan.assign(name, assignments)
        })
    }

    pub(crate) fn set_tenant(&self, name: &str, assignments: &[Assignment]) -> Result<(), Refusal> {
        self.change(Reach::One(name), |plan| {
            plan.check_tenant_is_managed(name)?;
            self.check_is_active(name)?;
            plan.assign(name, assignments)
        })
    }

    pub(crate) fn suspend_tenant(&self, name: &str, is_suspended: bool) -> Result<(), Refusal> {
        self.change(Reach::One(name), |plan| {
            self.check_is_active(name)?;
            _ = if is_suspended {
                plan.made.suspended.insert(name.into())
            } else {
                plan.made.suspended.remove(name)
            };
            Ok(())
        })
    }

    /// The definition goes first. So a crash can leave files that must be dropped again, but never half a tenant.
    pub(crate) fn drop_tenant(&self, name: &str, own: &str) -> Result<(), Refusal> {
        let mut current = self.plan.lock();
        self.change_held(&mut current, Reach::None, |plan| {
            plan.check_tenant_is_managed(name)?;
            if name == DEFAULT && self.check_is_active(name).is_ok() {
                return Err("tenant 'default' is in use, and cannot be dropped".to_owned().into());
            }
            if name == own {
                return Err("an operator cannot drop its own tenant".to_owned().into());
            }
            let had_users = plan.made.users.extract_if(.., |_, entry| entry.tenant == name).count() > 0;
            if !had_users && !self.roster().has(name) {
                return Err(Refusal(format!("no such tenant '{name}'")));
            }
            plan.made.tenants.remove(name);
            plan.made.suspended.remove(name);
            plan.adjusted_tenants.remove(name);
            Ok(())
        })?;
        let member = self.roster.write().members.remove(name);
        let tenant = member.map(|member| member.tenant);
        let outcome = lifecycle::destroy(self, name, tenant.as_ref(), &current.loaded.dir);
        let dormant = &mut self.roster.write().dormant;
        _ = if outcome.is_ok() { dormant.remove(name) } else { dormant.insert(name.into()) };
        self.replication.roster_version.send_modify(|version| *version += 1);
        tracing::info!("dropped tenant {name}");
        outcome.map_err(|error| format!("cannot remove the files of tenant '{name}': {error}").into())
    }

    /// `ACL SETUSER`. A new user joins `tenant` or, without one, the operator's `own`.
    pub(crate) fn set_user(
        &self,
        name: &str,
        tenant: Option<&str>,
        own: &str,
        rules: &[Vec<u8>],
    ) -> Result<(), Refusal> {
        check_user_name(name)?;
        self.change(Reach::None, |plan| {
            plan.check_user_is_managed(name)?;
            let user = self.roster().user(name.as_bytes()).cloned();
            let home = plan
                .made
                .users
                .get(name)
                .map(|entry| entry.tenant.as_str())
                .or(user.as_ref().map(|user| user.tenant().name()));
            if let Some(home) = home.filter(|home| tenant.is_some_and(|tenant| tenant != *home)) {
                return Err(format!(
                    "user '{name}' is in tenant '{home}'; user names are unique across tenants"
                )
                .into());
            }
            let tenant = home.or(tenant).unwrap_or(own).to_owned();
            self.check_is_active(&tenant)?;
            let mut profile = user.map(|user| Arc::unwrap_or_clone(user.profile())).unwrap_or_default();
            profile.apply(rules, self.engine().catalog()).map_err(|error| error.to_string())?;
            let requirepass = self.config().requirepass.clone();
            if name == DEFAULT && !requirepass.is_empty() {
                profile.remove_password(PasswordHash::of(requirepass.as_bytes())).map_err(|_| {
                    "requirepass sets a password of user 'default'; change it with CONFIG SET".to_owned()
                })?;
                // So that it is as open as before, should requirepass be emptied.
                if profile.passwords().is_empty() {
                    profile.apply(&["nopass"], self.engine().catalog()).expect("it is a rule");
                }
            }
            plan.made
                .users
                .insert(name.into(), UserEntry { tenant, rules: profile.to_string(), place: None });
            Ok(())
        })
    }

    /// Returns how many there were.
    pub(crate) fn delete_users(&self, names: &[String]) -> Result<usize, Refusal> {
        if names.iter().any(|name| name == DEFAULT) {
            return Err("The 'default' user cannot be removed".to_owned().into());
        }
        self.change(Reach::None, |plan| {
            names.iter().try_for_each(|name| plan.check_user_is_managed(name))?;
            Ok(names.iter().filter_map(|name| plan.made.users.remove(name)).count())
        })
    }
}
