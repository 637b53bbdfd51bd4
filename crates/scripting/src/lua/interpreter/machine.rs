//! The running function's registers, constants and place in its code.
//!
//! Invariant: every operand and jump comes from Lua's own parser, which keeps them within the function,
//! since bytecode is never loaded. `base` is current, and the top of the stack is the end of the frame,
//! except between an operation that leaves all its results and the one that takes them.

use super::ops::{Op, Operand, Register};
use crate::lua::heap::Heap;
use crate::lua::sys::{self, Closure, Proto, Slot, Thread, Upvalue};

/// All of it stays in the processor's registers, as long as no method that takes a reference is outlined.
#[derive(Clone)]
pub(super) struct Machine {
    pub heap: Heap,
    base: *mut Slot,
    next_op: *const Op,
    pub closure: *mut Closure,
    constants: *const Slot,
}

impl Machine {
    /// Takes up the thread's innermost call where it stands.
    ///
    /// # Safety
    /// That must be a call of a Lua function, inside a run, with no frame above that owns anything.
    #[inline(always)]
    pub unsafe fn resume(heap: Heap) -> Self {
        // SAFETY: the caller vouches for the call.
        unsafe {
            let thread = &*heap.thread;
            let closure = (*(*thread.call).function).object::<Closure>();
            let body = (*closure).body.cast::<Proto>();
            // Stock Lua starts a function at its bytecode.
            let next_op = if thread.next_op.cast() == (*body).code { (*body).ops } else { thread.next_op };
            Self { heap, base: thread.base, next_op, closure, constants: (*body).constants }
        }
    }

    /// Starts a function whose frame is at `base`.
    ///
    /// # Safety
    /// It must be the thread's innermost call.
    #[inline(always)]
    pub unsafe fn start(&mut self, closure: *mut Closure, body: &Proto, base: *mut Slot) {
        (self.base, self.next_op, self.closure, self.constants) = (base, body.ops, closure, body.constants);
    }

    #[inline(always)]
    pub fn fetch<'a>(&mut self) -> &'a Op {
        // SAFETY: a function ends with a return, and its operations live while it runs.
        unsafe {
            let op = &*self.next_op;
            self.next_op = self.next_op.add(1);
            op
        }
    }

    #[inline(always)]
    pub fn jump(&mut self, count: i32) {
        self.next_op = self.next_op.wrapping_offset(count as isize);
    }

    /// Ends a test. This is a branch, so that the processor runs ahead on its guess.
    #[inline(always)]
    pub fn jump_if(&mut self, is_taken: bool, count: i32) {
        if is_taken {
            self.next_op = opaque(self.next_op.wrapping_offset(count as isize));
        } else {
            self.jump(1);
        }
    }

    /// Goes back, and pays for the way.
    #[inline(always)]
    pub fn repeat(&mut self, span: u32) {
        self.next_op = self.next_op.wrapping_sub(span as usize);
        self.spend(span as usize);
    }

    /// Counts work, which may collect garbage, suspend the run or end it. None of that moves the stack.
    #[inline(always)]
    pub fn spend(&self, steps: usize) {
        if self.heap.owe(steps) {
            std::hint::cold_path();
            // SAFETY: all live values are on the stack, and no frame up to a protected call owns anything.
            unsafe { sys::moonshard_poll_or_halt(self.heap.thread, 0) };
        }
    }

    /// Lets the collector keep up with allocation.
    #[inline(always)]
    pub fn collect_if_due(&self) {
        // SAFETY: all live values are on the stack, and no frame up to a protected call owns anything.
        unsafe {
            if (*self.heap.global()).total_bytes >= (*self.heap.global()).threshold_bytes {
                std::hint::cold_path();
                sys::luaC_step(self.heap.thread);
            }
        }
    }

    /// Runs code that may raise an error, which names the line, or move the stack.
    #[inline(always)]
    pub fn outside<T>(&mut self, body: impl FnOnce(*mut Thread) -> T) -> T {
        let thread = self.heap.thread;
        // SAFETY: the thread outlives the machine.
        unsafe {
            (*thread).next_op = self.next_op;
            let result = body(thread);
            self.base = (*thread).base;
            result
        }
    }

    #[inline(always)]
    pub fn next_op(&self) -> *const Op {
        self.next_op
    }

    #[inline(always)]
    pub fn go_to(&mut self, next_op: *const Op) {
        self.next_op = next_op;
    }

    #[inline(always)]
    pub fn base(&self) -> *mut Slot {
        self.base
    }

    #[inline(always)]
    pub fn place(&self, register: Register) -> *mut Slot {
        self.base.wrapping_byte_add(register.0.into())
    }

    #[inline(always)]
    pub fn operand(&self, operand: Operand) -> *const Slot {
        let constants = self.constants.wrapping_byte_sub(Operand::CONSTANT.into());
        let start = if operand.0 & Operand::CONSTANT == 0 { self.base.cast_const() } else { constants };
        start.wrapping_byte_add(operand.0.into())
    }

    #[inline(always)]
    pub fn get(&self, register: Register) -> Slot {
        // SAFETY: the register is within the frame.
        unsafe { *self.place(register) }
    }

    #[inline(always)]
    pub fn set(&self, register: Register, value: Slot) {
        // SAFETY: the register is within the frame.
        unsafe { *self.place(register) = value };
    }

    #[inline(always)]
    pub fn set_nils(&self, first: Register, count: u8) {
        // SAFETY: the registers are within the frame.
        unsafe { Slot::clear(self.place(first), self.place(first).add(count.into())) };
    }

    #[inline(always)]
    pub fn upvalue(&self, index: u8) -> *mut Upvalue {
        // SAFETY: a Lua closure is followed by a pointer for each upvalue.
        unsafe { *self.closure.add(1).cast::<*mut Upvalue>().add(index.into()) }
    }

    #[inline(always)]
    pub fn top(&self) -> *mut Slot {
        // SAFETY: the thread outlives the machine.
        unsafe { (*self.heap.thread).top }
    }

    /// Puts the top of the stack back at the end of the frame.
    #[inline(always)]
    pub fn restore_top(&self) {
        // SAFETY: the thread outlives the machine.
        unsafe { (*self.heap.thread).top = (*(*self.heap.thread).call).top };
    }
}

/// Keeps the compiler from turning the branch that leads here into a conditional move.
#[inline(always)]
fn opaque(op: *const Op) -> *const Op {
    // SAFETY: there is no instruction in it, so it does nothing.
    unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) };
    op
}
