//! Sets: their three forms, and reading them.
//!
//! A small set is sorted [`Integers`], or else its members in the order added, in the
//! [counted](crate::counted) layout. A large one is a [`MemberTable`].

mod integers;
mod table;
#[cfg(test)]
mod tests;
mod write;

use either::Either;
use fastrand::Rng;
use integers::Integers;
use resp::number::parse_i64;
pub(crate) use table::MemberTable;
pub use write::SetMut;

use crate::counted;
use crate::db::{Db, WrongType};
use crate::element::Element;
use crate::packed::Items;
use crate::record::Record;
use crate::value::Kind;

#[derive(Clone, Copy)]
enum Form<'a> {
    Integers(Integers<'a>),
    Packed { body: &'a [u8], len: usize },
    Table(&'a MemberTable),
}

/// A set, which is never empty.
#[derive(Clone, Copy)]
pub struct SetRef<'a>(Form<'a>);

impl Record {
    #[inline]
    pub fn as_set(&self) -> Option<SetRef<'_>> {
        (self.kind() == Kind::Set).then(|| SetRef::of(self))
    }
}

impl Db {
    #[inline]
    pub fn set(&self, key: &[u8]) -> Result<Option<SetRef<'_>>, WrongType> {
        Ok(self.read_kind(key, Kind::Set)?.map(SetRef::of))
    }
}

#[expect(clippy::len_without_is_empty, reason = "a set is never empty")]
impl<'a> SetRef<'a> {
    #[inline]
    fn of(record: &'a Record) -> Self {
        Self(record.collection().map(Form::Table).unwrap_or_else(|| {
            let (body, trailer) = counted::split(record.bytes());
            Integers::new(body, trailer).map_or(Form::Packed { body, len: trailer }, Form::Integers)
        }))
    }

    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Form::Integers(integers) => integers.len(),
            Form::Packed { len, .. } => len,
            Form::Table(table) => table.len(),
        }
    }

    #[inline]
    pub fn contains(self, member: &[u8]) -> bool {
        match self.0 {
            Form::Integers(integers) => {
                parse_i64(member).is_some_and(|number| integers.search(number).is_ok())
            }
            Form::Packed { body, .. } => counted::find(body, member).is_some(),
            Form::Table(table) => table.contains(member),
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Element<'a>> + Clone {
        let stored = match self.0 {
            Form::Integers(integers) => return Either::Left(integers.iter().map(Element::integer)),
            Form::Packed { body, .. } => Either::Left(Items::new(body)),
            Form::Table(table) => Either::Right(table.iter()),
        };
        Either::Right(stored.map(Element::Stored))
    }

    /// Visits members for as long as `visit` gives true. Quicker than [`Self::iter`], which moves each.
    #[inline]
    pub fn visit_while(self, mut visit: impl FnMut(&Element<'a>) -> bool) {
        match self.0 {
            Form::Table(table) => table.iter().all(|member| visit(&Element::Stored(member))),
            _ => self.iter().all(|member| visit(&member)),
        };
    }

    /// Whether it is stored as integers, and so iterates in ascending order.
    pub fn is_integers(self) -> bool {
        matches!(self.0, Form::Integers(_))
    }

    /// Whether [`Self::random`] has to walk the members.
    pub fn is_packed(self) -> bool {
        matches!(self.0, Form::Packed { .. })
    }

    /// Each member is equally likely.
    pub fn random(self, rng: &mut Rng) -> Element<'a> {
        match self.0 {
            Form::Integers(integers) => Element::integer(integers.at(rng.usize(..integers.len()))),
            Form::Packed { body, len } => {
                Element::Stored(Items::new(body).nth(rng.usize(..len)).expect("the count is right"))
            }
            Form::Table(table) => Element::Stored(table.random(rng)),
        }
    }

    /// Visits about `count` members, or all of a small set, and returns the cursor to go on from.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Element<'a>)) -> u64 {
        let Form::Table(table) = self.0 else {
            self.iter().for_each(visit);
            return 0;
        };
        table.scan(cursor as u32, count, |member| visit(Element::Stored(member))).into()
    }

    /// As `OBJECT ENCODING` names it.
    pub fn encoding(self) -> &'static str {
        match self.0 {
            Form::Integers(_) => "intset",
            Form::Packed { .. } => "listpack",
            Form::Table(_) => "hashtable",
        }
    }
}
