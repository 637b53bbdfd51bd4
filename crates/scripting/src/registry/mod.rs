//! The bodies of every tenant's scripts, shared by all threads and bounded by bytes for each tenant.

mod functions;
mod name;
mod usage;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ahash::AHashMap;
use dashmap::DashMap;
pub use functions::{Functions, Loaded};
pub use name::{MAX_NAME_LETTERS, plain_name};
use parking_lot::Mutex;
pub use usage::{Ending, Usage, UsageTotals};

use crate::{Digest, Script};

/// Charged for each script beyond its body, for its entry here and its compiled forms.
const OVERHEAD_BYTES: usize = 2048;
/// Clients choose the digests that they miss, so only the latest are remembered.
const MAX_MISSED_DIGESTS: usize = 64;

pub struct Registered {
    pub script: Script,
    pub usage: Usage,
    name: Mutex<Arc<str>>,
    /// `SCRIPT LOAD` has promised that it stays.
    is_pinned: AtomicBool,
}

impl Registered {
    /// From its leading comment, unless it has been [given](Self::set_name) one. It may be empty.
    pub fn name(&self) -> Arc<str> {
        self.name.lock().clone()
    }

    /// Names it in statistics, as after the file that it came from.
    pub fn set_name(&self, name: &str) {
        *self.name.lock() = plain_name(name).into();
    }

    pub fn is_pinned(&self) -> bool {
        self.is_pinned.load(Relaxed)
    }

    fn charge_bytes(&self) -> usize {
        self.script.body().len() + OVERHEAD_BYTES
    }
}

/// One tenant's scripts. Every change to the registry is made under its lock.
#[derive(Default)]
struct Shelf {
    entries: Vec<Arc<Registered>>,
    bytes: usize,
    pinned_bytes: usize,
    /// How often each absent script has been called. A script that arrives takes its count with it.
    misses: AHashMap<Digest, u64>,
}

/// What became of a script that was offered to the registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Kept,
    /// Others had to go, and Lua states should forget them.
    KeptByEvicting,
    /// Pinned scripts leave no room for it.
    Refused,
}

pub struct Registry {
    scripts: DashMap<(u64, Digest), Arc<Registered>, ahash::RandomState>,
    shelves: DashMap<u64, Shelf, ahash::RandomState>,
    threads: usize,
}

impl Registry {
    pub fn new(threads: usize) -> Self {
        Self { scripts: DashMap::default(), shelves: DashMap::default(), threads }
    }

    pub fn get(&self, tenant: u64, digest: Digest) -> Option<Arc<Registered>> {
        self.scripts.get(&(tenant, digest)).map(|entry| entry.clone())
    }

    /// An entry for a script, which is not in the registry until it is [added](Self::add).
    pub fn entry_for(&self, script: Script, now_nanos: u64) -> Arc<Registered> {
        Arc::new(Registered {
            name: Mutex::new(name::from_comments(script.source()).into()),
            script,
            usage: Usage::new(self.threads, now_nanos),
            is_pinned: AtomicBool::new(false),
        })
    }

    /// Adds a script unless it is there, and pins it if asked to.
    pub fn add(&self, tenant: u64, entry: &Arc<Registered>, pins: bool, max_bytes: usize) -> Admission {
        let mut shelf = self.shelves.entry(tenant).or_default();
        let (present, bytes) = (self.get(tenant, entry.script.digest()), entry.charge_bytes());
        if present.as_ref().is_some_and(|present| !pins || present.is_pinned()) {
            return Admission::Kept;
        }
        if shelf.pinned_bytes + bytes > max_bytes {
            return Admission::Refused;
        }
        if pins {
            present.as_ref().unwrap_or(entry).is_pinned.store(true, Relaxed);
            shelf.pinned_bytes += bytes;
        }
        if present.is_some() {
            return Admission::Kept;
        }
        let evicts = shelf.bytes + bytes > max_bytes;
        if evicts {
            // Lua states are renewed after an eviction, so one frees a quarter of the room at once.
            let room = max_bytes - shelf.pinned_bytes - if pins { 0 } else { bytes };
            self.evict(tenant, &mut shelf, max_bytes - bytes - room / 4);
        }
        entry.usage.set_misses(shelf.misses.remove(&entry.script.digest()).unwrap_or(0));
        shelf.bytes += bytes;
        shelf.entries.push(entry.clone());
        self.scripts.insert((tenant, entry.script.digest()), entry.clone());
        if evicts { Admission::KeptByEvicting } else { Admission::Kept }
    }

    /// Notes a call of a script that is not here.
    pub fn note_miss(&self, tenant: u64, digest: Digest) {
        let misses = &mut self.shelves.entry(tenant).or_default().misses;
        if misses.len() >= MAX_MISSED_DIGESTS && !misses.contains_key(&digest) {
            misses.clear();
        }
        *misses.entry(digest).or_default() += 1;
    }

    fn evict(&self, tenant: u64, shelf: &mut Shelf, target_bytes: usize) {
        shelf.entries.sort_by_cached_key(|entry| entry.usage.last_used_nanos());
        shelf.entries.retain(|entry| {
            let stays = shelf.bytes <= target_bytes || entry.is_pinned();
            if !stays {
                shelf.bytes -= entry.charge_bytes();
                self.scripts.remove(&(tenant, entry.script.digest()));
            }
            stays
        });
    }

    pub fn flush(&self, tenant: u64) {
        self.shelves.remove_if(&tenant, |_, shelf| {
            shelf.entries.iter().for_each(|entry| _ = self.scripts.remove(&(tenant, entry.script.digest())));
            true
        });
    }

    pub fn entries(&self, tenant: u64) -> Vec<Arc<Registered>> {
        self.shelves.get(&tenant).map(|shelf| shelf.entries.clone()).unwrap_or_default()
    }

    /// How many scripts the tenant has, and the bytes that they are charged.
    pub fn size(&self, tenant: u64) -> (usize, usize) {
        self.shelves.get(&tenant).map_or((0, 0), |shelf| (shelf.entries.len(), shelf.bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOM_FOR_FOUR: usize = 4 * (OVERHEAD_BYTES + "return 0".len());

    fn digest(number: u64) -> Digest {
        Digest::of(format!("return {number}").as_bytes())
    }

    fn add(registry: &Registry, number: u64, pins: bool) -> Admission {
        let script = Script::parse(digest(number), format!("return {number}").as_bytes()).unwrap();
        registry.add(0, &registry.entry_for(script, number), pins, ROOM_FOR_FOUR)
    }

    fn present(registry: &Registry) -> Vec<u64> {
        (0..10).filter(|&number| registry.get(0, digest(number)).is_some()).collect()
    }

    #[test]
    fn the_least_recently_used_go_and_pinned_ones_stay() {
        let registry = Registry::new(2);
        (0..4).for_each(|number| assert_eq!(add(&registry, number, number == 0), Admission::Kept));
        registry.get(0, digest(1)).unwrap().usage.record(1, 100, 1, Ending::Returned, false);
        assert_eq!(add(&registry, 4, false), Admission::KeptByEvicting);
        assert_eq!(present(&registry), [0, 1, 4]);
    }

    #[test]
    fn a_script_inherits_its_misses_and_can_be_named() {
        let registry = Registry::new(1);
        (0..1000).chain([1, 1]).for_each(|number| registry.note_miss(0, digest(number)));
        assert!(registry.shelves.get(&0).unwrap().misses.len() <= MAX_MISSED_DIGESTS);
        add(&registry, 1, false);
        let entry = registry.get(0, digest(1)).unwrap();
        assert_eq!((entry.usage.totals().misses, &*entry.name()), (2, ""));
        entry.set_name("jobs/add\n.lua");
        assert_eq!(&*entry.name(), "jobs/add .lua");
    }

    #[test]
    fn pinned_scripts_are_refused_past_the_bound() {
        let registry = Registry::new(1);
        (0..4).for_each(|number| assert_eq!(add(&registry, number, true), Admission::Kept));
        assert_eq!([true, false].map(|pins| add(&registry, 4, pins)), [Admission::Refused; 2]);
        assert_eq!(add(&registry, 3, true), Admission::Kept);
        assert!(registry.get(1, digest(0)).is_none());
        registry.flush(0);
        assert_eq!((present(&registry), registry.size(0)), (vec![], (0, 0)));
    }
}
