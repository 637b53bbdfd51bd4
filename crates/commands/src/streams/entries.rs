//! The commands that add, list and remove a stream's entries.

use keyspace::stream::{Counters, Stream, StreamId, Threshold, Trim};
use smallvec::SmallVec;

use super::ids::{NewId, parse_id, parse_ids, parse_range};
use super::references::References;
use super::{parse_clamped, reply_entries, zero_is_unlimited};
use crate::prelude::*;

pub(super) fn commands<R: Reply>() -> Vec<Command<R>> {
    let key = Keys::At(1);
    vec![
        Command::new("xadd", AtLeast(5), WRITE | GROWS | FAST | RANDOM, key, xadd),
        Command::new("xtrim", AtLeast(4), WRITE | RANDOM, key, xtrim),
        Command::new("xdel", AtLeast(3), WRITE | FAST, key, xdel),
        Command::new("xsetid", AtLeast(3), WRITE | GROWS | FAST, key, xsetid),
        Command::new("xlen", Exactly(2), READ | FAST, key, xlen),
        Command::new("xrange", AtLeast(4), READ, key, |db, args, out| range(db, args, out, false)),
        Command::new("xrevrange", AtLeast(4), READ, key, |db, args, out| range(db, args, out, true)),
    ]
}

/// The options of `XADD` and `XTRIM` that say what to trim.
#[derive(Default)]
struct TrimOptions {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
}

impl TrimOptions {
    /// Reads one option off the front of `args`, and returns whether there was one.
    #[inline]
    fn take(&mut self, args: &mut &[&[u8]]) -> Result<bool, CommandError> {
        let non_negative = |arg: &[u8], name: &str| -> Result<usize, CommandError> {
            parse_i64(arg)?.try_into().map_err(|_| format!("ERR The {name} argument must be >= 0.").into())
        };
        match **args {
            [name, _, ..] if is(name, "maxlen") || is(name, "minid") => {
                if self.threshold.is_some() {
                    return Err(
                        "ERR syntax error, MAXLEN and MINID options at the same time are not compatible"
                            .into(),
                    );
                }
                let has_operator = args.len() > 2 && matches!(args[1], b"~" | b"=");
                self.is_approximate = has_operator && args[1] == b"~";
                let value = args[1 + usize::from(has_operator)];
                self.threshold = Some(match is(name, "maxlen") {
                    true => Threshold::MaxLen(non_negative(value, "MAXLEN")?),
                    false => Threshold::MinId(parse_id(value)?),
                });
                *args = &args[2 + usize::from(has_operator)..];
            }
            [name, value, ..] if is(name, "limit") => {
                self.limit = Some(non_negative(value, "LIMIT")?);
                *args = &args[2..];
            }
            [word, ..] if self.references.is_none() && References::parse(word).is_some() => {
                self.references = References::parse(word);
                *args = &args[1..];
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    fn finish(self, db: &Db, is_required: bool) -> Result<Option<Trim>, CommandError> {
        let default_limit = || match db.settings().stream_node_max_entries {
            0 => 10_000,
            entries => entries.min(10_000) * 100,
        };
        match (self.threshold, self.limit) {
            (None, Some(1..)) => {
                Err("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy".into())
            }
            (None, _) if is_required => {
                Err("ERR syntax error, XTRIM must be called with a trimming strategy".into())
            }
            (_, Some(_)) if !self.is_approximate => {
                Err("ERR syntax error, LIMIT cannot be used without the special ~ option".into())
            }
            (threshold, limit) => {
                let approximate =
                    self.is_approximate.then(|| limit.map_or_else(default_limit, zero_is_unlimited));
                Ok(threshold.map(|threshold| Trim { threshold, approximate }))
            }
        }
    }
}

fn xadd(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (key, mut rest) = (args[1], &args[2..]);
    let (mut options, mut creates) = (TrimOptions::default(), true);
    let new_id = loop {
        if !options.take(&mut rest)? {
            match rest.split_off_first() {
                Some(word) if is(word, "nomkstream") => creates = false,
                id => break id.map(|id| NewId::parse(id)).transpose()?,
            }
        }
    };
    let (references, trim, fields) =
        (options.references.unwrap_or_default(), options.finish(db, false)?, rest);
    let new_id = match new_id {
        _ if fields.is_empty() || fields.len() % 2 == 1 => None,
        Some(NewId::Exact(StreamId::MIN)) => {
            return Err("ERR The ID specified in XADD must be greater than 0-0".into());
        }
        new_id => new_id,
    };
    let new_id = new_id.ok_or_else(|| CommandError::arity_of(args))?;

    let mut stream = db.stream_mut(key)?;
    let (len, last_id) = match stream.view() {
        Some(stream) => (stream.len(), stream.counters().last_id),
        None if creates => (0, StreamId::MIN),
        None => {
            out.null();
            return Ok(());
        }
    };
    let id = new_id.after(last_id, stream.db().now_ms())?;
    if fields.iter().map(|text| text.len()).sum::<usize>() > Stream::MAX_ENTRY_BYTES {
        return Err("ERR Elements are too large to be stored".into());
    }
    stream.append(id, fields);
    let trimmed = trim.map_or(0, |trim| references.trim(&mut stream, trim));
    let id = id.text();
    db.notify(Events::STREAM, "xadd", key);
    if trimmed > 0 {
        db.notify(Events::STREAM, "xtrim", key);
    }
    if db.records_effects() {
        let mut digits = itoa::Buffer::new();
        let mut effect = SmallVec::<[&[u8]; 24]>::from_slice(&args[..2]);
        if trimmed > 0 {
            effect.extend([b"MAXLEN", digits.format(len + 1 - trimmed).as_bytes()]);
            effect.extend(references.word());
        }
        effect.push(&id);
        effect.extend_from_slice(fields);
        db.effect(&effect);
    }
    out.bulk(&id);
    Ok(())
}

fn xtrim(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (key, mut rest, mut options) = (args[1], &args[2..], TrimOptions::default());
    while options.take(&mut rest)? {}
    if !rest.is_empty() {
        return Err(CommandError::Syntax);
    }
    let (references, trim) = (options.references.unwrap_or_default(), options.finish(db, true)?);
    let mut stream = db.stream_mut(key)?;
    let trimmed = trim.map_or(0, |trim| references.trim(&mut stream, trim));
    if trimmed > 0 {
        let len = stream.view().map_or(0, Stream::len);
        db.notify(Events::STREAM, "xtrim", key);
        let mut digits = itoa::Buffer::new();
        let mut effect =
            SmallVec::<[&[u8]; 5]>::from_slice(&[b"XTRIM", key, b"MAXLEN", digits.format(len).as_bytes()]);
        effect.extend(references.word());
        db.effect(&effect);
    }
    out.count(trimmed);
    Ok(())
}

fn xdel(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let mut stream = db.stream_mut(args[1])?;
    let mut deleted = 0;
    if stream.view().is_some() {
        for id in parse_ids(&args[2..])? {
            deleted += usize::from(stream.delete(id));
            stream.db().pace(8);
        }
    }
    if deleted > 0 {
        db.notify(Events::STREAM, "xdel", args[1]);
    }
    out.count(deleted);
    Ok(())
}

fn xsetid(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let too_small = |what: &str| Err(format!("ERR The ID specified in XSETID is smaller than {what}").into());
    let last_id = parse_id(args[2])?;
    let (mut entries_added, mut max_deleted_id) = (None, StreamId::MIN);
    for option in args[3..].chunks(2) {
        match *option {
            [name, value] if is(name, "entriesadded") => {
                entries_added =
                    Some(u64::try_from(parse_i64(value)?).or(Err("ERR entries_added must be positive"))?);
            }
            [name, value] if is(name, "maxdeletedid") => {
                max_deleted_id = parse_id(value)?;
                if last_id < max_deleted_id {
                    return too_small("the provided max_deleted_entry_id");
                }
            }
            _ => return Err(CommandError::Syntax),
        }
    }
    let mut stream = db.stream_mut(args[1])?;
    let view = stream.view().ok_or(CommandError::NoSuchKey)?;
    let old = view.counters();
    if last_id < old.max_deleted_id {
        return too_small("current max_deleted_entry_id");
    }
    if view.last().is_some_and(|top| last_id < top.id()) {
        return too_small("the target stream top item");
    }
    if entries_added.is_some_and(|added| added < view.len() as u64) {
        return Err(
            "ERR The entries_added specified in XSETID is smaller than the target stream length".into()
        );
    }
    stream.set_counters(Counters {
        last_id,
        max_deleted_id: if max_deleted_id == StreamId::MIN { old.max_deleted_id } else { max_deleted_id },
        entries_added: entries_added.unwrap_or(old.entries_added),
    });
    db.notify(Events::STREAM, "xsetid", args[1]);
    out.ok();
    Ok(())
}

fn xlen(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(db.stream(args[1])?.map_or(0, Stream::len));
    Ok(())
}

fn range(db: &mut Db, args: &[&[u8]], out: &mut impl Reply, is_reversed: bool) -> Outcome {
    let ids = if is_reversed { parse_range(args[3], args[2]) } else { parse_range(args[2], args[3]) }?;
    let mut count = usize::MAX;
    for option in args[4..].chunks(2) {
        match *option {
            [name, value] if is(name, "count") => count = parse_clamped(value)?,
            _ => return Err(CommandError::Syntax),
        }
    }
    match db.stream(args[1])? {
        None => out.array(0),
        Some(_) if count == 0 => out.null_array(),
        Some(stream) if is_reversed => reply_entries(db, stream.range(ids).rev().take(count), out),
        Some(stream) => reply_entries(db, stream.range(ids).take(count), out),
    }
    Ok(())
}
