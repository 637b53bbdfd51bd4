//! Reads one value in any of its encodings, and builds it in the form that our settings choose.

use std::io::BufRead;

use keyspace::{Field, Settings, Value};
use resp::number::{parse_f64_leniently, parse_i64};

use super::code::{self, Dialect};
use super::error::{Fault, require};
use super::input::Input;
use super::listpack::Listpack;
use super::texts::{Packed, Texts};
use super::{stream, ziplist};

/// A string this long becomes the value's own memory, where a shorter one is copied.
const MOVED_STRING_BYTES: usize = 64 * 1024;
/// The last deadline that Redis stores for a hash field, in the year 10889. Valkey allows later ones.
const MAX_FIELD_DEADLINE_MS: i64 = (1 << 48) - 1;

const PLAIN_NODE: u64 = 1;
const PACKED_NODE: u64 = 2;

/// What values are built for.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) settings: &'a Settings,
    /// Told of work as it is done, in elements.
    pub(super) pace: &'a dyn Fn(usize),
}

pub(super) struct Decoder<R> {
    pub(super) input: Input<R>,
    pub(super) dialect: Dialect,
    /// The last string read: a value, or a packed collection.
    pub(super) blob: Vec<u8>,
    texts: Texts,
}

impl<R: BufRead> Decoder<R> {
    pub(super) fn new(input: Input<R>, dialect: Dialect) -> Self {
        Self { input, dialect, blob: Vec::new(), texts: Texts::default() }
    }

    #[inline]
    pub(super) fn string(&mut self) -> Result<&[u8], Fault> {
        self.input.string(&mut self.blob)
    }

    /// The string that was read last.
    #[inline]
    pub(super) fn string_value(&mut self) -> Value<'_> {
        if self.blob.len() < MOVED_STRING_BYTES {
            return Value::string(&self.blob[..]);
        }
        self.blob.shrink_to_fit();
        Value::string(std::mem::take(&mut self.blob))
    }

    /// Any value but a string.
    pub(super) fn collection(&mut self, code: u8, target: Target<'_>) -> Result<Value<'static>, Fault> {
        self.texts.clear();
        let value = match (code, self.dialect) {
            (code::LIST | code::LIST_ZIPLIST | code::LIST_ZIPLISTS | code::LIST_NODES, _) => {
                self.elements(code, target)?;
                Value::list(self.texts.iter().inspect(|_| (target.pace)(1)), target.settings)
            }
            (code::SET | code::SET_INTSET | code::SET_LISTPACK, _) => {
                self.elements(code, target)?;
                self.check_groups(1, target)?;
                Value::set(self.texts.iter().inspect(|_| (target.pace)(1)), target.settings)
            }
            (code::ZSET | code::ZSET_TEXT_SCORES | code::ZSET_ZIPLIST | code::ZSET_LISTPACK, _) => {
                self.zset(code, target)?
            }
            (code::HASH | code::HASH_ZIPLIST | code::HASH_LISTPACK, _)
            | (code::TIMED_HASH | code::TIMED_HASH_LISTPACK, Dialect::Redis)
            | (code::VALKEY_TIMED_HASH, Dialect::Valkey) => self.hash(code, target)?,
            (code::STREAM_1 | code::STREAM_2 | code::STREAM_3, _)
            | (code::STREAM_4 | code::STREAM_5, Dialect::Redis) => {
                Some(stream::read(&mut self.input, code, target)?)
            }
            (code::MODULE, _) => {
                let name = module_name(self.input.length()?);
                return Err(Fault::Unsupported(format!("the module type {name}")));
            }
            (code::ARRAY, Dialect::Redis) => return Err(Fault::Unsupported("the array type".into())),
            (code::HASH_ZIPMAP, _) => return Err(Fault::Unsupported("Redis 2.4's zipmap encoding".into())),
            _ => return Err("the value has an unknown type".into()),
        };
        value.ok_or("a collection is empty".into())
    }

    /// Reads a count, and then that many of something.
    fn repeat(
        &mut self,
        target: Target<'_>,
        mut read: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        (0..self.input.length()?).try_for_each(|_| {
            (target.pace)(1);
            read(self)
        })
    }

    fn texts(&mut self, count: usize) -> Result<(), Fault> {
        (0..count).try_for_each(|_| self.texts.read(&mut self.input))
    }

    fn listpack(&mut self, target: Target<'_>) -> Result<(), Fault> {
        let mut listpack = Listpack::open(self.texts.read_packed(&mut self.input, &mut self.blob)?)?;
        while !listpack.is_spent() {
            (target.pace)(1);
            self.texts.push(listpack.element()?);
        }
        Ok(())
    }

    fn ziplist(&mut self) -> Result<(), Fault> {
        ziplist::unpack(self.texts.read_packed(&mut self.input, &mut self.blob)?, &mut self.texts)
            .ok_or("a ziplist is damaged".into())
    }

    /// Reads an encoding that is nothing but a sequence of texts.
    fn elements(&mut self, code: u8, target: Target<'_>) -> Result<(), Fault> {
        match code {
            code::LIST | code::SET => self.repeat(target, |this| this.texts(1)),
            code::HASH => self.repeat(target, |this| this.texts(2)),
            code::LIST_ZIPLIST | code::ZSET_ZIPLIST | code::HASH_ZIPLIST => self.ziplist(),
            code::LIST_ZIPLISTS => self.repeat(target, Self::ziplist),
            code::LIST_NODES => self.repeat(target, |this| match this.input.length()? {
                PLAIN_NODE => this.texts(1),
                PACKED_NODE => this.listpack(target),
                _ => Err("a list node has an unknown encoding".into()),
            }),
            code::SET_INTSET => ziplist::unpack_intset(
                self.texts.read_packed(&mut self.input, &mut self.blob)?,
                &mut self.texts,
            )
            .ok_or("an intset is damaged".into()),
            _ => self.listpack(target),
        }
    }

    /// Checks that the texts form whole groups, each led by a name of its own, and counts those.
    fn check_groups(&self, stride: usize, target: Target<'_>) -> Result<usize, Fault> {
        require(self.texts.len().is_multiple_of(stride), "a collection's last element is incomplete")?;
        require(self.texts.are_distinct(stride, target.pace), "a member or field occurs twice")?;
        Ok(self.texts.len() / stride)
    }

    fn zset(&mut self, code: u8, target: Target<'_>) -> Result<Option<Value<'static>>, Fault> {
        match code {
            code::ZSET | code::ZSET_TEXT_SCORES => self.repeat(target, |this| {
                this.texts(1)?;
                if code == code::ZSET {
                    this.texts.push(Packed::Text(&this.input.array::<8>()?));
                    return Ok(());
                }
                this.text_score()
            })?,
            _ => self.elements(code, target)?,
        }
        let mut elements = Vec::with_capacity(self.check_groups(2, target)?);
        for index in (0..self.texts.len()).step_by(2) {
            let score = match (code, self.texts.get(index + 1)) {
                (code::ZSET, bytes) => bytes.try_into().ok().map(f64::from_le_bytes),
                (_, text) => parse_f64_leniently(text),
            };
            let score = score.filter(|score| !score.is_nan()).ok_or("a score is not a number")?;
            elements.push((self.texts.get(index), score));
        }
        Ok(Value::zset(elements, target.settings, target.pace))
    }

    fn text_score(&mut self) -> Result<(), Fault> {
        self.blob.clear();
        match self.input.byte()? {
            253 => self.blob.extend(b"nan"),
            254 => self.blob.extend(b"inf"),
            255 => self.blob.extend(b"-inf"),
            len => self.input.append_bytes(len.into(), &mut self.blob)?,
        }
        self.texts.push(Packed::Text(&self.blob));
        Ok(())
    }

    fn hash(&mut self, code: u8, target: Target<'_>) -> Result<Option<Value<'static>>, Fault> {
        const BAD_DEADLINE: &str = "a hash field's deadline is out of range";
        let mut deadlines = Vec::new();
        match code {
            code::TIMED_HASH => {
                // Each deadline is counted from one before the earliest, and zero means none.
                let earliest = self.input.time_ms()?;
                self.repeat(target, |this| {
                    let delay = this.input.length()?.checked_sub(1);
                    let deadline =
                        delay.map(|delay| earliest.checked_add_unsigned(delay).ok_or(BAD_DEADLINE));
                    deadlines.push(deadline.transpose()?);
                    this.texts(2)
                })?;
            }
            code::VALKEY_TIMED_HASH => self.repeat(target, |this| {
                this.texts(2)?;
                deadlines.push(Some(this.input.time_ms()?).filter(|&deadline| deadline != -1));
                Ok(())
            })?,
            code::TIMED_HASH_LISTPACK => {
                self.input.time_ms()?;
                self.listpack(target)?;
                for text in self.texts.iter().skip(2).step_by(3) {
                    deadlines
                        .push(Some(parse_i64(text).ok_or(BAD_DEADLINE)?).filter(|&deadline| deadline != 0));
                }
            }
            _ => self.elements(code, target)?,
        }
        require(deadlines.iter().flatten().all(|&deadline| deadline >= 0), BAD_DEADLINE)?;
        let stride = if code == code::TIMED_HASH_LISTPACK { 3 } else { 2 };
        let fields = (0..self.check_groups(stride, target)?).map(|index| {
            (target.pace)(1);
            let deadline = deadlines.get(index).copied().flatten().map(|at| at.min(MAX_FIELD_DEADLINE_MS));
            Field::new(self.texts.get(index * stride), self.texts.get(index * stride + 1), deadline)
        });
        Ok(Value::hash(fields, target.settings))
    }

    /// Passes over what a module has saved apart from keys, and returns the module's name.
    pub(super) fn skip_module_data(&mut self) -> Result<String, Fault> {
        let name = module_name(self.input.length()?);
        loop {
            match self.input.length()? {
                0 => return Ok(name),
                1 | 2 => _ = self.input.length()?,
                3 => _ = self.input.array::<4>()?,
                4 => _ = self.input.array::<8>()?,
                5 => _ = self.string()?,
                _ => return Err("a module's data is damaged".into()),
            }
        }
    }
}

/// An identifier is nine letters of six bits each, above ten bits of version.
fn module_name(id: u64) -> String {
    const LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    (0..9).map(|index| char::from(LETTERS[(id >> (58 - 6 * index)) as usize & 63])).collect()
}
