//! Sorted set commands that go by member, or in no order.

use fastrand::Rng;
use keyspace::{Kind, Scored, ZsetRef};
use resp::number::DoubleText;
use smallvec::SmallVec;

use super::remove_with;
use crate::parse::parse_f64;
use crate::prelude::*;
use crate::sample::{Population, Sample};
use crate::scan::{ScanOptions, parse_cursor, start_page};

pub(super) fn commands<R: Reply>() -> Vec<Command<R>> {
    vec![
        Command::new("zadd", AtLeast(4), WRITE | GROWS | FAST, Keys::At(1), zadd::<false>)
            .naming(Elements::Last),
        Command::new("zincrby", Exactly(4), WRITE | GROWS | FAST, Keys::At(1), zadd::<true>)
            .naming(Elements::Last),
        Command::new("zrem", AtLeast(3), WRITE | FAST, Keys::At(1), zrem).naming(Elements::From(2)),
        Command::new("zcard", Exactly(2), READ | FAST, Keys::At(1), zcard),
        Command::new("zscore", Exactly(3), READ | FAST, Keys::At(1), zscore).naming(Elements::At(2)),
        Command::new("zmscore", AtLeast(3), READ | FAST, Keys::At(1), zmscore).naming(Elements::From(2)),
        Command::new("zrank", AtLeast(3), READ | FAST, Keys::At(1), zrank::<false>).naming(Elements::At(2)),
        Command::new("zrevrank", AtLeast(3), READ | FAST, Keys::At(1), zrank::<true>).naming(Elements::At(2)),
        Command::new("zrandmember", AtLeast(2), READ | RANDOM, Keys::At(1), zrandmember),
        Command::new("zscan", AtLeast(3), READ | RANDOM, Keys::At(1), zscan),
    ]
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub(crate) struct AddOptions: u8 {
        const NX = 1;
        const XX = 1 << 1;
        const GT = 1 << 2;
        const LT = 1 << 3;
        const CH = 1 << 4;
        const INCR = 1 << 5;
    }
}

impl AddOptions {
    /// Reads the `allowed` options that `args` starts with, and returns the rest too.
    #[inline]
    pub(crate) fn parse<'a, 'b>(mut args: &'a [&'b [u8]], allowed: Self) -> (Self, &'a [&'b [u8]]) {
        let mut options = Self::empty();
        while let [arg @ [b'A'..=b'z', ..], rest @ ..] = args
            && let Some((_, option)) = allowed.iter_names().find(|(name, _)| is(arg, name))
        {
            (options, args) = (options | option, rest);
        }
        (options, args)
    }

    /// The score that a member is to have, if the options let it be written.
    #[inline]
    fn choose(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.contains(Self::XX)).then_some(given) };
        let new = if self.contains(Self::INCR) { old + given } else { given };
        let is_refused = self.contains(Self::NX)
            || self.contains(Self::GT) && new <= old
            || self.contains(Self::LT) && new >= old;
        (!is_refused).then_some(new)
    }
}

fn zadd<const INCREMENTS: bool>(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (mut options, rest) = AddOptions::parse(&args[2..], AddOptions::all());
    if INCREMENTS {
        options |= AddOptions::INCR;
    }
    let (pairs @ [_, ..], []) = rest.as_chunks() else { return Err(CommandError::Syntax) };
    if options.contains(AddOptions::NX | AddOptions::XX) {
        return Err("ERR XX and NX options at the same time are not compatible".into());
    }
    if (options & (AddOptions::NX | AddOptions::GT | AddOptions::LT)).bits().count_ones() > 1 {
        return Err("ERR GT, LT, and/or NX options at the same time are not compatible".into());
    }
    if options.contains(AddOptions::INCR) && pairs.len() > 1 {
        return Err("ERR INCR option supports a single increment-element pair".into());
    }
    let mut elements = SmallVec::<[Scored<'_>; 8]>::new();
    for &[score, member] in pairs {
        elements.push((member, parse_f64(score)?));
    }
    add(db, args[1], options, &elements, out)
}

/// `ZADD`, once its arguments are read.
#[inline]
pub(crate) fn add(
    db: &mut Db,
    key: &[u8],
    options: AddOptions,
    elements: &[Scored<'_>],
    out: &mut impl Reply,
) -> Outcome {
    let mut zset = db.zset_mut(key)?;
    zset.expect(elements.len());
    let (mut added, mut changed, mut last_score) = (0, 0, None);
    for &(member, score) in elements {
        let rescored = zset.rescore(member, |old| {
            last_score = options.choose(old, score);
            last_score.filter(|score| !score.is_nan())
        });
        if rescored.change().is_some() {
            changed += 1;
            added += usize::from(rescored.old.is_none());
        }
        zset.db().pace(2);
    }
    let increments = options.contains(AddOptions::INCR);
    if changed > 0 {
        db.notify(Events::ZSET, if increments { "zincr" } else { "zadd" }, key);
    }
    match last_score {
        // Only an increment can give this, and it has no other element to write.
        Some(score) if score.is_nan() => return Err("ERR resulting score is not a number (NaN)".into()),
        score if increments => score_or_null(score, out),
        _ => out.count(if options.contains(AddOptions::CH) { changed } else { added }),
    }
    Ok(())
}

#[inline]
fn score_or_null(score: Option<f64>, out: &mut impl Reply) {
    match score {
        Some(score) => out.double(score),
        None => out.null(),
    }
}

fn zrem(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(remove_with(db, args[1], "zrem", |zset| {
        let remove = |member: &&&[u8]| {
            zset.db().pace(2);
            zset.remove(member)
        };
        args[2..].iter().filter(remove).count()
    })?);
    Ok(())
}

fn zcard(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.count(db.zset(args[1])?.map_or(0, ZsetRef::len));
    Ok(())
}

fn zscore(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    score_or_null(db.zset(args[1])?.and_then(|zset| zset.score(args[2])), out);
    Ok(())
}

fn zmscore(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let zset = db.zset(args[1])?.unwrap_or_default();
    out.array(args.len() - 2);
    for member in &args[2..] {
        score_or_null(zset.score(member), out);
        db.pace(1);
    }
    Ok(())
}

fn zrank<const DESCENDING: bool>(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let with_score = match args[3..] {
        [] => false,
        [option] if is(option, "withscore") => true,
        [_] => return Err(CommandError::Syntax),
        _ => return Err(CommandError::arity_of(args)),
    };
    let zset = db.zset(args[1])?.unwrap_or_default();
    let directed = |rank| if DESCENDING { zset.len() - 1 - rank } else { rank };
    match (zset.rank(args[2]), with_score) {
        (None, false) => out.null(),
        (None, true) => out.null_array(),
        (Some((rank, _)), false) => out.count(directed(rank)),
        (Some((rank, score)), true) => {
            out.array(2);
            out.count(directed(rank));
            out.double(score);
        }
    }
    Ok(())
}

impl<'a> Population for ZsetRef<'a> {
    type Element = Scored<'a>;

    fn len(&self) -> usize {
        ZsetRef::len(*self)
    }

    fn elements(&self) -> impl Iterator<Item = Scored<'a>> {
        self.iter()
    }

    fn random(&self, rng: &mut Rng) -> Scored<'a> {
        ZsetRef::random(*self, rng).expect("a stored sorted set is not empty")
    }

    fn is_packed(&self) -> bool {
        ZsetRef::is_packed(*self)
    }

    fn name(element: &Self::Element) -> &[u8] {
        element.0
    }

    fn write_value(element: &Self::Element, out: &mut impl Reply) {
        out.double(element.1);
    }
}

fn zrandmember(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    Sample::parse(args, Some("withscores"))?.reply(db, db.zset(args[1])?, out);
    Ok(())
}

fn zscan(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (mut cursor, mut page) = (parse_cursor(args[2])?, SmallVec::<[Scored<'_>; 32]>::new());
    cursor = match db.zset(args[1])? {
        None => 0,
        Some(zset) => {
            let options = ScanOptions::parse(&args[3..], Some(Kind::Zset))?;
            zset.scan(cursor, options.count, |element| {
                page.extend(options.accepts(db, element.0).then_some(element));
                db.pace(1);
            })
        }
    };
    start_page(out, cursor, page.len() * 2);
    for (member, score) in page {
        out.bulk(member);
        out.bulk(&DoubleText::new(score));
        db.pace(1);
    }
    Ok(())
}
