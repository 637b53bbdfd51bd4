//! Matches Lua 5.1 patterns, with Lua's results and errors, counting its work and without recursion.
//!
//! A pattern has no alternation, so every path through it opens and closes the same captures at the
//! same items. Backtracking therefore undoes nothing: it goes back to a [`Choice`], and what was
//! captured after that is overwritten on the way forward.

mod byte_set;
mod compile;

use std::ops::Range;

use smallvec::SmallVec;

use self::byte_set::ByteSet;
pub(crate) use self::compile::Patterns;
use self::compile::{Group, Item, Pattern, with_pattern};
use crate::Limit;
use crate::lua::{Frame, Raise, steps_for};
use crate::scan::count_while;

/// How many repeated items may have an alternative left at once. Lua 5.2 and later allow 200.
const MAX_CHOICES: usize = 10_000;

/// What trying one item costs.
const ITEM_STEPS: usize = 4;

pub(crate) enum Capture<'a> {
    Text(&'a [u8]),
    /// Counted from 1.
    Position(usize),
}

/// A repeated item that could take another number of bytes.
struct Choice {
    item: usize,
    /// Where in the subject its shortest try ends, and its latest.
    floor: usize,
    end: usize,
}

pub(crate) struct Matcher<'a> {
    subject: &'a [u8],
    pattern: &'a Pattern,
    is_anchored: bool,
    whole: Range<usize>,
    spans: SmallVec<[Range<usize>; 8]>,
    choices: Vec<Choice>,
}

/// What a `^` at the start of a pattern is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caret {
    Anchor,
    /// As in `gmatch`.
    Literal,
}

/// Calls `body` with a matcher of `pattern` in `subject`.
#[inline]
pub(crate) fn with_matcher<'a, T>(
    frame: &mut Frame<'a>,
    subject: &[u8],
    pattern: &[u8],
    caret: Caret,
    body: impl FnOnce(&mut Frame<'a>, &mut Matcher) -> Result<T, Raise>,
) -> Result<T, Raise> {
    let rest = pattern.strip_prefix(b"^").filter(|_| caret == Caret::Anchor);
    with_pattern(frame, rest.unwrap_or(pattern), |frame, pattern| {
        let (is_anchored, spans, choices) = (rest.is_some(), SmallVec::new(), Vec::new());
        let mut matcher = Matcher { subject, pattern, is_anchored, whole: 0..0, spans, choices };
        pattern.groups.iter().for_each(|_| matcher.spans.push(0..0));
        body(frame, &mut matcher)
    })
}

impl<'a> Matcher<'a> {
    pub(crate) fn is_anchored(&self) -> bool {
        self.is_anchored
    }

    /// The first match that starts at `start` or later.
    pub(crate) fn find(
        &mut self,
        frame: &mut Frame,
        mut start: usize,
    ) -> Result<Option<Range<usize>>, Raise> {
        while let Some(rest) = self.subject.get(start..) {
            if !self.is_anchored {
                start += count_while(frame, rest, |byte| !self.pattern.first_bytes.contains(byte))?;
            }
            if let Some(end) = self.match_at(frame, start)? {
                self.whole = start..end;
                return Ok(Some(start..end));
            }
            if self.is_anchored {
                break;
            }
            start += 1;
        }
        Ok(None)
    }

    /// How many captures a match makes.
    pub(crate) fn capture_count(&self) -> usize {
        self.pattern.groups.len()
    }

    /// A capture of the last match, counted from 0. Without captures, the first is the whole match.
    #[inline]
    pub(crate) fn capture(&self, frame: &mut Frame, index: usize) -> Result<Capture<'a>, Raise> {
        match self.pattern.groups.get(index) {
            Some(Group::Text) => Ok(Capture::Text(&self.subject[self.spans[index].clone()])),
            Some(Group::Position) => Ok(Capture::Position(self.spans[index].start + 1)),
            Some(Group::Unfinished) => Err(frame.error("unfinished capture")),
            None if index == 0 => Ok(Capture::Text(&self.subject[self.whole.clone()])),
            None => Err(frame.error("invalid capture index")),
        }
    }

    /// Where the match that starts `at` ends.
    #[inline]
    fn match_at(&mut self, frame: &mut Frame, mut at: usize) -> Result<Option<usize>, Raise> {
        let (subject, pattern, mut item) = (self.subject, self.pattern, 0);
        self.choices.clear();
        loop {
            frame.charge(ITEM_STEPS)?;
            let rest = &subject[at..];
            let taken = match &pattern.items[item] {
                Item::End => return Ok(Some(at)),
                Item::EndOfSubject if rest.is_empty() => return Ok(Some(at)),
                Item::EndOfSubject => None,
                Item::Literal(run) => prefix_len(frame, rest, &pattern.literals[run.clone()]),
                Item::One(set) => rest.first().is_some_and(|&byte| set.contains(byte)).then_some(1),
                Item::Greedy { set, min, max, may_give_back, .. } => {
                    let len = run_len(frame, &rest[..rest.len().min(*max)], set)?;
                    if *may_give_back && len > *min {
                        self.remember(frame, Choice { item, floor: at + min, end: at + len })?;
                    }
                    (len >= *min).then_some(len)
                }
                Item::Lazy { set, .. } => {
                    if rest.first().is_some_and(|&byte| set.contains(byte)) {
                        self.remember(frame, Choice { item, floor: at, end: at })?;
                    }
                    Some(0)
                }
                Item::Open(index) => {
                    self.spans[*index].start = at;
                    Some(0)
                }
                Item::Close(index) => {
                    self.spans[*index].end = at;
                    Some(0)
                }
                Item::BackReference(index) => prefix_len(frame, rest, &subject[self.spans[*index].clone()]),
                Item::Balanced(open, close) => balanced_len(frame, rest, *open, *close)?,
                Item::Frontier(set) => {
                    // Beyond either end of the subject lies a zero.
                    let holds = |at: usize| set.contains(subject.get(at).copied().unwrap_or(0));
                    (holds(at) && !holds(at.wrapping_sub(1))).then_some(0)
                }
                Item::Mistake(message) => return Err(frame.error(message)),
            };
            (item, at) = match taken {
                Some(len) => (item + 1, at + len),
                None if self.choices.is_empty() => return Ok(None),
                None => match self.backtrack(frame)? {
                    Some(other) => other,
                    None => return Ok(None),
                },
            };
        }
    }

    fn remember(&mut self, frame: &mut Frame, choice: Choice) -> Result<(), Raise> {
        if self.choices.len() == MAX_CHOICES {
            return Err(frame.exceed(Limit::PatternDepth));
        }
        self.choices.push(choice);
        Ok(())
    }

    /// The item and the place that follow the next alternative of the latest choice that has one.
    /// Those where what comes next cannot start are passed over.
    fn backtrack(&mut self, frame: &mut Frame) -> Result<Option<(usize, usize)>, Raise> {
        while let Some(Choice { item, floor, end }) = self.choices.last_mut() {
            let other = match (&self.pattern.items[*item], &self.subject[*end..]) {
                (Item::Lazy { set, next }, [first, rest @ ..]) if set.contains(*first) => {
                    Some(*end + 1 + run_len(frame, rest, &(*set & !*next))?)
                }
                (Item::Greedy { next, .. }, _) if *end > *floor => {
                    // A bounded look, so that a long one can be stopped.
                    let lowest = end.saturating_sub(256).max(*floor);
                    let found = self.subject[lowest..*end].iter().rposition(|&byte| next.contains(byte));
                    frame.owe(*end - lowest - found.unwrap_or(0));
                    Some(lowest + found.unwrap_or(0))
                }
                _ => None,
            };
            if let Some(other) = other {
                *end = other;
                return Ok(Some((*item + 1, other)));
            }
            self.choices.pop();
        }
        Ok(None)
    }
}

/// How many bytes at the start of `bytes` are in `set`.
#[inline]
fn run_len(frame: &mut Frame, bytes: &[u8], set: &ByteSet) -> Result<usize, Raise> {
    if *set == ByteSet::ALL { Ok(bytes.len()) } else { count_while(frame, bytes, |byte| set.contains(byte)) }
}

/// The length of `prefix`, if `bytes` start with it.
#[inline]
fn prefix_len(frame: &mut Frame, bytes: &[u8], prefix: &[u8]) -> Option<usize> {
    frame.owe(steps_for(prefix.len()));
    let is_prefix = if let [byte] = prefix { bytes.first() == Some(byte) } else { bytes.starts_with(prefix) };
    is_prefix.then_some(prefix.len())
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
