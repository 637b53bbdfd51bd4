//! Chooses which of one tenant's scripts have series of their own, and counts the rest as one.
//!
//! Invariant: no series ever falls. Each gets only what has been added since the last scrape, so a script that
//! leaves the set takes nothing from the rest and gives it nothing, and one that returns goes on where it stopped.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use scripting::{Digest, plain_name};
use shards::Moment;

const MAX_NAMED: usize = 16;
/// Each replacement is a new series in Prometheus, which a tenant must not be able to flood.
const MAX_REPLACEMENTS: usize = 2;
/// How much busier than a named script another must be to take its place.
const HYSTERESIS: f64 = 1.5;
const HALF_LIFE: Duration = Duration::from_secs(60);

/// The time in nanoseconds, which ranks a script, and then five counts.
pub(super) type Counts = [u64; 6];

/// Scripts that share their labels share their series.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    short_digest: [u8; 8],
    name: Arc<str>,
}

impl Identity {
    pub(super) fn new(digest: Digest, name: Arc<str>) -> Self {
        let hex = digest.hex();
        // A function's name may be of any length.
        let name = if name.len() > scripting::MAX_NAME_LETTERS { plain_name(&name).into() } else { name };
        Self { short_digest: std::array::from_fn(|at| hex[at]), name }
    }

    /// `script` and `name`. A script without a name goes by its digest.
    pub(super) fn labels(&self) -> (String, String) {
        let script = String::from_utf8_lossy(&self.short_digest).into_owned();
        let name = if self.name.is_empty() { script.clone() } else { self.name.to_string() };
        (script, name)
    }
}

#[derive(Default)]
struct Standing {
    /// What it has added while it was named.
    shown: Counts,
    /// What it has added since the last scrape, if it is still loaded.
    fresh: Option<Counts>,
    /// Its recent time, fading.
    score: f64,
    is_named: bool,
}

#[derive(Default)]
pub(super) struct Busiest {
    /// Each loaded script's counts at the last scrape, by their serial number.
    seen: HashMap<u64, Counts>,
    standings: HashMap<Identity, Standing>,
    /// What all named series have ever been given.
    given: Counts,
    rest: Counts,
    updated: Moment,
}

fn combine(left: Counts, right: Counts, operation: impl Fn(u64, u64) -> u64) -> Counts {
    std::array::from_fn(|at| operation(left[at], right[at]))
}

impl Busiest {
    /// `totals` are the tenant's, which include scripts that are gone.
    pub(super) fn update(
        &mut self,
        scripts: impl Iterator<Item = (u64, Identity, Counts)>,
        totals: Counts,
        now: Moment,
    ) {
        let fading = 0.5f64.powf((now - self.updated).div_duration_f64(HALF_LIFE));
        self.updated = now;
        for standing in self.standings.values_mut() {
            (standing.fresh, standing.score) = (None, standing.score * fading);
        }
        let earlier = std::mem::take(&mut self.seen);
        for (serial, identity, counts) in scripts {
            let added =
                combine(counts, earlier.get(&serial).copied().unwrap_or_default(), u64::saturating_sub);
            let standing = self.standings.entry(identity).or_default();
            standing.fresh = Some(combine(standing.fresh.unwrap_or_default(), added, u64::saturating_add));
            standing.score += added[0] as f64;
            self.seen.insert(serial, counts);
        }
        self.standings.retain(|_, standing| standing.is_named || standing.fresh.is_some());
        self.rank();
        for standing in self.standings.values_mut().filter(|standing| standing.is_named) {
            let added = standing.fresh.unwrap_or_default();
            standing.shown = combine(standing.shown, added, u64::saturating_add);
            self.given = combine(self.given, added, u64::saturating_add);
        }
        // The totals were read an instant before the scripts, and may lag behind them.
        self.rest = combine(self.rest, combine(totals, self.given, u64::saturating_sub), u64::max);
    }

    fn rank(&mut self) {
        let (mut named, mut others): (Vec<_>, Vec<_>) =
            self.standings.values_mut().partition(|standing| standing.is_named);
        for standings in [&mut named, &mut others] {
            standings.sort_unstable_by(|left, right| right.score.total_cmp(&left.score));
        }
        let mut others = others.into_iter();
        others.by_ref().take(MAX_NAMED - named.len()).for_each(|newcomer| newcomer.is_named = true);
        for (idlest, rival) in named.into_iter().rev().zip(others).take(MAX_REPLACEMENTS) {
            if rival.score > idlest.score * HYSTERESIS {
                (idlest.is_named, rival.is_named) = (false, true);
            }
        }
    }

    pub(super) fn named(&self) -> impl Iterator<Item = (&Identity, Counts)> {
        let named = self.standings.iter().filter(|(_, standing)| standing.is_named);
        named.map(|(identity, standing)| (identity, standing.shown))
    }

    pub(super) fn rest(&self) -> Counts {
        self.rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(number: usize) -> Identity {
        Identity::new(Digest::of(&number.to_le_bytes()), number.to_string().into())
    }

    #[test]
    fn series_are_few_never_fall_and_lose_nothing() {
        let (mut busiest, mut random) = (Busiest::default(), fastrand::Rng::with_seed(7));
        let mut scripts: Vec<(u64, u64)> = (0..50).map(|serial| (serial, 0)).collect();
        let (mut total, mut rest, mut last_shown, mut before) = (0, 0, HashMap::new(), Vec::new());
        for scrape in 1..400 {
            // Now and then a script is flushed and loaded again, and the load moves to another.
            scripts[random.usize(..50)] = (100 + scrape, 0);
            let hot = scrape as usize / 5 % 50;
            for (number, amount) in [(hot, 10_000), (random.usize(..50), 10)] {
                scripts[number].1 += amount;
                total += amount;
            }
            let rows = scripts
                .iter()
                .enumerate()
                .map(|(number, &(serial, count))| (serial, identity(number), [count; 6]));
            busiest.update(rows, [total; 6], Moment::default() + Duration::from_secs(15 * scrape));

            let named: Vec<_> = busiest.named().map(|(identity, _)| identity.clone()).collect();
            assert!(named.len() == MAX_NAMED && named.contains(&identity(hot)));
            let newcomers = named.iter().filter(|identity| !before.contains(*identity)).count();
            assert!(scrape == 1 || newcomers <= MAX_REPLACEMENTS);
            for (identity, [shown, ..]) in busiest.named() {
                assert!(last_shown.insert(identity.clone(), shown).unwrap_or(0) <= shown);
            }
            assert!(std::mem::replace(&mut rest, busiest.rest()[0]) <= rest);
            assert_eq!(last_shown.values().sum::<u64>() + rest, total);
            before = named;
        }
        assert_eq!(last_shown.len(), 50);
    }
}
