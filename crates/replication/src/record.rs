//! A commit on its way to the stream. Shard threads encode records in parallel, and leave open whatever depends
//! on their order: whether a `SELECT` is needed, and whether a script goes as itself.

use keyspace::{Effect, Part};

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";
/// After the count of words, which is two or three.
const SCRIPT_FLUSH: &[u8] = b"\r\n$6\r\nSCRIPT\r\n$5\r\nFLUSH\r\n";
/// How the engine describes a body that `EVAL` has cached.
const SCRIPT_CACHE: &[u8] = b"*3\r\n$6\r\nSCRIPT\r\n$5\r\nCACHE\r\n";
/// How the stream does. To Redis it is a question with no effect, where `SCRIPT LOAD` would pin the body.
const CACHED_BODY: &[u8] = b"*4\r\n$6\r\nSCRIPT\r\n$6\r\nEXISTS\r\n$5\r\nCACHE\r\n";
const HEADER_BYTES: usize = 3 + size_of::<usize>();

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Effects,
    /// Effects, of which one is `SCRIPT FLUSH`.
    Flush,
    /// Nothing but a body that `EVAL` has cached.
    CachedBody,
    /// An `EVAL` or `EVALSHA` that may stand for the next record.
    Call,
}

pub(crate) struct Record<'a> {
    pub(crate) kind: Kind,
    /// The database that it expects to be selected, and the one that it leaves selected.
    pub(crate) databases: [u8; 2],
    pub(crate) bytes: &'a [u8],
}

pub(crate) fn select(database: u8, mut write: impl FnMut(&[u8])) {
    write(if database < 10 { b"*2\r\n$6\r\nSELECT\r\n$1\r\n" } else { b"*2\r\n$6\r\nSELECT\r\n$2\r\n" });
    write(itoa::Buffer::new().format(database).as_bytes());
    write(b"\r\n");
}

#[inline]
fn header(kind: Kind, [first, last]: [u8; 2], length: usize) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..3].copy_from_slice(&[kind as u8, first, last]);
    header[3..].copy_from_slice(&length.to_ne_bytes());
    header
}

fn encode_command(kind: Kind, database: u8, command: &[u8], records: &mut Vec<u8>) {
    records.extend_from_slice(&header(kind, [database; 2], command.len()));
    records.extend_from_slice(command);
}

/// A record for each part, after that of its call. Several parts, none of them empty, become a transaction.
pub(crate) fn encode_parts(parts: Vec<Part<'_>>, records: &mut Vec<u8>) {
    let database = |effect: Option<&Effect<'_>>| effect.expect("no part is empty").database;
    let ends = match &parts[..] {
        [first, .., last] => Some([first.effects.first(), last.effects.last()].map(database)),
        _ => None,
    };
    if let Some([first, _]) = ends {
        encode_command(Kind::Effects, first, MULTI, records);
    }
    for Part { call, effects } in parts {
        if let Some(call) = call {
            encode_command(Kind::Call, call.database, call.command, records);
        }
        encode_effects(&mut effects.into_iter(), ends.is_none(), records);
    }
    if let Some([_, last]) = ends {
        encode_command(Kind::Effects, last, EXEC, records);
    }
}

#[inline]
fn is_script_flush(command: &[u8]) -> bool {
    let words = command.get(2..2 + SCRIPT_FLUSH.len());
    words.is_some_and(|words| words[3] == b'6' && words.eq_ignore_ascii_case(SCRIPT_FLUSH))
}

/// Several effects become a transaction.
pub(crate) fn encode(effects: &mut dyn Iterator<Item = Effect<'_>>, records: &mut Vec<u8>) {
    encode_effects(effects, true, records);
}

#[inline]
fn encode_effects(effects: &mut dyn Iterator<Item = Effect<'_>>, is_whole: bool, records: &mut Vec<u8>) {
    let Some(first) = effects.next() else { return };
    let (start, second) = (records.len(), effects.next());
    let (mut kind, mut databases, has_several) = (Kind::Effects, [first.database; 2], second.is_some());
    records.extend_from_slice(&[0; HEADER_BYTES]);
    if has_several && is_whole {
        records.extend_from_slice(MULTI);
    }
    let mut add = |Effect { database, mut command, .. }: Effect<'_>| {
        if std::mem::replace(&mut databases[1], database) != database {
            select(database, |bytes| records.extend_from_slice(bytes));
        }
        if is_script_flush(command) {
            kind = Kind::Flush;
        } else if let Some(body) = command.strip_prefix(SCRIPT_CACHE) {
            records.extend_from_slice(CACHED_BODY);
            (command, kind) = (body, if has_several { kind } else { Kind::CachedBody });
        }
        records.extend_from_slice(command);
    };
    add(first);
    if let Some(second) = second {
        add(second);
        effects.for_each(add);
        records.extend_from_slice(if is_whole { EXEC } else { &[] });
    }
    let header = header(kind, databases, records.len() - start - HEADER_BYTES);
    records[start..][..HEADER_BYTES].copy_from_slice(&header);
}

#[inline]
pub(crate) fn decode(mut records: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        let (&[kind, first, last, length @ ..], rest) = records.split_first_chunk::<HEADER_BYTES>()?;
        let bytes;
        (bytes, records) = rest.split_at(usize::from_ne_bytes(length));
        let kind = [Kind::Effects, Kind::Flush, Kind::CachedBody, Kind::Call][usize::from(kind)];
        Some(Record { kind, databases: [first, last], bytes })
    })
}
