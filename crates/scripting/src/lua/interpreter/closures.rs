//! Making closures, and the variables that they capture.

use std::mem::MaybeUninit;
use std::ptr;

use mlua::ffi;

use super::machine::Machine;
use super::ops::{Op, Register};
use super::shortcuts::Callee;
use crate::lua::sys::{self, BLACK, Closure, Header, Proto, Slot, Upvalue, WHITES};

/// The upvalues of a frame's registers, as far as they have been looked for. Lua searches a list for
/// each, which is slow where a script starts with dozens of local functions that call one another.
struct Captured {
    are_known: [u64; 4],
    upvalues: [MaybeUninit<*mut Upvalue>; 256],
}

impl Captured {
    #[inline]
    fn get(&mut self, machine: &Machine, register: Register) -> *mut Upvalue {
        let index = usize::from((usize::from(register.0) / size_of::<Slot>()) as u8);
        let (word, bit) = (&mut self.are_known[index / 64], 1 << (index % 64));
        // SAFETY: the register is within the frame, and the bit tells whether its entry is set.
        unsafe {
            if *word & bit == 0 {
                *word |= bit;
                self.upvalues[index].write(sys::luaF_findupval(machine.heap.thread, machine.place(register)));
            }
            self.upvalues[index].assume_init()
        }
    }
}

/// Makes a closure and any that follow at once, and returns the operation after them.
#[inline(never)]
fn make_in_a_row(mut machine: Machine, mut to: Register, mut child: u32) -> *const Op {
    let mut captured = Captured { are_known: [0; 4], upvalues: [MaybeUninit::uninit(); 256] };
    loop {
        // SAFETY: the running function has this child. Nothing is collected or closed within this loop.
        unsafe {
            let Closure { environment, body: parent, .. } = *machine.closure;
            let body = *(*parent.cast::<Proto>()).children.add(child as usize);
            let upvalue_count = (*body).upvalue_count;
            let closure =
                machine.heap.make(usize::from(upvalue_count) * size_of::<*mut Upvalue>(), |header| {
                    let (callee, gray_list, body) = (Callee::Lua, ptr::null_mut(), body.cast());
                    Closure { header, callee, upvalue_count, gray_list, environment, body }
                });
            for position in 0..upvalue_count.into() {
                *closure.add(1).cast::<*mut Upvalue>().add(position) = match *machine.fetch() {
                    Op::Move { from, .. } => captured.get(&machine, from),
                    Op::GetUpvalue { index, .. } => machine.upvalue(index),
                    _ => unreachable!("a closure's captures follow it"),
                };
            }
            machine.set(to, Slot::of(closure));
        }
        let next_op = machine.next_op();
        match *machine.fetch() {
            Op::Closure { to: next_to, child: next_child } => (to, child) = (next_to, next_child),
            _ => return next_op,
        }
    }
}

impl Machine {
    #[inline(always)]
    pub fn make_closures(&mut self, to: Register, child: u32) {
        self.go_to(make_in_a_row(self.clone(), to, child));
        self.collect_if_due();
    }

    /// Moves the captured variables at and above `from` off the stack.
    #[inline(always)]
    pub fn close_upvalues(&self, from: *mut Slot) {
        // SAFETY: the open upvalues point into the stack, the highest first.
        unsafe {
            let highest = (*self.heap.thread).open_upvalues;
            if !highest.is_null() && (*highest).value >= from {
                sys::luaF_close(self.heap.thread, from);
            }
        }
    }

    #[inline(always)]
    pub fn get_upvalue(&self, to: Register, index: u8) {
        // SAFETY: an upvalue points to its value.
        self.set(to, unsafe { *(*self.upvalue(index)).value });
    }

    #[inline(always)]
    pub fn set_upvalue(&self, index: u8, from: Register) {
        let (upvalue, value) = (self.upvalue(index), self.get(from));
        // SAFETY: an upvalue points to its value. The collector must hear of a new one once it is done with the upvalue.
        unsafe {
            *(*upvalue).value = value;
            if (*upvalue).header.marked & BLACK != 0 && value.tag >= ffi::LUA_TSTRING {
                let object = value.object::<Header>();
                if (*object).marked & WHITES != 0 {
                    sys::luaC_barrierf(self.heap.thread, upvalue, object);
                }
            }
        }
    }
}
