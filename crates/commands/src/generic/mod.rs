//! The commands for keys of any type, and the handlers of those that test, remove or move keys.

mod databases;
mod expiry;
mod object;
mod sort;

pub(crate) use expiry::{expire_at, remove_deadline};
use keyspace::{Record, Ttl};

use crate::parse::{Expiry, parse_database};
use crate::prelude::*;

const SAME_KEY: &str = "ERR source and destination objects are the same";

pub(crate) fn commands<R: Reply>() -> Vec<Command<R>> {
    let expire = |name, handler| Command::new(name, AtLeast(3), WRITE | FAST, Keys::At(1), handler);
    let ttl =
        |name, flags, handler| Command::new(name, Exactly(2), READ | FAST | flags, Keys::At(1), handler);
    let whole =
        |name, arity, flags, handler| Command::new(name, arity, flags | ALL_SLICES, Keys::None, handler);
    let object = |name, handler| Command::new(name, Exactly(3), READ | RANDOM, Keys::At(2), handler);
    let sort = |name, flags, keys, handler| {
        Command::new(name, AtLeast(2), flags | DANGEROUS | ALL_SLICES, keys, handler)
    };
    vec![
        Command::new("del", AtLeast(2), WRITE, Keys::From(1), del),
        Command::new("unlink", AtLeast(2), WRITE | FAST, Keys::From(1), del),
        Command::new("exists", AtLeast(2), READ | FAST, Keys::From(1), exists),
        Command::new("touch", AtLeast(2), READ | FAST, Keys::From(1), touch),
        Command::new("type", Exactly(2), READ | FAST, Keys::At(1), type_of),
        Command::new("rename", Exactly(3), WRITE | SWELLS, Keys::Pair, rename),
        Command::new("renamenx", Exactly(3), WRITE | SWELLS | FAST, Keys::Pair, renamenx),
        Command::new("copy", AtLeast(3), WRITE | GROWS | SWELLS, Keys::Pair, copy),
        Command::new("move", Exactly(3), WRITE | FAST, Keys::At(1), move_key),
        expire("expire", |db, args, out| expiry::expire(db, args, out, Expiry::EX)),
        expire("pexpire", |db, args, out| expiry::expire(db, args, out, Expiry::PX)),
        expire("expireat", |db, args, out| expiry::expire(db, args, out, Expiry::EXAT)),
        expire("pexpireat", |db, args, out| expiry::expire(db, args, out, Expiry::PXAT)),
        ttl("ttl", RANDOM, |db, args, out| expiry::ttl(db, args, out, Expiry::EX)),
        ttl("pttl", RANDOM, |db, args, out| expiry::ttl(db, args, out, Expiry::PX)),
        ttl("expiretime", NONE, |db, args, out| expiry::ttl(db, args, out, Expiry::EXAT)),
        ttl("pexpiretime", NONE, |db, args, out| expiry::ttl(db, args, out, Expiry::PXAT)),
        Command::new("persist", Exactly(2), WRITE | FAST, Keys::At(1), expiry::persist),
        whole("keys", Exactly(2), READ | UNORDERED | DANGEROUS, databases::keys),
        whole("scan", AtLeast(2), READ | RANDOM, databases::scan),
        whole("randomkey", Exactly(1), READ | RANDOM, databases::randomkey),
        whole("dbsize", Exactly(1), READ | FAST, databases::dbsize),
        whole("flushdb", AtLeast(1), WRITE | DANGEROUS, databases::flushdb),
        whole("flushall", AtLeast(1), WRITE | DANGEROUS, databases::flushall),
        whole("swapdb", Exactly(3), WRITE | FAST | DANGEROUS, databases::swapdb),
        sort("sort", WRITE | GROWS | SWELLS, Keys::Found(sort::sort_keys), |db, args, out| {
            sort::sort(db, args, out, true)
        }),
        sort("sort_ro", READ, Keys::At(1), |db, args, out| sort::sort(db, args, out, false)),
        object("object|encoding", object::encoding)
            .help("<key>", "Name the form in which the value is kept."),
        object("object|freq", object::freq)
            .help("<key>", "Give the key's logarithmic use counter. Needs an LFU policy."),
        object("object|idletime", object::idletime)
            .help("<key>", "Give the seconds since the key was last used."),
        object("object|refcount", object::refcount).help("<key>", "Give 1 for any key that exists."),
    ]
}

/// The server commands that need nothing but a `Db`.
pub(crate) fn server_commands<R: Reply>() -> Vec<Command<R>> {
    vec![
        Command::new("time", Exactly(1), FAST | RANDOM, Keys::None, expiry::time),
        Command::new("memory|usage", AtLeast(3), READ, Keys::At(2), object::memory_usage)
            .help("<key> [SAMPLES <count>]", "Give the bytes that the key and its value take."),
    ]
}

/// Also `UNLINK`: whatever is slow to free is always freed in the background.
fn del(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let mut deleted = 0;
    for key in &args[1..] {
        if db.delete(key) {
            db.notify(Events::GENERIC, "del", key);
            deleted += 1;
        }
        db.pace(1);
    }
    out.count(deleted);
    Ok(())
}

fn count_found(
    db: &Db,
    keys: &[&[u8]],
    look_up: impl for<'a> Fn(&'a Db, &[u8]) -> Option<&'a Record>,
) -> usize {
    keys.iter().inspect(|_| db.pace(1)).filter_map(|key| look_up(db, key)).count()
}

fn exists(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(count_found(db, &args[1..], Db::inspect));
    Ok(())
}

fn touch(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(count_found(db, &args[1..], Db::read));
    Ok(())
}

fn type_of(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.status(db.inspect(args[1]).map_or("none", |record| record.kind().name()).as_bytes());
    Ok(())
}

/// Where a value is renamed, copied or moved to.
struct Destination<'a> {
    database: u8,
    key: &'a [u8],
    replaces: bool,
    event: &'static str,
}

/// Gives the destination the source's value and deadline, and returns whether it could. The source is
/// deleted if there is a `departure` event for it.
fn transfer(db: &mut Db, source: &[u8], departure: Option<&'static str>, to: Destination<'_>) -> bool {
    let Some(record) = db.peek(source) else { return false };
    let (value, ttl) = (record.to_value(), Ttl::from(record.deadline()));
    let is_stored = db.within(to.database, |db| {
        let is_free = to.replaces || db.peek(to.key).is_none();
        if is_free {
            // What was there goes first, so that the key is announced as new.
            db.delete(to.key);
            db.store(to.key, value, ttl);
        }
        is_free
    });
    if is_stored {
        if let Some(event) = departure {
            db.delete(source);
            db.notify(Events::GENERIC, event, source);
        }
        db.within(to.database, |db| db.notify(Events::GENERIC, to.event, to.key));
    }
    is_stored
}

fn rename_key(db: &mut Db, source: &[u8], key: &[u8], replaces: bool) -> Result<bool, CommandError> {
    db.peek(source).ok_or(CommandError::NoSuchKey)?;
    let to = Destination { database: db.database(), key, replaces, event: "rename_to" };
    Ok(source != key && transfer(db, source, Some("rename_from"), to))
}

fn rename(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    rename_key(db, args[1], args[2], true)?;
    out.ok();
    Ok(())
}

fn renamenx(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.integer(rename_key(db, args[1], args[2], false)?.into());
    Ok(())
}

fn copy(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let mut to = Destination { database: db.database(), key: args[2], replaces: false, event: "copy_to" };
    let mut options = args[3..].iter();
    while let Some(name) = options.next() {
        match name {
            _ if is(name, "replace") => to.replaces = true,
            _ if is(name, "db") => to.database = parse_database(options.next().ok_or(CommandError::Syntax)?)?,
            _ => return Err(CommandError::Syntax),
        }
    }
    if (to.database, to.key) == (db.database(), args[1]) {
        return Err(SAME_KEY.into());
    }
    out.integer(transfer(db, args[1], None, to).into());
    Ok(())
}

fn move_key(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let to =
        Destination { database: parse_database(args[2])?, key: args[1], replaces: false, event: "move_to" };
    if to.database == db.database() {
        return Err(SAME_KEY.into());
    }
    out.integer(transfer(db, args[1], Some("move_from"), to).into());
    Ok(())
}
