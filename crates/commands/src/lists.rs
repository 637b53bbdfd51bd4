//! List commands.

use keyspace::{End, Kind, ListMut};
use smallvec::SmallVec;

use crate::block::Block;
use crate::parse::{MultiPop, index_range, parse_count, parse_limit, parse_signed_count};
use crate::prelude::*;

use End::{Back, Front};

pub(crate) fn commands<R: Reply>() -> Vec<Command<R>> {
    let (key, pushes) = (Keys::At(1), WRITE | GROWS | FAST);
    vec![
        Command::new("lpush", AtLeast(3), pushes, key, |db, args, out| push(db, args, out, Front, true)),
        Command::new("rpush", AtLeast(3), pushes, key, |db, args, out| push(db, args, out, Back, true)),
        Command::new("lpushx", AtLeast(3), pushes, key, |db, args, out| push(db, args, out, Front, false)),
        Command::new("rpushx", AtLeast(3), pushes, key, |db, args, out| push(db, args, out, Back, false)),
        Command::new("lpop", AtLeast(2), WRITE | FAST, key, |db, args, out| pop(db, args, out, Front)),
        Command::new("rpop", AtLeast(2), WRITE | FAST, key, |db, args, out| pop(db, args, out, Back)),
        Command::new("blpop", AtLeast(3), WRITE | BLOCKS, Keys::BeforeLast, |db, args, out| {
            blocking_pop(db, args, out, Front)
        }),
        Command::new("brpop", AtLeast(3), WRITE | BLOCKS, Keys::BeforeLast, |db, args, out| {
            blocking_pop(db, args, out, Back)
        }),
        Command::new("lmpop", AtLeast(4), WRITE, Keys::Counted(1), lmpop),
        Command::new("blmpop", AtLeast(5), WRITE | BLOCKS, Keys::Counted(2), blmpop),
        Command::new("lmove", Exactly(5), WRITE | GROWS, Keys::Pair, |db, args, out| {
            move_or_null(db, args, out, parse_ends(args)?)
        }),
        Command::new("rpoplpush", Exactly(3), WRITE | GROWS, Keys::Pair, |db, args, out| {
            move_or_null(db, args, out, (Back, Front))
        }),
        Command::new("blmove", Exactly(6), WRITE | GROWS | BLOCKS, Keys::Pair, |db, args, out| {
            move_or_block(db, args, out, parse_ends(args)?, &[b"LMOVE", args[1], args[2], args[3], args[4]])
        }),
        Command::new("brpoplpush", Exactly(4), WRITE | GROWS | BLOCKS, Keys::Pair, |db, args, out| {
            move_or_block(db, args, out, (Back, Front), &[b"RPOPLPUSH", args[1], args[2]])
        }),
        Command::new("llen", Exactly(2), READ | FAST, key, llen),
        Command::new("lindex", Exactly(3), READ, key, lindex),
        Command::new("lrange", Exactly(4), READ, key, lrange),
        Command::new("lpos", AtLeast(3), READ, key, lpos),
        Command::new("lset", Exactly(4), WRITE | GROWS, key, lset),
        Command::new("linsert", Exactly(5), WRITE | GROWS, key, linsert),
        Command::new("lrem", Exactly(4), WRITE, key, lrem),
        Command::new("ltrim", Exactly(4), WRITE, key, ltrim),
    ]
}

fn parse_end(arg: &[u8]) -> Result<End, CommandError> {
    meaning_of(arg, [("left", Front), ("right", Back)]).ok_or(CommandError::Syntax)
}

fn parse_ends(args: &[&[u8]]) -> Result<(End, End), CommandError> {
    Ok((parse_end(args[3])?, parse_end(args[4])?))
}

/// An element's index, where a negative one counts from the back.
fn resolve_index(index: i64, len: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + len as i64 } else { index }).ok().filter(|&index| index < len)
}

/// The name of the event, and of the command.
fn pop_name(end: End) -> &'static str {
    if end == Front { "lpop" } else { "rpop" }
}

#[inline]
fn notify_taken(list: &ListMut, event: &'static str, key: &[u8]) {
    notify_removal(list.db(), key, (Events::LIST, event), list.view().is_empty());
}

#[inline]
fn push_and_notify(list: &mut ListMut, key: &[u8], end: End, texts: &[&[u8]]) -> usize {
    let len = list.push(end, texts);
    list.db().notify(Events::LIST, if end == Front { "lpush" } else { "rpush" }, key);
    len
}

#[inline]
fn push(db: &mut Db, args: &[&[u8]], out: &mut impl Reply, end: End, creates: bool) -> Outcome {
    let mut list = db.list_mut(args[1])?;
    let proceeds = creates || !list.view().is_empty();
    out.count(if proceeds { push_and_notify(&mut list, args[1], end, &args[2..]) } else { 0 });
    Ok(())
}

/// Replies with one element of a list that exists or, given a count, with an array of them.
#[inline]
fn take(mut list: ListMut, key: &[u8], end: End, count: Option<usize>, out: &mut impl Reply) {
    let view = list.view();
    let range = end.range(count.unwrap_or(1), view.len());
    if count.is_none() {
        out.bulk(&view.get(range.start));
    } else {
        out.array(range.len());
        for element in end.walk(view.range(range.clone())) {
            out.bulk(&element);
            list.db().pace(1);
        }
    }
    if !range.is_empty() {
        list.remove(range);
        notify_taken(&list, pop_name(end), key);
    }
}

#[inline]
fn pop(db: &mut Db, args: &[&[u8]], out: &mut impl Reply, end: End) -> Outcome {
    if args.len() > 3 {
        return Err(CommandError::arity_of(args));
    }
    let count = args.get(2).map(|count| parse_count(count)).transpose()?;
    let list = db.list_mut(args[1])?;
    match (list.view().is_empty(), count) {
        (true, None) => out.null(),
        (true, Some(_)) => out.null_array(),
        (false, _) => take(list, args[1], end, count, out),
    }
    Ok(())
}

/// Pops from the first of `keys` that exists, and replies with its name too. Returns whether one did.
fn pop_first(
    db: &mut Db,
    keys: &[&[u8]],
    end: End,
    count: Option<usize>,
    out: &mut impl Reply,
) -> Result<bool, CommandError> {
    for key in keys {
        let list = db.list_mut(key)?;
        if list.view().is_empty() {
            db.pace(1);
            continue;
        }
        out.array(2);
        out.bulk(key);
        take(list, key, end, count, out);
        let name = pop_name(end).as_bytes();
        match count {
            Some(count) => db.effect(&[name, key, itoa::Buffer::new().format(count).as_bytes()]),
            None => db.effect(&[name, key]),
        }
        return Ok(true);
    }
    Ok(false)
}

fn blocking_pop(db: &mut Db, args: &[&[u8]], out: &mut impl Reply, end: End) -> Outcome {
    let keys = 1..args.len() - 1;
    let timeout_ms = Block::parse_timeout_ms(args[keys.end], db.now_ms())?;
    if !pop_first(db, &args[keys.clone()], end, None, out)? {
        return Err(Block::on(keys, Kind::List, timeout_ms).into());
    }
    Ok(())
}

fn lmpop(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let MultiPop { keys, end, count } = MultiPop::parse(args, 1, parse_end)?;
    if !pop_first(db, &args[keys], end, Some(count), out)? {
        out.null_array();
    }
    Ok(())
}

fn blmpop(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let MultiPop { keys, end, count } = MultiPop::parse(args, 2, parse_end)?;
    let timeout_ms = Block::parse_timeout_ms(args[1], db.now_ms())?;
    if !pop_first(db, &args[keys.clone()], end, Some(count), out)? {
        return Err(Block::on(keys, Kind::List, timeout_ms).into());
    }
    Ok(())
}

/// Returns whether there was an element to move.
fn move_element(
    db: &mut Db,
    args: &[&[u8]],
    out: &mut impl Reply,
    (from, to): (End, End),
) -> Result<bool, CommandError> {
    let Some(source) = db.peek(args[1]) else { return Ok(false) };
    let source = source.as_list().ok_or(CommandError::WrongType)?;
    let element = SmallVec::<[u8; 256]>::from_slice(&source.get(from.range(1, source.len()).start));
    // Pushing first keeps a list that turns on itself alive, with its deadline.
    push_and_notify(&mut db.list_mut(args[2])?, args[2], to, &[&element]);
    let mut source = db.list_mut(args[1])?;
    source.remove(from.range(1, source.view().len()));
    notify_taken(&source, pop_name(from), args[1]);
    out.bulk(&element);
    Ok(true)
}

fn move_or_null(db: &mut Db, args: &[&[u8]], out: &mut impl Reply, ends: (End, End)) -> Outcome {
    if !move_element(db, args, out, ends)? {
        out.null();
    }
    Ok(())
}

fn move_or_block(
    db: &mut Db,
    args: &[&[u8]],
    out: &mut impl Reply,
    ends: (End, End),
    effect: &[&[u8]],
) -> Outcome {
    let timeout_ms = Block::parse_timeout_ms(args[args.len() - 1], db.now_ms())?;
    if !move_element(db, args, out, ends)? {
        return Err(Block { moves: true, ..Block::on(1..2, Kind::List, timeout_ms) }.into());
    }
    db.effect(effect);
    Ok(())
}

fn llen(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(db.list(args[1])?.map_or(0, |list| list.len()));
    Ok(())
}

fn lindex(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let element = match db.list(args[1])? {
        Some(list) => resolve_index(parse_i64(args[2])?, list.len()).map(|index| list.get(index)),
        None => None,
    };
    out.bulk_or_null(element.as_deref());
    Ok(())
}

fn lrange(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (first, last) = (parse_i64(args[2])?, parse_i64(args[3])?);
    let list = db.list(args[1])?.unwrap_or_default();
    let range = index_range(first, last, list.len());
    out.array(range.len());
    list.range(range).for_each(|element| {
        out.bulk(&element);
        db.pace(1);
    });
    Ok(())
}

fn lpos(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (mut rank, mut count, mut within) = (1, None, usize::MAX);
    for option in args[3..].chunks(2) {
        match *option {
            [name, value] if is(name, "rank") => rank = parse_rank(value)?,
            [name, value] if is(name, "count") => count = Some(parse_limit(value, "COUNT")?),
            [name, value] if is(name, "maxlen") => within = parse_limit(value, "MAXLEN")?,
            _ => return Err(CommandError::Syntax),
        }
    }
    let list = db.list(args[1])?.unwrap_or_default();
    let from = if rank > 0 { Front } else { Back };
    let positions = list.positions(args[2], from, within, db).skip(rank.unsigned_abs() as usize - 1);
    let found: SmallVec<[usize; 8]> = positions.take(count.unwrap_or(1)).collect();
    match count {
        Some(_) => out.array(found.len()),
        None if found.is_empty() => out.null(),
        None => {}
    }
    found.into_iter().for_each(|index| out.count(index));
    Ok(())
}

fn parse_rank(arg: &[u8]) -> Result<i64, CommandError> {
    match parse_signed_count(arg)? {
        0 => Err("ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
                  or use negative to start from the end of the list"
            .into()),
        rank => Ok(rank),
    }
}

fn lset(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let mut list = db.list_mut(args[1])?;
    if list.view().is_empty() {
        return Err(CommandError::NoSuchKey);
    }
    let index = resolve_index(parse_i64(args[2])?, list.view().len()).ok_or("ERR index out of range")?;
    list.set(index, args[3]);
    db.notify(Events::LIST, "lset", args[1]);
    out.ok();
    Ok(())
}

fn linsert(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let is_after = is(args[2], "after");
    if !is_after && !is(args[2], "before") {
        return Err(CommandError::Syntax);
    }
    let mut list = db.list_mut(args[1])?;
    let len = list.view().len();
    let pivot = list.view().positions(args[3], Front, len, list.db()).next();
    match pivot {
        Some(pivot) => {
            list.insert(pivot + usize::from(is_after), args[4]);
            db.notify(Events::LIST, "linsert", args[1]);
            out.count(len + 1);
        }
        None => out.integer(if len == 0 { 0 } else { -1 }),
    }
    Ok(())
}

fn lrem(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (from, count) = match parse_signed_count(args[2])? {
        0 => (Front, usize::MAX),
        count => (if count > 0 { Front } else { Back }, count.unsigned_abs() as usize),
    };
    let mut list = db.list_mut(args[1])?;
    let removed = list.remove_equal(args[3], from, count);
    if removed > 0 {
        notify_taken(&list, "lrem", args[1]);
    }
    out.count(removed);
    Ok(())
}

fn ltrim(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (first, last) = (parse_i64(args[2])?, parse_i64(args[3])?);
    let mut list = db.list_mut(args[1])?;
    let len = list.view().len();
    if len > 0 {
        let kept = index_range(first, last, len);
        list.remove(kept.end..len);
        list.remove(0..kept.start);
        notify_taken(&list, "ltrim", args[1]);
    }
    out.ok();
    Ok(())
}
