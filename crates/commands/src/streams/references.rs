//! Removing entries with regard to the consumer groups that still refer to them.

use keyspace::stream::{Entry, Stream, StreamId, StreamMut, Threshold, Trim};

use super::ids::parse_ids;
use crate::prelude::*;

pub(super) fn commands<R: Reply>() -> Vec<Command<R>> {
    vec![
        Command::new("xdelex", AtLeast(5), WRITE | FAST, Keys::At(1), |db, args, out| {
            delete(db, args[1], None, &args[2..], out)
        }),
        Command::new("xackdel", AtLeast(6), WRITE | FAST, Keys::At(1), |db, args, out| {
            delete(db, args[1], Some(args[2]), &args[3..], out)
        }),
    ]
}

/// What is done about an entry that a group has yet to read or to acknowledge.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum References {
    /// The entry goes, and stays pending.
    #[default]
    Keep,
    /// The entry goes, and is no longer pending.
    Delete,
    /// The entry stays.
    Respect,
}

/// The reply for one entry.
#[derive(Clone, Copy)]
enum Fate {
    Missing = -1,
    Deleted = 1,
    Referenced = 2,
}

impl References {
    #[inline]
    pub(super) fn parse(word: &[u8]) -> Option<Self> {
        meaning_of(word, [("keepref", Self::Keep), ("delref", Self::Delete), ("acked", Self::Respect)])
    }

    /// The option that chooses it, unless it is the default.
    pub(super) fn word(self) -> Option<&'static [u8]> {
        match self {
            Self::Keep => None,
            Self::Delete => Some(b"DELREF"),
            Self::Respect => Some(b"ACKED"),
        }
    }

    /// Readies an entry for removal, and returns whether it may go.
    fn release(self, stream: &mut StreamMut<'_>, id: StreamId) -> bool {
        match self {
            Self::Keep => {}
            Self::Delete => _ = stream.acknowledge(id, |_| true),
            Self::Respect => {
                let mut groups =
                    stream.view().into_iter().flat_map(Stream::groups).inspect(|_| stream.db().pace(1));
                return groups.all(|group| id <= group.progress.last_id && group.pending(id).is_none());
            }
        }
        true
    }

    /// Returns how many entries it removed. They are the oldest that may go.
    #[inline]
    pub(super) fn trim(self, stream: &mut StreamMut<'_>, trim: Trim) -> usize {
        if self == Self::Keep { stream.trim(trim) } else { self.trim_singly(stream, trim) }
    }

    fn trim_singly(self, stream: &mut StreamMut<'_>, trim: Trim) -> usize {
        let Some(view) = stream.view() else { return 0 };
        let (excess, end) = match trim.threshold {
            Threshold::MaxLen(len) => (view.len().saturating_sub(len), None),
            Threshold::MinId(min) => (view.len(), Some(min)),
        };
        let slowest =
            view.groups().map(|group| group.progress.last_id).min().filter(|_| self == Self::Respect);
        let (wanted, mut removed, mut last) =
            (excess.min(trim.approximate.unwrap_or(usize::MAX)), 0, StreamId::MIN);
        while removed < wanted
            && let Some(id) = stream.view().and_then(|view| view.after(last).next()).map(Entry::id)
            && end.is_none_or(|end| id < end)
            && slowest.is_none_or(|read| id <= read)
        {
            removed += usize::from(self.release(stream, id) && stream.discard(id));
            stream.db().pace(8);
            last = id;
        }
        removed
    }
}

/// Reads `[KEEPREF | DELREF | ACKED] IDS count id...`, in either order.
fn parse_options<'a>(mut args: &'a [&'a [u8]]) -> Result<(References, &'a [&'a [u8]]), CommandError> {
    let (mut references, mut ids) = (None, None);
    while let Some(word) = args.split_off_first() {
        if references.is_none() && References::parse(word).is_some() {
            references = References::parse(word);
        } else if is(word, "ids")
            && let Some(count) = args.split_off_first()
        {
            let count = parse_positive(count).ok_or("ERR Number of IDs must be a positive integer")?;
            ids = Some(
                args.split_off(..count)
                    .ok_or("ERR The `numids` parameter must match the number of arguments")?,
            );
        } else {
            return Err(CommandError::Syntax);
        }
    }
    Ok((references.unwrap_or_default(), ids.ok_or(CommandError::Syntax)?))
}

/// With a group, an entry is first acknowledged there, and counts as missing unless it was pending.
fn delete(db: &mut Db, key: &[u8], group: Option<&[u8]>, options: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let mut stream = db.stream_mut(key)?;
    let (references, ids) = parse_options(options)?;
    if stream.view().is_none_or(|view| group.is_some_and(|name| view.group(name).is_none())) {
        out.array(ids.len());
        ids.iter().for_each(|_| out.integer(Fate::Missing as i64));
        return Ok(());
    }
    let (ids, mut has_deleted) = (parse_ids(ids)?, false);
    out.array(ids.len());
    for id in ids {
        let fate = if group.is_some_and(|name| !stream.acknowledge(id, |each| each.name() == name)) {
            Fate::Missing
        } else if references.release(&mut stream, id) {
            let existed = stream.delete(id);
            has_deleted |= existed;
            if existed || group.is_some() { Fate::Deleted } else { Fate::Missing }
        } else {
            Fate::Referenced
        };
        stream.db().pace(8);
        out.integer(fate as i64);
    }
    if has_deleted {
        db.notify(Events::STREAM, "xdel", key);
    }
    Ok(())
}
