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
/// A stamp this little ahead of the clock was made before the clock was set back, and not long ago.
const MAX_SETBACK_MINUTES: u32 = 60;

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
        elapsed(record.usage(), self.second(), SECONDS_MASK, MAX_SETBACK_MINUTES * 60)
    }

    /// The logarithmic use counter, less one for each idle minute.
    pub fn frequency(&self, record: &Record) -> u8 {
        let idle_minutes =
            elapsed(record.usage() >> 8, self.minute().into(), u16::MAX.into(), MAX_SETBACK_MINUTES);
        (record.usage() as u8).saturating_sub(idle_minutes.try_into().unwrap_or(u8::MAX))
    }

    /// Backdates the last use, as far as the stamp reaches.
    pub fn set_idle_seconds(&self, record: &Record, seconds: u64) {
        let seconds = seconds.min((SECONDS_MASK - MAX_SETBACK_MINUTES * 60).into());
        record.set_usage(self.second().wrapping_sub(seconds as u32));
    }

    pub fn set_frequency(&self, record: &Record, frequency: u8) {
        record.set_usage(u32::from(self.minute()) << 8 | u32::from(frequency));
    }
}

/// The time from `stamp` to `now` on a clock that wraps around after `mask`.
fn elapsed(stamp: u32, now: u32, mask: u32, max_setback: u32) -> u32 {
    let elapsed = now.wrapping_sub(stamp) & mask;
    if elapsed > mask - max_setback { 0 } else { elapsed }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{db_with, fill, set_clock};
    use crate::{Policy, Ttl};

    #[test]
    fn reads_and_writes_end_idleness_but_a_look_does_not() {
        let mut db = db_with(Policy::NoEviction);
        let idle_seconds = |db: &Db| db.idle_seconds(db.inspect(b"k0").unwrap());
        // The stamp wraps around in between.
        let start_ms = i64::from(SECONDS_MASK - 2) * 1000;
        set_clock(&mut db, start_ms);
        fill(&mut db, 0..1, Ttl::Clear);
        set_clock(&mut db, start_ms + 7000);
        assert_eq!([idle_seconds(&db), idle_seconds(&db)], [7, 7]);
        db.read(b"k0");
        assert_eq!(idle_seconds(&db), 0);
        set_clock(&mut db, start_ms + 9000);
        fill(&mut db, 0..1, Ttl::Clear);
        assert_eq!(idle_seconds(&db), 0);
    }

    #[test]
    fn frequency_rises_ever_more_slowly_and_falls_by_the_minute() {
        let mut db = db_with(Policy::AllKeysLfu);
        let frequency = |db: &Db| db.frequency(db.peek(b"k0").unwrap());
        fill(&mut db, 0..1, Ttl::Clear);
        assert_eq!(frequency(&db), NEW_FREQUENCY);
        assert!((0..1000).all(|_| db.read(b"k0").is_some()));
        let reached = frequency(&db);
        assert!((14..26).contains(&reached), "{reached}");
        set_clock(&mut db, 3 * 60_000);
        assert_eq!(frequency(&db), reached - 3);
        set_clock(&mut db, 1000 * 60_000);
        assert_eq!(frequency(&db), 0);
    }

    #[test]
    fn a_clock_that_steps_back_makes_no_key_look_abandoned() {
        for policy in [Policy::AllKeysLru, Policy::AllKeysLfu] {
            let mut db = db_with(policy);
            set_clock(&mut db, 60_000);
            fill(&mut db, 0..1, Ttl::Clear);
            set_clock(&mut db, 59_999);
            let record = db.peek(b"k0").unwrap();
            if policy.tracks_frequency() {
                assert_eq!(db.frequency(record), NEW_FREQUENCY);
            } else {
                assert_eq!(db.idle_seconds(record), 0);
            }
        }
    }
}
