//! Hash commands, apart from those that take a `FIELDS` list.

mod expiry;
mod options;

use fastrand::Rng;
use keyspace::{Element, Field, HashRef, Kind, Ttl};
use smallvec::SmallVec;

use crate::decimal::Decimal;
use crate::prelude::*;
use crate::sample::{Population, Sample};
use crate::scan::{self, ScanOptions};

pub(crate) fn commands<R: Reply>() -> Vec<Command<R>> {
    let mut commands: Vec<Command<R>> = vec![
        Command::new("hset", AtLeast(4), WRITE | GROWS | FAST, Keys::At(1), hset)
            .naming(Elements::Alternating),
        Command::new("hmset", AtLeast(4), WRITE | GROWS | FAST, Keys::At(1), hmset)
            .naming(Elements::Alternating),
        Command::new("hsetnx", Exactly(4), WRITE | GROWS | FAST, Keys::At(1), hsetnx).naming(Elements::At(2)),
        Command::new("hincrby", Exactly(4), WRITE | GROWS | FAST, Keys::At(1), hincrby)
            .naming(Elements::At(2)),
        Command::new("hincrbyfloat", Exactly(4), WRITE | GROWS | FAST, Keys::At(1), hincrbyfloat)
            .naming(Elements::At(2)),
        Command::new("hdel", AtLeast(3), WRITE | FAST, Keys::At(1), hdel).naming(Elements::From(2)),
        Command::new("hget", Exactly(3), READ | FAST, Keys::At(1), hget).naming(Elements::At(2)),
        Command::new("hmget", AtLeast(3), READ | FAST, Keys::At(1), hmget).naming(Elements::From(2)),
        Command::new("hexists", Exactly(3), READ | FAST, Keys::At(1), hexists).naming(Elements::At(2)),
        Command::new("hstrlen", Exactly(3), READ | FAST, Keys::At(1), hstrlen).naming(Elements::At(2)),
        Command::new("hlen", Exactly(2), READ | FAST, Keys::At(1), hlen),
        Command::new("hgetall", Exactly(2), READ | UNORDERED, Keys::At(1), hgetall),
        Command::new("hkeys", Exactly(2), READ | UNORDERED, Keys::At(1), hkeys),
        Command::new("hvals", Exactly(2), READ | UNORDERED, Keys::At(1), hvals),
        Command::new("hrandfield", AtLeast(2), READ | RANDOM, Keys::At(1), hrandfield),
        Command::new("hscan", AtLeast(3), READ | RANDOM, Keys::At(1), hscan),
    ];
    commands.extend(expiry::commands());
    commands
}

/// Returns how many fields are new.
#[inline]
fn set_pairs(db: &mut Db, args: &[&[u8]]) -> Result<usize, CommandError> {
    let (pairs, []) = args[2..].as_chunks() else { return Err(CommandError::arity_of(args)) };
    let added = db.hash_mut(args[1], pairs.iter().map(|[name, _]| name))?.set_all(pairs, Ttl::Clear);
    db.notify(Events::HASH, "hset", args[1]);
    Ok(added)
}

fn hset(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(set_pairs(db, args)?);
    Ok(())
}

fn hmset(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    set_pairs(db, args)?;
    out.ok();
    Ok(())
}

fn hsetnx(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let mut hash = db.hash_mut(args[1], [&args[2]])?;
    let field = hash.field(args[2]);
    let is_new = !field.exists() && field.set(args[3], Ttl::Clear);
    if is_new {
        db.notify(Events::HASH, "hset", args[1]);
    }
    out.integer(is_new.into());
    Ok(())
}

fn hincrby(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let step = parse_i64(args[3])?;
    let mut hash = db.hash_mut(args[1], [&args[2]])?;
    let field = hash.field(args[2]);
    let old = field.get().map_or(Some(0), |old| resp::number::parse_i64(&old.value));
    let new =
        old.ok_or("ERR hash value is not an integer")?.checked_add(step).ok_or(CommandError::Overflow)?;
    field.set(itoa::Buffer::new().format(new).as_bytes(), Ttl::Keep);
    db.notify(Events::HASH, "hincrby", args[1]);
    out.integer(new);
    Ok(())
}

fn hincrbyfloat(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (key, name, step) = (args[1], args[2], Decimal::parse(args[3]).ok_or(CommandError::NotFloat)?);
    if !step.is_finite() {
        return Err("ERR value is NaN or Infinity".into());
    }
    let mut hash = db.hash_mut(key, [&name])?;
    let field = hash.field(name);
    let deadline = field.get().and_then(|old| old.deadline);
    let old = field.get().map_or(Some(Decimal::ZERO), |old| Decimal::parse(&old.value));
    let new = old.ok_or("ERR hash value is not a float")?.add(step);
    let new = new.ok_or("ERR increment would produce NaN or Infinity")?;
    field.set(&new, deadline.into());
    db.notify(Events::HASH, "hincrbyfloat", key);
    db.effect(&[b"HSET", key, name, &new]);
    if let Some(deadline_ms) = deadline {
        expiry::record_deadline(db, key, deadline_ms, &[name]);
    }
    out.bulk(&new);
    Ok(())
}

fn hdel(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let mut hash = db.hash_mut(args[1], &args[2..])?;
    let removed = args[2..].iter().filter(|name| hash.field(name).remove()).count();
    let is_gone = !hash.exists();
    if removed > 0 {
        notify_removal(db, args[1], (Events::HASH, "hdel"), is_gone);
    }
    out.count(removed);
    Ok(())
}

/// The value of the field that follows the key.
#[inline]
fn named_value<'a>(db: &'a Db, args: &[&[u8]]) -> Result<Option<Element<'a>>, CommandError> {
    Ok(db.hash(args[1])?.and_then(|hash| hash.get(args[2])))
}

fn hget(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.bulk_or_null(named_value(db, args)?.as_deref());
    Ok(())
}

fn hexists(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.integer(named_value(db, args)?.is_some().into());
    Ok(())
}

fn hstrlen(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(named_value(db, args)?.map_or(0, |value| value.len()));
    Ok(())
}

fn hmget(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    write_values(db, args[1], &args[2..], out)
}

#[inline]
fn write_values(db: &Db, key: &[u8], names: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let hash = db.hash(key)?;
    out.array(names.len());
    for name in names {
        out.bulk_or_null(hash.and_then(|hash| hash.get(name)).as_deref());
        db.pace(1);
    }
    Ok(())
}

fn hlen(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(db.hash(args[1])?.map_or(0, HashRef::len));
    Ok(())
}

#[inline]
fn write_fields<R: Reply>(
    db: &Db,
    key: &[u8],
    out: &mut R,
    start: impl FnOnce(&mut R, usize),
    write: impl Fn(&mut R, &Field<'_>),
) -> Outcome {
    let hash = db.hash(key)?;
    start(out, hash.map_or(0, HashRef::len));
    if let Some(hash) = hash {
        hash.visit(|field| {
            write(out, field);
            db.pace(1);
        });
    }
    Ok(())
}

fn hgetall<R: Reply>(db: &mut Db, args: &[&[u8]], out: &mut R) -> Outcome {
    write_fields(db, args[1], out, R::map, |out, field| {
        out.bulk(field.name);
        out.bulk(&field.value);
    })
}

fn hkeys<R: Reply>(db: &mut Db, args: &[&[u8]], out: &mut R) -> Outcome {
    write_fields(db, args[1], out, R::array, |out, field| out.bulk(field.name))
}

fn hvals<R: Reply>(db: &mut Db, args: &[&[u8]], out: &mut R) -> Outcome {
    write_fields(db, args[1], out, R::array, |out, field| out.bulk(&field.value))
}

/// A hash with its length, which is slow to find while it has expired fields.
struct Fields<'a>(HashRef<'a>, usize);

impl<'a> Population for Fields<'a> {
    type Element = Field<'a>;

    fn len(&self) -> usize {
        self.1
    }

    fn elements(&self) -> impl Iterator<Item = Field<'a>> {
        self.0.iter()
    }

    fn random(&self, rng: &mut Rng) -> Field<'a> {
        self.0.random(rng).expect("a population is not empty")
    }

    fn is_packed(&self) -> bool {
        self.0.is_packed()
    }

    fn name(field: &Self::Element) -> &[u8] {
        field.name
    }

    fn write_value(field: &Self::Element, out: &mut impl Reply) {
        out.bulk(&field.value);
    }
}

fn hrandfield(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let sample = Sample::parse(args, Some("withvalues"))?;
    let fields = db.hash(args[1])?.map(|hash| Fields(hash, hash.len()));
    sample.reply(db, fields.filter(|fields| fields.len() > 0), out);
    Ok(())
}

fn hscan(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let cursor = scan::parse_cursor(args[2])?;
    let (mut page, mut next_cursor) = (SmallVec::<[Element<'_>; 64]>::new(), 0);
    if let Some(hash) = db.hash(args[1])? {
        let options = ScanOptions::parse(&args[3..], Some(Kind::Hash))?;
        next_cursor = hash.scan(cursor, options.count, |field| {
            db.pace(1);
            if options.accepts(db, field.name) {
                page.push(Element::Stored(field.name));
                page.extend(options.with_values.then_some(field.value));
            }
        });
    }
    scan::start_page(out, next_cursor, page.len());
    for text in page {
        out.bulk(&text);
        db.pace(1);
    }
    Ok(())
}
