//! Where a state's memory comes from: the process's allocator, in whole grains, so that the free
//! lists of `lua/blocks.h` can hand a block to any request of its class.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr;

use super::sys::{BYTES_PER_STEP, GRAIN_BYTES, Shared};

/// The most that a state's free lists hold.
pub(super) const SPARE_BYTES: usize = 256 << 10;

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes.next_multiple_of(GRAIN_BYTES), 8).expect("sizes are bounded by the quota")
}

/// Lua's `lua_Alloc`. It never refuses, but it counts as work, which brings on the poll that enforces
/// the quota.
pub(super) unsafe extern "C" fn reallocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_bytes: usize,
    bytes: usize,
) -> *mut c_void {
    // SAFETY: the state was made with a pointer to its `Shared`. Lua passes a block with the size
    // that it last asked for, or null and zero.
    unsafe {
        (*shared.cast::<Shared>()).steps -= (8 + bytes / BYTES_PER_STEP) as isize;
        let resized = match (old_bytes, bytes) {
            (0, 0) => return ptr::null_mut(),
            (_, 0) => {
                alloc::dealloc(block.cast(), layout(old_bytes));
                return ptr::null_mut();
            }
            (0, _) => alloc::alloc(layout(bytes)),
            _ => alloc::realloc(block.cast(), layout(old_bytes), layout(bytes).size()),
        };
        if resized.is_null() {
            alloc::handle_alloc_error(layout(bytes));
        }
        resized.cast()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        for (grains, &first) in self.spare.iter().enumerate() {
            let mut block = first;
            while !block.is_null() {
                // SAFETY: each list owns its blocks, which have its size and start with the next one.
                unsafe {
                    let next = *block.cast();
                    alloc::dealloc(block.cast(), layout(grains * GRAIN_BYTES));
                    block = next;
                }
            }
        }
    }
}
