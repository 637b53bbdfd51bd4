//! The layouts of Lua's objects, and the functions of `lua/unit.c` that `mlua::ffi` lacks. Reading
//! values in place costs a fraction of a call to the C API. `lua/shared.h` asserts the layouts.

use std::ffi::{c_char, c_int, c_void};
use std::mem::{MaybeUninit, offset_of};
use std::ptr;

use mlua::ffi;

const _: () = assert!(cfg!(all(target_endian = "little", target_pointer_width = "64")));
const _: () = assert!(
    size_of::<Slot>() == 16
        && size_of::<LuaString>() == 24
        && size_of::<Userdata>() == 40
        && size_of::<Node>() == 40
        && size_of::<Table>() == 64
        && size_of::<Proto>() == 120
        && size_of::<Closure>() == 40
        && offset_of!(Thread, error_handler) == 176
        && offset_of!(Global, registry) == 160
);

pub const GRAIN_BYTES: usize = 16;
pub const SIZE_CLASSES: usize = 1024 / GRAIN_BYTES + 1;
pub const BYTES_PER_STEP: usize = 8;

/// Bits of an object's `marked`.
pub const FIXED: u8 = 1 << 5;
pub const READ_ONLY: u8 = 1 << 7;

/// The collector's phase between cycles.
pub const PAUSED: u8 = 0;

/// A `TValue`. C leaves all of a nil's payload unset, and half of a boolean's.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Slot {
    pub payload: MaybeUninit<u64>,
    pub tag: c_int,
}

impl Slot {
    pub const NIL: Self = Self::new(0, ffi::LUA_TNIL);

    #[inline]
    pub const fn new(payload: u64, tag: c_int) -> Self {
        Self { payload: MaybeUninit::new(payload), tag }
    }

    #[inline]
    pub fn number(number: f64) -> Self {
        Self::new(number.to_bits(), ffi::LUA_TNUMBER)
    }

    #[inline]
    pub fn of<T: Object>(object: *mut T) -> Self {
        Self::new(object.expose_provenance() as u64, T::TAG)
    }

    #[inline]
    pub fn as_number(self) -> Option<f64> {
        // SAFETY: a number's payload is set.
        (self.tag == ffi::LUA_TNUMBER).then(|| f64::from_bits(unsafe { self.payload.assume_init() }))
    }

    #[inline]
    pub fn as_object<T: Object>(self) -> Option<*mut T> {
        // SAFETY: an object's payload is set.
        let address = (self.tag == T::TAG).then(|| unsafe { self.payload.assume_init() })?;
        Some(ptr::with_exposed_provenance_mut(address as usize))
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        // SAFETY: a boolean is an int at the start of the payload.
        let boolean = || unsafe { self.payload.as_ptr().cast::<c_int>().read() != 0 };
        self.tag != ffi::LUA_TNIL && (self.tag != ffi::LUA_TBOOLEAN || boolean())
    }
}

pub trait Object {
    const TAG: c_int;
}

impl Object for LuaString {
    const TAG: c_int = ffi::LUA_TSTRING;
}

impl Object for Table {
    const TAG: c_int = ffi::LUA_TTABLE;
}

impl Object for Closure {
    const TAG: c_int = ffi::LUA_TFUNCTION;
}

impl Object for Userdata {
    const TAG: c_int = ffi::LUA_TUSERDATA;
}

/// The start of every collectable object. Packed, since objects use the padding after it.
#[repr(C, packed)]
pub struct Header {
    next: *mut c_void,
    tag: u8,
    pub marked: u8,
}

/// Followed by `len` bytes and a zero.
#[repr(C)]
pub struct LuaString {
    pub header: Header,
    reserved: u8,
    pub hash: u32,
    pub len: usize,
}

/// Followed by `len` bytes.
#[repr(C)]
pub struct Userdata {
    header: Header,
    metatable: *mut Table,
    environment: *mut Table,
    pub len: usize,
}

#[repr(C)]
pub struct Node {
    pub value: Slot,
    pub key: Slot,
    pub next: *mut Node,
}

#[repr(C)]
pub struct Table {
    pub header: Header,
    pub absent_metamethods: u8,
    pub log_nodes: u8,
    pub metatable: *mut Table,
    pub array: *mut Slot,
    pub nodes: *mut Node,
    pub last_free: *mut Node,
    gray_list: *mut c_void,
    pub array_len: c_int,
}

/// Followed by its upvalues: a `Slot` each if it is native, and otherwise a pointer to an [`Upvalue`].
#[repr(C)]
pub struct Closure {
    header: Header,
    pub is_native: bool,
    pub upvalue_count: u8,
    gray_list: *mut c_void,
    environment: *mut Table,
    /// A `lua_CFunction`, or a [`Proto`].
    pub body: *const c_void,
}

#[repr(C)]
pub struct Upvalue {
    header: Header,
    pub value: *mut Slot,
}

#[repr(C)]
pub struct Proto {
    header: Header,
    constants: *mut Slot,
    pub code: *const u32,
    pub children: *const *const Proto,
    debug_tables: [*mut c_void; 4],
    upvalue_names_len: c_int,
    constants_len: c_int,
    pub code_len: c_int,
    lines_len: c_int,
    pub children_len: c_int,
    debug_sizes: [c_int; 3],
    gray_list: *mut c_void,
    pub upvalue_count: u8,
}

#[repr(C)]
pub struct CallInfo {
    base: *mut Slot,
    pub function: *mut Slot,
}

/// A `lua_State`.
#[repr(C)]
pub struct Thread {
    header: Header,
    status: u8,
    pub top: *mut Slot,
    pub base: *mut Slot,
    pub global: *mut Global,
    pub call: *mut CallInfo,
    saved_pc: *const u32,
    pub stack_last: *mut Slot,
    pub stack: *mut Slot,
    call_bounds: [*mut CallInfo; 2],
    stack_capacity: c_int,
    pub call_capacity: c_int,
    hooks: [usize; 3],
    pub globals: Slot,
    environment: Slot,
    lists: [*mut c_void; 3],
    pub error_handler: isize,
}

#[repr(C)]
pub struct Global {
    strings: [usize; 2],
    allocator: *const c_void,
    pub context: *mut c_void,
    current_white: u8,
    pub phase: u8,
    lists_and_buffer: [usize; 9],
    pub threshold_bytes: usize,
    pub total_bytes: usize,
    estimate_bytes: usize,
    pub debt_bytes: usize,
    pub pause_percent: c_int,
    pub step_percent: c_int,
    panic: *const c_void,
    pub registry: Slot,
}

/// See `lua/shared.h`.
#[repr(C)]
pub struct Shared {
    pub steps: isize,
    pub quota_bytes: usize,
    pub old_objects: *mut c_void,
    pub old_userdata: *mut c_void,
    pub new_strings: *mut c_void,
    pub new_count: c_int,
    pub new_capacity: c_int,
    pub unsplit_buckets: u32,
    pub moved_keys: u32,
    pub dropped: Slot,
    pub is_unrepeatable: bool,
    pub spare_room: usize,
    pub spare: [*mut c_void; SIZE_CLASSES],
}

pub type Protected = unsafe extern "C-unwind" fn(*mut Thread, *mut c_void);

// Under a Rust frame, none of these raises or collects garbage.
unsafe extern "C" {
    pub fn luaD_growstack(thread: *mut Thread, slots: c_int);
    pub fn luaD_pcall(
        thread: *mut Thread,
        body: Protected,
        data: *mut c_void,
        top: isize,
        handler: isize,
    ) -> c_int;
    pub fn luaF_newCclosure(thread: *mut Thread, upvalues: c_int, environment: *mut Table) -> *mut Closure;
    pub fn moonshard_new_table(thread: *mut Thread, array_len: c_int, nodes: c_int) -> *mut Table;
    pub fn luaC_barrierback(thread: *mut Thread, table: *mut Table);
    pub fn luaO_str2d(text: *const c_char, number: *mut f64) -> c_int;
    pub fn luaS_newlstr(thread: *mut Thread, text: *const u8, len: usize) -> *mut LuaString;
    pub fn luaS_newudata(thread: *mut Thread, len: usize, environment: *mut Table) -> *mut Userdata;
    pub fn moonshard_find(thread: *mut Thread, table: *mut Table, key: *const Slot) -> *const Slot;
    pub fn moonshard_length(thread: *mut Thread, table: *mut Table) -> c_int;
    pub fn moonshard_store(thread: *mut Thread, table: *mut Table, key: *const Slot, value: *const Slot);
    pub fn moonshard_next_entry(
        thread: *mut Thread,
        table: *mut Table,
        position: c_int,
        entry: *mut [Slot; 2],
    ) -> c_int;
    pub fn moonshard_open_region(thread: *mut Thread);
    pub fn moonshard_free_region(thread: *mut Thread);
    pub fn moonshard_forget_strings(thread: *mut Thread);
    pub fn moonshard_shrink_stacks(thread: *mut Thread);
    pub fn moonshard_shrink(thread: *mut Thread);
    /// This one does collect.
    pub fn moonshard_collect_some(thread: *mut Thread) -> bool;
}

// These may raise.
unsafe extern "C-unwind" {
    pub fn luaC_step(thread: *mut Thread);
    pub fn luaD_throw(thread: *mut Thread, status: c_int) -> !;
    pub fn moonshard_call(thread: *mut Thread, function: *mut Slot, wanted: c_int);
}
