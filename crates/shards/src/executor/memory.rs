//! Keeps a tenant within `maxmemory`.

use keyspace::Policy;

use super::{Executor, Halt};

pub(crate) const OUT_OF_MEMORY: &str = "OOM command not allowed when used memory > 'maxmemory'.";
/// Eviction needs every slice, so it frees a little extra and leaves the next writes independent.
const MAX_EXTRA_FREED_BYTES: usize = 64 * 1024;
/// Even a tenant without keys takes memory, so `maxmemory 1` refuses every write, as on Redis.
const EMPTY_TENANT_BYTES: usize = 256;

impl Executor {
    /// The tenant's data, with the old values that this request may still have to put back.
    #[inline]
    pub(crate) fn used_bytes(&self) -> usize {
        let elsewhere = self.db.router().all().without(self.db.attached());
        let elsewhere_bytes: usize =
            elsewhere.iter().map(|index| self.local.tenant.slices[index].memory_bytes()).sum();
        elsewhere_bytes + self.db.memory_bytes() + self.db.retained_bytes()
    }

    #[inline]
    pub(crate) fn is_over_maxmemory(&self) -> bool {
        let maxmemory = self.view.settings.maxmemory;
        maxmemory != 0 && self.used_bytes().max(EMPTY_TENANT_BYTES) > maxmemory
    }

    /// Evicts as the policy allows, before a request starts. Returns whether there is room.
    #[inline]
    pub(crate) fn make_room(&mut self) -> Result<bool, Halt> {
        if self.is_over_maxmemory() { self.evict() } else { Ok(true) }
    }

    #[cold]
    fn evict(&mut self) -> Result<bool, Halt> {
        let settings = &self.view.settings;
        if settings.data.maxmemory_policy == Policy::NoEviction || self.in_transaction {
            return Ok(false);
        }
        let target = settings.maxmemory - (settings.maxmemory / 256).min(MAX_EXTRA_FREED_BYTES);
        self.hold(self.db.router().all())?;
        while self.db.memory_bytes() > target && self.db.evict() {
            self.reserve_effects()?;
            self.commit();
        }
        self.begin(self.db.database());
        Ok(!self.is_over_maxmemory())
    }
}
