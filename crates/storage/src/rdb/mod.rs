//! Redis's snapshot format, RDB, and the payloads of `DUMP`, which hold one value in the same form.
//!
//! ```text
//! "REDIS0011" | aux fields | libraries | (select database | deadline? | type | key | value)* | end | CRC-64
//! ```
//!
//! The [`Writer`] uses the plainest encoding of each type, which can be streamed and which every server
//! loads. The [`Reader`] knows all that Redis up to 8.8 and Valkey up to 9.1 write for our types.

mod code;
pub mod commands;
mod decode;
mod encode;
mod error;
mod input;
mod listpack;
mod lzf;
mod output;
pub mod payload;
mod reader;
mod stream;
mod texts;
mod writer;
mod ziplist;

use crc::{CRC_64_REDIS, Crc, Table};
pub use error::{Error, Fault};
pub use reader::{Item, Key, MODULE_FIELD, Reader};
pub use writer::{Version, Writer};

static CRC: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

type Checksum = crc::Digest<'static, u64, Table<16>>;

/// Whether data that starts with these bytes is meant to be an RDB file.
pub fn has_signature(start: &[u8]) -> bool {
    start.starts_with(b"REDIS") || start.starts_with(b"VALKEY")
}
