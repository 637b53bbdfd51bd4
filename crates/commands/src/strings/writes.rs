//! The commands that replace or remove whole strings.

use keyspace::{StringMut, Ttl};

use super::options::{Comparison, Form, Options, parse_ttl};
use crate::generic::{expire_at, remove_deadline};
use crate::parse::Expiry;
use crate::prelude::*;

/// Stores `value` in the key that `string` has opened, and announces it. The effect is a plain `SET`
/// with no condition and an absolute deadline.
#[inline]
fn store(mut string: StringMut<'_>, value: &[u8], ttl: Ttl) {
    let key = string.key();
    if matches!(ttl, Ttl::Until(deadline_ms) if string.db().has_passed(deadline_ms)) {
        if string.delete() {
            announce_deletion(string.into_db(), key);
        }
        return;
    }
    string.set(value, ttl);
    let db = string.into_db();
    db.notify(Events::STRING, "set", key);
    match ttl {
        Ttl::Clear => db.effect(&[b"SET", key, value]),
        Ttl::Keep => db.effect(&[b"SET", key, value, b"KEEPTTL"]),
        Ttl::Until(deadline_ms) => {
            db.notify(Events::GENERIC, "expire", key);
            if db.records_effects() {
                db.effect(&[b"SET", key, value, b"PXAT", itoa::Buffer::new().format(deadline_ms).as_bytes()]);
            }
        }
    }
}

pub(super) fn set(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let options = Options::parse(&args[3..], Form::Set)?;
    let ttl = options.ttl(db, args[0])?.unwrap_or(Ttl::Clear);
    let string = db.string_mut(args[1]);
    let mut is_allowed = options.must_exist.is_none_or(|must_exist| must_exist == string.exists());
    if is_allowed && let Some((comparison, operand)) = options.comparison {
        is_allowed = comparison.holds(string.get()?, operand)?;
    }
    match (options.returns_old, is_allowed) {
        (true, _) => out.bulk_or_null(string.get()?),
        (false, true) => out.ok(),
        (false, false) => out.null(),
    }
    if is_allowed {
        store(string, args[2], ttl);
    }
    Ok(())
}

pub(super) fn setnx(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let string = db.string_mut(args[1]);
    let is_new = !string.exists();
    if is_new {
        store(string, args[2], Ttl::Clear);
    }
    out.integer(is_new.into());
    Ok(())
}

pub(super) fn setex(db: &mut Db, args: &[&[u8]], out: &mut impl Reply, expiry: Expiry) -> Outcome {
    let ttl = parse_ttl(db, args[0], expiry, args[2])?;
    store(db.string_mut(args[1]), args[3], ttl);
    out.ok();
    Ok(())
}

pub(super) fn getset(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let string = db.string_mut(args[1]);
    out.bulk_or_null(string.get()?);
    store(string, args[2], Ttl::Clear);
    Ok(())
}

type Pairs<'a> = &'a [[&'a [u8]; 2]];

fn all_pairs<'a>(args: &'a [&'a [u8]]) -> Result<Pairs<'a>, CommandError> {
    let (pairs, []) = args[1..].as_chunks() else { return Err(CommandError::arity_of(args)) };
    Ok(pairs)
}

/// Whether every key exists, or none does.
fn all_agree(db: &Db, pairs: Pairs<'_>, must_exist: bool) -> bool {
    pairs.iter().inspect(|_| db.pace(1)).all(|[key, _]| db.peek(key).is_some() == must_exist)
}

/// Leaves the command as its own effect, which is shorter than a `SET` for each pair.
fn set_pairs(db: &mut Db, pairs: Pairs<'_>) {
    for [key, value] in pairs {
        db.string_mut(key).set(value, Ttl::Clear);
        db.notify(Events::STRING, "set", key);
        db.pace(1);
    }
}

pub(super) fn mset(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    set_pairs(db, all_pairs(args)?);
    out.ok();
    Ok(())
}

pub(super) fn msetnx(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let pairs = all_pairs(args)?;
    let are_new = all_agree(db, pairs, false);
    if are_new {
        set_pairs(db, pairs);
    }
    out.integer(are_new.into());
    Ok(())
}

fn counted_pairs<'a>(args: &'a [&'a [u8]]) -> Result<Pairs<'a>, CommandError> {
    let count = parse_i64(args[1]).ok().filter(|count| (1..=i32::MAX.into()).contains(count));
    let count = count.ok_or("ERR invalid numkeys value")? as usize;
    Ok(args[2..].as_chunks().0.get(..count).ok_or("ERR wrong number of key-value pairs")?)
}

pub(super) fn msetex_keys(args: &[&[u8]], visit: &mut dyn FnMut(usize)) {
    (1..=counted_pairs(args).map_or(0, <[_]>::len)).for_each(|pair| visit(2 * pair));
}

pub(super) fn msetex(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let pairs = counted_pairs(args)?;
    let options = Options::parse(&args[2 + 2 * pairs.len()..], Form::Msetex)?;
    let ttl = options.ttl(db, args[0])?.unwrap_or(Ttl::Clear);
    let is_allowed = options.must_exist.is_none_or(|must_exist| all_agree(db, pairs, must_exist));
    if is_allowed {
        for [key, value] in pairs {
            store(db.string_mut(key), value, ttl);
            db.pace(1);
        }
    }
    out.integer(is_allowed.into());
    Ok(())
}

pub(super) fn getex(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (key, options) = (args[1], Options::parse(&args[2..], Form::Getex)?);
    let string = db.string(key)?;
    let ttl = if string.is_some() { options.ttl(db, args[0])? } else { None };
    out.bulk_or_null(string);
    match ttl {
        Some(Ttl::Until(deadline_ms)) => _ = expire_at(db, key, deadline_ms, |_| true),
        Some(Ttl::Clear) => _ = remove_deadline(db, key),
        Some(Ttl::Keep) | None => {}
    }
    Ok(())
}

pub(super) fn getdel(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let mut string = db.string_mut(args[1]);
    out.bulk_or_null(string.get()?);
    if string.delete() {
        announce_deletion(db, args[1]);
    }
    Ok(())
}

pub(super) fn delex(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let mut string = db.string_mut(args[1]);
    let is_allowed = match args[2..] {
        [] => true,
        [_, _] if !string.exists() => false,
        [name, operand] => {
            let old =
                string.get().map_err(|_| "ERR Key should be of string type if conditions are specified")?;
            let comparison = Comparison::from_keyword(name);
            comparison.ok_or("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")?.holds(old, operand)?
        }
        _ => return Err(CommandError::arity_of(args)),
    };
    let is_deleted = is_allowed && string.delete();
    if is_deleted {
        announce_deletion(db, args[1]);
    }
    out.integer(is_deleted.into());
    Ok(())
}
