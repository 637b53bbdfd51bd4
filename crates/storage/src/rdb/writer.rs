//! Writes an RDB file as a stream: nothing is revisited, and little is buffered.

use std::io::{self, Write};

use keyspace::Record;

use super::output::Output;
use super::{CRC, code, encode};

/// The versions that we write. The later is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// Loaded by Redis from 7.2 on, and by Valkey.
    #[default]
    V11 = 11,
    /// Adds deadlines of hash fields. Loaded by Redis from 7.4 on, and not by Valkey.
    V12 = 12,
}

impl Version {
    /// The earliest version that can hold all of `records`.
    pub fn needed_for<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        if records.into_iter().any(Record::has_field_deadlines) { Self::V12 } else { Self::V11 }
    }

    pub(crate) fn header(self) -> String {
        format!("REDIS{:04}", self as u8)
    }

    /// The bits in which the checksums of two files differ, if only their versions do. The CRC is linear,
    /// so this needs only how many bytes it covers.
    pub(crate) fn checksum_difference(self, other: Self, bytes: u64) -> u64 {
        const ZEROS: &[u8] = &[0; 1 << 14];
        let start: Vec<u8> = self.header().bytes().zip(other.header().bytes()).map(|(a, b)| a ^ b).collect();
        let (mut checksum, rest) = (CRC.digest(), bytes as usize - start.len());
        checksum.update(&start);
        (0..rest)
            .step_by(ZEROS.len())
            .for_each(|done| checksum.update(&ZEROS[..ZEROS.len().min(rest - done)]));
        checksum.finalize()
    }
}

/// Hands the sink pieces of up to 64 KB, so the sink needs no buffer. After an error the output is useless.
pub struct Writer<W> {
    out: Output<W>,
    version: Version,
    database: Option<u8>,
}

impl<W: Write> Writer<W> {
    pub fn new(sink: W, version: Version) -> io::Result<Self> {
        let mut out = Output::new(sink);
        out.bytes(version.header().as_bytes())?;
        Ok(Self { out, version, database: None })
    }

    /// Lets the records of a later version through. The caller must then mend the header and the checksum.
    #[inline]
    pub(crate) fn allow(&mut self, version: Version) {
        self.version = version;
    }

    /// A named value about the file. Servers pass over names that they do not know.
    pub fn aux(&mut self, name: &str, value: &[u8]) -> io::Result<()> {
        self.named(name.as_bytes(), value)
    }

    /// The source of a loaded script. Redis 7 and later pass over it, as does Valkey.
    pub fn script(&mut self, source: &[u8]) -> io::Result<()> {
        self.named(code::SCRIPT_FIELD, source)
    }

    fn named(&mut self, name: &[u8], value: &[u8]) -> io::Result<()> {
        self.out.byte(code::AUX)?;
        self.out.string(name)?;
        self.out.string(value)
    }

    /// The source of a library of functions.
    pub fn library(&mut self, source: &[u8]) -> io::Result<()> {
        self.out.byte(code::LIBRARY)?;
        self.out.string(source)
    }

    /// Databases may come in any order. Fails if the record [needs](Version::needed_for) a later version.
    #[inline]
    pub fn record(&mut self, database: u8, record: &Record) -> io::Result<()> {
        let code = encode::type_code(record);
        if code == code::TIMED_HASH && self.version < Version::V12 {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a hash field's deadline needs RDB 12"));
        }
        if self.database.replace(database) != Some(database) {
            self.out.byte(code::SELECT)?;
            self.out.length(database.into())?;
        }
        if let Some(deadline_ms) = record.deadline() {
            self.out.byte(code::DEADLINE_MS)?;
            self.out.time_ms(deadline_ms)?;
        }
        self.out.byte(code)?;
        self.out.string(record.key())?;
        encode::value(&mut self.out, code, record)
    }

    /// Ends the file with its checksum, and flushes the sink.
    pub fn finish(mut self) -> io::Result<W> {
        self.out.byte(code::END)?;
        self.out.finish()
    }
}
