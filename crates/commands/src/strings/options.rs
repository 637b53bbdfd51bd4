//! The conditions and lifetimes that `SET` and its relatives take.

use keyspace::Ttl;

use crate::parse::Expiry;
use crate::prelude::*;

const DIGEST_DIGITS: usize = 16;

/// What `DIGEST` replies.
pub(super) fn digest(string: &[u8]) -> String {
    format!("{:0DIGEST_DIGITS$x}", twox_hash::XxHash3_64::oneshot(string))
}

/// `IFEQ`, `IFNE`, `IFDEQ` or `IFDNE`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Comparison {
    wants_equal: bool,
    by_digest: bool,
}

impl Comparison {
    pub(super) fn from_keyword(arg: &[u8]) -> Option<Self> {
        let keywords = [
            ("ifeq", (true, false)),
            ("ifne", (false, false)),
            ("ifdeq", (true, true)),
            ("ifdne", (false, true)),
        ];
        let (wants_equal, by_digest) = meaning_of(arg, keywords)?;
        Some(Self { wants_equal, by_digest })
    }

    /// A missing string equals nothing.
    pub(super) fn holds(self, string: Option<&[u8]>, operand: &[u8]) -> Result<bool, CommandError> {
        let is_equal = match string {
            None => false,
            Some(string) if !self.by_digest => string == operand,
            Some(string) if operand.len() == DIGEST_DIGITS => is(operand, &digest(string)),
            Some(_) => return Err("ERR must be exactly 16 hexadecimal characters".into()),
        };
        Ok(is_equal == self.wants_equal)
    }
}

/// Each takes its own selection of the options.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Set,
    Msetex,
    Getex,
}

#[derive(Default)]
pub(super) struct Options<'a> {
    /// True for `XX`, and false for `NX`.
    pub(super) must_exist: Option<bool>,
    pub(super) comparison: Option<(Comparison, &'a [u8])>,
    pub(super) returns_old: bool,
    /// From `KEEPTTL` or `PERSIST`.
    fixed_ttl: Option<Ttl>,
    expiry: Option<(Expiry, &'a [u8])>,
}

impl<'a> Options<'a> {
    /// An option may be repeated, and its last operand counts.
    #[inline]
    pub(super) fn parse(args: &[&'a [u8]], form: Form) -> Result<Self, CommandError> {
        let mut options = Self::default();
        let mut args = args.iter().copied();
        while let Some(name) = args.next() {
            if options.take(name, &mut args, form) != Some(true) {
                return Err(CommandError::Syntax);
            }
        }
        Ok(options)
    }

    /// Returns whether the option agrees with the earlier ones, or `None` if it is not one.
    #[inline]
    fn take(&mut self, name: &[u8], rest: &mut impl Iterator<Item = &'a [u8]>, form: Form) -> Option<bool> {
        let stores = form != Form::Getex;
        Some(if let Some(expiry) = Expiry::from_keyword(name) {
            let earlier = self.expiry.replace((expiry, rest.next()?));
            self.fixed_ttl.is_none() && earlier.is_none_or(|(earlier, _)| earlier == expiry)
        } else if stores && (is(name, "nx") || is(name, "xx")) {
            let must_exist = is(name, "xx");
            self.must_exist.replace(must_exist) != Some(!must_exist)
        } else if is(name, if stores { "keepttl" } else { "persist" }) {
            self.fixed_ttl = Some(if stores { Ttl::Keep } else { Ttl::Clear });
            self.expiry.is_none()
        } else if form != Form::Set {
            return None;
        } else if is(name, "get") {
            self.returns_old = true;
            true
        } else {
            let comparison = Comparison::from_keyword(name)?;
            let earlier = self.comparison.replace((comparison, rest.next()?));
            self.must_exist.is_none() && earlier.is_none_or(|(earlier, _)| earlier == comparison)
        })
    }

    /// The lifetime that was asked for, if any.
    #[inline]
    pub(super) fn ttl(&self, db: &Db, command: &[u8]) -> Result<Option<Ttl>, CommandError> {
        match self.expiry {
            Some((expiry, amount)) => parse_ttl(db, command, expiry, amount).map(Some),
            None => Ok(self.fixed_ttl),
        }
    }
}

/// Unlike `EXPIRE`, the string commands take only positive amounts.
#[inline]
pub(super) fn parse_ttl(db: &Db, command: &[u8], expiry: Expiry, amount: &[u8]) -> Result<Ttl, CommandError> {
    let amount = Some(parse_i64(amount)?).filter(|&amount| amount > 0);
    let deadline = amount.and_then(|amount| expiry.deadline(amount, db.now_ms()));
    deadline.map(Ttl::Until).ok_or_else(|| Expiry::invalid(command))
}
