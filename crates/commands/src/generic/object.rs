//! `OBJECT` and `MEMORY USAGE`, which describe a key without counting as a use of it.

use keyspace::Record;

use crate::prelude::*;

/// Redis keeps a string in its key's allocation while the two together are no longer than this.
const MAX_EMBEDDED_BYTES: usize = 41;
/// A key's share of its table: a pointer and a tag, in buckets that are about two thirds full.
const TABLE_BYTES_PER_KEY: usize = 14;
const POLICY_NOTE: &str = "Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust.";

pub(super) fn encoding(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.bulk_or_null(db.inspect(args[2]).map(|record| encoding_of(record).as_bytes()));
    Ok(())
}

fn encoding_of(record: &Record) -> &'static str {
    // All strings are kept alike, so this is the name that Redis gives one that was set whole.
    let of_string = |string: &[u8]| match parse_i64(string) {
        Ok(_) => "int",
        Err(_) if record.key().len() + string.len() <= MAX_EMBEDDED_BYTES => "embstr",
        Err(_) => "raw",
    };
    (record.as_string().map(of_string))
        .or_else(|| Some(record.as_list()?.encoding()))
        .or_else(|| Some(record.as_set()?.encoding()))
        .or_else(|| Some(record.as_zset()?.encoding()))
        .or_else(|| Some(record.as_hash()?.encoding()))
        .unwrap_or(record.kind().name())
}

/// Replies with a figure about the key, or with a null if it is missing.
fn measure(
    db: &Db,
    key: &[u8],
    out: &mut impl Reply,
    figure: impl FnOnce(&Record) -> Result<usize, String>,
) -> Outcome {
    match db.inspect(key) {
        Some(record) => out.count(figure(record)?),
        None => out.null(),
    }
    Ok(())
}

pub(super) fn freq(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    measure(db, args[2], out, |record| {
        if !db.settings().maxmemory_policy.tracks_frequency() {
            let fault = "An LFU maxmemory policy is not selected, access frequency not tracked.";
            return Err(format!("ERR {fault} {POLICY_NOTE}"));
        }
        Ok(db.frequency(record).into())
    })
}

pub(super) fn idletime(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    measure(db, args[2], out, |record| {
        if db.settings().maxmemory_policy.tracks_frequency() {
            return Err(format!(
                "ERR An LFU maxmemory policy is selected, idle time not tracked. {POLICY_NOTE}"
            ));
        }
        Ok(db.idle_seconds(record) as usize)
    })
}

pub(super) fn refcount(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    measure(db, args[2], out, |_| Ok(1))
}

/// Every value keeps count of its size, so `SAMPLES` is only checked.
pub(super) fn memory_usage(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    for option in args[3..].chunks(2) {
        match option {
            [name, count] if is(name, "samples") && parse_i64(count)? >= 0 => {}
            _ => return Err(CommandError::Syntax),
        }
    }
    measure(db, args[2], out, |record| Ok(record.memory_bytes() + TABLE_BYTES_PER_KEY))
}
