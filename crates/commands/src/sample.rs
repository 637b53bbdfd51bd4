//! Random picks from a collection, as `HRANDFIELD`, `SRANDMEMBER` and `ZRANDMEMBER` make them.

use std::collections::HashSet;

use fastrand::Rng;

use crate::prelude::*;

/// A collection, never empty, to pick from.
pub(crate) trait Population {
    type Element: Copy;

    fn len(&self) -> usize;
    fn elements(&self) -> impl Iterator<Item = Self::Element>;
    fn random(&self, rng: &mut Rng) -> Self::Element;
    /// Whether `random` has to walk the elements.
    fn is_packed(&self) -> bool;
    /// The field or member, which no other element has.
    fn name(element: &Self::Element) -> &[u8];
    /// Writes the value or score.
    fn write_value(_element: &Self::Element, _out: &mut impl Reply) {}
}

/// What follows the key: `[count [WITHVALUES]]`.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    /// Negative if picks may repeat.
    count: Option<i64>,
    with_values: bool,
}

impl Sample {
    /// `keyword` is the command's name for `WITHVALUES`, if it has that option.
    pub(crate) fn parse(args: &[&[u8]], keyword: Option<&str>) -> Result<Self, CommandError> {
        let [_, _, count, rest @ ..] = args else { return Ok(Self { count: None, with_values: false }) };
        if keyword.is_none() && !rest.is_empty() {
            return Err(CommandError::Syntax);
        }
        let count = crate::parse::parse_signed_count(count)?;
        let with_values = match (rest, keyword) {
            ([], _) => false,
            ([option], Some(keyword)) if is(option, keyword) => true,
            _ => return Err(CommandError::Syntax),
        };
        if with_values && count.abs() > i64::MAX / 2 {
            return Err("ERR value is out of range".into());
        }
        Ok(Self { count: Some(count), with_values })
    }

    /// Writes the whole reply. `population` is `None` for a missing key.
    pub(crate) fn reply<P: Population, R: Reply>(self, db: &Db, population: Option<P>, out: &mut R) {
        let (count, population) = match (self.count, population) {
            (None, None) => return out.null(),
            (None, Some(population)) => return out.bulk(P::name(&population.random(&mut db.rng()))),
            (Some(_), None) => return out.array(0),
            (Some(count), Some(population)) => (count, population),
        };
        let wanted = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
        let len = if count < 0 { wanted } else { wanted.min(population.len()) };
        if self.with_values {
            out.pairs(len);
        } else {
            out.array(len);
        }
        let write = |element: P::Element, out: &mut R| {
            if self.with_values {
                out.pair();
                out.bulk(P::name(&element));
                P::write_value(&element, out);
            } else {
                out.bulk(P::name(&element));
            }
        };
        if count >= 0 {
            return pick_distinct(db, &population, len, |element| write(element, out));
        }
        let mut rng = db.rng();
        let unpacked: Vec<_> =
            if population.is_packed() && len > 2 { population.elements().collect() } else { Vec::new() };
        for _ in 0..len {
            if out.is_full() {
                break;
            }
            write(rng.choice(&unpacked).copied().unwrap_or_else(|| population.random(&mut rng)), out);
            db.pace(1);
        }
    }
}

/// Visits `count` different elements. There must be that many.
fn pick_distinct<P: Population>(db: &Db, population: &P, count: usize, mut visit: impl FnMut(P::Element)) {
    /// A draw, with its check for repeats, costs about as much as walking past this many elements.
    const ELEMENTS_PER_DRAW: usize = 8;
    let (mut rng, len) = (db.rng(), population.len());
    if count == 1 {
        return visit(population.random(&mut rng));
    }
    if population.is_packed() || count > len / ELEMENTS_PER_DRAW {
        // Taking each with the chance `wanted / left` makes every subset equally likely.
        let mut wanted = count;
        for (element, left) in population.elements().zip((1..=len).rev()) {
            if wanted == 0 {
                break;
            }
            if rng.usize(..left) < wanted {
                wanted -= 1;
                visit(element);
            }
            db.pace(1);
        }
        return;
    }
    let mut seen = HashSet::with_capacity_and_hasher(count, ahash::RandomState::new());
    while seen.len() < count {
        let element = population.random(&mut rng);
        if seen.insert(smallvec::SmallVec::<[u8; 24]>::from_slice(P::name(&element))) {
            visit(element);
        }
        db.pace(2);
    }
}
