//! One slice behind its lock, and what may be known of it without holding it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};

use keyspace::{DATABASES, Slice};

use crate::clock::Moment;
use crate::interest::Interest;
use crate::quota::Charge;
use crate::schedule::lock::SliceLock;

/// A database's keys and volatile keys.
type Size = [AtomicUsize; 2];

/// Every tenant has one for each shard, so what few of them need is allocated on first use.
#[repr(C)]
pub(crate) struct SliceCell {
    /// The clock of its last holder. The next one's must not be behind it.
    last_used: AtomicU64,
    memory_bytes: AtomicUsize,
    earliest_deadline: AtomicI64,
    pub(crate) lock: SliceLock<Slice>,
    first_size: Size,
    other_sizes: OnceLock<Box<[Size; DATABASES - 1]>>,
    is_sweeping: AtomicBool,
    charge: Charge,
    pub(crate) interest: Interest,
}

const _: () = assert!(size_of::<SliceCell>() <= 128);

impl SliceCell {
    pub(crate) fn new() -> Self {
        Self {
            last_used: AtomicU64::new(0),
            memory_bytes: AtomicUsize::new(0),
            earliest_deadline: AtomicI64::new(i64::MAX),
            lock: SliceLock::default(),
            first_size: Size::default(),
            other_sizes: OnceLock::new(),
            is_sweeping: AtomicBool::new(false),
            charge: Charge::default(),
            interest: Interest::default(),
        }
    }

    /// The holder shows its figures. Returns whether the slice's earliest deadline has come nearer.
    #[inline]
    pub(crate) fn publish(&self, slice: &Slice, now: Moment) -> bool {
        self.last_used.store(now.nanos, Relaxed);
        let memory_bytes = slice.memory_bytes();
        if memory_bytes != self.memory_bytes() {
            self.memory_bytes.store(memory_bytes, Relaxed);
            self.charge.set(memory_bytes);
        }
        for (database, size) in slice.sizes().enumerate() {
            let [keys, volatile] = match database {
                0 => &self.first_size,
                _ => &self.other_sizes.get_or_init(Box::default)[database - 1],
            };
            if (keys.load(Relaxed), volatile.load(Relaxed)) != (size.keys, size.volatile) {
                keys.store(size.keys, Relaxed);
                volatile.store(size.volatile, Relaxed);
            }
        }
        let (old, new) =
            (self.earliest_deadline.load(Relaxed), slice.earliest_deadline().unwrap_or(i64::MAX));
        self.earliest_deadline.store(new, Relaxed);
        new < old
    }

    pub(crate) fn size_of(&self, database: usize) -> Option<&Size> {
        match database {
            0 => Some(&self.first_size),
            _ => Some(&self.other_sizes.get()?[database - 1]),
        }
    }

    #[inline]
    pub(crate) fn last_used(&self) -> Moment {
        Moment { nanos: self.last_used.load(Relaxed) }
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.memory_bytes.load(Relaxed)
    }

    #[inline]
    pub(crate) fn earliest_deadline(&self) -> Option<i64> {
        Some(self.earliest_deadline.load(Relaxed)).filter(|&deadline| deadline != i64::MAX)
    }

    /// Returns false if a sweep is under way already.
    pub(crate) fn begin_sweep(&self) -> bool {
        !self.is_sweeping.swap(true, Relaxed)
    }

    pub(crate) fn end_sweep(&self) {
        self.is_sweeping.store(false, Relaxed);
    }
}
