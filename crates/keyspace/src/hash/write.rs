//! Changing a hash, one field at a time.

use std::ops::Range;

use super::{Field, FieldTable, Form, TimedFields, build, pairs};
use crate::counted;
use crate::db::{Db, WrongType};
use crate::edit::Edit;
use crate::keys::Ttl;
use crate::packed::Scratch;
use crate::table::{KeyHash, Place};
use crate::value::{Kind, Value};

impl Db {
    /// Opens a hash, present or not. `names` are the fields that will be used: those that have expired
    /// are removed first, so that the removal replays before the command does.
    #[inline]
    pub fn hash_mut<'a, 'n, 'b: 'n>(
        &'a mut self,
        key: &'a [u8],
        names: impl IntoIterator<Item = &'n &'b [u8]>,
    ) -> Result<HashMut<'a>, WrongType> {
        let mut hash = HashMut(self.edit_kind(key, Kind::Hash)?);
        if hash.form().is_some_and(|form| form.is_due(hash.0.db)) {
            hash.expire_named(&mut names.into_iter().map(|name| &**name));
        }
        Ok(hash)
    }
}

pub struct HashMut<'a>(pub(super) Edit<'a>);

impl<'a> HashMut<'a> {
    /// False before the first field is set and after the last is removed.
    #[inline]
    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    #[inline]
    pub(super) fn form(&self) -> Option<Form<'_>> {
        self.0.record().map(Form::of)
    }

    /// Looks a field up once, to read it and then change it.
    #[inline]
    pub fn field<'f>(&'f mut self, name: &'f [u8]) -> FieldMut<'f, 'a> {
        self.0.db.pace(1);
        let form = self.form();
        let slot = match form {
            None => Slot::NoKey,
            Some(Form::Packed { body, .. }) => {
                Slot::Packed(pairs::find(body, name).map(|found| (found.start, found.value)))
            }
            Some(Form::Timed(fields)) => Slot::Timed(fields.find(name)),
            Some(Form::Table(table)) => {
                let hash = KeyHash::of(name);
                Slot::Table(hash, table.find(hash, name))
            }
        };
        FieldMut { len: form.map_or(0, Form::len), edit: &mut self.0, name, slot }
    }

    /// Sets each name to the value after it, and returns how many fields are new.
    #[inline]
    pub fn set_all(&mut self, pairs: &[[&[u8]; 2]], ttl: Ttl) -> usize {
        if pairs.len() > self.0.db.settings().hash_max_listpack_entries {
            // Filling the small form first would take quadratic time, only to be thrown away.
            if !matches!(self.form(), Some(Form::Table(_))) {
                rebuild_with(&mut self.0, None, false);
            }
        } else if !self.exists() {
            let deadline = ttl.applied_to(None);
            let fields = pairs.iter().map(|&[name, value]| Field::new(name, value, deadline));
            let mut bytes = Scratch::new();
            if let Some(len @ 1..) =
                build::pack(&mut bytes, fields.inspect(|_| self.0.db.pace(1)), self.0.db.settings())
            {
                self.0.put(Value::packed(Kind::Hash, &bytes[..]), None);
                return len;
            }
        }
        pairs.iter().map(|[name, value]| usize::from(self.field(name).set(value, ttl))).sum()
    }
}

/// Where a field is, or would go.
enum Slot {
    NoKey,
    /// The start of the name's encoding, and the value's encoding.
    Packed(Option<(usize, Range<usize>)>),
    Timed(Option<usize>),
    Table(KeyHash, Option<Place>),
}

/// One field of an open hash, present or not.
pub struct FieldMut<'f, 'a> {
    edit: &'f mut Edit<'a>,
    name: &'f [u8],
    slot: Slot,
    /// Of the hash.
    len: usize,
}

impl FieldMut<'_, '_> {
    #[inline]
    pub fn exists(&self) -> bool {
        matches!(self.slot, Slot::Packed(Some(_)) | Slot::Timed(Some(_)) | Slot::Table(_, Some(_)))
    }

    #[inline]
    pub fn get(&self) -> Option<Field<'_>> {
        match (&self.slot, Form::of(self.edit.record()?)) {
            (Slot::Packed(Some((_, value))), Form::Packed { body, .. }) => {
                Some(Field::packed(self.name, &body[value.clone()]))
            }
            (Slot::Timed(Some(index)), Form::Timed(fields)) => Some(Field::of(&fields.records()[*index])),
            (Slot::Table(_, Some(place)), Form::Table(table)) => Some(Field::of(table.at(*place))),
            _ => None,
        }
    }

    /// Returns whether the field is new.
    #[inline]
    pub fn set(self, value: &[u8], ttl: Ttl) -> bool {
        let is_new = !self.exists();
        let deadline = match (ttl, &self.slot) {
            (Ttl::Keep, Slot::Timed(_) | Slot::Table(..)) => self.get().and_then(|old| old.deadline),
            _ => ttl.applied_to(None),
        };
        let field = Field::new(self.name, value, deadline);
        let is_small = self.edit.db.settings().allows_small_hash(self.len + usize::from(is_new), field);
        match self.slot {
            Slot::Packed(Some((_, old))) if is_small && deadline.is_none() => {
                pairs::replace_value(self.edit, old, value)
            }
            Slot::Packed(None) if is_small && deadline.is_none() => {
                counted::append(self.edit, |out| pairs::push(out, self.name, value))
            }
            Slot::Timed(index) if is_small => self.edit.change(|fields: &mut TimedFields, undo| {
                undo.push_sized(fields.replace(index, Some(field.to_record())))
            }),
            Slot::Table(hash, place) => self.edit.change(|table: &mut FieldTable, undo| {
                undo.push_sized(table.put(hash, place, field.to_record()))
            }),
            Slot::NoKey if is_small && deadline.is_none() => {
                let mut bytes = Scratch::new();
                build::pack(&mut bytes, [field].into_iter(), self.edit.db.settings());
                self.edit.put(Value::packed(Kind::Hash, &bytes[..]), None);
            }
            _ => rebuild_with(self.edit, Some(field), is_small),
        }
        is_new
    }

    /// Does nothing to a missing field.
    pub fn set_deadline(self, deadline: Option<i64>) {
        if let Slot::Table(hash, Some(place)) = self.slot {
            self.edit.change(|table: &mut FieldTable, undo| {
                // The clone shares a long value.
                let mut record = table.records().at(place).clone();
                record.set_deadline(deadline);
                undo.push_sized(table.put(hash, Some(place), record));
            });
        } else if let Some(value) = self.get().map(|field| Scratch::from_slice(&field.value)) {
            self.set(&value, deadline.into());
        }
    }

    /// Returns whether the field existed. The key goes with its last field.
    #[inline]
    pub fn remove(self) -> bool {
        match self.slot {
            _ if self.len == 1 && self.exists() => _ = self.edit.delete(),
            Slot::Packed(Some((start, value))) => counted::remove(self.edit, start..value.end),
            Slot::Timed(index @ Some(_)) => self
                .edit
                .change(|fields: &mut TimedFields, undo| undo.push_sized(fields.replace(index, None))),
            Slot::Table(_, Some(place)) => {
                self.edit.change(|table: &mut FieldTable, undo| undo.push_sized(table.remove(place)))
            }
            _ => return false,
        }
        true
    }
}

/// Moves the hash to a form of records, and sets `field` there.
#[cold]
fn rebuild_with(edit: &mut Edit<'_>, field: Option<Field<'_>>, is_small: bool) {
    let fields = edit.record().into_iter().flat_map(|record| Form::of(record).iter()).chain(field);
    let value = if is_small {
        Value::large(Kind::Hash, TimedFields::from_iter(fields))
    } else {
        Value::large(Kind::Hash, FieldTable::from_iter(fields))
    };
    edit.put(value, edit.deadline());
}
