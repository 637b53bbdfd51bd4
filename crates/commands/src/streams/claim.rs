//! The commands that list, acknowledge and hand over a group's pending entries.

use keyspace::stream::{Delivery, Group, GroupMut, Pending, Progress, StreamId};

use super::ids::{Ids, parse_id, parse_ids, parse_range, parse_start};
use super::reader::{Reader, check_repeats, redelivered, repeated_bytes};
use super::{counted, no_key_or_group, parse_clamped, reply_by_id};
use crate::prelude::*;
use crate::printable;

/// How many pending entries `XAUTOCLAIM` looks at for each that it may claim.
const ATTEMPTS_PER_CLAIM: i64 = 10;

pub(super) fn commands<R: Reply>() -> Vec<Command<R>> {
    let key = Keys::At(1);
    vec![
        Command::new("xack", AtLeast(4), WRITE | FAST, key, xack),
        Command::new("xpending", AtLeast(3), READ | RANDOM, key, xpending),
        Command::new("xclaim", AtLeast(6), WRITE | SWELLS | FAST | RANDOM, key, xclaim),
        Command::new("xautoclaim", AtLeast(6), WRITE | SWELLS | FAST | RANDOM, key, xautoclaim),
    ]
}

fn is_idle_for(pending: &Pending, min_idle_ms: i64, now_ms: i64) -> bool {
    min_idle_ms <= 0 || now_ms.saturating_sub(pending.delivery.time_ms) >= min_idle_ms
}

fn xack(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let acknowledged = match db.stream_mut(args[1])?.group_mut(args[2]) {
        Some(mut group) => parse_ids(&args[3..])?.into_iter().filter(|&id| group.acknowledge(id)).count(),
        None => 0,
    };
    out.count(acknowledged);
    Ok(())
}

fn xpending(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let group = || {
        let group = db.stream(args[1])?.and_then(|stream| stream.group(args[2]));
        group.ok_or_else(|| no_key_or_group(args[1], args[2], ""))
    };
    let (min_idle_ms, rest) = match args.len() {
        3 => return group().map(|group| reply_summary(db, group, out)),
        6..10 if is(args[3], "idle") => (parse_i64(args[4])?, &args[5..]),
        6..10 => (0, &args[3..]),
        _ => return Err(CommandError::Syntax),
    };
    let [start, end, count, consumer @ ..] = rest else { return Err(CommandError::Syntax) };
    let (count, ids, group) = (parse_clamped(count)?, parse_range(start, end)?, group()?);
    let filter = Filter { last: *ids.end(), min_idle_ms, count };
    match consumer.first().map(|name| group.consumer(name)) {
        None => filter.reply(db, group.pending_from(*ids.start()), out),
        Some(None) => out.array(0),
        Some(Some(consumer)) => {
            filter.reply(db, consumer.pending_from(*ids.start()).filter_map(|id| group.pending(id)), out);
        }
    }
    Ok(())
}

/// Which pending entries `XPENDING` lists.
struct Filter {
    last: StreamId,
    min_idle_ms: i64,
    count: usize,
}

impl Filter {
    fn reply<'a>(self, db: &Db, pending: impl Iterator<Item = &'a Pending> + Clone, out: &mut impl Reply) {
        let in_range = pending.take_while(|pending| pending.id <= self.last).inspect(|_| db.pace(1));
        let listed = in_range.filter(|pending| is_idle_for(pending, self.min_idle_ms, db.now_ms()));
        for pending in counted(db, listed.take(self.count), out) {
            out.array(4);
            out.bulk(&pending.id.text());
            out.bulk(pending.consumer());
            out.integer(db.now_ms().saturating_sub(pending.delivery.time_ms).max(0));
            out.integer(pending.delivery.count as i64);
        }
    }
}

fn reply_summary(db: &Db, group: &Group, out: &mut impl Reply) {
    out.array(4);
    out.count(group.pending_count());
    for bound in [group.pending_from(StreamId::MIN).next(), group.last_pending()] {
        out.bulk_or_null(bound.map(|pending| pending.id.text()).as_deref());
    }
    if group.pending_count() == 0 {
        return out.null_array();
    }
    for consumer in counted(db, group.consumers().filter(|consumer| consumer.pending_count() > 0), out) {
        out.array(2);
        out.bulk(consumer.name());
        out.bulk_integer(consumer.pending_count() as i64);
    }
}

fn open_group<'a>(db: &'a mut Db, args: &[&'a [u8]]) -> Result<GroupMut<'a>, CommandError> {
    db.stream_mut(args[1])?.group_mut(args[2]).ok_or_else(|| no_key_or_group(args[1], args[2], ""))
}

fn reply_ids(ids: &[StreamId], out: &mut impl Reply) {
    out.array(ids.len());
    ids.iter().for_each(|id| out.bulk(&id.text()));
}

/// What becomes of the entries that are claimed.
struct Claim {
    time_ms: i64,
    retry_count: Option<u64>,
    /// Only identifiers are returned, which does not count as a delivery.
    just_ids: bool,
    claimed: Ids,
}

impl Claim {
    fn new(now_ms: i64) -> Self {
        Self { time_ms: now_ms, retry_count: None, just_ids: false, claimed: Ids::new() }
    }

    fn take(&mut self, reader: &mut Reader, id: StreamId, old_count: u64) {
        let count =
            self.retry_count.unwrap_or(if self.just_ids { old_count } else { redelivered(old_count) });
        reader.take(&[id], Delivery { time_ms: self.time_ms, count });
        self.claimed.push(id);
    }

    fn reply(&self, group: &GroupMut, out: &mut impl Reply) {
        match self.just_ids {
            true => reply_ids(&self.claimed, out),
            false => reply_by_id(group.db(), group.stream(), &self.claimed, out),
        }
    }
}

fn xclaim(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let now_ms = db.now_ms();
    let group = open_group(db, args)?;
    let min_idle_ms = parse_i64(args[4]).or(Err("ERR Invalid min-idle-time argument for XCLAIM"))?;
    let ids: Ids = args[5..].iter().map_while(|arg| parse_id(arg).ok()).collect();
    let (mut claim, mut forces, mut last_id) = (Claim::new(now_ms), false, StreamId::MIN);
    let mut options = &args[5 + ids.len()..];
    while let Some(&option) = options.split_off_first() {
        let unrecognized = || format!("ERR Unrecognized XCLAIM option '{}'", printable(option));
        let mut value = || options.split_off_first().copied().ok_or_else(unrecognized);
        let mut number = |name: &str| -> Result<i64, String> {
            parse_i64(value()?).map_err(|_| format!("ERR Invalid {name} option argument for XCLAIM"))
        };
        match option {
            _ if is(option, "force") => forces = true,
            _ if is(option, "justid") => claim.just_ids = true,
            _ if is(option, "idle") => claim.time_ms = now_ms.saturating_sub(number("IDLE")?),
            _ if is(option, "time") => claim.time_ms = number("TIME")?,
            _ if is(option, "retrycount") => claim.retry_count = number("RETRYCOUNT")?.try_into().ok(),
            _ if is(option, "lastid") => last_id = parse_id(value()?)?,
            _ => return Err(unrecognized().into()),
        }
    }
    if !(0..=now_ms).contains(&claim.time_ms) {
        claim.time_ms = now_ms;
    }

    check_repeats(group.db(), repeated_bytes(&args[1..4], ids.len()))?;
    let mut reader = Reader::arrive(group, args[1], args[2], args[3]);
    let progress = reader.group.view().progress;
    if last_id > progress.last_id {
        reader.set_progress(Progress { last_id, ..progress });
    }
    for id in ids {
        reader.group.db().pace(8);
        match reader.group.view().pending(id) {
            _ if reader.group.stream().get(id).is_none() => reader.forget(id),
            Some(pending) if is_idle_for(pending, min_idle_ms, now_ms) => {
                let old_count = pending.delivery.count;
                claim.take(&mut reader, id, old_count);
            }
            None if forces => claim.take(&mut reader, id, 1),
            _ => {}
        }
    }
    claim.reply(&reader.group, out);
    Ok(())
}

fn xautoclaim(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    const MAX_COUNT: i64 = i64::MAX / 16;
    let now_ms = db.now_ms();
    let min_idle_ms = parse_i64(args[4]).or(Err("ERR Invalid min-idle-time argument for XAUTOCLAIM"))?;
    let start = parse_start(args[5])?;
    let (mut claim, mut count) = (Claim::new(now_ms), 100);
    let mut options = args[6..].iter();
    while let Some(option) = options.next() {
        if is(option, "justid") {
            claim.just_ids = true;
        } else {
            let value = options.next().filter(|_| is(option, "count")).ok_or(CommandError::Syntax)?;
            let value = parse_i64(value).ok().filter(|count| (1..=MAX_COUNT).contains(count));
            count = value.ok_or("ERR COUNT must be > 0")?;
        }
    }

    let group = open_group(db, args)?;
    check_repeats(group.db(), repeated_bytes(&args[1..4], group.view().pending_count().min(count as usize)))?;
    let mut reader = Reader::arrive(group, args[1], args[2], args[3]);
    let (mut deleted, mut attempts, mut from) = (Ids::new(), count * ATTEMPTS_PER_CLAIM, Some(start));
    let cursor = loop {
        let next = from.and_then(|from| reader.group.view().pending_from(from).next());
        let Some(pending) = next else { break StreamId::MIN };
        let (id, old_count) = (pending.id, pending.delivery.count);
        if attempts == 0 || claim.claimed.len() + deleted.len() == count as usize {
            break id;
        } else if reader.group.stream().get(id).is_none() {
            reader.forget(id);
            deleted.push(id);
        } else if is_idle_for(pending, min_idle_ms, now_ms) {
            claim.take(&mut reader, id, old_count);
        }
        (attempts, from) = (attempts - 1, id.next());
        reader.group.db().pace(8);
    };
    out.array(3);
    out.bulk(&cursor.text());
    claim.reply(&reader.group, out);
    reply_ids(&deleted, out);
    Ok(())
}
