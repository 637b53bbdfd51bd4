//! HyperLogLog commands, on strings in Redis's layout so that values can move between the two.
//!
//! ```text
//! "HYLL" | encoding (1) | unused (3) | cached estimate (8, little-endian) | registers, dense or sparse
//! ```
//!
//! Clients can write any bytes to a string, so nothing here trusts one.

mod dense;
mod estimate;
mod sparse;

use std::borrow::Cow;

use keyspace::{StringMut, Ttl, Value};

use self::estimate::{Histogram, Observation, REGISTERS, Registers};
use self::sparse::Raised;
use crate::prelude::*;

const ENCODING_AT: usize = 4;
const ESTIMATE_AT: usize = 8;
const HEADER_BYTES: usize = 16;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
/// Set in the header's last byte while the cached estimate is out of date.
const STALE: u8 = 0x80;
/// Sparse and stale, with one run of zeros.
const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff";
/// A pass over all registers is about as much work as this many elements of a collection.
const STEPS_PER_PASS: usize = 128;

pub(crate) fn commands<R: Reply>() -> Vec<Command<R>> {
    vec![
        Command::new("pfadd", AtLeast(2), WRITE | GROWS | FAST, Keys::At(1), pfadd),
        Command::new("pfcount", AtLeast(2), READ | REPLICATES, Keys::From(1), pfcount),
        Command::new("pfmerge", AtLeast(2), WRITE | GROWS, Keys::From(1), pfmerge),
    ]
}

/// A sparse value's runs do not cover exactly the registers.
#[derive(Debug, PartialEq, Eq)]
struct Corrupt;

impl From<Corrupt> for CommandError {
    fn from(_: Corrupt) -> Self {
        "INVALIDOBJ Corrupted HLL object detected".into()
    }
}

/// A string with a valid header and, if it is dense, the right length.
#[derive(Clone, Copy)]
struct Sketch<'a> {
    header: &'a [u8; HEADER_BYTES],
    body: &'a [u8],
}

impl<'a> Sketch<'a> {
    /// A missing key is an empty sketch.
    fn parse(string: Option<&'a [u8]>) -> Result<Self, CommandError> {
        let parts = string.unwrap_or(EMPTY).split_first_chunk();
        let sketch = parts.map(|(header, body)| Self { header, body }).filter(|sketch| sketch.is_valid());
        sketch.ok_or_else(|| "WRONGTYPE Key is not a valid HyperLogLog string value.".into())
    }

    fn is_valid(self) -> bool {
        self.header.starts_with(&EMPTY[..ENCODING_AT])
            && matches!((self.header[ENCODING_AT], self.body.len()), (SPARSE, _) | (DENSE, dense::BYTES))
    }

    fn is_dense(self) -> bool {
        self.header[ENCODING_AT] == DENSE
    }

    fn cached_estimate(self) -> Option<i64> {
        let cache = self.header.last_chunk().filter(|_| self.header[HEADER_BYTES - 1] & STALE == 0);
        cache.copied().map(i64::from_le_bytes)
    }

    fn histogram(self) -> Result<Histogram, Corrupt> {
        if !self.is_dense() {
            return sparse::histogram(self.body);
        }
        let mut registers = no_registers();
        dense::merge_into(self.body, &mut registers);
        Ok(Histogram::of(&registers))
    }

    /// A whole string with this header, marked stale, and other registers.
    fn with_body(self, encoding: u8, body: &[u8]) -> Vec<u8> {
        let mut string = [self.header, body].concat();
        string[ENCODING_AT] = encoding;
        string[HEADER_BYTES - 1] |= STALE;
        string
    }
}

/// On the heap, since a script's commands run on a small stack.
fn no_registers() -> Box<Registers> {
    vec![0; REGISTERS].try_into().expect("the length is right")
}

fn max_sparse_body_bytes(db: &Db) -> usize {
    db.settings().hll_sparse_max_bytes.saturating_sub(HEADER_BYTES)
}

fn pfadd(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let max_body_bytes = max_sparse_body_bytes(db);
    let mut string = db.string_mut(args[1]);
    let sketch = Sketch::parse(string.get()?)?;
    let changed = if sketch.is_dense() {
        add_to_dense(&mut string, &args[2..])
    } else {
        let new = add_to_sparse(&string, sketch, &args[2..], max_body_bytes)?;
        let new = new.or_else(|| (!string.exists()).then(|| EMPTY.to_vec()));
        new.map(|new| string.set(&new, Ttl::Keep)).is_some()
    };
    if changed {
        db.notify(Events::STRING, "pfadd", args[1]);
    }
    out.integer(changed.into());
    Ok(())
}

/// Changes the string in place, and returns whether it did.
fn add_to_dense(string: &mut StringMut<'_>, elements: &[&[u8]]) -> bool {
    let mut changed = false;
    for element in elements {
        string.db().pace(1);
        let bytes = string.get().ok().flatten().expect("the key holds a dense sketch");
        let flags = bytes[HEADER_BYTES - 1];
        if let Some((at, group)) = dense::raised(&bytes[HEADER_BYTES..], Observation::of(element)) {
            string.write_at(HEADER_BYTES + at, &group);
            if flags & STALE == 0 {
                string.write_at(HEADER_BYTES - 1, &[flags | STALE]);
            }
            changed = true;
        }
    }
    changed
}

/// Gives the new string, if it differs. It is built aside, because corruption may show only halfway.
fn add_to_sparse(
    string: &StringMut<'_>,
    sketch: Sketch<'_>,
    elements: &[&[u8]],
    max_body_bytes: usize,
) -> Result<Option<Vec<u8>>, Corrupt> {
    let mut body = Cow::Borrowed(sketch.body);
    let mut observations = elements.iter().map(|element| Observation::of(element));
    while let Some(observation) = observations.next() {
        string.db().pace(1 + body.len() / 64);
        if sparse::raise(&mut body, observation, max_body_bytes)? == Raised::NeedsDense {
            let mut registers = no_registers();
            sparse::merge_into(&body, &mut registers)?;
            for Observation { index, rank } in std::iter::once(observation).chain(observations) {
                registers[index] = registers[index].max(rank);
                string.db().pace(1);
            }
            return Ok(Some(sketch.with_body(DENSE, &dense::encode(&registers))));
        }
    }
    Ok(matches!(body, Cow::Owned(_)).then(|| sketch.with_body(SPARSE, &body)))
}

/// Several sketches together. The dense ones and the sparse ones each merge in the form that is quicker.
#[derive(Default)]
struct Union {
    of_dense: Option<Vec<u8>>,
    of_sparse: Option<Box<Registers>>,
}

impl Union {
    fn of(db: &Db, keys: &[&[u8]]) -> Result<Self, CommandError> {
        let mut union = Self::default();
        for key in keys {
            let sketch = Sketch::parse(db.string(key)?)?;
            match (sketch.is_dense(), &mut union.of_dense) {
                (true, Some(body)) => dense::merge_packed(body, sketch.body),
                (true, None) => union.of_dense = Some(sketch.body.to_vec()),
                (false, _) => {
                    sparse::merge_into(sketch.body, union.of_sparse.get_or_insert_with(no_registers))?
                }
            }
            db.pace(STEPS_PER_PASS);
        }
        Ok(union)
    }

    fn into_registers(self) -> Box<Registers> {
        let mut registers = self.of_sparse.unwrap_or_else(no_registers);
        if let Some(body) = self.of_dense {
            dense::merge_into(&body, &mut registers);
        }
        registers
    }

    /// The encoding and the body, which is sparse if all the sketches are and it is short enough.
    fn encode(self, max_sparse_bytes: usize) -> (u8, Vec<u8>) {
        if let Some(mut body) = self.of_dense {
            if let Some(registers) = self.of_sparse {
                dense::merge_packed(&mut body, &dense::encode(&registers));
            }
            return (DENSE, body);
        }
        let registers = self.into_registers();
        let body = sparse::encode(&registers);
        if body.len() <= max_sparse_bytes { (SPARSE, body) } else { (DENSE, dense::encode(&registers)) }
    }
}

fn pfcount(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.integer(match &args[1..] {
        [key] => count_one(db, key)?,
        keys => Histogram::of(&Union::of(db, keys)?.into_registers()).estimate(),
    });
    Ok(())
}

/// Refreshing the cache is a change like any other, as in Redis. `GET` shows it, so it must be undone,
/// journaled and seen by `WATCH`.
fn count_one(db: &mut Db, key: &[u8]) -> Result<i64, CommandError> {
    let Some(string) = db.string(key)? else { return Ok(0) };
    let sketch = Sketch::parse(Some(string))?;
    if let Some(estimate) = sketch.cached_estimate() {
        return Ok(estimate);
    }
    let estimate = sketch.histogram()?.estimate();
    if !db.keeps_expired() {
        db.string_mut(key).write_at(ESTIMATE_AT, &estimate.to_le_bytes());
    }
    db.pace(STEPS_PER_PASS);
    Ok(estimate)
}

fn pfmerge(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let union = Union::of(db, &args[1..])?;
    let old = Sketch::parse(db.peek(args[1]).and_then(|record| record.as_string()))?;
    let (encoding, body) = union.encode(max_sparse_body_bytes(db).max(old.body.len()));
    let new = old.with_body(encoding, &body);
    db.store(args[1], Value::string(new), Ttl::Keep);
    db.notify(Events::STRING, "pfadd", args[1]);
    out.ok();
    Ok(())
}
