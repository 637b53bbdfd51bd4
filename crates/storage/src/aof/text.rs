//! Reads the commands of an append-only file: arrays of bulk strings, with `#` annotations between them.

use std::io::{BufRead, Read};

use resp::Args;
use resp::strict::length_line;

use super::{Problem, at};

const MAX_LINE_BYTES: u64 = 1024;

/// Commands that have been read and not yet run.
#[derive(Default)]
pub(super) struct Batch {
    bytes: Vec<u8>,
    /// Where each argument starts and ends in `bytes`.
    spans: Vec<(usize, usize)>,
    /// Each command's offset in the file, and its part of `spans`.
    commands: Vec<(u64, usize, usize)>,
}

impl Batch {
    pub(super) fn commands(&self) -> impl DoubleEndedIterator<Item = (u64, Args<'_>)> {
        self.commands.iter().map(|&(offset, first, end)| {
            (offset, self.spans[first..end].iter().map(|&(start, end)| &self.bytes[start..end]).collect())
        })
    }

    pub(super) fn last(&self) -> Args<'_> {
        self.commands().next_back().unwrap_or_default().1
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
        self.commands.clear();
    }
}

pub(super) struct CommandReader<R> {
    pub(super) source: R,
    /// Where the last whole command or annotation ends.
    pub(super) offset: u64,
}

impl<R: BufRead> CommandReader<R> {
    /// Adds a command to the batch, unless the file ends first.
    pub(super) fn read(&mut self, batch: &mut Batch) -> Result<bool, Problem> {
        while self.source.fill_buf()?.first() == Some(&b'#') {
            let Some(line) = self.line(self.offset, &mut batch.bytes)? else { return Ok(false) };
            self.offset += line.len() as u64;
        }
        let (mut offset, first) = (self.offset, batch.spans.len());
        let Some(count) = self.length(b'*', &mut offset, &mut batch.bytes)? else { return Ok(false) };
        if count == 0 {
            return Err(at(self.offset, "a command has no name"));
        }
        for _ in 0..count {
            let Some(len) = self.length(b'$', &mut offset, &mut batch.bytes)? else { return Ok(false) };
            let start = batch.bytes.len();
            if (&mut self.source).take(len + 2).read_to_end(&mut batch.bytes)? as u64 != len + 2 {
                return Ok(false);
            }
            if !batch.bytes.ends_with(b"\r\n") {
                return Err(at(offset, "an argument is not as long as it says"));
            }
            batch.spans.push((start, batch.bytes.len() - 2));
            offset += len + 2;
        }
        batch.commands.push((std::mem::replace(&mut self.offset, offset), first, batch.spans.len()));
        Ok(true)
    }

    fn line<'a>(&mut self, offset: u64, buffer: &'a mut Vec<u8>) -> Result<Option<&'a [u8]>, Problem> {
        let start = buffer.len();
        let len = (&mut self.source).take(MAX_LINE_BYTES).read_until(b'\n', buffer)?;
        match &buffer[start..] {
            line @ [.., b'\n'] => Ok(Some(line)),
            _ if len as u64 == MAX_LINE_BYTES => Err(at(offset, "a line is too long")),
            _ => Ok(None),
        }
    }

    fn length(&mut self, marker: u8, offset: &mut u64, buffer: &mut Vec<u8>) -> Result<Option<u64>, Problem> {
        if self.source.fill_buf()?.first().is_some_and(|&first| first != marker) {
            return Err(at(*offset, "this is neither RDB data nor a command"));
        }
        let Some(line) = self.line(*offset, buffer)? else { return Ok(None) };
        let (length, _) =
            length_line(line, marker).ok().flatten().ok_or_else(|| at(*offset, "a length is damaged"))?;
        *offset += line.len() as u64;
        Ok(Some(length as u64))
    }
}
