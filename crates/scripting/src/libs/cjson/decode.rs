//! Builds a Lua value from JSON tokens, without recursion.
//!
//! Tables grow entry by entry, because their layout decides the order of `pairs` and so the order
//! in which an object is encoded again.

use smallvec::SmallVec;

use super::tokens::{Token, Tokens};
use super::{ARRAY_MARK, Settings, VALUE_STEPS};
use crate::lua::{Frame, Raise};

/// A table that is being filled.
enum Open {
    Array { len: i64 },
    Object,
}

pub(super) fn decode(frame: &mut Frame, settings: &Settings) -> Result<usize, Raise> {
    let text = frame.check_bytes(1)?;
    if let [0, _, ..] | [_, 0, ..] = text {
        return Err(frame.error("JSON parser does not support UTF-16 or UTF-32"));
    }
    let mut tokens = Tokens::new(text, settings.reads_loose_numbers);
    let mut tables = SmallVec::<[Open; 8]>::new();
    let mut token = tokens.next(frame)?;
    loop {
        // `token` starts a value.
        frame.charge(VALUE_STEPS)?;
        match token {
            Token::String | Token::Number | Token::Boolean | Token::Null => {}
            Token::ArrayStart | Token::ObjectStart => {
                let is_array = token == Token::ArrayStart;
                push_table(frame, settings, is_array, tables.len() + 1, tokens.offset())?;
                token = tokens.next(frame)?;
                if is_array && token != Token::ArrayEnd {
                    tables.push(Open::Array { len: 0 });
                    continue;
                }
                if !is_array && token != Token::ObjectEnd {
                    tables.push(Open::Object);
                    token = after_key(frame, &mut tokens, token)?;
                    continue;
                }
            }
            _ => return Err(tokens.unexpected(frame, token, "value")),
        }
        // A whole value goes into its table, which may complete that in turn.
        token = loop {
            let (closer, expected) = match tables.last_mut() {
                None => (Token::End, "the end"),
                Some(Open::Array { len }) => {
                    *len += 1;
                    frame.set_item(-2, *len)?;
                    (Token::ArrayEnd, "comma or array end")
                }
                Some(Open::Object) => {
                    frame.raw_set(-3)?;
                    (Token::ObjectEnd, "comma or object end")
                }
            };
            match tokens.next(frame)? {
                Token::Comma if closer == Token::ArrayEnd => break tokens.next(frame)?,
                Token::Comma if closer == Token::ObjectEnd => {
                    let key = tokens.next(frame)?;
                    break after_key(frame, &mut tokens, key)?;
                }
                found if found != closer => return Err(tokens.unexpected(frame, found, expected)),
                _ if tables.pop().is_none() => return Ok(1),
                _ => {}
            }
        };
    }
}

/// Checks a key and its colon, and reads the token after them.
#[inline(always)]
fn after_key(frame: &mut Frame, tokens: &mut Tokens, key: Token) -> Result<Token, Raise> {
    if key != Token::String {
        return Err(tokens.unexpected(frame, key, "object key string"));
    }
    match tokens.next(frame)? {
        Token::Colon => tokens.next(frame),
        found => Err(tokens.unexpected(frame, found, "colon")),
    }
}

#[inline]
fn push_table(
    frame: &mut Frame,
    settings: &Settings,
    is_array: bool,
    depth: usize,
    offset: usize,
) -> Result<(), Raise> {
    if depth > settings.decode_depth as usize || !frame.has_room(if is_array { 2 } else { 3 }) {
        return Err(
            frame.error(format!("Found too many nested data structures ({depth}) at character {offset}"))
        );
    }
    frame.push_table(0, 0);
    if is_array && settings.marks_arrays {
        frame.push_table(0, 1);
        frame.push_boolean(true);
        frame.set_field(-2, ARRAY_MARK)?;
        frame.freeze(-1);
        frame.set_metatable(-2);
    }
    Ok(())
}
