//! Unions, intersections and differences of sorted sets and plain ones.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use either::Either;
use keyspace::{Element, Scored, SetRef, ZsetRef};

use super::Listing;
use crate::error::printable;
use crate::parse::parse_cardinality_limit;
use crate::prelude::*;

pub(super) fn commands<R: Reply>() -> Vec<Command<R>> {
    use Operation::*;
    let reader = |name, handler| Command::<R>::new(name, AtLeast(3), READ, Keys::Counted(1), handler);
    let writer = |name, handler| {
        Command::<R>::new(name, AtLeast(4), WRITE | GROWS | SWELLS, Keys::StoreCounted, handler)
    };
    vec![
        reader("zunion", |db, args, out| list(db, args, Union, out)),
        reader("zinter", |db, args, out| list(db, args, Intersection, out)),
        reader("zdiff", |db, args, out| list(db, args, Difference, out)),
        reader("zintercard", zintercard),
        writer("zunionstore", |db, args, out| keep(db, args, Union, "zunionstore", out)),
        writer("zinterstore", |db, args, out| keep(db, args, Intersection, "zinterstore", out)),
        writer("zdiffstore", |db, args, out| keep(db, args, Difference, "zdiffstore", out)),
    ]
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// Sums the weights alone.
    Count,
}

impl Aggregate {
    fn parse(arg: &[u8]) -> Result<Self, CommandError> {
        let names = [("sum", Self::Sum), ("min", Self::Min), ("max", Self::Max), ("count", Self::Count)];
        meaning_of(arg, names).ok_or(CommandError::Syntax)
    }

    fn term(self, score: f64, weight: f64) -> f64 {
        if matches!(self, Self::Count) { weight } else { score * weight }
    }

    fn combine(self, total: f64, term: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_for_nan(total + term),
            Self::Min if term < total => term,
            Self::Max if term > total => term,
            Self::Min | Self::Max => total,
        }
    }
}

fn zero_for_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

/// A set of integers has no digits to borrow until they are written out here. That is done once, however
/// often the set is named.
type Spelling<'a> = Rc<OnceCell<Vec<Element<'a>>>>;

enum Members<'a> {
    Scored(ZsetRef<'a>),
    /// Each scores one.
    Plain(SetRef<'a>, Spelling<'a>),
}

struct Input<'a> {
    members: Members<'a>,
    weight: f64,
}

impl<'a> Input<'a> {
    fn open(
        db: &'a Db,
        key: &[u8],
        spellings: &mut BTreeMap<&'a [u8], Spelling<'a>>,
    ) -> Result<Self, CommandError> {
        db.pace(1);
        let members = match db.read(key) {
            None => Members::Scored(ZsetRef::default()),
            Some(record) => match record.as_set() {
                Some(set) => Members::Plain(set, spellings.entry(record.key()).or_default().clone()),
                None => Members::Scored(record.as_zset().ok_or(CommandError::WrongType)?),
            },
        };
        Ok(Self { members, weight: 1.0 })
    }

    fn len(&self) -> usize {
        match self.members {
            Members::Scored(zset) => zset.len(),
            Members::Plain(set, _) => set.len(),
        }
    }

    fn score(&self, db: &Db, member: &[u8]) -> Option<f64> {
        db.pace(steps_for(member));
        match self.members {
            Members::Scored(zset) => zset.score(member),
            Members::Plain(set, _) => set.contains(member).then_some(1.0),
        }
    }

    fn elements(&self) -> impl Iterator<Item = Scored<'_>> {
        let (set, spelling) = match self.members {
            Members::Scored(zset) => return Either::Left(zset.iter()),
            Members::Plain(set, ref spelling) => (set, spelling),
        };
        Either::Right(set.iter().enumerate().map(move |(index, member)| match member {
            Element::Stored(member) => (member, 1.0),
            Element::Digits(..) => (&*spelling.get_or_init(|| set.iter().collect())[index], 1.0),
        }))
    }
}

struct Request<'a> {
    db: &'a Db,
    inputs: Vec<Input<'a>>,
    aggregate: Aggregate,
    listing: Listing,
}

impl<'a> Request<'a> {
    /// Opens the keys that are counted at `args[at]`, and returns the arguments after them too.
    fn open<'b, 'c>(
        db: &'a Db,
        args: &'b [&'c [u8]],
        at: usize,
    ) -> Result<(Self, &'b [&'c [u8]]), CommandError> {
        let Ok(count @ 1..) = usize::try_from(parse_i64(args[at])?) else {
            let name = printable(args[0]).to_ascii_lowercase();
            return Err(format!("ERR at least 1 input key is needed for '{name}' command").into());
        };
        let (keys, options) = args[at + 1..].split_at_checked(count).ok_or(CommandError::Syntax)?;
        let mut spellings = BTreeMap::new();
        let inputs = keys.iter().map(|key| Input::open(db, key, &mut spellings)).collect::<Result<_, _>>()?;
        Ok((Self { db, inputs, aggregate: Aggregate::Sum, listing: Listing::Members }, options))
    }

    fn read_options(&mut self, mut options: &[&[u8]], operation: Operation, stores: bool) -> Outcome {
        let weighs = operation != Operation::Difference;
        while let [option, rest @ ..] = options {
            options = match (rest.split_at_checked(self.inputs.len()), rest) {
                (Some((weights, rest)), _) if weighs && is(option, "weights") => {
                    for (input, weight) in self.inputs.iter_mut().zip(weights) {
                        input.weight =
                            resp::number::parse_f64(weight).ok_or("ERR weight value is not a float")?;
                    }
                    rest
                }
                (_, [name, rest @ ..]) if weighs && is(option, "aggregate") => {
                    self.aggregate = Aggregate::parse(name)?;
                    rest
                }
                _ if !stores && is(option, "withscores") => {
                    self.listing = Listing::WithScores;
                    rest
                }
                _ => return Err(CommandError::Syntax),
            };
        }
        Ok(())
    }

    /// In no particular order.
    fn result(&mut self, operation: Operation) -> Vec<Scored<'_>> {
        match operation {
            Operation::Union => self.union(),
            Operation::Intersection => self.intersection().collect(),
            Operation::Difference => self.difference(),
        }
    }

    /// Redis adds scores up from the smallest input to the largest, and rounding shows the order.
    fn smallest_first(&mut self) {
        self.inputs.sort_by_key(Input::len);
    }

    fn union(&mut self) -> Vec<Scored<'_>> {
        self.smallest_first();
        let largest = self.inputs.last().map_or(0, Input::len);
        // Totals stay in the order met, which leaves little to sort where the inputs agree.
        let mut totals: Vec<Scored<'_>> = Vec::with_capacity(largest);
        let mut places = HashMap::with_capacity_and_hasher(largest, ahash::RandomState::new());
        for input in &self.inputs {
            for (member, score) in
                input.elements().take_while(|(member, _)| self.db.goes_on(steps_for(member)))
            {
                let term = zero_for_nan(self.aggregate.term(score, input.weight));
                let place = *places.entry(member).or_insert(totals.len());
                match totals.get_mut(place) {
                    Some((_, total)) => *total = self.aggregate.combine(*total, term),
                    None => totals.push((member, term)),
                }
            }
        }
        totals
    }

    fn intersection(&mut self) -> impl Iterator<Item = Scored<'_>> {
        self.smallest_first();
        let (db, aggregate, first, others) = (self.db, self.aggregate, &self.inputs[0], &self.inputs[1..]);
        first.elements().take_while(move |_| db.goes_on(1)).filter_map(move |(member, score)| {
            let mut total = zero_for_nan(aggregate.term(score, first.weight));
            for other in others {
                total = aggregate.combine(total, aggregate.term(other.score(db, member)?, other.weight));
            }
            Some((member, total))
        })
    }

    /// Probes the other inputs for each member, unless it is less work to walk through them all.
    fn difference(&self) -> Vec<Scored<'_>> {
        let (first, others) = (&self.inputs[0], &self.inputs[1..]);
        if first.len().saturating_mul(others.len()) <= 2 * self.inputs.iter().map(Input::len).sum::<usize>() {
            let is_alone =
                |(member, _): &Scored<'_>| others.iter().all(|other| other.score(self.db, member).is_none());
            return first.elements().take_while(|_| self.db.goes_on(1)).filter(is_alone).collect();
        }
        let mut left: HashMap<_, _, ahash::RandomState> =
            first.elements().inspect(|_| self.db.pace(1)).collect();
        for (member, _) in others
            .iter()
            .flat_map(Input::elements)
            .take_while(|(member, _)| self.db.goes_on(steps_for(member)))
        {
            left.remove(member);
        }
        left.into_iter().collect()
    }
}

fn list(db: &mut Db, args: &[&[u8]], operation: Operation, out: &mut impl Reply) -> Outcome {
    let (mut request, options) = Request::open(db, args, 1)?;
    request.read_options(options, operation, false)?;
    let (listing, mut elements) = (request.listing, request.result(operation));
    db.sort_by_score(&mut elements);
    listing.start(elements.len(), out);
    for element in elements {
        listing.write(element, out);
        db.pace(1);
    }
    Ok(())
}

fn keep(
    db: &mut Db,
    args: &[&[u8]],
    operation: Operation,
    event: &'static str,
    out: &mut impl Reply,
) -> Outcome {
    let result = {
        let (mut request, options) = Request::open(db, args, 2)?;
        request.read_options(options, operation, true)?;
        let elements = request.result(operation);
        out.count(elements.len());
        db.build_zset(elements)
    };
    store_result(db, args[1], result, (Events::ZSET, event));
    Ok(())
}

fn zintercard(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (mut request, options) = Request::open(db, args, 1)?;
    let limit = parse_cardinality_limit(options)?;
    out.count(request.intersection().take(limit).count());
    Ok(())
}
