//! `EVAL`, `EVALSHA` and `FCALL`: finds the code, takes its slices, runs it, and undoes it if need be.

use std::rc::Rc;
use std::time::Duration;

use commands::Arity::AtLeast;
use commands::flags::*;
use commands::{Command, CommandError, Keys};
use keyspace::SliceSet;
use parking_lot::Mutex;
use resp::RespWriter;
use resp::number::parse_i64;
use scripting::{Digest, Ending, Program, Registered, ScriptFlags, Usage, Vm};

use super::host::{ScriptHost, Task};
use crate::clock::Moment;
use crate::executor::{Context, Executor, Halt, Outcome};
use crate::role::READ_ONLY;
use crate::session::Caller;
use crate::stats::{Counter, Tally};
use crate::table::{Action, Row};

/// For how long after a rerun a script's calls take every slice from the start.
const MARK_LIFETIME: Duration = Duration::from_secs(1);
const NO_SUCH_SCRIPT: &str = "NOSCRIPT No matching script. Please use EVAL.";

pub(super) fn commands() -> Vec<Row> {
    let (reads, writes) = (RUNS_SCRIPT | UNDOABLE | READ, RUNS_SCRIPT | UNDOABLE | REPLICATES);
    let row = |name, flags, action| Command::new(name, AtLeast(3), flags, Keys::Counted(2), action);
    vec![
        row("eval", writes, Action::wire(eval::<false>)),
        row("eval_ro", reads, Action::wire(eval::<true>)),
        row("evalsha", writes, Action::wire(evalsha::<false>)),
        row("evalsha_ro", reads, Action::wire(evalsha::<true>)),
        row("fcall", writes, Action::wire(fcall::<false>)),
        row("fcall_ro", reads, Action::wire(fcall::<true>)),
    ]
}

struct Call<'a> {
    words: &'a [&'a [u8]],
    keys: &'a [&'a [u8]],
    args: &'a [&'a [u8]],
    is_read_only: bool,
}

impl<'a> Call<'a> {
    #[inline]
    fn parse(
        words: &'a [&'a [u8]],
        is_read_only: bool,
        not_a_number: CommandError,
    ) -> Result<Self, CommandError> {
        let count = parse_i64(words[2]).ok_or(not_a_number)?;
        let count = usize::try_from(count).map_err(|_| "ERR Number of keys can't be negative")?;
        let (keys, args) = words[3..]
            .split_at_checked(count)
            .ok_or("ERR Number of keys can't be greater than number of args")?;
        Ok(Self { words, keys, args, is_read_only })
    }
}

struct Code<'a> {
    program: Program<'a>,
    flags: ScriptFlags,
    usage: &'a Usage,
    /// Where a stateful library keeps its one Lua state.
    own_state: Option<&'a Mutex<Option<Box<Vm>>>>,
}

impl<'a> Code<'a> {
    #[inline]
    fn of_script(Registered { script, usage, .. }: &'a Registered) -> Self {
        Self { program: Program::Script(script), flags: script.flags(), usage, own_state: None }
    }
}

fn eval<const READ_ONLY: bool>(
    Context { executor, caller }: &mut Context<'_>,
    words: &[&[u8]],
    out: &mut RespWriter,
) -> Outcome {
    let call = Call::parse(words, READ_ONLY, CommandError::NotInteger)?;
    let has_room = executor.make_room()?;
    executor.hold_declared(caller, &call)?;
    let (known, is_kept) = match executor.script_by_body(words[1]) {
        Ok(known) => (known, true),
        Err(digest) => {
            let entry = executor.compile(caller, digest, words[1])?;
            // With no room to record it, the script still runs.
            let is_kept = executor.register(caller, &entry, None).unwrap_or(false);
            (Rc::new(entry), is_kept)
        }
    };
    let code = Code::of_script(&known);
    let outcome = executor.call(caller, &code, &call, has_room, out);
    if !is_kept {
        executor.forget(known.script.digest());
    }
    outcome
}

fn evalsha<const READ_ONLY: bool>(
    Context { executor, caller }: &mut Context<'_>,
    words: &[&[u8]],
    out: &mut RespWriter,
) -> Outcome {
    if words[1].len() != 40 {
        return Err(executor.miss(None));
    }
    let call = Call::parse(words, READ_ONLY, CommandError::NotInteger)?;
    let has_room = executor.make_room()?;
    executor.hold_declared(caller, &call)?;
    let known = executor.script_by_name(words[1]).ok_or_else(|| executor.miss(Digest::from_hex(words[1])))?;
    let code = Code::of_script(&known);
    executor.call(caller, &code, &call, has_room, out)
}

fn fcall<const READ_ONLY: bool>(
    Context { executor, caller }: &mut Context<'_>,
    words: &[&[u8]],
    out: &mut RespWriter,
) -> Outcome {
    let call = Call::parse(words, READ_ONLY, "ERR Bad number of keys provided".into());
    let has_room = executor.make_room()?;
    if let Ok(call) = &call {
        executor.hold_declared(caller, call)?;
    }
    let view = executor.view.clone();
    let (loaded, index) = view.functions.find(words[1]).ok_or("ERR Function not found")?;
    let code = Code {
        program: Program::Function(&loaded.library, index),
        flags: loaded.library.functions()[index].flags | ScriptFlags::DECLARED,
        usage: &loaded.usage[index],
        own_state: loaded.library.is_stateful().then_some(&loaded.state),
    };
    executor.call(caller, &code, &call?, has_room, out)
}

impl Executor {
    #[cold]
    fn miss(&self, digest: Option<Digest>) -> Halt {
        self.local.stats.add(Counter::ScriptMisses, 1);
        if let Some(digest) = digest {
            self.shard.engine().registry.note_miss(self.local.tenant.id, digest);
        }
        NO_SUCH_SCRIPT.into()
    }

    /// Runs a script that a primary has run.
    pub(super) fn call_again(
        &mut self,
        caller: &mut Caller,
        entry: &Registered,
        words: &[&[u8]],
        out: &mut RespWriter,
    ) -> Outcome {
        self.call(
            caller,
            &Code::of_script(entry),
            &Call::parse(words, false, CommandError::NotInteger)?,
            true,
            out,
        )
    }

    /// The code is looked up only after this, so that it is what the slices' last holder left.
    #[inline]
    fn hold_declared(&mut self, caller: &Caller, call: &Call<'_>) -> Outcome {
        if call.keys.is_empty() {
            self.hold(SliceSet::only(caller.seat))?;
        } else if !self.holds_all() {
            self.hold(self.slices_of(call.keys))?;
        }
        self.refresh();
        Ok(())
    }

    #[inline]
    fn call(
        &mut self,
        caller: &mut Caller,
        code: &Code<'_>,
        call: &Call<'_>,
        has_room: bool,
        out: &mut RespWriter,
    ) -> Outcome {
        self.check_flags(code.flags, call, has_room)?;
        if code.own_state.is_some() {
            self.hold(self.db.router().all())?;
        } else if code.usage.is_spreading(self.turn.now().nanos) {
            self.hold(self.unobstructed())?;
        }
        let started = self.turn.now();
        self.advance_clock();
        self.collect_events();
        let (savepoint, outbox_len, database) = (self.db.savepoint(), self.outbox.len(), self.db.database());
        let (reply_start, first_effect) = (out.len(), self.db.effects_size().0);

        let mut lent = code.own_state.is_none().then(|| self.borrow_state());
        let mut own = code.own_state.map(|state| self.take_kept_state(state));
        let vm = lent.as_mut().map(|lent| &mut lent.vm).or(own.as_mut()).expect("it has one or the other");
        let (mut outcome, is_repeatable) = self.run_in(vm, caller, code, call, has_room, out);
        if let Some(lent) = lent {
            self.return_state(lent);
        }
        if let Some(vm) = &own
            && let Err(refusal) = self.check_own_state(vm, &outcome)
        {
            out.truncate(reply_start);
            outcome = Err(refusal);
        }

        let returned_error = out.as_bytes()[reply_start..].strip_prefix(b"-");
        let ending = match &outcome {
            Ok(()) if returned_error.is_none() => Ending::Returned,
            Ok(()) | Err(Halt::Error(_) | Halt::Raised(_)) => Ending::Failed,
            Err(Halt::Killed(_)) => Ending::Killed,
            Err(Halt::Needs(_) | Halt::Refused(_)) => Ending::Rerun,
        };
        let is_atomic =
            code.flags.contains(ScriptFlags::ATOMIC) || self.view.settings.script_rollback_on_error;
        // An error that a script chooses to return is its answer, and not a failure to undo.
        let is_undone = outcome.is_err() && (is_atomic || ending != Ending::Failed);
        match code.own_state {
            Some(state) if !is_undone => self.keep_state(state, own),
            Some(_) => self.shard.engine().dispose(own),
            None => {}
        }
        if is_undone {
            self.db.rollback_to(savepoint);
            self.outbox.truncate(outbox_len);
        } else if let (Ok(()), Some(line)) = (&outcome, returned_error) {
            self.count_returned_error(call, line);
        }
        self.db.select(database);
        if is_repeatable && outcome.is_ok() {
            self.offer_call(call.words, first_effect);
        }
        self.count_run(code.usage, started, ending);
        outcome
    }

    /// Code that declares its flags, and may write, is refused before it starts if its writes would be.
    #[inline]
    fn check_flags(&self, flags: ScriptFlags, call: &Call<'_>, has_room: bool) -> Outcome {
        if !flags.contains(ScriptFlags::DECLARED) || flags.contains(ScriptFlags::NO_WRITES) {
            return Ok(());
        }
        let refusal = match self.view.write_refusal().filter(|_| !self.is_following) {
            _ if call.is_read_only => "ERR Can not execute a script with write flag using *_ro command.",
            Some(READ_ONLY) => "READONLY Can not run script with write flag on readonly replica",
            Some(refusal) => refusal,
            None if has_room || flags.contains(ScriptFlags::ALLOW_OOM) => return Ok(()),
            None => self.out_of_memory(),
        };
        Err(refusal.into())
    }

    /// Also returns whether replicas could repeat the run.
    #[inline]
    fn run_in(
        &mut self,
        vm: &mut Vm,
        caller: &mut Caller,
        code: &Code<'_>,
        call: &Call<'_>,
        has_room: bool,
        out: &mut RespWriter,
    ) -> (Outcome, bool) {
        let (shard, reply_start) = (self.shard.clone(), out.len());
        let mut host = ScriptHost::new(self, caller, shard.engine().catalog(), Task::Call(code.program));
        (host.declared, host.has_room) = (call.keys, has_room);
        if call.is_read_only || code.flags.contains(ScriptFlags::NO_WRITES) {
            host.is_read_only = true;
            host.suspect |= WRITE | REPLICATES;
        }
        if !has_room && !code.flags.contains(ScriptFlags::ALLOW_OOM) {
            host.suspect |= GROWS;
        }
        let options = host.options();
        let result = if host.is_traced() {
            host.traced(|host| vm.run(code.program, call.keys, call.args, options, host, out))
        } else {
            vm.run(code.program, call.keys, call.args, options, &mut host, out)
        };
        host.count_caught_error(&result, &out.as_bytes()[reply_start..]);
        let is_repeatable = host.is_repeatable();
        (host.finish(result), is_repeatable)
    }

    /// A library's own Lua state is kept or dropped as its call ends, so no refusal can be left to the commit.
    fn check_own_state(&mut self, vm: &Vm, outcome: &Outcome) -> Outcome {
        if matches!(outcome, Ok(()) | Err(Halt::Raised(_))) {
            self.check_lua_memory(vm.heap_bytes(), vm.heap_bytes())?;
        }
        if self.db.has_own_changes() { self.reserve_effects() } else { Ok(()) }
    }

    #[cold]
    fn count_returned_error(&self, call: &Call<'_>, line: &[u8]) {
        self.local.stats.count_error(line);
        if let Ok(index) = self.shard.engine().catalog().identify(call.words) {
            self.local.stats.tally(index, Tally::Failed, 1);
        }
    }

    #[inline]
    fn count_run(&self, usage: &Usage, started: Moment, ending: Ending) {
        let (now, stats) = (self.turn.read_clock(), &self.local.stats);
        let nanos = now.nanos_since(started);
        usage.record(self.shard.index(), now.nanos, nanos, ending, self.db.touched().has_several());
        stats.add(if ending == Ending::Rerun { Counter::ScriptReruns } else { Counter::ScriptCalls }, 1);
        stats.add(Counter::ScriptNanos, nanos);
        match ending {
            Ending::Rerun => usage.mark_spreading((now + MARK_LIFETIME).nanos),
            Ending::Killed => stats.add(Counter::ScriptKills, 1),
            Ending::Failed => stats.add(Counter::ScriptErrors, 1),
            Ending::Returned => {}
        }
    }

    /// Scripts use `TIME` to make unique members, which works on Redis because no script there takes under a
    /// microsecond. So two runs in a row never see the same one.
    #[inline]
    fn advance_clock(&mut self) {
        if !self.is_under_way && self.db.now_us() == self.last_time_seen_us {
            self.db.begin(self.db.database(), self.turn.skip_microsecond().unix_us());
        }
    }
}
