//! Looks at the call stack, and into functions.

use std::collections::HashSet;
use std::ffi::{CStr, c_char};
use std::{mem, slice};

use mlua::ffi;

use super::interpreter::{Callee, assigned_upvalues};
use super::sys::{Closure, LuaString, READ_ONLY, Slot, Table, Upvalue};
use super::{Frame, Index, Raise};

/// A function, and where it stands if it is running.
#[derive(Default)]
pub(crate) struct Activation {
    pub name: Option<Vec<u8>>,
    pub is_method: bool,
    /// "Lua", "C", "main" or "tail".
    pub kind: Vec<u8>,
    /// The chunk's name, or the start of a very long one.
    pub source: Vec<u8>,
    pub short_source: Vec<u8>,
    pub line: i32,
    pub first_line: i32,
    pub last_line: i32,
}

/// How much of a chunk's name is shown. `loadstring` names a chunk by its whole text.
pub(super) const MAX_SOURCE_BYTES: usize = 4096;
/// What looking at one captured value costs.
const CAPTURE_STEPS: usize = 32;
/// An upvalue, and a closure's pointer to it.
const UPVALUE_BYTES: usize = 48;

impl Activation {
    /// "source:line: ", or nothing for a native function.
    pub(crate) fn position(&self) -> Vec<u8> {
        if self.line <= 0 {
            return Vec::new();
        }
        [&self.short_source, format!(":{}: ", self.line).as_bytes()].concat()
    }
}

impl Frame<'_> {
    /// The function `level` calls up from the running one, which is level 0.
    pub(crate) fn caller(&mut self, level: i32) -> Option<Activation> {
        self.describe_level(c"Sl", level)
    }

    /// Like [`Frame::caller`], with the name. Finding that takes a pass over the calling function.
    pub(crate) fn named_caller(&mut self, level: i32) -> Option<Activation> {
        self.owe(4096);
        self.describe_level(c"Sln", level)
    }

    fn describe_level(&mut self, fields: &CStr, level: i32) -> Option<Activation> {
        // SAFETY: zeros are a valid record, and `lua_getstack` only fills it.
        unsafe {
            let mut record = mem::zeroed();
            let found = level >= 0 && ffi::lua_getstack(self.thread.cast(), level, &mut record) != 0;
            found.then(|| self.describe(fields, record))
        }
    }

    /// The function at `index`.
    pub(crate) fn function_info(&mut self, index: Index) -> Option<Activation> {
        self.slot(index).as_object::<Closure>()?;
        self.push_copy(index);
        // SAFETY: zeros are a valid record, and `>` pops the function that was just pushed.
        Some(unsafe { self.describe(c">Sl", mem::zeroed()) })
    }

    /// # Safety
    /// `lua_getinfo` must accept `record` for these `fields`, which include `S`.
    unsafe fn describe(&mut self, fields: &CStr, mut record: ffi::lua_Debug) -> Activation {
        // SAFETY: these fields neither raise nor allocate, and each text is null or ends with a zero.
        let activation = unsafe {
            ffi::lua_getinfo(self.thread.cast(), fields.as_ptr(), &mut record);
            let text = |start: *const c_char| {
                let bytes = (0..MAX_SOURCE_BYTES).map(|offset| *start.add(offset) as u8);
                (!start.is_null()).then(|| bytes.take_while(|&byte| byte != 0).collect::<Vec<_>>())
            };
            Activation {
                name: text(record.name).filter(|name| !name.is_empty()),
                is_method: text(record.namewhat).is_some_and(|what| what == b"method"),
                kind: text(record.what).unwrap_or_default(),
                source: text(record.source).unwrap_or_default(),
                short_source: text(record.short_src.as_ptr()).unwrap_or_default(),
                line: record.currentline,
                first_line: record.linedefined,
                last_line: record.lastlinedefined,
            }
        };
        self.owe(256 + activation.source.len());
        activation
    }

    /// An object's address, as `tostring` shows it.
    pub(crate) fn address(&self, index: Index) -> usize {
        // SAFETY: the index is on the stack.
        self.place(index).map_or(0, |_| unsafe { ffi::lua_topointer(self.thread.cast(), index) }.addr())
    }

    /// About how many bytes the functions in the sequence at `functions` capture, directly or through other
    /// functions. `None` if any of that can change, so that a call may leave something behind for the next.
    pub(crate) fn constant_captures(&mut self, functions: Index) -> Result<Option<usize>, Raise> {
        let mut pending: Vec<Slot> = Vec::new();
        for position in 1..=self.raw_len(functions) {
            self.push_item(functions, position as i64);
            pending.push(self.pop_slot());
        }
        let (mut seen, mut bytes) = (HashSet::new(), 0);
        while let Some(value) = pending.pop() {
            self.charge(CAPTURE_STEPS)?;
            if value.tag < ffi::LUA_TSTRING || !seen.insert(value.bits()) {
                continue;
            }
            // SAFETY: the value can be reached from the stack, so the collector has left it. No Lua code runs here.
            let Some(own_bytes) = (unsafe { constant_bytes(value, &mut seen, &mut pending) }) else {
                return Ok(None);
            };
            bytes += own_bytes;
        }
        Ok(Some(bytes))
    }
}

/// The size of an object that can never change, whose captures are added to `pending`. `seen` has the addresses
/// of the function bodies that are known to assign no upvalue.
///
/// # Safety
/// `value` must be a live object.
unsafe fn constant_bytes(value: Slot, seen: &mut HashSet<u64>, pending: &mut Vec<Slot>) -> Option<usize> {
    // SAFETY: a live Lua closure has a translated body, and is followed by a pointer for each upvalue.
    unsafe {
        if let Some(string) = value.as_object::<LuaString>() {
            return Some(size_of::<LuaString>() + (*string).len);
        }
        if let Some(table) = value.as_object::<Table>() {
            // A read-only table is one of the sandbox's.
            return ((*table).header.marked & READ_ONLY != 0).then_some(0);
        }
        let closure = value.as_object::<Closure>()?;
        let Closure { callee, upvalue_count, body, .. } = *closure;
        if callee != Callee::Lua {
            return (upvalue_count == 0).then_some(0);
        }
        if seen.insert(body.addr() as u64) && assigned_upvalues(&*body.cast()) != 0 {
            return None;
        }
        let upvalues = slice::from_raw_parts(closure.add(1).cast::<*const Upvalue>(), upvalue_count.into());
        pending.extend(upvalues.iter().map(|&upvalue| *(*upvalue).value));
        Some(size_of::<Closure>() + upvalues.len() * UPVALUE_BYTES)
    }
}
