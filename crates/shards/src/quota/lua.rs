//! `lua-memory-total`: the Lua memory of a tenant's suspended runs and stateful libraries.
//!
//! A run that ends within one time slice is bounded by `lua-memory` alone, and costs nothing here.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use scripting::{Functions, Vm};

use super::{Charge, Pool, Quota};
use crate::executor::{Executor, Halt, Outcome};
use crate::tenant::Tenant;

/// A run that holds less is not what fills the daemon, and may be the one that frees data.
const MODEST_RUN_BYTES: usize = 4 << 20;

/// What the states of a tenant's stateful libraries hold between calls.
#[derive(Default)]
pub(crate) struct LuaMemory {
    kept_bytes: AtomicUsize,
    charge: Mutex<Charge>,
}

impl Tenant {
    pub fn lua_bytes(&self) -> usize {
        self.lua.kept_bytes.load(Relaxed) + self.runs.memory_bytes()
    }

    fn replace_kept_lua(&self, old_bytes: usize, new_bytes: usize) {
        let charge = self.lua.charge.lock();
        let bytes = (self.lua.kept_bytes.load(Relaxed) + new_bytes).saturating_sub(old_bytes);
        self.lua.kept_bytes.store(bytes, Relaxed);
        charge.set(bytes);
    }

    /// For when libraries have come or gone.
    pub(crate) fn recount_kept_lua(&self, functions: &Functions) {
        let states =
            functions.libraries().filter_map(|loaded| Some(loaded.state.lock().as_ref()?.heap_bytes()));
        self.replace_kept_lua(self.lua.kept_bytes.load(Relaxed), states.sum());
    }
}

impl Executor {
    /// Takes a stateful library's state for a call, during which it counts as the run's.
    pub(crate) fn take_kept_state(&self, place: &Mutex<Option<Box<Vm>>>) -> Box<Vm> {
        let state = place.lock().take();
        self.local.tenant.replace_kept_lua(state.as_ref().map_or(0, |vm| vm.heap_bytes()), 0);
        state.unwrap_or_default()
    }

    pub(crate) fn keep_state(&self, place: &Mutex<Option<Box<Vm>>>, state: Option<Box<Vm>>) {
        self.local.tenant.replace_kept_lua(0, state.as_ref().map_or(0, |vm| vm.heap_bytes()));
        *place.lock() = state;
    }

    /// Whether a run that holds `own_bytes`, of which `uncounted_bytes` are not yet in the tenant's sum, may.
    pub(crate) fn check_lua_memory(&self, own_bytes: usize, uncounted_bytes: usize) -> Outcome {
        let (limit, tenant) = (self.view.settings.lua_memory_total, &self.local.tenant);
        let total = || tenant.lua_bytes() + uncounted_bytes;
        // Small runs are spared while a large one is at fault.
        if limit != 0 && total() > limit && (uncounted_bytes > 0 || own_bytes >= tenant.runs.largest_bytes())
        {
            let error =
                "OOM Script killed: the tenant's scripts hold too much Lua memory in all (lua-memory-total)";
            return Err(self.over(Quota::LuaMemory, Halt::Killed(error.into())));
        }
        if own_bytes > MODEST_RUN_BYTES && Pool::is_full() && !self.is_following {
            let error = "OOM Script killed: the daemon is out of memory (daemon-maxmemory)";
            return Err(self.over(Quota::DaemonMemory, Halt::Killed(error.into())));
        }
        Ok(())
    }
}
