//! The payloads of `DUMP` and `FUNCTION DUMP`.
//!
//! ```text
//! type and value, or libraries | RDB version (2) | CRC-64 (8)
//! ```
//!
//! A server refuses versions later than its own, so each payload states the earliest that can hold it.

use std::io::{self, Write};

use commands::CommandError;
use keyspace::{Db, Record, Value};

use super::code::{self, Dialect};
use super::decode::{Decoder, Target};
use super::error::Fault;
use super::input::Input;
use super::output::Output;
use super::{CRC, Version, encode};

/// What Redis 6.2 writes.
const PLAIN_VERSION: u16 = 9;
/// The first with libraries.
const LIBRARY_VERSION: u16 = 10;
/// Bytes that take about as long to sum or copy as one element takes to handle.
const BYTES_PER_STEP: usize = 64;

#[derive(Debug)]
pub enum PayloadError {
    /// The version is unknown, or the checksum is wrong.
    Seal,
    Content(Fault),
}

impl PayloadError {
    /// The reply to a client, given what to say of a fault in the content.
    pub fn reply(self, describe: impl FnOnce(Fault) -> String) -> CommandError {
        match self {
            Self::Seal => "ERR DUMP payload version or checksum are wrong".into(),
            Self::Content(Fault::TooLarge) => CommandError::TooLarge,
            Self::Content(fault) => format!("ERR {}", describe(fault)).into(),
        }
    }
}

struct Paced<'a> {
    bytes: Vec<u8>,
    pace: &'a dyn Fn(usize),
}

impl Write for Paced<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.pace)(bytes.len() / BYTES_PER_STEP);
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn seal(
    version: u16,
    pace: &dyn Fn(usize),
    body: impl FnOnce(&mut Output<Paced<'_>>) -> io::Result<()>,
) -> Vec<u8> {
    let mut out = Output::new(Paced { bytes: Vec::new(), pace });
    let written = body(&mut out).and_then(|()| out.bytes(&version.to_le_bytes())).and_then(|()| out.finish());
    written.expect("writing to memory does not fail").bytes
}

/// A decoder of the body, and the body's length.
fn unseal(payload: &[u8], max_bytes: usize) -> Result<(Decoder<&[u8]>, u64), PayloadError> {
    let (summed, checksum) = payload.split_last_chunk().ok_or(PayloadError::Seal)?;
    let (body, version) = summed.split_last_chunk().ok_or(PayloadError::Seal)?;
    let dialect = Dialect::of(u16::from_le_bytes(*version));
    // With `rdbchecksum no`, Redis writes zero.
    let dialect = dialect.filter(|_| *checksum == [0; 8] || CRC.checksum(summed).to_le_bytes() == *checksum);
    let mut input = Input::new(body);
    input.max_bytes = max_bytes;
    Ok((Decoder::new(input, dialect.ok_or(PayloadError::Seal)?), body.len() as u64))
}

/// The payload of a record's value. The work is [paced](Db::pace).
pub fn of_value(record: &Record, db: &Db) -> Vec<u8> {
    let code = encode::type_code(record);
    let version = match code {
        code::TIMED_HASH => Version::V12 as u16,
        code::STREAM_3 => Version::V11 as u16,
        _ => PLAIN_VERSION,
    };
    seal(version, &|steps| db.pace(steps), |out| {
        out.byte(code)?;
        encode::value(out, code, record)
    })
}

/// The value in a payload, built for `db`. The work is [paced](Db::pace).
pub fn to_value(payload: &[u8], db: &Db) -> Result<Value<'static>, PayloadError> {
    let (mut decoder, _) = unseal(payload, db.max_value_bytes())?;
    let mut read = || match decoder.input.byte()? {
        code::STRING => {
            decoder.string()?;
            decoder.blob.shrink_to_fit();
            Ok(Value::string(std::mem::take(&mut decoder.blob)))
        }
        code => decoder.collection(code, Target { settings: db.settings(), pace: &|steps| db.pace(steps) }),
    };
    read().map_err(PayloadError::Content)
}

/// The payload of libraries' sources.
pub fn of_libraries(sources: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    seal(LIBRARY_VERSION, &|_| {}, |out| {
        sources.into_iter().try_for_each(|source| {
            out.byte(code::LIBRARY)?;
            out.string(source.as_ref())
        })
    })
}

/// The sources of the libraries in a payload, if they take no more than `max_bytes`.
pub fn to_libraries(payload: &[u8], max_bytes: usize) -> Result<Vec<Vec<u8>>, PayloadError> {
    let (mut decoder, len) = unseal(payload, max_bytes)?;
    let mut total_bytes = 0;
    let next = || {
        (decoder.input.offset() < len).then(|| match decoder.input.byte()? {
            code::LIBRARY => {
                let source = decoder.string()?.to_vec();
                total_bytes += size_of_val(&source) + source.len();
                decoder.input.require_room(total_bytes).map(|()| source)
            }
            code::PRERELEASE_FUNCTION => Err("Pre-GA function format not supported".into()),
            _ => Err("given type is not a function".into()),
        })
    };
    std::iter::from_fn(next).collect::<Result<_, _>>().map_err(PayloadError::Content)
}
