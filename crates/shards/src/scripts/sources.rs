//! Turns a tenant's scripts and functions into their sources, and back, apart from any request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use keyspace::Code;
use scripting::{Detached, Digest, Failure, Functions, Host, Loaded, Options, Registered, Script, Stop, Vm};

use crate::clock::Moment;
use crate::engine::Engine;
use crate::executor::Executor;
use crate::settings::Settings;

/// Far more than `FUNCTION LOAD` allows, so that what loaded once loads again on a busy machine.
const LOAD_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn sources(functions: &Functions, scripts: &[Arc<Registered>]) -> Code {
    Code {
        libraries: functions
            .libraries()
            .map(|Loaded { library, .. }| (library.name().into(), library.code().into()))
            .collect(),
        scripts: scripts.iter().map(|entry| (entry.script.body().into(), entry.is_pinned())).collect(),
    }
}

pub(crate) struct Compiled {
    functions: Functions,
    /// With whether each is pinned.
    scripts: Vec<(Arc<Registered>, bool)>,
}

pub(super) fn explain(failure: Failure) -> String {
    match failure {
        Failure::Error(line) => commands::printable(&line).to_string(),
        Failure::Limit(limit) => limit.to_string(),
        Failure::Stopped => format!("it took over {LOAD_TIMEOUT:?}"),
    }
}

pub(crate) fn compile(code: &Code, settings: &Settings, engine: &Engine) -> Result<Compiled, String> {
    let options = Options { memory_bytes: settings.lua_memory, deterministic: false };
    let mut functions = Functions::default();
    for (name, source) in &code.libraries {
        let library = Box::<Vm>::default().load_library(source, options, &mut loader());
        library
            .map_err(explain)
            .and_then(|library| functions.add(library, engine.shards()))
            .map_err(|cause| format!("the library {name:?} does not load: {cause}"))?;
    }
    let entry = |(body, &is_pinned): (&Vec<u8>, _)| {
        let digest = Digest::of(body);
        let script = Script::parse(digest, body)
            .map_err(|failure| format!("the script {digest} does not load: {}", explain(failure)))?;
        Ok((engine.registry.entry_for(script, Moment::now().nanos), is_pinned))
    };
    Ok(Compiled { functions, scripts: code.scripts.iter().map(entry).collect::<Result<_, String>>()? })
}

impl Compiled {
    pub(crate) fn install(self, executor: &Executor) {
        let (registry, tenant) = (&executor.shard.engine().registry, &executor.local.tenant);
        registry.flush(tenant.id);
        // A pinned script was promised to stay, even if the bound has been lowered since.
        for (pins, max_bytes) in
            [(true, usize::MAX / 2), (false, executor.view.settings.script_registry_size)]
        {
            for (entry, _) in self.scripts.iter().filter(|(_, is_pinned)| *is_pinned == pins) {
                registry.add(tenant.id, entry, pins, max_bytes);
            }
        }
        tenant.update(|state| {
            state.functions = Arc::new(self.functions);
            state.code_epoch += 1;
        });
    }
}

/// The host of code that starts to load now. A library's log lines were written when it was first loaded.
pub(super) fn loader() -> impl Host {
    let started = Instant::now();
    Detached(move || if started.elapsed() > LOAD_TIMEOUT { Err(Stop) } else { Ok(()) })
}
