//! Splits JSON text into tokens, and pushes those that are values.
//!
//! As on Redis, a zero ends the text, strings may hold raw control characters and any bytes, and a
//! number is whatever C's `strtod` reads.

use super::escapes::{plain_len, short_escape, unicode_escape};
use crate::libs::buffer::{push_built, push_checked};
use crate::lua::{Frame, Raise};
use crate::scan::{PIECE_BYTES, count_while};

const ESCAPE_STEPS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token {
    ObjectStart,
    ObjectEnd,
    ArrayStart,
    ArrayEnd,
    Colon,
    Comma,
    End,
    String,
    Number,
    Boolean,
    Null,
    Invalid,
    InvalidNumber,
    InvalidEscape,
    InvalidUnicode,
    UnfinishedString,
}

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::ObjectStart => "T_OBJ_BEGIN",
            Self::ObjectEnd => "T_OBJ_END",
            Self::ArrayStart => "T_ARR_BEGIN",
            Self::ArrayEnd => "T_ARR_END",
            Self::Colon => "T_COLON",
            Self::Comma => "T_COMMA",
            Self::End => "T_END",
            Self::String => "T_STRING",
            Self::Number => "T_NUMBER",
            Self::Boolean => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::Invalid => "invalid token",
            Self::InvalidNumber => "invalid number",
            Self::InvalidEscape => "invalid escape code",
            Self::InvalidUnicode => "invalid unicode escape code",
            Self::UnfinishedString => "unexpected end of string",
        }
    }
}

pub(super) struct Tokens<'a> {
    text_len: usize,
    rest: &'a [u8],
    /// How much text was left where the last token started or, in a bad string, went wrong.
    left_at_token: usize,
    reads_loose_numbers: bool,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a [u8], reads_loose_numbers: bool) -> Self {
        Self { text_len: text.len(), rest: text, left_at_token: text.len(), reads_loose_numbers }
    }

    /// How much of the text has been read.
    pub(super) fn offset(&self) -> usize {
        self.text_len - self.rest.len()
    }

    /// The error for the token just read.
    #[cold]
    pub(super) fn unexpected(&self, frame: &mut Frame, found: Token, expected: &str) -> Raise {
        let character = self.text_len - self.left_at_token + 1;
        frame.error(format!("Expected {expected} but found {} at character {character}", found.name()))
    }

    #[inline(always)]
    pub(super) fn next(&mut self, frame: &mut Frame) -> Result<Token, Raise> {
        self.left_at_token = self.rest.len();
        let (token, rest) = match self.rest {
            [b'"', rest @ ..] => return self.push_string(frame, rest),
            [b',', rest @ ..] => (Token::Comma, rest),
            [b':', rest @ ..] => (Token::Colon, rest),
            [b'{', rest @ ..] => (Token::ObjectStart, rest),
            [b'}', rest @ ..] => (Token::ObjectEnd, rest),
            [b'[', rest @ ..] => (Token::ArrayStart, rest),
            [b']', rest @ ..] => (Token::ArrayEnd, rest),
            _ => return self.next_unpunctuated(frame),
        };
        self.rest = rest;
        Ok(token)
    }

    fn next_unpunctuated(&mut self, frame: &mut Frame) -> Result<Token, Raise> {
        let is_space = |byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r');
        let (token, rest) = match self.rest {
            [] | [0, ..] => return Ok(Token::End),
            [first, ..] if is_space(*first) => {
                self.rest = &self.rest[count_while(frame, self.rest, is_space)?..];
                return self.next(frame);
            }
            [b'-' | b'0'..=b'9', ..] if self.reads_loose_numbers || !is_loose_number(self.rest) => {
                return self.push_number(frame);
            }
            [b'-' | b'0'..=b'9', ..] => return Ok(Token::InvalidNumber),
            [b't', b'r', b'u', b'e', rest @ ..] | [b'f', b'a', b'l', b's', b'e', rest @ ..] => {
                frame.push_boolean(self.rest[0] == b't');
                (Token::Boolean, rest)
            }
            [b'n', b'u', b'l', b'l', rest @ ..] => {
                frame.push_null();
                (Token::Null, rest)
            }
            _ if self.reads_loose_numbers && is_loose_number(self.rest) => return self.push_number(frame),
            _ => return Ok(Token::Invalid),
        };
        self.rest = rest;
        Ok(token)
    }

    fn push_number(&mut self, frame: &mut Frame) -> Result<Token, Raise> {
        let Ok((mut number, mut len)) = fast_float2::parse_partial::<f64, _>(self.rest) else {
            return Ok(Token::InvalidNumber);
        };
        frame.owe(len);
        match (&self.rest[..len], &self.rest[len..]) {
            ([b'0'] | [b'+' | b'-', b'0'], [b'x' | b'X', digits @ ..]) => {
                if let digits_len @ 1.. = hexadecimal_len(frame, digits)? {
                    len += 1 + digits_len;
                    push_checked(frame, &self.rest[..len])?;
                    number = frame.number_at(-1).expect("Lua reads hexadecimal numbers");
                    frame.pop(1);
                }
            }
            (_, [b'(', payload @ ..]) if number.is_nan() => {
                let payload_len =
                    count_while(frame, payload, |byte| byte.is_ascii_alphanumeric() || byte == b'_')?;
                if payload.get(payload_len) == Some(&b')') {
                    len += payload_len + 2;
                }
            }
            _ => {}
        }
        self.rest = &self.rest[len..];
        frame.push_number(number);
        Ok(Token::Number)
    }

    /// Reads the string whose opening quote is just before `inside`.
    #[inline]
    fn push_string(&mut self, frame: &mut Frame, inside: &'a [u8]) -> Result<Token, Raise> {
        let mut len = 0;
        while len < PIECE_BYTES
            && let Some(word) = inside[len..].first_chunk()
        {
            let plain = plain_len(word);
            len += plain;
            match word.get(plain) {
                None => {}
                Some(b'"') => {
                    frame.push_bytes(&inside[..len]);
                    self.rest = &inside[len + 1..];
                    return Ok(Token::String);
                }
                Some(_) => break,
            }
        }
        self.push_unescaped(frame, inside)
    }

    /// Reads a string that has escapes, is long, or ends close to the end of the text.
    #[inline(never)]
    fn push_unescaped(&mut self, frame: &mut Frame, mut rest: &'a [u8]) -> Result<Token, Raise> {
        push_built(frame, |frame, out| {
            let failure = loop {
                out.settle(frame)?;
                if let Some(word) = rest.first_chunk() {
                    let (len, plain) = (out.len(), plain_len(word));
                    out.extend_from_slice(word);
                    out.truncate(len + plain);
                    rest = &rest[plain..];
                    if plain == word.len() {
                        continue;
                    }
                }
                frame.owe(ESCAPE_STEPS);
                rest = match rest {
                    [b'"', after @ ..] => {
                        self.rest = after;
                        return Ok(Token::String);
                    }
                    [b'\\', b'u', ..] => {
                        let Some((character, after)) = unicode_escape(rest) else {
                            break Token::InvalidUnicode;
                        };
                        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                        after
                    }
                    [b'\\', after @ ..] => {
                        let Some(byte) = after.first().copied().and_then(short_escape) else {
                            break Token::InvalidEscape;
                        };
                        out.push(byte);
                        &after[1..]
                    }
                    [] | [0, ..] => break Token::UnfinishedString,
                    [byte, after @ ..] => {
                        out.push(*byte);
                        after
                    }
                };
            };
            self.left_at_token = rest.len();
            Ok(failure)
        })
    }
}

/// Whether `text` starts like a number that `strtod` reads and JSON forbids.
fn is_loose_number(text: &[u8]) -> bool {
    match text.strip_prefix(b"-").unwrap_or(text) {
        [b'+', ..] | [b'0', b'x' | b'X' | b'0'..=b'9', ..] => true,
        unsigned => unsigned
            .get(..3)
            .is_some_and(|word| word.eq_ignore_ascii_case(b"inf") || word.eq_ignore_ascii_case(b"nan")),
    }
}

/// The length of the digits, fraction and binary exponent that follow `0x`. Zero without a digit.
#[cold]
fn hexadecimal_len(frame: &mut Frame, text: &[u8]) -> Result<usize, Raise> {
    let mut has_point = false;
    let mut len = count_while(frame, text, |byte| {
        byte.is_ascii_hexdigit() || byte == b'.' && !std::mem::replace(&mut has_point, true)
    })?;
    if len == usize::from(has_point) {
        return Ok(0);
    }
    if let [b'p' | b'P', b'+' | b'-', exponent @ ..] | [b'p' | b'P', exponent @ ..] = &text[len..]
        && let digits @ 1.. = count_while(frame, exponent, |byte| byte.is_ascii_digit())?
    {
        len = text.len() - exponent.len() + digits;
    }
    Ok(len)
}
