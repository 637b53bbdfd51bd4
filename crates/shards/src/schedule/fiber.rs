//! Runs ordinary blocking code on a stack of its own, so that it can pause anywhere, inside Lua too.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};

thread_local! {
    /// Set exactly while the thread is on a fiber's stack.
    static CURRENT: Cell<Option<NonNull<Yielder<(), ()>>>> = const { Cell::new(None) };
}

/// Only the pages that get used take memory.
pub(crate) fn new_stack() -> DefaultStack {
    const OWN_BYTES: usize = 256 * 1024;
    DefaultStack::new(scripting::STACK_BYTES + OWN_BYTES).expect("address space for a stack")
}

/// Never unwound, since Lua's frames cannot be. One that is dropped unfinished is leaked.
pub(crate) struct Fiber<T>(ManuallyDrop<Coroutine<(), (), T>>);

pub(crate) enum Resumed<T> {
    Suspended(Fiber<T>),
    Finished(T, DefaultStack),
}

impl<T: 'static> Fiber<T> {
    #[inline]
    pub(crate) fn new(stack: DefaultStack, work: impl FnOnce() -> T + 'static) -> Self {
        Self(ManuallyDrop::new(Coroutine::with_stack(stack, |yielder, ()| {
            CURRENT.set(Some(yielder.into()));
            work()
        })))
    }

    #[inline]
    pub(crate) fn resume(mut self) -> Resumed<T> {
        let _restore = Restore(CURRENT.take());
        match self.0.resume(()) {
            CoroutineResult::Yield(()) => Resumed::Suspended(self),
            CoroutineResult::Return(result) => {
                Resumed::Finished(result, ManuallyDrop::into_inner(self.0).into_stack())
            }
        }
    }
}

/// Keeps [`CURRENT`] true when control comes back, by a panic too.
struct Restore(Option<NonNull<Yielder<(), ()>>>);

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

/// Pauses the fiber that is running.
pub(crate) fn suspend() {
    let yielder = CURRENT.get().expect("only code on a fiber suspends");
    // SAFETY: `CURRENT` is set only while this thread runs on the yielder's own stack, where it lives.
    unsafe { yielder.as_ref() }.suspend(());
    CURRENT.set(Some(yielder));
}
