//! Matches Lua 5.1 patterns, with Lua's results and errors, counting its work and without recursion.
//!
//! A pattern has no alternation, so every path through it opens and closes the same captures at the
//! same items. Backtracking therefore undoes nothing: it goes back to a [`Choice`], and what was
//! captured after that is overwritten on the way forward.

mod byte_set;
mod items;

use std::ops::Range;

use smallvec::SmallVec;

use self::byte_set::ByteSet;
use self::items::{Item, Repeat};
use crate::Limit;
use crate::lua::{Frame, Raise, steps_for};
use crate::scan::count_while;

const MAX_CAPTURES: usize = 32;

/// How many repeated items may have an alternative left at once. Lua 5.2 and later allow 200.
const MAX_CHOICES: usize = 10_000;

/// What reading and trying one item costs.
const ITEM_STEPS: usize = 4;

pub(crate) enum Capture<'a> {
    Text(&'a [u8]),
    /// Counted from 1.
    Position(usize),
}

/// Which captures exist at a place in the pattern. The masks have a bit for each.
#[derive(Clone, Copy, Default)]
struct Groups {
    count: u32,
    unfinished: u32,
    positions: u32,
}

/// How far a match has come.
#[derive(Clone, Copy)]
struct Place {
    pattern: usize,
    subject: usize,
    groups: Groups,
}

/// A repeated item that could take another number of bytes. `after` is where its latest try ended.
struct Choice {
    after: Place,
    retry: Retry,
}

enum Retry {
    /// Give a byte back, down to this place in the subject.
    Shorter { floor: usize },
    /// Take more of the item at this place in the pattern.
    Longer { item: usize },
}

type Choices = SmallVec<[Choice; 8]>;

pub(crate) struct Matcher<'a> {
    subject: &'a [u8],
    pattern: &'a [u8],
    is_anchored: bool,
    /// What a match can start with, once a try has failed.
    first_bytes: Option<ByteSet>,
    whole: Range<usize>,
    groups: Groups,
    spans: SmallVec<[Range<usize>; 8]>,
}

impl<'a> Matcher<'a> {
    /// A matcher for which a leading `^` is an anchor.
    #[inline]
    pub(crate) fn new(subject: &'a [u8], pattern: &'a [u8]) -> Self {
        let rest = pattern.strip_prefix(b"^");
        Self { is_anchored: rest.is_some(), ..Self::unanchored(subject, rest.unwrap_or(pattern)) }
    }

    /// A matcher for which a leading `^` stands for itself, as in `gmatch`.
    #[inline]
    pub(crate) fn unanchored(subject: &'a [u8], pattern: &'a [u8]) -> Self {
        let (groups, spans) = Default::default();
        Self { subject, pattern, is_anchored: false, first_bytes: None, whole: 0..0, groups, spans }
    }

    pub(crate) fn is_anchored(&self) -> bool {
        self.is_anchored
    }

    /// The first match that starts at `start` or later.
    pub(crate) fn find(
        &mut self,
        frame: &mut Frame,
        mut start: usize,
    ) -> Result<Option<Range<usize>>, Raise> {
        let mut choices = Choices::new();
        while let Some(rest) = self.subject.get(start..) {
            if let Some(first_bytes) = &self.first_bytes {
                start += count_while(frame, rest, |byte| !first_bytes.contains(byte))?;
            }
            if let Some(end) = self.match_at(frame, start, &mut choices)? {
                (self.whole, self.groups) = (start..end.subject, end.groups);
                return Ok(Some(self.whole.clone()));
            }
            if self.is_anchored {
                break;
            }
            if self.first_bytes.is_none() {
                self.first_bytes = Some(items::first_bytes(frame, self.pattern, 0)?);
            }
            start += 1;
        }
        Ok(None)
    }

    /// How many captures the last match made.
    pub(crate) fn capture_count(&self) -> usize {
        self.groups.count as usize
    }

    /// A capture of the last match, counted from 0. Without captures, the first is the whole match.
    #[inline]
    pub(crate) fn capture(&self, frame: &mut Frame, index: usize) -> Result<Capture<'a>, Raise> {
        if index >= self.capture_count() {
            return match index {
                0 => Ok(Capture::Text(&self.subject[self.whole.clone()])),
                _ => Err(frame.error("invalid capture index")),
            };
        }
        let span = self.spans[index].clone();
        if self.groups.unfinished >> index & 1 != 0 {
            Err(frame.error("unfinished capture"))
        } else if self.groups.positions >> index & 1 != 0 {
            Ok(Capture::Position(span.start + 1))
        } else {
            Ok(Capture::Text(&self.subject[span]))
        }
    }

    #[inline]
    fn match_at(
        &mut self,
        frame: &mut Frame,
        start: usize,
        choices: &mut Choices,
    ) -> Result<Option<Place>, Raise> {
        let mut place = Place { pattern: 0, subject: start, groups: Groups::default() };
        while !self.advance(frame, &mut place, choices)? {
            match self.backtrack(frame, choices)? {
                Some(other) => place = other,
                None => return Ok(None),
            }
        }
        Ok(Some(place))
    }

    /// Goes forward until an item fails or, and then this returns true, the pattern ends.
    #[inline]
    fn advance(
        &mut self,
        frame: &mut Frame,
        place: &mut Place,
        choices: &mut Choices,
    ) -> Result<bool, Raise> {
        loop {
            frame.charge(ITEM_STEPS)?;
            let item_start = place.pattern;
            let (item, next) = items::read(frame, self.pattern, item_start)?;
            place.pattern = next;
            let rest = &self.subject[place.subject..];
            let starts_with = |set: &ByteSet| rest.first().is_some_and(|&byte| set.contains(byte));
            let taken = match item {
                Item::End => return Ok(true),
                Item::EndOfSubject => return Ok(rest.is_empty()),
                Item::Literal(byte) => (rest.first() == Some(&byte)).then_some(1),
                Item::Bytes(set, Repeat::Once) => starts_with(&set).then_some(1),
                Item::Bytes(set, repeat) if !starts_with(&set) => {
                    (repeat != Repeat::AtLeastOnce).then_some(0)
                }
                Item::Bytes(_, Repeat::Lazy) => {
                    remember(frame, choices, *place, Retry::Longer { item: item_start })?;
                    Some(0)
                }
                Item::Bytes(set, repeat) => {
                    let floor = place.subject + usize::from(repeat == Repeat::AtLeastOnce);
                    let len = match repeat {
                        Repeat::Optional => 1,
                        _ if set == ByteSet::ALL => rest.len(),
                        _ => count_while(frame, rest, |byte| set.contains(byte))?,
                    };
                    let after = Place { subject: place.subject + len, ..*place };
                    if after.subject > floor {
                        remember(frame, choices, after, Retry::Shorter { floor })?;
                    }
                    Some(len)
                }
                Item::Open | Item::Position => {
                    self.open(frame, place, matches!(item, Item::Position))?;
                    Some(0)
                }
                Item::Close => {
                    let innermost = place.groups.unfinished.checked_ilog2();
                    let index = innermost.ok_or_else(|| frame.error("invalid pattern capture"))?;
                    place.groups.unfinished ^= 1 << index;
                    self.spans[index as usize].end = place.subject;
                    Some(0)
                }
                Item::BackReference(number) => self.repeated_len(frame, place, number)?,
                Item::Balanced(open, close) => balanced_len(frame, rest, open, close)?,
                Item::Frontier(set) => {
                    // Beyond either end of the subject lies a zero.
                    let holds = |at: usize| set.contains(self.subject.get(at).copied().unwrap_or(0));
                    (holds(place.subject) && !holds(place.subject.wrapping_sub(1))).then_some(0)
                }
            };
            match taken {
                Some(len) => place.subject += len,
                None => return Ok(false),
            }
        }
    }

    /// The next alternative of the latest choice that has one.
    #[inline]
    fn backtrack(&self, frame: &mut Frame, choices: &mut Choices) -> Result<Option<Place>, Raise> {
        while let Some(Choice { after, retry }) = choices.last_mut() {
            let before = after.subject;
            after.subject = match *retry {
                Retry::Shorter { floor } => before - usize::from(before > floor),
                Retry::Longer { item } => before + self.extension(frame, item, before)?,
            };
            if after.subject != before {
                return Ok(Some(*after));
            }
            choices.pop();
        }
        Ok(None)
    }

    /// How many more bytes a lazy item must take before what follows it can match. Zero if none do.
    fn extension(&self, frame: &mut Frame, item: usize, from: usize) -> Result<usize, Raise> {
        let (Item::Bytes(set, _), next) = items::read(frame, self.pattern, item)? else {
            unreachable!("only bytes repeat");
        };
        match &self.subject[from..] {
            [first, rest @ ..] if set.contains(*first) => {
                let hopeless = set & !items::first_bytes(frame, self.pattern, next)?;
                Ok(1 + count_while(frame, rest, |byte| hopeless.contains(byte))?)
            }
            _ => Ok(0),
        }
    }

    #[inline]
    fn open(&mut self, frame: &mut Frame, place: &mut Place, is_position: bool) -> Result<(), Raise> {
        let groups = &mut place.groups;
        let index = groups.count as usize;
        if index == MAX_CAPTURES {
            return Err(frame.error("too many captures"));
        }
        *if is_position { &mut groups.positions } else { &mut groups.unfinished } |= 1 << index;
        groups.count += 1;
        match self.spans.get_mut(index) {
            Some(span) => span.start = place.subject,
            None => self.spans.push(place.subject..place.subject),
        }
        Ok(())
    }

    /// The length of capture `number`, if its text comes again at `place`.
    fn repeated_len(&self, frame: &mut Frame, place: &Place, number: u8) -> Result<Option<usize>, Raise> {
        let (index, groups) = (u32::from(number).wrapping_sub(1), place.groups);
        if index >= groups.count || groups.unfinished >> index & 1 != 0 {
            return Err(frame.error("invalid capture index"));
        }
        if groups.positions >> index & 1 != 0 {
            return Ok(None);
        }
        let text = &self.subject[self.spans[index as usize].clone()];
        frame.charge(steps_for(text.len()))?;
        Ok(self.subject[place.subject..].starts_with(text).then_some(text.len()))
    }
}

#[inline]
fn remember(frame: &mut Frame, choices: &mut Choices, after: Place, retry: Retry) -> Result<(), Raise> {
    if choices.len() == MAX_CHOICES {
        return Err(frame.exceed(Limit::PatternDepth));
    }
    choices.push(Choice { after, retry });
    Ok(())
}

/// The length of the text from an `open` at the start of `bytes` to the `close` that matches it.
fn balanced_len(frame: &mut Frame, bytes: &[u8], open: u8, close: u8) -> Result<Option<usize>, Raise> {
    let Some(inside) = bytes.strip_prefix(&[open]) else { return Ok(None) };
    let mut depth = 1_usize;
    let len = count_while(frame, inside, |byte| {
        depth = if byte == close { depth - 1 } else { depth + usize::from(byte == open) };
        depth > 0
    })?;
    Ok((depth == 0).then_some(len + 2))
}
