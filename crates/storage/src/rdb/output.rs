//! Writes the format's numbers and strings through a small buffer, and keeps their checksum.

use std::io::{self, Write};

use resp::number::parse_i64;

use super::{CRC, Checksum, code};

const BUFFER_BYTES: usize = 64 * 1024;

pub(super) struct Output<W> {
    sink: W,
    buffer: Vec<u8>,
    checksum: Checksum,
}

impl<W: Write> Output<W> {
    pub(super) fn new(sink: W) -> Self {
        Self { sink, buffer: Vec::new(), checksum: CRC.digest() }
    }

    #[inline]
    pub(super) fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.buffer.len() + bytes.len() > BUFFER_BYTES {
            return self.overflow(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    #[cold]
    fn overflow(&mut self, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(BUFFER_BYTES) {
            self.drain()?;
            self.buffer.extend_from_slice(piece);
        }
        Ok(())
    }

    /// Hands what is buffered to the sink.
    fn drain(&mut self) -> io::Result<()> {
        self.checksum.update(&self.buffer);
        self.sink.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    #[inline]
    pub(super) fn byte(&mut self, byte: u8) -> io::Result<()> {
        self.bytes(&[byte])
    }

    #[inline]
    pub(super) fn time_ms(&mut self, time_ms: i64) -> io::Result<()> {
        self.bytes(&time_ms.to_le_bytes())
    }

    #[inline]
    fn tagged<const N: usize>(&mut self, tag: u8, bytes: [u8; N]) -> io::Result<()> {
        self.byte(tag)?;
        self.bytes(&bytes)
    }

    #[inline]
    pub(super) fn length(&mut self, length: u64) -> io::Result<()> {
        match length {
            ..0x40 => self.byte(length as u8),
            0x40..0x4000 => self.tagged(code::LENGTH_14 + (length >> 8) as u8, [length as u8]),
            0x4000..=0xffff_ffff => self.tagged(code::LENGTH_32, (length as u32).to_be_bytes()),
            _ => self.tagged(code::LENGTH_64, length.to_be_bytes()),
        }
    }

    #[inline]
    pub(super) fn count(&mut self, count: usize) -> io::Result<()> {
        self.length(count as u64)
    }

    #[inline]
    pub(super) fn string(&mut self, text: &[u8]) -> io::Result<()> {
        match parse_i64(text) {
            Some(number @ -0x80..0x80) => self.tagged(code::INTEGER_8, [number as u8]),
            Some(number @ -0x8000..0x8000) => self.tagged(code::INTEGER_16, (number as i16).to_le_bytes()),
            Some(number @ -0x8000_0000..0x8000_0000) => {
                self.tagged(code::INTEGER_32, (number as i32).to_le_bytes())
            }
            _ => {
                self.count(text.len())?;
                self.bytes(text)
            }
        }
    }

    /// Appends the checksum of all that was written.
    pub(super) fn finish(mut self) -> io::Result<W> {
        self.drain()?;
        self.sink.write_all(&self.checksum.finalize().to_le_bytes())?;
        self.sink.flush()?;
        Ok(self.sink)
    }
}
