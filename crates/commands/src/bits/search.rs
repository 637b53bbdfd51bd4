//! Counts and finds bits in a range of a string.

use super::BLOCK_BYTES;
use crate::prelude::*;
use crate::vectorized::vectorized;

/// Inclusive indexes as a client gives them. Negative ones count from the end.
struct Bounds {
    first: i64,
    last: i64,
    unit_bits: usize,
}

/// The bytes that a range of bits touches: at least one.
struct Span<'a> {
    bytes: &'a [u8],
    /// Where the first byte starts.
    offset_bits: usize,
    /// The bits of the first byte that lie before the range.
    before: u8,
    /// The bits of the last byte that lie after it.
    after: u8,
}

impl Bounds {
    const WHOLE: Self = Self { first: 0, last: -1, unit_bits: 8 };

    /// Unlike in a list, a last index before the start means the first unit.
    fn span<'a>(&self, string: &'a [u8]) -> Option<Span<'a>> {
        let units = (string.len() * 8 / self.unit_bits) as i64;
        let from_start = |index: i64| if index < 0 { (index + units).max(0) } else { index };
        let (first, last) = (from_start(self.first), from_start(self.last).min(units - 1));
        (first <= last).then(|| {
            let (first, last) = (first as usize * self.unit_bits, (last as usize + 1) * self.unit_bits - 1);
            Span {
                bytes: &string[first / 8..=last / 8],
                offset_bits: first / 8 * 8,
                before: !(0xff >> (first % 8)),
                after: 0x7f >> (last % 8),
            }
        })
    }
}

fn parse_unit_bits(args: &[&[u8]]) -> Result<usize, CommandError> {
    match args {
        [] => Ok(8),
        [unit] if is(unit, "byte") => Ok(8),
        [unit] if is(unit, "bit") => Ok(1),
        _ => Err(CommandError::Syntax),
    }
}

impl Span<'_> {
    fn count_ones(&self, db: &Db) -> usize {
        let blocks = self.bytes.chunks(BLOCK_BYTES).inspect(|block| db.pace(block.len() / BYTES_PER_STEP));
        let outside = [self.bytes[0] & self.before, self.bytes[self.bytes.len() - 1] & self.after];
        blocks.map(count_ones).sum::<usize>() - u16::from_ne_bytes(outside).count_ones() as usize
    }

    /// The offset of the first bit that differs from those of `filler`.
    fn find_other(&self, db: &Db, filler: u8) -> Option<usize> {
        let last = self.bytes.len() - 1;
        let in_byte = |index: usize| {
            let outside =
                if index == 0 { self.before } else { 0 } | if index == last { self.after } else { 0 };
            let others = (self.bytes[index] ^ filler) & !outside;
            (others != 0).then(|| self.offset_bits + index * 8 + others.leading_zeros() as usize)
        };
        in_byte(0).or_else(|| {
            let mut groups = self.bytes[1..].chunks(BYTES_PER_STEP).inspect(|_| db.pace(1));
            // With no early exit inside a group, this compiles to vector instructions.
            let is_mixed = |group: &[u8]| group.iter().fold(0, |others, byte| others | byte ^ filler) != 0;
            let group = vectorized(
                #[inline(always)]
                || groups.position(is_mixed),
            )?;
            let start = 1 + group * BYTES_PER_STEP;
            in_byte(start + self.bytes[start..].iter().position(|&byte| byte != filler)?)
        })
    }
}

fn count_ones(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    vectorized(
        #[inline(always)]
        || {
            let in_words: usize =
                words.iter().map(|&word| u64::from_ne_bytes(word).count_ones() as usize).sum();
            in_words + rest.iter().map(|byte| byte.count_ones() as usize).sum::<usize>()
        },
    )
}

pub(super) fn bitcount(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let bounds = match &args[2..] {
        [] => Bounds::WHOLE,
        [first, last, unit @ ..] if unit.len() <= 1 => {
            Bounds { first: parse_i64(first)?, last: parse_i64(last)?, unit_bits: parse_unit_bits(unit)? }
        }
        _ => return Err(CommandError::Syntax),
    };
    let is_reversed = bounds.first < 0 && bounds.last < bounds.first;
    let span = db.string(args[1])?.filter(|_| !is_reversed).and_then(|string| bounds.span(string));
    out.count(span.map_or(0, |span| span.count_ones(db)));
    Ok(())
}

pub(super) fn bitpos(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let seeks_zero = match parse_i64(args[2])? {
        0 => true,
        1 => false,
        _ => return Err("ERR The bit argument must be 1 or 0.".into()),
    };
    let bounds = match &args[3..] {
        [] => Bounds::WHOLE,
        [first] => Bounds { first: parse_i64(first)?, ..Bounds::WHOLE },
        [first, last, unit @ ..] if unit.len() <= 1 => {
            Bounds { first: parse_i64(first)?, unit_bits: parse_unit_bits(unit)?, last: parse_i64(last)? }
        }
        _ => return Err(CommandError::Syntax),
    };
    let is_open_ended = args.len() < 5;
    let position = match db.string(args[1])? {
        None => seeks_zero.then_some(0),
        Some(string) => bounds.span(string).and_then(|span| {
            let found = span.find_other(db, if seeks_zero { 0xff } else { 0 });
            found.or((seeks_zero && is_open_ended).then_some(string.len() * 8))
        }),
    };
    out.integer(position.map_or(-1, |position| position as i64));
    Ok(())
}
