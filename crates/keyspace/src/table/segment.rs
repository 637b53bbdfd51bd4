//! The records of one range of positions, in an array that keeps them in hash order.
//!
//! Each record's handle carries a mark: 16 bits that say how far before the end of the range its position
//! is. The mark gives the record's home slot and tells most other keys apart, so that searching, growing
//! and scanning read no record that they do not want.
//!
//! Invariant: marks never rise along the array, and each record lies at or after its home with no empty
//! slot in between.

use std::ops::Range;

use fastrand::Rng;

use super::KeyHash;
use crate::counted::is_same;
use crate::record::Record;

/// How many slots a search compares at once, without a branch.
const WINDOW: usize = 4;
/// Sizes are this times a power of two. Such blocks fill the allocator's pages, which hold a header too.
const MIN_SLOTS: usize = 7;
/// The one size in between, which half of a split segment fills to two thirds.
pub(super) const HALF_SLOTS: usize = 320;

type Slot = Option<Record>;

#[inline]
fn mark_of(slot: &Slot) -> u16 {
    slot.as_ref().map_or(0, Record::mark)
}

/// The directory's cells that lead to a segment: those that start with the same `depth` bits as `start`.
#[derive(Clone, Copy)]
pub(super) struct Prefix {
    pub(super) start: u32,
    pub(super) depth: u32,
}

pub(super) struct Segment {
    slots: Vec<Slot>,
    /// The slots after this many only take what overflows from those before.
    homes: u32,
    len: u32,
    /// How many records have a deadline.
    volatile: u32,
    /// Its lowest position and its highest.
    first: u32,
    last: u32,
    /// Marks for each position, in units of 2<sup>-32</sup>.
    scale: u64,
    pub(super) prefix: Prefix,
    /// Nothing in the segment expires before this.
    pub(super) earliest_deadline: i64,
}

impl Clone for Segment {
    fn clone(&self) -> Self {
        self.prefetch();
        Self { slots: self.slots.clone(), ..*self }
    }
}

impl Segment {
    /// `slots` is rounded up to the next size.
    pub(super) fn new(prefix: Prefix, positions: Range<u64>, slots: usize) -> Self {
        let mut segment = Self {
            slots: Vec::new(),
            homes: 0,
            len: 0,
            volatile: 0,
            first: positions.start as u32,
            last: (positions.end - 1) as u32,
            scale: (1 << 48) / (positions.end - positions.start),
            prefix,
            earliest_deadline: i64::MAX,
        };
        segment.resize(slots);
        segment
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    pub(super) fn has_volatile(&self) -> bool {
        self.volatile > 0
    }

    #[inline]
    pub(super) fn slot_count(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub(super) fn positions(&self) -> Range<u64> {
        self.first.into()..u64::from(self.last) + 1
    }

    /// With the count that shares it, and the table's references to it.
    #[inline]
    pub(super) fn overhead_bytes(&self) -> usize {
        size_of::<Self>() + 2 * size_of::<usize>() + size_of_val(&*self.slots)
    }

    #[inline]
    fn mark(&self, position: u32) -> u16 {
        !(((u64::from(position - self.first) * self.scale) >> 32) as u16)
    }

    /// The lowest position that has this mark.
    fn position(&self, mark: u16) -> u32 {
        self.first + (u64::from(!mark) << 32).div_ceil(self.scale) as u32
    }

    #[inline]
    fn home(&self, mark: u16) -> usize {
        (usize::from(!mark) * self.homes as usize) >> u16::BITS
    }

    /// The slot where the records with this mark start, or would.
    #[inline]
    fn seek(&self, mark: u16) -> usize {
        let mut index = self.home(mark);
        let is_before = |slot: &&Slot| mark_of(slot) > mark;
        while let Some(window) = self.slots.get(index..index + WINDOW) {
            let passed = window.iter().filter(is_before).count();
            index += passed;
            if passed < WINDOW {
                return index;
            }
        }
        index + self.slots[index..].iter().take_while(is_before).count()
    }

    #[inline]
    pub(super) fn find(&self, hash: KeyHash, key: &[u8]) -> Option<(usize, &Record)> {
        let mark = self.mark(hash.position());
        let mut index = self.seek(mark);
        loop {
            let record = self.get(index).filter(|record| record.mark() == mark)?;
            if is_same(record.key(), key) {
                return Some((index, record));
            }
            index += 1;
        }
    }

    /// Reads the slots that a search starts with.
    #[inline]
    pub(super) fn touch(&self, hash: KeyHash) -> u16 {
        let home = self.home(self.mark(hash.position()));
        mark_of(&self.slots[home]) ^ self.slots.get(home + WINDOW - 1).map_or(0, mark_of)
    }

    /// The record that most likely has this hash, found without reading any.
    #[inline]
    pub(super) fn candidate(&self, hash: KeyHash) -> Option<&Record> {
        let mark = self.mark(hash.position());
        self.get(self.seek(mark)).filter(|record| record.mark() == mark)
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<&Record> {
        self.slots.get(index)?.as_ref()
    }

    #[inline]
    pub(super) fn get_mut(&mut self, index: usize) -> Option<&mut Record> {
        self.slots[index].as_mut()
    }

    /// Changes or replaces a record, which must keep its key.
    #[inline]
    pub(super) fn update<T>(&mut self, index: usize, change: impl FnOnce(&mut Record) -> T) -> T {
        let record = self.slots[index].as_mut().expect("a current place");
        let mark = record.mark();
        self.volatile -= u32::from(record.has_deadline());
        let result = change(record);
        self.volatile += u32::from(record.has_deadline());
        record.set_mark(mark);
        result
    }

    /// Whether it has all the records that its slots should hold.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.len * 10 >= self.homes * 9
    }

    /// Adds a record whose key is not there, and returns its slot.
    #[inline]
    pub(super) fn insert(&mut self, hash: KeyHash, mut record: Record) -> usize {
        if self.is_full() {
            self.resize(self.homes as usize * 4 / 3);
        }
        let mark = self.mark(hash.position());
        let index = self.seek(mark);
        record.set_mark(mark);
        self.len += 1;
        self.volatile += u32::from(record.has_deadline());
        let displaced =
            self.slots[index..].iter_mut().try_fold(record, |carried, slot| slot.replace(carried));
        if let Some(last) = displaced {
            self.overflow(last);
        }
        index
    }

    #[cold]
    fn overflow(&mut self, record: Record) {
        self.slots.reserve_exact(1);
        self.slots.push(Some(record));
    }

    #[inline]
    pub(super) fn remove(&mut self, mut index: usize) -> Record {
        let record = self.slots[index].take().expect("a current place");
        self.len -= 1;
        self.volatile -= u32::from(record.has_deadline());
        while self.get(index + 1).is_some_and(|next| self.home(next.mark()) <= index) {
            self.slots.swap(index, index + 1);
            index += 1;
        }
        record
    }

    /// `slots` is rounded up to the next size.
    #[cold]
    pub(super) fn resize(&mut self, slots: usize) {
        let doubled = slots.div_ceil(MIN_SLOTS).next_power_of_two() * MIN_SLOTS;
        let slots = if slots == HALF_SLOTS { slots } else { doubled };
        let old = std::mem::replace(&mut self.slots, std::iter::repeat_with(|| None).take(slots).collect());
        self.homes = (slots - slots / 32 - 1) as u32;
        let mut next = 0;
        for record in old.into_iter().flatten() {
            let index = self.home(record.mark()).max(next);
            match self.slots.get_mut(index) {
                Some(slot) => *slot = Some(record),
                None => self.overflow(record),
            }
            next = index + 1;
        }
    }

    /// Each record with its hash.
    pub(super) fn into_records(self) -> impl Iterator<Item = (KeyHash, Record)> {
        self.prefetch();
        self.slots.into_iter().flatten().map(|record| (KeyHash::of(record.key()), record))
    }

    /// In hash order.
    #[inline]
    pub(super) fn records(&self) -> Records<'_> {
        Records::of(&self.slots)
    }

    pub(super) fn prefetch(&self) {
        Record::prefetch(self.records());
    }

    /// The segment must not be empty.
    pub(super) fn random(&self, rng: &mut Rng) -> &Record {
        std::iter::repeat_with(|| self.get(rng.usize(..self.slots.len())))
            .find_map(|slot| slot)
            .expect("it draws until it meets a record")
    }

    /// Every record, from a random one on and around.
    pub(super) fn records_from_anywhere(&self, rng: &mut Rng) -> impl Iterator<Item = &Record> + use<'_> {
        let (before, after) = self.slots.split_at(rng.usize(..self.slots.len()));
        Records::of(after).chain(Records::of(before))
    }

    /// Visits the records from `position` on, and counts them off `left`. Once none are left to count, it
    /// stops where the mark changes. Returns the position to go on from.
    #[inline]
    pub(super) fn scan<'a>(
        &'a self,
        position: u32,
        left: &mut usize,
        mut visit: impl FnMut(&'a Record),
    ) -> u64 {
        let first_mark = self.mark(position);
        let records = Records::of(&self.slots[self.seek(first_mark)..]);
        Record::prefetch(records.clone().take(*left));
        let mut mark = first_mark;
        for record in records {
            if *left == 0 && record.mark() != mark {
                return self.position(record.mark()).into();
            }
            mark = record.mark();
            // The position may come from a segment that drew the lines between its marks elsewhere.
            if mark != first_mark || KeyHash::of(record.key()).position() >= position {
                visit(record);
                *left = left.saturating_sub(1);
            }
        }
        self.positions().end
    }
}

/// Skips empty slots by a bit mask, since a branch for each could not be predicted.
#[derive(Clone)]
pub(super) struct Records<'a> {
    group: &'a [Slot],
    /// Which slots of the group are yet to be yielded.
    occupied: u32,
    rest: &'a [Slot],
}

impl<'a> Records<'a> {
    #[inline]
    fn of(slots: &'a [Slot]) -> Self {
        Self { group: &[], occupied: 0, rest: slots }
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = &'a Record;

    #[inline]
    fn next(&mut self) -> Option<&'a Record> {
        let mask = |slots: &[Slot]| slots.iter().rfold(0, |bits, slot| bits * 2 + u32::from(slot.is_some()));
        while self.occupied == 0 {
            (self.group, self.occupied, self.rest) = match self.rest.split_first_chunk::<32>() {
                Some((group, rest)) => (&group[..], mask(group), rest),
                None if self.rest.is_empty() => return None,
                None => (self.rest, mask(self.rest), &[][..]),
            };
        }
        let index = self.occupied.trailing_zeros();
        self.occupied &= self.occupied - 1;
        self.group[index as usize].as_ref()
    }
}
