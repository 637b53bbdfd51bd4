//! Hands out a table's records as they were at one instant, while the table goes on changing.
//!
//! Invariant: a record whose epoch differs from the table's is unchanged since that instant and has not
//! been handed out. It is copied, and joins the table's epoch, before anything changes or removes it.

use super::Table;
use crate::record::Record;

#[derive(Clone)]
pub(super) struct Capture {
    /// The table's number at the instant, whatever has been swapped since.
    database: u8,
    /// How many records are still of the old epoch.
    left: usize,
    /// All of those lie from here on in hash order.
    position: u32,
    copies: Vec<Record>,
}

impl Capture {
    #[inline]
    fn keep(&mut self, record: &Record, epoch: bool) {
        self.copies.push(record.clone());
        self.left -= 1;
        record.set_epoch(epoch);
    }
}

/// Precedes every change to a record.
#[inline]
pub(super) fn preserve(capture: &mut Option<Box<Capture>>, record: &Record, epoch: bool) {
    if let Some(capture) = capture
        && record.epoch() != epoch
    {
        capture.keep(record, epoch);
    }
}

impl Table {
    pub(crate) fn begin_capture(&mut self, database: u8) {
        assert!(self.capture.is_none(), "one snapshot is taken at a time");
        if self.len > 0 {
            self.epoch = !self.epoch;
            self.capture =
                Some(Box::new(Capture { database, left: self.len, position: 0, copies: Vec::new() }));
        }
    }

    pub(crate) fn is_captured(&self) -> bool {
        self.capture.is_some()
    }

    /// The copies that changes have made, with those of about `count` more records, and their database.
    pub(crate) fn take_captured(&mut self, count: usize) -> Option<(u8, Vec<Record>)> {
        let mut capture = self.capture.take()?;
        let mut seen = 0;
        while capture.left > 0 && seen < count {
            let segment = self.segment(capture.position).expect("records are left");
            segment.prefetch();
            for record in segment.records().filter(|record| record.epoch() != self.epoch) {
                capture.keep(record, self.epoch);
            }
            seen += segment.len().max(1);
            capture.position = segment.positions().end as u32;
        }
        let taken = (capture.database, std::mem::take(&mut capture.copies));
        self.capture = (capture.left > 0).then_some(capture);
        Some(taken)
    }
}
