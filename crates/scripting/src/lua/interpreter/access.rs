//! Reading and writing tables and globals. Whatever needs a metamethod or an error goes to Lua's own code.

use mlua::ffi;

use super::machine::Machine;
use super::ops::{Count, Operand, Register};
use crate::lua::sys::{self, LuaString, READ_ONLY, Slot, Table};

impl Machine {
    /// `to = table[key]`, where `find` is the quickest way to that key.
    #[inline(always)]
    fn get_with(
        &mut self,
        to: Register,
        table: *const Slot,
        key: impl FnOnce() -> Slot,
        find: impl FnOnce(*mut Table) -> Option<*mut Slot>,
    ) {
        // SAFETY: the table is a register or a copy of the globals, and a place that is found is within it.
        unsafe {
            if let Some(table) = (*table).as_object::<Table>() {
                let value = find(table).map_or(Slot::NIL, |place| *place);
                if !value.is_nil() || (*table).metatable.is_null() {
                    return self.set(to, value);
                }
            }
            std::hint::cold_path();
            let (to, key) = (self.place(to), key());
            self.outside(|thread| sys::luaV_gettable(thread, table, &key, to));
        }
    }

    #[inline(always)]
    pub fn get_any(&mut self, to: Register, table: Register, key: Operand) {
        // SAFETY: the key is a register or a constant.
        let (heap, key) = (self.heap, unsafe { *self.operand(key) });
        self.get_with(to, self.place(table), || key, |table| heap.find(table, key));
    }

    #[inline(always)]
    pub fn get_field(&mut self, to: Register, table: *const Slot, key: *mut LuaString) {
        let heap = self.heap;
        self.get_with(to, table, || Slot::of(key), |table| heap.find_field(table, key));
    }

    #[inline(always)]
    pub fn get_item(&mut self, to: Register, table: Register, position: u32) {
        let (heap, key) = (self.heap, || Slot::number(position.into()));
        let find = |table: *mut Table| {
            // SAFETY: the table is in a register.
            unsafe { (*table).array_place(position.into()) }.or_else(|| heap.find_node(table, key()))
        };
        self.get_with(to, self.place(table), key, find);
    }

    /// Loads `KEYS` or `ARGV`. Or, if it has the item at `position`, loads that and skips the operation that would.
    #[inline(always)]
    pub fn load_input(&mut self, to: Register, input: *const Slot, position: Option<u32>) {
        // SAFETY: the globals keep this place, and what it holds.
        unsafe {
            let item = (*input).as_object::<Table>().and_then(|table| (*table).array_place(position?.into()));
            match item.filter(|&item| !(*item).is_nil()) {
                Some(item) => {
                    self.set(to, *item);
                    self.jump(1);
                }
                None => self.set(to, *input),
            }
        }
    }

    /// Gets ready for `object:key()`.
    #[inline(always)]
    pub fn get_method(&mut self, to: Register, object: Register, key: Operand) {
        let value = self.get(object);
        // SAFETY: a call takes two registers, the key is a register or a constant, and the string library is read-only.
        unsafe {
            let name = (*self.operand(key)).as_object().filter(|_| value.tag == ffi::LUA_TSTRING);
            let method =
                name.and_then(|name| self.heap.find_field((*self.heap.context).string_methods, name));
            *self.place(to).add(1) = value;
            match method {
                Some(method) => self.set(to, *method),
                None => self.get_any(to, object, key),
            }
        }
    }

    /// `table[key] = value`.
    #[inline(always)]
    pub fn store(&mut self, table: *const Slot, key: Slot, value: *const Slot) {
        // SAFETY: the places are registers, constants or a copy of the globals.
        unsafe {
            if let Some(table) = (*table).as_object::<Table>()
                && (*table).metatable.is_null()
                && (*table).header.marked & READ_ONLY == 0
                && key.as_number().map_or(!key.is_nil(), |key| !key.is_nan())
            {
                return self.heap.store(table, key, *value);
            }
            std::hint::cold_path();
            // A copy, so that only this path needs the key in memory.
            self.outside(|thread| sys::luaV_settable(thread, table, &{ key }, value));
        }
    }

    #[inline(always)]
    pub fn store_any(&mut self, table: Register, key: Operand, value: Operand) {
        // SAFETY: the key is a register or a constant.
        self.store(self.place(table), unsafe { *self.operand(key) }, self.operand(value));
    }

    /// Fills in a batch of a constructor's items.
    #[inline(always)]
    pub fn set_items(&mut self, table: Register, count: Count, done: u32) {
        // SAFETY: the table is in a register, with the values above it. Its array is made long enough first.
        unsafe {
            let (items, table) = (self.place(table).add(1), self.get(table).object::<Table>());
            let count = count.map_or_else(
                || {
                    // There may be any number of these, and no call or jump before the next such constructor.
                    self.spend(0);
                    self.top().offset_from_unsigned(items)
                },
                usize::from,
            );
            let len = done as usize + count;
            if len > (*table).array_len as usize {
                self.outside(|thread| sys::luaH_resizearray(thread, table, len as i32));
            }
            for offset in 0..count {
                self.heap.write(table, (*table).array.add(done as usize + offset), *items.add(offset));
            }
        }
        self.restore_top();
    }

    #[inline(always)]
    pub fn globals(&self) -> Slot {
        // SAFETY: the closure is running.
        Slot::of(unsafe { (*self.closure).environment })
    }
}
