//! `BITOP`: combines strings bit by bit. Shorter ones count as padded with zeros.

use keyspace::Value;
use smallvec::SmallVec;

use super::BLOCK_BYTES;
use crate::prelude::*;
use crate::vectorized::vectorized;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operator {
    And,
    Or,
    Xor,
    Not,
    /// In the first source and no other.
    Diff,
    /// In some other source, and not in the first.
    Diff1,
    /// In the first source and some other.
    AndOr,
    /// In exactly one source.
    One,
}

impl Operator {
    const NAMES: [(&str, Self); 8] = [
        ("AND", Self::And),
        ("OR", Self::Or),
        ("XOR", Self::Xor),
        ("NOT", Self::Not),
        ("DIFF", Self::Diff),
        ("DIFF1", Self::Diff1),
        ("ANDOR", Self::AndOr),
        ("ONE", Self::One),
    ];

    fn parse(arg: &[u8], sources: usize) -> Result<Self, CommandError> {
        match (meaning_of(arg, Self::NAMES).ok_or(CommandError::Syntax)?, sources) {
            (Self::Not, 2..) => Err("ERR BITOP NOT must be called with a single source key.".into()),
            (Self::Diff | Self::Diff1 | Self::AndOr, 1) => {
                let name = crate::printable(arg).to_ascii_uppercase();
                Err(format!("ERR BITOP {name} must be called with at least two source keys.").into())
            }
            (operator, _) => Ok(operator),
        }
    }

    /// Turns `block`, which holds the first source's bytes, into the result. No other part is longer.
    fn apply<'a>(self, block: &mut [u8], others: impl Iterator<Item = &'a [u8]>) {
        match self {
            Self::Not => block.iter_mut().for_each(|byte| *byte = !*byte),
            Self::Or => others.for_each(|other| merge(block, other, |a, b| a | b)),
            Self::Xor => others.for_each(|other| merge(block, other, |a, b| a ^ b)),
            Self::Diff => others.for_each(|other| merge(block, other, |a, b| a & !b)),
            Self::And => others.for_each(|other| {
                merge(block, other, |a, b| a & b);
                block[other.len()..].fill(0);
            }),
            Self::Diff1 | Self::AndOr => {
                let mut union = vec![0; block.len()];
                others.for_each(|other| merge(&mut union, other, |a, b| a | b));
                let inversion = if self == Self::Diff1 { 0xff } else { 0 };
                merge(block, &union, |first, union| (first ^ inversion) & union);
            }
            Self::One => {
                let mut repeated = vec![0; block.len()];
                for other in others {
                    for ((seen, repeated), byte) in block.iter_mut().zip(&mut repeated).zip(other) {
                        *repeated |= *seen & byte;
                        *seen |= byte;
                    }
                }
                merge(block, &repeated, |seen, repeated| seen & !repeated);
            }
        }
    }
}

fn merge(block: &mut [u8], other: &[u8], operation: impl Fn(u8, u8) -> u8) {
    vectorized(
        #[inline(always)]
        || block.iter_mut().zip(other).for_each(|(a, &b)| *a = operation(*a, b)),
    );
}

fn combine(db: &Db, operator: Operator, keys: &[&[u8]]) -> Result<Vec<u8>, CommandError> {
    let mut sources = SmallVec::<[&[u8]; 8]>::new();
    for key in keys {
        sources.push(db.string(key)?.unwrap_or_default());
        db.pace(1);
    }
    let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
    let mut result = Vec::with_capacity(len);
    while result.len() < len && db.goes_on(1) {
        let (start, end) = (result.len(), len.min(result.len() + BLOCK_BYTES));
        let mut parts = sources.iter().map(|source| {
            db.pace(1 + (end - start) / BYTES_PER_STEP);
            source.get(start..end.min(source.len())).unwrap_or_default()
        });
        result.extend_from_slice(parts.next().unwrap_or_default());
        result.resize(end, 0);
        operator.apply(&mut result[start..], parts);
    }
    Ok(result)
}

pub(super) fn bitop(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let (destination, keys) = (args[2], &args[3..]);
    let result = combine(db, Operator::parse(args[1], keys.len())?, keys)?;
    out.count(result.len());
    store_result(
        db,
        destination,
        (!result.is_empty()).then(|| Value::string(result)),
        (Events::STRING, "set"),
    );
    Ok(())
}
