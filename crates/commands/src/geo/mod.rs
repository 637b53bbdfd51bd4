//! Geo commands. An index is a sorted set whose scores are the numbers of geohash cells.

mod area;
mod cell;
mod query;
mod search;
mod sphere;

use keyspace::{Scored, ZsetRef};
use smallvec::SmallVec;

use self::cell::{Cell, FINEST};
use self::query::{Form, parse_point, parse_unit_m, radius_keys};
use self::search::search;
use self::sphere::Point;
use crate::prelude::*;
use crate::zsets::{self, AddOptions};

pub(crate) fn commands<R: Reply>() -> Vec<Command<R>> {
    use Form::*;
    let reader = |name, words, handler| Command::<R>::new(name, AtLeast(words), READ, Keys::At(1), handler);
    let writer = |name, words, keys, handler| {
        Command::<R>::new(name, AtLeast(words), WRITE | GROWS | SWELLS, keys, handler)
    };
    let stored = Keys::Found(radius_keys);
    vec![
        Command::<R>::new("geoadd", AtLeast(5), WRITE | GROWS, Keys::At(1), geoadd).naming(Elements::Last),
        reader("geopos", 2, geopos).naming(Elements::From(2)),
        reader("geohash", 2, geohash).naming(Elements::From(2)),
        reader("geodist", 4, geodist).naming(Elements::From(2)),
        reader("geosearch", 7, |db, args, out| search(db, args, Search, false, out)),
        writer("geosearchstore", 8, Keys::Pair, |db, args, out| search(db, args, Search, true, out)),
        reader("georadius_ro", 6, |db, args, out| search(db, args, AroundPoint, false, out)),
        writer("georadius", 6, stored, |db, args, out| search(db, args, AroundPoint, true, out)),
        reader("georadiusbymember_ro", 5, |db, args, out| search(db, args, AroundMember, false, out)),
        writer("georadiusbymember", 5, stored, |db, args, out| search(db, args, AroundMember, true, out)),
    ]
}

fn position(index: ZsetRef<'_>, member: &[u8]) -> Option<Point> {
    index.score(member).map(|score| Cell::of_score(score).center())
}

fn write_point(point: Point, out: &mut impl Reply) {
    out.array(2);
    out.double(point.longitude);
    out.double(point.latitude);
}

/// With four decimals.
fn write_distance(distance: f64, out: &mut impl Reply) {
    let scaled = (distance * 10_000.0).round_ties_even() as u64;
    let mut text = SmallVec::<[u8; 32]>::from_slice(itoa::Buffer::new().format(scaled / 10_000).as_bytes());
    text.push(b'.');
    text.extend([1000, 100, 10, 1].map(|place| b'0' + (scaled / place % 10) as u8));
    out.bulk(&text);
}

fn geoadd(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let exclusive = AddOptions::NX | AddOptions::XX;
    let (options, rest) = AddOptions::parse(&args[2..], exclusive | AddOptions::CH);
    let ((triples @ [_, ..], []), false) = (rest.as_chunks(), options.contains(exclusive)) else {
        return Err(CommandError::Syntax);
    };
    let mut elements = SmallVec::<[Scored<'_>; 8]>::new();
    for &[longitude, latitude, member] in triples {
        elements.push((member, Cell::containing(parse_point(longitude, latitude)?, FINEST).scores().start));
        db.pace(1);
    }
    zsets::add(db, args[1], options, &elements, out)
}

fn each_position<R: Reply>(
    db: &Db,
    args: &[&[u8]],
    out: &mut R,
    write: impl Fn(Option<Point>, &mut R),
) -> Outcome {
    let index = db.zset(args[1])?.unwrap_or_default();
    out.array(args.len() - 2);
    for member in &args[2..] {
        write(position(index, member), out);
        db.pace(1);
    }
    Ok(())
}

fn geopos(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    each_position(db, args, out, |point, out| match point {
        Some(point) => write_point(point, out),
        None => out.null_array(),
    })
}

fn geohash(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    each_position(db, args, out, |point, out| {
        out.bulk_or_null(point.map(cell::geohash).as_ref().map(|hash| &hash[..]))
    })
}

fn geodist(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let unit_m = match args[4..] {
        [] => 1.0,
        [unit] => parse_unit_m(unit)?,
        _ => return Err(CommandError::Syntax),
    };
    let index = db.zset(args[1])?.unwrap_or_default();
    match position(index, args[2]).zip(position(index, args[3])) {
        Some((from, to)) => write_distance(from.distance_m(to) / unit_m, out),
        None => out.null(),
    }
    Ok(())
}
