//! Intersections, unions and differences of sets.

use hashbrown::HashTable;
use keyspace::{Element, SetRef, Value};
use smallvec::SmallVec;

use super::write_members;
use crate::parse::parse_cardinality_limit;
use crate::prelude::*;

/// `None` stands for a missing key.
type Operands<'a> = SmallVec<[Option<SetRef<'a>>; 4]>;
type Operation = for<'a> fn(&Db, Operands<'a>) -> Vec<Element<'a>>;
/// A set with its length, unless it would be empty.
type Stored = Option<(Value<'static>, usize)>;

pub(super) fn commands<R: Reply>() -> Vec<Command<R>> {
    let reader = |name, handler| Command::new(name, AtLeast(2), READ | UNORDERED, Keys::From(1), handler);
    let writer =
        |name, handler| Command::new(name, AtLeast(3), WRITE | GROWS | SWELLS, Keys::From(1), handler);
    vec![
        Command::new("sintercard", AtLeast(3), READ, Keys::Counted(1), sintercard),
        reader("sinter", |db, args, out| reply(db, args, out, intersection)),
        reader("sunion", |db, args, out| reply(db, args, out, union)),
        reader("sdiff", |db, args, out| reply(db, args, out, difference)),
        writer("sinterstore", sinterstore),
        writer("sunionstore", sunionstore),
        writer("sdiffstore", sdiffstore),
    ]
}

fn operands<'a>(db: &'a Db, keys: &[&[u8]]) -> Result<Operands<'a>, CommandError> {
    Ok(keys.iter().inspect(|_| db.pace(1)).map(|key| db.set(key)).collect::<Result<_, _>>()?)
}

fn reply(db: &Db, args: &[&[u8]], out: &mut impl Reply, operation: Operation) -> Outcome {
    let members = operation(db, operands(db, &args[1..])?);
    out.set(members.len());
    write_members(db, members, out);
    Ok(())
}

fn to_value(db: &Db, members: &[Element<'_>]) -> Stored {
    Value::set(members.iter().copied().inspect(|_| db.pace(2)), db.settings())
        .map(|value| (value, members.len()))
}

/// Starts from the largest set if that is large, which spares hashing its members.
fn union_value(db: &Db, sets: Operands<'_>) -> Stored {
    let (index, largest) = sets.iter().enumerate().max_by_key(|(_, set)| set.map(SetRef::len))?;
    let others = sets[..index].iter().chain(&sets[index + 1..]).flatten().flat_map(|set| set.iter());
    let extended =
        (*largest)?.extended(others.take_while(|member| db.goes_on(1 + steps_for(member))), db.settings());
    extended.or_else(|| to_value(db, &union(db, sets)))
}

fn sinterstore(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let result = to_value(db, &intersection(db, operands(db, &args[2..])?));
    store(db, args[1], result, "sinterstore", out)
}

fn sunionstore(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let result = union_value(db, operands(db, &args[2..])?);
    store(db, args[1], result, "sunionstore", out)
}

fn sdiffstore(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let result = to_value(db, &difference(db, operands(db, &args[2..])?));
    store(db, args[1], result, "sdiffstore", out)
}

fn store(
    db: &mut Db,
    destination: &[u8],
    result: Stored,
    event: &'static str,
    out: &mut impl Reply,
) -> Outcome {
    out.count(result.as_ref().map_or(0, |(_, len)| *len));
    store_result(db, destination, result.map(|(value, _)| value), (Events::SET, event));
    Ok(())
}

fn sintercard(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let count = parse_positive(args[1]).ok_or("ERR numkeys should be greater than 0")?;
    let split = args[2..].split_at_checked(count);
    let (keys, options) = split.ok_or("ERR Number of keys can't be greater than number of args")?;
    let (limit, mut common) = (parse_cardinality_limit(options)?, 0);
    visit_common(db, operands(db, keys)?, |_| {
        common += 1;
        common != limit
    });
    out.count(common);
    Ok(())
}

#[inline]
fn contains(db: &Db, set: SetRef<'_>, member: &[u8]) -> bool {
    db.pace(steps_for(member) + if set.is_packed() { set.len() / 16 } else { 0 });
    set.contains(member)
}

/// Walks the smallest set, and asks the others from the smallest up, until `visit` gives false.
fn visit_common<'a>(db: &Db, mut sets: Operands<'a>, mut visit: impl FnMut(&Element<'a>) -> bool) {
    sets.sort_by_key(|set| set.map(SetRef::len));
    let [Some(smallest), others @ ..] = &sets[..] else { return };
    smallest.visit_while(|member| {
        let is_common = others.iter().flatten().all(|&set| contains(db, set, member));
        (!is_common || visit(member)) && db.goes_on(1)
    });
}

/// Faster than `collect`, which resumes the nested iterators for every member.
fn gather<'a>(members: impl Iterator<Item = Element<'a>>) -> Vec<Element<'a>> {
    let mut gathered = Vec::with_capacity(16);
    members.for_each(|member| gathered.push(member));
    gathered
}

fn intersection<'a>(db: &Db, sets: Operands<'a>) -> Vec<Element<'a>> {
    let mut members = Vec::with_capacity(16);
    visit_common(db, sets, |&member| {
        members.push(member);
        true
    });
    members
}

fn union<'a>(db: &Db, sets: Operands<'a>) -> Vec<Element<'a>> {
    /// Up to this many large sets, asking the earlier ones costs less than building an index.
    const FEW_SETS: usize = 3;
    if sets.len() <= FEW_SETS && sets.iter().flatten().all(|set| !set.is_packed() && !set.is_integers()) {
        let parts =
            sets.iter().enumerate().filter_map(|(index, set)| Some(absent_from(db, (*set)?, &sets[..index])));
        return gather(parts.flatten());
    }
    let mut members = Distinct::of(db, &sets).members;
    if members.len() <= db.settings().set_max_intset_entries
        && sets.iter().flatten().all(|set| set.is_integers())
    {
        members.sort_by_cached_key(|member| resp::number::parse_i64(member));
    }
    members
}

fn difference<'a>(db: &Db, sets: Operands<'a>) -> Vec<Element<'a>> {
    let (Some(first), others) = (sets[0], &sets[1..]) else { return Vec::new() };
    let others: Operands = others.iter().copied().filter(Option::is_some).collect();
    // Asking every other set about every member would be quadratic if there are many small ones.
    if first.len().saturating_mul(others.len()) / 4 <= first.len() + total_len(&others) {
        gather(absent_from(db, first, &others))
    } else {
        let excluded = Distinct::of(db, &others);
        gather(first.iter().inspect(|_| db.pace(1)).filter(|member| !excluded.contains(member)))
    }
}

fn absent_from<'a>(
    db: &Db,
    set: SetRef<'a>,
    others: &[Option<SetRef<'_>>],
) -> impl Iterator<Item = Element<'a>> {
    set.iter()
        .take_while(|_| db.goes_on(1))
        .filter(move |member| !others.iter().flatten().any(|&other| contains(db, other, member)))
}

fn total_len(sets: &[Option<SetRef<'_>>]) -> usize {
    sets.iter().flatten().map(|set| set.len()).sum()
}

/// The members of several sets, each once, in the order met.
struct Distinct<'a> {
    members: Vec<Element<'a>>,
    /// The hash of each member, and its index.
    index: HashTable<(u64, usize)>,
    hasher: ahash::RandomState,
}

impl<'a> Distinct<'a> {
    fn of(db: &Db, sets: &[Option<SetRef<'a>>]) -> Self {
        // The total is not bounded by the data, since a key may be named many times.
        let largest = sets.iter().flatten().map(|set| set.len()).max().unwrap_or(0);
        let capacity = total_len(sets).min(largest * 4);
        let (mut members, mut index) =
            (Vec::<Element>::with_capacity(capacity), HashTable::with_capacity(capacity));
        let hasher = ahash::RandomState::new();
        for set in sets.iter().flatten().take_while(|_| db.goes_on(1)) {
            set.iter().for_each(|member| {
                let hash = hasher.hash_one(&*member);
                let is_same = |&(other, at): &(u64, usize)| other == hash && *members[at] == *member;
                index.entry(hash, is_same, |entry| entry.0).or_insert_with(|| {
                    members.push(member);
                    (hash, members.len() - 1)
                });
                db.pace(steps_for(&member));
            });
        }
        Self { members, index, hasher }
    }

    fn contains(&self, member: &[u8]) -> bool {
        self.index.find(self.hasher.hash_one(member), |&(_, at)| *self.members[at] == *member).is_some()
    }
}
