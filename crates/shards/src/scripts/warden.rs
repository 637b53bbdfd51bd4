//! Watches over the script that an executor is running: shows it to others, and decides when it must stop.
//!
//! It is reached from the script's hook and from outside its fiber, so a script that is deep in one long
//! command is seen and stopped like any other.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use commands::CommandError;
use keyspace::SliceSet;
use scripting::Digest;

use super::runs::Run;
use crate::clock::Moment;
use crate::local::Local;
use crate::schedule::turns::TIME_SLICE;
use crate::shard::Shard;
use crate::tenant::Tenant;

pub(super) const KILLED: &str = "ERR Script killed by user with SCRIPT KILL...";
const STOPPING: &str = "ERR Script killed: the server is shutting down";
/// Half a second of its own. Waiting for a turn does not count, so a busy neighbour cannot fail a load.
const MAX_LOAD_SLICES: u32 = (500_000 / TIME_SLICE.as_micros()) as u32;

/// What is being run, in a form that is cheap to note for every call.
#[derive(Clone, Copy)]
pub(super) enum Code {
    Script(Digest),
    /// A library's digest, and an index into its functions.
    Function(Digest, usize),
    Compile,
    LoadLibrary,
}

impl Code {
    fn digest(self) -> Option<Digest> {
        match self {
            Self::Script(digest) | Self::Function(digest, _) => Some(digest),
            Self::Compile | Self::LoadLibrary => None,
        }
    }

    pub(super) fn name(self, tenant: &Tenant) -> String {
        match self {
            Self::Script(digest) => digest.to_string(),
            Self::Function(digest, index) => {
                let functions = tenant.functions();
                let loaded = functions.libraries().find(|loaded| loaded.library.digest() == digest);
                loaded.map_or("(deleted)".into(), |loaded| loaded.library.functions()[index].name.clone())
            }
            Self::Compile | Self::LoadLibrary => "(loading)".into(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Subject {
    pub(super) code: Code,
    pub(super) client: u64,
    pub(super) started: Moment,
}

#[derive(Default)]
pub(crate) struct Warden {
    subject: Cell<Option<Subject>>,
    /// Set once the script has outlasted a time slice.
    run: RefCell<Option<Arc<Run>>>,
    kill_flag_seen: Cell<Option<u64>>,
    slices_used: Cell<u32>,
    pub(super) memory_bytes: Cell<usize>,
    /// The script is to stop, so the command that it is in may skip the rest of its work.
    pub(crate) is_called_off: Rc<Cell<bool>>,
    reason: Cell<Option<CommandError>>,
    /// It runs a primary's scripts, which nothing but a shutdown may stop.
    pub(crate) is_exempt: Cell<bool>,
}

impl Warden {
    #[inline]
    pub(super) fn begin(&self, subject: Subject) {
        self.subject.set(Some(subject));
        self.kill_flag_seen.set(None);
    }

    /// Returns whether a kill has hit the script. One that comes as the script returns misses it.
    #[inline]
    pub(super) fn end(&self, tenant: &Tenant, held: SliceSet, is_stopped: bool) -> bool {
        self.subject.set(None);
        self.run.take().is_some_and(|run| {
            self.is_called_off.set(false);
            self.reason.set(None);
            self.memory_bytes.set(0);
            self.slices_used.set(0);
            held.iter().for_each(|index| tenant.slices[index].lock.set_busy(false));
            tenant.runs.remove(&run, is_stopped)
        })
    }

    /// Why the script must stop, if it must.
    pub(super) fn verdict(&self, shard: &Shard, timeout: Duration, now: Moment) -> Option<CommandError> {
        let Subject { code, .. } = self.subject.get()?;
        let kill_flag = shard.engine().post(shard.index()).kill_flag.load(SeqCst);
        if self.kill_flag_seen.get() != Some(kill_flag) {
            if shard.engine().is_stopping() {
                return Some(STOPPING.into());
            }
            if self.run.borrow().as_ref().is_some_and(|run| run.is_condemned()) {
                return Some(KILLED.into());
            }
            self.kill_flag_seen.set(Some(kill_flag));
        }
        if self.is_exempt.get() {
            return None;
        }
        if matches!(code, Code::LoadLibrary) && self.slices_used.get() > MAX_LOAD_SLICES {
            return Some("ERR FUNCTION LOAD timeout".into());
        }
        self.has_timed_out(timeout, now).then(|| {
            format!("ERR Script killed: it ran longer than its time limit of {timeout:?} (script-timeout)")
                .into()
        })
    }

    pub(super) fn has_timed_out(&self, timeout: Duration, now: Moment) -> bool {
        !timeout.is_zero() && self.subject.get().is_some_and(|subject| now - subject.started > timeout)
    }

    /// Follows every suspension. Shows the script, if that is what runs, to `SCRIPT RUNNING` and `SCRIPT KILL`.
    pub(crate) fn inspect(&self, shard: &Shard, local: &Local, held: SliceSet, now: Moment) {
        let Some(Subject { code, client, started }) = self.subject.get().filter(|_| !self.is_exempt.get())
        else {
            return;
        };
        self.slices_used.update(|slices| slices.saturating_add(1));
        let (tenant, settings) = (&local.tenant, &local.view().settings);
        let run = self.run.take().unwrap_or_else(|| {
            tenant.runs.add(Run {
                digest: code.digest(),
                name: match code {
                    Code::Script(digest) => shard.engine().script_name(tenant, digest),
                    _ => code.name(tenant).into(),
                },
                is_function: matches!(code, Code::Function(..)),
                client,
                thread: shard.index(),
                started,
                progress: Default::default(),
                charge: Default::default(),
                is_condemned: false.into(),
            })
        });
        let is_overdue = !settings.lua_time_limit.is_zero() && now - started > settings.lua_time_limit;
        let mut progress = run.progress.lock();
        (progress.slices, progress.memory_bytes) = (held, self.memory_bytes.get());
        run.charge.set(progress.memory_bytes);
        let was_overdue = std::mem::replace(&mut progress.is_overdue, is_overdue);
        drop(progress);
        if is_overdue || was_overdue {
            held.iter().for_each(|index| tenant.slices[index].lock.set_busy(is_overdue));
        }
        if is_overdue && !was_overdue {
            if tenant.may_log() {
                let (tenant, script, name) = (tenant.name(), code.name(tenant), &*run.name);
                tracing::warn!(
                    tenant,
                    script,
                    name,
                    "a script is past lua-time-limit; SCRIPT KILL can stop it"
                );
            }
            tenant.runs.changed.notify_waiters();
        }
        self.run.replace(Some(run));
        if let Some(reason) = self.verdict(shard, settings.script_timeout, now) {
            self.reason.set(Some(reason));
            self.is_called_off.set(true);
        }
    }

    /// Why the script [is called off](Self::is_called_off).
    pub(super) fn take_reason(&self) -> Option<CommandError> {
        self.reason.take()
    }
}
