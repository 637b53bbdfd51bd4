//! Owns a Lua state, lends it to one run at a time, and clears up after each.
//!
//! Invariant: a run starts with an empty stack, and with the collector between cycles and at its
//! default settings.

use std::mem;
use std::ptr::{self, NonNull};

use mlua::ffi;

use super::heap::reallocate;
use super::inputs::Inputs;
use super::interpreter::MAX_JOINED_BYTES;
use super::meter::STEPS_PER_POLL;
use super::names::TEXTS;
use super::region::Region;
use super::strings::{Interner, hash_key};
use super::sys::{self, FIXED, LuaString, PAUSED, Shared, Slot, Table, Thread};
use super::{Frame, Name, Raise};
use crate::session::Session;
use crate::{Failure, Host};

/// What a run may allocate before the collector starts, if its region is to free it.
const REGION_BYTES: usize = 1 << 20;
/// How much may pile up between runs, besides an amount in proportion to the heap.
const GARBAGE_BYTES: usize = 64 << 10;
/// A heap that is collected in a millisecond or two.
const SMALL_HEAP_BYTES: usize = 1 << 20;
const LARGE_CALL_CAPACITY: i32 = 4096;
const DEFAULT_COLLECTOR_PERCENT: i32 = 200;

/// What a state's Rust side keeps. C knows the first field.
#[repr(C)]
pub(super) struct Context {
    pub shared: Shared,
    pub region: Region,
    pub interner: Interner,
    pub host: Option<NonNull<dyn Host>>,
    pub ending: Option<Failure>,
    /// The part of the heap that the quota does not count.
    pub free_of_charge_bytes: usize,
    pub held_bytes: usize,
    pub pending_bytes: usize,
    pub names: [*mut LuaString; TEXTS.len()],
    /// The `string` library, in which a string's methods are found.
    pub string_methods: *mut Table,
    pub inputs: Inputs,
    /// What `#` last gave for a table whose array was not full.
    pub last_length: usize,
    pub session: Session,
    pub joined: [u8; MAX_JOINED_BYTES],
}

/// What becomes of the objects that a run makes.
#[derive(Clone, Copy)]
pub(crate) enum Lifetime {
    /// All are freed when it ends. The run must reach no older object that it can change, so a
    /// script qualifies, and a function whose [captures are constant](Frame::constant_captures).
    Run,
    /// They are code, which no later run is charged for.
    Cached,
    /// They may be kept. So the run is charged for all that earlier ones kept: the heap less the code.
    Kept { code_bytes: usize },
}

pub(crate) struct State {
    main: *mut Thread,
    context: *mut Context,
    /// The size of the heap after the last full collection.
    live_bytes: usize,
    /// How many cycles of the collector must end before the next run.
    cycles_owed: u8,
}

// SAFETY: the state owns all that it points to, and has a host only during `run`.
unsafe impl Send for State where Session: Send {}

/// A value that the registry keeps from the collector, under a name.
pub(crate) struct Anchor {
    name: Slot,
    value: Slot,
    owner: *mut Context,
}

// SAFETY: an anchor is followed only by a frame of the state that owns it.
unsafe impl Send for Anchor {}

impl State {
    /// A state with Lua's base, table, string and math libraries, which `prepare` then adapts.
    pub(crate) fn new<T>(prepare: impl FnOnce(&mut Frame<'_>) -> Result<T, Raise>) -> (Self, T) {
        let context = Box::into_raw(Box::new(Context {
            shared: Shared {
                is_unrepeatable: false,
                may_be_repeated: false,
                steps: isize::MAX,
                quota_bytes: usize::MAX,
                has_collected: false,
                moved_keys: 0,
                dropped: Slot::NIL,
            },
            region: Region::new(),
            interner: Interner::default(),
            last_length: 0,
            host: None,
            ending: None,
            free_of_charge_bytes: 0,
            held_bytes: 0,
            pending_bytes: 0,
            names: [ptr::null_mut(); TEXTS.len()],
            string_methods: ptr::null_mut(),
            inputs: Inputs::UNSET,
            session: Session::default(),
            joined: [0; MAX_JOINED_BYTES],
        }));
        // SAFETY: allocation cannot fail and the steps cannot run out, so nothing here raises.
        let (main, mut frame) = unsafe {
            let main = ffi::lua_newstate(reallocate, context.cast());
            ffi::lua_gc(main, ffi::LUA_GCSTOP, 0);
            for open in [ffi::luaopen_base, ffi::luaopen_table, ffi::luaopen_string, ffi::luaopen_math] {
                ffi::lua_pushcfunction(main, open);
                ffi::lua_call(main, 0, 0);
            }
            let mut frame = Frame::new(main.cast());
            for (position, text) in TEXTS.iter().enumerate() {
                let name = frame.heap().intern(text.as_bytes());
                (*name).header.marked |= FIXED;
                hash_key(name);
                (*context).names[position] = name;
            }
            frame.push_globals();
            frame.push_named(-1, Name::String);
            (*context).string_methods = frame.table(-1);
            frame.truncate(0);
            (main.cast(), frame)
        };
        let prepared = prepare(&mut frame).expect("setting up the libraries raises no error");
        frame.truncate(0);
        (Self { main, context, live_bytes: frame.heap_bytes(), cycles_owed: 0 }, prepared)
    }

    fn frame(&mut self) -> Frame<'_> {
        // SAFETY: the main thread is idle, and borrowed for as long as the frame.
        unsafe { Frame::new(self.main) }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        // SAFETY: the state is open.
        unsafe { (*(*self.main).global).total_bytes }
    }

    /// Gives `body` an empty stack, a host and a quota. A stop or a limit overrides its result.
    #[inline]
    pub(crate) fn run<T>(
        &mut self,
        lifetime: Lifetime,
        quota_bytes: usize,
        host: &mut dyn Host,
        body: impl FnOnce(&mut Frame<'_>) -> Result<Result<T, Failure>, Raise>,
    ) -> Result<T, Failure> {
        while self.has_garbage() {
            self.free_garbage();
            host.poll(self.heap_bytes()).map_err(|_| Failure::Stopped)?;
        }
        let (heap_bytes, live_bytes) = (self.heap_bytes(), self.live_bytes);
        let mut frame = self.frame();
        frame.global().threshold_bytes = heap_bytes + live_bytes.max(REGION_BYTES);
        let context = frame.context();
        // SAFETY: only the lifetime changes, and the pointer is cleared before this returns.
        context.host = Some(unsafe { mem::transmute::<&mut dyn Host, NonNull<dyn Host>>(host) });
        context.shared.is_unrepeatable = false;
        context.shared.steps = STEPS_PER_POLL;
        context.shared.quota_bytes = quota_bytes;
        (context.held_bytes, context.pending_bytes) = (0, 0);
        context.free_of_charge_bytes = heap_bytes;
        match lifetime {
            // SAFETY: the collector is between cycles, and no garbage is owed.
            Lifetime::Run => unsafe { frame.heap().open_region() },
            Lifetime::Kept { code_bytes } => context.free_of_charge_bytes = heap_bytes.min(code_bytes),
            Lifetime::Cached => {}
        }

        let result = body(&mut frame);

        frame.truncate(0);
        frame.session().end_run();
        frame.context().shared.may_be_repeated = false;
        if mem::take(&mut frame.context().shared.is_unrepeatable) {
            frame.host().note_unrepeatable();
        }
        frame.context().host = None;
        let ending = frame.context().ending.take();
        // SAFETY: the stack is empty, and by `Lifetime::Run` nothing older refers to the region.
        let has_left_region = frame.context().region.is_open && !unsafe { frame.heap().close_region() };
        // An overflow leaves a capacity behind that would let the next run recurse deeper.
        if frame.thread().call_capacity > LARGE_CALL_CAPACITY {
            // SAFETY: the main thread is idle.
            unsafe { sys::moonshard_shrink_stacks(frame.thread) };
        }
        let global = frame.global();
        (global.pause_percent, global.step_percent) = (DEFAULT_COLLECTOR_PERCENT, DEFAULT_COLLECTOR_PERCENT);
        self.look_for_garbage(has_left_region);
        match ending {
            None => result.expect("a run catches the errors of what it calls"),
            Some(ending) => Err(ending),
        }
    }

    /// Plans a full collection if one is due, and does it at once if the heap is small.
    #[inline]
    fn look_for_garbage(&mut self, is_needed: bool) {
        let is_due = is_needed || self.heap_bytes() > self.live_bytes + self.live_bytes / 2 + GARBAGE_BYTES;
        if is_due || self.frame().global().phase != PAUSED {
            self.cycles_owed = self.frame().cycles_to_free_all();
            while self.has_garbage() && self.heap_bytes() <= SMALL_HEAP_BYTES {
                self.free_garbage();
            }
        }
    }

    #[inline]
    pub(crate) fn has_garbage(&self) -> bool {
        self.cycles_owed > 0
    }

    /// Does a piece of the planned collection. The last one also gives back spare room.
    #[cold]
    pub(crate) fn free_garbage(&mut self) {
        if self.has_garbage() && self.frame().collect_some() {
            self.cycles_owed -= 1;
            // SAFETY: the main thread is idle, and the collector is between cycles.
            unsafe {
                sys::moonshard_shrink(self.main);
                self.frame().heap().shrink_buckets();
            }
            self.live_bytes = self.heap_bytes();
        }
    }

    /// Lets the collector have an anchored value of about `bytes`.
    pub(crate) fn release(&mut self, anchor: Anchor, bytes: usize) {
        assert!(ptr::eq(anchor.owner, self.context));
        let mut frame = self.frame();
        frame.heap().store(frame.registry(), anchor.name, Slot::NIL);
        self.live_bytes = self.live_bytes.saturating_sub(bytes);
        self.look_for_garbage(false);
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: no run is under way, and the context outlives the state that points to it.
        unsafe {
            ffi::lua_close(self.main.cast());
            drop(Box::from_raw(self.context));
        }
    }
}

impl Frame<'_> {
    fn registry(&mut self) -> *mut Table {
        self.global().registry.as_object().expect("the registry is a table")
    }

    /// Pops a value into the registry, under a name that is not in use.
    pub(crate) fn anchor(&mut self, name: &str) -> Anchor {
        assert!(!self.context().region.is_open, "a region would free the value");
        let (registry, name, value) = (self.registry(), self.intern(name.as_bytes()), self.pop_slot());
        // SAFETY: the place is within the registry.
        assert!(self.heap().find(registry, name).is_none_or(|place| unsafe { *place }.is_nil()));
        self.heap().store(registry, name, value);
        Anchor { name, value, owner: self.context }
    }

    #[inline]
    pub(crate) fn push_anchored(&mut self, anchor: &Anchor) {
        assert!(ptr::eq(anchor.owner, self.context));
        self.push_slot(anchor.value);
    }

    /// Makes an anchored table the globals of what is compiled from now on.
    #[inline]
    pub(crate) fn use_globals(&mut self, anchor: &Anchor) {
        assert!(ptr::eq(anchor.owner, self.context) && anchor.value.tag == ffi::LUA_TTABLE);
        // SAFETY: the collector marks a thread's globals last, so this needs no barrier.
        unsafe { (*self.thread).globals = anchor.value };
    }
}
