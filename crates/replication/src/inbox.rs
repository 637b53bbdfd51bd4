//! Splits a primary's stream into commands, and finds where a transaction is whole.

use std::io;
use std::ops::Range;

use keyspace::{DATABASES, Placing};
use resp::Args;
use resp::number::parse_i64;
use resp::strict::{self, BadLength};

const READ_BYTES: usize = 256 << 10;
const KEPT_BYTES: usize = 4 << 20;
/// Twice what a client may put into one transaction, since effects can be longer than their commands.
const MAX_TRANSACTION_BYTES: usize = 2 << 30;

struct Entry {
    /// In `Inbox::args`. Empty for what concerns only the stream.
    args: Range<u32>,
    /// In `Inbox::bytes`.
    end: u32,
    placing: Placing,
}

#[derive(Default)]
pub(crate) struct Inbox {
    bytes: Vec<u8>,
    args: Vec<Range<u32>>,
    entries: Vec<Entry>,
    /// How many entries precede the first unfinished transaction.
    whole: usize,
    /// Where parsing resumes, where the unfinished command's arguments start, and how many it lacks.
    parsed: usize,
    first_arg: usize,
    missing_args: usize,
    database: u8,
    is_in_transaction: bool,
    /// Whether some entry is a `GETACK`, and whether one runs a script.
    pub(crate) wants_ack: bool,
    pub(crate) has_script: bool,
}

fn malformed(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the primary's stream has {problem}"))
}

#[inline]
fn length_line(bytes: &[u8], mark: u8) -> io::Result<Option<(usize, usize)>> {
    strict::length_line(bytes, mark).map_err(|fault| match fault {
        BadLength::Mark => malformed("something other than commands"),
        BadLength::Number => malformed("an invalid length"),
    })
}

impl Inbox {
    pub(crate) fn new(database: u8) -> Self {
        Self { database, ..Self::default() }
    }

    /// The buffer, to be appended to, and by how much at most.
    pub(crate) fn room(&mut self) -> (&mut Vec<u8>, u64) {
        self.bytes.reserve(READ_BYTES);
        (&mut self.bytes, KEPT_BYTES as u64 / 4)
    }

    /// Returns whether there is something to apply.
    pub(crate) fn split(&mut self) -> io::Result<bool> {
        if self.bytes.len() > MAX_TRANSACTION_BYTES {
            return Err(malformed("a transaction of over 2 GB"));
        }
        while self.split_command()? {
            self.enter_command()?;
        }
        Ok(self.whole > 0)
    }

    #[inline]
    fn split_command(&mut self) -> io::Result<bool> {
        if self.missing_args == 0 {
            let Some((count, line)) = length_line(&self.bytes[self.parsed..], b'*')? else {
                return Ok(false);
            };
            (self.parsed, self.first_arg, self.missing_args) = (self.parsed + line, self.args.len(), count);
        }
        while self.missing_args > 0 {
            let Some((length, line)) = length_line(&self.bytes[self.parsed..], b'$')? else {
                return Ok(false);
            };
            let start = self.parsed + line;
            match self.bytes.get(start + length..start + length + 2) {
                None => return Ok(false),
                Some(b"\r\n") => {}
                Some(_) => return Err(malformed("an argument of the wrong length")),
            }
            self.args.push(start as u32..(start + length) as u32);
            (self.parsed, self.missing_args) = (start + length + 2, self.missing_args - 1);
        }
        Ok(true)
    }

    #[inline]
    fn arg(&self, span: &Range<u32>) -> &[u8] {
        &self.bytes[span.start as usize..span.end as usize]
    }

    #[inline]
    fn enter_command(&mut self) -> io::Result<()> {
        let word =
            |index: usize| self.args.get(self.first_arg + index).map_or(&[][..], |span| self.arg(span));
        let name = word(0);
        let is = |known: &[u8]| name.eq_ignore_ascii_case(known);
        let mut args = self.first_arg as u32..self.first_arg as u32;
        if is(b"multi") || is(b"exec") {
            self.is_in_transaction = is(b"multi");
        } else if is(b"select") {
            let database = parse_i64(word(1)).filter(|database| (0..DATABASES as i64).contains(database));
            self.database = database.ok_or_else(|| malformed("a database that moonshard lacks"))? as u8;
        } else if is(b"replconf") {
            self.wants_ack = true;
        } else if !is(b"ping") {
            self.has_script |= is(b"eval") || is(b"evalsha");
            args.end = self.args.len() as u32;
        }
        let placing = Placing { database: self.database, ends_transaction: !self.is_in_transaction };
        self.entries.push(Entry { args, end: self.parsed as u32, placing });
        if placing.ends_transaction {
            self.whole = self.entries.len();
        }
        Ok(())
    }

    /// As [`keyspace::Batch::command`].
    #[inline]
    pub(crate) fn command<'a>(&'a self, index: usize, args: &mut Args<'a>) -> Option<Placing> {
        let entry = self.entries[..self.whole].get(index)?;
        args.clear();
        args.extend(
            self.args[entry.args.start as usize..entry.args.end as usize].iter().map(|span| self.arg(span)),
        );
        if matches!(args[..], [b"SCRIPT", b"EXISTS", b"CACHE", _]) {
            args.remove(1);
        } else if !args.is_empty() && !storage::aof::adapt(args) {
            args.clear();
        }
        Some(entry.placing)
    }

    fn bytes_before(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |last| self.entries[last].end as usize)
    }

    /// The bytes of one or more commands, and the database that they leave selected.
    pub(crate) fn raw(&self, commands: Range<usize>) -> (&[u8], u8) {
        let bytes = &self.bytes[self.bytes_before(commands.start)..self.bytes_before(commands.end)];
        (bytes, self.entries[commands.end - 1].placing.database)
    }

    /// Forgets the whole transactions, and splits what is left again. That is no more than one read.
    pub(crate) fn discard_whole(&mut self) {
        self.database = self.raw(0..self.whole).1;
        self.bytes.drain(..self.bytes_before(self.whole));
        self.args.clear();
        self.entries.clear();
        self.bytes.shrink_to(KEPT_BYTES);
        self.args.shrink_to(KEPT_BYTES / 16);
        self.entries.shrink_to(KEPT_BYTES / 32);
        (self.whole, self.parsed, self.missing_args) = (0, 0, 0);
        (self.is_in_transaction, self.has_script) = (false, false);
    }
}

#[cfg(test)]
mod tests {
    use resp::{Reply, RespWriter};

    use super::*;

    fn encode(lines: &[&str]) -> Vec<u8> {
        let mut out = RespWriter::default();
        for line in lines {
            out.array(line.split(' ').count());
            line.split(' ').for_each(|word| out.text(word));
        }
        out.as_bytes().into()
    }

    /// Each batch's commands with their databases, and all the bytes that were passed on.
    fn read(stream: &[u8], piece_bytes: usize) -> io::Result<(Vec<Vec<String>>, Vec<u8>)> {
        let (mut inbox, mut batches, mut relayed) = (Inbox::new(3), Vec::new(), Vec::new());
        for piece in stream.chunks(piece_bytes) {
            inbox.room().0.extend_from_slice(piece);
            if inbox.split()? {
                let describe = |index| {
                    let mut args = Args::new();
                    let database = inbox.command(index, &mut args)?.database;
                    (!args.is_empty()).then(|| format!("{database} {}", args.join(&b' ').escape_ascii()))
                };
                batches.push((0..inbox.whole).filter_map(describe).collect());
                relayed.extend_from_slice(inbox.raw(0..inbox.whole).0);
                inbox.discard_whole();
            }
        }
        Ok((batches, relayed))
    }

    #[test]
    fn a_transaction_comes_whole_wherever_the_bytes_are_cut() {
        let long = format!("SET c {}", "x".repeat(120));
        let stream = encode(&["DEL a", "PING", "MULTI", "INCR a", "SELECT 11", "INCR b", "EXEC", &long]);
        for piece_bytes in 1..=stream.len() {
            let (batches, relayed) = read(&stream, piece_bytes).unwrap();
            assert_eq!(batches.concat(), ["3 DEL a", "3 INCR a", "11 INCR b", &format!("11 {long}")]);
            assert!(
                batches.iter().all(|batch| batch.iter().filter(|line| line.contains("INCR")).count() != 1)
            );
            assert_eq!(relayed, stream);
        }
    }

    #[test]
    fn anything_but_commands_is_an_error() {
        let streams: [&[u8]; 6] = [
            b"+OK\r\n",
            b"*-1\r\n",
            b"*1\r\n$1\r\nab\r\n",
            b"*1\r\n$99999999999\r\n",
            &[b'*'; 30],
            &encode(&["SELECT 16"]),
        ];
        assert!(streams.iter().all(|stream| read(stream, 5).is_err()));
    }
}
