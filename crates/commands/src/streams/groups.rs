//! `XGROUP`, which creates and removes groups and consumers.

use keyspace::stream::{Counters, GroupMut, Progress, Stream, StreamMut};

use super::ids::{parse_extended, parse_id};
use super::no_group;
use crate::prelude::*;

pub(super) fn commands<R: Reply>() -> Vec<Command<R>> {
    let key = Keys::At(2);
    vec![
        Command::<R>::new("xgroup|create", AtLeast(5), WRITE | GROWS, key, create).help(
            "<key> <group> <id|$> [MKSTREAM] [ENTRIESREAD <count>]",
            "Add a group that reads on after that ID. MKSTREAM creates a missing stream.",
        ),
        Command::<R>::new("xgroup|setid", AtLeast(5), WRITE, key, setid)
            .help("<key> <group> <id|$> [ENTRIESREAD <count>]", "Make a group read on after that ID."),
        Command::<R>::new("xgroup|destroy", Exactly(4), WRITE, key, destroy)
            .help("<key> <group>", "Remove a group, with its consumers and pending entries."),
        Command::<R>::new("xgroup|createconsumer", Exactly(5), WRITE | GROWS, key, createconsumer)
            .help("<key> <group> <consumer>", "Add a consumer to a group."),
        Command::<R>::new("xgroup|delconsumer", Exactly(5), WRITE, key, delconsumer)
            .help("<key> <group> <consumer>", "Remove a consumer, and forget what is pending for it."),
    ]
}

#[derive(Default)]
struct Options {
    makes_stream: bool,
    entries_read: Option<u64>,
}

impl Options {
    fn parse(args: &[&[u8]], may_make_stream: bool) -> Result<Self, CommandError> {
        let (mut options, mut words) = (Self::default(), args[5..].iter());
        while let Some(word) = words.next() {
            if may_make_stream && is(word, "mkstream") {
                options.makes_stream = true;
                continue;
            }
            let value = words.next().filter(|_| is(word, "entriesread"));
            options.entries_read =
                match parse_i64(value.ok_or_else(|| CommandError::subcommand_syntax(args))?)? {
                    ..-1 => return Err("ERR value for ENTRIESREAD must be positive or -1".into()),
                    count => count.try_into().ok(),
                };
        }
        Ok(options)
    }

    /// A group cannot be told that it has read more than was ever added, though reading can take it there.
    fn entries_read(&self, counters: Counters) -> Option<u64> {
        self.entries_read.map(|read| read.min(counters.entries_added))
    }

    /// Records the count that was used, if that is not the one given.
    fn describe(&self, db: &mut Db, args: &[&[u8]], counters: Counters) {
        if let Some(read) = self.entries_read(counters).filter(|&read| Some(read) != self.entries_read) {
            let (read, makes_stream) = (read.to_string(), self.makes_stream.then_some(&b"MKSTREAM"[..]));
            db.effect(&[&args[..5], makes_stream.as_slice(), &[b"ENTRIESREAD", read.as_bytes()]].concat());
        }
    }
}

fn open_stream<'a>(
    db: &'a mut Db,
    key: &'a [u8],
    may_be_missing: bool,
) -> Result<StreamMut<'a>, CommandError> {
    let stream = db.stream_mut(key)?;
    if stream.view().is_none() && !may_be_missing {
        return Err(
            "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to \
                    use the MKSTREAM option to create an empty stream automatically."
                .into(),
        );
    }
    Ok(stream)
}

fn open_group<'a>(db: &'a mut Db, args: &[&'a [u8]]) -> Result<GroupMut<'a>, CommandError> {
    open_stream(db, args[2], false)?.group_mut(args[3]).ok_or_else(|| no_group(args[2], args[3]))
}

fn create(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let options = Options::parse(args, true)?;
    let mut stream = open_stream(db, args[2], options.makes_stream)?;
    if args.len() > 8 {
        return Err(CommandError::subcommand_syntax(args));
    }
    let counters = stream.view().map(Stream::counters).unwrap_or_default();
    let last_id = if args[4] == b"$" { counters.last_id } else { parse_id(args[4])? };
    if !stream.create_group(args[3], Progress { last_id, entries_read: options.entries_read(counters) }) {
        return Err("BUSYGROUP Consumer Group name already exists".into());
    }
    options.describe(db, args, counters);
    db.notify(Events::STREAM, "xgroup-create", args[2]);
    out.ok();
    Ok(())
}

/// Redis passes a client's `SETID` on as it came, and describes `XREADGROUP` and `XCLAIM` by one too. Only those
/// may leave the count above the entries added, so they are told apart by whether they would have come to it.
fn is_effect_of_reading(group: &GroupMut<'_>, stated: Progress) -> bool {
    let (stream, from) = (group.stream(), group.view().progress);
    let passed = stream.after(from.last_id).map(|entry| entry.id()).take_while(|&id| id <= stated.last_id);
    group.db().is_replaying()
        && stated.last_id > from.last_id
        && (stated.entries_read == from.entries_read
            || stated == passed.fold(from, |progress, id| stream.advance(progress, id)))
}

fn setid(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let options = Options::parse(args, false)?;
    let mut group = open_group(db, args)?;
    if args.len() > 7 {
        return Err(CommandError::subcommand_syntax(args));
    }
    let counters = group.stream().counters();
    let last_id = if args[4] == b"$" { counters.last_id } else { parse_extended(args[4], 0)? };
    let stated = Progress { last_id, entries_read: options.entries_read };
    if stated.entries_read > Some(counters.entries_added) && is_effect_of_reading(&group, stated) {
        group.set_progress(stated);
    } else {
        group.set_progress(Progress { last_id, entries_read: options.entries_read(counters) });
        options.describe(db, args, counters);
    }
    db.notify(Events::STREAM, "xgroup-setid", args[2]);
    out.ok();
    Ok(())
}

fn destroy(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let existed = open_stream(db, args[2], false)?.destroy_group(args[3]);
    if existed {
        db.notify(Events::STREAM, "xgroup-destroy", args[2]);
    }
    out.count(existed.into());
    Ok(())
}

fn createconsumer(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let mut group = open_group(db, args)?;
    let is_new = group.view().consumer(args[4]).is_none();
    if is_new {
        group.visit(args[4], false);
        group.db().notify(Events::STREAM, "xgroup-createconsumer", args[2]);
    }
    out.count(is_new.into());
    Ok(())
}

fn delconsumer(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let pending = open_group(db, args)?.remove_consumer(args[4]);
    if pending.is_some() {
        db.notify(Events::STREAM, "xgroup-delconsumer", args[2]);
    }
    out.count(pending.unwrap_or(0));
    Ok(())
}
