//! The bytes of a journal's segments. All numbers are little-endian, and all checksums CRC-32C.
//!
//! ```text
//! segment: "MOONJRNL" | version (2) | flags (2) | offset of its first record (8) | checksum (4) | records
//! record:  length (5) | checksum of the length (3) | checksum of the commands (4) | commands, in RESP
//! ```
//!
//! A record's commands start in database 0. A file is only as long as what was written to it.

use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;

use crc32c::crc32c;
use keyspace::Effect;

use crate::files::{Cursor, File};

pub(crate) const VERSION: u16 = 1;
pub(crate) const HEADER_BYTES: u64 = 24;
const MAGIC: &[u8; 8] = b"MOONJRNL";
const FRAME_BYTES: usize = 12;
const LENGTH_BITS: u32 = 40;
/// A loss of power leaves each of these either written or not.
const SECTOR_BYTES: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) start: u64,
    /// It does not follow from the files before it, and so counts only once a snapshot has reached it.
    pub(crate) needs_snapshot: bool,
}

impl Header {
    pub(crate) fn encode(self) -> Vec<u8> {
        let flags = u16::from(self.needs_snapshot);
        let mut bytes =
            [&MAGIC[..], &VERSION.to_le_bytes(), &flags.to_le_bytes(), &self.start.to_le_bytes()].concat();
        bytes.extend(crc32c(&bytes).to_le_bytes());
        bytes
    }
}

/// The first eight bytes of a record of this length.
#[inline]
fn checked_length(length: u64) -> u64 {
    length | u64::from(!crc32c(&length.to_le_bytes())) << LENGTH_BITS
}

#[inline]
pub(crate) fn encode_record(effects: &mut dyn Iterator<Item = Effect<'_>>, out: &mut Vec<u8>) {
    let (start, mut database) = (out.len(), 0);
    out.extend_from_slice(&[0; FRAME_BYTES]);
    for effect in effects {
        if std::mem::replace(&mut database, effect.database) != effect.database {
            _ = write!(out, "*2\r\n$6\r\nSELECT\r\n${}\r\n{database}\r\n", 1 + u8::from(database > 9));
        }
        out.extend_from_slice(effect.command);
    }
    let (frame, commands) = out[start..].split_at_mut(FRAME_BYTES);
    frame[..8].copy_from_slice(&checked_length(commands.len() as u64).to_le_bytes());
    frame[8..].copy_from_slice(&crc32c(commands).to_le_bytes());
    if commands.is_empty() {
        out.truncate(start);
    }
}

/// Why a segment cannot be read on from [`SegmentReader::position`].
#[derive(Debug)]
pub(crate) enum Flaw {
    /// What is left is the start of a write that was cut short.
    Torn,
    Damaged(String),
    Unreadable(io::Error),
}

impl From<io::Error> for Flaw {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

pub(crate) struct SegmentReader {
    file: Arc<dyn File>,
    input: BufReader<Cursor>,
    pub(crate) size: u64,
    /// Where the next record begins in the file.
    pub(crate) position: u64,
    commands: Vec<u8>,
}

impl SegmentReader {
    pub(crate) fn new(file: Arc<dyn File>) -> io::Result<Self> {
        let input = BufReader::with_capacity(0, Cursor::new(file.clone(), 0));
        Ok(Self { size: file.size()?, file, input, position: 0, commands: Vec::new() })
    }

    /// Prepares to read records from here on.
    pub(crate) fn skip_to(&mut self, position: u64) {
        let capacity = self.size.min(256 << 10) as usize;
        self.input = BufReader::with_capacity(capacity, Cursor::new(self.file.clone(), position));
        self.position = position;
    }

    pub(crate) fn header(&mut self) -> Result<Header, Flaw> {
        let bytes: [u8; HEADER_BYTES as usize] = self.fixed()?;
        let version = u16::from_le_bytes([bytes[8], bytes[9]]);
        if !bytes.starts_with(MAGIC) {
            return Err(self.flaw(HEADER_BYTES, "this is not a journal"));
        }
        let start = u64::from_le_bytes(*bytes[12..].first_chunk().expect("it has eight more"));
        let header = Header { start, needs_snapshot: bytes[10] == 1 };
        if crc32c(&bytes[..20]).to_le_bytes() != bytes[20..] {
            return Err(self.flaw(HEADER_BYTES, "the header's checksum is wrong"));
        }
        if version != VERSION {
            let problem = format!("its format is version {version}, and this moonshard reads {VERSION}");
            return Err(io::Error::other(problem).into());
        }
        self.position += HEADER_BYTES;
        Ok(header)
    }

    /// The commands of the next record, if there is one.
    pub(crate) fn record(&mut self) -> Result<Option<&[u8]>, Flaw> {
        if self.position >= self.size {
            return Ok(None);
        }
        let frame: [u8; FRAME_BYTES] = self.fixed()?;
        let stated = u64::from_le_bytes(*frame.first_chunk().expect("it has eight"));
        let length = stated & ((1 << LENGTH_BITS) - 1);
        if checked_length(length) != stated {
            return Err(self.flaw(FRAME_BYTES as u64, "a record's length is wrong"));
        }
        let bytes = FRAME_BYTES as u64 + length;
        if bytes > self.size - self.position {
            return Err(Flaw::Torn);
        }
        self.commands.resize(length as usize, 0);
        self.input.read_exact(&mut self.commands)?;
        if crc32c(&self.commands).to_le_bytes() != frame[8..] {
            return Err(self.flaw(bytes, "a record's checksum is wrong"));
        }
        self.position += bytes;
        Ok(Some(&self.commands))
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Flaw> {
        if N as u64 > self.size - self.position {
            return Err(Flaw::Torn);
        }
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Judges the next `bytes`, which are wrong. After a loss of power a file's size may cover sectors that
    /// were never written, so they are torn if there are only zeros from their last sector to the file's end.
    fn flaw(&self, bytes: u64, problem: &str) -> Flaw {
        let last_sector = (self.position + bytes - 1) / SECTOR_BYTES * SECTOR_BYTES;
        let rest = BufReader::new(Cursor::new(self.file.clone(), last_sector.max(self.position)));
        match rest.bytes().find(|byte| !matches!(byte, Ok(0))) {
            None => Flaw::Torn,
            Some(Ok(_)) => Flaw::Damaged(problem.into()),
            Some(Err(error)) => error.into(),
        }
    }
}
