//! Reads the arguments that many commands share.

use std::ops::Range;

use crate::error::CommandError;

/// Whether `arg` is the keyword, in any letter case.
#[inline]
pub fn is(arg: &[u8], keyword: &str) -> bool {
    arg.eq_ignore_ascii_case(keyword.as_bytes())
}

/// What `arg` stands for, if it is one of the keywords.
#[inline]
pub(crate) fn meaning_of<T, const N: usize>(arg: &[u8], keywords: [(&str, T); N]) -> Option<T> {
    keywords.into_iter().find(|(keyword, _)| is(arg, keyword)).map(|(_, meaning)| meaning)
}

#[inline]
pub fn parse_i64(arg: &[u8]) -> Result<i64, CommandError> {
    resp::number::parse_i64(arg).ok_or(CommandError::NotInteger)
}

#[inline]
pub fn parse_f64(arg: &[u8]) -> Result<f64, CommandError> {
    resp::number::parse_f64(arg).ok_or(CommandError::NotFloat)
}

/// A count that may be zero.
#[inline]
pub fn parse_count(arg: &[u8]) -> Result<usize, CommandError> {
    resp::number::parse_i64(arg).and_then(|count| count.try_into().ok()).ok_or(CommandError::NotPositive)
}

/// A count that may not be zero. Each command has an error of its own.
#[inline]
pub(crate) fn parse_positive(arg: &[u8]) -> Option<usize> {
    parse_count(arg).ok().filter(|&count| count > 0)
}

/// A count where zero means no limit. `name` is its option.
pub(crate) fn parse_limit(arg: &[u8], name: &str) -> Result<usize, CommandError> {
    match parse_count(arg) {
        Ok(0) => Ok(usize::MAX),
        limit => limit.map_err(|_| format!("ERR {name} can't be negative").into()),
    }
}

/// The options of `SINTERCARD` and `ZINTERCARD`, which give how far to count.
pub(crate) fn parse_cardinality_limit(options: &[&[u8]]) -> Result<usize, CommandError> {
    options.chunks(2).try_fold(usize::MAX, |_, option| match option {
        [name, limit] if is(name, "limit") => parse_limit(limit, "LIMIT"),
        _ => Err(CommandError::Syntax),
    })
}

/// A count whose sign has a meaning of its own, and so must have an opposite.
pub(crate) fn parse_signed_count(arg: &[u8]) -> Result<i64, CommandError> {
    match parse_i64(arg)? {
        i64::MIN => {
            Err(format!("ERR value is out of range, value must between -{0} and {0}", i64::MAX).into())
        }
        count => Ok(count),
    }
}

pub fn parse_database(arg: &[u8]) -> Result<u8, CommandError> {
    let index = i32::try_from(parse_i64(arg)?)
        .map_err(|_| "ERR value is out of range, value must between -2147483648 and 2147483647")?;
    let index = u8::try_from(index).ok().filter(|&index| usize::from(index) < keyspace::DATABASES);
    Ok(index.ok_or("ERR DB index is out of range")?)
}

/// The elements from `first` to `last` inclusive, where negative indexes count from the end.
#[inline]
pub(crate) fn index_range(first: i64, last: i64, len: usize) -> Range<usize> {
    let from_start = |index: i64| if index < 0 { index + len as i64 } else { index };
    let (start, end) = (from_start(first).max(0), from_start(last).saturating_add(1).min(len as i64));
    if start < end { start as usize..end as usize } else { 0..0 }
}

/// The arguments of `LMPOP`, `ZMPOP` and their blocking forms.
pub(crate) struct MultiPop<End> {
    /// Indexes of arguments.
    pub(crate) keys: Range<usize>,
    pub(crate) end: End,
    pub(crate) count: usize,
}

impl<End> MultiPop<End> {
    /// Reads `numkeys key... END [COUNT count]`, from the argument at index `at`.
    pub(crate) fn parse(
        args: &[&[u8]],
        at: usize,
        parse_end: impl FnOnce(&[u8]) -> Result<End, CommandError>,
    ) -> Result<Self, CommandError> {
        let keys = at + 1..at + 1 + parse_positive(args[at]).ok_or("ERR numkeys should be greater than 0")?;
        let end = parse_end(args.get(keys.end).ok_or(CommandError::Syntax)?)?;
        let (count, rest) = match &args[keys.end + 1..] {
            [name, count, rest @ ..] if is(name, "count") => {
                (parse_positive(count).ok_or("ERR count should be greater than 0")?, rest)
            }
            rest => (1, rest),
        };
        if rest.is_empty() { Ok(Self { keys, end, count }) } else { Err(CommandError::Syntax) }
    }
}

/// As [`index_range`], except that a `last` before the start still takes in the first element.
#[inline]
pub(crate) fn string_range(first: i64, last: i64, len: usize) -> Range<usize> {
    if first < 0 && last < first { 0..0 } else { index_range(first, last.max(-(len as i64)), len) }
}

/// One of the four ways to state when something expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Expiry {
    unit_ms: i64,
    is_relative: bool,
}

impl Expiry {
    pub(crate) const EX: Self = Self { unit_ms: 1000, is_relative: true };
    pub(crate) const PX: Self = Self { unit_ms: 1, is_relative: true };
    pub(crate) const EXAT: Self = Self { unit_ms: 1000, is_relative: false };
    pub(crate) const PXAT: Self = Self { unit_ms: 1, is_relative: false };

    #[inline]
    pub(crate) fn from_keyword(arg: &[u8]) -> Option<Self> {
        meaning_of(arg, [("ex", Self::EX), ("px", Self::PX), ("exat", Self::EXAT), ("pxat", Self::PXAT)])
    }

    /// In Unix milliseconds, unless that overflows.
    #[inline]
    pub(crate) fn deadline(self, amount: i64, now_ms: i64) -> Option<i64> {
        amount.checked_mul(self.unit_ms)?.checked_add(if self.is_relative { now_ms } else { 0 })
    }

    /// A deadline as `TTL` and its relatives state it: rounded to the nearest unit.
    pub(crate) fn amount(self, deadline_ms: i64, now_ms: i64) -> i64 {
        let amount_ms = if self.is_relative { (deadline_ms - now_ms).max(0) } else { deadline_ms };
        amount_ms / self.unit_ms + i64::from(amount_ms % self.unit_ms * 2 >= self.unit_ms)
    }

    pub(crate) fn invalid(command: &[u8]) -> CommandError {
        let command = crate::printable(command).to_ascii_lowercase();
        format!("ERR invalid expire time in '{command}' command").into()
    }
}
