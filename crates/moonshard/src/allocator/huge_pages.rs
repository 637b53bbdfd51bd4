//! Transparent huge pages, where they cost little memory.
//!
//! They make lookups all over a keyspace up to a fifth quicker. But one that is partly used is resident in
//! full, which costs 15 to 30 MB whatever the data. So a small heap grows by small pages, and each stretch of
//! it that has filled up is then made one huge page.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::LazyLock;
use std::{fs, ptr};

use mimalloc::sys::mi_option_allow_thp;
use nix::libc;
use nix::sys::prctl::{get_thp_disable, set_thp_disable};

/// From this size on, what huge pages waste is a few percent.
const LARGE_HEAP_BYTES: usize = 256 << 20;
/// The growth that is worth a look for stretches that have filled up.
const GROWTH_BYTES: usize = 8 << 20;
const STEADY_BYTES: usize = 512 << 10;
const HUGE_PAGE_BYTES: usize = 2 << 20;
const PAGES_IN_HUGE: usize = 512;
const MAX_ABSENT_PAGES: usize = 2;
/// Linux has it from 6.1 on, and the libc crate only for glibc.
const MADV_COLLAPSE: libc::c_int = 25;

/// The system, or whoever started the process, may have turned them off.
static IS_ALLOWED: LazyLock<bool> = LazyLock::new(|| {
    let was_disabled = get_thp_disable() != Ok(false);
    _ = set_thp_disable(true);
    let modes = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    !was_disabled && modes.is_ok_and(|modes| !modes.contains("[never]"))
});

/// Whether the kernel may make huge pages from now on.
pub(crate) fn allow(is_wanted: bool) {
    let is_on = *IS_ALLOWED && is_wanted;
    _ = set_thp_disable(!is_on);
    // With 2, mimalloc gives memory back only by whole huge pages.
    mimalloc::option_set(mi_option_allow_thp, if is_on { 2 } else { 1 });
}

/// Follows the size of the process.
#[derive(Default)]
pub(super) struct HugePages {
    /// The least that has been resident since the last look.
    settled_bytes: usize,
    previous_bytes: usize,
}

impl HugePages {
    pub(super) async fn suit_to(&mut self, resident_bytes: usize) {
        self.settled_bytes = self.settled_bytes.min(resident_bytes);
        // A heap that grew during the look would take huge pages for that too.
        let is_steady =
            resident_bytes < std::mem::replace(&mut self.previous_bytes, resident_bytes) + STEADY_BYTES;
        let has_small_pages = self.settled_bytes < LARGE_HEAP_BYTES;
        if *IS_ALLOWED && has_small_pages && is_steady && resident_bytes >= self.settled_bytes + GROWTH_BYTES
        {
            self.settled_bytes = resident_bytes;
            collapse_full_stretches().await;
        }
        allow(resident_bytes >= LARGE_HEAP_BYTES);
    }
}

async fn collapse_full_stretches() {
    let Some(heap) = heap_addresses() else { return };
    let starts = (heap.start.next_multiple_of(HUGE_PAGE_BYTES)..heap.end).step_by(HUGE_PAGE_BYTES);
    for start in starts {
        if collapse_if_full(ptr::without_provenance_mut(start)) {
            tokio::task::yield_now().await;
        }
    }
}

fn collapse_if_full(start: *mut libc::c_void) -> bool {
    let mut residence = [0; PAGES_IN_HUGE];
    // SAFETY: no page is under 4 KB, so the array has a byte for each. The kernel checks the addresses.
    unsafe { libc::mincore(start, HUGE_PAGE_BYTES, residence.as_mut_ptr()) };
    let is_full = residence.iter().filter(|&flags| flags & 1 == 0).count() <= MAX_ABSENT_PAGES;
    if is_full {
        _ = set_thp_disable(false);
        // SAFETY: this advice changes no contents and no address.
        unsafe { libc::madvise(start, HUGE_PAGE_BYTES, MADV_COLLAPSE) };
        _ = set_thp_disable(true);
    }
    is_full
}

/// The mapping that new allocations come from. A small heap has only one.
fn heap_addresses() -> Option<Range<usize>> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let addresses = maps.lines().filter_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    });
    addresses.into_iter().find(|range| range.contains(&maps.as_ptr().addr()))
}
