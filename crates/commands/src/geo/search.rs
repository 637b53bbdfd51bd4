//! Runs a search, and lists or stores what it finds.

use keyspace::{Cut, ZsetRef};

use super::cell::Cell;
use super::query::{Form, Order, Query};
use super::{write_distance, write_point};
use crate::prelude::*;

struct Hit<'a> {
    member: &'a [u8],
    score: f64,
    /// In the query's unit.
    distance: f64,
    /// Equally distant points stay in the order in which they were found.
    sequence: usize,
}

pub(super) fn search(db: &mut Db, args: &[&[u8]], form: Form, writes: bool, out: &mut impl Reply) -> Outcome {
    let index = db.zset(args[1 + usize::from(form == Form::Search && writes)])?.unwrap_or_default();
    let query = Query::parse(args, form, writes, index)?;
    let hits = find(db, index, &query);
    let Some(destination) = query.destination else {
        out.array(hits.len());
        for hit in &hits {
            write_hit(hit, &query, out);
            db.pace(1);
        }
        return Ok(());
    };
    out.count(hits.len());
    let elements =
        hits.iter().map(|hit| (hit.member, if query.stores_distance { hit.distance } else { hit.score }));
    let event = if form == Form::Search { "geosearchstore" } else { "georadiusstore" };
    store_result(db, destination, db.build_zset(elements.collect()), (Events::ZSET, event));
    Ok(())
}

fn find<'a>(db: &Db, index: ZsetRef<'a>, query: &Query<'_>) -> Vec<Hit<'a>> {
    let Some((area, unit_m)) = query.area() else { return Vec::new() };
    let count = query.count.unwrap_or(usize::MAX);
    let candidates = area.cells().into_iter().map(Cell::scores).flat_map(|scores| {
        let onwards = index.range(index.between(Cut::at_score(scores.start, false), Cut::END));
        onwards.take_while(move |&(_, score)| score < scores.end)
    });
    let inside = candidates.enumerate().filter_map(|(sequence, (member, score))| {
        db.pace(1);
        let distance = area.distance_m(Cell::of_score(score).center())? / unit_m;
        Some(Hit { member, score, distance, sequence })
    });
    let mut hits: Vec<_> = inside.take(if query.any { count } else { usize::MAX }).collect();
    if let Some(order) = query.order {
        let compare = |left: &Hit<'_>, right: &Hit<'_>| {
            db.pace(1);
            let nearer = left.distance.total_cmp(&right.distance);
            let by_distance = if order == Order::NearestFirst { nearer } else { nearer.reverse() };
            by_distance.then(left.sequence.cmp(&right.sequence))
        };
        if count < hits.len() {
            hits.select_nth_unstable_by(count, compare);
            hits.truncate(count);
        }
        hits.sort_unstable_by(compare);
    }
    hits
}

fn write_hit(hit: &Hit<'_>, query: &Query<'_>, out: &mut impl Reply) {
    if query.details() > 0 {
        out.array(1 + query.details());
    }
    out.bulk(hit.member);
    if query.with_distance {
        write_distance(hit.distance, out);
    }
    if query.with_score {
        out.integer(hit.score as i64);
    }
    if query.with_point {
        write_point(Cell::of_score(hit.score).center(), out);
    }
}
