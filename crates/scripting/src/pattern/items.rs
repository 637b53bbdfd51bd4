//! Reads a pattern one item at a time.
//!
//! Lua reports a malformed item only if a match gets that far, so nothing is read ahead.

use super::byte_set::ByteSet;
use crate::lua::{Frame, Raise};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    Once,
    /// `?`
    Optional,
    /// `*`
    Greedy,
    /// `+`
    AtLeastOnce,
    /// `-`
    Lazy,
}

pub(super) enum Item {
    End,
    /// `$` as the last item.
    EndOfSubject,
    /// A byte that stands for itself, once.
    Literal(u8),
    Bytes(ByteSet, Repeat),
    Open,
    Close,
    /// `()`
    Position,
    /// `%1`, by its digit.
    BackReference(u8),
    /// `%bxy`
    Balanced(u8, u8),
    /// `%f[set]`
    Frontier(ByteSet),
}

/// A pattern ends at its first zero, as a C string does.
#[inline]
fn byte_at(pattern: &[u8], at: usize) -> u8 {
    pattern.get(at).copied().unwrap_or(0)
}

#[inline]
fn repeat_for(suffix: u8) -> Repeat {
    match suffix {
        b'?' => Repeat::Optional,
        b'*' => Repeat::Greedy,
        b'+' => Repeat::AtLeastOnce,
        b'-' => Repeat::Lazy,
        _ => Repeat::Once,
    }
}

/// The item that starts at `at`, and where the next one starts.
#[inline(always)]
pub(super) fn read(frame: &mut Frame, pattern: &[u8], at: usize) -> Result<(Item, usize), Raise> {
    let (set, end) = match (byte_at(pattern, at), byte_at(pattern, at + 1)) {
        (0, _) => return Ok((Item::End, at)),
        (b'$', 0) => return Ok((Item::EndOfSubject, at + 1)),
        (b'(', b')') => return Ok((Item::Position, at + 2)),
        (b'(', _) => return Ok((Item::Open, at + 1)),
        (b')', _) => return Ok((Item::Close, at + 1)),
        (b'%', 0) => return Err(frame.error("malformed pattern (ends with '%')")),
        (b'%', digit @ b'0'..=b'9') => return Ok((Item::BackReference(digit - b'0'), at + 2)),
        (b'%', b'b') => {
            return match (byte_at(pattern, at + 2), byte_at(pattern, at + 3)) {
                (0, _) | (_, 0) => Err(frame.error("unbalanced pattern")),
                (open, close) => Ok((Item::Balanced(open, close), at + 4)),
            };
        }
        (b'%', b'f') => {
            if byte_at(pattern, at + 2) != b'[' {
                return Err(frame.error("missing '[' after '%f' in pattern"));
            }
            return read_set(frame, pattern, at + 3).map(|(set, end)| (Item::Frontier(set), end));
        }
        (b'%', class) => (ByteSet::escaped(class), at + 2),
        (b'[', _) => read_set(frame, pattern, at + 1)?,
        (b'.', _) => (ByteSet::ALL, at + 1),
        (byte, suffix) if repeat_for(suffix) == Repeat::Once => return Ok((Item::Literal(byte), at + 1)),
        (byte, _) => (ByteSet::single(byte), at + 1),
    };
    let repeat = repeat_for(byte_at(pattern, end));
    Ok((Item::Bytes(set, repeat), end + usize::from(repeat != Repeat::Once)))
}

/// The set whose `[` is just before `start`, and the place after its `]`.
fn read_set(frame: &mut Frame, pattern: &[u8], start: usize) -> Result<(ByteSet, usize), Raise> {
    let is_complement = byte_at(pattern, start) == b'^';
    let first = start + usize::from(is_complement);

    // The end is found without regard to ranges, and the first member may be a `]`.
    let mut close = first;
    loop {
        frame.charge(1)?;
        match byte_at(pattern, close) {
            0 => return Err(frame.error("malformed pattern (missing ']')")),
            b']' if close > first => break,
            b'%' if byte_at(pattern, close + 1) != 0 => close += 2,
            _ => close += 1,
        }
    }

    let (mut set, mut members) = (ByteSet::NONE, &pattern[first..=close]);
    loop {
        frame.charge(2)?;
        (set, members) = match members {
            [b'%', class, rest @ ..] => (set | ByteSet::escaped(*class), rest),
            [low, b'-', high, rest @ ..] if !rest.is_empty() => (set | ByteSet::range(*low, *high), rest),
            [byte, rest @ ..] if !rest.is_empty() => (set | ByteSet::single(*byte), rest),
            _ => return Ok((if is_complement { !set } else { set }, close + 1)),
        };
    }
}

/// The bytes that a match of the pattern from `at` can start with, or all if it may be empty.
///
/// Call this only after a match has been tried from `at`, which has reported any error it could meet.
pub(super) fn first_bytes(frame: &mut Frame, pattern: &[u8], mut at: usize) -> Result<ByteSet, Raise> {
    loop {
        let (item, next) = read(frame, pattern, at)?;
        return Ok(match item {
            Item::Open | Item::Close | Item::Position => {
                at = next;
                continue;
            }
            Item::EndOfSubject => ByteSet::NONE,
            Item::Literal(byte) | Item::Balanced(byte, _) => ByteSet::single(byte),
            Item::Bytes(set, Repeat::Once | Repeat::AtLeastOnce) | Item::Frontier(set) => set,
            _ => ByteSet::ALL,
        });
    }
}
