//! Runs a command that a script calls, if the script may call it.

use std::borrow::Cow;

use commands::flags::*;
use commands::{CommandError, Flags, Unmatched};
use scripting::{CallError, Failure, LuaReply};

use super::ScriptHost;
use crate::blocking::time_out_at_once;
use crate::executor::{Context, Halt, Outcome};
use crate::scripts::repeat::is_repeatable;
use crate::stats::Tally;
use crate::table::{Action, Row};

const WRITE_AFTER_RANDOM: &str = "ERR Write commands not allowed after non deterministic commands. \
    Call redis.replicate_commands() at the start of the script to allow them.";

impl ScriptHost<'_> {
    #[inline]
    pub(super) fn run_command(&mut self, args: &[&[u8]], out: &mut LuaReply) -> Result<(), CallError> {
        let (index, row) = self.catalog.find(args).map_err(|unmatched| match unmatched {
            Unmatched::Command | Unmatched::Subcommand => {
                self.reject(None, "ERR Unknown Redis command called from script")
            }
            _ => self.reject(
                self.catalog.identify(args).ok(),
                "ERR Wrong number of args calling Redis command from script",
            ),
        })?;
        let flags = row.spec.flags;
        if self.caller.pass.is_restricted() && !flags.contains(NO_SCRIPT) {
            self.authorize(index, row, args)?;
        }
        if flags.intersects(self.suspect)
            && let Some(objection) = self.objection(flags)
        {
            return Err(self.reject(Some(index), objection));
        }
        self.executor.local.stats.tally(index, Tally::Calls, 1);
        if !flags.contains(FAST) {
            out.give_up_when(self.executor.turn.warden.is_called_off.clone());
            if flags.contains(SWELLS) {
                self.executor.db.set_max_value_bytes(self.executor.ceiling_bytes());
            }
        }
        let outcome = self.dispatch(row, args, out);
        // A long command has given way, and may have been cut short by a kill.
        if self.suspensions_seen != self.executor.turn.suspensions() {
            self.suspensions_seen = self.executor.turn.suspensions();
            self.check_alive()?;
            self.settle();
        }
        if let Err(halt) = outcome {
            self.recover(index, halt, out)?;
        }
        if flags.contains(WRITE) {
            self.note_write(flags, args)?;
        }
        if flags.contains(RANDOM) {
            self.has_seen_random = true;
            if row.spec.name == "time" {
                self.executor.last_time_seen_us = self.executor.db.now_us();
            }
        }
        if self.is_deterministic {
            self.is_repeatable = self.is_repeatable && is_repeatable(row);
            if flags.contains(UNORDERED) && !out.sort_strings() {
                self.is_repeatable = false;
            }
        }
        Ok(())
    }

    #[cold]
    fn objection(&self, flags: Flags) -> Option<&'static str> {
        let suspect = flags & self.suspect;
        if suspect.contains(NO_SCRIPT) {
            Some("ERR This Redis command is not allowed from script")
        } else if self.is_read_only && flags.intersects(WRITE | REPLICATES) {
            Some("ERR Write commands are not allowed from read-only scripts.")
        } else if let Some(refusal) = self.executor.view.write_refusal()
            && flags.contains(WRITE)
            && !self.has_written
            && !self.executor.is_following
        {
            Some(refusal)
        } else if self.is_deterministic && self.has_seen_random && flags.contains(WRITE) {
            Some(WRITE_AFTER_RANDOM)
        } else {
            // Failing halfway would be worse than the excess, so a script that has written may go on.
            (suspect.contains(GROWS) && !self.has_written).then(|| self.executor.out_of_memory())
        }
    }

    #[cold]
    pub(super) fn reject(&mut self, index: Option<usize>, line: &'static str) -> CallError {
        index.into_iter().for_each(|index| self.executor.local.stats.tally(index, Tally::Rejected, 1));
        self.error_reply(line.as_bytes().into())
    }

    fn authorize(&self, index: usize, row: &Row, args: &[&[u8]]) -> Result<(), CallError> {
        self.caller.authorize_call(index, &row.spec, args).map_err(|line| {
            self.executor.local.stats.tally(index, Tally::Rejected, 1);
            CallError::Reply(line.into_bytes().into())
        })
    }

    #[inline]
    fn dispatch(&mut self, row: &Row, args: &[&[u8]], out: &mut LuaReply) -> Outcome {
        let executor = &mut *self.executor;
        if !executor.view.monitors.is_empty() {
            executor.show_to_monitors("lua", &row.spec, args);
        }
        match &row.handler {
            Action::Data(_, handler) => {
                executor.hold_keys(&row.spec, args)?;
                let result = handler(&mut executor.db, args, out);
                executor.db.end_command(args);
                executor.collect_events();
                Ok(result?)
            }
            Action::Shared(handler) => handler(&mut Context { executor, caller: self.caller }, args, out),
            Action::Wire(_) => unreachable!("these have the flag NO_SCRIPT"),
        }
    }

    /// Handles a command that has not replied.
    #[cold]
    fn recover(&mut self, index: usize, halt: Halt, out: &mut LuaReply) -> Result<(), CallError> {
        match halt {
            Halt::Error(CommandError::WouldBlock(block)) => time_out_at_once(&block, out),
            Halt::Needs(slices) => {
                return Err(self.stop(Halt::Needs(slices | self.executor.unobstructed())).into());
            }
            Halt::Error(CommandError::TooLarge) => return Err(self.kill_past_the_ceiling().into()),
            Halt::Killed(_) | Halt::Refused(_) => return Err(self.stop(halt).into()),
            Halt::Error(_) | Halt::Raised(_) => {
                self.executor.local.stats.tally(index, Tally::Failed, 1);
                return Err(self.error_reply(halt.into_line()));
            }
        }
        Ok(())
    }

    /// Counts a command's last error, unless it is the script's own too and so is counted as the reply.
    #[inline]
    pub(in crate::scripts) fn count_caught_error(&mut self, result: &Result<(), Failure>, reply: &[u8]) {
        let Some(line) = self.uncounted_error.take() else { return };
        let ending = match result {
            Err(Failure::Error(raised)) => Some(&raised[..]),
            _ => reply.strip_prefix(b"-"),
        };
        if !ending.is_some_and(|ending| ending.starts_with(&line)) {
            self.executor.local.stats.count_error(&line);
        }
    }

    #[cold]
    fn error_reply(&mut self, line: Cow<'static, [u8]>) -> CallError {
        // It may stem from a limit, which a replica does not have.
        self.is_repeatable = false;
        if let Some(caught) = self.uncounted_error.replace(line.clone()) {
            self.executor.local.stats.count_error(&caught);
        }
        CallError::Reply(line)
    }
}
