//! Applies recorded effects to a keyspace and to the sources of its scripts and functions.

use commands::parse::is;
use commands::{Catalog, CommandError, Handler, printable};
use keyspace::{Code, DATABASES, Db};
use resp::number::parse_i64;
use resp::{Args, RespWriter, strict};

pub struct Replayer {
    catalog: Catalog<Handler<RespWriter>>,
    replies: RespWriter,
    /// Effects that gave an error, as one may after a script has kept others from the journal.
    pub failures: u64,
}

impl Default for Replayer {
    fn default() -> Self {
        let commands = commands::all().into_iter().chain(crate::rdb::commands::all());
        // Nobody reads them, and a file may ask for one without end.
        let mut replies = RespWriter::default();
        replies.allow(0);
        Self { catalog: Catalog::new(commands.collect()), replies, failures: 0 }
    }
}

impl Replayer {
    /// Applies one record, for the caller to commit. Nothing expires meanwhile, since effects name every
    /// expiry. `db` must have every slice.
    pub fn apply(&mut self, mut record: &[u8], db: &mut Db, code: &mut Code) -> Result<(), String> {
        db.select(0);
        db.suspend_expiry();
        while !record.is_empty() {
            let args = next_command(&mut record).ok_or("a record holds something other than commands")?;
            match self.run(&args, db) {
                Some(outcome) => self.failures += u64::from(outcome.is_err()),
                None => apply_other(&args, db, code)
                    .ok_or_else(|| format!("a record holds the unknown command {}", printable(args[0])))?,
            }
        }
        Ok(())
    }

    /// Runs `args` if it is a data command.
    #[inline]
    pub(crate) fn run(&mut self, args: &[&[u8]], db: &mut Db) -> Option<Result<(), CommandError>> {
        let outcome = (self.catalog.find(args).ok()?.1.handler)(db, args, &mut self.replies);
        db.end_command(args);
        self.replies.truncate(0);
        Some(outcome)
    }
}

fn apply_other(args: &[&[u8]], db: &mut Db, code: &mut Code) -> Option<()> {
    match *args {
        [b"SELECT", number] => {
            db.select(u8::try_from(parse_i64(number)?).ok().filter(|&it| usize::from(it) < DATABASES)?);
        }
        [b"SCRIPT", b"LOAD", body] => _ = code.scripts.insert(body.into(), true),
        [b"SCRIPT", b"CACHE", body] => _ = code.scripts.entry(body.into()).or_insert(false),
        [b"SCRIPT", b"FLUSH"] => code.scripts.clear(),
        [b"FUNCTION", b"LOAD", source] => _ = code.libraries.insert(library_name(source)?, source.into()),
        [b"FUNCTION", b"DELETE", name] => _ = code.libraries.remove(str::from_utf8(name).ok()?),
        _ => return None,
    }
    Some(())
}

/// From the first line of its source, `#!lua name=...`.
pub fn library_name(source: &[u8]) -> Option<String> {
    let words = resp::split_words(source.split(|&byte| byte == b'\n').next()?)?;
    let (_, name) =
        words.iter().filter_map(|word| word.split_at_checked(5)).find(|(key, _)| is(key, "name="))?;
    String::from_utf8(name.into()).ok()
}

#[inline]
fn next_command<'a>(input: &mut &'a [u8]) -> Option<Args<'a>> {
    let mut args = Args::new();
    for _ in 0..next_length(input, b'*')? {
        let length = next_length(input, b'$')?;
        args.push(input.split_off(..length)?);
        *input = input.strip_prefix(b"\r\n")?;
    }
    (!args.is_empty()).then_some(args)
}

#[inline]
fn next_length(input: &mut &[u8], mark: u8) -> Option<usize> {
    let (length, line_bytes) = strict::length_line(input, mark).ok()??;
    *input = &input[line_bytes..];
    Some(length)
}
