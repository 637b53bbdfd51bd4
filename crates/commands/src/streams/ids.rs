//! Reads the identifiers of stream entries, and ranges of them.

use std::ops::RangeInclusive;

use keyspace::stream::StreamId;
use smallvec::SmallVec;

use crate::prelude::*;

const INVALID: &str = "ERR Invalid stream ID specified as stream command argument";
const MAX_ID_BYTES: usize = 127;

pub(super) type Ids = SmallVec<[StreamId; 8]>;

/// Like Redis, this takes whatever `strtoull` does, except for a well-formed negative number.
fn parse_part(text: &[u8]) -> Result<u64, CommandError> {
    let lenient = || {
        let text = str::from_utf8(text).ok()?.trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
        match text.strip_prefix('-') {
            Some(digits) if !digits.starts_with('+') => digits.parse().ok().map(u64::wrapping_neg),
            _ => text.parse().ok(),
        }
    };
    Ok(resp::number::parse_i64(text).map_or_else(lenient, |value| value.try_into().ok()).ok_or(INVALID)?)
}

/// The milliseconds, and the text after the dash if there is one.
fn split(arg: &[u8]) -> Result<(u64, Option<&[u8]>), CommandError> {
    match arg.iter().position(|&byte| byte == b'-') {
        _ if arg.len() > MAX_ID_BYTES => Err(INVALID.into()),
        Some(dash) => Ok((parse_part(&arg[..dash])?, Some(&arg[dash + 1..]))),
        None => Ok((parse_part(arg)?, None)),
    }
}

fn parse_with_default(arg: &[u8], default_seq: u64) -> Result<StreamId, CommandError> {
    let (ms, seq) = split(arg)?;
    Ok(StreamId { ms, seq: seq.map_or(Ok(default_seq), parse_part)? })
}

/// `ms-seq`, or `ms` for `ms-0`.
pub(super) fn parse_id(arg: &[u8]) -> Result<StreamId, CommandError> {
    parse_with_default(arg, 0)
}

pub(super) fn parse_ids(args: &[&[u8]]) -> Result<Ids, CommandError> {
    args.iter().map(|arg| parse_id(arg)).collect()
}

/// An identifier, or `-` or `+` for the lowest or the highest.
pub(super) fn parse_extended(arg: &[u8], default_seq: u64) -> Result<StreamId, CommandError> {
    match arg {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => parse_with_default(arg, default_seq),
    }
}

/// The first identifier of a range. A leading `(` leaves the stated one out.
pub(super) fn parse_start(arg: &[u8]) -> Result<StreamId, CommandError> {
    match arg.strip_prefix(b"(") {
        Some(id) => Ok(parse_id(id)?.next().ok_or("ERR invalid start ID for the interval")?),
        None => parse_extended(arg, 0),
    }
}

pub(super) fn parse_range(start: &[u8], end: &[u8]) -> Result<RangeInclusive<StreamId>, CommandError> {
    let start = parse_start(start)?;
    let end = match end.strip_prefix(b"(") {
        Some(id) => {
            parse_with_default(id, u64::MAX)?.previous().ok_or("ERR invalid end ID for the interval")?
        }
        None => parse_extended(end, u64::MAX)?,
    };
    Ok(start..=end)
}

/// The identifier that `XADD` is asked to give an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NewId {
    FromClock,
    InMillisecond(u64),
    Exact(StreamId),
}

impl NewId {
    #[inline]
    pub(super) fn parse(arg: &[u8]) -> Result<Self, CommandError> {
        match arg {
            b"*" => Ok(Self::FromClock),
            _ => match split(arg)? {
                (ms, Some(b"*")) => Ok(Self::InMillisecond(ms)),
                (ms, seq) => Ok(Self::Exact(StreamId { ms, seq: seq.map_or(Ok(0), parse_part)? })),
            },
        }
    }

    #[inline]
    pub(super) fn after(self, last: StreamId, now_ms: i64) -> Result<StreamId, CommandError> {
        let lowest = last
            .next()
            .ok_or("ERR The stream has exhausted the last possible ID, unable to add more items")?;
        match self {
            Self::FromClock => Ok(lowest.max(StreamId { ms: now_ms as u64, seq: 0 })),
            Self::InMillisecond(ms) if ms >= lowest.ms => Ok(lowest.max(StreamId { ms, seq: 0 })),
            Self::Exact(id) if id >= lowest => Ok(id),
            _ => {
                Err("ERR The ID specified in XADD is equal or smaller than the target stream top item".into())
            }
        }
    }
}
