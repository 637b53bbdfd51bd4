//! `DUMP` and `RESTORE`. They are data commands, and live here because they need the format.

use commands::Arity::{AtLeast, Exactly};
use commands::flags::*;
use commands::parse::{is, parse_i64};
use commands::{Command, CommandError, Group, Handler, Keys, announce_deletion};
use keyspace::{Db, Events};
use resp::Reply;

use super::{Fault, payload};

pub fn all<R: Reply>() -> Vec<Command<Handler<R>>> {
    let rows: Vec<Command<Handler<R>>> = vec![
        Command::new("dump", Exactly(2), READ | RANDOM, Keys::At(1), dump),
        Command::new("restore", AtLeast(4), WRITE | GROWS | SWELLS | DANGEROUS, Keys::At(1), restore),
    ];
    Group::Keyspace.of(rows).collect()
}

fn dump(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Result<(), CommandError> {
    out.bulk_or_null(db.read(args[1]).map(|record| payload::of_value(record, db)).as_deref());
    Ok(())
}

#[derive(Default)]
struct Options {
    replaces: bool,
    is_absolute: bool,
    idle_seconds: Option<u64>,
    frequency: Option<u8>,
}

impl Options {
    fn parse(mut args: &[&[u8]]) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(name) = args.split_off_first() {
            let mut number = || parse_i64(args.split_off_first().ok_or(CommandError::Syntax)?);
            if is(name, "replace") {
                options.replaces = true;
            } else if is(name, "absttl") {
                options.is_absolute = true;
            } else if is(name, "idletime") && options.frequency.is_none() {
                let seconds = number()?.try_into();
                options.idle_seconds = Some(seconds.or(Err("ERR Invalid IDLETIME value, must be >= 0"))?);
            } else if is(name, "freq") && options.idle_seconds.is_none() {
                let frequency = number()?.try_into();
                options.frequency =
                    Some(frequency.or(Err("ERR Invalid FREQ value, must be >= 0 and <= 255"))?);
            } else {
                return Err(CommandError::Syntax);
            }
        }
        Ok(options)
    }
}

fn restore(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Result<(), CommandError> {
    let (key, sealed, options) = (args[1], args[3], Options::parse(&args[4..])?);
    if !options.replaces && db.peek(key).is_some() {
        return Err("BUSYKEY Target key name already exists.".into());
    }
    let deadline = match parse_i64(args[2])? {
        ..0 => return Err("ERR Invalid TTL value, must be >= 0".into()),
        0 => None,
        time_ms => Some(time_ms.saturating_add(if options.is_absolute { 0 } else { db.now_ms() })),
    };
    let value = payload::to_value(sealed, db).map_err(|error| {
        error.reply(|fault| match fault {
            Fault::Unsupported(_) => format!("Bad data format: {fault}"),
            _ => "Bad data format".into(),
        })
    })?;
    out.ok();
    if deadline.is_some_and(|deadline| db.has_passed(deadline)) {
        if db.delete(key) {
            announce_deletion(db, key);
        }
        return Ok(());
    }
    db.store(key, value, deadline.into());
    if let Some(record) = db.peek(key) {
        if db.settings().maxmemory_policy.tracks_frequency() {
            options.frequency.inspect(|&frequency| db.set_frequency(record, frequency));
        } else {
            db.set_idle_seconds(record, options.idle_seconds.unwrap_or(0));
        }
    }
    db.notify(Events::GENERIC, "restore", key);
    let mut digits = itoa::Buffer::new();
    db.effect(&[
        b"RESTORE",
        key,
        digits.format(deadline.unwrap_or(0)).as_bytes(),
        sealed,
        b"REPLACE",
        b"ABSTTL",
    ]);
    Ok(())
}
