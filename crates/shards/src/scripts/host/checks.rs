//! The checks between a script's steps: on its time, on the data that it adds, and for a kill.

use commands::flags::{FAST, GROWS, SWELLS};
use commands::{CommandError, Flags};
use scripting::{Host, Limit, Stop};

use super::ScriptHost;
use crate::executor::{Executor, Halt};
use crate::quota::Quota;
use crate::schedule::fiber;

/// Data that a script may always add with few arguments: one string of the largest size.
const FREE_GROWTH_BYTES: usize = 512 << 20;
/// After a write that adds or frees more than this, the clock is read.
const SLOW_WRITE_BYTES: usize = 64 << 10;
/// A command of constant time adds little beyond its arguments, so the data is not weighed after each.
const QUICK_WRITES_PER_CHECK: u8 = 16;

impl ScriptHost<'_> {
    #[inline]
    pub(super) fn note_write(&mut self, flags: Flags, args: &[&[u8]]) -> Result<(), Stop> {
        self.has_written = true;
        if !self.executor.db.records_effects() {
            self.written_bytes += args.iter().fold(0, |bytes, arg| bytes + arg.len());
        }
        self.writes = self.writes.wrapping_add(1);
        if self.has_room && flags.contains(FAST) && !self.writes.is_multiple_of(QUICK_WRITES_PER_CHECK) {
            return Ok(());
        }
        self.check_data(flags)
    }

    #[inline(never)]
    fn check_data(&mut self, flags: Flags) -> Result<(), Stop> {
        let (db, settings) = (&self.executor.db, &self.executor.view.settings);
        let ceiling = if settings.maxmemory == 0 { FREE_GROWTH_BYTES } else { 0 };
        let used_bytes = db.memory_bytes() + db.retained_bytes();
        // A command such as `SETRANGE` can take long with short arguments and a short reply.
        let last_bytes = self.last_used_bytes.replace(used_bytes);
        let was_slow = used_bytes.abs_diff(last_bytes.unwrap_or(used_bytes)) > SLOW_WRITE_BYTES;
        if used_bytes > ceiling {
            self.check_growth(flags)?;
        }
        if was_slow { self.give_way() } else { Ok(()) }
    }

    /// Short arguments can make much data, as with `SETRANGE` and `COPY`, so that is bounded too.
    fn check_growth(&mut self, flags: Flags) -> Result<(), Stop> {
        let (settings, used_bytes) = (&self.executor.view.settings, self.executor.used_bytes());
        let base_bytes = *self.base_bytes.get_or_insert(used_bytes);
        // A tenant that is past the ceiling may still delete, but not climb on from one script to the next.
        let start_bytes = if flags.intersects(GROWS | SWELLS) { 0 } else { base_bytes };
        let most_bytes = self.executor.ceiling_bytes().max(start_bytes.saturating_add(settings.lua_memory));
        match settings.maxmemory {
            0 if used_bytes > (2 * base_bytes).saturating_add(settings.lua_memory) => {
                Err(self.kill_for(Quota::ScriptMemory, Limit::Memory.to_string()))
            }
            _ if used_bytes > most_bytes => Err(self.kill_past_the_ceiling()),
            _ => Ok(()),
        }
    }

    pub(super) fn kill_past_the_ceiling(&mut self) -> Stop {
        self.kill_for(
            Quota::Memory,
            "OOM Script killed: its writes went past maxmemory by more than lua-memory",
        )
    }

    /// Whether it has been killed or has run out of time, as of the last reading of the clock.
    pub(super) fn check_alive(&mut self) -> Result<(), Stop> {
        let Executor { shard, turn, view, .. } = &*self.executor;
        let verdict = || turn.warden.verdict(shard, view.settings.script_timeout, turn.now());
        let Some(reason) = turn.warden.take_reason().or_else(verdict) else { return Ok(()) };
        let has_timed_out = turn.warden.has_timed_out(view.settings.script_timeout, turn.now());
        Err(if has_timed_out { self.kill_for(Quota::ScriptTime, reason) } else { self.kill(reason) })
    }

    /// Lets go of what it does not need, now that it is known to be slow.
    pub(super) fn settle(&mut self) {
        self.executor.refresh();
        // Their slices stay required, and there may be too many keys to hash at every suspension.
        self.executor.keep_only_needed(std::mem::take(&mut self.declared));
    }

    /// Suspends it if its time slice is over.
    pub(super) fn give_way(&mut self) -> Result<(), Stop> {
        if self.executor.turn.is_used_up() {
            self.settle();
            let memory_bytes = self.heap_bytes + self.pending_bytes();
            self.executor.turn.warden.memory_bytes.set(memory_bytes);
            fiber::suspend();
            self.suspensions_seen = self.executor.turn.suspensions();
            self.executor.check_lua_memory(memory_bytes, 0).map_err(|refusal| self.stop(refusal))?;
        }
        self.check_alive()
    }

    fn kill_for(&mut self, quota: Quota, reason: impl Into<CommandError>) -> Stop {
        self.kill(self.executor.over(quota, reason))
    }

    pub(super) fn stop(&mut self, reason: Halt) -> Stop {
        self.stop_reason.get_or_insert(reason);
        Stop
    }

    fn kill(&mut self, reason: impl Into<CommandError>) -> Stop {
        self.stop(Halt::Killed(reason.into()))
    }
}
