//! The handle on a state's objects, and where their memory comes from.
//!
//! Invariant: a pointer to an object that is passed to a [`Heap`] comes from a live value, or has been
//! made since the last chance to collect garbage.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr;

use super::Name;
use super::state::Context;
use super::sys::{self, BYTES_PER_STEP, Global, Header, Object, Slot, Thread, WHITES};

/// A running thread and its state. Small enough to stay in registers, so it is passed by value.
#[derive(Clone, Copy)]
pub(super) struct Heap {
    pub thread: *mut Thread,
    pub context: *mut Context,
}

impl Heap {
    /// # Safety
    /// `thread` must belong to an open state that nothing else uses while the handle is.
    #[inline]
    pub unsafe fn new(thread: *mut Thread) -> Self {
        // SAFETY: the caller vouches for the thread.
        Self { thread, context: unsafe { (*(*thread).global).context.cast() } }
    }

    #[inline]
    pub fn global(self) -> *mut Global {
        // SAFETY: the thread outlives the handle.
        unsafe { (*self.thread).global }
    }

    #[inline]
    pub fn name(self, name: Name) -> Slot {
        // SAFETY: the context outlives the handle.
        Slot::of(unsafe { (*self.context).names[name as usize] })
    }

    /// Counts work without polling, and returns whether a poll is due.
    #[inline]
    pub fn owe(self, steps: usize) -> bool {
        // SAFETY: the context outlives the handle.
        let left = unsafe { &mut (*self.context).shared.steps };
        *left -= steps as isize;
        *left < 0
    }

    /// A block for an object that is new in this run, or for a part of one. `bytes` is not zero.
    #[inline]
    pub fn allocate(self, bytes: usize) -> *mut u8 {
        // SAFETY: the state is open, and a block from the arena is counted as Lua counts the others.
        unsafe {
            match (*self.context).region.take(bytes) {
                Some(block) => {
                    (*self.global()).total_bytes += bytes;
                    block
                }
                None => sys::moonshard_resize_block(self.thread, ptr::null_mut(), 0, bytes),
            }
        }
    }

    /// Moves such a block to one of another size. Either size may be zero.
    ///
    /// # Safety
    /// `block` must have `old_bytes`, and is not to be used again.
    #[inline]
    pub unsafe fn resize(self, block: *mut u8, old_bytes: usize, bytes: usize) -> *mut u8 {
        // SAFETY: the new block is another one, and the copy fits both.
        unsafe {
            if old_bytes > 0 && !(*self.context).region.holds(block) {
                return sys::moonshard_resize_block(self.thread, block, old_bytes, bytes);
            }
            if bytes <= old_bytes {
                (*self.global()).total_bytes -= old_bytes - bytes;
                return if bytes > 0 { block } else { ptr::null_mut() };
            }
            let resized = self.allocate(bytes);
            if old_bytes > 0 {
                resized.copy_from_nonoverlapping(block, old_bytes);
            }
            (*self.global()).total_bytes -= old_bytes;
            resized
        }
    }

    /// The header of a new object that goes in front of `next`.
    #[inline]
    pub fn header<T: Object>(self, next: *mut Header) -> Header {
        // SAFETY: the state is open.
        Header { next, tag: T::TAG as u8, marked: unsafe { (*self.global()).current_white } & WHITES }
    }

    /// Makes an object with `extra_bytes` after it, and hands it to the collector.
    #[inline]
    pub fn make<T: Object>(self, extra_bytes: usize, fill: impl FnOnce(Header) -> T) -> *mut T {
        let object = self.allocate(size_of::<T>() + extra_bytes).cast::<T>();
        // SAFETY: the block has room for the object, which starts with its header.
        unsafe {
            let newest = &raw mut (*self.global()).objects;
            object.write(fill(self.header::<T>(*newest)));
            *newest = object.cast();
        }
        object
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn moonshard_resize_young(
    thread: *mut Thread,
    block: *mut u8,
    old: usize,
    new: usize,
) -> *mut u8 {
    // SAFETY: Lua passes a block with the size that it last asked for.
    unsafe { Heap::new(thread).resize(block, old, new) }
}

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, 8).expect("sizes are bounded by the quota")
}

/// Lua's `lua_Alloc`, on the process's allocator. It never refuses, but it counts as work, which brings
/// on the poll that enforces the quota.
pub(super) unsafe extern "C" fn reallocate(
    context: *mut c_void,
    block: *mut c_void,
    old_bytes: usize,
    bytes: usize,
) -> *mut c_void {
    // SAFETY: the state was made with a pointer to its context. Lua passes a block with the size that it
    // last asked for, or null and zero. It resizes a block of the arena only through `Heap::resize`.
    unsafe {
        let (context, block) = (context.cast::<Context>(), block.cast::<u8>());
        (*context).shared.steps -= (8 + bytes / BYTES_PER_STEP) as isize;
        (*context).region.has_spilled = true;
        let resized = match (old_bytes, bytes) {
            (_, 0) => {
                if old_bytes > 0 && !(*context).region.holds(block) {
                    alloc::dealloc(block, layout(old_bytes));
                }
                return ptr::null_mut();
            }
            (0, _) => alloc::alloc(layout(bytes)),
            _ => alloc::realloc(block, layout(old_bytes), bytes),
        };
        if resized.is_null() {
            alloc::handle_alloc_error(layout(bytes));
        }
        resized.cast()
    }
}
