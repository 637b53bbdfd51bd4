//! Strings. Integers are kept as their digits, which need no conversion to read.

use crate::db::{Db, WrongType};
use crate::edit::Edit;
use crate::keys::Ttl;
use crate::record::Record;
use crate::value::{Kind, Value};

/// Up to this length, overwriting in place and logging the old bytes beats a new allocation.
const MAX_OVERWRITTEN_BYTES: usize = 256;

impl Record {
    #[inline]
    pub fn as_string(&self) -> Option<&[u8]> {
        (self.kind() == Kind::String).then(|| self.bytes())
    }
}

impl Db {
    #[inline]
    pub fn string(&self, key: &[u8]) -> Result<Option<&[u8]>, WrongType> {
        Ok(self.read_kind(key, Kind::String)?.map(Record::bytes))
    }

    /// Opens a key of any type, to read it as a string or to make it one.
    #[inline]
    pub fn string_mut<'a>(&'a mut self, key: &'a [u8]) -> StringMut<'a> {
        StringMut(self.edit(key))
    }
}

pub struct StringMut<'a>(Edit<'a>);

impl<'a> StringMut<'a> {
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        self.0.key()
    }

    #[inline]
    pub fn db(&self) -> &Db {
        self.0.db
    }

    /// Closes the key.
    #[inline]
    pub fn into_db(self) -> &'a mut Db {
        self.0.db
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    #[inline]
    pub fn get(&self) -> Result<Option<&[u8]>, WrongType> {
        self.0.record().map(|record| record.as_string().ok_or(WrongType)).transpose()
    }

    /// Replaces whatever the key holds.
    #[inline]
    pub fn set(&mut self, new: &[u8], ttl: Ttl) {
        let record = self.0.record();
        let old_deadline = record.and_then(Record::deadline);
        let deadline = ttl.applied_to(old_deadline);
        match record.and_then(Record::as_string) {
            Some(old)
                if old.len().max(new.len()) <= MAX_OVERWRITTEN_BYTES
                    && old_deadline.is_some() == deadline.is_some() =>
            {
                self.0.splice(0..old.len(), new);
                if deadline != old_deadline {
                    self.0.set_deadline(deadline);
                }
            }
            _ => self.0.put(Value::string(new), deadline),
        }
    }

    #[inline]
    pub fn set_integer(&mut self, new: i64, ttl: Ttl) {
        self.set(itoa::Buffer::new().format(new).as_bytes(), ttl);
    }

    /// Overwrites from `offset` on. The string is created, and padded with zeros, as needed.
    ///
    /// # Panics
    /// If the key holds another type, which [`Self::get`] tells.
    pub fn write_at(&mut self, offset: usize, new: &[u8]) {
        match self.get().expect("the caller has checked the type").map(<[u8]>::len) {
            None => self.0.put(Value::string(zeros_then(offset, new)), None),
            Some(len) if offset > len => self.0.splice(len..len, &zeros_then(offset - len, new)),
            Some(len) => self.0.splice(offset..len.min(offset + new.len()), new),
        }
    }

    /// Replaces a range of an existing string with bytes of any length.
    pub fn splice(&mut self, range: std::ops::Range<usize>, new: &[u8]) {
        assert!(matches!(self.get(), Ok(Some(_))));
        self.0.splice(range, new);
    }

    pub fn delete(&mut self) -> bool {
        self.0.delete()
    }
}

fn zeros_then(zeros: usize, bytes: &[u8]) -> Vec<u8> {
    let mut padded = vec![0; zeros + bytes.len()];
    padded[zeros..].copy_from_slice(bytes);
    padded
}
