//! Commands that count, read, store or remove a range of a sorted set.

use std::ops::Range;

use keyspace::{Cut, ZsetRef};
use resp::number::parse_f64_leniently;

use super::{Listing, remove_with};
use crate::parse::index_range;
use crate::prelude::*;

pub(super) fn commands<R: Reply>() -> Vec<Command<R>> {
    let key = Keys::At(1);
    let reader = |name, handler| Command::<R>::new(name, AtLeast(4), READ, key, handler);
    let counter = |name, handler| Command::<R>::new(name, Exactly(4), READ | FAST, key, handler);
    let remover = |name, handler| Command::<R>::new(name, Exactly(4), WRITE, key, handler);
    vec![
        reader("zrange", |db, args, out| read(db, args, None, out)),
        reader("zrevrange", |db, args, out| read(db, args, Some((By::Rank, true)), out)),
        reader("zrangebyscore", |db, args, out| read(db, args, Some((By::Score, false)), out)),
        reader("zrevrangebyscore", |db, args, out| read(db, args, Some((By::Score, true)), out)),
        reader("zrangebylex", |db, args, out| read(db, args, Some((By::Lex, false)), out)),
        reader("zrevrangebylex", |db, args, out| read(db, args, Some((By::Lex, true)), out)),
        Command::new("zrangestore", AtLeast(5), WRITE | GROWS | SWELLS, Keys::Pair, zrangestore),
        counter("zcount", |db, args, out| count(db, args, By::Score, out)),
        counter("zlexcount", |db, args, out| count(db, args, By::Lex, out)),
        remover("zremrangebyrank", |db, args, out| remove(db, args, By::Rank, "zremrangebyrank", out)),
        remover("zremrangebyscore", |db, args, out| remove(db, args, By::Score, "zremrangebyscore", out)),
        remover("zremrangebylex", |db, args, out| remove(db, args, By::Lex, "zremrangebylex", out)),
    ]
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum By {
    Rank,
    Score,
    Lex,
}

enum Bounds<'a> {
    Ranks(i64, i64),
    Cuts(Cut<'a>, Cut<'a>),
}

impl<'a> Bounds<'a> {
    #[inline(always)]
    fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Result<Self, CommandError> {
        let (cuts, error) = match by {
            By::Rank => return Ok(Self::Ranks(parse_i64(min)?, parse_i64(max)?)),
            By::Score => (score_cut(min, false).zip(score_cut(max, true)), "ERR min or max is not a float"),
            By::Lex => {
                (lex_cut(min, false).zip(lex_cut(max, true)), "ERR min or max not valid string range item")
            }
        };
        let (low, high) = cuts.ok_or(error)?;
        Ok(Self::Cuts(low, high))
    }

    #[inline]
    fn ranks(&self, zset: ZsetRef<'_>) -> Range<usize> {
        match *self {
            Self::Ranks(first, last) => index_range(first, last, zset.len()),
            Self::Cuts(low, high) => zset.between(low, high),
        }
    }
}

#[inline]
fn score_cut(bound: &[u8], is_max: bool) -> Option<Cut<'static>> {
    Some(match bound {
        b"-inf" if !is_max => Cut::START,
        b"+inf" if is_max => Cut::END,
        [b'(', score @ ..] => Cut::at_score(parse_f64_leniently(score)?, !is_max),
        score => Cut::at_score(parse_f64_leniently(score)?, is_max),
    })
}

fn lex_cut(bound: &[u8], is_max: bool) -> Option<Cut<'_>> {
    match bound {
        [b'-'] | [b'-', 0, ..] => Some(Cut::START),
        [b'+'] | [b'+', 0, ..] => Some(Cut::END),
        [b'(', member @ ..] => Some(Cut::at_member(member, !is_max)),
        [b'[', member @ ..] => Some(Cut::at_member(member, is_max)),
        _ => None,
    }
}

/// What `ZRANGE` and its relatives ask for.
struct Query<'a> {
    bounds: Bounds<'a>,
    descending: bool,
    offset: usize,
    limit: usize,
    listing: Listing,
}

impl<'a> Query<'a> {
    /// Reads what follows the key. `named` is the kind of range and whether it descends, if the
    /// command's name says so.
    #[inline]
    fn parse(args: &[&'a [u8]], named: Option<(By, bool)>, stores: bool) -> Result<Self, CommandError> {
        let (mut by, mut descending) = named.unzip();
        let (mut offset, mut limit, mut listing) = (0, -1, Listing::Members);
        let mut options = &args[2..];
        while let [option, rest @ ..] = options {
            options = rest;
            match rest {
                _ if !stores && is(option, "withscores") => listing = Listing::WithScores,
                [first, second, rest @ ..] if is(option, "limit") => {
                    (offset, limit, options) = (parse_i64(first)?, parse_i64(second)?, rest);
                }
                _ if descending.is_none() && is(option, "rev") => descending = Some(true),
                _ if by.is_none() && is(option, "byscore") => by = Some(By::Score),
                _ if by.is_none() && is(option, "bylex") => by = Some(By::Lex),
                _ => return Err(CommandError::Syntax),
            }
        }
        let (by, descending) = (by.unwrap_or(By::Rank), descending.unwrap_or(false));
        if by == By::Rank && limit != -1 {
            let error =
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX";
            return Err(error.into());
        }
        if by == By::Lex && listing == Listing::WithScores {
            return Err("ERR syntax error, WITHSCORES not supported in combination with BYLEX".into());
        }
        let (min, max) = if descending && by != By::Rank { (args[1], args[0]) } else { (args[0], args[1]) };
        // A negative offset skips everything, and a negative limit is none.
        let [offset, limit] = [if by == By::Rank { 0 } else { offset }, limit]
            .map(|count| count.try_into().unwrap_or(usize::MAX));
        Ok(Self { bounds: Bounds::parse(by, min, max)?, descending, offset, limit, listing })
    }

    #[inline]
    fn ranks(&self, zset: ZsetRef<'_>) -> Range<usize> {
        let all = self.bounds.ranks(zset);
        let skipped = self.offset.min(all.len());
        let len = self.limit.min(all.len() - skipped);
        let start = match self.bounds {
            _ if !self.descending => all.start + skipped,
            Bounds::Ranks(..) => zset.len() - all.end,
            Bounds::Cuts(..) => all.end - skipped - len,
        };
        start..start + len
    }
}

fn read(db: &mut Db, args: &[&[u8]], named: Option<(By, bool)>, out: &mut impl Reply) -> Outcome {
    let query = Query::parse(&args[2..], named, false)?;
    let zset = db.zset(args[1])?.unwrap_or_default();
    let ranks = query.ranks(zset);
    query.listing.start(ranks.len(), out);
    zset.visit(ranks, query.descending, |element| {
        query.listing.write(element, out);
        db.pace(1);
    });
    Ok(())
}

fn zrangestore(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let query = Query::parse(&args[3..], None, true)?;
    let zset = db.zset(args[2])?.unwrap_or_default();
    let elements: Vec<_> = zset.range(query.ranks(zset)).inspect(|_| db.pace(1)).collect();
    out.count(elements.len());
    store_result(db, args[1], db.build_zset(elements), (Events::ZSET, "zrangestore"));
    Ok(())
}

fn count(db: &mut Db, args: &[&[u8]], by: By, out: &mut impl Reply) -> Outcome {
    let bounds = Bounds::parse(by, args[2], args[3])?;
    out.count(db.zset(args[1])?.map_or(0, |zset| bounds.ranks(zset).len()));
    Ok(())
}

#[inline]
fn remove(db: &mut Db, args: &[&[u8]], by: By, event: &'static str, out: &mut impl Reply) -> Outcome {
    let bounds = Bounds::parse(by, args[2], args[3])?;
    out.count(remove_with(db, args[1], event, |zset| {
        let ranks = bounds.ranks(zset.view());
        zset.remove_range(ranks.clone());
        ranks.len()
    })?);
    Ok(())
}
