//! The memory of all tenants together. It is the process's, as the machine's limit is.
//!
//! Amounts are counted in whole grains, so that few changes write to memory that threads share.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};

use crossbeam_utils::CachePadded;

const GRAIN_BYTES: usize = 16 * 1024;

static USED_BYTES: CachePadded<AtomicUsize> = CachePadded::new(AtomicUsize::new(0));
static LIMIT_BYTES: AtomicUsize = AtomicUsize::new(usize::MAX);
/// Every write reads this, so it is stored only when it changes.
static IS_FULL: CachePadded<AtomicBool> = CachePadded::new(AtomicBool::new(false));

pub struct Pool;

impl Pool {
    /// Zero for none.
    pub fn set_limit(bytes: usize) {
        LIMIT_BYTES.store(if bytes == 0 { usize::MAX } else { bytes }, SeqCst);
        Self::settle();
    }

    pub fn used_bytes() -> usize {
        USED_BYTES.load(SeqCst)
    }

    pub(crate) fn limit_bytes() -> usize {
        LIMIT_BYTES.load(SeqCst)
    }

    pub(crate) fn excess_bytes() -> usize {
        Self::used_bytes().saturating_sub(Self::limit_bytes())
    }

    #[inline]
    pub(crate) fn is_full() -> bool {
        IS_FULL.load(Relaxed)
    }

    /// Looks again after each store, in case another thread has changed the amount meanwhile.
    fn settle() {
        while let is_full = Self::excess_bytes() > 0
            && is_full != IS_FULL.load(SeqCst)
        {
            IS_FULL.store(is_full, SeqCst);
        }
    }
}

/// One holder's part of the pool, which is given back when this is dropped. It has one writer at a time.
#[derive(Default)]
pub(crate) struct Charge(AtomicUsize);

impl Charge {
    pub(crate) fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Returns by how much the charge has changed, which is usually zero.
    #[inline]
    pub(crate) fn set(&self, bytes: usize) -> isize {
        let bytes = bytes / GRAIN_BYTES * GRAIN_BYTES;
        let change = bytes.wrapping_sub(self.bytes());
        if change != 0 {
            self.0.store(bytes, Relaxed);
            USED_BYTES.fetch_add(change, SeqCst);
            Pool::settle();
        }
        change.cast_signed()
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
