//! Looks at the call stack, and into functions.

use std::collections::HashSet;
use std::ffi::{CStr, c_char};
use std::{mem, slice};

use mlua::ffi;

use super::interpreter::{Callee, assigned_upvalues};
use super::sys::{Closure, LuaString, READ_ONLY, Slot, Table, Upvalue};
use super::{Frame, Index};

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

/// `loadstring` names a chunk by its whole text.
const MAX_SOURCE_BYTES: usize = 4096;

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

    /// Whether calling any function in the sequence at `functions` may leave something behind for
    /// the next call. It cannot if all that they capture, directly or through other functions, is
    /// immutable and never assigned.
    pub(crate) fn may_keep_state(&mut self, functions: Index) -> bool {
        let mut pending: Vec<Slot> = Vec::new();
        for position in 1..=self.raw_len(functions) {
            self.push_item(functions, position as i64);
            pending.push(self.pop_slot());
        }
        let (mut seen_closures, mut seen_bodies) = (HashSet::new(), HashSet::new());
        while let Some(value) = pending.pop() {
            // SAFETY: all of this is reachable from the stack, and nothing is collected meanwhile.
            let is_mutable = unsafe {
                if let Some(closure) = value.as_object::<Closure>() {
                    let Closure { callee, upvalue_count, body, .. } = *closure;
                    let is_native = callee != Callee::Lua;
                    let upvalues =
                        slice::from_raw_parts(closure.add(1).cast::<*const Upvalue>(), upvalue_count.into());
                    if !is_native && seen_closures.insert(closure) {
                        pending.extend(upvalues.iter().map(|&upvalue| *(*upvalue).value));
                    }
                    match is_native {
                        true => upvalue_count > 0,
                        false => seen_bodies.insert(body) && assigned_upvalues(&*body.cast()) != 0,
                    }
                } else if let Some(table) = value.as_object::<Table>() {
                    (*table).header.marked & READ_ONLY == 0
                } else {
                    value.tag >= ffi::LUA_TSTRING && value.as_object::<LuaString>().is_none()
                }
            };
            if is_mutable {
                return true;
            }
        }
        false
    }
}
