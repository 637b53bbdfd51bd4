//! Arithmetic on strings that hold a number.

use keyspace::Ttl;

use crate::decimal::Decimal;
use crate::prelude::*;

#[inline]
pub(super) fn add(db: &mut Db, key: &[u8], step: i64, out: &mut impl Reply) -> Outcome {
    let mut string = db.string_mut(key);
    let Some(new) = string.get()?.map_or(Ok(0), parse_i64)?.checked_add(step) else {
        return Err(CommandError::Overflow);
    };
    string.set_integer(new, Ttl::Keep);
    db.notify(Events::STRING, "incrby", key);
    out.integer(new);
    Ok(())
}

pub(super) fn incrby(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    add(db, args[1], parse_i64(args[2])?, out)
}

pub(super) fn decrby(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    add(db, args[1], parse_i64(args[2])?.checked_neg().ok_or("ERR decrement would overflow")?, out)
}

pub(super) fn incrbyfloat(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let key = args[1];
    let mut string = db.string_mut(key);
    let old = string.get()?.map_or(Some(Decimal::ZERO), Decimal::parse);
    let (old, step) = old.zip(Decimal::parse(args[2])).ok_or(CommandError::NotFloat)?;
    let new = old.add(step).ok_or("ERR increment would produce NaN or Infinity")?;
    string.set(&new, Ttl::Keep);
    db.notify(Events::STRING, "incrbyfloat", key);
    // A replica may round differently.
    db.effect(&[b"SET", key, &new, b"KEEPTTL"]);
    out.bulk(&new);
    Ok(())
}
