//! Who is watching, or blocked on, the keys of one slice.
//!
//! Invariant: interest is added only while the slice is held, so a holder that finds none can skip
//! the lock. It may be withdrawn at any time, so a timeout or a disconnection waits for no slice.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ahash::AHashMap;
use keyspace::{Changed, SliceSet};
use parking_lot::Mutex;

use crate::blocking::Waiter;
use crate::tenant::Tenant;

/// A changed key that clients are blocked on.
#[derive(PartialEq, Eq)]
pub(crate) struct ReadyKey {
    pub(crate) database: u8,
    pub(crate) key: Box<[u8]>,
}

#[derive(Default)]
struct Parties {
    /// By client, the flag that tells its transaction to abort.
    watchers: AHashMap<u64, Arc<AtomicBool>>,
    /// In order of arrival.
    waiters: BTreeMap<u64, Arc<Waiter>>,
    /// At least what serving any of the waiters needs.
    slices: SliceSet,
    /// How many of the waiters want to hear that the key is gone.
    minding_removal: usize,
    /// It is on the holder's list of ready keys.
    is_ready: bool,
}

/// How many keys are of interest to somebody.
#[derive(Default)]
pub struct KeyCounts {
    pub watched: usize,
    pub blocking: usize,
    /// Those whose removal would end a wait.
    pub blocking_on_removal: usize,
}

impl Tenant {
    pub fn keys_of_interest(&self) -> KeyCounts {
        let lists = || self.slices.iter().filter_map(|cell| cell.interest.lists.get());
        let total = |kind: usize| lists().map(|lists| lists.counts[kind].load(Relaxed)).sum();
        KeyCounts { watched: total(0), blocking: total(1), blocking_on_removal: total(2) }
    }
}

impl Parties {
    /// What this key adds to each field of [`KeyCounts`].
    fn counts(&self) -> [usize; 3] {
        [self.watchers.len(), self.waiters.len(), self.minding_removal].map(|count| count.min(1))
    }
}

type Keys = AHashMap<Box<[u8]>, Parties>;

#[derive(Default)]
pub(crate) struct Interest {
    has_any: AtomicBool,
    lists: OnceLock<Box<Lists>>,
}

#[derive(Default)]
struct Lists {
    by_database: Mutex<BTreeMap<u8, Keys>>,
    /// The sum of [`Parties::counts`], written under that lock.
    counts: [AtomicUsize; 3],
}

impl Interest {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !self.has_any.load(Relaxed)
    }

    fn lists(&self) -> &Lists {
        self.lists.get_or_init(Box::default)
    }

    pub(crate) fn add_watcher(&self, database: u8, key: &[u8], client: u64, is_broken: Arc<AtomicBool>) {
        self.change(database, key, |parties| parties.watchers.insert(client, is_broken));
    }

    pub(crate) fn remove_watcher(&self, database: u8, key: &[u8], client: u64) {
        self.change(database, key, |parties| parties.watchers.remove(&client));
    }

    pub(crate) fn add_waiter(&self, key: &[u8], waiter: &Arc<Waiter>) {
        self.change(waiter.database, key, |parties| {
            parties.slices |= waiter.slices;
            let is_new = parties.waiters.insert(waiter.ticket, waiter.clone()).is_none();
            parties.minding_removal += usize::from(is_new && waiter.block.wakes_on_removal);
        });
    }

    pub(crate) fn remove_waiter(&self, key: &[u8], waiter: &Waiter) {
        self.change(waiter.database, key, |parties| {
            let was_there = parties.waiters.remove(&waiter.ticket).is_some();
            parties.minding_removal -= usize::from(was_there && waiter.block.wakes_on_removal);
        });
    }

    /// The first waiter whose ticket is `from` or later. If the key is gone, only if any could care.
    pub(crate) fn next_waiter(&self, ready: &ReadyKey, from: u64, key_exists: bool) -> Option<Arc<Waiter>> {
        let mut by_database = self.lists().by_database.lock();
        let parties = by_database.get_mut(&ready.database)?.get_mut(&ready.key)?;
        if from == 0 {
            parties.is_ready = false;
        }
        let (_, waiter) =
            parties.waiters.range(from..).next().filter(|_| key_exists || parties.minding_removal > 0)?;
        Some(waiter.clone())
    }

    pub(crate) fn slices_needed(&self, database: u8, changed: Changed<'_>) -> SliceSet {
        let mut needed = SliceSet::EMPTY;
        self.for_each_affected(database, changed, |_, parties| needed |= parties.slices);
        needed
    }

    /// Breaks the watches that a committed change affects, and lists the keys that clients are blocked on.
    pub(crate) fn signal(&self, database: u8, changed: Changed<'_>, ready: &mut VecDeque<ReadyKey>) {
        self.for_each_affected(database, changed, |key, parties| {
            parties.watchers.values().for_each(|is_broken| is_broken.store(true, Relaxed));
            if !parties.waiters.is_empty() && !std::mem::replace(&mut parties.is_ready, true) {
                ready.push_back(ReadyKey { database, key: key.into() });
            }
        });
    }

    /// For when all of the data is replaced.
    pub(crate) fn break_watches(&self) {
        if self.is_empty() {
            return;
        }
        for parties in self.lists().by_database.lock().values().flat_map(|keys| keys.values()) {
            parties.watchers.values().for_each(|is_broken| is_broken.store(true, Relaxed));
        }
    }

    fn for_each_affected(
        &self,
        database: u8,
        changed: Changed<'_>,
        mut visit: impl FnMut(&[u8], &mut Parties),
    ) {
        if self.is_empty() {
            return;
        }
        let mut by_database = self.lists().by_database.lock();
        let Some(keys) = by_database.get_mut(&database) else { return };
        match changed {
            Changed::Key(key) => keys.get_mut(key).into_iter().for_each(|parties| visit(key, parties)),
            Changed::Database(affects) => {
                keys.iter_mut()
                    .filter(|(key, _)| affects(key))
                    .for_each(|(key, parties)| visit(key, parties));
            }
        }
    }

    fn change<T>(&self, database: u8, key: &[u8], change: impl FnOnce(&mut Parties) -> T) -> T {
        let mut by_database = self.lists().by_database.lock();
        let keys = by_database.entry(database).or_default();
        let parties = match keys.get_mut(key) {
            Some(parties) => parties,
            None => keys.entry(key.into()).or_default(),
        };
        let before = parties.counts();
        let result = change(parties);
        for ((total, before), after) in self.lists().counts.iter().zip(before).zip(parties.counts()) {
            total.store(total.load(Relaxed) + after - before, Relaxed);
        }
        if parties.waiters.is_empty() {
            parties.slices = SliceSet::EMPTY;
            if parties.watchers.is_empty() {
                keys.remove(key);
            }
        }
        if keys.is_empty() {
            by_database.remove(&database);
        }
        self.has_any.store(!by_database.is_empty(), Relaxed);
        result
    }
}
