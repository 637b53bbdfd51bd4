//! The `SCRIPT` commands that fill, read and empty the registry.

use std::sync::Arc;

use commands::Arity::{AtLeast, Exactly};
use commands::flags::*;
use commands::parse::is;
use commands::{Command, Keys};
use keyspace::Targets;
use resp::{Reply, RespWriter};
use scripting::{Admission, Digest, Failure, Registered, Script};

use super::host::Task;
use crate::executor::{Context, Executor, Halt, Outcome};
use crate::quota::Quota;
use crate::session::Caller;
use crate::table::{Action, Row};

/// Room for the words and lengths around a source, in the command that records it.
pub(super) const COMMAND_BYTES: usize = 96;

pub(super) fn commands() -> Vec<Row> {
    vec![
        Command::new("script|load", Exactly(3), NONE, Keys::None, Action::wire(load))
            .help("<script>", "Keep a script for EVALSHA, and give its digest."),
        Command::new("script|exists", AtLeast(3), NONE, Keys::None, Action::wire(exists))
            .help("<sha1> [<sha1> ...]", "Tell which of the scripts are kept."),
        Command::new("script|show", Exactly(3), NONE, Keys::None, Action::wire(show))
            .help("<sha1>", "Give a script's body."),
        Command::new("script|flush", AtLeast(2), NONE, Keys::None, Action::wire(flush))
            .help("[ASYNC|SYNC]", "Forget every script, and renew the Lua states."),
    ]
}

impl Executor {
    /// Checks a script that the registry lacks.
    pub(super) fn compile(
        &mut self,
        caller: &mut Caller,
        digest: Digest,
        body: &[u8],
    ) -> Result<Arc<Registered>, Halt> {
        let script = self.prepare(caller, Task::Compile, |vm, options, host| {
            let script = Script::parse(digest, body)?;
            vm.compile(&script, options, host)?;
            Ok::<_, Failure>(script)
        })?;
        Ok(self.shard.engine().registry.entry_for(script, self.turn.now().nanos))
    }

    /// Returns whether the registry has taken the script. `load` is the `SCRIPT LOAD` that pins it, if one does.
    pub(super) fn register(
        &mut self,
        caller: &Caller,
        entry: &Arc<Registered>,
        load: Option<&[&[u8]]>,
    ) -> Result<bool, Halt> {
        let (tenant, script, pins) = (&caller.tenant, &entry.script, load.is_some());
        // Under the lock, being there means having been recorded. Loading it again then needs no room.
        let is_present = |executor: &Self| {
            let present = executor.shard.engine().registry.get(tenant.id, script.digest());
            present.is_some_and(|present| !pins || present.is_pinned())
        };
        let (forwarded, order) = (load.filter(|_| self.forwards_code_calls()), tenant.code_order.lock());
        if forwarded.is_none() && is_present(self) {
            return Ok(true);
        }
        drop(order);
        self.change_code(caller, script.body().len() + COMMAND_BYTES, |executor| {
            if let Some(request) = forwarded.filter(|_| is_present(executor)) {
                executor.add_code(Targets::REPLICAS, request);
                return Ok(true);
            }
            let max_bytes = if pins && executor.is_following {
                usize::MAX / 2
            } else {
                executor.view.settings.script_registry_size
            };
            match executor.shard.engine().registry.add(tenant.id, entry, pins, max_bytes) {
                Admission::Refused => return Ok(false),
                Admission::KeptByEvicting => tenant.update(|state| state.code_epoch += 1),
                Admission::Kept => {}
            }
            executor
                .describe_code_call(&[b"SCRIPT", if pins { b"LOAD" } else { b"CACHE" }, script.body()], load);
            Ok(true)
        })
    }

    /// Has the Lua state that was just used drop something that the tenant does not keep.
    pub(super) fn forget(&self, digest: Digest) {
        let mut lent = self.borrow_state();
        lent.vm.forget(digest);
        self.return_state(lent);
    }
}

fn load(Context { executor, caller }: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let entry = match executor.script_by_body(args[2]) {
        Ok(known) => Arc::clone(&known),
        Err(digest) => executor.compile(caller, digest, args[2])?,
    };
    if !executor.register(caller, &entry, Some(args))? {
        executor.forget(entry.script.digest());
        let error =
            "OOM the loaded scripts fill the registry (script-registry-size); SCRIPT FLUSH empties it";
        return Err(executor.over(Quota::Registry, error.into()));
    }
    out.bulk(&entry.script.digest().hex());
    Ok(())
}

fn exists(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    out.array(args.len() - 2);
    for hex in &args[2..] {
        out.integer(
            Digest::from_hex(hex)
                .and_then(|digest| context.executor.script_by_digest(digest))
                .is_some()
                .into(),
        );
    }
    Ok(())
}

fn show(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let known = Digest::from_hex(args[2]).and_then(|digest| context.executor.script_by_digest(digest));
    out.bulk(known.ok_or("NOSCRIPT No matching script.")?.script.body());
    Ok(())
}

/// Both modes free the Lua states in the background.
pub(super) fn is_flush_mode(args: &[&[u8]]) -> bool {
    match args {
        [] => true,
        [mode] => is(mode, "sync") || is(mode, "async"),
        _ => false,
    }
}

fn flush(Context { executor, caller }: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    if !is_flush_mode(&args[2..]) {
        return Err("ERR SCRIPT FLUSH only support SYNC|ASYNC option".into());
    }
    executor.change_code(caller, COMMAND_BYTES, |executor| {
        executor.shard.engine().registry.flush(caller.tenant.id);
        caller.tenant.update(|state| state.code_epoch += 1);
        executor.describe_code_call(&[b"SCRIPT", b"FLUSH"], Some(args));
        Ok(())
    })?;
    out.ok();
    Ok(())
}
