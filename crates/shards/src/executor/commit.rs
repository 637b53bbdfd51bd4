//! The two ends of a request. Nothing that it did is seen by anybody until it commits.

use std::collections::VecDeque;

use keyspace::{Savepoint, SliceSet};

use super::{Executor, Outcome};
use crate::interest::ReadyKey;

impl Executor {
    #[inline]
    fn changes_are_of_interest(&self) -> bool {
        let cells = &self.local.tenant.slices;
        self.db.has_changes() && self.db.touched().iter().any(|index| !cells[index].interest.is_empty())
    }

    /// Does all that could still refuse the commit: takes room for its record, and the slices that serving
    /// the clients blocked on the changed keys may need. They are served before anything is let go, so that
    /// no later command can take what was pushed for them.
    #[inline]
    pub(crate) fn hold_for_waiters(&mut self) -> Outcome {
        self.reserve_record()?;
        if !self.changes_are_of_interest() {
            return Ok(());
        }
        let (mut needed, cells) = (SliceSet::EMPTY, &self.local.tenant.slices);
        self.db.for_each_changed(|slice, database, changed| {
            needed |= cells[slice].interest.slices_needed(database, changed)
        });
        self.is_under_way = true;
        self.hold(needed)
    }

    /// Makes the changes final and serves whoever was blocked on them. Follows [`Self::hold_for_waiters`].
    #[inline]
    pub(crate) fn commit(&mut self) {
        let mut ready = VecDeque::new();
        self.commit_only(&mut ready);
        while let Some(key) = ready.pop_front() {
            self.serve_waiters(&key, &mut ready);
        }
    }

    /// Adds the changed keys that clients are blocked on to `ready`.
    #[inline]
    pub(crate) fn commit_only(&mut self, ready: &mut VecDeque<ReadyKey>) {
        if self.changes_are_of_interest() {
            let cells = &self.local.tenant.slices;
            self.db.for_each_changed(|slice, database, changed| {
                cells[slice].interest.signal(database, changed, ready)
            });
        }
        self.collect_events();
        self.record();
        if !self.outbox.is_empty() {
            self.append_records();
            self.send_outbox();
        }
        if let Some(garbage) = self.db.commit() {
            self.shard.engine().dispose(garbage);
        }
    }

    /// Takes back all that the request has done.
    pub(crate) fn abandon(&mut self) {
        self.db.rollback_to(Savepoint::default());
        self.outbox.truncate(0);
        self.commit();
    }
}
