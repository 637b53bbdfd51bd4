//! Removes the fields of a hash that have expired.
//!
//! A small hash loses them all as soon as it is used. A large one loses those that a write names, and
//! the rest in bounded steps, while readers hide them.

use super::{FieldTable, Form, HashMut, TimedFields};
use crate::db::Db;
use crate::edit::Edit;
use crate::events::Events;
use crate::large::Collection;
use crate::record::Record;
use crate::value::Kind;

const MAX_SMALL_FIELDS: usize = 512;
/// One step ends after it has looked at this many fields.
const FIELDS_PER_STEP: usize = 4096;

impl Form<'_> {
    /// Whether some field may have expired.
    #[inline]
    pub(super) fn is_due(self, db: &Db) -> bool {
        db.is_expired(match self {
            Self::Packed { .. } => None,
            Self::Timed(fields) => fields.earliest_deadline(),
            Self::Table(table) => table.earliest_deadline(),
        })
    }

    pub(super) fn expires_at_once(self) -> bool {
        self.len() <= MAX_SMALL_FIELDS
    }

    pub(super) fn count_expired(self, db: &Db) -> usize {
        let is_expired = |record: &Record| db.is_expired(record.deadline());
        match self {
            Self::Packed { .. } => 0,
            Self::Timed(fields) => fields.records().partition_point(is_expired),
            Self::Table(table) => table
                .possibly_due(db.horizon_ms)
                .inspect(|_| db.pace(1))
                .filter(|record| is_expired(record))
                .count(),
        }
    }
}

impl Edit<'_> {
    /// One step for a key of any type. Returns how many fields it removed.
    pub(crate) fn expire_fields(self) -> usize {
        let Some(record) = self.record().filter(|record| record.kind() == Kind::Hash) else { return 0 };
        if Form::of(record).is_due(self.db) { HashMut(self).expire_some() } else { 0 }
    }
}

impl HashMut<'_> {
    #[cold]
    pub(super) fn expire_named(&mut self, names: &mut dyn Iterator<Item = &[u8]>) {
        let Some(form) = self.form().filter(|form| !form.expires_at_once()) else {
            self.expire_some();
            return;
        };
        let db = &*self.0.db;
        let is_expired = |name: &&[u8]| form.get(name).is_some_and(|field| db.is_expired(field.deadline));
        let expired = names.inspect(|_| db.pace(1)).filter(is_expired).collect();
        self.discard(expired);
    }

    /// Always changes the record, through which the keyspace's sweep learns of the deadlines that remain.
    fn expire_some(&mut self) -> usize {
        let now_ms = self.0.db.horizon_ms;
        let mut expired: Vec<Box<[u8]>> = Vec::new();
        let mut note = |record: &Record| expired.push(record.key().into());
        if let Some(fields) = self.0.record().and_then(Record::collection::<TimedFields>) {
            fields.records().iter().take_while(|record| record.earliest_deadline() < now_ms).for_each(note);
        } else {
            let examined = self.0.change(|table: &mut FieldTable, _| {
                let mut examined = 0;
                while examined < FIELDS_PER_STEP
                    && let Some(fields) = table.sweep(now_ms, &mut note)
                {
                    examined += fields;
                }
                examined
            });
            self.0.db.pace(examined);
        }
        self.discard(expired.iter().map(|name| &**name).collect())
    }

    /// Removes fields on the server's own account, and not as a change by the running command.
    fn discard(&mut self, mut names: Vec<&[u8]>) -> usize {
        let command_changed = self.0.db.log.command_changed;
        names.retain(|name| self.field(name).remove());
        let (database, key, is_gone) = (self.0.database(), self.0.key(), !self.exists());
        let db = &mut *self.0.db;
        db.log.command_changed = command_changed;
        if !names.is_empty() {
            db.counts.expired_fields += names.len() as u64;
            db.effects.append(database, &[&[b"HDEL", key], &names[..]].concat());
            db.notify_in(database, Events::HASH, "hexpired", key);
            if is_gone {
                db.notify_in(database, Events::GENERIC, "del", key);
            }
        }
        names.len()
    }
}
