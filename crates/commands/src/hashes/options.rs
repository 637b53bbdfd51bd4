//! Reads the arguments of the hash commands that take `FIELDS count name ...`.

use crate::parse::Expiry;
use crate::prelude::*;
use crate::printable;

/// The latest deadline that Redis takes for a field.
const MAX_DEADLINE_MS: i64 = (1 << 46) - 1;
const REPEATED_FIELDS: &str = "ERR FIELDS keyword specified multiple times";
const MISSING_FIELDS: &str = "ERR missing FIELDS argument";
const TOO_FEW_FIELDS: &str = "ERR wrong number of arguments";

type Args<'a> = &'a [&'a [u8]];

fn parse_deadline(command: &[u8], expiry: Expiry, amount: &[u8], now_ms: i64) -> Result<i64, CommandError> {
    let amount = parse_i64(amount)?;
    if amount < 0 {
        return Err("ERR invalid expire time, must be >= 0".into());
    }
    let deadline = expiry.deadline(amount, now_ms).filter(|&deadline_ms| deadline_ms <= MAX_DEADLINE_MS);
    deadline.ok_or_else(|| Expiry::invalid(command))
}

fn unknown(arg: &[u8]) -> CommandError {
    format!("ERR unknown argument: {}", printable(arg)).into()
}

/// The names of a command that has no options.
pub(super) fn parse_names(args: Args<'_>) -> Result<Args<'_>, CommandError> {
    if !is(args[2], "fields") {
        return Err("ERR Mandatory argument FIELDS is missing or not at the right position".into());
    }
    if parse_positive(args[3]).ok_or("ERR Number of fields must be a positive integer")? != args.len() - 4 {
        return Err("ERR The `numfields` parameter must match the number of arguments".into());
    }
    Ok(&args[4..])
}

/// When a field takes a new deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Condition {
    Always,
    Unset,
    Set,
    Later,
    Earlier,
}

impl Condition {
    fn from_keyword(arg: &[u8]) -> Option<Self> {
        meaning_of(arg, [("nx", Self::Unset), ("xx", Self::Set), ("gt", Self::Later), ("lt", Self::Earlier)])
    }

    pub(super) fn allows(self, old: Option<i64>, new_ms: i64) -> bool {
        match self {
            Self::Always => true,
            Self::Unset => old.is_none(),
            Self::Set => old.is_some(),
            Self::Later => old.is_some_and(|old_ms| new_ms > old_ms),
            Self::Earlier => old.is_none_or(|old_ms| new_ms < old_ms),
        }
    }
}

/// The arguments of `HEXPIRE` and its relatives.
pub(super) struct ExpireOptions<'a> {
    pub(super) deadline_ms: i64,
    pub(super) condition: Condition,
    pub(super) names: Args<'a>,
}

impl<'a> ExpireOptions<'a> {
    pub(super) fn parse(args: Args<'a>, expiry: Expiry, now_ms: i64) -> Result<Self, CommandError> {
        let deadline_ms = parse_deadline(args[0], expiry, args[2], now_ms)?;
        let (mut names, mut condition, mut conflicts) = (None, Condition::Always, false);
        let mut rest = &args[3..];
        while let Some(word) = rest.split_off_first() {
            if !is(word, "fields") {
                let new = Condition::from_keyword(word).ok_or_else(|| unknown(word))?;
                conflicts |= ![Condition::Always, new].contains(&condition);
                condition = new;
            } else if names.is_some() {
                return Err(REPEATED_FIELDS.into());
            } else if rest.len() < 2 {
                return Err("ERR FIELDS requires at least numfields and one field argument".into());
            } else {
                let count = rest.split_off_first().and_then(|count| parse_positive(count));
                let count = count.filter(|&count| i32::try_from(count).is_ok());
                let count = count.ok_or("ERR Parameter `numFields` should be greater than 0")?;
                names = Some(rest.split_off(..count).ok_or(TOO_FEW_FIELDS)?);
            }
        }
        let names = names.ok_or(MISSING_FIELDS)?;
        if conflicts {
            return Err("ERR Multiple condition flags specified".into());
        }
        Ok(Self { deadline_ms, condition, names })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Get,
    Set,
}

/// The arguments of `HGETEX` and `HSETEX`.
pub(super) struct AccessOptions<'a> {
    /// Without an option, `HGETEX` keeps a deadline and `HSETEX` clears it.
    pub(super) ttl: keyspace::Ttl,
    /// Whether all the fields must exist, or none may.
    pub(super) must_exist: Option<bool>,
    /// For `HSETEX`, each name is followed by its value.
    pub(super) fields: Args<'a>,
}

impl<'a> AccessOptions<'a> {
    pub(super) fn parse(args: Args<'a>, access: Access, now_ms: i64) -> Result<Self, CommandError> {
        use keyspace::Ttl::{Clear, Keep, Until};
        let (words_per_field, usual_ttl, keyword, keyword_ttl) = match access {
            Access::Get => (1, Keep, "PERSIST", Clear),
            Access::Set => (2, Clear, "KEEPTTL", Keep),
        };
        let (mut fields, mut ttl, mut must_exist) = (None, None, None);
        let mut rest = &args[2..];
        while let Some(word) = rest.split_off_first() {
            if is(word, "fields") {
                if fields.is_some() {
                    return Err(REPEATED_FIELDS.into());
                }
                let count = rest.split_off_first().ok_or_else(|| CommandError::arity_of(args))?;
                let count = parse_positive(count).filter(|&count| i32::try_from(count).is_ok());
                let words = count.ok_or("ERR invalid number of fields")? * words_per_field;
                fields = Some(rest.split_off(..words).ok_or(TOO_FEW_FIELDS)?);
            } else if let expiry = Expiry::from_keyword(word)
                && (expiry.is_some() || is(word, keyword))
            {
                if ttl.is_some() {
                    let text =
                        format!("ERR Only one of EX, PX, EXAT, PXAT or {keyword} arguments can be specified");
                    return Err(text.into());
                }
                ttl = Some(match expiry {
                    Some(expiry) => {
                        let amount = rest.split_off_first().ok_or("ERR missing expire time")?;
                        Until(parse_deadline(args[0], expiry, amount, now_ms)?)
                    }
                    None => keyword_ttl,
                });
            } else if access == Access::Get || !(is(word, "fxx") || is(word, "fnx")) {
                return Err(unknown(word));
            } else if must_exist.replace(is(word, "fxx")).is_some() {
                return Err("ERR Only one of FXX or FNX arguments can be specified".into());
            }
        }
        Ok(Self { ttl: ttl.unwrap_or(usual_ttl), must_exist, fields: fields.ok_or(MISSING_FIELDS)? })
    }
}
