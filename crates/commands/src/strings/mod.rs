//! The string commands, and the handlers of those that read a string or edit it in place.

mod lcs;
mod numbers;
mod options;
mod writes;

use crate::parse::Expiry;
use crate::prelude::*;

pub(crate) fn commands<R: Reply>() -> Vec<Command<R>> {
    let (stores, at_1) = (WRITE | GROWS, Keys::At(1));
    vec![
        Command::new("get", Exactly(2), READ | FAST, at_1, get),
        Command::new("mget", AtLeast(2), READ | FAST, Keys::From(1), mget),
        Command::new("strlen", Exactly(2), READ | FAST, at_1, strlen),
        Command::new("getrange", Exactly(4), READ, at_1, getrange),
        Command::new("substr", Exactly(4), READ, at_1, getrange),
        Command::new("digest", Exactly(2), READ | FAST, at_1, digest),
        Command::new("lcs", AtLeast(3), READ, Keys::Pair, lcs::lcs),
        Command::new("append", Exactly(3), stores | FAST, at_1, append),
        Command::new("setrange", Exactly(4), stores | SWELLS, at_1, setrange),
        Command::new("set", AtLeast(3), stores, at_1, writes::set),
        Command::new("setnx", Exactly(3), stores | FAST, at_1, writes::setnx),
        Command::new("setex", Exactly(4), stores, at_1, |db, args, out| {
            writes::setex(db, args, out, Expiry::EX)
        }),
        Command::new("psetex", Exactly(4), stores, at_1, |db, args, out| {
            writes::setex(db, args, out, Expiry::PX)
        }),
        Command::new("getset", Exactly(3), stores | FAST, at_1, writes::getset),
        Command::new("mset", AtLeast(3), stores, Keys::Alternating, writes::mset),
        Command::new("msetnx", AtLeast(3), stores, Keys::Alternating, writes::msetnx),
        Command::new("msetex", AtLeast(4), stores, Keys::Found(writes::msetex_keys), writes::msetex),
        Command::new("getex", AtLeast(2), WRITE | FAST, at_1, writes::getex),
        Command::new("getdel", Exactly(2), WRITE | FAST, at_1, writes::getdel),
        Command::new("delex", AtLeast(2), WRITE | FAST, at_1, writes::delex),
        Command::new("incr", Exactly(2), stores | FAST, at_1, |db, args, out| {
            numbers::add(db, args[1], 1, out)
        }),
        Command::new("decr", Exactly(2), stores | FAST, at_1, |db, args, out| {
            numbers::add(db, args[1], -1, out)
        }),
        Command::new("incrby", Exactly(3), stores | FAST, at_1, numbers::incrby),
        Command::new("decrby", Exactly(3), stores | FAST, at_1, numbers::decrby),
        Command::new("incrbyfloat", Exactly(3), stores | FAST, at_1, numbers::incrbyfloat),
    ]
}

fn get(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.bulk_or_null(db.string(args[1])?);
    Ok(())
}

fn mget(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let keys = &args[1..];
    out.array(keys.len());
    for key in db.warmed(keys) {
        // One large value can be named any number of times.
        if out.is_full() {
            break;
        }
        // Unlike GET, a key of another type reads as missing, so nothing fails mid-array.
        out.bulk_or_null(db.string(key).ok().flatten());
        db.pace(1);
    }
    Ok(())
}

fn strlen(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(db.string(args[1])?.map_or(0, <[u8]>::len));
    Ok(())
}

fn getrange(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (first, last) = (parse_i64(args[2])?, parse_i64(args[3])?);
    let string = db.string(args[1])?.unwrap_or_default();
    out.bulk(&string[crate::parse::string_range(first, last, string.len())]);
    Ok(())
}

fn digest(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.bulk_or_null(db.string(args[1])?.map(options::digest).as_ref().map(String::as_bytes));
    Ok(())
}

fn append(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (key, suffix, max_len) = (args[1], args[2], db.settings().proto_max_bulk_len);
    let mut string = db.string_mut(key);
    let old_len = string.get()?.map_or(0, <[u8]>::len);
    out.count(checked_end(old_len, suffix, max_len)?);
    string.write_at(old_len, suffix);
    db.notify(Events::STRING, "append", key);
    Ok(())
}

fn setrange(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let offset = usize::try_from(parse_i64(args[2])?).map_err(|_| "ERR offset is out of range")?;
    let (key, patch, max_len) = (args[1], args[3], db.settings().proto_max_bulk_len);
    let mut string = db.string_mut(key);
    let mut len = string.get()?.map_or(0, <[u8]>::len);
    if !patch.is_empty() {
        len = len.max(checked_end(offset, patch, max_len)?);
        check_size(string.db(), len)?;
        string.write_at(offset, patch);
        db.notify(Events::STRING, "setrange", key);
    }
    out.count(len);
    Ok(())
}

fn checked_end(offset: usize, bytes: &[u8], max_len: usize) -> Result<usize, CommandError> {
    let end = offset.checked_add(bytes.len()).filter(|&end| end <= max_len);
    Ok(end.ok_or("ERR string exceeds maximum allowed size (proto-max-bulk-len)")?)
}
