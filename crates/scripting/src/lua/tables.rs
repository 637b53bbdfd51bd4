//! Raw access to tables on the stack. No metamethod runs. An index that is not a table panics.

use std::mem;
use std::ptr;

use mlua::ffi;

use super::frame::view;
use super::sys::{self, BLACK, Node, READ_ONLY, Slot, Table};
use super::{Frame, Index, Name, Raise, Value};

/// The most entries that a table is sized for in advance. Lua raises for much more.
const MAX_PRESIZE: usize = 1 << 24;

/// A place in a traversal.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor(usize);

impl Frame<'_> {
    #[inline]
    pub(super) fn table(&self, index: Index) -> *mut Table {
        self.slot(index).as_object().expect("a table")
    }

    #[inline]
    fn table_at(&self, index: Index) -> &Table {
        // SAFETY: the table is on the stack, and changes only through `&mut self`.
        unsafe { &*self.table(index) }
    }

    /// Pushes a table with room for `items` in sequence and for `fields` other keys. The caller
    /// answers for the size: see [`Frame::check_memory`].
    #[inline]
    pub(crate) fn push_table(&mut self, items: usize, fields: usize) {
        let table = self.heap().new_table(items.min(MAX_PRESIZE), fields.min(MAX_PRESIZE));
        self.push_slot(Slot::of(table));
    }

    /// What `#` gives.
    #[inline]
    pub(crate) fn raw_len(&self, table: Index) -> usize {
        self.heap().length(self.table(table))
    }

    /// How many items come before the first nil.
    #[inline]
    pub(crate) fn sequence_len(&mut self, table: Index) -> usize {
        let mut len = self.array_items(table).take_while(|item| !matches!(item, Value::Nil)).count();
        if len == self.table_at(table).array_len as usize && self.may_have_fields(table) {
            len +=
                (len as i64 + 1..).take_while(|&position| !self.item_slot(table, position).is_nil()).count();
        }
        self.owe(len);
        len
    }

    /// Replaces the value on top of the stack with `{[name] = value}`.
    #[inline]
    pub(crate) fn wrap(&mut self, name: Name) {
        let (key, value) = (self.name(name), self.pop_slot());
        self.push_table(0, 1);
        // SAFETY: the table is new, so it needs no barrier, and its one node starts every chain.
        unsafe { *(*self.table(-1)).nodes = Node { value, key, next: ptr::null_mut() } };
    }

    /// The length of a small table, if it is quick to see that its keys are just 1 to that length.
    #[inline]
    pub(crate) fn plain_sequence_len(&mut self, table: Index) -> Option<usize> {
        const MAX_SLOTS: usize = 4096;
        let slots = self.table_at(table).array_len as usize;
        if slots > MAX_SLOTS || self.may_have_fields(table) {
            return None;
        }
        self.owe(slots);
        let mut are_set = self.array_items(table).map(|item| !matches!(item, Value::Nil));
        let len = are_set.position(|is_set| !is_set).unwrap_or(slots);
        are_set.all(|is_set| !is_set).then_some(len)
    }

    /// False if the table surely has nothing outside its array part.
    #[inline]
    pub(crate) fn may_have_fields(&self, table: Index) -> bool {
        // SAFETY: the table is on the stack, and has at least one node.
        unsafe {
            let table = &*self.table(table);
            table.log_nodes > 0 || !(*table.nodes).value.is_nil()
        }
    }

    #[inline]
    fn find(&self, table: Index, key: Slot) -> Slot {
        // SAFETY: the place is within the table.
        self.heap().find(self.table(table), key).map_or(Slot::NIL, |place| unsafe { *place })
    }

    #[inline(always)]
    fn item_slot(&self, table: Index, position: i64) -> Slot {
        let in_nodes = || self.heap().find_node(self.table(table), Slot::number(position as f64));
        // SAFETY: the place is within the table.
        self.table_at(table)
            .array_place(position)
            .or_else(in_nodes)
            .map_or(Slot::NIL, |place| unsafe { *place })
    }

    /// The items of the array part, with any nils among them.
    #[inline]
    pub(crate) fn array_items(&self, table: Index) -> impl Iterator<Item = Value<'_>> {
        let Table { array, array_len, .. } = *self.table_at(table);
        // SAFETY: each offset is within the array, which keeps its items until something changes.
        (0..array_len as usize).map(move |offset| unsafe { view(*array.add(offset)) })
    }

    /// Reads `table[position]` without pushing it.
    #[inline]
    pub(crate) fn item(&self, table: Index, position: i64) -> Value<'_> {
        // SAFETY: the table keeps the item until something changes, which takes `&mut self`.
        unsafe { view(self.item_slot(table, position)) }
    }

    /// Pushes `table[position]`.
    #[inline]
    pub(crate) fn push_item(&mut self, table: Index, position: i64) -> Value<'_> {
        self.push_found(self.item_slot(table, position))
    }

    /// Pushes `table[name]`.
    #[inline]
    pub(crate) fn push_named(&mut self, table: Index, name: Name) -> Value<'_> {
        let name = self.name(name);
        self.push_found(self.find(table, name))
    }

    /// Pushes `table[field]`.
    pub(crate) fn push_field(&mut self, table: Index, field: &str) -> Value<'_> {
        let key = self.intern(field.as_bytes());
        self.push_found(self.find(table, key))
    }

    #[inline]
    fn push_found(&mut self, value: Slot) -> Value<'_> {
        self.push_slot(value);
        // SAFETY: the value is on the stack until something changes, which takes `&mut self`.
        unsafe { view(value) }
    }

    #[inline]
    pub(crate) fn is_read_only(&self, table: Index) -> bool {
        self.table_at(table).header.marked & READ_ONLY != 0
    }

    #[inline]
    fn writable(&mut self, table: Index) -> Result<*mut Table, Raise> {
        if self.is_read_only(table) {
            return Err(self.bare_error("Attempt to modify a readonly table"));
        }
        Ok(self.table(table))
    }

    /// Pops a value into `table[key]`, for a key that is neither nil nor NaN.
    #[inline]
    fn store(&mut self, table: Index, key: Slot) -> Result<(), Raise> {
        let (table, value) = (self.writable(table)?, self.pop_slot());
        self.heap().store(table, key, value);
        Ok(())
    }

    #[inline]
    fn store_item(&mut self, table: *mut Table, position: i64, value: Slot) {
        // SAFETY: the table is on the stack.
        match unsafe { (*table).array_place(position) } {
            Some(place) => self.heap().write(table, place, value),
            None => self.heap().store(table, Slot::number(position as f64), value),
        }
    }

    /// Pops a value into `table[position]`.
    #[inline(always)]
    pub(crate) fn set_item(&mut self, table: Index, position: i64) -> Result<(), Raise> {
        let (table, value) = (self.writable(table)?, self.pop_slot());
        self.store_item(table, position, value);
        Ok(())
    }

    /// Pops a value into `table[field]`.
    pub(crate) fn set_field(&mut self, table: Index, field: &str) -> Result<(), Raise> {
        let key = self.intern(field.as_bytes());
        self.store(table, key)
    }

    /// Pops a value, and the key below it, into `table`.
    #[inline]
    pub(crate) fn raw_set(&mut self, table: Index) -> Result<(), Raise> {
        match self.get(-2) {
            Value::Nil => return Err(self.bare_error("table index is nil")),
            Value::Number(key) if key.is_nan() => return Err(self.bare_error("table index is NaN")),
            _ => self.store(table, self.slot(-2))?,
        }
        self.pop(1);
        Ok(())
    }

    /// Pushes the next key and its value, in the order of `pairs`. At the end, pushes nothing.
    #[inline]
    pub(crate) fn push_next(&mut self, table: Index, cursor: &mut Cursor) -> bool {
        let Some([key, value]) = self.heap().next_entry(self.table(table), &mut cursor.0) else {
            return false;
        };
        self.push_slots([key, value]);
        true
    }

    /// Pushes the metatable of any value, if it has one.
    #[inline]
    pub(crate) fn push_metatable(&mut self, index: Index) -> bool {
        let value = self.slot(index);
        // SAFETY: the table is on the stack.
        if value.as_object::<Table>().is_some_and(|table| unsafe { (*table).metatable.is_null() }) {
            return false;
        }
        self.push_slot(value);
        // SAFETY: the stack always has a few slots to spare above `stack_last`.
        let found = unsafe { ffi::lua_getmetatable(self.thread.cast(), -1) != 0 };
        if found {
            self.replace(-2);
        } else {
            self.pop(1);
        }
        found
    }

    /// Pops a table, and makes it the metatable of a table that is not read-only.
    pub(crate) fn set_metatable(&mut self, table: Index) {
        assert!(!self.is_read_only(table) && self.get(-1) == Value::Table && self.top() > self.arg_count());
        // SAFETY: both were checked to be tables on the stack.
        unsafe { ffi::lua_setmetatable(self.thread.cast(), table) };
    }

    /// Makes a table read-only, with its metatable and every table that it holds.
    pub(crate) fn freeze(&mut self, index: Index) {
        if self.get(index) != Value::Table || self.is_read_only(index) {
            return;
        }
        self.push_copy(index);
        // SAFETY: the table is on the stack, and the collector keeps this bit.
        unsafe { (*self.table(-1)).header.marked |= READ_ONLY };
        if self.push_metatable(-1) {
            self.freeze(-1);
            self.pop(1);
        }
        let mut cursor = Cursor::default();
        while self.push_next(-1, &mut cursor) {
            self.freeze(-1);
            self.pop(2);
        }
        self.pop(1);
    }

    /// Pops a value into `table[name]`, even if the table is read-only.
    #[inline]
    pub(crate) fn force_named(&mut self, table: Index, name: Name) {
        let (table, value) = (self.table(table), self.pop_slot());
        self.heap().store(table, self.name(name), value);
    }

    /// Exchanges the fields of the two tables on top of the stack, even if they are read-only.
    pub(crate) fn swap_fields(&mut self) {
        let tables = [self.table(-1), self.table(-2)];
        assert!(!ptr::eq(tables[0], tables[1]));
        // SAFETY: the tables are distinct and on the stack. The barrier has them traversed anew.
        unsafe {
            let (a, b) = (&mut *tables[0], &mut *tables[1]);
            mem::swap(&mut a.nodes, &mut b.nodes);
            mem::swap(&mut a.log_nodes, &mut b.log_nodes);
            mem::swap(&mut a.last_free, &mut b.last_free);
            for table in tables {
                (*table).absent_metamethods = 0;
                if (*table).header.marked & BLACK != 0 {
                    sys::luaC_barrierback(self.thread, table);
                }
            }
        }
    }

    pub(crate) fn push_globals(&mut self) {
        self.push_slot(self.thread().globals);
    }
}
