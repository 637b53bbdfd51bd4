//! Commands that take a sorted set's lowest or highest elements, waiting for some if need be.

use std::ops::Range;

use keyspace::Kind;

use super::{Listing, remove_with};
use crate::block::Block;
use crate::parse::{MultiPop, parse_count};
use crate::prelude::*;

pub(super) fn commands<R: Reply>() -> Vec<Command<R>> {
    vec![
        Command::new("zpopmin", AtLeast(2), WRITE | FAST, Keys::At(1), zpop::<false>),
        Command::new("zpopmax", AtLeast(2), WRITE | FAST, Keys::At(1), zpop::<true>),
        Command::new("bzpopmin", AtLeast(3), WRITE | FAST | BLOCKS, Keys::BeforeLast, bzpop::<false>),
        Command::new("bzpopmax", AtLeast(3), WRITE | FAST | BLOCKS, Keys::BeforeLast, bzpop::<true>),
        Command::new("zmpop", AtLeast(4), WRITE, Keys::Counted(1), zmpop),
        Command::new("bzmpop", AtLeast(5), WRITE | BLOCKS, Keys::Counted(2), bzmpop),
    ]
}

/// The plain command, and the event, for a pop from either end.
fn name(highest: bool) -> &'static str {
    if highest { "zpopmax" } else { "zpopmin" }
}

/// Takes up to `count` elements, and returns how many. If there are any, `start` begins the reply.
#[inline]
fn pop<R: Reply>(
    db: &mut Db,
    key: &[u8],
    (highest, count): (bool, usize),
    listing: Listing,
    out: &mut R,
    start: impl FnOnce(usize, &mut R),
) -> Result<usize, CommandError> {
    remove_with(db, key, name(highest), |zset| {
        let (view, db) = (zset.view(), zset.db());
        let count = count.min(view.len());
        if count > 0 {
            let ranks = if highest { view.len() - count..view.len() } else { 0..count };
            start(count, out);
            view.visit(ranks.clone(), highest, |element| {
                listing.write(element, out);
                db.pace(1);
            });
            zset.remove_range(ranks);
        }
        count
    })
}

fn zpop<const HIGHEST: bool>(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (count, listing) = match args[2..] {
        [] => (1, Listing::Flat),
        [count] => (parse_count(count)?, Listing::WithScores),
        _ => return Err(CommandError::Syntax),
    };
    if pop(db, args[1], (HIGHEST, count), listing, out, |len, out| listing.start(len, out))? == 0 {
        out.array(0);
    }
    Ok(())
}

/// Pops from the first of the keys that exists, and returns whether one does. The reply names the key.
fn pop_first(
    db: &mut Db,
    keys: &[&[u8]],
    (highest, count): (bool, usize),
    listing: Listing,
    out: &mut impl Reply,
) -> Result<bool, CommandError> {
    for key in keys {
        let taken = pop(db, key, (highest, count), listing, out, |len, out| {
            out.array(if listing == Listing::Flat { 3 } else { 2 });
            out.bulk(key);
            if listing != Listing::Flat {
                listing.start(len, out);
            }
        })?;
        if taken > 0 {
            db.effect(&[name(highest).as_bytes(), key, itoa::Buffer::new().format(taken).as_bytes()]);
            return Ok(true);
        }
        db.pace(1);
    }
    Ok(false)
}

fn unless_served(is_served: bool, keys: Range<usize>, timeout_ms: u64) -> Outcome {
    if is_served { Ok(()) } else { Err(Block::on(keys, Kind::Zset, timeout_ms).into()) }
}

fn bzpop<const HIGHEST: bool>(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let keys = 1..args.len() - 1;
    let timeout_ms = Block::parse_timeout_ms(args[keys.end], db.now_ms())?;
    unless_served(pop_first(db, &args[keys.clone()], (HIGHEST, 1), Listing::Flat, out)?, keys, timeout_ms)
}

fn parse_end(arg: &[u8]) -> Result<bool, CommandError> {
    meaning_of(arg, [("min", false), ("max", true)]).ok_or(CommandError::Syntax)
}

fn zmpop(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let MultiPop { keys, end, count } = MultiPop::parse(args, 1, parse_end)?;
    if !pop_first(db, &args[keys], (end, count), Listing::Pairs, out)? {
        out.null_array();
    }
    Ok(())
}

fn bzmpop(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let MultiPop { keys, end, count } = MultiPop::parse(args, 2, parse_end)?;
    let timeout_ms = Block::parse_timeout_ms(args[1], db.now_ms())?;
    unless_served(pop_first(db, &args[keys.clone()], (end, count), Listing::Pairs, out)?, keys, timeout_ms)
}
