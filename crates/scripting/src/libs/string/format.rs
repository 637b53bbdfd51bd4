//! `string.format`, with the output of C's `printf`.
//!
//! Each conversion writes its text at the end of the buffer, and is then padded in place.

use std::io::Write;
use std::iter;

use crate::libs::buffer::{Buffer, push_built};
use crate::lua::{Frame, Index, Raise, to_unsigned, up_to_zero};
use crate::number_format::{MAX_PRECISION, NUMBER_STEPS, format_g, scale_and_round};
use crate::scan::count_while;

const MAX_FLAGS: usize = 5;
const DEFAULT_PRECISION: usize = 6;
/// With no precision, a string this long is copied whole, zeros and all.
const LONG_STRING_BYTES: usize = 100;
/// What a number with hundreds of digits can cost.
const LONG_NUMBER_STEPS: usize = 2048;

#[derive(Default)]
struct Spec {
    aligns_left: bool,
    pads_with_zeros: bool,
    /// `#`
    is_alternate: bool,
    /// What stands before a number that is not negative.
    plus: Option<u8>,
    width: usize,
    precision: Option<usize>,
}

pub(super) fn format(frame: &mut Frame) -> Result<usize, Raise> {
    let mut rest = frame.check_bytes(1)?;
    push_built(frame, |frame, out| {
        let mut position = 1;
        loop {
            let (literal, directive) = rest.split_at(count_while(frame, rest, |byte| byte != b'%')?);
            out.append(frame, literal)?;
            match directive {
                [] => return Ok(1),
                [_, b'%', after @ ..] => {
                    out.push(b'%');
                    rest = after;
                }
                [_, after @ ..] => {
                    rest = after;
                    position += 1;
                    if position > frame.arg_count() {
                        return Err(frame.arg_error(position, "no value"));
                    }
                    let spec = Spec::read(&mut rest).map_err(|message| frame.error(message))?;
                    convert(frame, out, position, &spec, rest.split_off_first().copied().unwrap_or(0))?;
                }
            }
            out.settle(frame)?;
        }
    })
}

#[inline]
fn convert(
    frame: &mut Frame,
    out: &mut Buffer,
    position: Index,
    spec: &Spec,
    conversion: u8,
) -> Result<(), Raise> {
    let start = out.len();
    match conversion {
        b's' => {
            let text = frame.check_bytes(position)?;
            if spec.precision.is_none() && text.len() >= LONG_STRING_BYTES {
                return out.append(frame, text);
            }
            out.extend_from_slice(up_to_zero(&text[..spec.precision.unwrap_or(usize::MAX).min(text.len())]));
            spec.pad(out, start, None);
        }
        b'd' | b'i' => {
            let integer = frame.check_integer(position)?;
            out.extend(if integer < 0 { Some(b'-') } else { spec.plus });
            spec.write_digits(out, start, itoa::Buffer::new().format(integer.unsigned_abs()).as_bytes(), 0);
        }
        b'u' | b'o' | b'x' | b'X' => {
            spec.write_unsigned(out, to_unsigned(frame.check_number(position)?), conversion)
        }
        b'f' | b'e' | b'E' | b'g' | b'G' => {
            let number = frame.check_number(position)?;
            spec.write_float(out, number, conversion.to_ascii_lowercase());
            let is_long = out.len() - start > MAX_PRECISION || spec.precision > Some(MAX_PRECISION);
            frame.owe(if is_long { LONG_NUMBER_STEPS } else { NUMBER_STEPS });
        }
        b'c' => {
            out.push(frame.check_int(position)? as u8);
            spec.pad(out, start, None);
            let len = start + up_to_zero(&out[start..]).len();
            out.truncate(len);
        }
        b'q' => {
            let text = frame.check_bytes(position)?;
            out.push(b'"');
            out.append_with(frame, text, write_quoted)?;
            out.push(b'"');
        }
        _ => {
            return Err(
                frame.error([b"invalid option '%", up_to_zero(&[conversion]), b"' to 'format'"].concat())
            );
        }
    }
    if conversion.is_ascii_uppercase() {
        out[start..].make_ascii_uppercase();
    }
    Ok(())
}

impl Spec {
    /// Takes the flags, width and precision from the start of `text`.
    #[inline]
    fn read(text: &mut &[u8]) -> Result<Self, &'static str> {
        let mut spec = Self::default();
        if text.first().is_some_and(u8::is_ascii_alphabetic) {
            return Ok(spec);
        }
        for count in 0.. {
            match text.first() {
                _ if count > MAX_FLAGS => return Err("invalid format (repeated flags)"),
                Some(b'-') => spec.aligns_left = true,
                Some(b'0') => spec.pads_with_zeros = true,
                Some(b'#') => spec.is_alternate = true,
                Some(b'+') => spec.plus = Some(b'+'),
                Some(b' ') => spec.plus = spec.plus.or(Some(b' ')),
                _ => break,
            }
            *text = &text[1..];
        }
        spec.width = take_number(text)?;
        if let [b'.', rest @ ..] = *text {
            *text = rest;
            spec.precision = Some(take_number(text)?);
        }
        Ok(spec)
    }

    /// Widens the text from `start`. If it is a number that may take zeros, they go at `digits`.
    #[inline]
    fn pad(&self, out: &mut Vec<u8>, start: usize, digits: Option<usize>) {
        let missing = self.width.saturating_sub(out.len() - start);
        if missing > 0 {
            let (at, filler) = match digits {
                _ if self.aligns_left => (out.len(), b' '),
                Some(digits) if self.pads_with_zeros => (digits, b'0'),
                _ => (start, b' '),
            };
            insert(out, at, filler, missing);
        }
    }

    /// Writes at least `min_len` digits after the sign or prefix that begins at `start`, and pads.
    #[inline]
    fn write_digits(&self, out: &mut Vec<u8>, start: usize, digits: &[u8], min_len: usize) {
        let digits = if self.precision == Some(0) && digits == b"0" { &[] } else { digits };
        let first = out.len();
        out.extend(iter::repeat_n(
            b'0',
            self.precision.unwrap_or(0).max(min_len).saturating_sub(digits.len()),
        ));
        out.extend_from_slice(digits);
        self.pad(out, start, self.precision.is_none().then_some(first));
    }

    fn write_unsigned(&self, out: &mut Vec<u8>, number: u64, conversion: u8) {
        let mut buffer = [0; 22];
        let mut room = &mut buffer[..];
        match conversion {
            b'u' => write!(room, "{number}"),
            b'o' => write!(room, "{number:o}"),
            _ => write!(room, "{number:x}"),
        }
        .expect("64 bits have at most 22 digits");
        let unused = room.len();
        let digits = &buffer[..buffer.len() - unused];

        let (start, mut min_len) = (out.len(), 0);
        match conversion {
            b'o' if self.is_alternate => min_len = digits.len() + usize::from(number != 0),
            b'x' | b'X' if self.is_alternate && number != 0 => out.extend_from_slice(b"0x"),
            _ => {}
        }
        self.write_digits(out, start, digits, min_len);
    }

    fn write_float(&self, out: &mut Vec<u8>, number: f64, conversion: u8) {
        let start = out.len();
        out.extend(if number.is_sign_negative() { Some(b'-') } else { self.plus });
        let (first, magnitude) = (out.len(), number.abs());
        if !number.is_finite() {
            out.extend_from_slice(&format_g(magnitude, 1));
            return self.pad(out, start, None);
        }
        let precision = self.precision.unwrap_or(DEFAULT_PRECISION);
        match conversion {
            b'f' => write_fixed(out, magnitude, precision),
            b'e' => drop(write_scientific(out, magnitude, precision)),
            _ => write_general(out, magnitude, precision.max(1), self.is_alternate),
        }
        if self.is_alternate && !out[first..].contains(&b'.') {
            insert(out, end_of_digits(out, first), b'.', 1);
        }
        self.pad(out, start, Some(first));
    }
}

/// Takes up to two digits.
fn take_number(text: &mut &[u8]) -> Result<usize, &'static str> {
    let len = text.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count();
    let (digits, rest) = text.split_at(len);
    *text = rest;
    let number = digits.iter().fold(0, |number, digit| number * 10 + usize::from(digit - b'0'));
    if len > 2 { Err("invalid format (width or precision too long)") } else { Ok(number) }
}

fn insert(out: &mut Vec<u8>, at: usize, byte: u8, count: usize) {
    out.resize(out.len() + count, byte);
    out[at..].rotate_right(count);
}

/// Where the exponent of the number at `first` starts, or else its end.
fn end_of_digits(out: &[u8], first: usize) -> usize {
    out[first..].iter().position(|&byte| byte == b'e').map_or(out.len(), |len| first + len)
}

/// `%f`
fn write_fixed(out: &mut Vec<u8>, magnitude: f64, decimals: usize) {
    let Some(scaled) = scale_and_round(magnitude, decimals as i32) else {
        return write!(out, "{magnitude:.decimals$}").expect("a vector grows");
    };
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(scaled).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimals));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if decimals > 0 {
        out.push(b'.');
        out.extend(iter::repeat_n(b'0', decimals - fraction.len()));
        out.extend_from_slice(fraction);
    }
}

/// `%e`. Returns the exponent.
fn write_scientific(out: &mut Vec<u8>, magnitude: f64, decimals: usize) -> i32 {
    let text = format!("{magnitude:.decimals$e}");
    let (digits, exponent) = text.split_once('e').expect("the text has an exponent");
    let exponent = exponent.parse().expect("an exponent is an integer");
    write!(out, "{digits}e{exponent:+03}").expect("a vector grows");
    exponent
}

/// `%g`
fn write_general(out: &mut Vec<u8>, magnitude: f64, precision: usize, keeps_zeros: bool) {
    if precision <= MAX_PRECISION && !keeps_zeros {
        return out.extend_from_slice(&format_g(magnitude, precision));
    }
    let first = out.len();
    let exponent = write_scientific(out, magnitude, precision - 1);
    if (-4..precision as i32).contains(&exponent) {
        out.truncate(first);
        write_fixed(out, magnitude, (precision as i32 - 1 - exponent) as usize);
    }
    if !keeps_zeros && out[first..].contains(&b'.') {
        let end = end_of_digits(out, first);
        let zeros = out[..end].iter().rev().take_while(|&&byte| byte == b'0').count();
        out.drain(end - zeros - usize::from(out[end - zeros - 1] == b'.')..end);
    }
}

/// The inside of a Lua string literal.
fn write_quoted(out: &mut Vec<u8>, text: &[u8]) {
    for &byte in text {
        match byte {
            b'"' | b'\\' | b'\n' => out.extend_from_slice(&[b'\\', byte]),
            b'\r' => out.extend_from_slice(b"\\r"),
            0 => out.extend_from_slice(b"\\000"),
            _ => out.push(byte),
        }
    }
}
