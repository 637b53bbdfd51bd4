//! `SORT` and `SORT_RO`. Their patterns may name any key, so they hold every slice.

use std::cmp::Ordering;
use std::ops::{Deref, Range};

use keyspace::{Element, Kind, Record, Ttl, Value};

use crate::prelude::*;

const ELEMENTS_PER_EFFECT: usize = 256;
/// A sort cannot be left halfway, so more entries than this are sorted piece by piece.
const MAX_SORTED_AT_ONCE: usize = 256 * 1024;

/// The operand of `BY` or `GET`: a way from an element to a value.
#[derive(Clone, Copy)]
enum Lookup<'a> {
    Element,
    /// A pattern without a `*`.
    Nothing,
    /// The element goes between `prefix` and `suffix`, to name a string or else a hash with `field`.
    Key {
        prefix: &'a [u8],
        suffix: &'a [u8],
        field: Option<&'a [u8]>,
    },
}

impl<'a> Lookup<'a> {
    fn parse(pattern: &'a [u8]) -> Self {
        let Some(star) = memchr::memchr(b'*', pattern) else {
            return if pattern == b"#" { Self::Element } else { Self::Nothing };
        };
        let (prefix, rest) = (&pattern[..star], &pattern[star + 1..]);
        match memchr::memmem::find(rest, b"->").map(|arrow| (&rest[..arrow], &rest[arrow + 2..])) {
            Some((suffix, field @ [_, ..])) => Self::Key { prefix, suffix, field: Some(field) },
            _ => Self::Key { prefix, suffix: rest, field: None },
        }
    }

    /// `key` is scratch space. A key of the wrong type reads as missing.
    fn follow<'v>(self, db: &'v Db, element: &'v [u8], key: &mut Vec<u8>) -> Option<Element<'v>> {
        let found = match self {
            Self::Element => Some(Element::Stored(element)),
            Self::Nothing => None,
            Self::Key { prefix, suffix, field } => {
                key.clear();
                [prefix, element, suffix].iter().for_each(|part| key.extend_from_slice(part));
                match field {
                    Some(field) => db.hash(key).ok().flatten().and_then(|hash| hash.get(field)),
                    None => db.string(key).ok().flatten().map(Element::Stored),
                }
            }
        };
        db.pace(found.as_deref().map_or(1, steps_for) + self.pattern_bytes() / BYTES_PER_STEP);
        found
    }

    fn pattern_bytes(self) -> usize {
        match self {
            Self::Key { prefix, suffix, field } => prefix.len() + suffix.len() + field.map_or(0, <[u8]>::len),
            _ => 0,
        }
    }
}

struct Request<'a> {
    /// `Nothing` keeps the collection's own order.
    by: Lookup<'a>,
    gets: Vec<Lookup<'a>>,
    is_alphabetic: bool,
    is_descending: bool,
    offset: usize,
    count: usize,
    destination: Option<&'a [u8]>,
}

impl<'a> Request<'a> {
    fn parse(mut options: &[&'a [u8]], may_store: bool) -> Result<Self, CommandError> {
        let mut request = Self {
            by: Lookup::Element,
            gets: Vec::new(),
            is_alphabetic: false,
            is_descending: false,
            offset: 0,
            count: usize::MAX,
            destination: None,
        };
        while let [name, rest @ ..] = options {
            let operands;
            (operands, options) = rest.split_at_checked(operand_count(name)).ok_or(CommandError::Syntax)?;
            match *operands {
                [] if is(name, "asc") || is(name, "desc") => request.is_descending = is(name, "desc"),
                [] if is(name, "alpha") => request.is_alphabetic = true,
                [key] if is(name, "store") && may_store => request.destination = Some(key),
                [pattern] if is(name, "get") => request.gets.push(Lookup::parse(pattern)),
                [pattern] if is(name, "by") => {
                    // One pattern without a star turns sorting off, wherever it comes.
                    request.by = match (request.by, Lookup::parse(pattern)) {
                        (Lookup::Nothing, _) | (_, Lookup::Element) => Lookup::Nothing,
                        (_, by) => by,
                    }
                }
                [offset, count] => {
                    request.offset = parse_i64(offset)?.try_into().unwrap_or(0);
                    request.count = parse_i64(count)?.try_into().unwrap_or(usize::MAX);
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        if request.gets.is_empty() {
            request.gets.push(Lookup::Element);
        }
        Ok(request)
    }

    /// The positions that `LIMIT` keeps.
    fn window(&self, len: usize) -> Range<usize> {
        self.offset.min(len)..self.offset.saturating_add(self.count).min(len)
    }

    /// All the elements if they are to be sorted, and otherwise only those that are wanted, in order.
    fn load(&self, db: &Db, record: &Record) -> Result<Texts, CommandError> {
        let sorts = !matches!(self.by, Lookup::Nothing);
        let is_reversed = self.is_descending && !sorts;
        let wanted = |len| if sorts { 0..len } else { self.window(len) };
        let ranks = |len| match wanted(len) {
            Range { start, end } if is_reversed => len - end..len - start,
            range => range,
        };
        let mut texts = Texts::default();
        if let Some(list) = record.as_list() {
            let elements = list.range(ranks(list.len()));
            if is_reversed { texts.push_all(db, elements.rev()) } else { texts.push_all(db, elements) }
        } else if let Some(zset) = record.as_zset() {
            zset.visit(ranks(zset.len()), is_reversed, |(member, _)| texts.push(db, member));
        } else {
            let set = record.as_set().ok_or(CommandError::WrongType)?;
            let Range { start, end } = wanted(set.len());
            texts.push_all(db, set.iter().take(end).skip(start));
        }
        Ok(texts)
    }

    fn arrange<'t>(&self, db: &Db, texts: &'t Texts) -> Result<Vec<&'t [u8]>, CommandError> {
        if matches!(self.by, Lookup::Nothing) {
            return Ok(texts.iter().collect());
        }
        let mut key = Vec::new();
        let weights =
            texts.iter().take_while(|_| db.goes_on(0)).map(|element| self.by.follow(db, element, &mut key));
        Ok(if self.is_alphabetic {
            self.select(db, texts, weights.zip(0..).collect(), |a, b| {
                db.pace(a.0.as_deref().map_or(0, <[u8]>::len) / BYTES_PER_STEP);
                a.0.as_deref().cmp(&b.0.as_deref())
            })
        } else {
            let scores: Option<Vec<_>> = (weights.zip(0..))
                .map(|(weight, index)| {
                    Some((weight.as_deref().map_or(Some(0.0), resp::number::parse_f64)?, index))
                })
                .collect();
            let scores = scores.ok_or("ERR One or more scores can't be converted into double")?;
            self.select(db, texts, scores, |a, b| {
                let by_score = a.0.partial_cmp(&b.0).expect("no score is NaN");
                by_score.then_with(|| texts.get(a.1).cmp(texts.get(b.1)))
            })
        })
    }

    /// Sorts only as much as the window needs. Each entry is a weight and an index into `texts`, and
    /// equal ones keep their order.
    fn select<'t, W>(
        &self,
        db: &Db,
        texts: &'t Texts,
        mut entries: Vec<(W, usize)>,
        compare: impl Fn(&(W, usize), &(W, usize)) -> Ordering,
    ) -> Vec<&'t [u8]> {
        let order = |a: &(W, usize), b: &(W, usize)| {
            db.pace(1);
            if self.is_descending { compare(b, a) } else { compare(a, b) }.then(a.1.cmp(&b.1))
        };
        let Range { start, end } = self.window(entries.len());
        if end < entries.len() {
            entries.select_nth_unstable_by(end, order);
        }
        if (1..end).contains(&start) {
            entries[..end].select_nth_unstable_by(start, order);
        }
        sort_in_pieces(db, &mut entries[start..end], order);
        entries[start..end].iter().map(|entry| texts.get(entry.1)).collect()
    }

    fn results<'v>(&self, db: &'v Db, elements: &[&'v [u8]]) -> impl Iterator<Item = Option<Element<'v>>> {
        let mut key = Vec::new();
        let lookups = elements.iter().flat_map(|&element| self.gets.iter().map(move |get| (get, element)));
        lookups.map(move |(get, element)| get.follow(db, element, &mut key))
    }
}

/// Leaves the rest unsorted once the command is called off.
fn sort_in_pieces<T>(db: &Db, entries: &mut [T], order: impl Fn(&T, &T) -> Ordering + Copy) {
    if !db.goes_on(1) {
        return;
    }
    if entries.len() <= MAX_SORTED_AT_ONCE {
        return entries.sort_unstable_by(order);
    }
    if !entries.is_sorted_by(|a, b| order(a, b).is_le()) {
        let (lower, _, upper) = entries.select_nth_unstable_by(entries.len() / 2, order);
        sort_in_pieces(db, lower, order);
        sort_in_pieces(db, upper, order);
    }
}

/// Copies of many strings, in one buffer.
#[derive(Default)]
struct Texts {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Texts {
    fn push(&mut self, db: &Db, text: &[u8]) {
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len());
        db.pace(1);
    }

    fn push_all(&mut self, db: &Db, texts: impl Iterator<Item: Deref<Target = [u8]>>) {
        texts.for_each(|text| self.push(db, &text));
    }

    fn get(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.ends.len()).map(|index| self.get(index))
    }

    fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }
}

fn operand_count(option: &[u8]) -> usize {
    if is(option, "limit") { 2 } else { ["by", "get", "store"].iter().any(|name| is(option, name)).into() }
}

/// The source, and the last destination.
pub(super) fn sort_keys(args: &[&[u8]], visit: &mut dyn FnMut(usize)) {
    let next_option = |&index: &usize| Some(index + 1 + operand_count(args.get(index)?));
    let options = std::iter::successors(Some(2), next_option).take_while(|index| index + 1 < args.len());
    visit(1);
    options.filter(|&index| is(args[index], "store")).last().into_iter().for_each(|index| visit(index + 1));
}

pub(super) fn sort(db: &mut Db, args: &[&[u8]], out: &mut impl Reply, may_store: bool) -> Outcome {
    let mut request = Request::parse(&args[2..], may_store)?;
    let source = db.read(args[1]);
    // A set has no order of its own, and what is stored or steers a script must not depend on chance.
    if matches!((request.by, source.map(Record::kind)), (Lookup::Nothing, Some(Kind::Set)))
        && (request.destination.is_some() || out.feeds_script())
    {
        (request.by, request.is_alphabetic) = (Lookup::Element, true);
    }
    let texts = source.map(|record| request.load(db, record)).transpose()?.unwrap_or_default();
    let elements = request.arrange(db, &texts)?;

    let Some(destination) = request.destination else {
        out.array(elements.len().saturating_mul(request.gets.len()));
        for result in request.results(db, &elements) {
            if out.is_full() {
                break;
            }
            out.bulk_or_null(result.as_deref());
        }
        return Ok(());
    };
    // Patterns can repeat a large value any number of times.
    let mut results = Texts::default();
    for result in request.results(db, &elements).take_while(|_| db.goes_on(0)) {
        results.push(db, result.as_deref().unwrap_or_default());
        let excess_bytes = results.memory_bytes().saturating_sub(texts.memory_bytes());
        check_size(db, excess_bytes)?;
        if excess_bytes > db.settings().proto_max_bulk_len {
            return Err("ERR the result of SORT outgrows its source by more than proto-max-bulk-len".into());
        }
    }
    store(db, destination, &results);
    out.count(results.ends.len());
    Ok(())
}

fn store(db: &mut Db, key: &[u8], results: &Texts) {
    let Some(list) = Value::list(results.iter().inspect(|_| db.pace(1)), db.settings()) else {
        if db.delete(key) {
            announce_deletion(db, key);
        }
        return;
    };
    db.store(key, list, Ttl::Clear);
    db.notify(Events::LIST, "sortstore", key);
    // A replay could order equal weights differently, or see fields that had expired.
    if db.records_effects() {
        db.effect(&[b"DEL", key]);
        let mut results = results.iter().peekable();
        while results.peek().is_some() {
            let batch = results.by_ref().take(batch_len(ELEMENTS_PER_EFFECT, key.len()));
            db.effect(&[b"RPUSH", key].into_iter().chain(batch).collect::<Vec<_>>());
            db.pace(ELEMENTS_PER_EFFECT);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use keyspace::{Pacer, Router};

    use super::*;

    struct Verdict(bool);

    impl Pacer for Verdict {
        fn give_way(&self) {}

        fn is_called_off(&self) -> bool {
            self.0
        }
    }

    #[test]
    fn a_long_sort_finishes_unless_it_is_called_off() {
        for is_called_off in [false, true] {
            let db = Db::new(Router::new(1, 0), 1, Some(Rc::new(Verdict(is_called_off))));
            let mut rng = db.rng();
            let mut entries: Vec<_> = (0..=MAX_SORTED_AT_ONCE).map(|_| rng.u8(..)).collect();
            sort_in_pieces(&db, &mut entries, |a, b| {
                db.pace(1);
                a.cmp(b)
            });
            assert_eq!(entries.is_sorted(), !is_called_off);
        }
    }
}
