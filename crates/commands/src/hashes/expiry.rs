//! The hash commands that take a `FIELDS` list, most of them for the deadlines of fields.
//!
//! Their effects use commands that Redis 7.4 has.

use keyspace::{FieldMut, Kind, Ttl};
use smallvec::{SmallVec, smallvec};

use super::options::{Access, AccessOptions, ExpireOptions, parse_names};
use crate::parse::Expiry;
use crate::prelude::*;

const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const REFUSED: i64 = 0;
const CHANGED: i64 = 1;
const REMOVED: i64 = 2;

const MAX_REPEATED_KEY_BYTES: usize = 1 << 20;

type Words<'a> = SmallVec<[&'a [u8]; 16]>;

pub(super) fn commands<R: Reply>() -> Vec<Command<R>> {
    let setter = |name, handler| Command::new(name, AtLeast(6), WRITE | FAST, Keys::At(1), handler);
    let getter =
        |name, flags, handler| Command::new(name, AtLeast(5), READ | FAST | flags, Keys::At(1), handler);
    vec![
        Command::new("hpersist", AtLeast(5), WRITE | FAST, Keys::At(1), hpersist),
        Command::new("hgetdel", AtLeast(5), WRITE | FAST, Keys::At(1), hgetdel),
        Command::new("hgetex", AtLeast(5), WRITE | FAST, Keys::At(1), hgetex),
        Command::new("hsetex", AtLeast(6), WRITE | GROWS | FAST, Keys::At(1), hsetex),
        setter("hexpire", |db, args, out| expire(db, args, out, Expiry::EX)),
        setter("hpexpire", |db, args, out| expire(db, args, out, Expiry::PX)),
        setter("hexpireat", |db, args, out| expire(db, args, out, Expiry::EXAT)),
        setter("hpexpireat", |db, args, out| expire(db, args, out, Expiry::PXAT)),
        getter("httl", RANDOM, |db, args, out| deadlines(db, args, out, db.now_ms(), 1000)),
        getter("hpttl", RANDOM, |db, args, out| deadlines(db, args, out, db.now_ms(), 1)),
        getter("hexpiretime", NONE, |db, args, out| deadlines(db, args, out, 0, 1000)),
        getter("hpexpiretime", NONE, |db, args, out| deadlines(db, args, out, 0, 1)),
    ]
}

/// A key of another type is reported ahead of a mistake in the arguments.
fn type_first<T>(db: &Db, key: &[u8], parsed: Result<T, CommandError>) -> Result<T, CommandError> {
    parsed.map_err(|error| match db.peek(key) {
        Some(record) if record.kind() != Kind::Hash => CommandError::WrongType,
        _ => error,
    })
}

fn record(db: &mut Db, head: &[&[u8]], tail: &[&[u8]]) {
    if db.records_effects() {
        db.effect(&head.iter().chain(tail).copied().collect::<Words>());
    }
}

fn record_fields(db: &mut Db, head: &[&[u8]], names: &[&[u8]]) {
    let mut count = itoa::Buffer::new();
    let mut head = Words::from_slice(head);
    head.extend([b"FIELDS", count.format(names.len()).as_bytes()]);
    record(db, &head, names);
}

pub(super) fn record_deadline(db: &mut Db, key: &[u8], deadline_ms: i64, names: &[&[u8]]) {
    record_fields(db, &[b"HPEXPIREAT", key, itoa::Buffer::new().format(deadline_ms).as_bytes()], names);
}

/// What a command does to the fields that it names.
#[derive(Clone, Copy)]
enum Change {
    Persist,
    ExpireAt(i64),
    Remove,
}

impl Change {
    fn until(db: &Db, deadline_ms: i64) -> Self {
        if db.has_passed(deadline_ms) { Self::Remove } else { Self::ExpireAt(deadline_ms) }
    }

    /// Returns the field's code in the replies of `HEXPIRE` and `HPERSIST`.
    fn apply(self, field: FieldMut<'_, '_>) -> i64 {
        match (self, field.get().map(|field| field.deadline)) {
            (_, None) => return NO_FIELD,
            (Self::Persist, Some(None)) => return NO_DEADLINE,
            (Self::Persist, _) => field.set_deadline(None),
            (Self::ExpireAt(deadline_ms), _) => field.set_deadline(Some(deadline_ms)),
            (Self::Remove, _) => {
                field.remove();
                return REMOVED;
            }
        }
        CHANGED
    }

    /// Sends the events and records the effect, once it has been applied to `names`.
    fn announce(self, db: &mut Db, key: &[u8], names: &[&[u8]], is_gone: bool) {
        match self {
            _ if names.is_empty() => {}
            Self::Persist => {
                db.notify(Events::HASH, "hpersist", key);
                record_fields(db, &[b"HPERSIST", key], names);
            }
            Self::ExpireAt(deadline_ms) => {
                db.notify(Events::HASH, "hexpire", key);
                record_deadline(db, key, deadline_ms, names);
            }
            Self::Remove => {
                notify_removal(db, key, (Events::HASH, "hdel"), is_gone);
                record(db, &[b"HDEL", key], names);
            }
        }
    }

    /// Replies with an array. `visit` writes each field's entry, and says whether it applied the change.
    fn to_each<R: Reply>(
        self,
        db: &mut Db,
        (key, names): (&[u8], &[&[u8]]),
        out: &mut R,
        visit: impl Fn(FieldMut<'_, '_>, &mut R) -> bool,
    ) -> Outcome {
        let mut hash = db.hash_mut(key, names)?;
        out.array(names.len());
        let changed: Words = names.iter().copied().filter(|name| visit(hash.field(name), out)).collect();
        let is_gone = !hash.exists();
        self.announce(db, key, &changed, is_gone);
        Ok(())
    }

    fn reply_with_codes(
        self,
        db: &mut Db,
        fields: (&[u8], &[&[u8]]),
        out: &mut impl Reply,
        allows: impl Fn(Option<i64>) -> bool,
    ) -> Outcome {
        self.to_each(db, fields, out, |field, out| {
            let is_refused = field.get().is_some_and(|field| !allows(field.deadline));
            let code = if is_refused { REFUSED } else { self.apply(field) };
            out.integer(code);
            code >= CHANGED
        })
    }

    fn reply_with_values(self, db: &mut Db, fields: (&[u8], &[&[u8]]), out: &mut impl Reply) -> Outcome {
        self.to_each(db, fields, out, |field, out| {
            out.bulk_or_null(field.get().map(|field| field.value).as_deref());
            self.apply(field) >= CHANGED
        })
    }
}

fn expire(db: &mut Db, args: &[&[u8]], out: &mut impl Reply, expiry: Expiry) -> Outcome {
    let ExpireOptions { deadline_ms, condition, names } =
        type_first(db, args[1], ExpireOptions::parse(args, expiry, db.now_ms()))?;
    Change::until(db, deadline_ms)
        .reply_with_codes(db, (args[1], names), out, |old| condition.allows(old, deadline_ms))
}

fn hpersist(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let names = type_first(db, args[1], parse_names(args))?;
    Change::Persist.reply_with_codes(db, (args[1], names), out, |_| true)
}

fn hgetdel(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let names = type_first(db, args[1], parse_names(args))?;
    Change::Remove.reply_with_values(db, (args[1], names), out)
}

fn hgetex(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let options = type_first(db, args[1], AccessOptions::parse(args, Access::Get, db.now_ms()))?;
    let change = match options.ttl {
        Ttl::Keep => return super::write_values(db, args[1], options.fields, out),
        Ttl::Clear => Change::Persist,
        Ttl::Until(deadline_ms) => Change::until(db, deadline_ms),
    };
    change.reply_with_values(db, (args[1], options.fields), out)
}

fn hsetex(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let AccessOptions { ttl, must_exist, fields } = AccessOptions::parse(args, Access::Set, db.now_ms())?;
    let (key, (pairs, _)) = (args[1], fields.as_chunks());
    let names: Words = pairs.iter().map(|&[name, _]| name).collect();
    let change = if let Ttl::Until(deadline_ms) = ttl { Some(Change::until(db, deadline_ms)) } else { None };
    let mut hash = db.hash_mut(key, &names)?;
    if must_exist.is_some_and(|must_exist| names.iter().any(|name| hash.field(name).exists() != must_exist)) {
        out.integer(0);
        return Ok(());
    }
    hash.set_all(pairs, ttl);
    let mut kept: SmallVec<[(&[u8], i64); 4]> = smallvec![];
    for &name in &names {
        match change {
            Some(Change::Remove) => _ = hash.field(name).remove(),
            None if ttl == Ttl::Keep => {
                kept.extend(hash.field(name).get().and_then(|field| Some((name, field.deadline?))))
            }
            _ => {}
        }
    }
    let is_gone = !hash.exists();
    db.notify(Events::HASH, "hset", key);
    // Each deadline that is kept repeats the key. Where that is too much, the command is its own effect.
    if kept.len().saturating_sub(1) * key.len() <= MAX_REPEATED_KEY_BYTES {
        record(db, &[b"HSET", key], fields);
        kept.into_iter().for_each(|(name, deadline_ms)| record_deadline(db, key, deadline_ms, &[name]));
    }
    if let Some(change) = change {
        change.announce(db, key, &names, is_gone);
    }
    out.integer(1);
    Ok(())
}

/// Gives each deadline in units since `origin_ms`, rounded up.
fn deadlines(db: &Db, args: &[&[u8]], out: &mut impl Reply, origin_ms: i64, unit_ms: u64) -> Outcome {
    let (hash, names) = (db.hash(args[1])?, parse_names(args)?);
    out.array(names.len());
    for name in names {
        let amount =
            |deadline_ms: i64| (deadline_ms.max(origin_ms).abs_diff(origin_ms)).div_ceil(unit_ms) as i64;
        let field = hash.and_then(|hash| hash.field(name));
        out.integer(field.map_or(NO_FIELD, |field| field.deadline.map_or(NO_DEADLINE, amount)));
        db.pace(1);
    }
    Ok(())
}
