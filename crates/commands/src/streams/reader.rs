//! One consumer's dealings with its group during a command.
//!
//! They depend on the clock, so each is recorded as the commands that repeat it on any Redis.

use keyspace::stream::{Delivery, GroupMut, Progress, StreamId};
use smallvec::SmallVec;

use crate::prelude::*;

/// Keeps one effect far below any limit on the size of a request.
const IDS_PER_EFFECT: usize = 512;
const ORDINARY_NAME_BYTES: usize = 1024;
const MAX_REPEATED_BYTES: usize = 16 << 20;

pub(super) struct Reader<'a> {
    pub(super) group: GroupMut<'a>,
    key: &'a [u8],
    group_name: &'a [u8],
    name: &'a [u8],
}

impl<'a> Reader<'a> {
    /// Creates the consumer if it is new.
    pub(super) fn arrive(
        mut group: GroupMut<'a>,
        key: &'a [u8],
        group_name: &'a [u8],
        name: &'a [u8],
    ) -> Self {
        if group.visit(name, false) {
            group.db().notify(Events::STREAM, "xgroup-createconsumer", key);
            group.effect(&[b"XGROUP", b"CREATECONSUMER", key, group_name, name]);
        }
        Self { group, key, group_name, name }
    }

    pub(super) fn set_progress(&mut self, progress: Progress) {
        self.group.set_progress(progress);
        if self.group.db().records_effects() {
            let (id, mut digits) = (progress.last_id.text(), itoa::Buffer::new());
            let read = progress.entries_read.and_then(|read| i64::try_from(read).ok());
            let read = digits.format(read.unwrap_or(-1)).as_bytes();
            self.group.effect(&[b"XGROUP", b"SETID", self.key, self.group_name, &id, b"ENTRIESREAD", read]);
        }
    }

    /// Makes entries that exist pending for this consumer, which counts as activity.
    pub(super) fn take(&mut self, ids: &[StreamId], delivery: Delivery) {
        self.group.visit(self.name, true);
        self.assign(ids, delivery);
    }

    pub(super) fn assign(&mut self, ids: &[StreamId], delivery: Delivery) {
        ids.iter().for_each(|&id| self.group.assign(id, self.name, delivery));
        if !self.group.db().records_effects() {
            return;
        }
        let (mut time, mut count) = (itoa::Buffer::new(), itoa::Buffer::new());
        let (time, count) = (time.format(delivery.time_ms), count.format(delivery.count));
        let name_bytes = self.key.len() + self.group_name.len() + self.name.len();
        for ids in ids.chunks(batch_len(IDS_PER_EFFECT, name_bytes)) {
            let texts: SmallVec<[_; 4]> = ids.iter().map(|id| id.text()).collect();
            let mut effect = SmallVec::<[&[u8]; 16]>::new();
            effect.extend([b"XCLAIM", self.key, self.group_name, self.name, b"0"]);
            effect.extend(texts.iter().map(|text| &**text));
            effect.extend(["TIME", time, "RETRYCOUNT", count, "FORCE", "JUSTID"].map(str::as_bytes));
            self.group.effect(&effect);
        }
    }

    /// Drops an entry that has been deleted from the stream, if it is pending.
    pub(super) fn forget(&mut self, id: StreamId) {
        if self.group.acknowledge(id) {
            self.group.effect(&[b"XACK", self.key, self.group_name, &id.text()]);
        }
    }
}

/// Each stream that is read, and each entry that is claimed or read again, has effects of its own, which repeat
/// some names. This is what `count` of them repeat beyond names of an ordinary length.
pub(super) fn repeated_bytes(names: &[&[u8]], count: usize) -> usize {
    let excess = names.iter().map(|name| name.len()).sum::<usize>().saturating_sub(ORDINARY_NAME_BYTES);
    excess.saturating_mul(count.saturating_sub(1))
}

pub(super) fn check_repeats(db: &Db, repeated_bytes: usize) -> Outcome {
    if repeated_bytes > MAX_REPEATED_BYTES && !db.is_replaying() {
        return Err(
            "ERR the key, group and consumer names are too long for so many entries in one call".into()
        );
    }
    Ok(())
}

/// The count after one more delivery. It stays within what `RETRYCOUNT` can state.
pub(super) fn redelivered(count: u64) -> u64 {
    count.saturating_add(1).min(i64::MAX as u64)
}
