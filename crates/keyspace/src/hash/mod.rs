//! Hashes: their three forms, and reading them.
//!
//! A small hash is its [`pairs`] in the [counted](crate::counted) layout. It
//! becomes a [`TimedFields`] once a field has a deadline, and a [`FieldTable`] once it is large.

mod build;
mod expiry;
mod pairs;
mod table;
#[cfg(test)]
mod tests;
mod timed;
mod write;

use either::Either;
use fastrand::Rng;
use pairs::Pairs;
pub(crate) use table::FieldTable;
pub(crate) use timed::TimedFields;
pub use write::{FieldMut, HashMut};

use crate::counted;
use crate::db::{Db, WrongType};
use crate::element::Element;
use crate::large::Collection;
use crate::record::Record;
use crate::table::{KeyHash, Table};
use crate::value::{Kind, Value};

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub value: Element<'a>,
    /// In Unix milliseconds.
    pub deadline: Option<i64>,
}

impl<'a> Field<'a> {
    #[inline]
    pub fn new(name: &'a [u8], value: &'a [u8], deadline: Option<i64>) -> Self {
        Self { name, value: Element::Stored(value), deadline }
    }

    /// `encoding` is a value among [`pairs`].
    #[inline(always)]
    fn packed(name: &'a [u8], encoding: &'a [u8]) -> Self {
        Self { name, value: pairs::decode_value(encoding), deadline: None }
    }

    #[inline]
    fn of(record: &'a Record) -> Self {
        Self::new(record.key(), record.bytes(), record.deadline())
    }

    #[inline]
    fn to_record(self) -> Record {
        Record::new(self.name, Value::string(&*self.value), self.deadline)
    }
}

#[derive(Clone, Copy)]
enum Form<'a> {
    Packed { body: &'a [u8], len: usize },
    Timed(&'a TimedFields),
    Table(&'a Table),
}

impl<'a> Form<'a> {
    #[inline]
    fn of(record: &'a Record) -> Self {
        if let (body, len @ 1..) = counted::split(record.bytes()) {
            return Self::Packed { body, len };
        }
        match record.collection::<FieldTable>() {
            Some(table) => Self::Table(table.records()),
            None => Self::Timed(record.collection().expect("a hash has one of three forms")),
        }
    }

    /// With the fields that have expired but are still stored.
    #[inline]
    fn len(self) -> usize {
        match self {
            Self::Packed { len, .. } => len,
            Self::Timed(fields) => fields.records().len(),
            Self::Table(table) => table.len(),
        }
    }

    #[inline]
    fn get(self, name: &[u8]) -> Option<Field<'a>> {
        match self {
            Self::Packed { body, .. } => {
                pairs::find(body, name).map(|found| Field::packed(found.name, &body[found.value]))
            }
            Self::Timed(fields) => fields.find(name).map(|index| Field::of(&fields.records()[index])),
            Self::Table(table) => table.get(KeyHash::of(name), name).map(Field::of),
        }
    }

    #[inline]
    fn iter(self) -> impl Iterator<Item = Field<'a>> + Clone {
        let records = match self {
            Self::Packed { body, .. } => return Either::Left(Pairs(body)),
            Self::Timed(fields) => Either::Left(fields.records().iter()),
            Self::Table(table) => Either::Right(table.iter()),
        };
        Either::Right(records.map(Field::of))
    }
}

#[derive(Clone, Copy)]
pub struct HashRef<'a> {
    form: Form<'a>,
    /// Set, with the key, only if there may be expired fields to hide.
    due: Option<(&'a Db, &'a [u8])>,
}

impl Record {
    /// Shows expired fields too, until they are removed. [`Db::hash`] hides them.
    #[inline]
    pub fn as_hash(&self) -> Option<HashRef<'_>> {
        (self.kind() == Kind::Hash).then(|| HashRef { form: Form::of(self), due: None })
    }

    /// Whether this is a hash in which some field has a deadline. Takes constant time.
    #[inline]
    pub fn has_field_deadlines(&self) -> bool {
        self.as_hash().is_some_and(|hash| match hash.form {
            Form::Packed { .. } => false,
            Form::Timed(fields) => fields.earliest_deadline().is_some(),
            Form::Table(table) => table.volatile() > 0,
        })
    }
}

impl Db {
    /// The hash is empty if all its fields have just expired.
    #[inline]
    pub fn hash(&self, key: &[u8]) -> Result<Option<HashRef<'_>>, WrongType> {
        let Some(record) = self.read_kind(key, Kind::Hash)? else { return Ok(None) };
        let form = Form::of(record);
        let due = form.is_due(self).then(|| (self, record.key()));
        if due.is_some() && form.expires_at_once() {
            self.note_lapsed(key);
        }
        Ok(Some(HashRef { form, due }))
    }
}

impl<'a> HashRef<'a> {
    #[inline]
    pub fn len(self) -> usize {
        let Some((db, key)) = self.due else { return self.form.len() };
        db.note_lapsed(key);
        self.form.len() - self.form.count_expired(db)
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn shows(self, field: &Field<'_>) -> bool {
        self.due.is_none_or(|(db, _)| {
            db.pace(1);
            !db.is_expired(field.deadline)
        })
    }

    #[inline]
    pub fn field(self, name: &[u8]) -> Option<Field<'a>> {
        self.form.get(name).filter(|field| self.shows(field))
    }

    #[inline]
    pub fn get(self, name: &[u8]) -> Option<Element<'a>> {
        self.field(name).map(|field| field.value)
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Field<'a>> + Clone {
        self.form.iter().filter(move |field| self.shows(field))
    }

    /// Quicker than [`Self::iter`], which moves each field.
    #[inline]
    pub fn visit(self, mut visit: impl FnMut(&Field<'a>)) {
        match self.form {
            Form::Packed { body, .. } => Pairs(body).for_each(|field| visit(&field)),
            _ => self.iter().for_each(|field| visit(&field)),
        }
    }

    /// Whether [`Self::random`] may have to walk the fields.
    pub fn is_packed(self) -> bool {
        self.due.is_some() || !matches!(self.form, Form::Table(_))
    }

    pub fn random(self, rng: &mut Rng) -> Option<Field<'a>> {
        const TRIES: usize = 32;
        let drawn = match self.form {
            Form::Table(table) => {
                (0..TRIES).filter_map(|_| table.random(rng)).map(Field::of).find(|field| self.shows(field))
            }
            _ => None,
        };
        drawn.or_else(|| self.iter().nth(rng.choice(0..self.len())?))
    }

    /// Visits about `count` fields, or all of a small hash, and returns the cursor to go on from.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Field<'a>)) -> u64 {
        let Form::Table(table) = self.form else {
            self.iter().for_each(visit);
            return 0;
        };
        let next = table.scan(cursor as u32, count, |record| {
            Some(Field::of(record)).filter(|field| self.shows(field)).map(&mut visit);
        });
        next.map_or(0, u64::from)
    }

    /// As `OBJECT ENCODING` names it.
    pub fn encoding(self) -> &'static str {
        match self.form {
            Form::Packed { .. } => "listpack",
            Form::Timed(_) => "listpackex",
            Form::Table(_) => "hashtable",
        }
    }
}
