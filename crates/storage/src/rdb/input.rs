//! Reads the format's numbers and strings, and keeps the checksum of what it has read.
//!
//! Invariant: memory grows only with bytes that have arrived, never with a length that they state.

use std::io::{BufRead, ErrorKind};

use super::error::{Fault, require};
use super::{CRC, Checksum, code, lzf};

/// The keyspace stores lengths in 32 bits.
const MAX_STRING_BYTES: u64 = u32::MAX as u64 - 64;

pub(super) struct Input<R> {
    source: R,
    /// Bytes read from the source's buffer. They stay there until it is spent, to be summed in one go.
    taken: usize,
    settled_bytes: u64,
    checksum: Checksum,
    compressed: Vec<u8>,
    /// The most that what is read may expand to.
    pub(super) max_bytes: usize,
}

impl<R: BufRead> Input<R> {
    pub(super) fn new(source: R) -> Self {
        Self {
            source,
            taken: 0,
            settled_bytes: 0,
            checksum: CRC.digest(),
            compressed: Vec::new(),
            max_bytes: usize::MAX,
        }
    }

    #[inline]
    pub(super) fn require_room(&self, bytes: usize) -> Result<(), Fault> {
        if bytes > self.max_bytes { Err(Fault::TooLarge) } else { Ok(()) }
    }

    pub(super) fn offset(&self) -> u64 {
        self.settled_bytes + self.taken as u64
    }

    /// Moves the source past what has been read, and returns the checksum of all that.
    pub(super) fn settle(&mut self) -> Result<u64, Fault> {
        if self.taken > 0 {
            self.checksum.update(&self.source.fill_buf()?[..self.taken]);
            self.source.consume(self.taken);
            self.settled_bytes += std::mem::take(&mut self.taken) as u64;
        }
        Ok(self.checksum.clone().finalize())
    }

    /// Hands over the next `len` bytes, in as many pieces as the source has them.
    #[inline]
    fn take(&mut self, len: usize, mut visit: impl FnMut(&[u8])) -> Result<(), Fault> {
        // While some of the buffer is taken, asking for it does not touch the file or socket.
        if self.taken > 0
            && let Some(bytes) = self.source.fill_buf()?[self.taken..].get(..len)
        {
            visit(bytes);
            self.taken += len;
            return Ok(());
        }
        self.take_across_buffers(len, &mut visit)
    }

    #[cold]
    fn take_across_buffers(&mut self, mut len: usize, visit: &mut dyn FnMut(&[u8])) -> Result<(), Fault> {
        while len > 0 {
            self.settle()?;
            match self.source.fill_buf() {
                Ok([]) => return Err(Fault::Truncated),
                Ok(bytes) => {
                    self.taken = bytes.len().min(len);
                    visit(&bytes[..self.taken]);
                    len -= self.taken;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let (mut array, mut filled) = ([0; N], 0);
        self.take(N, |bytes| {
            array[filled..filled + bytes.len()].copy_from_slice(bytes);
            filled += bytes.len();
        })?;
        Ok(array)
    }

    #[inline]
    pub(super) fn byte(&mut self) -> Result<u8, Fault> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    pub(super) fn time_ms(&mut self) -> Result<i64, Fault> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline]
    pub(super) fn length(&mut self) -> Result<u64, Fault> {
        let tag = self.byte()?;
        self.length_from(tag)
    }

    #[inline]
    fn length_from(&mut self, tag: u8) -> Result<u64, Fault> {
        Ok(match tag {
            ..code::LENGTH_14 => tag.into(),
            code::LENGTH_14..code::LENGTH_32 => {
                u64::from(tag - code::LENGTH_14) << 8 | u64::from(self.byte()?)
            }
            code::LENGTH_32 => u32::from_be_bytes(self.array()?).into(),
            code::LENGTH_64 => u64::from_be_bytes(self.array()?),
            _ => return Err("a length has an unknown encoding".into()),
        })
    }

    pub(super) fn skip_lengths(&mut self, count: u64) -> Result<(), Fault> {
        (0..count).try_for_each(|_| self.length().map(drop))
    }

    #[inline]
    pub(super) fn append_bytes(&mut self, len: u64, out: &mut Vec<u8>) -> Result<(), Fault> {
        self.take(string_len(len)?, |bytes| out.extend_from_slice(bytes))
    }

    #[inline]
    pub(super) fn append_string(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        let integer = match self.byte()? {
            code::INTEGER_8 => i8::from_le_bytes(self.array()?).into(),
            code::INTEGER_16 => i16::from_le_bytes(self.array()?).into(),
            code::INTEGER_32 => i32::from_le_bytes(self.array()?),
            code::COMPRESSED => return self.append_compressed(out),
            tag => {
                let len = self.length_from(tag)?;
                return self.append_bytes(len, out);
            }
        };
        out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
        Ok(())
    }

    fn append_compressed(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        let (compressed_len, len) = (self.length()?, string_len(self.length()?)?);
        self.require_room(out.len() + len)?;
        let mut compressed = std::mem::take(&mut self.compressed);
        compressed.clear();
        self.append_bytes(compressed_len, &mut compressed)?;
        lzf::expand(&compressed, len, out).ok_or("a compressed string is damaged")?;
        self.compressed = compressed;
        Ok(())
    }

    /// Replaces what `buffer` holds.
    #[inline]
    pub(super) fn string<'a>(&mut self, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], Fault> {
        buffer.clear();
        self.append_string(buffer)?;
        Ok(buffer)
    }
}

#[inline]
fn string_len(len: u64) -> Result<usize, Fault> {
    require(len <= MAX_STRING_BYTES, "a string is longer than 4 GB")?;
    Ok(len as usize)
}
