//! Counts a run's work and memory, polls its host, and ends it at a limit.
//!
//! Invariant: once a run has ended its steps stay negative, so every attempt to go on polls and
//! fails again. That is why nothing can catch a stop.

use std::ffi::c_int;

use mlua::ffi;

use super::sys::{self, BYTES_PER_STEP, PAUSED, Thread};
use super::{Frame, Raise};
use crate::{Failure, Host, Limit};

/// Work between polls. A step is about one instruction of the interpreter: 1 to 3 ns.
pub(super) const STEPS_PER_POLL: isize = 16 << 10;

/// The steps that it takes to copy or scan `bytes`.
#[inline]
pub(crate) fn steps_for(bytes: usize) -> usize {
    bytes / BYTES_PER_STEP
}

/// What `collectgarbage` can change for one run.
#[derive(Clone, Copy)]
pub(crate) enum Collector {
    Stop,
    Restart,
    Pause(c_int),
    StepMultiplier(c_int),
}

impl Frame<'_> {
    #[inline]
    pub(crate) fn host(&mut self) -> &mut dyn Host {
        // SAFETY: `State::run` holds the host exclusively while it is set.
        unsafe { self.context().host.expect("only a run has a host").as_mut() }
    }

    /// Notes that the run sees something that another process may see otherwise.
    pub(crate) fn mark_unrepeatable(&mut self) {
        self.context().shared.is_unrepeatable = true;
    }

    /// Hides the collector from the run, for as long as it is not [marked](Self::mark_unrepeatable).
    pub(crate) fn keep_repeatable(&mut self) {
        self.context().shared.may_be_repeated = true;
    }

    /// Runs `body` with the host and a second handle on this stack, for pushing what the host
    /// replies. That handle must not poll, nor leave `body`.
    #[inline]
    pub(crate) fn with_host<T>(&mut self, body: impl FnOnce(&mut dyn Host, Frame<'static>) -> T) -> T {
        let mut host = self.context().host.take().expect("only a run has a host");
        // SAFETY: the host is out of the context, so this is the only way to it. The new frame pins
        // all that is on the stack, and `self` is borrowed while it is in use.
        let result = unsafe { body(host.as_mut(), Frame::new(self.thread)) };
        self.context().host = Some(host);
        result
    }

    /// Counts work without polling. The next [`Frame::charge`], jump or call settles it.
    #[inline]
    pub(crate) fn owe(&mut self, steps: usize) {
        self.heap().owe(steps.min(u32::MAX as usize));
    }

    /// Counts work, which may collect garbage, suspend the run, or find that it must end.
    #[inline]
    pub(crate) fn charge(&mut self, steps: usize) -> Result<(), Raise> {
        self.owe(steps);
        if self.context().shared.steps < 0 { self.poll(0) } else { Ok(()) }
    }

    /// Ends the run unless the quota has room for `bytes` more, such as those of a scratch buffer.
    #[inline]
    pub(crate) fn check_memory(&mut self, bytes: usize) -> Result<(), Raise> {
        if self.has_memory_for(bytes) { Ok(()) } else { self.poll(bytes) }
    }

    #[inline]
    pub(crate) fn quota_bytes(&mut self) -> usize {
        self.context().shared.quota_bytes
    }

    #[inline]
    pub(crate) fn heap_bytes(&mut self) -> usize {
        self.global().total_bytes
    }

    /// How much memory outside the heap counts against the quota.
    #[inline]
    pub(crate) fn held_bytes(&mut self) -> usize {
        self.context().held_bytes
    }

    /// Sets [`Frame::held_bytes`], for a buffer that lives while Lua code runs or polls happen.
    #[inline]
    pub(crate) fn hold_bytes(&mut self, bytes: usize) {
        self.context().held_bytes = bytes;
    }

    /// Brings the host's part of the quota up to date.
    #[inline]
    pub(crate) fn count_pending(&mut self) {
        self.context().pending_bytes = self.host().pending_bytes();
    }

    #[inline]
    fn has_memory_for(&mut self, bytes: usize) -> bool {
        let heap_bytes = self.heap_bytes();
        let context = self.context();
        let used = heap_bytes.saturating_sub(context.free_of_charge_bytes) + context.held_bytes;
        used.saturating_add(context.pending_bytes).saturating_add(bytes) <= context.shared.quota_bytes
    }

    /// Ends the run at a limit. No script can catch this.
    #[cold]
    pub(crate) fn exceed(&mut self, limit: Limit) -> Raise {
        self.end(Failure::Limit(limit))
    }

    /// Ends the run, for the first reason given.
    #[cold]
    pub(crate) fn end(&mut self, reason: Failure) -> Raise {
        self.context().ending.get_or_insert(reason);
        self.context().shared.steps = isize::MIN / 2;
        Raise::ENDED
    }

    #[inline]
    pub(super) fn has_ended(&mut self) -> bool {
        self.context().ending.is_some()
    }

    fn poll_host(&mut self) -> Result<(), Raise> {
        let heap_bytes = self.heap_bytes();
        self.host().poll(heap_bytes).map_err(|_| self.end(Failure::Stopped))
    }

    #[cold]
    fn poll(&mut self, wanted_bytes: usize) -> Result<(), Raise> {
        if self.has_ended() {
            return Err(Raise::ENDED);
        }
        self.poll_host()?;
        if !self.has_memory_for(wanted_bytes) && wanted_bytes <= self.quota_bytes() {
            self.collect_garbage()?;
        }
        if !self.has_memory_for(wanted_bytes) {
            return Err(self.exceed(Limit::Memory));
        }
        self.context().shared.steps = STEPS_PER_POLL;
        Ok(())
    }

    /// Frees all garbage.
    pub(crate) fn collect_garbage(&mut self) -> Result<(), Raise> {
        for _ in 0..self.cycles_to_free_all() {
            while !self.collect_some() {
                self.poll_host()?;
            }
        }
        let global = self.global();
        global.threshold_bytes =
            (global.total_bytes / 100).saturating_mul(global.pause_percent.max(0) as usize);
        Ok(())
    }

    /// A cycle that is under way keeps what it has marked already, so another must follow.
    pub(super) fn cycles_to_free_all(&mut self) -> u8 {
        1 + u8::from(self.global().phase != PAUSED)
    }

    /// Collects as much as allocating `bytes` would have, and returns whether that finished a cycle.
    pub(crate) fn collect_for(&mut self, bytes: usize) -> Result<bool, Raise> {
        for _ in 0..=bytes / (16 << 10) {
            if self.collect_some() {
                return Ok(true);
            }
            self.charge(0)?;
        }
        Ok(false)
    }

    /// Does a piece of a cycle, and returns whether that finished it.
    pub(super) fn collect_some(&mut self) -> bool {
        self.owe(STEPS_PER_POLL as usize);
        // SAFETY: all that Rust has borrowed is on the stack, and no finalizer exists.
        unsafe { sys::moonshard_collect_some(self.thread) }
    }

    /// Changes a setting of the collector, and returns the old value, or zero.
    pub(crate) fn tune_collector(&mut self, setting: Collector) -> c_int {
        let (what, value) = match setting {
            Collector::Stop => (ffi::LUA_GCSTOP, 0),
            Collector::Restart => (ffi::LUA_GCRESTART, 0),
            Collector::Pause(percent) => (ffi::LUA_GCSETPAUSE, percent),
            Collector::StepMultiplier(percent) => (ffi::LUA_GCSETSTEPMUL, percent),
        };
        // Only the collector can free a great deal and give way meanwhile.
        self.context().shared.has_collected = true;
        // SAFETY: these requests only store a number.
        unsafe { ffi::lua_gc(self.thread.cast(), what, value) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn moonshard_poll(thread: *mut Thread, wanted_bytes: usize) -> bool {
    // SAFETY: C polls only inside a run, and where all its live values are on the stack.
    unsafe { Frame::new(thread) }.poll(wanted_bytes).is_ok()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn moonshard_give_way(thread: *mut Thread) -> bool {
    // SAFETY: the thread is running, and this leaves its stack and its heap alone.
    let mut frame = unsafe { Frame::new(thread) };
    // There is no host to ask between runs, nor while it is writing a reply.
    !frame.has_ended() && (frame.context().host.is_none() || frame.poll_host().is_ok())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn moonshard_refuse(thread: *mut Thread) {
    // SAFETY: C refuses a block only inside a run, and this leaves the stack alone.
    let _ = unsafe { Frame::new(thread) }.exceed(Limit::Memory);
}
