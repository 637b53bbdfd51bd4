//! mimalloc, for a build of it whose blocks may be aligned to only eight bytes.
//!
//! `.cargo/config.toml` asks for that build. The crate's own allocator would still take any block to be
//! aligned to sixteen.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::{MiMalloc, sys};

const BLOCK_ALIGNMENT: usize = 8;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Leaves to the crate what any block suits, and asks for other alignments by name.
macro_rules! by_alignment {
    ($layout:ident, $any:expr, $aligned:expr) => {
        // SAFETY: the caller's promises are passed on, with each block to the kind of call that made it.
        unsafe { if $layout.align() <= BLOCK_ALIGNMENT { $any } else { $aligned } }
    };
}

// SAFETY: mimalloc is an allocator, and each of the calls gives at least the layout's size and alignment.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        by_alignment!(
            layout,
            MiMalloc.alloc(layout),
            sys::mi_malloc_aligned(layout.size(), layout.align()).cast()
        )
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        by_alignment!(
            layout,
            MiMalloc.alloc_zeroed(layout),
            sys::mi_zalloc_aligned(layout.size(), layout.align()).cast()
        )
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        by_alignment!(
            layout,
            MiMalloc.realloc(block, layout, size),
            sys::mi_realloc_aligned(block.cast(), size, layout.align()).cast()
        )
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        by_alignment!(layout, MiMalloc.dealloc(block, layout), sys::mi_free(block.cast()))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn blocks_come_in_steps_of_eight_bytes() {
        assert_eq!([17, 33, 49].map(mimalloc::good_size), [24, 40, 56]);
    }

    #[test]
    fn a_wider_alignment_is_kept() {
        let mut lists = vec![Vec::new(); 100];
        for number in 0..100u128 {
            for list in &mut lists {
                list.reserve_exact(1);
                list.push(number);
                assert!(std::hint::black_box(list.as_ptr()).is_aligned());
            }
        }
    }
}
