//! Reads what Redis and Valkey keep on disk: an append-only folder, a single append-only file, or an RDB file.
//!
//! Each file is RDB data, commands, or the one and then the other. A transaction is yielded whole or not at
//! all. Only the last file may end in the middle of something, as a crash leaves it.

mod adapt;
mod manifest;
mod text;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

pub use adapt::adapt;
use commands::parse::{is, parse_database};
use keyspace::Settings;
use resp::Args;

use self::text::{Batch, CommandReader};
use crate::rdb;

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Rdb(#[from] rdb::Error),
    #[error("at offset {offset}: {cause}")]
    At { offset: u64, cause: String },
    #[error("{0}")]
    Layout(String),
}

/// Receives the contents in order. An error is the cause, to which the file and offset are added.
pub trait Visitor {
    fn item(&mut self, item: rdb::Item<'_>) -> Result<(), String>;

    /// The command has been [adapted](adapt). It is never `SELECT`, `MULTI` or `EXEC`.
    fn command(&mut self, database: u8, args: &[&[u8]]) -> Result<(), String>;

    /// Told after each of those how many of [`Source::total_bytes`] have been read.
    fn progress(&mut self, _read_bytes: u64) {}
}

/// Files that are open, so that a server that rewrites them meanwhile does not take them away.
pub struct Source {
    /// With the size that each had when it was opened.
    files: Vec<(PathBuf, File, u64)>,
}

impl Source {
    /// `path` is a file, a manifest, a folder with a manifest, or a folder with such an `appendonlydir`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = |path: PathBuf| match File::open(&path).and_then(|file| Ok((file.metadata()?.len(), file)))
        {
            Ok((len, file)) => Ok((path, file, len)),
            Err(error) => Err(Error { path, problem: error.into() }),
        };
        Ok(Self { files: manifest::files(path)?.into_iter().map(open).collect::<Result<_, _>>()? })
    }

    pub fn total_bytes(&self) -> u64 {
        self.files.iter().map(|(_, _, len)| len).sum()
    }

    /// Returns how many bytes of an unfinished command or transaction it has left out at the end.
    pub fn read(self, settings: Settings, visitor: &mut impl Visitor) -> Result<u64, Error> {
        let (mut before, total) = (0, self.total_bytes());
        for (path, file, len) in self.files {
            let source = BufReader::with_capacity(BUFFER_BYTES, file.take(len));
            let outcome = read_file(source, settings, &mut Placed { visitor, before }).and_then(|offset| {
                before += len;
                let is_sound = offset == len || before == total;
                if is_sound { Ok(len - offset) } else { Err(at(offset, "the file ends too early")) }
            });
            if let dropped @ 1.. = outcome.map_err(|problem| Error { path, problem })? {
                return Ok(dropped);
            }
        }
        Ok(0)
    }
}

fn at(offset: u64, cause: impl Into<String>) -> Problem {
    Problem::At { offset, cause: cause.into() }
}

/// A visitor, and how many bytes precede the file that it is being shown.
struct Placed<'a, V> {
    visitor: &'a mut V,
    before: u64,
}

/// Returns where the last whole item, command or transaction ends.
fn read_file(
    mut source: impl BufRead,
    settings: Settings,
    to: &mut Placed<'_, impl Visitor>,
) -> Result<u64, Problem> {
    let mut end = 0;
    if rdb::has_signature(source.fill_buf()?) {
        let mut reader = rdb::Reader::new(&mut source, settings)?;
        while let Some(item) = reader.next_item()? {
            to.visitor.item(item).map_err(|cause| at(end, cause))?;
            end = reader.offset();
            to.visitor.progress(to.before + end);
        }
        end = reader.offset();
    }
    let (mut reader, mut batch) = (CommandReader { source, offset: end }, Batch::default());
    let (mut database, mut in_transaction) = (0, false);
    while reader.read(&mut batch)? {
        match batch.last()[..] {
            [name] if is(name, "multi") => in_transaction = true,
            [name] if is(name, "exec") => in_transaction = false,
            _ => {}
        }
        if in_transaction {
            continue;
        }
        for (offset, args) in batch.commands() {
            run(args, &mut database, to.visitor).map_err(|cause| at(offset, cause))?;
        }
        batch.clear();
        end = reader.offset;
        to.visitor.progress(to.before + end);
    }
    // Annotations may follow the last command.
    Ok(if in_transaction { end } else { reader.offset })
}

fn run(mut args: Args<'_>, database: &mut u8, visitor: &mut impl Visitor) -> Result<(), String> {
    if !adapt(&mut args) {
        return Ok(());
    }
    match args[..] {
        [name] if is(name, "multi") || is(name, "exec") => {}
        [name, index] if is(name, "select") => {
            *database = parse_database(index).map_err(|error| error.into_text())?
        }
        _ => visitor.command(*database, &args)?,
    }
    Ok(())
}
