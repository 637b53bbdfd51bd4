//! `string.find`, `string.match` and `string.gmatch`.

use std::ops::Range;

use super::absolute;
use crate::libs::buffer::push_checked;
use crate::lua::{Frame, Native, Raise, Value};
use crate::pattern::{Capture, Caret, Matcher, with_matcher};
use crate::scan::{count_while, find_bytes};

/// The subject, the pattern, and the offset at which to start.
#[inline]
fn arguments<'a>(frame: &mut Frame<'a>) -> Result<(&'a [u8], &'a [u8], usize), Raise> {
    let (subject, pattern) = (frame.check_bytes(1)?, frame.check_bytes(2)?);
    let position = frame.optional(3, Frame::check_integer)?.unwrap_or(1);
    Ok((subject, pattern, absolute(position, subject).saturating_sub(1).min(subject.len())))
}

fn not_found(frame: &mut Frame) -> Result<usize, Raise> {
    frame.push_nil();
    Ok(1)
}

/// Pushes the first `count` captures of the last match.
#[inline]
pub(super) fn push_captures(frame: &mut Frame, matcher: &Matcher, count: usize) -> Result<usize, Raise> {
    for index in 0..count {
        match matcher.capture(frame, index)? {
            Capture::Text(text) => push_checked(frame, text)?,
            Capture::Position(position) => frame.push_number(position as f64),
        }
        frame.charge(1)?;
    }
    Ok(count)
}

/// Pushes the captures of the last match, or the whole match if there are none.
#[inline]
pub(super) fn push_match(frame: &mut Frame, matcher: &Matcher) -> Result<usize, Raise> {
    push_captures(frame, matcher, matcher.capture_count().max(1))
}

/// Whether nothing before the first zero is special. Lua then searches for all of the bytes.
fn is_plain(frame: &mut Frame, pattern: &[u8]) -> Result<bool, Raise> {
    let is_ordinary =
        |byte| !matches!(byte, 0 | b'^' | b'$' | b'*' | b'+' | b'?' | b'.' | b'(' | b'[' | b'%' | b'-');
    Ok(matches!(pattern.get(count_while(frame, pattern, is_ordinary)?), None | Some(0)))
}

pub(super) fn find(frame: &mut Frame) -> Result<usize, Raise> {
    let (subject, pattern, start) = arguments(frame)?;
    let push_bounds = |frame: &mut Frame, found: Range<usize>| {
        frame.push_number((found.start + 1) as f64);
        frame.push_number(found.end as f64);
        2
    };
    if frame.is_true(4) || is_plain(frame, pattern)? {
        let Some(offset) = find_bytes(frame, &subject[start..], pattern)? else { return not_found(frame) };
        return Ok(push_bounds(frame, start + offset..start + offset + pattern.len()));
    }
    with_matcher(frame, subject, pattern, Caret::Anchor, |frame, matcher| {
        match matcher.find(frame, start)? {
            Some(found) => {
                Ok(push_bounds(frame, found) + push_captures(frame, matcher, matcher.capture_count())?)
            }
            None => not_found(frame),
        }
    })
}

pub(super) fn first_match(frame: &mut Frame) -> Result<usize, Raise> {
    let (subject, pattern, start) = arguments(frame)?;
    with_matcher(frame, subject, pattern, Caret::Anchor, |frame, matcher| {
        match matcher.find(frame, start)? {
            Some(_) => push_match(frame, matcher),
            None => not_found(frame),
        }
    })
}

pub(super) fn gmatch(frame: &mut Frame) -> Result<usize, Raise> {
    for position in [1, 2] {
        frame.check_bytes(position)?;
    }
    frame.push_copy(1);
    frame.push_copy(2);
    frame.push_number(0.0);
    frame.push_native(Native::new(next_match), 3);
    Ok(1)
}

fn next_match(frame: &mut Frame) -> Result<usize, Raise> {
    let (Value::String(subject), Value::String(pattern), Value::Number(start)) =
        (frame.upvalue(1), frame.upvalue(2), frame.upvalue(3))
    else {
        unreachable!("gmatch made these upvalues");
    };
    with_matcher(frame, subject, pattern, Caret::Literal, |frame, matcher| {
        let Some(found) = matcher.find(frame, start as usize)? else { return Ok(0) };
        frame.set_upvalue(3, (found.end + usize::from(found.is_empty())) as f64);
        push_match(frame, matcher)
    })
}
