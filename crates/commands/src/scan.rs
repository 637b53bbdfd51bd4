//! What `SCAN`, `HSCAN`, `SSCAN` and `ZSCAN` share: the cursor, the options and the reply's frame.
//!
//! The last three read their cursor, then look their key up, and read options only if it exists.

use keyspace::Kind;

use crate::glob;
use crate::prelude::*;

const DEFAULT_COUNT: usize = 10;

pub(crate) fn parse_cursor(arg: &[u8]) -> Result<u64, CommandError> {
    let cursor = str::from_utf8(arg.trim_ascii_start()).ok().and_then(|digits| digits.parse().ok());
    Ok(cursor.ok_or("ERR invalid cursor")?)
}

/// Starts the reply. Exactly `len` values must follow.
pub(crate) fn start_page(out: &mut impl Reply, next_cursor: u64, len: usize) {
    out.array(2);
    out.text(itoa::Buffer::new().format(next_cursor));
    out.array(len);
}

/// Unlike a bare glob, a lone `*` takes in the empty name too.
pub(crate) fn name_matches(db: &Db, pattern: &[u8], name: &[u8]) -> bool {
    pattern == b"*" || db.goes_on(0) && glob::matches_giving_way(db, pattern, name)
}

pub(crate) struct ScanOptions<'a> {
    pattern: &'a [u8],
    /// About how many elements to look at. At least one, and without an upper bound.
    pub(crate) count: usize,
    /// The argument of `SCAN`'s `TYPE`.
    pub(crate) type_name: Option<&'a [u8]>,
    /// False after `HSCAN`'s `NOVALUES`.
    pub(crate) with_values: bool,
}

impl<'a> ScanOptions<'a> {
    /// Reads what follows the cursor. `collection` is the type that is scanned, or `None` for keys.
    pub(crate) fn parse(mut options: &[&'a [u8]], collection: Option<Kind>) -> Result<Self, CommandError> {
        let mut parsed = Self { pattern: b"*", count: DEFAULT_COUNT, type_name: None, with_values: true };
        loop {
            options = match options {
                [] => return Ok(parsed),
                [name, count, rest @ ..] if is(name, "count") => {
                    let count = usize::try_from(parse_i64(count)?).ok().filter(|&count| count > 0);
                    parsed.count = count.ok_or(CommandError::Syntax)?;
                    rest
                }
                [name, pattern, rest @ ..] if is(name, "match") => {
                    parsed.pattern = pattern;
                    rest
                }
                [name, type_name, rest @ ..] if is(name, "type") && collection.is_none() => {
                    parsed.type_name = Some(type_name);
                    rest
                }
                [name, rest @ ..] if is(name, "novalues") => {
                    if collection != Some(Kind::Hash) {
                        return Err("ERR NOVALUES option can only be used in HSCAN".into());
                    }
                    parsed.with_values = false;
                    rest
                }
                _ => return Err(CommandError::Syntax),
            };
        }
    }

    /// Whether a key, field or member passes `MATCH`.
    pub(crate) fn accepts(&self, db: &Db, name: &[u8]) -> bool {
        name_matches(db, self.pattern, name)
    }
}
