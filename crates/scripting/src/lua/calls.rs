//! Calls from Lua into Rust and back, and the errors that cross them.

use std::ffi::{c_char, c_int, c_void};
use std::{mem, ptr};

use mlua::ffi;

use super::inspect::MAX_SOURCE_BYTES;
use super::sys::{self, Closure, Slot, Thread};
use super::{Callee, Frame, Index, Value, up_to_zero};

/// A failure on its way out of a library function. Return it at once: unless the run has ended, the
/// error's value is on top of the stack.
#[derive(Debug)]
#[must_use]
pub(crate) struct Raise(Cause);

#[derive(Debug)]
#[repr(u8)]
enum Cause {
    /// An error that no handler has seen yet.
    New = 0,
    /// An error caught from Lua, whose handler has run.
    Handled = ffi::LUA_ERRRUN as u8,
    Ended = ffi::LUA_ERRMEM as u8,
}

impl Raise {
    /// Raises the value on top of the stack.
    pub(crate) const TOP: Self = Self(Cause::New);
    pub(super) const ENDED: Self = Self(Cause::Ended);
}

/// A Rust function in the form that Lua calls.
#[derive(Clone, Copy)]
pub(crate) struct Native(ffi::lua_CFunction);

/// A list of named functions for [`Frame::set_functions`]: `natives!["len" => len, "rep" => rep]`.
macro_rules! natives {
    ($($name:literal => $function:expr),* $(,)?) => {
        &[$(($name, $crate::lua::Native::new($function))),*]
    };
}
pub(crate) use natives;

impl Native {
    /// `function` returns how many values on top of its stack are results. It must capture nothing.
    pub(crate) const fn new<F>(_function: F) -> Self
    where
        F: Fn(&mut Frame<'_>) -> Result<usize, Raise> + Copy,
    {
        const { assert!(size_of::<F>() == 0) };
        Self(enter::<F>)
    }
}

unsafe extern "C-unwind" fn enter<F>(state: *mut ffi::lua_State) -> c_int
where
    F: Fn(&mut Frame<'_>) -> Result<usize, Raise> + Copy,
{
    // SAFETY: Lua calls this inside a run. `F` is empty and `Copy`, and `Native::new` was shown one.
    // When Lua unwinds, this frame owns nothing.
    unsafe {
        let mut frame = Frame::new(state.cast());
        match mem::zeroed::<F>()(&mut frame) {
            Ok(results) => {
                assert!(results <= frame.top() as usize, "results are on the stack");
                if frame.global().total_bytes >= frame.global().threshold_bytes {
                    sys::luaC_step(state.cast());
                }
                results as c_int
            }
            Err(Raise(Cause::New)) => ffi::lua_error(state),
            Err(Raise(cause)) => sys::luaD_throw(state.cast(), cause as c_int),
        }
    }
}

/// How much source the parser gets between two chances to poll, and what that much costs.
const PIECE_BYTES: usize = 512;
const PIECE_STEPS: usize = 16 * PIECE_BYTES;

impl Frame<'_> {
    /// An error with the caller's position in front, as from `luaL_error`.
    #[cold]
    pub(crate) fn error(&mut self, message: impl AsRef<[u8]>) -> Raise {
        let mut text = self.caller(1).map(|caller| caller.position()).unwrap_or_default();
        text.extend_from_slice(message.as_ref());
        self.bare_error(text)
    }

    #[cold]
    pub(crate) fn bare_error(&mut self, message: impl AsRef<[u8]>) -> Raise {
        self.push_bytes(message.as_ref());
        Raise::TOP
    }

    /// Pushes a function whose upvalues are the `upvalues` values that it pops.
    pub(crate) fn push_native(&mut self, native: Native, upvalues: u8) {
        // SAFETY: the closure has room for that many upvalues, and all are set before any collection.
        let closure = unsafe {
            let closure = sys::luaF_newCclosure(self.thread, upvalues.into(), self.globals());
            (*closure).body = native.0 as *const c_void;
            for position in (0..usize::from(upvalues)).rev() {
                closure.add(1).cast::<Slot>().add(position).write(self.pop_slot());
            }
            closure
        };
        self.push_slot(Slot::of(closure));
    }

    /// Stores functions in the table on top of the stack.
    pub(crate) fn set_functions(&mut self, functions: &[(&str, Native)]) -> Result<(), Raise> {
        functions.iter().try_for_each(|&(name, native)| {
            self.push_native(native, 0);
            self.set_field(-2, name)
        })
    }

    /// Lets the interpreter answer the usual calls of these functions of the table on top of the stack.
    pub(crate) fn set_shortcuts(&mut self, shortcuts: &[(&str, Callee)]) {
        for &(name, callee) in shortcuts {
            self.push_field(-1, name);
            let closure = self.pop_slot().as_object::<Closure>().expect("a library function");
            // SAFETY: the table keeps the function, which stays native.
            unsafe {
                assert!((*closure).callee != Callee::Lua && callee != Callee::Lua);
                (*closure).callee = callee;
            }
        }
    }

    /// Runs `body`, which may raise. If it does, the error replaces the top `operands` values.
    ///
    /// # Safety
    /// `body` must own nothing when it raises, and leave the rest of the stack alone.
    #[inline]
    unsafe fn protect<F>(&mut self, operands: Index, handler: isize, mut body: F) -> Result<(), Raise>
    where
        F: FnMut(*mut Thread),
    {
        unsafe extern "C-unwind" fn run<F: FnMut(*mut Thread)>(thread: *mut Thread, body: *mut c_void) {
            // SAFETY: this is the pointer that `protect` passed.
            unsafe { (*body.cast::<F>())(thread) }
        }
        assert!((0..=self.top() - self.arg_count()).contains(&operands), "operands are above the arguments");
        let floor = self.offset_of(self.thread().top.wrapping_sub(operands as usize));
        // SAFETY: `floor` is within the stack.
        match unsafe { sys::luaD_pcall(self.thread, run::<F>, (&raw mut body).cast(), floor, handler) } {
            0 => Ok(()),
            _ => Err(self.caught()),
        }
    }

    #[cold]
    fn caught(&mut self) -> Raise {
        self.owe(256);
        if self.has_ended() { Raise::ENDED } else { Raise(Cause::Handled) }
    }

    fn offset_of(&self, place: *mut Slot) -> isize {
        (place.addr() - self.thread().stack.addr()) as isize
    }

    #[inline]
    fn call_with(&mut self, args: Index, results: Index, handler: isize) -> Result<(), Raise> {
        assert!(args >= 0 && (ffi::LUA_MULTRET..=args + 2).contains(&results), "room for the results");
        // SAFETY: `protect` checks that the function and its arguments are on the stack.
        unsafe {
            self.protect(args + 1, handler, |thread| {
                sys::moonshard_call(thread, (*thread).top.sub(args as usize + 1), results);
            })
        }
    }

    /// Replaces a function, and the `args` values above it, with `results` of its results.
    #[inline]
    pub(crate) fn call(&mut self, args: Index, results: Index) -> Result<(), Raise> {
        self.call_with(args, results, self.thread().error_handler)
    }

    /// Whether a function, called with copies of two values, returns something true.
    #[inline(always)]
    pub(crate) fn holds_for(&mut self, function: Index, left: Index, right: Index) -> Result<bool, Raise> {
        self.push_slots([function, left, right].map(|index| self.slot(index)));
        self.call(2, 1)?;
        Ok(self.pop_slot().is_true())
    }

    /// Like [`Frame::call`], but catches an error, and then returns false and leaves its value, as
    /// changed by the function at `handler`. With no `results`, all are kept.
    #[inline]
    pub(crate) fn try_call(
        &mut self,
        args: Index,
        results: Option<Index>,
        handler: Option<Index>,
    ) -> Result<bool, Raise> {
        let handler = handler.and_then(|index| self.place(index)).map_or(0, |place| self.offset_of(place));
        match self.call_with(args, results.unwrap_or(ffi::LUA_MULTRET), handler) {
            Err(Raise(Cause::Handled)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Lua's `<`, with metamethods.
    #[inline]
    pub(crate) fn less_than(&mut self, left: Index, right: Index) -> Result<bool, Raise> {
        let (less, steps) = match (self.get(left), self.get(right)) {
            (Value::Number(left), Value::Number(right)) => return Ok(left < right),
            (Value::String(left), Value::String(right)) => (left < right, left.len().min(right.len()) / 16),
            _ => return self.less_than_by_metamethod(left, right),
        };
        self.charge(steps).map(|()| less)
    }

    fn less_than_by_metamethod(&mut self, left: Index, right: Index) -> Result<bool, Raise> {
        let (mut less, operands) = (false, [self.slot(left), self.slot(right)]);
        self.push_slots(operands);
        let compare = |thread: *mut Thread| {
            // SAFETY: both operands were just pushed.
            less = unsafe { ffi::lua_lessthan(thread.cast(), -2, -1) != 0 };
        };
        // SAFETY: `compare` owns nothing.
        unsafe { self.protect(2, self.thread().error_handler, compare)? };
        self.pop(2);
        Ok(less)
    }

    /// Replaces the key on top of the stack with `value[key]`, with metamethods.
    pub(crate) fn index(&mut self, value: Index) -> Result<(), Raise> {
        self.push_copy(value);
        self.insert(-2);
        // SAFETY: the closure owns nothing, and replaces only the key.
        unsafe {
            self.protect(2, self.thread().error_handler, |thread| {
                ffi::lua_gettable(thread.cast(), -2);
            })?;
        }
        self.replace(-2);
        Ok(())
    }

    /// Lua scans the whole name for every error, and shows only its start or its end.
    fn push_chunk_name(&mut self, name: &[u8]) {
        if name.len() <= 2 * MAX_SOURCE_BYTES {
            return self.push_bytes(name);
        }
        self.push_bytes(&[&name[..MAX_SOURCE_BYTES], &name[name.len() - MAX_SOURCE_BYTES..]].concat());
    }

    /// Pushes the function that `source` compiles to, or returns false and pushes Lua's message.
    pub(crate) fn compile(&mut self, mut source: &[u8], chunk_name: &[u8]) -> Result<bool, Raise> {
        unsafe extern "C-unwind" fn read(
            state: *mut ffi::lua_State,
            source: *mut c_void,
            len: *mut usize,
        ) -> *const c_char {
            // SAFETY: this is the pointer that `compile` passed. The parser lets its reader collect
            // garbage and raise, and this frame owns nothing.
            unsafe {
                let source = &mut *source.cast::<&[u8]>();
                let piece = source.split_off(..source.len().min(PIECE_BYTES)).unwrap_or_default();
                if Frame::new(state.cast()).charge(PIECE_STEPS * piece.len() / PIECE_BYTES).is_err() {
                    sys::luaD_throw(state.cast(), ffi::LUA_ERRMEM);
                }
                *len = piece.len();
                if piece.is_empty() { ptr::null() } else { piece.as_ptr().cast() }
            }
        }
        // The parser does not keep its own copy of the name from the collector.
        self.push_chunk_name(up_to_zero(chunk_name));
        let name = self.coerce_to_bytes(-1).map_or(ptr::null(), <[u8]>::as_ptr);
        // SAFETY: loading is protected, and the name ends with a zero like every Lua string.
        let status =
            unsafe { ffi::lua_load(self.thread.cast(), read, (&raw mut source).cast(), name.cast()) };
        self.replace(-2);
        if self.has_ended() {
            return Err(Raise::ENDED);
        }
        if status == 0 { self.translate(-1).map(|()| true) } else { Ok(false) }
    }
}
