//! The server as one running script sees it: its commands, and the checks between its steps.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;

use commands::flags::*;
use commands::{Catalog, CommandError, Flags, Unmatched, printable};
use keyspace::{SliceSet, Targets};
use scripting::{CallError, Failure, Host, Limit, LuaReply, Options, Program, Stop};
use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::repeat::is_repeatable;
use super::trace::Tracer;
use super::warden::{Code, KILLED, Subject};
use crate::blocking::time_out_at_once;
use crate::executor::{Context, Executor, Halt, Outcome};
use crate::quota::Quota;
use crate::schedule::fiber;
use crate::session::Caller;
use crate::stats::Tally;
use crate::table::{Action, Row};

pub(super) const MAX_LOGGED_BYTES: usize = 1024;
const WRITE_AFTER_RANDOM: &str = "ERR Write commands not allowed after non deterministic commands. \
    Call redis.replicate_commands() at the start of the script to allow them.";
/// Data that a script may always add with few arguments: one string of the largest size.
const FREE_GROWTH_BYTES: usize = 512 << 20;
/// After a write that adds or frees more than this, the clock is read.
const SLOW_WRITE_BYTES: usize = 64 << 10;

/// What is being run.
#[derive(Clone, Copy)]
pub(super) enum Task<'a> {
    Call(Program<'a>),
    Compile,
    LoadLibrary,
}

impl Task<'_> {
    #[inline]
    fn code(self) -> Code {
        match self {
            Self::Call(Program::Script(script)) => Code::Script(script.digest()),
            Self::Call(Program::Function(library, index)) => Code::Function(library.digest(), index),
            Self::Compile => Code::Compile,
            Self::LoadLibrary => Code::LoadLibrary,
        }
    }
}

pub(super) struct ScriptHost<'a> {
    executor: &'a mut Executor,
    caller: &'a mut Caller,
    catalog: &'a Catalog<Action>,
    task: Task<'a>,
    pub(super) declared: &'a [&'a [u8]],
    /// Commands with any of these flags are refused, or need a closer look.
    pub(super) suspect: Flags,
    pub(super) is_read_only: bool,
    /// Its effects are to depend only on the data and its arguments.
    is_deterministic: bool,
    /// So far, a replica that ran it would do exactly the same.
    is_repeatable: bool,
    has_written: bool,
    has_seen_random: bool,
    pending_before: usize,
    /// The arguments of its writes, where no effects record them.
    written_bytes: usize,
    /// The tenant's data when the script started, once that has mattered.
    base_bytes: Option<usize>,
    /// The data of the held slices after its last write.
    last_used_bytes: Option<usize>,
    /// The size of its Lua heap when it last polled.
    heap_bytes: usize,
    suspensions_seen: u32,
    stop_reason: Option<Halt>,
    /// The latest error of a command. It is counted once it is clear that the script does not end with it.
    uncounted_error: Option<Cow<'static, [u8]>>,
}

impl<'a> ScriptHost<'a> {
    #[inline]
    pub(super) fn new(
        executor: &'a mut Executor,
        caller: &'a mut Caller,
        catalog: &'a Catalog<Action>,
        task: Task<'a>,
    ) -> Self {
        let is_deterministic = executor.view.settings.deterministic_scripts;
        executor.is_under_way = true;
        let is_repeatable = is_deterministic
            && matches!(task, Task::Call(Program::Script(_)))
            && executor.may_offer_call()
            && caller.trace.is_none()
            && !caller.pass.is_restricted();
        if is_repeatable {
            executor.db.take_has_met_deadline();
        }
        let subject = Subject { code: task.code(), client: caller.client.id, started: executor.turn.now() };
        executor.turn.warden.begin(subject);
        Self {
            suspect: if is_deterministic || executor.view.write_refusal().is_some() {
                NO_SCRIPT | WRITE
            } else {
                NO_SCRIPT
            },
            declared: &[],
            is_read_only: false,
            is_deterministic,
            is_repeatable,
            has_written: false,
            has_seen_random: false,
            pending_before: executor.db.pending_bytes() + executor.outbox.memory_bytes(),
            written_bytes: 0,
            base_bytes: None,
            last_used_bytes: None,
            heap_bytes: 0,
            suspensions_seen: executor.turn.suspensions(),
            stop_reason: None,
            uncounted_error: None,
            executor,
            caller,
            catalog,
            task,
        }
    }

    #[inline]
    pub(super) fn options(&self) -> Options {
        Options { memory_bytes: self.executor.view.settings.lua_memory, deterministic: self.is_deterministic }
    }

    #[inline]
    pub(super) fn is_traced(&self) -> bool {
        self.caller.trace.is_some()
    }

    /// Lets `run` use this host through a tracer.
    #[cold]
    #[inline(never)]
    pub(super) fn traced<T>(&mut self, run: impl FnOnce(&mut dyn Host) -> T) -> T {
        let (mut trace, catalog, router) = (Box::default(), self.catalog, self.executor.db.router());
        let declared = self.declared;
        let result = run(&mut Tracer { host: self, catalog, router, declared, trace: &mut trace }.begin());
        self.caller.trace = Some(trace);
        result
    }

    /// Whether the run, which has ended, may go to replicas as itself.
    #[inline]
    pub(super) fn is_repeatable(&self) -> bool {
        self.is_repeatable && !self.executor.db.take_has_met_deadline()
    }

    /// Counts a command's last error, unless it is the script's own too and so is counted as the reply.
    #[inline]
    pub(super) fn count_caught_error(&mut self, result: &Result<(), Failure>, reply: &[u8]) {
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

    /// Ends the run, and says what its failure means for the request.
    #[inline]
    pub(super) fn finish<T>(self, result: Result<T, Failure>) -> Result<T, Halt> {
        self.executor.db.limit_effect_targets(Targets::all());
        let is_stopped = matches!(result, Err(Failure::Stopped));
        // This also keeps a script that was about to be run again from outliving its kill.
        if self.executor.turn.warden.end(&self.executor.local.tenant, self.executor.db.attached(), is_stopped)
        {
            return Err(Halt::Killed(KILLED.into()));
        }
        result.map_err(|failure| match failure {
            Failure::Error(line) => Halt::Raised(line),
            Failure::Limit(limit @ (Limit::Memory | Limit::ReplySize)) => {
                self.executor.over(Quota::ScriptMemory, Halt::Killed(limit.to_string().into()))
            }
            Failure::Limit(limit) => Halt::Killed(limit.to_string().into()),
            Failure::Stopped => self.stop_reason.expect("the host knows why it stopped the run"),
        })
    }

    fn kill_for(&mut self, quota: Quota, reason: impl Into<CommandError>) -> Stop {
        self.kill(self.executor.over(quota, reason))
    }

    fn stop(&mut self, reason: Halt) -> Stop {
        self.stop_reason.get_or_insert(reason);
        Stop
    }

    fn kill(&mut self, reason: impl Into<CommandError>) -> Stop {
        self.stop(Halt::Killed(reason.into()))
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
    fn reject(&mut self, index: Option<usize>, line: &'static str) -> CallError {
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

    #[inline]
    fn note_write(&mut self, flags: Flags, args: &[&[u8]]) -> Result<(), Stop> {
        let db = &self.executor.db;
        self.has_written = true;
        if !db.records_effects() {
            self.written_bytes += args.iter().map(|arg| arg.len()).sum::<usize>();
        }
        let settings = &self.executor.view.settings;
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
        let start_bytes = if flags.contains(GROWS) { 0 } else { base_bytes };
        let most_bytes = self.executor.ceiling_bytes().max(start_bytes.saturating_add(settings.lua_memory));
        match settings.maxmemory {
            0 if used_bytes > (2 * base_bytes).saturating_add(settings.lua_memory) => {
                Err(self.kill_for(Quota::ScriptMemory, Limit::Memory.to_string()))
            }
            _ if used_bytes > most_bytes => Err(self.kill_for(
                Quota::Memory,
                "OOM Script killed: its writes went past maxmemory by more than lua-memory",
            )),
            _ => Ok(()),
        }
    }

    /// Whether it has been killed or has run out of time, as of the last reading of the clock.
    fn check_alive(&mut self) -> Result<(), Stop> {
        let Executor { shard, turn, view, .. } = &*self.executor;
        let verdict = || turn.warden.verdict(shard, view.settings.script_timeout, turn.now());
        let Some(reason) = turn.warden.take_reason().or_else(verdict) else { return Ok(()) };
        let has_timed_out = turn.warden.has_timed_out(view.settings.script_timeout, turn.now());
        Err(if has_timed_out { self.kill_for(Quota::ScriptTime, reason) } else { self.kill(reason) })
    }

    /// Lets go of what it does not need, now that it is known to be slow.
    fn settle(&mut self) {
        self.executor.refresh();
        self.executor.keep_only_needed(self.declared);
    }

    /// Suspends it if its time slice is over.
    fn give_way(&mut self) -> Result<(), Stop> {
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

    /// Handles a command that has not replied.
    #[cold]
    fn recover(&mut self, index: usize, halt: Halt, out: &mut LuaReply) -> Result<(), CallError> {
        match halt {
            Halt::Error(CommandError::WouldBlock(block)) => time_out_at_once(&block, out),
            Halt::Needs(slices) => {
                return Err(self.stop(Halt::Needs(slices | self.executor.unobstructed())).into());
            }
            Halt::Killed(_) | Halt::Refused(_) => return Err(self.stop(halt).into()),
            Halt::Error(_) | Halt::Raised(_) => {
                self.executor.local.stats.tally(index, Tally::Failed, 1);
                return Err(self.error_reply(halt.into_line()));
            }
        }
        Ok(())
    }
}

impl Host for ScriptHost<'_> {
    #[inline]
    fn call(&mut self, args: &[&[u8]], out: &mut LuaReply) -> Result<(), CallError> {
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

    fn poll(&mut self, heap_bytes: usize) -> Result<(), Stop> {
        self.heap_bytes = heap_bytes;
        self.give_way()
    }

    #[inline]
    fn pending_bytes(&self) -> usize {
        self.executor.db.pending_bytes() + self.executor.outbox.memory_bytes() + self.written_bytes
            - self.pending_before
    }

    fn log(&mut self, level: u8, message: &[u8]) {
        let is_shown =
            [Level::TRACE, Level::DEBUG, Level::INFO].get(usize::from(level)).unwrap_or(&Level::WARN)
                <= &LevelFilter::current();
        if !is_shown || !self.caller.tenant.may_log() {
            return;
        }
        let message = &message[..message.len().min(MAX_LOGGED_BYTES)];
        let (tenant, code) = (&self.caller.tenant, self.task.code());
        let name = match code {
            Code::Script(digest) => Some(self.executor.shard.engine().script_name(tenant, digest)),
            _ => None,
        };
        let dropped = Some(tenant.dropped_log_lines.swap(0, Relaxed)).filter(|&lines| lines > 0);
        // Debug formatting keeps a script from forging lines of the log.
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    tenant = tenant.name(),
                    script = code.name(tenant),
                    name = name.as_deref().filter(|name| !name.is_empty()),
                    dropped,
                    "{:?}",
                    printable(message)
                )
            };
        }
        match level {
            0 => log!(trace),
            1 => log!(debug),
            2 => log!(info),
            _ => log!(warn),
        }
    }

    fn note_unrepeatable(&mut self) {
        self.is_repeatable = false;
    }

    fn replicate_commands(&mut self) -> bool {
        self.is_repeatable = false;
        self.is_deterministic &= self.has_written;
        !self.is_deterministic
    }

    fn set_repl(&mut self, flags: u8) -> Result<(), CallError> {
        if self.is_deterministic {
            return Err(
                self.reject(None, "ERR redis.set_repl() needs redis.replicate_commands() to be called first")
            );
        }
        self.executor.db.limit_effect_targets(Targets::from_bits_truncate(flags));
        Ok(())
    }

    fn acl_check(&mut self, args: &[&[u8]]) -> Result<bool, CallError> {
        self.is_repeatable = false;
        match self.catalog.find(args) {
            Ok((index, row)) => Ok(self.caller.pass.check(index, &row.spec, args).is_ok()),
            Err(Unmatched::Arity(_)) => {
                Err(self.reject(None, "ERR Wrong number of args for redis.acl_check_cmd()"))
            }
            Err(_) => Err(self.reject(None, "ERR Invalid command passed to redis.acl_check_cmd()")),
        }
    }
}

impl Executor {
    /// Compiles or loads something in a Lua state of this thread. It holds the connection's slice, as a
    /// script with no keys does, which bounds how many states can be in use at once.
    pub(super) fn prepare<T>(
        &mut self,
        caller: &mut Caller,
        task: Task<'_>,
        work: impl FnOnce(&mut scripting::Vm, Options, &mut dyn Host) -> Result<T, Failure>,
    ) -> Result<T, Halt> {
        if self.in_use().is_empty() {
            self.hold(SliceSet::only(caller.seat))?;
        }
        let (shard, mut lent, was_under_way) = (self.shard.clone(), self.borrow_state(), self.is_under_way);
        let mut host = ScriptHost::new(self, caller, shard.engine().catalog(), task);
        let result = work(&mut lent.vm, host.options(), &mut host);
        let result = host.finish(result);
        self.return_state(lent);
        self.is_under_way = was_under_way;
        result
    }
}
