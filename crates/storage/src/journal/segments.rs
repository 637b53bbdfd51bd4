//! The journal's work on its files: writing, syncing, reserving, and moving on to a new segment.
//!
//! Invariant: a segment is synced to its end before the next one is begun, unless that is marked as needing
//! a snapshot. So only the last can be torn.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Instant;

use keyspace::Consumer;

use super::format::{HEADER_BYTES, Header};
use super::{Fault, Journal, Refusal};
use crate::disk::KeptFile;
use crate::files::File;

pub(super) const MIN_STEP_BYTES: u64 = 16 << 10;
const MAX_STEP_BYTES: u64 = 16 << 20;
const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// The end of the journal. Whoever holds it may write.
#[derive(Default)]
pub(super) struct Tail {
    /// Where the segment in use starts. With none, one is made when it is needed.
    start: Option<u64>,
    kept: Option<KeptFile>,
    /// Trades places with the journal's buffer.
    spare: Vec<u8>,
    /// The next segment will not follow from the files that there are.
    needs_snapshot: bool,
    is_closed: bool,
}

impl Tail {
    pub(super) fn new(start: Option<u64>) -> Self {
        Self { start, ..Self::default() }
    }

    pub(super) fn is_open(&self) -> bool {
        self.kept.is_some()
    }

    pub(super) fn rest(&mut self) {
        (self.kept, self.spare) = (None, Vec::new());
    }
}

/// The segment in use.
struct Segment {
    file: Arc<dyn File>,
    start: u64,
}

impl Segment {
    fn position(&self, offset: u64) -> u64 {
        HEADER_BYTES + offset - self.start
    }
}

impl Journal {
    fn segment(&self, tail: &mut Tail) -> io::Result<Segment> {
        match (tail.start, &tail.kept) {
            _ if tail.is_closed => Err(io::Error::other("it is closed")),
            (Some(start), Some(kept)) => Ok(Segment { file: kept.file.clone(), start }),
            (Some(start), None) => {
                let file = self.folder.files.open(&self.folder.segment_path(start), true)?;
                tail.kept = self.disk.keep_open(&file);
                Ok(Segment { file, start })
            }
            (None, _) => self.begin_segment(tail),
        }
    }

    /// Makes a segment from where writing has got to, with room for all that has been promised.
    fn begin_segment(&self, tail: &mut Tail) -> io::Result<Segment> {
        let (start, reserved) = {
            let state = self.state.lock();
            (state.written, state.reserved.max(state.promised))
        };
        let segment = Segment { file: self.folder.files.create(&self.folder.segment_path(start))?, start };
        segment.file.reserve(0, segment.position(reserved))?;
        segment.file.write_at(&Header { start, needs_snapshot: tail.needs_snapshot }.encode(), 0)?;
        tail.kept = None;
        (tail.start, tail.kept) = (Some(start), self.disk.keep_open(&segment.file));
        tail.needs_snapshot = false;
        Ok(segment)
    }

    /// Writes all that has been appended. On a failure the records stay, to be written to the same place.
    pub(super) fn write(&self, tail: &mut Tail) {
        let mut state = self.state.lock();
        if state.buffer.is_empty() {
            return;
        }
        let mut records = std::mem::replace(&mut state.buffer, std::mem::take(&mut tail.spare));
        let offset = state.written;
        drop(state);
        let outcome = self
            .segment(tail)
            .and_then(|segment| self.disk.write(&*segment.file, &records, segment.position(offset)));
        let mut state = self.state.lock();
        match outcome {
            Ok(()) => {
                state.written += records.len() as u64;
                state.fault.take_if(|fault| !fault.needs_snapshot);
                self.announce(state);
                records.clear();
                records.shrink_to(KEPT_BUFFER_BYTES);
                tail.spare = records;
            }
            Err(error) => {
                records.append(&mut state.buffer);
                state.buffer = records;
                let line = format!("MISCONF the journal cannot be written: {error}");
                state.fault.get_or_insert(Fault { line, needs_snapshot: false });
                self.announce(state);
            }
        }
    }

    /// Writes and syncs all that has been appended.
    pub fn sync(&self) -> io::Result<()> {
        let mut tail = self.tail.lock();
        let finish = self.begin_sync(&mut tail)?;
        drop(tail);
        finish()
    }

    /// Returns the slow part, which does not need the tail.
    fn begin_sync(&self, tail: &mut Tail) -> io::Result<impl FnOnce() -> io::Result<()> + use<'_>> {
        self.write(tail);
        let mut state = self.state.lock();
        if let Some(fault) = &state.fault {
            return Err(io::Error::other(fault.line.trim_start_matches("MISCONF ").to_owned()));
        }
        let (offset, is_needed) = (state.written, state.synced < state.written);
        state.last_sync = Instant::now();
        drop(state);
        let segment = is_needed.then(|| self.segment(tail));
        Ok(move || {
            let Some(segment) = segment else { return Ok(()) };
            // A failure is reported to one caller only, so no other sync may succeed before it is noted.
            let mut named_segment = self.syncing.lock();
            let outcome = segment.and_then(|segment| {
                self.disk.sync(&*segment.file)?;
                if named_segment.replace(segment.start) != Some(segment.start) {
                    self.folder.sync_names()?;
                }
                Ok(())
            });
            let mut state = self.state.lock();
            match &outcome {
                Ok(()) => state.synced = state.synced.max(offset),
                Err(error) => {
                    let line = format!("MISCONF the journal cannot be synced: {error}");
                    state.fault = Some(Fault { line, needs_snapshot: true });
                    state.failed_at = self.offset();
                }
            }
            self.announce(state);
            outcome
        })
    }

    /// Sets a further step of space aside or, failing that, just what is being waited for.
    pub(super) fn reserve(&self) {
        let _upkeep = self.upkeep.lock();
        let segment = self.segment(&mut self.tail.lock());
        let mut state = self.state.lock();
        let (from, bytes) = (state.reserved.max(state.written), std::mem::take(&mut state.wanted_bytes));
        let (least, step_bytes) = ((state.promised + bytes).max(from + 1), state.step_bytes);
        drop(state);
        let outcome = segment.and_then(|segment| {
            let reach = |to| segment.file.reserve(segment.position(from), segment.position(to)).map(|()| to);
            let modestly = |error| if bytes == 0 { Err(error) } else { reach(least) };
            reach(least + step_bytes).or_else(|_| reach(least + MIN_STEP_BYTES)).or_else(modestly)
        });
        let mut state = self.state.lock();
        state.is_reserving = false;
        match outcome {
            Ok(reserved) => {
                (state.reserved, state.refusal) = (reserved, None);
                state.step_bytes = MAX_STEP_BYTES.min(step_bytes * 4);
            }
            Err(error) => {
                let earlier = state.refusal.as_ref().and_then(|refusal| refusal.bytes);
                let bytes = if bytes == 0 { earlier } else { Some(bytes) };
                if earlier.is_none() && bytes.is_some() {
                    tracing::error!("{}: no room for the journal: {error}", self.folder.path.display());
                }
                let line = format!("MISCONF the journal has no room for this write: {error}");
                state.refusal = Some(Refusal { at: Instant::now(), bytes, line });
            }
        }
        self.announce(state);
    }

    /// Goes on in a new segment, so that a snapshot begun after this makes all the earlier ones needless.
    pub fn rotate(&self) -> io::Result<()> {
        // Writers wait for the second sync, which this one leaves little to do.
        self.sync()?;
        let (_upkeep, mut tail) = (self.upkeep.lock(), self.tail.lock());
        self.begin_sync(&mut tail)?()?;
        if tail.start.is_some_and(|start| start < self.state.lock().written) {
            self.begin_segment(&mut tail)?;
        }
        Ok(())
    }

    /// Breaks with the files so far, because they lack changes: the journal was off, or a sync has failed.
    /// What it writes next counts once a snapshot that is begun after this has been [saved](Self::saved).
    pub fn restart(&self) {
        let (_upkeep, mut tail) = (self.upkeep.lock(), self.tail.lock());
        (tail.start, tail.kept, tail.needs_snapshot) = (None, None, true);
        let mut state = self.state.lock();
        // The gap keeps any earlier snapshot from seeming to reach the new segment.
        let offset = self.offset() + 1;
        self.appended.store(offset, Release);
        state.buffer.clear();
        (state.written, state.synced, state.reserved) = (offset, offset, offset);
        state.promised += 1;
        self.announce(state);
    }

    /// Hears that a snapshot up to `offset` is on disk, and removes the segments that are needless now.
    pub fn saved(&self, offset: u64) -> io::Result<()> {
        let mut state = self.state.lock();
        let failed_at = state.failed_at;
        state.fault.take_if(|fault| fault.needs_snapshot && offset > failed_at);
        self.announce(state);
        let _upkeep = self.upkeep.lock();
        let start = self.tail.lock().start;
        self.folder.remove_segments_before(start.unwrap_or(u64::MAX).min(offset))
    }

    /// Removes every segment of a journal that is off, once a snapshot has all of it.
    pub fn retire(&self) -> io::Result<()> {
        let (_upkeep, mut tail) = (self.upkeep.lock(), self.tail.lock());
        (tail.start, tail.kept) = (None, None);
        let mut state = self.state.lock();
        (state.buffer, state.fault, state.refusal) = (Vec::new(), None, None);
        (state.written, state.synced, state.reserved) = (self.offset(), self.offset(), self.offset());
        self.announce(state);
        self.folder.remove_segments_before(u64::MAX)
    }

    /// Syncs what there is, gives back the space that was set aside, and touches no file again.
    pub fn close(&self) -> io::Result<()> {
        let (_upkeep, mut tail) = (self.upkeep.lock(), self.tail.lock());
        let outcome = self.begin_sync(&mut tail).and_then(|finish| finish()).and_then(|()| {
            let (written, reserved) = {
                let state = self.state.lock();
                (state.written, state.reserved)
            };
            if tail.start.is_none() || reserved <= written {
                return Ok(());
            }
            let segment = self.segment(&mut tail)?;
            segment.file.truncate(segment.position(written))
        });
        (tail.is_closed, tail.kept) = (true, None);
        outcome
    }
}
