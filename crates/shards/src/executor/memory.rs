//! Keeps a tenant within `maxmemory`, and all of them within `daemon-maxmemory`.

use commands::{CommandError, Handler};
use keyspace::Policy;
use resp::RespWriter;

use super::{Executor, Halt, Outcome};
use crate::quota::{Pool, Quota};

const DAEMON_OUT_OF_MEMORY: &str = "OOM command not allowed when all tenants' memory > 'daemon-maxmemory'.";
const OUT_OF_MEMORY: &str = "OOM command not allowed when used memory > 'maxmemory'.";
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

    /// What no request may grow the tenant past, since nothing is evicted or refused halfway.
    #[inline]
    pub(crate) fn ceiling_bytes(&self) -> usize {
        let settings = &self.view.settings;
        let quota = if settings.maxmemory == 0 { Pool::limit_bytes() } else { settings.maxmemory };
        quota.saturating_add(settings.lua_memory)
    }

    /// Refuses a transaction whose data, records and messages have passed the ceiling by over `allowance`.
    #[inline]
    pub(crate) fn check_ceiling(&self, has_grown: bool, allowance: usize) -> Result<(), Halt> {
        let data_bytes = if has_grown { self.bytes_under_ceiling() } else { 0 };
        let bytes = data_bytes + self.db.pending_bytes() + self.outbox.memory_bytes();
        if bytes.saturating_sub(allowance) > self.ceiling_bytes() {
            return Err(self.past_the_ceiling());
        }
        Ok(())
    }

    #[inline]
    fn bytes_under_ceiling(&self) -> usize {
        match self.view.settings.maxmemory {
            // It does not pay to read other threads' slices for a bound that is this far off.
            0 => self.db.memory_bytes() + self.db.retained_bytes(),
            _ => self.used_bytes(),
        }
    }

    /// Runs a command that [swells](commands::Flags::SWELLS), and refuses it if it grows past the ceiling.
    #[inline(never)]
    pub(super) fn run_weighed(
        &mut self,
        handler: Handler<RespWriter>,
        args: &[&[u8]],
        out: &mut RespWriter,
    ) -> Outcome {
        let (ceiling_bytes, old_bytes) = (self.ceiling_bytes(), self.db.memory_bytes());
        self.db.set_max_value_bytes(ceiling_bytes);
        let result = handler(&mut self.db, args, out);
        self.db.end_command(args);
        // What it has replaced is freed at the commit.
        if matches!(result, Err(CommandError::TooLarge))
            || self.db.memory_bytes() > old_bytes
                && self.bytes_under_ceiling() - self.db.retained_bytes() > ceiling_bytes
        {
            return Err(self.past_the_ceiling());
        }
        Ok(result?)
    }

    /// Counts the refusal.
    #[cold]
    pub(crate) fn past_the_ceiling(&self) -> Halt {
        Halt::Refused(self.over(Quota::Memory, CommandError::TooLarge))
    }

    /// Evicts as the policy allows, before a request starts. Returns whether there is room.
    #[inline]
    pub(crate) fn make_room(&mut self) -> Result<bool, Halt> {
        if self.is_over_maxmemory() || Pool::is_full() { self.evict() } else { Ok(true) }
    }

    /// Counts a refusal for lack of room, and gives its error.
    #[cold]
    pub(crate) fn out_of_memory(&self) -> &'static str {
        if Pool::is_full() && !self.is_over_maxmemory() {
            self.over(Quota::DaemonMemory, DAEMON_OUT_OF_MEMORY)
        } else {
            self.over(Quota::Memory, OUT_OF_MEMORY)
        }
    }

    #[cold]
    fn evict(&mut self) -> Result<bool, Halt> {
        let settings = &self.view.settings;
        if settings.data.maxmemory_policy == Policy::NoEviction || self.in_transaction || self.view.is_replica
        {
            return Ok(false);
        }
        let mut target = match settings.maxmemory {
            0 => usize::MAX,
            limit => limit - (limit / 256).min(MAX_EXTRA_FREED_BYTES),
        };
        self.hold(self.db.router().all())?;
        // A tenant that writes while the daemon is full makes the room from its own keys, if it has enough.
        if let excess @ 1.. = Pool::excess_bytes()
            && let Some(rest) = self.db.memory_bytes().checked_sub(excess + MAX_EXTRA_FREED_BYTES)
        {
            target = target.min(rest);
        }
        while self.db.memory_bytes() > target && self.db.evict() {
            self.check_role()?;
            self.reserve_effects()?;
            self.commit();
        }
        self.begin(self.db.database());
        self.publish_held();
        Ok(!self.is_over_maxmemory() && !Pool::is_full())
    }
}
