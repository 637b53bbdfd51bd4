//! Stream commands, and the replies that they share.

mod claim;
mod entries;
mod groups;
mod ids;
mod info;
mod read;
mod reader;
mod references;

use keyspace::stream::{Entry, Stream, StreamId};

use crate::prelude::*;

pub(crate) fn commands<R: Reply>() -> Vec<Command<R>> {
    [
        entries::commands,
        read::commands,
        groups::commands,
        claim::commands,
        references::commands,
        info::commands,
    ]
    .into_iter()
    .flat_map(|commands| commands())
    .collect()
}

#[inline]
fn reply_entry(db: &Db, entry: Entry<'_>, out: &mut impl Reply) {
    let fields = entry.fields();
    db.pace(1 + fields.len());
    out.array(2);
    out.bulk(&entry.id().text());
    out.array(fields.len() * 2);
    for (name, value) in fields {
        out.bulk(&name);
        out.bulk(&value);
    }
}

/// Starts an array with room for the items, and hands them back.
#[inline]
fn counted<I: Iterator + Clone>(db: &Db, items: I, out: &mut impl Reply) -> I {
    out.array(items.clone().inspect(|_| db.pace(1)).count());
    items
}

fn reply_entries<'a>(db: &Db, entries: impl Iterator<Item = Entry<'a>> + Clone, out: &mut impl Reply) {
    counted(db, entries, out).for_each(|entry| reply_entry(db, entry, out));
}

/// Replies with the entries of these identifiers. One that has been deleted has null for its fields.
fn reply_by_id(db: &Db, stream: &Stream, ids: &[StreamId], out: &mut impl Reply) {
    out.array(ids.len());
    let mut following = None;
    for &id in ids {
        // An entry that is claimed many times makes more output than there is data.
        if out.is_full() {
            break;
        }
        // Mostly the entries are consecutive, and only the first needs a search.
        let is_wanted = |entry: &Entry<'_>| entry.id() == id;
        let next = following.as_mut().and_then(Iterator::next).filter(is_wanted);
        match next.or_else(|| following.insert(stream.range(id..=StreamId::MAX)).next().filter(is_wanted)) {
            Some(entry) => reply_entry(db, entry, out),
            None => {
                out.array(2);
                out.bulk(&id.text());
                out.null_array();
            }
        }
    }
}

/// A count for which negative numbers mean zero.
fn parse_clamped(arg: &[u8]) -> Result<usize, CommandError> {
    Ok(parse_i64(arg)?.try_into().unwrap_or(0))
}

fn zero_is_unlimited(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

fn no_key_or_group(key: &[u8], group: &[u8], context: &str) -> CommandError {
    let (key, group) = (crate::printable(key), crate::printable(group));
    format!("NOGROUP No such key '{key}' or consumer group '{group}'{context}").into()
}

fn no_group(key: &[u8], group: &[u8]) -> CommandError {
    let (key, group) = (crate::printable(key), crate::printable(group));
    format!("NOGROUP No such consumer group '{group}' for key name '{key}'").into()
}
