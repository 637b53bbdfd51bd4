//! The commands that go through, empty or swap whole databases. They hold every slice.

use keyspace::{DATABASES, Record};
use smallvec::SmallVec;

use crate::parse::parse_database;
use crate::prelude::*;
use crate::scan::{ScanOptions, name_matches, parse_cursor, start_page};

fn reply_each(db: &Db, keys: &[&[u8]], out: &mut impl Reply) {
    for key in keys {
        out.bulk(key);
        db.pace(1);
    }
}

pub(super) fn keys(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let keys: Vec<_> = db.records().map(Record::key).filter(|key| name_matches(db, args[1], key)).collect();
    out.array(keys.len());
    reply_each(db, &keys, out);
    Ok(())
}

pub(super) fn scan(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (cursor, options) = (parse_cursor(args[1])?, ScanOptions::parse(&args[2..], None)?);
    let mut keys = SmallVec::<[&[u8]; 32]>::new();
    let next_cursor = db.scan(cursor, options.count, |record| {
        if options.type_name.is_none_or(|name| is(name, record.kind().name()))
            && options.accepts(db, record.key())
        {
            keys.push(record.key());
        }
    });
    start_page(out, next_cursor, keys.len());
    reply_each(db, &keys, out);
    Ok(())
}

pub(super) fn randomkey(db: &mut Db, _: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.bulk_or_null(db.random_key());
    Ok(())
}

pub(super) fn dbsize(db: &mut Db, _: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(db.key_count());
    Ok(())
}

/// `SYNC` and `ASYNC` are alike: the keys are gone at once, and freed in the background.
fn flush(
    db: &mut Db,
    args: &[&[u8]],
    out: &mut impl Reply,
    databases: impl IntoIterator<Item = u8>,
) -> Outcome {
    match args[1..] {
        [] => {}
        [mode] if is(mode, "sync") || is(mode, "async") => {}
        _ => return Err(CommandError::Syntax),
    }
    databases.into_iter().for_each(|database| db.flush(database));
    out.ok();
    Ok(())
}

pub(super) fn flushdb(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    flush(db, args, out, [db.database()])
}

pub(super) fn flushall(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    flush(db, args, out, 0..DATABASES as u8)
}

pub(super) fn swapdb(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    for (arg, error) in [(args[1], "ERR invalid first DB index"), (args[2], "ERR invalid second DB index")] {
        parse_i64(arg).ok().and_then(|index| i32::try_from(index).ok()).ok_or(error)?;
    }
    db.swap_databases(parse_database(args[1])?, parse_database(args[2])?);
    out.ok();
    Ok(())
}
