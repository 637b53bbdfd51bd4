//! Reads a pattern into items, and keeps the short ones for their next use.
//!
//! Lua reports a mistake in a pattern only if a match gets that far, so a mistake is an item too.

use std::ops::Range;

use super::byte_set::ByteSet;
use crate::lua::{Frame, Raise};

const MAX_CAPTURES: usize = 32;
const MAX_KEPT_BYTES: usize = 128;
const KEPT_PATTERNS: usize = 32;
/// What reading one item costs.
const ITEM_STEPS: usize = 16;

pub(super) enum Item {
    End,
    /// `$` as the last item.
    EndOfSubject,
    /// Bytes that stand for themselves, in [`Pattern::literals`].
    Literal(Range<usize>),
    One(ByteSet),
    /// `?`, `*` or `+`. Giving bytes back is of use only if what is `next` may start with them.
    Greedy {
        set: ByteSet,
        next: ByteSet,
        min: usize,
        max: usize,
        may_give_back: bool,
    },
    /// `-`
    Lazy {
        set: ByteSet,
        next: ByteSet,
    },
    /// The start of a capture, by its index.
    Open(usize),
    Close(usize),
    /// `%1`
    BackReference(usize),
    /// `%bxy`
    Balanced(u8, u8),
    /// `%f[set]`
    Frontier(ByteSet),
    Mistake(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Group {
    Text,
    Unfinished,
    /// `()`
    Position,
}

pub(super) struct Pattern {
    /// As much as is kept.
    text: Vec<u8>,
    pub items: Vec<Item>,
    pub literals: Vec<u8>,
    pub groups: Vec<Group>,
    /// What a match can start with, or all if it may be empty.
    pub first_bytes: ByteSet,
}

/// A few patterns, placed by the address of their text, since most are constants.
#[derive(Default)]
pub(crate) struct Patterns([Option<Box<Pattern>>; KEPT_PATTERNS]);

/// Calls `body` with the pattern that `text` spells.
#[inline]
pub(super) fn with_pattern<'a, T>(
    frame: &mut Frame<'a>,
    text: &[u8],
    body: impl FnOnce(&mut Frame<'a>, &Pattern) -> Result<T, Raise>,
) -> Result<T, Raise> {
    let place = (text.as_ptr().addr().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % KEPT_PATTERNS;
    let held_bytes = frame.held_bytes();
    let pattern = match frame.session().patterns.0[place].take() {
        Some(pattern) if pattern.text == text => pattern,
        _ => Box::new(Pattern::read(frame, text)?),
    };
    let outcome = body(frame, &pattern);
    frame.hold_bytes(held_bytes);
    if text.len() <= MAX_KEPT_BYTES {
        frame.session().patterns.0[place] = Some(pattern);
    }
    outcome
}

/// A pattern ends at its first zero, as a C string does.
fn byte_at(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(0)
}

impl Pattern {
    /// Its size is left [held](Frame::hold_bytes).
    #[inline(never)]
    fn read(frame: &mut Frame, text: &[u8]) -> Result<Self, Raise> {
        let mut pattern = Self {
            text: text[..text.len().min(MAX_KEPT_BYTES)].to_vec(),
            items: Vec::new(),
            literals: Vec::new(),
            groups: Vec::new(),
            first_bytes: ByteSet::ALL,
        };
        let (mut at, held_bytes) = (0, frame.held_bytes());
        while !matches!(pattern.items.last(), Some(Item::End | Item::EndOfSubject | Item::Mistake(_))) {
            let (item, len) = pattern.read_item(frame, &text[at..])?;
            match (pattern.items.last_mut(), item) {
                (Some(Item::Literal(run)), Item::Literal(more)) => run.end = more.end,
                (_, item) => pattern.items.push(item),
            }
            at += len;
            frame.hold_bytes(held_bytes + size_of_val(&pattern.items[..]) + pattern.literals.len());
            frame.charge(ITEM_STEPS)?;
        }
        pattern.look_ahead(frame).map(|()| pattern)
    }

    /// The item at the start of `text`, and its length.
    fn read_item(&mut self, frame: &mut Frame, text: &[u8]) -> Result<(Item, usize), Raise> {
        let mistake = |message| Ok((Item::Mistake(message), 0));
        let (set, len) = match [0, 1, 2, 3].map(|at| byte_at(text, at)) {
            [0, ..] => return Ok((Item::End, 0)),
            [b'$', 0, ..] => return Ok((Item::EndOfSubject, 1)),
            [b'(', ..] if self.groups.len() == MAX_CAPTURES => return mistake("too many captures"),
            [b'(', next, ..] => {
                self.groups.push(if next == b')' { Group::Position } else { Group::Unfinished });
                return Ok((Item::Open(self.groups.len() - 1), 1 + usize::from(next == b')')));
            }
            [b')', ..] => {
                let innermost = self.groups.iter().rposition(|&group| group == Group::Unfinished);
                let Some(index) = innermost else { return mistake("invalid pattern capture") };
                self.groups[index] = Group::Text;
                return Ok((Item::Close(index), 1));
            }
            [b'%', 0, ..] => return mistake("malformed pattern (ends with '%')"),
            [b'%', digit @ b'0'..=b'9', ..] => {
                let index = usize::from(digit).wrapping_sub(b'1'.into());
                return match self.groups.get(index) {
                    None | Some(Group::Unfinished) => mistake("invalid capture index"),
                    Some(Group::Position) => Ok((Item::One(ByteSet::NONE), 2)),
                    Some(Group::Text) => Ok((Item::BackReference(index), 2)),
                };
            }
            [b'%', b'b', 0, _] | [b'%', b'b', _, 0] => return mistake("unbalanced pattern"),
            [b'%', b'b', open, close] => return Ok((Item::Balanced(open, close), 4)),
            [b'%', b'f', b'[', _] => {
                let Some((set, len)) = read_set(frame, &text[2..])? else { return mistake(UNCLOSED_SET) };
                return Ok((Item::Frontier(set), 2 + len));
            }
            [b'%', b'f', ..] => return mistake("missing '[' after '%f' in pattern"),
            [b'%', class, ..] => (ByteSet::escaped(class), 2),
            [b'[', ..] => match read_set(frame, text)? {
                Some(set) => set,
                None => return mistake(UNCLOSED_SET),
            },
            [b'.', ..] => (ByteSet::ALL, 1),
            [byte, ..] => (ByteSet::single(byte), 1),
        };
        let greedy = |min, max| Item::Greedy { set, next: ByteSet::ALL, min, max, may_give_back: true };
        Ok(match (byte_at(text, len), text[len - 1]) {
            (b'?', _) => (greedy(0, 1), len + 1),
            (b'*', _) => (greedy(0, usize::MAX), len + 1),
            (b'+', _) => (greedy(1, usize::MAX), len + 1),
            (b'-', _) => (Item::Lazy { set, next: ByteSet::ALL }, len + 1),
            (_, byte) if set == ByteSet::single(byte) => {
                self.literals.push(byte);
                (Item::Literal(self.literals.len() - 1..self.literals.len()), len)
            }
            _ => (Item::One(set), len),
        })
    }

    /// Works out, from the end, what may come first after each item.
    fn look_ahead(&mut self, frame: &mut Frame) -> Result<(), Raise> {
        let (mut first, mut cannot_fail) = (ByteSet::ALL, true);
        for item in self.items.iter_mut().rev() {
            frame.charge(ITEM_STEPS)?;
            (first, cannot_fail) = match item {
                Item::Open(_) | Item::Close(_) => continue,
                Item::End | Item::Mistake(_) => (ByteSet::ALL, true),
                Item::BackReference(_) => (ByteSet::ALL, false),
                Item::EndOfSubject => (ByteSet::NONE, false),
                Item::Literal(run) => (ByteSet::single(self.literals[run.start]), false),
                Item::Balanced(open, _) => (ByteSet::single(*open), false),
                Item::One(set) | Item::Frontier(set) => (*set, false),
                Item::Greedy { set, next, min, may_give_back, .. } => {
                    (*next, *may_give_back) = (first, !cannot_fail && *set & first != ByteSet::NONE);
                    if *min == 0 { (*set | first, cannot_fail) } else { (*set, false) }
                }
                Item::Lazy { set, next } => {
                    *next = first;
                    (*set | first, cannot_fail)
                }
            };
        }
        self.first_bytes = first;
        Ok(())
    }
}

const UNCLOSED_SET: &str = "malformed pattern (missing ']')";

/// The set that `text` starts with, and its length with both brackets. `None` if it is not closed.
fn read_set(frame: &mut Frame, text: &[u8]) -> Result<Option<(ByteSet, usize)>, Raise> {
    let is_complement = byte_at(text, 1) == b'^';
    let first = 1 + usize::from(is_complement);

    // The end is found without regard to ranges, and the first member may be a `]`.
    let mut close = first;
    loop {
        frame.charge(1)?;
        match byte_at(text, close) {
            0 => return Ok(None),
            b']' if close > first => break,
            b'%' if byte_at(text, close + 1) != 0 => close += 2,
            _ => close += 1,
        }
    }

    let (mut set, mut members) = (ByteSet::NONE, &text[first..=close]);
    loop {
        frame.charge(2)?;
        (set, members) = match members {
            [b'%', class, rest @ ..] => (set | ByteSet::escaped(*class), rest),
            [low, b'-', high, rest @ ..] if !rest.is_empty() => (set | ByteSet::range(*low, *high), rest),
            [byte, rest @ ..] if !rest.is_empty() => (set | ByteSet::single(*byte), rest),
            _ => return Ok(Some((if is_complement { !set } else { set }, close + 1))),
        };
    }
}
