//! A key, its deadline and its value, in one allocation behind a thin pointer.
//!
//! ```text
//! header:  state (4) | value length (2) | key length (1)
//! body:    deadline (6, if any) | key length (4, if long) | key | bytes, or a pointer to a Large
//! ```
//!
//! Invariant: the header describes the body exactly, and the allocation has the size that
//! [`size_class`] gives for it. No capacity is stored, so everything here keeps the two in step.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::borrow::Cow;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use triomphe::Arc;

use crate::large::{Large, Variant};
use crate::sizes::size_class;
use crate::value::{Kind, Payload, Value};

pub(crate) const LINE_BYTES: usize = 64;
/// Longer values live outside the record, where they can grow and be shared without a copy.
const MAX_INLINE_BYTES: usize = 4000;
/// Up to this size, exchanging two records' contents costs less than a cache miss.
const MAX_EXCHANGED_BYTES: usize = 128;
const LONG_KEY: u8 = u8::MAX;

// The state: flags, and above them the usage stamp, which readers update.
/// How many units the deadline takes. Only one that is thousands of years away takes two.
const DEADLINE_MASK: u32 = 0b11;
const KIND_SHIFT: u32 = 2;
const KIND_MASK: u32 = 0b111;
const IS_LARGE: u32 = 1 << 5;
/// Tells a table whether its snapshot still needs the record.
const EPOCH: u32 = 1 << 6;
/// The record never changes, and counts its other owners in place of a usage stamp.
const IS_SHARED: u32 = 1 << 7;
const USAGE_SHIFT: u32 = 8;
const ONE_OWNER: u32 = 1 << USAGE_SHIFT;
/// From half the count's range on, clones are copies. No number of racing threads fills the other half.
const CROWDED: u32 = 1 << 31;

const VALUE_LEN_OFFSET: usize = size_of::<AtomicU32>();
const KEY_LEN_OFFSET: usize = VALUE_LEN_OFFSET + size_of::<u16>();
const HEADER_BYTES: usize = KEY_LEN_OFFSET + size_of::<u8>();
const DEADLINE_UNIT_BYTES: usize = size_of::<ShortDeadline>();
const POINTER_BYTES: usize = size_of::<Arc<Large>>();

#[repr(C, packed)]
struct ShortDeadline(u32, i16);

/// Padded to two units.
#[repr(C, packed)]
struct LongDeadline(i64, u32);

/// One key with its value. Also one element of a large hash, set or sorted set.
///
/// Addresses have 48 bits, so the handle holds one above a [mark](Self::mark) of 16.
pub struct Record(NonNull<u8>);

// SAFETY: a record owns its allocation, or shares one that never changes under an atomic count. It
// may also own an `Arc<Large>`, which is `Send` and `Sync`.
unsafe impl Send for Record {}
// SAFETY: as above, and the only field that changes through `&self` is atomic.
unsafe impl Sync for Record {}

#[inline]
fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(size_class(bytes), align_of::<AtomicU32>())
        .expect("a record is far below isize::MAX")
}

/// The handle of a new allocation, with a mark of zero.
#[inline]
fn allocate(layout: Layout) -> NonNull<u8> {
    // SAFETY: a record's layout is not empty.
    let start = unsafe { alloc::alloc(layout) };
    let handle = NonNull::new(start.map_addr(|address| address << u16::BITS));
    handle.filter(|_| start.addr() >> 48 == 0).unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

#[inline]
fn deadline_units(deadline: Option<i64>) -> u32 {
    deadline.map_or(0, |deadline| if deadline << 16 >> 16 == deadline { 1 } else { 2 })
}

#[inline]
fn deadline_end(state: u32) -> usize {
    HEADER_BYTES + (state & DEADLINE_MASK) as usize * DEADLINE_UNIT_BYTES
}

impl Record {
    #[inline]
    pub(crate) fn new(key: &[u8], value: Value<'_>, deadline: Option<i64>) -> Self {
        let large = match value.payload {
            Payload::Bytes(bytes) if bytes.len() <= MAX_INLINE_BYTES => {
                let record = Self::with_key(key, (value.kind as u32) << KIND_SHIFT, deadline, bytes.len());
                // SAFETY: `with_key` left exactly this many bytes for the value.
                unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), record.value_pointer(), bytes.len()) };
                return record;
            }
            Payload::Bytes(bytes) => Arc::new(Large::Bytes(bytes.into_owned())),
            Payload::Large(large) => large,
        };
        let record =
            Self::with_key(key, (value.kind as u32) << KIND_SHIFT | IS_LARGE, deadline, POINTER_BYTES);
        // SAFETY: `with_key` left room for the pointer, which the record now owns.
        unsafe { record.value_pointer().cast::<Arc<Large>>().write_unaligned(large) };
        record
    }

    /// A record that cannot be changed, and whose clones are the same allocation.
    #[inline]
    pub(crate) fn shared(key: &[u8], value: &[u8; 8]) -> Self {
        let record = Self::new(key, Value::string(&value[..]), None);
        record.state_cell().store(record.state() | IS_SHARED, Relaxed);
        record
    }

    #[inline]
    fn is_shared(&self) -> bool {
        self.state() & IS_SHARED != 0
    }

    /// Leaves the value uninitialized, for `new` to fill in before anything can unwind.
    #[inline]
    fn with_key(key: &[u8], flags: u32, deadline: Option<i64>, value_len: usize) -> Self {
        let full_key_len = u32::try_from(key.len()).expect("a request is smaller than 4 GB");
        let key_len = u8::try_from(key.len()).unwrap_or(LONG_KEY);
        let state = flags | deadline_units(deadline);
        let key_offset = deadline_end(state) + if key_len == LONG_KEY { size_of::<u32>() } else { 0 };
        let mut record = Self(allocate(layout(key_offset + key.len() + value_len)));
        // SAFETY: the layout covers every offset written here, and is aligned for the header.
        unsafe {
            record.at(0).cast::<AtomicU32>().write(AtomicU32::new(state));
            record.at(VALUE_LEN_OFFSET).cast::<u16>().write(value_len as u16);
            record.at(KEY_LEN_OFFSET).write(key_len);
            record.write_deadline(deadline);
            if key_len == LONG_KEY {
                record.at(deadline_end(state)).cast::<u32>().write_unaligned(full_key_len);
            }
            ptr::copy_nonoverlapping(key.as_ptr(), record.at(key_offset), key.len());
        }
        record
    }

    /// Belongs to the handle, for its table to use. Replacing or resizing the record may change it.
    #[inline]
    pub(crate) fn mark(&self) -> u16 {
        self.0.addr().get() as u16
    }

    #[inline]
    pub(crate) fn set_mark(&mut self, mark: u16) {
        let handle = self.0.as_ptr().map_addr(|bits| bits & !usize::from(u16::MAX) | usize::from(mark));
        // SAFETY: the address above the mark is not zero.
        self.0 = unsafe { NonNull::new_unchecked(handle) };
    }

    #[inline]
    fn at(&self, offset: usize) -> *mut u8 {
        self.0.as_ptr().map_addr(|bits| bits >> u16::BITS).wrapping_add(offset)
    }

    #[inline]
    fn state_cell(&self) -> &AtomicU32 {
        // SAFETY: the allocation starts with the initialized state, and lives as long as `self`.
        unsafe { &*self.at(0).cast() }
    }

    #[inline]
    fn state(&self) -> u32 {
        self.state_cell().load(Relaxed)
    }

    #[inline]
    fn value_len(&self) -> usize {
        // SAFETY: this part of the header is initialized and aligned.
        unsafe { self.at(VALUE_LEN_OFFSET).cast::<u16>().read().into() }
    }

    #[inline]
    fn key_range(&self) -> Range<usize> {
        let offset = deadline_end(self.state());
        // SAFETY: the header is initialized.
        match unsafe { self.at(KEY_LEN_OFFSET).read() } {
            LONG_KEY => {
                // SAFETY: a long key's length was written here.
                let len = unsafe { self.at(offset).cast::<u32>().read_unaligned() };
                offset + size_of::<u32>()..offset + size_of::<u32>() + len as usize
            }
            len => offset..offset + usize::from(len),
        }
    }

    #[inline]
    fn value_pointer(&self) -> *mut u8 {
        self.at(self.key_range().end)
    }

    #[inline]
    fn used_bytes(&self) -> usize {
        self.key_range().end + self.value_len()
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        let range = self.key_range();
        // SAFETY: the range is initialized, and changes only through `&mut self`.
        unsafe { std::slice::from_raw_parts(self.at(range.start), range.len()) }
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        Kind::ALL[(self.state() >> KIND_SHIFT & KIND_MASK) as usize]
    }

    /// When the key expires, in Unix milliseconds.
    #[inline]
    pub fn deadline(&self) -> Option<i64> {
        let start = self.at(HEADER_BYTES);
        // SAFETY: `write_deadline` has filled as many units as the state says.
        unsafe {
            match self.state() & DEADLINE_MASK {
                0 => None,
                1 => {
                    let ShortDeadline(low, high) = start.cast::<ShortDeadline>().read();
                    Some(i64::from(high) << 32 | i64::from(low))
                }
                _ => Some(start.cast::<LongDeadline>().read().0),
            }
        }
    }

    #[inline]
    pub(crate) fn has_deadline(&self) -> bool {
        self.state() & DEADLINE_MASK != 0
    }

    /// # Safety
    /// The body must have room for the [units](deadline_units) that this deadline takes.
    #[inline]
    unsafe fn write_deadline(&mut self, deadline: Option<i64>) {
        let (start, bits) = (self.at(HEADER_BYTES), deadline.unwrap_or(0));
        // SAFETY: each arm fills exactly its units.
        unsafe {
            match deadline_units(deadline) {
                0 => {}
                1 => start.cast::<ShortDeadline>().write(ShortDeadline(bits as u32, (bits >> 32) as i16)),
                _ => start.cast::<LongDeadline>().write(LongDeadline(bits, 0)),
            }
        }
    }

    /// Neither the key nor any element of its value expires before this.
    #[inline]
    pub(crate) fn earliest_deadline(&self) -> i64 {
        let of_elements = self.large().and_then(Large::earliest_deadline);
        self.deadline().unwrap_or(i64::MAX).min(of_elements.unwrap_or(i64::MAX))
    }

    /// Everything that the key and its value have allocated.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        size_class(self.used_bytes()) + self.large().map_or(0, Large::memory_bytes)
    }

    #[inline]
    pub(crate) fn usage(&self) -> u32 {
        self.state() >> USAGE_SHIFT
    }

    /// Touches the records in a tight loop, which lets their cache misses overlap.
    #[inline]
    pub(crate) fn prefetch<'a>(records: impl Iterator<Item = &'a Self>) {
        std::hint::black_box(records.map(Self::usage).fold(0, u32::wrapping_add));
    }

    /// Reads its last byte, or one in the cache line after the header's if it is long.
    #[inline]
    pub(crate) fn touch_end(&self) -> u8 {
        let offset = LINE_BYTES.min(self.used_bytes() - 1);
        // SAFETY: the used bytes are initialized, and the atomic ones lie before the header's last.
        unsafe { self.at(offset).read() }
    }

    /// Keeps the low 24 bits of `usage`.
    #[inline]
    pub(crate) fn set_usage(&self, usage: u32) {
        let old = self.state();
        let new = usage << USAGE_SHIFT | old & ((1 << USAGE_SHIFT) - 1);
        // Most reads change nothing, and should leave the cache line clean.
        if new != old && old & IS_SHARED == 0 {
            self.state_cell().store(new, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn epoch(&self) -> bool {
        self.state() & EPOCH != 0
    }

    /// Only tables of keys change their epoch, so this never writes to a shared record.
    #[inline]
    pub(crate) fn set_epoch(&self, epoch: bool) {
        if self.epoch() != epoch {
            self.state_cell().store(self.state() ^ EPOCH, Relaxed);
        }
    }

    /// A copy of the record's own handle, which must not be dropped.
    #[inline]
    fn handle(&self) -> Option<ManuallyDrop<Arc<Large>>> {
        // SAFETY: with the flag set, the value is an `Arc<Large>`.
        (self.state() & IS_LARGE != 0)
            .then(|| unsafe { self.value_pointer().cast::<ManuallyDrop<Arc<Large>>>().read_unaligned() })
    }

    #[inline]
    fn large(&self) -> Option<&Large> {
        // SAFETY: the record's handle keeps the value alive, and unchanged, while `self` is borrowed.
        self.handle().map(|handle| unsafe { &*Arc::as_ptr(&handle) })
    }

    /// Unshares the value first, if a copy or a snapshot has it too.
    #[inline]
    pub(crate) fn large_mut(&mut self) -> Option<&mut Large> {
        let mut handle = self.handle()?;
        let unique: *mut Large = Arc::make_mut(&mut handle);
        // SAFETY: `make_mut` may have replaced the handle, so it is stored back. It is now the only
        // one, and the value is borrowed for as long as `self` is.
        unsafe {
            self.value_pointer().cast::<ManuallyDrop<Arc<Large>>>().write_unaligned(handle);
            Some(&mut *unique)
        }
    }

    /// The value, if it is a large collection of this type.
    #[inline]
    pub(crate) fn collection<C: Variant>(&self) -> Option<&C> {
        self.large().and_then(C::of)
    }

    /// A string or a packed collection. Empty for a large collection.
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match self.large() {
            // SAFETY: an inline value is initialized, and changes only through `&mut self`.
            None => unsafe { std::slice::from_raw_parts(self.value_pointer(), self.value_len()) },
            Some(Large::Bytes(bytes)) => bytes,
            Some(_) => &[],
        }
    }

    /// [`Self::bytes`], if they lie in the record and it is not shared.
    #[inline]
    pub(crate) fn inline_bytes_mut(&mut self) -> Option<&mut [u8]> {
        // SAFETY: an inline value is initialized, and nobody else sees this allocation.
        (self.state() & (IS_LARGE | IS_SHARED) == 0)
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.value_pointer(), self.value_len()) })
    }

    /// A copy of the value, which shares whatever is large.
    pub fn to_value(&self) -> Value<'static> {
        let payload = match self.handle() {
            Some(handle) => Payload::Large(Arc::clone(&handle)),
            None => Payload::Bytes(Cow::Owned(self.bytes().to_vec())),
        };
        Value { kind: self.kind(), payload }
    }

    #[inline]
    pub(crate) fn set_deadline(&mut self, deadline: Option<i64>) {
        assert!(!self.is_shared());
        let (old, new) = (self.state(), self.state() & !DEADLINE_MASK | deadline_units(deadline));
        // SAFETY: the range is the deadline or the place for one. It gets the length that the new state
        // says, and is then filled.
        unsafe {
            if new != old {
                self.resize(HEADER_BYTES..deadline_end(old), deadline_end(new) - HEADER_BYTES);
                self.state_cell().store(new, Relaxed);
            }
            self.write_deadline(deadline);
        }
    }

    /// Moves its deadline to a later one, if that fits in the same place. Returns the old one then.
    #[inline]
    pub(crate) fn postpone(&mut self, deadline: i64) -> Option<i64> {
        let fits = !self.is_shared() && self.state() & DEADLINE_MASK == deadline_units(Some(deadline));
        let old = self.deadline().filter(|&old| fits && old <= deadline)?;
        // SAFETY: the place has the units that it takes, and nobody else sees this allocation.
        unsafe { self.write_deadline(Some(deadline)) };
        Some(old)
    }

    /// Like [`std::mem::replace`], but small records of one size trade contents and not allocations. The
    /// one that is freed is then the new one, which the allocator has in its cache.
    #[inline]
    pub(crate) fn replace(&mut self, new: Self) -> Self {
        let size = size_class(self.used_bytes());
        if size > MAX_EXCHANGED_BYTES
            || size != size_class(new.used_bytes())
            || self.is_shared()
            || new.is_shared()
        {
            return std::mem::replace(self, new);
        }
        // SAFETY: neither is shared, so these are two allocations of `size` bytes that nobody else sees.
        // Each header moves with its body, and the swap is untyped, so unused bytes may be uninitialized.
        unsafe { ptr::swap_nonoverlapping(self.at(0), new.at(0), size) };
        new
    }

    /// Replaces a range of [`Self::bytes`].
    #[inline]
    pub(crate) fn splice(&mut self, range: Range<usize>, new: &[u8]) {
        let old_len = self.bytes().len();
        assert!(range.start <= range.end && range.end <= old_len && !self.is_shared());
        let new_len = old_len - range.len() + new.len();
        if new_len > MAX_INLINE_BYTES || self.state() & IS_LARGE != 0 {
            return self.splice_outside(range, new);
        }
        let start = self.key_range().end + range.start;
        // SAFETY: the range was checked to lie in the inline value. The header is brought up to date,
        // and the gap filled, before anything reads them. `new` cannot alias `&mut self`.
        unsafe {
            if new_len != old_len {
                self.resize(start..start + range.len(), new.len());
                self.at(VALUE_LEN_OFFSET).cast::<u16>().write(new_len as u16);
            }
            ptr::copy_nonoverlapping(new.as_ptr(), self.at(start), new.len());
        }
    }

    fn splice_outside(&mut self, range: Range<usize>, new: &[u8]) {
        if self.large().is_none() {
            let payload = Payload::Large(Arc::new(Large::Bytes(self.bytes().to_vec())));
            let moved = Self::new(self.key(), Value { kind: self.kind(), payload }, self.deadline());
            moved.set_usage(self.usage());
            *self = moved;
        }
        let Some(Large::Bytes(bytes)) = self.large_mut() else { unreachable!("only bytes are spliced") };
        let (old_len, new_len) = (bytes.len(), bytes.len() - range.len() + new.len());
        if new_len > old_len {
            bytes.reserve_exact(size_class(new_len) - old_len);
            bytes.resize(new_len, 0);
        }
        if new_len != old_len {
            bytes.copy_within(range.end..old_len, range.start + new.len());
        }
        bytes[range.start..][..new.len()].copy_from_slice(new);
        bytes.truncate(new_len);
        if new_len < bytes.capacity() / 2 {
            bytes.shrink_to_fit();
        }
    }

    /// Gives a range of the body another length, and moves what follows it.
    ///
    /// # Safety
    /// The range must lie after the header and within the used bytes. The caller must then fill it and
    /// make the header describe the new body.
    #[inline]
    unsafe fn resize(&mut self, range: Range<usize>, new_len: usize) {
        let old_used = self.used_bytes();
        let (old, new) = (layout(old_used), layout(old_used - range.len() + new_len));
        let (tail_len, tail_start) = (old_used - range.end, range.start + new_len);
        // SAFETY: both layouts cover the part before the range, and the tail at its place in each.
        unsafe {
            if old.size() == new.size() {
                return ptr::copy(self.at(range.end), self.at(tail_start), tail_len);
            }
            let source = self.at(0);
            self.0 = allocate(new);
            ptr::copy_nonoverlapping(source, self.at(0), range.start);
            ptr::copy_nonoverlapping(source.add(range.end), self.at(tail_start), tail_len);
            alloc::dealloc(source, old);
        }
    }
}

impl Clone for Record {
    fn clone(&self) -> Self {
        if self.state() & (IS_SHARED | CROWDED) == IS_SHARED {
            self.state_cell().fetch_add(ONE_OWNER, Relaxed);
            return Self(self.0);
        }
        let value =
            if self.large().is_some() { self.to_value() } else { Value::packed(self.kind(), self.bytes()) };
        let mut copy = Self::new(self.key(), value, self.deadline());
        copy.set_mark(self.mark());
        copy.set_usage(self.usage());
        copy
    }
}

impl Drop for Record {
    #[inline]
    fn drop(&mut self) {
        if self.is_shared() && self.state_cell().fetch_sub(ONE_OWNER, AcqRel) >= ONE_OWNER {
            return;
        }
        drop(self.handle().map(ManuallyDrop::into_inner));
        // SAFETY: by the invariant this is the layout of the allocation, which is not used again.
        unsafe { alloc::dealloc(self.at(0), layout(self.used_bytes())) };
    }
}

#[cfg(test)]
mod tests;
