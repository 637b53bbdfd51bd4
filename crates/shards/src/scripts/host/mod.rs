//! The server as one running script sees it.

mod checks;
mod commands;
mod log;

use std::borrow::Cow;

use ::commands::flags::*;
use ::commands::{Catalog, Flags, Unmatched};
use keyspace::{SliceSet, Targets};
pub(super) use log::MAX_LOGGED_BYTES;
use scripting::{CallError, Failure, Host, Limit, LuaReply, Options, Program, Stop};

use super::trace::Tracer;
use super::warden::{Code, KILLED, Subject};
use crate::executor::{Executor, Halt};
use crate::quota::Quota;
use crate::session::Caller;
use crate::table::Action;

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
    /// The tenant was within its memory when the script started.
    pub(super) has_room: bool,
    /// Its effects are to depend only on the data and its arguments.
    is_deterministic: bool,
    /// So far, a replica that ran it would do exactly the same.
    is_repeatable: bool,
    has_written: bool,
    /// Counted only to tell every so many.
    writes: u8,
    has_seen_random: bool,
    pending_before: usize,
    /// The arguments of its writes, where no effects record them.
    written_bytes: usize,
    /// The tenant's data when the script started, once that has mattered.
    base_bytes: Option<usize>,
    /// The data of the held slices when it was last weighed.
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
            has_room: false,
            is_deterministic,
            is_repeatable,
            has_written: false,
            writes: 0,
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

    /// Ends the run, and says what its failure means for the request.
    #[inline]
    pub(super) fn finish<T>(&mut self, result: Result<T, Failure>) -> Result<T, Halt> {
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
            Failure::Stopped => self.stop_reason.take().expect("the host knows why it stopped the run"),
        })
    }
}

impl Host for ScriptHost<'_> {
    #[inline]
    fn call(&mut self, args: &[&[u8]], out: &mut LuaReply) -> Result<(), CallError> {
        self.run_command(args, out)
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
        self.write_log(level, message);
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
