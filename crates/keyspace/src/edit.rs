//! The few operations that change a key. Each records its inverse.

use std::marker::PhantomData;
use std::ops::Range;

use crate::db::Db;
use crate::events::Events;
use crate::large::{Retains, Variant};
use crate::record::Record;
use crate::table::{KeyHash, Place, Table};
use crate::undo::{Inverse, Log, Notice, Site};
use crate::value::Value;

/// A key that has been looked up once, for any number of changes.
pub(crate) struct Edit<'a> {
    pub(crate) db: &'a mut Db,
    site: Site,
    key: &'a [u8],
    hash: KeyHash,
    place: Option<Place>,
}

impl<'a> Edit<'a> {
    /// An expired key is removed first.
    #[inline]
    pub(crate) fn open(db: &'a mut Db, site: Site, key: &'a [u8]) -> Self {
        Self::open_hashed(db, site, key, KeyHash::of(key))
    }

    #[inline]
    pub(crate) fn open_hashed(db: &'a mut Db, site: Site, key: &'a [u8], hash: KeyHash) -> Self {
        let place = db.slice(site.slice.into()).table(site.database).find(hash, key);
        let mut edit = Self { db, site, key, hash, place };
        match edit.record() {
            Some(record) if edit.db.is_expired(record.deadline()) => {
                edit.db.counts.expired_keys += 1;
                edit.discard(Events::EXPIRED, "expired");
            }
            Some(record) => edit.db.note_use(record),
            None => {}
        }
        edit
    }

    /// Removes the key on the server's own account, and not as a change by the running command.
    #[cold]
    pub(crate) fn discard(&mut self, class: Events, event: &'static str) {
        let command_changed = self.db.log.command_changed;
        self.delete();
        self.db.log.command_changed = command_changed;
        self.db.effects.append(self.site.database, &[b"DEL", self.key]);
        self.db.notify_in(self.site.database, class, event, self.key);
    }

    pub(crate) fn database(&self) -> u8 {
        self.site.database
    }

    #[inline]
    pub(crate) fn key(&self) -> &'a [u8] {
        self.key
    }

    #[inline]
    pub(crate) fn exists(&self) -> bool {
        self.place.is_some()
    }

    /// This only reads, so the compiler does it once for several uses.
    #[inline(always)]
    pub(crate) fn record(&self) -> Option<&Record> {
        let place = self.place?;
        let slice = self.db.slices[usize::from(self.site.slice)].as_deref().expect("`open` saw the slice");
        Some(slice.tables[usize::from(self.site.database)].at(place))
    }

    /// A string or a packed collection. Empty if the key is missing or holds a large collection.
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        self.record().map_or(&[], Record::bytes)
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<i64> {
        self.record().and_then(Record::deadline)
    }

    #[inline]
    fn parts(&mut self) -> (&mut Table, &mut Log) {
        let slice =
            self.db.slices[usize::from(self.site.slice)].as_deref_mut().expect("`open` saw the slice");
        (slice.table_mut(self.site.database), &mut self.db.log)
    }

    #[inline]
    fn update<T>(&mut self, change: impl FnOnce(&mut Record, &mut Log) -> T) -> T {
        let place = self.place.expect("the key exists");
        let (table, log) = self.parts();
        table.update(place, |record| change(record, log))
    }

    /// Creates the key, or replaces its value and deadline.
    #[inline]
    pub(crate) fn put(&mut self, value: Value<'_>, deadline: Option<i64>) {
        let (site, key, hash) = (self.site, self.key, self.hash);
        let new = Record::new(key, value, deadline);
        if self.place.is_some() {
            return self.update(|record, log| {
                new.set_usage(record.usage());
                log.push_replaced(site, key, std::mem::replace(record, new));
            });
        }
        self.db.note_creation(&new);
        let (table, log) = self.parts();
        log.push(site, key, Inverse::Remove);
        self.place = Some(table.insert(hash, new));
        self.db.notify_in(site.database, Events::NEW, "new", key);
    }

    /// Returns whether the key existed.
    #[inline]
    pub(crate) fn delete(&mut self) -> bool {
        let Some(place) = self.place.take() else { return false };
        let (site, key) = (self.site, self.key);
        let (table, log) = self.parts();
        log.push_replaced(site, key, table.remove(place));
        true
    }

    /// The key must exist.
    #[inline]
    pub(crate) fn set_deadline(&mut self, deadline: Option<i64>) {
        let (site, key, place) = (self.site, self.key, self.place.expect("the key exists"));
        let (table, log) = self.parts();
        let old = table.plain_record_mut(place).and_then(|record| record.postpone(deadline?));
        let old = old.map(Some).unwrap_or_else(|| {
            table.update(place, |record| {
                let old = record.deadline();
                record.set_deadline(deadline);
                old
            })
        });
        log.push(site, key, Inverse::Deadline(old));
    }

    /// Replaces a range of [`Self::bytes`]. The key must exist.
    #[inline]
    pub(crate) fn splice(&mut self, range: Range<usize>, new: &[u8]) {
        let (site, key, place) = (self.site, self.key, self.place.expect("the key exists"));
        let (table, log) = self.parts();
        if range.len() == new.len()
            && let Some(bytes) = table.plain_record_mut(place).and_then(Record::inline_bytes_mut)
        {
            log.push_spliced(site, key, range.clone(), &bytes[range.clone()]);
            return bytes[range].copy_from_slice(new);
        }
        table.update(place, |record| {
            log.push_spliced(site, key, range.start..range.start + new.len(), &record.bytes()[range.clone()]);
            record.splice(range, new);
        });
    }

    /// Changes the large collection that the key holds. `change` pushes an inverse for all it does.
    #[inline]
    pub(crate) fn change<C: Variant, T>(&mut self, change: impl FnOnce(&mut C, &mut Undo<'_, C>) -> T) -> T {
        let (site, key) = (self.site, self.key);
        self.update(|record, log| {
            let collection = record.large_mut().and_then(C::of_mut).expect("the key holds this collection");
            change(collection, &mut Undo { log, site, key, collection: PhantomData })
        })
    }
}

/// Takes the inverses of changes to one large collection.
pub(crate) struct Undo<'a, C> {
    log: &'a mut Log,
    site: Site,
    key: &'a [u8],
    collection: PhantomData<C>,
}

impl<C: Variant> Undo<'_, C> {
    #[inline]
    pub(crate) fn push_sized(&mut self, inverse: C::Inverse)
    where
        C::Inverse: Retains,
    {
        let retained_bytes = inverse.retained_bytes();
        self.push(inverse, retained_bytes);
    }

    /// `retained_bytes` is the size of the old data that `inverse` keeps alive.
    #[inline]
    pub(crate) fn push(&mut self, inverse: C::Inverse, retained_bytes: usize) {
        self.push_with(Notice::Everyone, inverse, retained_bytes);
    }

    #[inline]
    pub(crate) fn push_with(&mut self, notice: Notice, inverse: C::Inverse, retained_bytes: usize) {
        let (inverse, had_changed) = (C::wrap_inverse(inverse), self.log.command_changed);
        let inverse =
            if notice == Notice::Everyone { Inverse::Large(inverse) } else { Inverse::Unannounced(inverse) };
        self.log.retained_bytes += retained_bytes;
        self.log.push(self.site, self.key, inverse);
        self.log.command_changed = had_changed || notice != Notice::Nobody;
    }
}
