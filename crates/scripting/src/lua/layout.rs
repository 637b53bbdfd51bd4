//! The inside of a table: making one, and finding, adding and walking its keys.
//!
//! Invariant: every table ends up laid out as stock Lua would have it, since `#` and `next` can tell.
//! The common cases take a short way there, and the rest go to Lua's own code.

use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::slice;

use super::heap::Heap;
use super::strings::hash_key;
use super::sys::{self, BLACK, LuaString, Node, Slot, Table, Thread};

/// The most items that Lua keeps in an array part.
const MAX_ARRAY_LEN: usize = 1 << 26;
/// A table of up to this many fields is doubled with no census of its keys.
const MAX_DOUBLED_NODES: usize = 64;

/// How many slots an array has once `len` items have been added one at a time. Redis builds `KEYS`, `ARGV` and
/// replies so, and the number of slots decides what `#` gives once there is a hole.
#[inline]
pub(crate) fn grown_len(len: usize) -> usize {
    if len == 0 { 0 } else { len.next_power_of_two() }
}

impl Table {
    /// The place of item `position`, if it is in the array part.
    #[inline]
    pub fn array_place(&self, position: i64) -> Option<*mut Slot> {
        let offset = (position as usize).wrapping_sub(1);
        (offset < self.array_len as u32 as usize).then(|| self.array.wrapping_add(offset))
    }

    /// The place of `key`, if it is a whole number within the array part.
    #[inline]
    pub fn place_of_number(&self, key: f64) -> Option<*mut Slot> {
        // Adding this leaves a small whole number in the low bits, and any other key fails the test.
        const SHIFTER: f64 = (3_u64 << 51) as f64;
        let position = (key + SHIFTER).to_bits() as i32;
        self.array_place(position.into()).filter(|_| f64::from(position) == key)
    }

    #[inline]
    fn node_count(&self) -> usize {
        1 << self.log_nodes
    }

    #[inline]
    pub fn has_nodes(&self) -> bool {
        self.nodes != sys::moonshard_no_nodes
    }

    /// Where the chain of a string starts.
    #[inline]
    fn first_node(&self, key: *mut LuaString) -> *mut Node {
        // SAFETY: the string is live.
        self.nodes.wrapping_add(unsafe { (*key).hash } as usize & (self.node_count() - 1))
    }
}

impl Heap {
    /// A table with room for `items` in sequence and for `fields` other keys.
    #[inline(always)]
    pub fn new_table(self, items: usize, fields: usize) -> *mut Table {
        let array =
            if items > 0 { self.allocate(items * size_of::<Slot>()).cast::<Slot>() } else { ptr::null_mut() };
        // SAFETY: the block has room for that many.
        unsafe { Slot::clear(array, array.add(items)) };
        let table = self.make(0, |header| Table {
            header,
            absent_metamethods: u8::MAX,
            log_nodes: 0,
            padding: 0,
            metatable: ptr::null_mut(),
            array,
            nodes: sys::moonshard_no_nodes,
            last_free: sys::moonshard_no_nodes,
            gray_list: ptr::null_mut(),
            array_len: items as c_int,
        });
        if fields > 0 {
            self.set_nodes(table, fields.next_power_of_two());
        }
        table
    }

    #[inline]
    fn grow_array(self, table: *mut Table, len: usize) {
        // SAFETY: the array has `array_len` slots before, and `len` after.
        unsafe {
            let (old_len, bytes) = ((*table).array_len as usize, |len| len * size_of::<Slot>());
            let array = self.resize((*table).array.cast(), bytes(old_len), bytes(len)).cast::<Slot>();
            Slot::clear(array.add(old_len), array.add(len));
            ((*table).array, (*table).array_len) = (array, len as c_int);
        }
    }

    /// Gives the table `count` free nodes, a power of two. Those that it had are the caller's.
    #[inline]
    fn set_nodes(self, table: *mut Table, count: usize) {
        let nodes = self.allocate(count * size_of::<Node>()).cast::<Node>();
        // SAFETY: the block has room for that many.
        unsafe {
            for node in (0..count).map(|offset| nodes.add(offset)) {
                ((*node).value.tag, (*node).key.tag) = (Slot::NIL.tag, Slot::NIL.tag);
                (&raw mut (*node).next).write_volatile(ptr::null_mut());
            }
            ((*table).nodes, (*table).last_free) = (nodes, nodes.add(count));
            (*table).log_nodes = count.trailing_zeros() as u8;
        }
    }

    /// The place of a string's value. Keys can be chosen to collide, so following a chain is work.
    #[inline]
    pub fn find_field(self, table: *mut Table, key: *mut LuaString) -> Option<*mut Slot> {
        // SAFETY: a chain links nodes of the table.
        unsafe {
            let mut node = (*table).first_node(key);
            while (*node).key.as_object() != Some(key) {
                node = NonNull::new((*node).next)?.as_ptr();
                if self.owe(1) {
                    // A poll is due, and the search in C can give way or be stopped.
                    std::hint::cold_path();
                    return self.search_nodes(table, Slot::of(key), false);
                }
            }
            Some(&raw mut (*node).value)
        }
    }

    /// The place of a key's value, which may be nil.
    #[inline]
    pub fn find(self, table: *mut Table, key: Slot) -> Option<*mut Slot> {
        // SAFETY: the table is live.
        if let Some(place) = key.as_number().and_then(|key| unsafe { (*table).place_of_number(key) }) {
            return Some(place);
        }
        match key.as_object() {
            Some(key) => self.find_field(table, key),
            None => self.find_node(table, key),
        }
    }

    /// Like [`Self::find`], for a key that is not within the array part.
    #[inline]
    pub fn find_node(self, table: *mut Table, key: Slot) -> Option<*mut Slot> {
        // SAFETY: the table is live.
        unsafe { (*table).has_nodes() }.then(|| self.search_nodes(table, key, false))?
    }

    #[inline(never)]
    fn search_nodes(self, table: *mut Table, key: Slot, may_be_dead: bool) -> Option<*mut Slot> {
        // SAFETY: the table is live. A node starts with its value.
        let node = (!key.is_nil())
            .then(|| unsafe { sys::moonshard_find_node(self.thread, table, &key, may_be_dead) })?;
        Some(node.cast()).filter(|_| !node.is_null())
    }

    /// What `#` gives.
    #[inline]
    pub fn length(self, table: *mut Table) -> usize {
        // SAFETY: the table is live, and the place is within its array.
        unsafe {
            let len = (*table).array_len;
            let is_full = (*table).array_place(len.into()).is_none_or(|last| !(*last).is_nil());
            match (is_full, (*table).has_nodes()) {
                (true, false) => len as usize,
                (true, true) => sys::moonshard_length(self.thread, table) as usize,
                (false, _) => self.length_within_array(table),
            }
        }
    }

    /// Lua bisects the array, and each step waits for the last. But a table that grows or shrinks has a length
    /// next to the last one, and all the steps that would lead there can be checked at once.
    #[inline(never)]
    fn length_within_array(self, table: *mut Table) -> usize {
        // SAFETY: the table is live, and each place is within its array.
        unsafe {
            let has_item =
                |position| (*table).array_place(position as i64).is_some_and(|item| !(*item).is_nil());
            let (last, slots) = ((*self.context).last_length, (*table).array_len as usize);
            let guess =
                if has_item(last + 1) { last + 1 } else { last - usize::from(last > 0 && !has_item(last)) };
            let leads_to_guess = |level: u32| {
                let middle = (guess >> level | 1) << level;
                (*(*table).array.add(middle - 1)).is_nil() == (middle > guess)
            };
            let is_right =
                slots.is_power_of_two() && guess < slots && (0..slots.trailing_zeros()).all(leads_to_guess);
            let length = if is_right { guess } else { sys::moonshard_length(self.thread, table) as usize };
            (*self.context).last_length = length;
            length
        }
    }

    /// Writes to a place in a table, and has the collector look at the table again if it is done with it.
    #[inline]
    pub fn write(self, table: *mut Table, place: *mut Slot, value: Slot) {
        // SAFETY: the place is within the table.
        unsafe {
            *place = value;
            if (*table).header.marked & BLACK != 0 {
                sys::luaC_barrierback(self.thread, table);
            }
        }
    }

    /// `table[key] = value`, for a key that is neither nil nor NaN. It ignores that a table is read-only.
    #[inline]
    pub fn store(self, table: *mut Table, key: Slot, value: Slot) {
        let place = self.find(table, key).unwrap_or_else(|| self.add_key(table, key));
        // SAFETY: the table is live.
        unsafe { (*table).absent_metamethods = 0 };
        self.write(table, place, value);
    }

    #[inline(never)]
    fn add_key(self, table: *mut Table, key: Slot) -> *mut Slot {
        // SAFETY: the table is live, and its array has `len` slots.
        unsafe {
            let len = (*table).array_len as usize;
            if let Some(field) = key.as_object() {
                hash_key(field);
                match (len, (*table).has_nodes()) {
                    (0, false) => self.set_nodes(table, 1),
                    (0, true) if !(*(*table).first_node(field)).value.is_nil() => self.double_if_full(table),
                    _ => {}
                }
                if (*table).has_nodes() {
                    return self.add_field(table, field);
                }
            } else if key.as_number() == Some((len + 1) as f64)
                && len < MAX_ARRAY_LEN
                && !(*table).has_nodes()
                && (0..len).all(|offset| !(*(*table).array.add(offset)).is_nil())
            {
                // A rehash would take a full array to the next power of two.
                self.grow_array(table, grown_len(len + 1));
                return (*table).array.add(len);
            }
            sys::moonshard_add_key(self.thread, table, &key)
        }
    }

    /// The place for a hashed string that is absent from a table with nodes. Most find their first node free.
    #[inline]
    fn add_field(self, table: *mut Table, key: *mut LuaString) -> *mut Slot {
        // SAFETY: the node is the table's. The caller's write has the collector see the key too.
        unsafe {
            let node = (*table).first_node(key);
            if !(*node).value.is_nil() {
                return sys::moonshard_add_key(self.thread, table, &Slot::of(key));
            }
            (*node).key = Slot::of(key);
            &raw mut (*node).value
        }
    }

    /// Makes room for one more string in a small table of nothing but strings.
    fn double_if_full(self, table: *mut Table) {
        // SAFETY: the old nodes are the table's until they are replaced, and ours until they are freed.
        unsafe {
            let (old, count) = ((*table).nodes, (*table).node_count());
            let field_of = |node: &Node| node.key.as_object::<LuaString>().filter(|_| !node.value.is_nil());
            let nodes = slice::from_raw_parts(old, count);
            if count > MAX_DOUBLED_NODES || !nodes.iter().all(|node| field_of(node).is_some()) {
                return;
            }
            self.set_nodes(table, 2 * count);
            for (field, node) in nodes.iter().rev().filter_map(|node| Some((field_of(node)?, node))) {
                *self.add_field(table, field) = node.value;
            }
            self.resize(old.cast(), count * size_of::<Node>(), 0);
            self.owe(8 * count);
        }
    }

    /// Where a traversal goes on after `key`, counting the array part first. `None` if the key is absent.
    #[inline]
    pub fn position_after(self, table: *mut Table, key: Slot) -> Option<usize> {
        if key.is_nil() {
            return Some(0);
        }
        // SAFETY: both kinds of place are within the table.
        unsafe {
            if let Some(place) = key.as_number().and_then(|key| (*table).place_of_number(key)) {
                return Some(place.offset_from_unsigned((*table).array) + 1);
            }
            let field = key.as_object().and_then(|key| self.find_field(table, key));
            let node = field.or_else(|| self.search_nodes(table, key, true))?.cast::<Node>();
            Some((*table).array_len as usize + node.offset_from_unsigned((*table).nodes) + 1)
        }
    }

    /// The first key at or after `position`, and its value. Moves `position` past them.
    #[inline]
    pub fn next_entry(self, table: *mut Table, position: &mut usize) -> Option<[Slot; 2]> {
        // SAFETY: each position is checked to be within the table.
        unsafe {
            let (array_len, node_count) = ((*table).array_len as usize, (*table).node_count());
            while *position < array_len {
                let value = *(*table).array.add(*position);
                *position += 1;
                if !value.is_nil() {
                    return Some([Slot::number(*position as i64 as f64), value]);
                }
                self.owe(1);
            }
            while *position < array_len + node_count {
                let node = &*(*table).nodes.add(*position - array_len);
                *position += 1;
                if !node.value.is_nil() {
                    (*self.context).shared.is_unrepeatable = true;
                    return Some([node.key, node.value]);
                }
                self.owe(1);
            }
        }
        None
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn moonshard_find(thread: *mut Thread, table: *mut Table, key: *const Slot) -> *mut Slot {
    // SAFETY: Lua passes a live table and key.
    unsafe { Heap::new(thread).find(table, *key).unwrap_or_default() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn moonshard_replace_with_next(
    thread: *mut Thread,
    table: *mut Table,
    entry: *mut [Slot; 2],
) -> c_int {
    // SAFETY: Lua passes a live table, and a key with room for a value after it.
    unsafe {
        let heap = Heap::new(thread);
        let Some(mut position) = heap.position_after(table, *entry.cast()) else { return -1 };
        heap.next_entry(table, &mut position).map(|next| entry.write(next)).is_some().into()
    }
}
