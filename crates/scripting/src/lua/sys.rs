//! The layouts of Lua's objects, and the functions of `lua/unit.c` that `mlua::ffi` lacks. Reading
//! values in place costs a fraction of a call to the C API. `lua/shared.h` asserts the layouts.

#![expect(improper_ctypes, reason = "C only passes on the pointers to operations")]

use std::ffi::{c_char, c_int, c_void};
use std::mem::{MaybeUninit, offset_of};
use std::{ptr, slice};

use mlua::ffi;

use super::interpreter::{Callee, Op};

const _: () = assert!(cfg!(all(target_endian = "little", target_pointer_width = "64")));
const _: () = assert!(
    size_of::<Slot>() == 16
        && size_of::<LuaString>() == 32
        && size_of::<Userdata>() == 40
        && size_of::<Node>() == 40
        && size_of::<Table>() == 64
        && size_of::<Proto>() == 128
        && size_of::<Op>() == 16
        && size_of::<CallInfo>() == 40
        && size_of::<Closure>() == 40
        && offset_of!(Thread, error_handler) == 176
        && offset_of!(Global, main_thread) == 176
);

/// Filling more than this takes long enough to ask the host first.
pub const LARGE_BYTES: usize = 1 << 20;
/// A step is about one instruction of the interpreter, or this many bytes copied.
pub const BYTES_PER_STEP: usize = 8;

/// Bits of an object's `marked`.
pub const WHITES: u8 = 0b11;
pub const BLACK: u8 = 1 << 2;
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
    pub fn boolean(value: bool) -> Self {
        Self::new(value.into(), ffi::LUA_TBOOLEAN)
    }

    #[inline]
    pub fn is_nil(self) -> bool {
        self.tag == ffi::LUA_TNIL
    }

    #[inline]
    pub fn of<T: Object>(object: *mut T) -> Self {
        Self::new(object.expose_provenance() as u64, T::TAG)
    }

    #[inline]
    pub fn as_number(self) -> Option<f64> {
        // SAFETY: the tag says so.
        (self.tag == ffi::LUA_TNUMBER).then(|| unsafe { self.assume_number() })
    }

    #[inline]
    pub fn as_object<T: Object>(self) -> Option<*mut T> {
        // SAFETY: the tag says so.
        (self.tag == T::TAG).then(|| unsafe { self.object() })
    }

    /// # Safety
    /// It must hold a `T`.
    #[inline]
    pub unsafe fn object<T>(self) -> *mut T {
        // SAFETY: an object's payload is set.
        ptr::with_exposed_provenance_mut(unsafe { self.payload.assume_init() } as usize)
    }

    /// # Safety
    /// It must hold a number.
    #[inline]
    pub unsafe fn assume_number(self) -> f64 {
        // SAFETY: a number's payload is set.
        f64::from_bits(unsafe { self.payload.assume_init() })
    }

    /// The payload, with zeros where it is unset.
    #[inline]
    pub fn bits(self) -> u64 {
        match self.tag {
            ffi::LUA_TNIL | ffi::LUA_TBOOLEAN => self.is_true().into(),
            // SAFETY: any other value's payload is set.
            _ => unsafe { self.payload.assume_init() },
        }
    }

    /// Sets the slots from `first` up to `end` to nil.
    ///
    /// # Safety
    /// They must be writable.
    #[inline(always)]
    pub unsafe fn clear(mut first: *mut Self, end: *mut Self) {
        while first < end {
            // SAFETY: the caller vouches for it. Volatile, or a few stores would become a long unrolled loop.
            unsafe {
                (&raw mut (*first).tag).write_volatile(ffi::LUA_TNIL);
                first = first.add(1);
            }
        }
    }

    #[inline]
    pub fn is_true(self) -> bool {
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
    pub next: *mut Header,
    pub tag: u8,
    pub marked: u8,
}

/// Followed by `len` bytes and a zero.
#[repr(C)]
pub struct LuaString {
    pub header: Header,
    pub reserved: u8,
    /// Places it in tables. Zero until it first becomes a key: before that no table has it, so any search misses.
    pub hash: u32,
    /// Places it among the interned strings.
    pub bucket_hash: u32,
    pub len: usize,
}

impl LuaString {
    /// # Safety
    /// The string must live for `'a`.
    #[inline]
    pub unsafe fn bytes<'a>(string: *const Self) -> &'a [u8] {
        // SAFETY: a string's bytes follow its header, and never change.
        unsafe { slice::from_raw_parts(string.add(1).cast(), (*string).len) }
    }
}

/// Followed by `len` bytes.
#[repr(C)]
pub struct Userdata {
    header: Header,
    metatable: *mut Table,
    environment: *mut Table,
    len: usize,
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
    /// Spelled out, or the compiler fills a new table through a copy that stalls.
    pub padding: u32,
    pub metatable: *mut Table,
    pub array: *mut Slot,
    pub nodes: *mut Node,
    pub last_free: *mut Node,
    pub gray_list: *mut c_void,
    pub array_len: c_int,
}

/// Followed by its upvalues: a `Slot` each if it is native, and otherwise a pointer to an [`Upvalue`].
#[repr(C)]
pub struct Closure {
    pub header: Header,
    /// C tells only zero, a Lua function, from the rest.
    pub callee: Callee,
    pub upvalue_count: u8,
    pub gray_list: *mut c_void,
    pub environment: *mut Table,
    /// A `lua_CFunction`, or a [`Proto`].
    pub body: *const c_void,
}

#[repr(C)]
pub struct Upvalue {
    pub header: Header,
    pub value: *mut Slot,
}

#[repr(C)]
pub struct Proto {
    header: Header,
    pub constants: *const Slot,
    pub code: *const u32,
    pub children: *const *mut Proto,
    lines: *mut c_int,
    /// One for each word of `code`.
    pub ops: *mut Op,
    debug_tables: [*mut c_void; 3],
    upvalue_names_len: c_int,
    pub constants_len: c_int,
    pub code_len: c_int,
    lines_len: c_int,
    pub children_len: c_int,
    debug_sizes: [c_int; 3],
    gray_list: *mut c_void,
    pub upvalue_count: u8,
    pub parameter_count: u8,
    pub vararg_flags: u8,
    pub register_count: u8,
}

#[repr(C)]
pub struct CallInfo {
    pub base: *mut Slot,
    pub function: *mut Slot,
    pub top: *mut Slot,
    pub next_op: *const Op,
    pub wanted: c_int,
    pub tail_calls: c_int,
}

/// A `lua_State`.
#[repr(C)]
pub struct Thread {
    pub header: Header,
    status: u8,
    pub top: *mut Slot,
    pub base: *mut Slot,
    pub global: *mut Global,
    pub call: *mut CallInfo,
    pub next_op: *const Op,
    pub stack_last: *mut Slot,
    pub stack: *mut Slot,
    pub last_call: *mut CallInfo,
    first_call: *mut CallInfo,
    stack_capacity: c_int,
    pub call_capacity: c_int,
    hooks: [usize; 3],
    pub globals: Slot,
    environment: Slot,
    pub open_upvalues: *mut Upvalue,
    lists: [*mut c_void; 2],
    pub error_handler: isize,
}

#[repr(C)]
pub struct Global {
    pub buckets: *mut *mut LuaString,
    pub string_count: u32,
    pub bucket_count: u32,
    allocator: *const c_void,
    pub context: *mut c_void,
    pub current_white: u8,
    pub phase: u8,
    swept_buckets: c_int,
    /// All but strings and userdata, newest first.
    pub objects: *mut Header,
    lists_and_buffer: [usize; 8],
    pub threshold_bytes: usize,
    pub total_bytes: usize,
    estimate_bytes: usize,
    debt_bytes: usize,
    pub pause_percent: c_int,
    pub step_percent: c_int,
    panic: *const c_void,
    pub registry: Slot,
    /// The userdata follow it, newest first.
    pub main_thread: *mut Thread,
}

/// See `lua/shared.h`.
#[repr(C)]
pub struct Shared {
    pub steps: isize,
    pub quota_bytes: usize,
    pub has_collected: bool,
    pub moved_keys: u32,
    pub dropped: Slot,
    pub is_unrepeatable: bool,
    pub may_be_repeated: bool,
}

pub type Protected = unsafe extern "C-unwind" fn(*mut Thread, *mut c_void);

// These collect no garbage. They raise only when the run must end, and only if the innermost call is of a Lua function.
unsafe extern "C" {
    pub safe static moonshard_no_nodes: *mut Node;
    pub safe static moonshard_ipairs_step: *const c_void;
    pub safe static moonshard_next: *const c_void;

    pub fn luaC_barrierback(thread: *mut Thread, table: *mut Table);
    pub fn luaC_barrierf(thread: *mut Thread, owner: *mut Upvalue, value: *mut Header);
    pub fn luaD_growstack(thread: *mut Thread, slots: c_int);
    pub fn luaF_close(thread: *mut Thread, from: *mut Slot);
    pub fn luaF_findupval(thread: *mut Thread, place: *mut Slot) -> *mut Upvalue;
    pub fn luaF_newCclosure(thread: *mut Thread, upvalues: c_int, environment: *mut Table) -> *mut Closure;
    pub fn luaH_resizearray(thread: *mut Thread, table: *mut Table, len: c_int);
    pub fn luaO_str2d(text: *const c_char, number: *mut f64) -> c_int;
    pub fn luaS_newudata(thread: *mut Thread, len: usize, environment: *mut Table) -> *mut Userdata;
    pub fn moonshard_add_key(thread: *mut Thread, table: *mut Table, key: *const Slot) -> *mut Slot;
    pub fn moonshard_find_node(
        thread: *mut Thread,
        table: *mut Table,
        key: *const Slot,
        may_be_dead: bool,
    ) -> *mut Node;
    pub fn moonshard_free_until(thread: *mut Thread, list: *mut *mut Header, end: *mut Header);
    pub fn moonshard_give_way_or_halt(thread: *mut Thread);
    pub fn moonshard_length(thread: *mut Thread, table: *mut Table) -> c_int;
    pub fn moonshard_resize_block(thread: *mut Thread, block: *mut u8, old: usize, new: usize) -> *mut u8;
    pub fn moonshard_shrink_stacks(thread: *mut Thread);
    pub fn moonshard_shrink(thread: *mut Thread);
}

// These may collect garbage, and never raise.
unsafe extern "C" {
    pub fn luaD_pcall(
        thread: *mut Thread,
        body: Protected,
        data: *mut c_void,
        top: isize,
        handler: isize,
    ) -> c_int;
    pub fn moonshard_collect_some(thread: *mut Thread) -> bool;
}

// These may raise, collect garbage and call Lua code.
unsafe extern "C-unwind" {
    pub fn luaC_step(thread: *mut Thread);
    pub fn luaD_precall(thread: *mut Thread, function: *mut Slot, wanted: c_int) -> c_int;
    pub fn luaD_throw(thread: *mut Thread, status: c_int) -> !;
    pub fn luaV_concat(thread: *mut Thread, count: c_int, last: c_int);
    pub fn luaV_equalval(thread: *mut Thread, a: *const Slot, b: *const Slot) -> c_int;
    pub fn luaV_gettable(thread: *mut Thread, table: *const Slot, key: *const Slot, result: *mut Slot);
    pub fn luaV_settable(thread: *mut Thread, table: *const Slot, key: *const Slot, value: *const Slot);
    pub fn moonshard_calculate(
        thread: *mut Thread,
        result: *mut Slot,
        a: *const Slot,
        b: *const Slot,
        operation: c_int,
    );
    pub fn moonshard_call(thread: *mut Thread, function: *mut Slot, wanted: c_int);
    pub fn moonshard_make_callable(thread: *mut Thread, value: *mut Slot) -> *mut Slot;
    pub fn moonshard_measure(thread: *mut Thread, result: *mut Slot, value: *const Slot);
    pub fn moonshard_poll_or_halt(thread: *mut Thread, wanted_bytes: usize);
    pub fn moonshard_precedes(thread: *mut Thread, a: *const Slot, b: *const Slot, or_equals: bool) -> bool;
    pub fn moonshard_read_range(thread: *mut Thread, range: *mut Slot);
}
