//! Calling functions and returning from them.
//!
//! Frames are laid out as Lua's own code has them, since that unwinds, resumes and inspects them. A call
//! that has varargs, or needs a longer stack, is left to it.

use std::ffi::{c_int, c_void};
use std::{mem, slice};

use mlua::ffi;

use super::machine::Machine;
use super::ops::{Count, Register};
use super::shortcuts::Callee;
use crate::lua::sys::{self, CallInfo, Closure, Proto, Slot, Thread};

/// What has become of a call, numbered as by `luaD_precall`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    /// The machine now runs the function.
    Entered,
    Returned,
    Yielded,
}

/// Ends the innermost call. Its results, from `first` to `end`, go where its function was.
///
/// # Safety
/// The thread must be in a call, and the results on its stack above the function.
#[inline(always)]
unsafe fn leave(thread: *mut Thread, first: *mut Slot, end: *mut Slot) {
    // SAFETY: the caller's frame has room for the results that it wants, and all others move down.
    unsafe {
        let (callee, caller) = ((*thread).call, (*thread).call.sub(1));
        let (to, wanted) = ((*callee).function, (*callee).wanted);
        ((*thread).call, (*thread).base, (*thread).next_op) = (caller, (*caller).base, (*caller).next_op);
        (*thread).top = match wanted {
            0 => to,
            1 if first < end => {
                *to = *first;
                to.add(1)
            }
            _ => {
                let given = end.offset_from_unsigned(first);
                copy_padded(first, given, to, usize::try_from(wanted).unwrap_or(given))
            }
        };
    }
}

/// Writes `wanted` values to `to`, nil once the `given` ones run out, and returns their end.
///
/// # Safety
/// Both ranges must be on the stack. If they overlap, `to` must be the lower.
#[inline(never)]
unsafe fn copy_padded(from: *const Slot, given: usize, to: *mut Slot, wanted: usize) -> *mut Slot {
    // SAFETY: the caller vouches for the ranges.
    unsafe {
        (0..wanted)
            .for_each(|offset| *to.add(offset) = if offset < given { *from.add(offset) } else { Slot::NIL });
        to.add(wanted)
    }
}

impl Machine {
    /// Where `count` values that start at `first` end.
    #[inline(always)]
    fn end_of(&self, first: *mut Slot, count: Count) -> *mut Slot {
        count.map_or_else(|| self.top(), |count| first.wrapping_add(count.into()))
    }

    /// Calls the function in a register, with the arguments that follow it.
    #[inline(always)]
    pub fn call(&mut self, function: Register, args: Count, wanted: c_int) -> Call {
        let function = self.place(function);
        // SAFETY: the function and its arguments are on the stack.
        unsafe {
            let end = self.end_of(function.add(1), args);
            if let Some(closure) = (*function).as_object::<Closure>()
                && !matches!((*closure).callee, Callee::Lua | Callee::Native)
                && let args =
                    slice::from_raw_parts(function.add(1), end.offset_from_unsigned(function.add(1)))
                && let Some(result) = (*closure).callee.answer(self.heap, args)
                && wanted <= 1
            {
                *function = result;
                if wanted < 0 {
                    (*self.heap.thread).top = function.add(1);
                } else {
                    self.restore_top();
                }
                return Call::Returned;
            }
            let (function, end) = self.make_callable(function, end);
            self.enter(function, end, wanted)
        }
    }

    /// Calls a Lua function in place of the running one. Any other is called as usual, and a return follows.
    #[inline(always)]
    pub fn tail_call(&mut self, function: Register, args: Count) -> Option<Call> {
        let (thread, function) = (self.heap.thread, self.place(function));
        // SAFETY: the function and its arguments move down over the running call, which then ends.
        unsafe {
            let (function, end) = self.make_callable(function, self.end_of(function.add(1), args));
            if (*(*function).object::<Closure>()).callee != Callee::Lua {
                return Some(self.enter(function, end, ffi::LUA_MULTRET));
            }
            self.close_upvalues(self.base());
            let CallInfo { function: to, wanted, tail_calls, .. } = *(*thread).call;
            let count = end.offset_from_unsigned(function);
            let end = copy_padded(function, count, to, count);
            (*thread).call = (*thread).call.sub(1);
            (*thread).base = (*(*thread).call).base;
            // The call is made on the caller's behalf.
            self.go_to((*(*thread).call).next_op);
            self.enter(to, end, wanted);
            (*(*thread).call).tail_calls = tail_calls.saturating_add(1);
            None
        }
    }

    /// The place of the function that calling a value means, and the end of its arguments.
    #[inline(always)]
    fn make_callable(&mut self, value: *mut Slot, end: *mut Slot) -> (*mut Slot, *mut Slot) {
        // SAFETY: the value and its arguments are on the stack.
        unsafe {
            if (*value).tag == ffi::LUA_TFUNCTION {
                return (value, end);
            }
            std::hint::cold_path();
            (*self.heap.thread).top = end;
            (self.outside(|thread| sys::moonshard_make_callable(thread, value)), self.top())
        }
    }

    /// # Safety
    /// `function` must hold one, with its arguments after it up to `end`.
    #[inline(always)]
    unsafe fn enter(&mut self, function: *mut Slot, end: *mut Slot, wanted: c_int) -> Call {
        let thread = self.heap.thread;
        // SAFETY: a frame is pushed only if both stacks have room for it.
        unsafe {
            let (closure, base) = ((*function).object::<Closure>(), function.add(1));
            let (caller, arg_count) = ((*thread).call, end.offset_from_unsigned(base));
            (*thread).top = end;
            let push_frame = |top: *mut Slot, next_op| {
                let has_room = caller != (*thread).last_call && top < (*thread).stack_last;
                if has_room {
                    let callee = caller.add(1);
                    ((*callee).base, (*callee).function, (*callee).top) = (base, function, top);
                    ((*callee).wanted, (*callee).tail_calls) = (wanted, 0);
                    ((*caller).next_op, (*thread).call, (*thread).base) = (next_op, callee, base);
                }
                has_room
            };
            let call = if (*closure).callee == Callee::Lua {
                let body = &*(*closure).body.cast::<Proto>();
                self.spend(body.code_len as usize + arg_count);
                let top = base.wrapping_add(body.register_count.into());
                if body.vararg_flags == 0 && push_frame(top, self.next_op()) {
                    Slot::clear(end.min(base.add(body.parameter_count.into())), top);
                    (*thread).top = top;
                    self.start(closure, body, base);
                    return Call::Entered;
                }
                self.outside(|thread| sys::luaD_precall(thread, function, wanted));
                *self = Self::resume(self.heap);
                return Call::Entered;
            } else {
                self.spend(8 + arg_count);
                if push_frame(end.wrapping_add(ffi::LUA_MINSTACK as usize), self.next_op()) {
                    let native = mem::transmute::<*const c_void, ffi::lua_CFunction>((*closure).body);
                    self.outside(|thread| match usize::try_from(native(thread.cast())) {
                        Ok(count) => {
                            leave(thread, (*thread).top.sub(count), (*thread).top);
                            Call::Returned
                        }
                        Err(_) => Call::Yielded,
                    })
                } else {
                    std::hint::cold_path();
                    let outcome = self.outside(|thread| sys::luaD_precall(thread, function, wanted));
                    if outcome == Call::Returned as c_int { Call::Returned } else { Call::Yielded }
                }
            };
            if call == Call::Returned && wanted >= 0 {
                self.restore_top();
            }
            call
        }
    }

    /// Ends the running call, and takes up its caller if that is `is_ours`.
    #[inline(always)]
    pub fn finish(&mut self, first: Register, count: Count, is_ours: bool) {
        let (thread, first) = (self.heap.thread, self.place(first));
        // SAFETY: the results are on the stack. A caller of ours is a Lua function.
        unsafe {
            let wanted = (*(*thread).call).wanted;
            self.close_upvalues(self.base());
            leave(thread, first, self.end_of(first, count));
            if is_ours {
                *self = Self::resume(self.heap);
                if wanted >= 0 {
                    self.restore_top();
                }
            }
        }
    }

    /// Copies `...`, which lies below the frame, to the registers from `to` on.
    #[inline(always)]
    pub fn load_varargs(&mut self, to: Register, count: Count) {
        let thread = self.heap.thread;
        // SAFETY: the stack is made long enough for all of them, if all are wanted.
        unsafe {
            let parameters = (*(*self.closure).body.cast::<Proto>()).parameter_count;
            let given =
                self.base().offset_from_unsigned((*(*thread).call).function) - 1 - usize::from(parameters);
            if count.is_none() && (*thread).top.wrapping_add(given) >= (*thread).stack_last {
                self.outside(|thread| sys::luaD_growstack(thread, given as c_int));
            }
            let end =
                copy_padded(self.base().sub(given), given, self.place(to), count.map_or(given, usize::from));
            if count.is_none() {
                self.heap.owe(given);
                (*thread).top = end;
            }
        }
    }
}
