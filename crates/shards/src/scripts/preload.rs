//! Scripts that a tenant has by its configuration. They are no part of its data: nothing records, replicates,
//! evicts or flushes them.

use std::sync::Arc;

use ahash::AHashMap;
use scripting::{Digest, Options, Registered, Script, Vm};

use super::sources::{explain, loader};
use crate::clock::Moment;
use crate::engine::Engine;
use crate::settings::Settings;
use crate::tenant::Tenant;

pub(crate) type Preloaded = AHashMap<Digest, Arc<Registered>>;

/// A script that is known to compile.
#[derive(Clone, Debug)]
pub struct NamedScript {
    name: String,
    script: Script,
}

/// Compiles scripts apart from any request.
#[derive(Default)]
pub struct Checker(Box<Vm>);

impl Checker {
    /// The error is the line that `SCRIPT LOAD` would give.
    pub fn check(&mut self, name: &str, body: &[u8], settings: &Settings) -> Result<NamedScript, String> {
        let options = Options { memory_bytes: settings.lua_memory, deterministic: false };
        let script = Script::parse(Digest::of(body), body).map_err(explain)?;
        self.0.compile(&script, options, &mut loader()).map_err(explain)?;
        Ok(NamedScript { name: name.into(), script })
    }
}

impl Engine {
    /// Replaces the tenant's preloaded scripts. One that it had already keeps its figures.
    pub fn preload(&self, tenant: &Tenant, scripts: &[NamedScript]) {
        let (old, mut new) = (tenant.preloaded(), Preloaded::new());
        for NamedScript { name, script } in scripts {
            new.entry(script.digest()).or_insert_with(|| {
                let known = old
                    .get(&script.digest())
                    .cloned()
                    .or_else(|| self.registry.get(tenant.id, script.digest()));
                let entry =
                    known.unwrap_or_else(|| self.registry.entry_for(script.clone(), Moment::now().nanos));
                entry.set_name(name);
                entry
            });
        }
        tenant.update(|state| {
            state.code_epoch += u64::from(old.keys().any(|digest| !new.contains_key(digest)));
            state.preloaded = Arc::new(new);
        });
    }

    /// The tenant's scripts, however they came.
    pub(crate) fn scripts_of(&self, tenant: &Tenant) -> Vec<Arc<Registered>> {
        let (preloaded, mut scripts) = (tenant.preloaded(), self.registry.entries(tenant.id));
        scripts.retain(|entry| !preloaded.contains_key(&entry.script.digest()));
        scripts.extend(preloaded.values().cloned());
        scripts
    }

    pub(crate) fn script_of(&self, tenant: &Tenant, digest: Digest) -> Option<Arc<Registered>> {
        tenant.preloaded().get(&digest).cloned().or_else(|| self.registry.get(tenant.id, digest))
    }
}
