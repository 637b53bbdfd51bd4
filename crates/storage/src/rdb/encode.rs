//! Writes one value, element by element.

use std::io::{self, Write};

use keyspace::{HashRef, Kind, Record};

use super::output::Output;
use super::{code, stream};

pub(super) fn type_code(record: &Record) -> u8 {
    match record.kind() {
        Kind::String => code::STRING,
        Kind::List => code::LIST,
        Kind::Set => code::SET,
        Kind::Zset => code::ZSET,
        Kind::Hash if record.has_field_deadlines() => code::TIMED_HASH,
        Kind::Hash => code::HASH,
        Kind::Stream => code::STREAM_3,
    }
}

/// `code` is the record's [`type_code`].
#[inline]
pub(super) fn value(out: &mut Output<impl Write>, code: u8, record: &Record) -> io::Result<()> {
    if let Some(text) = record.as_string() {
        out.string(text)
    } else if let Some(hash) = record.as_hash() {
        fields(out, hash, code == code::TIMED_HASH)
    } else if let Some(list) = record.as_list() {
        out.count(list.len())?;
        list.iter().try_for_each(|element| out.string(&element))
    } else if let Some(set) = record.as_set() {
        out.count(set.len())?;
        set.iter().try_for_each(|member| out.string(&member))
    } else if let Some(zset) = record.as_zset() {
        out.count(zset.len())?;
        zset.iter().try_for_each(|(member, score)| {
            out.string(member)?;
            out.bytes(&score.to_le_bytes())
        })
    } else {
        stream::write(out, record.as_stream().expect("no other type is left"))
    }
}

fn fields(out: &mut Output<impl Write>, hash: HashRef<'_>, is_timed: bool) -> io::Result<()> {
    let earliest = is_timed.then(|| hash.iter().filter_map(|field| field.deadline).min()).flatten();
    earliest.map_or(Ok(()), |earliest| out.time_ms(earliest))?;
    out.count(hash.len())?;
    hash.iter().try_for_each(|field| {
        if let Some(earliest) = earliest {
            out.length(field.deadline.map_or(0, |deadline| deadline.abs_diff(earliest) + 1))?;
        }
        out.string(field.name)?;
        out.string(&field.value)
    })
}
