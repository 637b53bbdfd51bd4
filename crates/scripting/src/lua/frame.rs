//! A function's part of the Lua stack: reading values, pushing them and moving them.
//!
//! Invariant: a function's arguments stay where they are until it returns, so their strings may be
//! borrowed for the whole call. Anything above them is borrowed only until the next change.

use std::any::TypeId;
use std::marker::PhantomData;
use std::slice;

use mlua::ffi;

use super::Name;
use super::heap::Heap;
use super::state::Context;
use super::sys::{self, Closure, Global, LuaString, Slot, Table, Thread, Userdata};
use super::text::{read_decimal, spell_number};
use crate::session::Session;

/// A place on the stack: from 1 upwards, or from -1 downwards from the top.
pub(crate) type Index = i32;

/// How many values Lua lets a library function have on its stack.
const MAX_SLOTS: usize = 8000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    /// Also what lies beyond the top of the stack.
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table,
    Function,
    /// The one light userdata, `cjson.null`.
    Null,
    Userdata,
    Thread,
}

impl Value<'_> {
    #[inline]
    pub(crate) fn type_name(self) -> Name {
        match self {
            Self::Nil => Name::Nil,
            Self::Boolean(_) => Name::Boolean,
            Self::Number(_) => Name::Number,
            Self::String(_) => Name::String,
            Self::Table => Name::Table,
            Self::Function => Name::Function,
            Self::Null | Self::Userdata => Name::Userdata,
            Self::Thread => Name::Thread,
        }
    }
}

/// The stack grows as needed. Popping or overwriting an argument is a bug, and panics.
pub(crate) struct Frame<'a> {
    pub(super) thread: *mut Thread,
    pub(super) context: *mut Context,
    arg_count: usize,
    call: PhantomData<&'a ()>,
}

impl<'a> Frame<'a> {
    /// # Safety
    /// For all of `'a`, `thread` must be idle or inside a call to Rust, and nothing else may use its state.
    #[inline]
    pub(super) unsafe fn new(thread: *mut Thread) -> Self {
        // SAFETY: the caller vouches for the thread.
        let context = unsafe { (*(*thread).global).context.cast() };
        let mut frame = Self { thread, context, arg_count: 0, call: PhantomData };
        frame.arg_count = frame.top() as usize;
        frame
    }

    #[inline]
    pub(super) fn heap(&self) -> Heap {
        Heap { thread: self.thread, context: self.context }
    }

    #[inline]
    pub(super) fn thread(&self) -> &Thread {
        // SAFETY: the thread outlives the frame, and changes only through `&mut self`.
        unsafe { &*self.thread }
    }

    #[inline]
    pub(super) fn global(&mut self) -> &mut Global {
        // SAFETY: the state outlives the frame, which is borrowed for as long as the result.
        unsafe { &mut *self.thread().global }
    }

    #[inline]
    pub(super) fn context(&mut self) -> &mut Context {
        // SAFETY: the context outlives the frame, which is borrowed for as long as the result.
        unsafe { &mut *self.context }
    }

    /// What the libraries keep from one call to the next.
    #[inline]
    pub(crate) fn session(&mut self) -> &mut Session {
        &mut self.context().session
    }

    #[inline]
    pub(crate) fn arg_count(&self) -> Index {
        self.arg_count as Index
    }

    /// The index of the last value, and so the number of values.
    #[inline]
    pub(crate) fn top(&self) -> Index {
        ((self.thread().top.addr() - self.thread().base.addr()) / size_of::<Slot>()) as Index
    }

    /// Whether Lua would let a C function push `count` more values.
    #[inline]
    pub(crate) fn has_room(&self, count: usize) -> bool {
        count <= MAX_SLOTS && self.top() as usize + count <= MAX_SLOTS
    }

    #[inline]
    pub(super) fn place(&self, index: Index) -> Option<*mut Slot> {
        let Thread { base, top, .. } = *self.thread();
        if index > 0 {
            Some(base.wrapping_add(index as usize - 1)).filter(|&place| place < top)
        } else {
            Some(top.wrapping_offset(index as isize)).filter(|&place| index < 0 && place >= base)
        }
    }

    #[inline]
    fn unpinned_place(&self, index: Index) -> *mut Slot {
        let first = self.thread().base.wrapping_add(self.arg_count);
        self.place(index).filter(|&place| place >= first).expect("an index above the arguments")
    }

    #[inline]
    pub(super) fn slot(&self, index: Index) -> Slot {
        // SAFETY: `place` is within the stack.
        self.place(index).map_or(Slot::NIL, |place| unsafe { *place })
    }

    #[inline]
    pub(crate) fn get(&self, index: Index) -> Value<'_> {
        // SAFETY: what is on the stack lives until the stack changes, which takes `&mut self`.
        unsafe { view(self.slot(index)) }
    }

    /// An argument, borrowed for the whole call. Nil if there are fewer.
    #[inline]
    pub(crate) fn arg(&self, position: Index) -> Value<'a> {
        let offset = (position as usize).wrapping_sub(1);
        // SAFETY: arguments stay on the stack for `'a`.
        if offset < self.arg_count { unsafe { view(*self.thread().base.add(offset)) } } else { Value::Nil }
    }

    /// All the arguments, borrowed for the whole call.
    #[inline]
    pub(crate) fn args(&self) -> impl Iterator<Item = Value<'a>> {
        // SAFETY: arguments stay on the stack for `'a`, and it does not move while `self` is borrowed.
        unsafe { slice::from_raw_parts(self.thread().base, self.arg_count).iter().map(|&slot| view(slot)) }
    }

    #[inline]
    pub(crate) fn is_true(&self, index: Index) -> bool {
        self.slot(index).is_true()
    }

    /// The name of a value's type, or "no value" beyond the top.
    pub(crate) fn type_name(&self, index: Index) -> &'static str {
        self.place(index).map_or("no value", |_| self.get(index).type_name().text())
    }

    /// A number, or a string that Lua reads as one.
    #[inline]
    pub(crate) fn number_at(&mut self, index: Index) -> Option<f64> {
        let text = match self.get(index) {
            Value::Number(number) => return Some(number),
            Value::String(text) => text,
            _ => return None,
        };
        let number = read_decimal(text).or_else(|| {
            let mut number = 0.0;
            // SAFETY: a zero follows every Lua string.
            unsafe { sys::luaO_str2d(text.as_ptr().cast(), &mut number) != 0 }.then_some(number)
        });
        self.owe(text.len());
        number
    }

    /// A string, or a number, which is replaced by its text.
    #[inline]
    pub(crate) fn coerce_to_bytes(&mut self, index: Index) -> Option<&[u8]> {
        if let Some(number) = self.slot(index).as_number() {
            let text = self.intern(&spell_number(number));
            // SAFETY: `place` is within the stack, and nothing can be borrowed from a number.
            unsafe { *self.place(index)? = text };
        }
        match self.get(index) {
            Value::String(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The new string is garbage until it is stored, which must happen before the next poll.
    #[inline]
    pub(super) fn intern(&mut self, bytes: &[u8]) -> Slot {
        Slot::of(self.heap().intern(bytes))
    }

    #[inline]
    pub(super) fn push_slot(&mut self, slot: Slot) {
        self.push_slots([slot]);
    }

    #[inline(always)]
    pub(super) fn push_slots<const N: usize>(&mut self, slots: [Slot; N]) {
        // SAFETY: there is room for them below `stack_last`, or after growing.
        unsafe {
            if (*self.thread).top.wrapping_add(N - 1) >= (*self.thread).stack_last {
                sys::luaD_growstack(self.thread, N as i32);
            }
            let top = (*self.thread).top;
            slots.into_iter().enumerate().for_each(|(offset, slot)| *top.add(offset) = slot);
            (*self.thread).top = top.add(N);
        }
    }

    #[inline]
    pub(crate) fn push_nil(&mut self) {
        self.push_slot(Slot::NIL);
    }

    #[inline]
    pub(crate) fn push_boolean(&mut self, value: bool) {
        self.push_slot(Slot::boolean(value));
    }

    #[inline]
    pub(crate) fn push_number(&mut self, value: f64) {
        self.push_slot(Slot::number(value));
    }

    #[inline]
    pub(crate) fn push_bytes(&mut self, bytes: &[u8]) {
        let string = self.intern(bytes);
        self.push_slot(string);
    }

    #[inline]
    pub(super) fn name(&mut self, name: Name) -> Slot {
        self.heap().name(name)
    }

    #[inline]
    pub(crate) fn push_name(&mut self, name: Name) {
        let string = self.name(name);
        self.push_slot(string);
    }

    #[inline]
    pub(crate) fn push_null(&mut self) {
        self.push_slot(Slot::new(0, ffi::LUA_TLIGHTUSERDATA));
    }

    #[inline]
    pub(crate) fn push_copy(&mut self, index: Index) {
        self.push_slot(self.slot(index));
    }

    /// Pushes an argument, or nil if there are fewer.
    #[inline]
    pub(crate) fn push_arg(&mut self, position: Index) {
        self.push_slot(if position <= self.arg_count() { self.slot(position) } else { Slot::NIL });
    }

    /// Drops what lies above `top`.
    #[inline]
    pub(crate) fn truncate(&mut self, top: Index) {
        assert!((self.arg_count()..=self.top()).contains(&top), "only pushed values can be dropped");
        // SAFETY: the new top is within the stack.
        unsafe { (*self.thread).top = (*self.thread).base.add(top as usize) };
    }

    #[inline]
    pub(crate) fn pop(&mut self, count: Index) {
        if count != 0 {
            let top = self.unpinned_place(-count.abs());
            // SAFETY: the new top is within the stack.
            unsafe { (*self.thread).top = top };
        }
    }

    #[inline]
    pub(super) fn pop_slot(&mut self) -> Slot {
        let top = self.unpinned_place(-1);
        // SAFETY: the new top is within the stack, and holds a value.
        unsafe {
            (*self.thread).top = top;
            *top
        }
    }

    /// Pops the top value into `index`.
    #[inline]
    pub(crate) fn replace(&mut self, index: Index) {
        let place = self.unpinned_place(index);
        // SAFETY: `place` is within the stack, and popping does not move it.
        unsafe { *place = self.pop_slot() };
    }

    /// Moves the top value down to `index`, shifting those above.
    pub(crate) fn insert(&mut self, index: Index) {
        let place = self.unpinned_place(index);
        // SAFETY: the range is within the stack, and nothing else refers to it.
        unsafe { slice::from_raw_parts_mut(place, self.thread().top.offset_from_unsigned(place)) }
            .rotate_right(1);
    }

    pub(super) fn globals(&self) -> *mut Table {
        self.thread().globals.as_object().expect("the globals are a table")
    }

    /// Pushes a userdata that holds `value`, and that Lua can only pass around.
    pub(crate) fn push_userdata<T: Copy + Send + 'static>(&mut self, value: T) {
        // SAFETY: the new object has room for the pair after its header.
        let userdata = unsafe {
            let userdata = sys::luaS_newudata(self.thread, size_of::<Tagged<T>>(), self.globals());
            userdata.add(1).cast::<Tagged<T>>().write(Tagged(TypeId::of::<T>(), value));
            userdata
        };
        self.push_slot(Slot::of(userdata));
    }

    /// The contents of a userdata that was made from a `T`.
    #[inline]
    pub(crate) fn userdata<T: Copy + Send + 'static>(&mut self, index: Index) -> Option<&mut T> {
        const { assert!(align_of::<Tagged<T>>() <= align_of::<Userdata>()) };
        let userdata = self.slot(index).as_object::<Userdata>()?;
        // SAFETY: every userdata starts with the type of what follows, and this one is on the stack.
        unsafe {
            let is_t = *userdata.add(1).cast::<TypeId>() == TypeId::of::<T>();
            is_t.then(|| &mut (*userdata.add(1).cast::<Tagged<T>>()).1)
        }
    }

    /// An upvalue of the running function, counted from 1.
    #[inline]
    fn upvalue_place(&self, position: usize) -> *mut Slot {
        // SAFETY: the running function is on the stack. It is native, so its upvalues follow it.
        unsafe {
            let closure =
                (*(*self.thread().call).function).as_object::<Closure>().expect("a running function");
            assert!((1..=usize::from((*closure).upvalue_count)).contains(&position));
            closure.add(1).cast::<Slot>().add(position - 1)
        }
    }

    #[inline]
    pub(crate) fn push_upvalue(&mut self, position: usize) {
        // SAFETY: the place is within the closure.
        self.push_slot(unsafe { *self.upvalue_place(position) });
    }

    /// An upvalue, borrowed for the whole call.
    #[inline]
    pub(crate) fn upvalue(&self, position: usize) -> Value<'a> {
        // SAFETY: the closure lives while it runs, and only numbers are ever replaced in it.
        unsafe { view(*self.upvalue_place(position)) }
    }

    /// Changes an upvalue that is a number.
    #[inline]
    pub(crate) fn set_upvalue(&mut self, position: usize, number: f64) {
        assert!(matches!(self.upvalue(position), Value::Number(_)));
        // SAFETY: the place is within the closure, and the collector does not care about numbers.
        unsafe { *self.upvalue_place(position) = Slot::number(number) };
    }
}

#[repr(C)]
struct Tagged<T>(TypeId, T);

/// # Safety
/// If `slot` is a string, it must live for `'a`.
#[inline]
pub(super) unsafe fn view<'a>(slot: Slot) -> Value<'a> {
    if let Some(string) = slot.as_object::<LuaString>() {
        // SAFETY: the caller vouches for it.
        return Value::String(unsafe { LuaString::bytes(string) });
    }
    if let Some(number) = slot.as_number() {
        return Value::Number(number);
    }
    match slot.tag {
        ffi::LUA_TNIL => Value::Nil,
        ffi::LUA_TBOOLEAN => Value::Boolean(slot.is_true()),
        ffi::LUA_TTABLE => Value::Table,
        ffi::LUA_TFUNCTION => Value::Function,
        ffi::LUA_TLIGHTUSERDATA => Value::Null,
        ffi::LUA_TUSERDATA => Value::Userdata,
        _ => Value::Thread,
    }
}
