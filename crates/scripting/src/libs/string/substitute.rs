//! `string.gsub`.

use super::search::{push_captures, push_match};
use crate::libs::buffer::{Buffer, push_built};
use crate::lua::{Frame, Index, Raise, Value};
use crate::pattern::{Capture, Caret, Matcher, with_matcher};
use crate::scan::count_while;

const REPLACEMENT: Index = 3;

pub(super) fn gsub(frame: &mut Frame) -> Result<usize, Raise> {
    let (subject, pattern) = (frame.check_bytes(1)?, frame.check_bytes(2)?);
    let limit = frame.optional(4, Frame::check_int)?.map_or(i64::MAX, i64::from);
    let template = frame.arg_bytes(REPLACEMENT);
    if template.is_none() && !matches!(frame.arg(REPLACEMENT), Value::Function | Value::Table) {
        return Err(frame.arg_error(REPLACEMENT, "string/function/table expected"));
    }
    let count = with_matcher(frame, subject, pattern, Caret::Anchor, |frame, matcher| {
        push_replaced(frame, matcher, subject, template, limit)
    })?;
    frame.push_number(count as f64);
    Ok(2)
}

/// Pushes `subject` with up to `limit` matches replaced, and returns how many were.
#[inline]
fn push_replaced(
    frame: &mut Frame,
    matcher: &mut Matcher,
    subject: &[u8],
    template: Option<&[u8]>,
    limit: i64,
) -> Result<i64, Raise> {
    let limit = if matcher.is_anchored() { limit.min(1) } else { limit };
    let mut count = 0;
    let mut found = if limit > 0 { matcher.find(frame, 0)? } else { None };
    if found.is_none() {
        frame.push_copy(1);
    } else {
        push_built(frame, |frame, out| {
            let mut copied = 0;
            while let Some(span) = found {
                out.append(frame, &subject[copied..span.start])?;
                let whole = &subject[span.clone()];
                match template {
                    Some(template) => expand(frame, out, matcher, whole, template)?,
                    None => look_up(frame, out, matcher, whole)?,
                }
                copied = span.end;
                count += 1;
                let next = span.end + usize::from(span.is_empty());
                found = if count < limit { matcher.find(frame, next)? } else { None };
            }
            out.append(frame, &subject[copied..])
        })?;
    }
    Ok(count)
}

/// Appends a template, with `%0` to `%9` filled in.
fn expand(
    frame: &mut Frame,
    out: &mut Buffer,
    matcher: &Matcher,
    whole: &[u8],
    mut template: &[u8],
) -> Result<(), Raise> {
    while !template.is_empty() {
        let (literal, escape) = template.split_at(count_while(frame, template, |byte| byte != b'%')?);
        out.append(frame, literal)?;
        match *escape {
            [] => break,
            [_, b'0', ..] => out.append(frame, whole)?,
            [_, digit @ b'1'..=b'9', ..] => match matcher.capture(frame, usize::from(digit - b'1'))? {
                Capture::Text(text) => out.append(frame, text)?,
                Capture::Position(position) => out.append_number(frame, position as f64)?,
            },
            [_, byte, ..] => out.append(frame, &[byte])?,
            // Lua takes the zero that ends the string.
            [_] => out.append(frame, &[0])?,
        }
        template = escape.get(2..).unwrap_or_default();
    }
    Ok(())
}

/// Appends what a function or a table gives for the match, or the match itself for nil or false.
fn look_up(frame: &mut Frame, out: &mut Buffer, matcher: &Matcher, whole: &[u8]) -> Result<(), Raise> {
    if frame.arg(REPLACEMENT) == Value::Function {
        frame.push_copy(REPLACEMENT);
        let count = push_match(frame, matcher)?;
        frame.call(count as Index, 1)?;
    } else {
        push_captures(frame, matcher, 1)?;
        frame.index(REPLACEMENT)?;
    }
    if !frame.is_true(-1) {
        out.append(frame, whole)?;
    } else if !out.append_top(frame)? {
        let type_name = frame.type_name(-1);
        return Err(frame.error(format!("invalid replacement value (a {type_name})")));
    }
    frame.pop(1);
    Ok(())
}
