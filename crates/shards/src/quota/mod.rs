//! The bounds on what one tenant, and all of them together, may use.

mod buffers;
mod lua;
mod pool;
mod rate;

use std::sync::Arc;

pub(crate) use buffers::{BufferCharge, Buffers};
pub(crate) use lua::LuaMemory;
pub(crate) use pool::Charge;
pub use pool::Pool;
pub(crate) use rate::Bucket;

use crate::executor::Executor;
use crate::shard::Shard;
use crate::tenant::Tenant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quota {
    Memory,
    DaemonMemory,
    Rate,
    Connections,
    Buffers,
    ScriptTime,
    ScriptMemory,
    LuaMemory,
    Registry,
}

impl Quota {
    /// Each with the name of its setting.
    pub const ALL: [(Self, &str); 9] = [
        (Self::Memory, "maxmemory"),
        (Self::DaemonMemory, "daemon-maxmemory"),
        (Self::Rate, "max-requests-per-second"),
        (Self::Connections, "maxclients"),
        (Self::Buffers, "maxmemory-clients"),
        (Self::ScriptTime, "script-timeout"),
        (Self::ScriptMemory, "lua-memory"),
        (Self::LuaMemory, "lua-memory-total"),
        (Self::Registry, "script-registry-size"),
    ];
}

impl Shard {
    pub fn count_refusal(&self, tenant: &Arc<Tenant>, quota: Quota) {
        self.local(tenant).stats.count_refusal(quota);
    }
}

impl Executor {
    /// Counts a refusal, and hands its error back.
    #[cold]
    pub(crate) fn over<T>(&self, quota: Quota, error: T) -> T {
        self.local.stats.count_refusal(quota);
        error
    }
}
