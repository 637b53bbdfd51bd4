//! A tenant's counters. Each thread writes a set of its own, and readers add the sets up.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::Moment;
use crate::histogram::{Buckets, Histogram, bump};
use crate::quota::Quota;

/// Scripts choose their own error codes, so further ones are counted as [`OTHER_ERRORS`].
const MAX_ERROR_CODES: usize = 128;
const MAX_ERROR_CODE_BYTES: usize = 32;
const OTHER_ERRORS: &str = "OTHER";
/// The codes that are always counted under their own names.
pub const ERROR_KINDS: [&str; 12] = [
    "ERR",
    "WRONGTYPE",
    "NOSCRIPT",
    "BUSY",
    "OOM",
    "THROTTLED",
    "SUSPENDED",
    "NOAUTH",
    "NOPERM",
    "READONLY",
    "LOADING",
    "MISCONF",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Connections,
    BytesRead,
    BytesWritten,
    Requests,
    /// Times that a session went to an inbox and did not run in place.
    Forwarded,
    BusyNanos,
    KeyHits,
    KeyMisses,
    ExpiredKeys,
    ExpiredFields,
    EvictedKeys,
    Changes,
    ScriptCalls,
    ScriptNanos,
    ScriptErrors,
    ScriptKills,
    ScriptReruns,
    /// Calls of scripts that were not in the registry.
    ScriptMisses,
    /// Commands in a primary's stream that gave an error here.
    FailedFromPrimary,
    DroppedSubscribers,
}

/// Where the refusals for each quota start.
const REFUSALS: usize = Counter::DroppedSubscribers as usize + 1;
const COUNTERS: usize = REFUSALS + Quota::ALL.len();

/// What is counted for each command.
#[derive(Clone, Copy)]
pub(crate) enum Tally {
    Calls,
    Nanos,
    Rejected,
    Failed,
}

const TALLIES: usize = Tally::Failed as usize + 1;

/// One thread's set.
pub(crate) struct Stats {
    /// The counters, then the tallies of each command.
    cells: Box<[AtomicU64]>,
    pub(crate) latency: Buckets,
    errors: Mutex<BTreeMap<String, u64>>,
}

impl Stats {
    #[inline]
    pub(crate) fn add(&self, counter: Counter, amount: u64) {
        self.bump(counter as usize, amount);
    }

    pub(crate) fn count_refusal(&self, quota: Quota) {
        self.bump(REFUSALS + quota as usize, 1);
    }

    #[inline]
    pub(crate) fn tally(&self, command: usize, tally: Tally, amount: u64) {
        self.bump(COUNTERS + command * TALLIES + tally as usize, amount);
    }

    #[inline]
    fn bump(&self, index: usize, amount: u64) {
        bump(&self.cells[index], amount);
    }

    /// Counts an error line under its first word.
    pub(crate) fn count_error(&self, line: &[u8]) {
        let word = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        let is_code = (1..=MAX_ERROR_CODE_BYTES).contains(&word.len())
            && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte));
        add_error(&mut self.errors.lock(), str::from_utf8(word).ok().filter(|_| is_code).unwrap_or("ERR"), 1);
    }
}

fn add_error(errors: &mut BTreeMap<String, u64>, code: &str, count: u64) {
    if let Some(total) = errors.get_mut(code) {
        *total += count;
    } else {
        let code =
            if errors.len() < MAX_ERROR_CODES || ERROR_KINDS.contains(&code) { code } else { OTHER_ERRORS };
        *errors.entry(code.into()).or_default() += count;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CommandTotals {
    pub calls: u64,
    pub nanos: u64,
    /// Refused before it ran.
    pub rejected: u64,
    pub failed: u64,
}

/// The sum over all threads.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// By index, those that are not zero. Most commands are never called.
    cells: Vec<(usize, u64)>,
    /// From when a request was read until it had run.
    pub latency: Histogram,
    /// By code.
    pub errors: BTreeMap<String, u64>,
}

impl Totals {
    /// For the command at this index of the catalog.
    pub fn command(&self, command: usize) -> CommandTotals {
        let [calls, nanos, rejected, failed] =
            std::array::from_fn(|tally| *self.cell(COUNTERS + command * TALLIES + tally));
        CommandTotals { calls, nanos, rejected, failed }
    }

    /// How often the quota has refused or ended something.
    pub fn refusals(&self, quota: Quota) -> u64 {
        *self.cell(REFUSALS + quota as usize)
    }

    fn cell(&self, index: usize) -> &u64 {
        self.cells.binary_search_by_key(&index, |cell| cell.0).map_or(&0, |found| &self.cells[found].1)
    }

    fn include(&mut self, stats: &Stats) {
        let counts = stats.cells.iter().map(|cell| cell.load(Relaxed)).enumerate();
        for (index, count) in counts.filter(|&(_, count)| count > 0) {
            match self.cells.binary_search_by_key(&index, |cell| cell.0) {
                Ok(found) => self.cells[found].1 += count,
                Err(place) => self.cells.insert(place, (index, count)),
            }
        }
        self.latency.include(&stats.latency);
        stats.errors.lock().iter().for_each(|(code, count)| add_error(&mut self.errors, code, *count));
    }
}

impl Index<Counter> for Totals {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        self.cell(counter as usize)
    }
}

/// All of one tenant's sets.
#[derive(Default)]
pub(crate) struct Ledger {
    open: Vec<Arc<Stats>>,
    closed: Totals,
    at_reset: Totals,
    /// When the rate was last sampled, the requests up to then, and the rate.
    sample: (Moment, u64, u64),
    /// Hears of the next set to be opened.
    watcher: Option<Waker>,
}

impl Ledger {
    pub(crate) fn open(&mut self, commands: usize) -> Arc<Stats> {
        self.watcher.take().into_iter().for_each(Waker::wake);
        let cells = (0..COUNTERS + commands * TALLIES).map(|_| AtomicU64::new(0)).collect();
        self.open
            .push_mut(Arc::new(Stats { cells, latency: Buckets::default(), errors: Mutex::default() }))
            .clone()
    }

    pub(crate) fn close(&mut self, stats: &Arc<Stats>) {
        self.open.retain(|open| !Arc::ptr_eq(open, stats));
        self.closed.include(stats);
    }

    pub(crate) fn is_open(&mut self, watcher: &Waker) -> bool {
        self.watcher = self.open.is_empty().then(|| watcher.clone());
        self.watcher.is_none()
    }

    pub(crate) fn total(&self, counter: Counter) -> u64 {
        let open = self.open.iter().map(|stats| stats.cells[counter as usize].load(Relaxed));
        self.closed[counter] + open.sum::<u64>()
    }

    pub(crate) fn totals(&self) -> Totals {
        let mut totals = self.closed.clone();
        self.open.iter().for_each(|stats| totals.include(stats));
        totals
    }

    pub(crate) fn totals_since_reset(&self) -> Totals {
        let mut totals = self.totals();
        totals.cells.iter_mut().for_each(|(index, total)| *total -= self.at_reset.cell(*index));
        totals.errors.retain(|code, count| {
            *count = count.saturating_sub(self.at_reset.errors.get(code).copied().unwrap_or(0));
            *count > 0
        });
        totals
    }

    /// The mean since it was last asked for, if that was a while ago.
    pub(crate) fn requests_per_second(&mut self) -> u64 {
        let (now, (then, earlier, _)) = (Moment::now(), self.sample);
        if now - then > Duration::from_millis(500) {
            let requests = self.total(Counter::Requests);
            self.sample = (now, requests, ((requests - earlier) as f64 / (now - then).as_secs_f64()) as u64);
        }
        self.sample.2
    }

    pub(crate) fn reset(&mut self) {
        self.at_reset = self.totals();
    }
}
