//! Frees all that a run has made when it ends, with no marking.
//!
//! Most runs cannot store anything where it would outlive them. Such a run opens a region. Its objects
//! come from an arena while that has room, and if all do, closing the region only resets a pointer.
//! Otherwise they are freed one by one: Lua links new objects at the head of its lists, so they are
//! easy to find. Once the collector has run they are not, and they are left to it.
//!
//! Invariant: when a region is opened, nothing that lives is in the arena.

use std::mem::{self, MaybeUninit};
use std::ptr;

use super::heap::Heap;
use super::sys::{self, Header, LuaString};

/// The arena starts small, since most states run short scripts, and grows after a run has filled it.
const ARENA_WORDS: [usize; 3] = [8 << 7, 48 << 7, 256 << 7];

pub(super) struct Region {
    /// The part of the arena that is free. Empty unless a region is open.
    next: *mut u8,
    room_bytes: usize,
    arena: Vec<MaybeUninit<u64>>,
    was_full: bool,
    pub is_open: bool,
    /// Some block has come from, or gone back to, the process's allocator.
    pub has_spilled: bool,
    /// The newest object and userdata that are older than the region, and the size of the heap then.
    old_objects: *mut Header,
    old_userdata: *mut Header,
    old_bytes: usize,
    /// The strings made in the region, oldest first.
    pub strings: Vec<*mut LuaString>,
}

impl Region {
    pub fn new() -> Self {
        Self {
            next: ptr::null_mut(),
            room_bytes: 0,
            arena: Vec::new(),
            was_full: true,
            is_open: false,
            has_spilled: false,
            old_objects: ptr::null_mut(),
            old_userdata: ptr::null_mut(),
            old_bytes: 0,
            strings: Vec::new(),
        }
    }

    #[inline]
    pub fn take(&mut self, bytes: usize) -> Option<*mut u8> {
        let bytes = (bytes + 7) & !7;
        let Some(room_bytes) = self.room_bytes.checked_sub(bytes) else {
            self.was_full |= self.is_open;
            return None;
        };
        self.room_bytes = room_bytes;
        let after = self.next.wrapping_add(bytes);
        Some(mem::replace(&mut self.next, after))
    }

    #[inline]
    pub fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.arena.as_ptr().addr()) < self.arena.capacity() * 8
    }

    #[cold]
    fn grow(&mut self) {
        self.was_full = false;
        if let Some(&words) = ARENA_WORDS.iter().find(|&&words| words > self.arena.capacity()) {
            self.arena = Vec::with_capacity(words);
        }
    }
}

impl Heap {
    /// # Safety
    /// The collector must be between cycles, and have freed what an earlier region left to it.
    #[inline]
    pub unsafe fn open_region(self) {
        // SAFETY: the state is open.
        let (context, global) = unsafe { (&mut *self.context, &*self.global()) };
        let region = &mut context.region;
        if region.was_full {
            region.grow();
        }
        (region.next, region.room_bytes) = (region.arena.as_mut_ptr().cast(), region.arena.capacity() * 8);
        (region.is_open, region.has_spilled, context.shared.has_collected) = (true, false, false);
        (region.old_objects, region.old_bytes) = (global.objects, global.total_bytes);
        // SAFETY: the main thread lives as long as the state.
        region.old_userdata = unsafe { (*global.main_thread).header.next };
    }

    /// Returns false if the region's objects are left to the collector.
    ///
    /// # Safety
    /// A region must be open. The stack must be empty, and nothing older may refer to the region.
    #[inline]
    pub unsafe fn close_region(self) -> bool {
        // SAFETY: unless the collector has run, the lists and the strings are as the region has left them.
        unsafe {
            let (region, global) = (&raw mut (*self.context).region, self.global());
            ((*region).is_open, (*region).room_bytes) = (false, 0);
            if (*self.context).shared.has_collected {
                (*region).strings = Vec::new();
                return false;
            }
            for &string in (*region).strings.iter().rev() {
                self.unlink(string);
            }
            if (*region).has_spilled {
                self.free_one_by_one();
            } else {
                ((*global).objects, (*global).total_bytes) = ((*region).old_objects, (*region).old_bytes);
            }
            (*region).strings.clear();
        }
        true
    }

    /// # Safety
    /// As for [`Self::close_region`], which has unlinked the strings.
    #[inline(never)]
    unsafe fn free_one_by_one(self) {
        // SAFETY: each object is freed once, with the size that it was made with.
        unsafe {
            let (region, global) = (&raw mut (*self.context).region, self.global());
            sys::moonshard_free_until(self.thread, &raw mut (*global).objects, (*region).old_objects);
            let userdata = (*global).main_thread.cast::<*mut Header>();
            sys::moonshard_free_until(self.thread, userdata, (*region).old_userdata);
            let strings = mem::take(&mut (*region).strings);
            for &string in &strings {
                self.resize(string.cast(), size_of::<LuaString>() + (*string).len + 1, 0);
            }
            (*region).strings = strings;
        }
    }
}
