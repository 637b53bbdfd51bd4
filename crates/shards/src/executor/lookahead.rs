//! Looks at the requests behind the next one, to run a pipeline more cheaply than one by one.

use keyspace::SliceSet;
use resp::{Args, Requests};
use smallvec::SmallVec;

use super::Executor;

const LOOKAHEAD: usize = 32;
pub(super) const WARMED_REQUESTS: usize = 16;
const MAX_WARMED_KEYS: usize = 32;
const MAX_WARMED_ELEMENTS: usize = 64;
const CACHE_BYTES: usize = 4 << 20;
/// With two threads, requests that take less than this gain too little from running in parallel to pay for
/// their session's trips between the threads.
const QUICK_NANOS: u64 = 5000;

impl Executor {
    /// Whether the tenant's pipelines are better run in one place, on all the slices that they need. The
    /// more threads could share the work, the quicker the requests must be for that.
    #[inline]
    pub(super) fn has_quick_requests(&self) -> bool {
        let other_threads = self.shard.engine().width.max_threads() as u64 - 1;
        self.local.request_nanos.get() * other_threads * other_threads < QUICK_NANOS
    }

    /// Fetches the keys and elements of the next few requests at once, if the data is too large for the cache.
    /// The slices in hand stand for the others in that.
    pub(super) fn warm_up(&mut self, requests: &Requests) {
        let (held, slices) = (self.db.attached().len(), self.db.router().slices());
        if requests.peek(2).is_none() || self.db.memory_bytes() * slices <= CACHE_BYTES * held {
            return;
        }
        let (mut keys, mut args) = (Vec::with_capacity(MAX_WARMED_KEYS), Vec::with_capacity(16));
        let mut elements = SmallVec::<[_; MAX_WARMED_ELEMENTS]>::new();
        for words in (0..WARMED_REQUESTS).map_while(|ahead| requests.peek(ahead)) {
            args.clear();
            args.extend(words);
            if let Ok((_, row)) = self.shard.engine().catalog().find(&args) {
                row.spec.keys.for_each(&args, |index| {
                    if keys.len() < MAX_WARMED_KEYS {
                        keys.push(args[index]);
                    }
                });
                let named = row.spec.elements.indexes(args.len()).take(MAX_WARMED_ELEMENTS - elements.len());
                named.for_each(|index| elements.push((args[1], args[index])));
            }
        }
        if !self.holds_all() && self.has_quick_requests() {
            // The pipeline would soon take them anyway, but too late for their keys to be fetched.
            let mut missing = self.slices_of(&keys).without(self.db.attached()).iter();
            _ = missing.try_for_each(|index| self.take(index, false));
        }
        self.db.warm(&keys);
        self.db.warm_elements(&elements);
    }

    /// What else a session should wait for, given that its next request has to wait.
    pub(super) fn slices_for_pipeline(&self, requests: &Requests) -> SliceSet {
        let (mut slices, mut args) = (SliceSet::EMPTY, Args::new());
        let worth_waiting = if self.has_quick_requests() { self.unobstructed() } else { SliceSet::EMPTY };
        for words in (1..LOOKAHEAD).map_while(|ahead| requests.peek(ahead)) {
            if slices == worth_waiting {
                break;
            }
            args.clear();
            args.extend(words);
            if let Ok((_, row)) = self.shard.engine().catalog().find(&args) {
                slices |= self.slices_for(&row.spec, &args) & worth_waiting;
            }
        }
        slices
    }
}
