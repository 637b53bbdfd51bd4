//! `XREAD` and `XREADGROUP`.

use std::ops::Range;

use keyspace::stream::{Delivery, Entry, Stream, StreamId};
use keyspace::{Kind, Record};
use resp::Protocol;
use smallvec::SmallVec;

use super::ids::{Ids, parse_id};
use super::reader::{Reader, check_repeats, redelivered, repeated_bytes};
use super::{no_key_or_group, parse_clamped, reply_by_id, reply_entries, zero_is_unlimited};
use crate::block::Block;
use crate::prelude::*;

/// Each reading of a history takes memory in proportion to it, so repeating one must have a bound.
const MAX_HISTORY_REPEATS: usize = 16;

pub(super) fn commands<R: Reply>() -> Vec<Command<R>> {
    vec![
        Command::new("xread", AtLeast(4), READ | BLOCKS, Keys::Found(find_keys), xread),
        Command::new("xreadgroup", AtLeast(7), WRITE | SWELLS | BLOCKS, Keys::Found(find_keys), xreadgroup),
    ]
}

fn find_keys(args: &[&[u8]], visit: &mut dyn FnMut(usize)) {
    if let Ok(request) = Request::parse(args, is(args[0], "xreadgroup"), 0) {
        request.keys.for_each(visit);
    }
}

struct Request<'a> {
    /// Indexes of arguments. As many identifiers follow them.
    keys: Range<usize>,
    count: usize,
    timeout_ms: Option<u64>,
    /// The names of the group and of the consumer.
    group: Option<[&'a [u8]; 2]>,
    needs_ack: bool,
}

impl<'a> Request<'a> {
    fn parse(args: &[&'a [u8]], for_group: bool, now_ms: i64) -> Result<Self, CommandError> {
        let mut request =
            Self { keys: 0..0, count: usize::MAX, timeout_ms: None, group: None, needs_ack: true };
        let require_group = |option: &str| match for_group {
            true => Ok(()),
            false => Err(format!(
                "ERR The {option} option is only supported by XREADGROUP. You called XREAD instead."
            )),
        };
        let mut at = 1;
        loop {
            at += match args[at..] {
                [name, _, ..] if is(name, "streams") => break,
                [name, value, ..] if is(name, "count") => {
                    request.count = zero_is_unlimited(parse_clamped(value)?);
                    2
                }
                [name, value, ..] if is(name, "block") => {
                    let timeout_ms =
                        parse_i64(value).or(Err("ERR timeout is not an integer or out of range"))?;
                    request.timeout_ms = Some(timeout_ms.try_into().or(Err("ERR timeout is negative"))?);
                    timeout_ms.checked_add(now_ms).ok_or("ERR timeout is out of range")?;
                    2
                }
                [name, group, consumer, ..] if is(name, "group") => {
                    require_group("GROUP")?;
                    request.group = Some([group, consumer]);
                    3
                }
                [name, ..] if is(name, "noack") => {
                    require_group("NOACK")?;
                    request.needs_ack = false;
                    1
                }
                _ => return Err(CommandError::Syntax),
            };
        }
        let words = args.len() - at - 1;
        if words % 2 == 1 {
            let (name, ids) = if for_group { ("xreadgroup", " or '>'") } else { ("xread", ", '+', or '$'") };
            let advice = format!("for each stream key an ID{ids} must be specified");
            return Err(format!("ERR Unbalanced '{name}' list of streams: {advice}.").into());
        }
        Ok(Self { keys: at + 1..at + 1 + words / 2, ..request })
    }

    /// Each key with the identifier that goes with it.
    fn streams(&self, args: &'a [&'a [u8]]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        args[self.keys.clone()].iter().copied().zip(args[self.keys.end..].iter().copied())
    }

    fn block(&self) -> Option<Block> {
        self.timeout_ms.map(|timeout_ms| Block::on(self.keys.clone(), Kind::Stream, timeout_ms))
    }
}

/// Starts the reply for that many streams. Each then starts with [`begin_stream`].
fn begin_streams(count: usize, out: &mut impl Reply) {
    match out.protocol() {
        _ if count == 0 => out.null_array(),
        Protocol::Resp2 => out.array(count),
        Protocol::Resp3 => out.map(count),
    }
}

fn begin_stream(key: &[u8], out: &mut impl Reply) {
    if out.protocol() == Protocol::Resp2 {
        out.array(2);
    }
    out.bulk(key);
}

fn xread(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let request = Request::parse(args, false, db.now_ms())?;
    let last_id =
        |stream: Option<&Stream>| stream.map(|stream| stream.counters().last_id).unwrap_or_default();
    let mut ready = SmallVec::<[_; 4]>::new();
    for (key, id) in request.streams(args) {
        let stream = db.stream(key)?;
        let top = stream.and_then(Stream::last).map(Entry::id);
        let after = match id {
            b"$" => last_id(stream),
            b"+" => top.and_then(StreamId::previous).unwrap_or_default(),
            b">" => {
                return Err("ERR The > ID can be specified only when calling XREADGROUP using the \
                            GROUP <group> <consumer> option."
                    .into());
            }
            _ => parse_id(id)?,
        };
        ready.extend(stream.filter(|_| top > Some(after)).map(|stream| (key, stream, after)));
        db.pace(1);
    }
    if let Some(mut block) = request.block().filter(|_| ready.is_empty()) {
        let ids = request.streams(args).map(|(key, id)| match id {
            b"$" => last_id(db.peek(key).and_then(Record::as_stream)).text().to_vec(),
            _ => id.to_vec(),
        });
        block.retry_args = request
            .streams(args)
            .any(|(_, id)| id == b"$")
            .then(|| args[..request.keys.end].iter().map(|arg| arg.to_vec()).chain(ids).collect());
        return Err(block.into());
    }
    begin_streams(ready.len(), out);
    for (key, stream, after) in ready {
        // A key that is named many times makes more output than there is data.
        if out.is_full() {
            break;
        }
        begin_stream(key, out);
        reply_entries(db, stream.after(after).take(request.count), out);
    }
    Ok(())
}

/// The identifier after which to read a consumer's pending entries, unless it asks for new ones.
fn parse_history_start(id: &[u8]) -> Result<Option<StreamId>, CommandError> {
    match id {
        b">" => Ok(None),
        b"$" | b"+" => {
            let id = char::from(id[0]);
            Err(format!(
                "ERR The {id} ID is meaningless in the context of XREADGROUP: you want to read the history of \
                 this consumer by specifying a proper ID, or use the > ID to get new messages. The {id} ID \
                 would just return an empty result set."
            )
            .into())
        }
        _ => Ok(parse_id(id)?.next()),
    }
}

fn deliver_new(reader: &mut Reader, request: &Request) -> Ids {
    let (db, stream) = (reader.group.db(), reader.group.stream());
    let (mut progress, mut ids) = (reader.group.view().progress, Ids::new());
    for entry in stream.after(progress.last_id).take(request.count) {
        progress = stream.advance(progress, entry.id());
        ids.push(progress.last_id);
        db.pace(1);
    }
    if !ids.is_empty() {
        if request.needs_ack {
            reader.take(&ids, Delivery { time_ms: db.now_ms(), count: 1 });
        }
        reader.set_progress(progress);
    }
    ids
}

fn deliver_again(reader: &mut Reader, consumer: &[u8], first: StreamId, count: usize) -> Ids {
    let consumer = reader.group.view().consumer(consumer).expect("the consumer has arrived");
    let ids: Ids = consumer.pending_from(first).take(count).collect();
    for &id in &ids {
        let group = &reader.group;
        group.db().pace(8);
        if let (Some(_), Some(pending)) = (group.stream().get(id), group.view().pending(id)) {
            let delivery =
                Delivery { time_ms: group.db().now_ms(), count: redelivered(pending.delivery.count) };
            reader.assign(&[id], delivery);
        }
    }
    ids
}

fn xreadgroup(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let request = Request::parse(args, true, db.now_ms())?;
    let [group_name, consumer] = request.group.ok_or("ERR Missing GROUP option for XREADGROUP")?;
    let mut wanted = SmallVec::<[_; 4]>::new();
    let mut repeats = repeated_bytes(&[group_name, consumer], request.keys.len());
    for (key, id) in request.streams(args) {
        let Some(group) = db.stream(key)?.and_then(|stream| stream.group(group_name)) else {
            return Err(no_key_or_group(key, group_name, " in XREADGROUP with GROUP option"));
        };
        let history = parse_history_start(id)?;
        if let Some(own) = history.and_then(|_| group.consumer(consumer)) {
            let count = own.pending_count().min(request.count);
            repeats = repeats.saturating_add(repeated_bytes(&[key, group_name, consumer], count));
        }
        check_repeats(db, repeats)?;
        wanted.push((key, history));
        db.pace(1);
    }
    if wanted.len() > MAX_HISTORY_REPEATS {
        let mut keys: Vec<_> = wanted.iter().filter_map(|(key, history)| history.map(|_| key)).collect();
        keys.sort_unstable();
        if keys.chunk_by(|one, other| one == other).any(|same| same.len() > MAX_HISTORY_REPEATS) {
            return Err(format!(
                "ERR XREADGROUP reads a stream's history at most {MAX_HISTORY_REPEATS} times in one call"
            )
            .into());
        }
    }

    let mut ready = SmallVec::<[_; 2]>::new();
    for (key, history) in wanted {
        let group = db.stream_mut(key)?.group_mut(group_name).expect("the group was there above");
        let mut reader = Reader::arrive(group, key, group_name, consumer);
        let ids = match history {
            Some(first) => deliver_again(&mut reader, consumer, first, request.count),
            None => deliver_new(&mut reader, &request),
        };
        if history.is_some() || !ids.is_empty() {
            ready.push((key, ids));
        }
    }
    // A consumer that was created above stays, although the command goes on to wait.
    if let Some(block) = request.block().filter(|_| ready.is_empty()) {
        return Err(Block { wakes_on_removal: true, ..block }.into());
    }

    begin_streams(ready.len(), out);
    for (key, ids) in &ready {
        begin_stream(key, out);
        reply_by_id(db, db.peek(key).and_then(Record::as_stream).expect("it was read above"), ids, out);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use keyspace::Router;
    use keyspace::stream::Progress;
    use resp::RespWriter;

    use super::*;

    fn db_with_group() -> Db {
        let mut db = Db::standalone(Router::new(1, 0), 0);
        let mut stream = db.stream_mut(b"s").unwrap();
        stream.append(StreamId { ms: 5, seq: 1 }, &[b"a", b"b"]);
        stream.create_group(b"g", Progress { last_id: StreamId::MAX, entries_read: None });
        db.commit();
        db
    }

    fn run(db: &mut Db, line: &str) -> Outcome {
        let args: Vec<_> = line.split_whitespace().map(str::as_bytes).collect();
        let read = if is(args[0], "xread") { xread } else { xreadgroup };
        let outcome = read(db, &args, &mut RespWriter::new(Protocol::Resp2));
        db.end_command(&args);
        outcome
    }

    #[test]
    fn a_blocked_reader_keeps_the_first_meaning_of_the_dollar() {
        let retry = "XREAD BLOCK 7 STREAMS s none s 5-1 0-0 9".split(' ').map(Vec::from).collect();
        let block = Block { retry_args: Some(retry), ..Block::on(4..7, Kind::Stream, 7) };
        assert_eq!(run(&mut db_with_group(), "XREAD BLOCK 7 STREAMS s none s $ $ 9"), Err(block.into()));
    }

    #[test]
    fn a_waiting_consumer_wakes_nobody_and_writes_only_once() {
        let mut db = db_with_group();
        for (now_us, changes) in [(1000, 1), (2000, 0)] {
            db.begin(0, now_us);
            db.take_counts();
            let block = Block { wakes_on_removal: true, ..Block::on(7..8, Kind::Stream, 0) };
            assert_eq!(run(&mut db, "XREADGROUP GROUP g c BLOCK 0 STREAMS s >"), Err(block.into()));
            assert_eq!(db.take_counts().changes, changes);
            db.for_each_changed(|_, _, _| panic!("the change is announced"));
        }
    }

    #[test]
    fn repeating_a_history_has_a_bound() {
        let line =
            |times| format!("XREADGROUP GROUP g c STREAMS {}{}", "s ".repeat(times), "0 ".repeat(times));
        assert_eq!(run(&mut db_with_group(), &line(MAX_HISTORY_REPEATS)), Ok(()));
        assert!(run(&mut db_with_group(), &line(MAX_HISTORY_REPEATS + 1)).is_err());
    }
}
