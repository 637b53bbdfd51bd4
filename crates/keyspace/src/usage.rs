//! The 24-bit stamp in each record that says how recently, or how often, its key is used.
//!
//! Under an LFU policy it holds the minute of the last use above an 8-bit logarithmic counter.
//! Otherwise it holds the second of the last use.

use crate::db::Db;
use crate::record::Record;

const SECONDS_MASK: u32 = (1 << 24) - 1;
/// Where a new key's counter starts, so that it is not the first to be evicted.
const NEW_FREQUENCY: u8 = 5;
const LOG_FACTOR: u32 = 10;

impl Db {
    #[inline]
    fn second(&self) -> u32 {
        (self.now_ms() / 1000) as u32
    }

    fn minute(&self) -> u16 {
        (self.now_ms() / 60_000) as u16
    }

    #[inline]
    pub(crate) fn note_creation(&self, record: &Record) {
        if self.settings.maxmemory_policy.tracks_frequency() {
            self.set_frequency(record, NEW_FREQUENCY);
        } else {
            record.set_usage(self.second());
        }
    }

    #[inline]
    pub(crate) fn note_use(&self, record: &Record) {
        if !self.settings.maxmemory_policy.tracks_frequency() {
            return record.set_usage(self.second());
        }
        let frequency = self.frequency(record);
        let odds = u32::from(frequency.saturating_sub(NEW_FREQUENCY)) * LOG_FACTOR + 1;
        let rises = self.rng.borrow_mut().u32(..odds) == 0;
        self.set_frequency(record, frequency.saturating_add(rises.into()));
    }

    /// Meaningful unless the policy [tracks frequency](crate::Policy::tracks_frequency).
    pub fn idle_seconds(&self, record: &Record) -> u32 {
        self.second().wrapping_sub(record.usage()) & SECONDS_MASK
    }

    /// The logarithmic use counter, less one for each idle minute.
    pub fn frequency(&self, record: &Record) -> u8 {
        let idle_minutes = self.minute().wrapping_sub((record.usage() >> 8) as u16);
        (record.usage() as u8).saturating_sub(idle_minutes.try_into().unwrap_or(u8::MAX))
    }

    fn set_frequency(&self, record: &Record, frequency: u8) {
        record.set_usage(u32::from(self.minute()) << 8 | u32::from(frequency));
    }
}
