//! String commands.

use crate::prelude::*;

pub(crate) fn commands<R: Reply>() -> Vec<Command<R>> {
    vec![
        Command::new("get", Exactly(2), READ | FAST, Keys::At(1), get),
        Command::new("mget", AtLeast(2), READ | FAST, Keys::From(1), mget),
        Command::new("incrby", Exactly(3), WRITE | GROWS | FAST, Keys::At(1), incrby),
    ]
}

fn get(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.bulk_or_null(db.string(args[1])?);
    Ok(())
}

fn mget(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let keys = &args[1..];
    out.array(keys.len());
    for key in keys {
        // Unlike GET, a key of another type reads as missing, so nothing fails mid-array.
        out.bulk_or_null(db.string(key).ok().flatten());
        db.pace(1);
    }
    Ok(())
}

fn incrby(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let step = parse_i64(args[2])?;
    let mut string = db.string_mut(args[1]);
    let new = string.get()?.map_or(Ok(0), parse_i64)?.checked_add(step).ok_or(CommandError::Overflow)?;
    string.set_integer(new, keyspace::Ttl::Keep);
    db.notify(Events::STRING, "incrby", args[1]);
    out.integer(new);
    Ok(())
}
