//! Numbers as they are written in requests and replies.

use std::ops::Deref;

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;

/// Reads an integer in its one canonical spelling: no plus sign, blanks, leading zeros or `-0`.
#[inline]
pub fn parse_i64(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    // Nineteen digits cannot overflow a u64.
    if !matches!(digits.first(), Some(b'1'..=b'9')) || digits.len() > 19 {
        return None;
    }
    let mut magnitude = 0u64;
    for &byte in digits {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        magnitude = magnitude * 10 + u64::from(digit);
    }
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// Reads a decimal or hexadecimal number, or an infinity. NaN is refused, and so is a number too large
/// or too small for a double.
#[inline]
pub fn parse_f64(text: &[u8]) -> Option<f64> {
    let value = nearest_f64(text)?;
    if value.is_normal() || value.is_subnormal() {
        return Some(value);
    }
    let (radix, marker) = if is_hexadecimal(text) { (16, b'p') } else { (10, b'e') };
    let mut mantissa = text.iter().take_while(|byte| byte.to_ascii_lowercase() != marker);
    let out_of_range = mantissa.any(|&byte| byte != b'0' && char::from(byte).is_digit(radix));
    (!out_of_range).then_some(value)
}

/// Reads a number as a C string, as Redis reads the bounds of a range of scores: blanks may lead, a
/// zero byte ends it, nothing at all is zero, and what is out of range is rounded. NaN is refused.
#[inline]
pub fn parse_f64_leniently(text: &[u8]) -> Option<f64> {
    nearest_f64(text).or_else(|| match text.split(|&byte| byte == 0).next()? {
        [] => Some(0.0),
        text => nearest_f64(&text[text.iter().position(|byte| !matches!(byte, b' ' | b'\t'..=b'\r'))?..]),
    })
}

#[inline]
fn nearest_f64(text: &[u8]) -> Option<f64> {
    fast_float2::parse(text).ok().or_else(|| parse_hexadecimal(text)).filter(|value: &f64| !value.is_nan())
}

fn is_hexadecimal(text: &[u8]) -> bool {
    matches!(text, [b'0', b'x' | b'X', ..] | [b'+' | b'-', b'0', b'x' | b'X', ..])
}

#[cold]
fn parse_hexadecimal(text: &[u8]) -> Option<f64> {
    /// Far more digits than a double has, and few enough for the parser's 16-bit exponents.
    const MAX_BYTES: usize = 1024;
    let text = str::from_utf8(text).ok().filter(|_| is_hexadecimal(text) && text.len() <= MAX_BYTES)?;
    // The parser insists on an exponent, which C leaves optional.
    let (mantissa, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let exponent = exponent.parse::<i64>().ok()?.clamp(-20_000, 20_000);
    let value: Double = format!("{mantissa}p{exponent}").parse().ok()?;
    Some(f64::from_bits(value.to_bits() as u64))
}

/// A short text that reads back as the same double, with the digits and layout that Redis gives it.
#[derive(Clone, Copy)]
pub struct DoubleText {
    bytes: [u8; 32],
    len: usize,
}

impl DoubleText {
    /// Replies never have this sign, but a script's arguments may.
    pub const NEGATIVE_NAN: Self = Self { bytes: *b"-nan                            ", len: 4 };

    #[inline]
    pub fn new(value: f64) -> Self {
        const WHOLE_LIMIT: f64 = (1u64 << 62) as f64;
        let mut text = Self { bytes: [0; 32], len: 0 };
        let whole = value as i64;
        if whole != 0 && whole as f64 == value && value.abs() <= WHOLE_LIMIT {
            text.append(itoa::Buffer::new().format(whole).as_bytes());
        } else {
            text.append_other(value);
        }
        text
    }

    fn append_other(&mut self, value: f64) {
        if value.is_nan() {
            return self.append(b"nan");
        }
        if value.is_sign_negative() {
            self.append(b"-");
        }
        if value == 0.0 {
            self.append(b"0");
        } else if value.is_infinite() {
            self.append(b"inf");
        } else {
            let (significand, exponent) = crate::grisu::decimal(value.abs());
            self.append_decimal(itoa::Buffer::new().format(significand).as_bytes(), exponent);
        }
    }

    /// Writes `digits` times ten to the `exponent`.
    fn append_decimal(&mut self, digits: &[u8], exponent: i32) {
        let before_point = digits.len() as i32 + exponent;
        let magnitude = before_point - 1;
        if (0..8).contains(&exponent) {
            self.append(digits);
            self.append_zeros(exponent);
        } else if exponent < 0 && (exponent > -7 || magnitude.abs() < 4) {
            let (whole, fraction) = digits.split_at(before_point.max(0) as usize);
            self.append(if whole.is_empty() { b"0" } else { whole });
            self.append(b".");
            self.append_zeros(-before_point);
            self.append(fraction);
        } else {
            let (first, rest) = digits.split_at(1);
            self.append(first);
            if !rest.is_empty() {
                self.append(b".");
                self.append(rest);
            }
            self.append(if magnitude < 0 { b"e-" } else { b"e+" });
            self.append(itoa::Buffer::new().format(magnitude.abs()).as_bytes());
        }
    }

    #[inline]
    fn append(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    fn append_zeros(&mut self, count: i32) {
        (0..count).for_each(|_| self.append(b"0"));
    }
}

impl Deref for DoubleText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_have_one_spelling() {
        for value in [0, 7, -7, i64::MAX, i64::MIN] {
            assert_eq!(parse_i64(value.to_string().as_bytes()), Some(value));
        }
        for text in
            ["", "-", "-0", "01", "+1", " 1", "1 ", "1.0", "9223372036854775808", "18446744073709551617"]
        {
            assert_eq!(parse_i64(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn doubles_out_of_range_are_refused() {
        assert_eq!(parse_f64(b"-inf"), Some(f64::NEG_INFINITY));
        assert_eq!(parse_f64(b"+0e99"), Some(0.0));
        assert_eq!(parse_f64(b"5e-324"), Some(5e-324));
        for text in ["", "nan", "1e999", "1e-999", " 1", "1x"] {
            assert_eq!(parse_f64(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn doubles_may_be_hexadecimal() {
        for (text, value) in
            [("0x10", 16.0), ("-0X.8", -0.5), ("0x1.8P+1", 3.0), ("0x0p9", 0.0), ("0x1p-1074", 5e-324)]
        {
            assert_eq!(parse_f64(text.as_bytes()), Some(value), "{text}");
        }
        for text in ["0x", "0x.", "0x1p", "0x1.2.3", "0xg", "0xep9999", "0xep-99999999999", "0x-1"] {
            assert_eq!(parse_f64(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn bounds_are_read_leniently() {
        for (text, value) in
            [("", 0.0), (" \x0b1", 1.0), ("2\0x", 2.0), ("1e999", f64::INFINITY), ("1e-999", 0.0)]
        {
            assert_eq!(parse_f64_leniently(text.as_bytes()), Some(value), "{text}");
        }
        for text in [" ", "1 ", "nan", "x"] {
            assert_eq!(parse_f64_leniently(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn doubles_are_laid_out_as_redis_does() {
        let cases = [
            (0.0, "0"),
            (0.1, "0.1"),
            (-2.5, "-2.5"),
            (1.0 / 3.0, "0.3333333333333333"),
            (54.3749992649328, "54.374999264932796"),
            (1.2345678901234568e20, "123456789012345680000"),
            (1e-6, "0.000001"),
            (1e-7, "1e-7"),
            (1.5e-6, "1.5e-6"),
            (1e17, "100000000000000000"),
            (1e19, "1e+19"),
            (12345678901234567890.0, "12345678901234567000"),
            (1700000000.123456, "1700000000.123456"),
            (12345.1234567, "1.23451234567e+4"),
            (f64::MIN, "-1.7976931348623157e+308"),
            (f64::INFINITY, "inf"),
        ];
        for (value, expected) in cases {
            assert_eq!(String::from_utf8_lossy(&DoubleText::new(value)), expected);
        }
    }
}
