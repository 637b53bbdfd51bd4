//! Sets and reports the deadlines of keys, and tells the clock that they are measured by.

use crate::parse::Expiry;
use crate::prelude::*;
use crate::printable;

/// Which of `NX`, `XX`, `GT` and `LT` were given.
#[derive(Clone, Copy, Default)]
struct Conditions {
    needs_none: bool,
    needs_some: bool,
    only_later: bool,
    only_earlier: bool,
}

impl Conditions {
    #[inline]
    fn parse(args: &[&[u8]]) -> Result<Self, CommandError> {
        let mut given = Self::default();
        for name in args {
            match name {
                _ if is(name, "nx") => given.needs_none = true,
                _ if is(name, "xx") => given.needs_some = true,
                _ if is(name, "gt") => given.only_later = true,
                _ if is(name, "lt") => given.only_earlier = true,
                _ => return Err(format!("ERR Unsupported option {}", printable(name)).into()),
            }
        }
        if given.needs_none && (given.needs_some || given.only_later || given.only_earlier) {
            return Err("ERR NX and XX, GT or LT options at the same time are not compatible".into());
        }
        if given.only_later && given.only_earlier {
            return Err("ERR GT and LT options at the same time are not compatible".into());
        }
        Ok(given)
    }

    /// A key without a deadline counts as expiring later than any other.
    #[inline]
    fn allow(self, current: Option<i64>, new: i64) -> bool {
        match current {
            None => !self.needs_some && !self.only_later,
            Some(old) => {
                !self.needs_none && (!self.only_later || new > old) && (!self.only_earlier || new < old)
            }
        }
    }
}

/// [`Db::set_deadline`], with its event and its effect.
#[inline]
pub(crate) fn expire_at(
    db: &mut Db,
    key: &[u8],
    deadline_ms: i64,
    allows: impl FnOnce(Option<i64>) -> bool,
) -> bool {
    if !db.set_deadline(key, Some(deadline_ms), allows) {
        return false;
    }
    if db.has_passed(deadline_ms) {
        announce_deletion(db, key);
    } else {
        db.notify(Events::GENERIC, "expire", key);
        if db.records_effects() {
            db.effect(&[b"PEXPIREAT", key, itoa::Buffer::new().format(deadline_ms).as_bytes()]);
        }
    }
    true
}

/// Returns whether the key had one.
pub(crate) fn remove_deadline(db: &mut Db, key: &[u8]) -> bool {
    let is_removed = db.set_deadline(key, None, |current| current.is_some());
    if is_removed {
        db.notify(Events::GENERIC, "persist", key);
        db.effect(&[b"PERSIST", key]);
    }
    is_removed
}

#[inline]
pub(super) fn expire(db: &mut Db, args: &[&[u8]], out: &mut impl Reply, expiry: Expiry) -> Outcome {
    let conditions = Conditions::parse(&args[3..])?;
    let deadline_ms =
        expiry.deadline(parse_i64(args[2])?, db.now_ms()).ok_or_else(|| Expiry::invalid(args[0]))?;
    out.integer(expire_at(db, args[1], deadline_ms, |current| conditions.allow(current, deadline_ms)).into());
    Ok(())
}

pub(super) fn persist(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.integer(remove_deadline(db, args[1]).into());
    Ok(())
}

#[inline]
pub(super) fn ttl(db: &mut Db, args: &[&[u8]], out: &mut impl Reply, expiry: Expiry) -> Outcome {
    const NO_KEY: i64 = -2;
    const NO_DEADLINE: i64 = -1;
    out.integer(db.inspect(args[1]).map_or(NO_KEY, |record| {
        record.deadline().map_or(NO_DEADLINE, |deadline_ms| expiry.amount(deadline_ms, db.now_ms()))
    }));
    Ok(())
}

pub(super) fn time(db: &mut Db, _: &[&[u8]], out: &mut impl Reply) -> Outcome {
    out.array(2);
    out.bulk_integer(db.now_us() / 1_000_000);
    out.bulk_integer(db.now_us() % 1_000_000);
    Ok(())
}
