//! The log of inverses, and the two ends of a request: commit and rollback.
//!
//! Invariant: applying the inverses newest first restores every key exactly. Each costs in
//! proportion to its change, because old values are moved here and never copied.

use std::ops::Range;

use crate::db::Db;
use crate::effects::EffectsMark;
use crate::large::LargeInverse;
use crate::record::Record;
use crate::table::{KeyHash, Table};

/// Old values beyond this are handed out as [`Garbage`] and not freed on the spot.
const MAX_FREED_INLINE_BYTES: usize = 256 * 1024;
/// A string is one allocation, and the next of its size reuses the pages if this thread frees it.
const MAX_STRINGS_FREED_INLINE_BYTES: usize = 32 << 20;
const KEPT_CHANGES: usize = 1024;
const KEPT_ARENA_BYTES: usize = 64 * 1024;

/// One database of one slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    pub(crate) slice: u8,
    pub(crate) database: u8,
}

pub(crate) enum Inverse {
    Remove,
    Restore(Record),
    Deadline(Option<i64>),
    /// Puts the arena's `old` bytes back in place of the value's `new` ones.
    Splice {
        new: Range<usize>,
        old: Range<usize>,
    },
    Large(LargeInverse),
    /// Of a change that neither watchers nor blocked clients hear of.
    Unannounced(LargeInverse),
    RestoreTable(Box<Table>),
    SwapWith(u8),
}

/// Who learns of a change. It is rolled back in any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    Everyone,
    /// Only the journal and the replicas.
    Journal,
    Nobody,
}

struct Change {
    site: Site,
    /// In the arena.
    key: Range<usize>,
    inverse: Inverse,
}

#[derive(Default)]
pub(crate) struct Log {
    changes: Vec<Change>,
    arena: Vec<u8>,
    /// Changes before this index lie behind a savepoint.
    floor: usize,
    pub(crate) retained_bytes: usize,
    pub(crate) command_changed: bool,
    /// Some command has changed something, which the removal of what has expired does not count as.
    pub(crate) has_own_changes: bool,
    /// A table that was flushed may be one that a snapshot needs.
    pub(crate) has_captured_table: bool,
}

impl Log {
    #[inline]
    pub(crate) fn push(&mut self, site: Site, key: &[u8], inverse: Inverse) {
        self.command_changed = true;
        let key = match self.changes.last() {
            Some(last) if last.site == site && self.arena[last.key.clone()] == *key => last.key.clone(),
            _ => self.keep(key),
        };
        self.changes.push(Change { site, key, inverse });
    }

    #[inline]
    pub(crate) fn push_replaced(&mut self, site: Site, key: &[u8], old: Record) {
        self.retained_bytes += old.memory_bytes();
        self.push(site, key, Inverse::Restore(old));
    }

    #[inline]
    pub(crate) fn push_spliced(&mut self, site: Site, key: &[u8], new: Range<usize>, old: &[u8]) {
        if self.ends_by_replacing(site, key) {
            self.command_changed = true;
            return;
        }
        let old = self.keep(old);
        self.push(site, key, Inverse::Splice { new, old });
    }

    /// Whether the newest inverse discards the key's whole value, which makes further ones needless.
    #[inline]
    fn ends_by_replacing(&self, site: Site, key: &[u8]) -> bool {
        self.changes[self.floor..].last().is_some_and(|last| {
            matches!(last.inverse, Inverse::Remove | Inverse::Restore(_))
                && last.site == site
                && self.arena[last.key.clone()] == *key
        })
    }

    /// Whether the old values are quick to free for all their size.
    #[cold]
    fn retains_mostly_strings(&self) -> bool {
        let string_bytes = self.changes.iter().map(|change| match &change.inverse {
            Inverse::Restore(old) if old.as_string().is_some() => old.memory_bytes(),
            _ => 0,
        });
        self.retained_bytes
            <= MAX_FREED_INLINE_BYTES + string_bytes.sum::<usize>().min(MAX_STRINGS_FREED_INLINE_BYTES)
    }

    #[inline]
    fn keep(&mut self, bytes: &[u8]) -> Range<usize> {
        self.arena.extend_from_slice(bytes);
        self.arena.len() - bytes.len()..self.arena.len()
    }
}

/// A point to [roll back](Db::rollback_to) to. The default is the start of the request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Savepoint {
    changes: usize,
    arena_bytes: usize,
    retained_bytes: usize,
    has_own_changes: bool,
    effects: EffectsMark,
}

/// Old values that are slow to free. Drop it where that delays nobody.
pub struct Garbage(#[expect(dead_code, reason = "held only to be dropped")] Vec<Change>);

/// Something that the uncommitted changes have touched, in one slice.
pub enum Changed<'a> {
    Key(&'a [u8]),
    /// The whole database was flushed or swapped. The test tells whether that affects a key.
    Database(&'a dyn Fn(&[u8]) -> bool),
}

impl Db {
    pub fn savepoint(&mut self) -> Savepoint {
        self.log.floor = self.log.changes.len();
        Savepoint {
            changes: self.log.changes.len(),
            arena_bytes: self.log.arena.len(),
            retained_bytes: self.log.retained_bytes,
            has_own_changes: self.log.has_own_changes,
            effects: self.effects.mark(),
        }
    }

    #[inline]
    pub fn has_changes(&self) -> bool {
        !self.log.changes.is_empty()
    }

    /// Whether there is more to the changes than the removal of what has expired.
    pub fn has_own_changes(&self) -> bool {
        self.log.has_own_changes
    }

    /// The memory that describes the uncommitted changes.
    #[inline]
    pub fn pending_bytes(&self) -> usize {
        self.log.changes.len() * size_of::<Change>() + self.log.arena.len() + self.effects.memory_bytes()
    }

    /// The memory of old values that the uncommitted changes keep alive.
    #[inline]
    pub fn retained_bytes(&self) -> usize {
        self.log.retained_bytes
    }

    /// Visits the uncommitted changes in order, with the slice and database of each.
    pub fn for_each_changed(&self, mut visit: impl FnMut(usize, u8, Changed<'_>)) {
        let mut previous = None;
        for Change { site, key, inverse } in &self.log.changes {
            let (slice, database) = (usize::from(site.slice), site.database);
            let holds = |table: &Table, key: &[u8]| {
                table.get(KeyHash::of(key), key).is_some_and(|record| !self.is_expired(record.deadline()))
            };
            match inverse {
                Inverse::RestoreTable(old) => {
                    visit(slice, database, Changed::Database(&|key| holds(old, key)))
                }
                Inverse::SwapWith(other) => {
                    let both = [database, *other];
                    let in_either =
                        |key: &[u8]| both.iter().any(|&one| holds(self.slice(slice).table(one), key));
                    both.iter().for_each(|&one| visit(slice, one, Changed::Database(&in_either)));
                }
                Inverse::Unannounced(_) => {}
                _ if previous.replace((site, key)) == Some((site, key)) => {}
                _ => visit(slice, database, Changed::Key(&self.log.arena[key.clone()])),
            }
            self.pace(1);
        }
    }

    /// Makes the changes final, and forgets their effects.
    #[inline]
    pub fn commit(&mut self) -> Option<Garbage> {
        if self.log.has_captured_table {
            self.keep_captured_tables();
        }
        let log = &mut self.log;
        log.has_own_changes = false;
        let is_heavy = log.changes.capacity() > KEPT_CHANGES
            || log.retained_bytes > MAX_FREED_INLINE_BYTES && !log.retains_mostly_strings();
        let garbage = is_heavy.then(|| Garbage(std::mem::take(&mut log.changes)));
        log.changes.clear();
        log.arena.clear();
        log.arena.shrink_to(KEPT_ARENA_BYTES);
        log.floor = 0;
        log.retained_bytes = 0;
        self.effects.clear();
        garbage
    }

    #[cold]
    fn keep_captured_tables(&mut self) {
        self.log.has_captured_table = false;
        for Change { site, inverse, .. } in &mut self.log.changes {
            if let Inverse::RestoreTable(old) = inverse
                && old.is_captured()
            {
                let slice = self.slices[usize::from(site.slice)].as_deref_mut();
                slice.expect("a changed slice stays attached").flushed.push(std::mem::take(old));
            }
        }
    }

    /// Takes back every change since the savepoint, with its effects and the events not yet taken.
    pub fn rollback_to(&mut self, savepoint: Savepoint) {
        while self.log.changes.len() > savepoint.changes {
            let change = self.log.changes.pop().expect("the log is not empty");
            self.undo(change);
            self.pace(4);
        }
        self.log.arena.truncate(savepoint.arena_bytes);
        self.log.retained_bytes = savepoint.retained_bytes;
        self.log.has_own_changes = savepoint.has_own_changes;
        self.log.floor = savepoint.changes;
        self.log.command_changed = false;
        self.effects.truncate(savepoint.effects);
        self.events.get_mut().clear();
        self.lapsed.get_mut().clear();
        self.is_called_off.set(false);
    }

    fn undo(&mut self, Change { site, key, inverse }: Change) {
        let slice =
            self.slices[usize::from(site.slice)].as_deref_mut().expect("a changed slice stays attached");
        let (table, arena) = (slice.table_mut(site.database), &self.log.arena);
        let hash = KeyHash::of(&arena[key.clone()]);
        match (inverse, table.find(hash, &arena[key])) {
            (Inverse::RestoreTable(old), _) => *table = *old,
            (Inverse::SwapWith(other), _) => slice.swap(site.database, other),
            (Inverse::Restore(old), None) => _ = table.insert(hash, old),
            (Inverse::Restore(old), Some(place)) => table.update(place, |record| *record = old),
            (Inverse::Remove, Some(place)) => _ = table.remove(place),
            (Inverse::Deadline(old), Some(place)) => table.update(place, |record| record.set_deadline(old)),
            (Inverse::Splice { new, old }, Some(place)) => {
                table.update(place, |record| record.splice(new, &arena[old]))
            }
            (Inverse::Large(inverse) | Inverse::Unannounced(inverse), Some(place)) => {
                table.update(place, |record| record.large_mut().expect("the value is large").undo(inverse));
            }
            (_, None) => unreachable!("an inverse meets the key that it was taken from"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Policy;
    use crate::testing::db_with;

    #[test]
    fn a_change_that_is_rolled_back_is_no_longer_the_requests_own() {
        let mut db = db_with(Policy::NoEviction);
        let savepoints = [b"first", b"other"].map(|key| {
            let savepoint = db.savepoint();
            db.string_mut(key).set_integer(1, crate::Ttl::Clear);
            db.end_command(&[]);
            savepoint
        });
        db.rollback_to(savepoints[1]);
        assert!(db.has_own_changes());
        db.rollback_to(Savepoint::default());
        assert!(!db.has_own_changes());
    }
}
