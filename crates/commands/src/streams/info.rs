//! `XINFO`, which describes a stream, its groups and their consumers.

use keyspace::stream::{Consumer, Group, Pending, Stream, StreamId};

use super::{counted, no_group, reply_entries, reply_entry, zero_is_unlimited};
use crate::prelude::*;

const DEFAULT_COUNT: usize = 10;

pub(super) fn commands<R: Reply>() -> Vec<Command<R>> {
    let key = Keys::At(2);
    vec![
        Command::<R>::new("xinfo|stream", AtLeast(3), READ, key, stream).help(
            "<key> [FULL [COUNT <count>]]",
            "Describe a stream. FULL adds entries, groups and consumers, with ten items a list by default.",
        ),
        Command::<R>::new("xinfo|groups", Exactly(3), READ, key, groups)
            .help("<key>", "Describe a stream's groups."),
        Command::<R>::new("xinfo|consumers", Exactly(4), READ | RANDOM, key, consumers)
            .help("<key> <group>", "Describe a group's consumers."),
    ]
}

/// Writes the name of a map's field, so that its value comes next.
fn field<'a, R: Reply>(out: &'a mut R, name: &str) -> &'a mut R {
    out.text(name);
    out
}

fn integer_or_null(out: &mut impl Reply, value: Option<i64>) {
    match value {
        Some(value) => out.integer(value),
        None => out.null(),
    }
}

fn stream(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let stream = db.stream(args[2])?.ok_or(CommandError::NoSuchKey)?;
    let full_count = match args[3..] {
        [] => None,
        [full] if is(full, "full") => Some(DEFAULT_COUNT),
        [full, name, count] if is(full, "full") && is(name, "count") => {
            Some(parse_i64(count)?.try_into().map_or(DEFAULT_COUNT, zero_is_unlimited))
        }
        _ => return Err(CommandError::subcommand_syntax(args)),
    };
    let counters = stream.counters();
    out.map(if full_count.is_some() { 9 } else { 10 });
    field(out, "length").count(stream.len());
    // The index is flat, as a radix tree of one root and a leaf for each key would be.
    field(out, "radix-tree-keys").count(stream.node_count());
    field(out, "radix-tree-nodes").count(stream.node_count() + 1);
    field(out, "last-generated-id").bulk(&counters.last_id.text());
    field(out, "max-deleted-entry-id").bulk(&counters.max_deleted_id.text());
    field(out, "entries-added").integer(counters.entries_added as i64);
    field(out, "recorded-first-entry-id").bulk(&stream.first_id().text());
    if let Some(count) = full_count {
        reply_entries(db, stream.iter().take(count), field(out, "entries"));
        field(out, "groups").array(stream.group_count());
        stream.groups().for_each(|group| full_group(db, stream, group, count, out));
        return Ok(());
    }
    field(out, "groups").count(stream.group_count());
    for (name, entry) in [("first-entry", stream.first()), ("last-entry", stream.last())] {
        match entry {
            Some(entry) => reply_entry(db, entry, field(out, name)),
            None => field(out, name).null(),
        }
    }
    Ok(())
}

/// Three fields.
fn progress(stream: &Stream, group: &Group, out: &mut impl Reply) {
    field(out, "last-delivered-id").bulk(&group.progress.last_id.text());
    integer_or_null(field(out, "entries-read"), group.progress.entries_read.map(|read| read as i64));
    integer_or_null(field(out, "lag"), stream.lag(group.progress));
}

fn pending_list<'a>(
    db: &Db,
    list: impl Iterator<Item = &'a Pending> + Clone,
    names_consumer: bool,
    out: &mut impl Reply,
) {
    for pending in counted(db, list, field(out, "pending")) {
        out.array(3 + usize::from(names_consumer));
        out.bulk(&pending.id.text());
        if names_consumer {
            out.bulk(pending.consumer());
        }
        out.integer(pending.delivery.time_ms);
        out.integer(pending.delivery.count as i64);
        db.pace(1);
    }
}

fn full_group(db: &Db, stream: &Stream, group: &Group, count: usize, out: &mut impl Reply) {
    out.map(7);
    field(out, "name").bulk(group.name());
    progress(stream, group, out);
    field(out, "pel-count").count(group.pending_count());
    pending_list(db, group.pending_from(StreamId::MIN).take(count), true, out);
    field(out, "consumers").array(group.consumer_count());
    group.consumers().for_each(|consumer| full_consumer(db, group, consumer, count, out));
    db.pace(4);
}

fn full_consumer(db: &Db, group: &Group, consumer: &Consumer, count: usize, out: &mut impl Reply) {
    out.map(5);
    field(out, "name").bulk(consumer.name());
    field(out, "seen-time").integer(consumer.activity.seen_ms);
    field(out, "active-time").integer(consumer.activity.active_ms.unwrap_or(-1));
    field(out, "pel-count").count(consumer.pending_count());
    let pending = consumer.pending_from(StreamId::MIN).filter_map(|id| group.pending(id));
    pending_list(db, pending.take(count), false, out);
    db.pace(4);
}

fn groups(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let stream = db.stream(args[2])?.ok_or(CommandError::NoSuchKey)?;
    out.array(stream.group_count());
    for group in stream.groups() {
        out.map(6);
        field(out, "name").bulk(group.name());
        field(out, "consumers").count(group.consumer_count());
        field(out, "pending").count(group.pending_count());
        progress(stream, group, out);
        db.pace(4);
    }
    Ok(())
}

fn consumers(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let stream = db.stream(args[2])?.ok_or(CommandError::NoSuchKey)?;
    let group = stream.group(args[3]).ok_or_else(|| no_group(args[2], args[3]))?;
    let since = |time_ms: i64| db.now_ms().saturating_sub(time_ms).max(0);
    out.array(group.consumer_count());
    for consumer in group.consumers() {
        out.map(4);
        field(out, "name").bulk(consumer.name());
        field(out, "pending").count(consumer.pending_count());
        field(out, "idle").integer(since(consumer.activity.seen_ms));
        field(out, "inactive").integer(consumer.activity.active_ms.map_or(-1, since));
        db.pace(4);
    }
    Ok(())
}
