//! Spells a double as C's `printf` does with `%.Ng`, digit for digit, without calling libc.
//!
//! A double is an integer times a power of two, so for everyday magnitudes its decimal digits
//! come from one 128-bit product and are exact. The rest go through `core::fmt`, exact as well.

use std::io::Write;
use std::ops::Deref;

/// The most significant digits that [`format_g`] gives, and enough to tell any two doubles apart.
pub(crate) const MAX_PRECISION: usize = 17;

/// What spelling a number costs a script, in steps.
pub(crate) const NUMBER_STEPS: usize = 32;

const POWERS_OF_TEN: [u64; 20] = powers_of(10);
const POWERS_OF_FIVE: [u64; 28] = powers_of(5);

const fn powers_of<const N: usize>(base: u64) -> [u64; N] {
    let mut powers = [1; N];
    let mut i = 1;
    while i < N {
        powers[i] = powers[i - 1] * base;
        i += 1;
    }
    powers
}

/// The text of one number, at most 24 bytes.
#[derive(Default)]
pub(crate) struct GText {
    bytes: [u8; 31],
    len: u8,
}

impl Deref for GText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }
}

impl GText {
    #[inline]
    fn push(&mut self, text: &[u8]) {
        self.bytes[usize::from(self.len)..][..text.len()].copy_from_slice(text);
        self.len += text.len() as u8;
    }

    /// Appends `whole.fraction`, and no point if the fraction is empty.
    fn push_decimal(&mut self, (whole, fraction): (&[u8], &[u8])) {
        self.push(whole);
        if !fraction.is_empty() {
            self.push(b".");
            self.push(fraction);
        }
    }

    fn push_rounded(&mut self, magnitude: f64, precision: usize) {
        let (significand, exponent) =
            round_exactly(magnitude, precision).unwrap_or_else(|| round_with_fmt(magnitude, precision));
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(significand).as_bytes();
        let significant = digits.iter().rposition(|&digit| digit != b'0').map_or(1, |last| last + 1);
        if exponent < -4 || exponent >= precision as i32 {
            self.push_decimal(digits[..significant].split_at(1));
            self.push(if exponent < 0 { b"e-" } else { b"e+" });
            if exponent.abs() < 10 {
                self.push(b"0");
            }
            self.push(buffer.format(exponent.abs()).as_bytes());
        } else if exponent < 0 {
            self.push(&b"0.000"[..(1 - exponent) as usize]);
            self.push(&digits[..significant]);
        } else {
            let whole = exponent as usize + 1;
            self.push_decimal(digits[..significant.max(whole)].split_at(whole));
        }
    }
}

/// Formats `value` as `%.{precision}g`, for a precision from 1 to [`MAX_PRECISION`].
#[inline]
pub(crate) fn format_g(value: f64, precision: usize) -> GText {
    debug_assert!((1..=MAX_PRECISION).contains(&precision));
    let mut text = GText::default();
    if value.is_sign_negative() {
        text.push(b"-");
    }
    let magnitude = value.abs();
    let whole = magnitude as i64;
    if whole as f64 == magnitude && (whole as u64) < POWERS_OF_TEN[precision] {
        text.push(itoa::Buffer::new().format(whole as u64).as_bytes());
    } else if magnitude.is_finite() {
        text.push_rounded(magnitude, precision);
    } else {
        text.push(if magnitude.is_nan() { b"nan" } else { b"inf" });
    }
    text
}

/// `magnitude * 10^scale` rounded half to even, if 128 bits are enough to compute it exactly.
pub(crate) fn scale_and_round(magnitude: f64, scale: i32) -> Option<u64> {
    let bits = magnitude.to_bits();
    let mantissa = u128::from(bits & ((1 << 52) - 1) | 1 << 52);
    // Zero, subnormals, infinity and NaN all fail the range checks on `twos`.
    let twos = (bits >> 52) as i32 - 1075 + scale;
    let fives = u128::from(*POWERS_OF_FIVE.get(scale.unsigned_abs() as usize)?);
    let (quotient, remainder, divisor) = match (scale, twos) {
        (0.., -126..=0) => {
            let (product, divisor) = (mantissa * fives, 1 << -twos);
            (product >> -twos, product & (divisor - 1), divisor)
        }
        (0.., 1..=11) => ((mantissa * fives) << twos, 0, 1),
        (..0, -60..=60) => {
            let (dividend, divisor) = (mantissa << twos.max(0), fives << (-twos).max(0));
            (dividend / divisor, dividend % divisor, divisor)
        }
        _ => return None,
    };
    let rounds_up = 2 * remainder + (quotient & 1) > divisor;
    u64::try_from(quotient + u128::from(rounds_up)).ok()
}

/// The first `precision` digits as an integer, and the power of ten that the first stands for.
fn round_exactly(magnitude: f64, precision: usize) -> Option<(u64, i32)> {
    // floor(log2 * log10(2)), which is the decimal exponent or one below it.
    let mut exponent = (((magnitude.to_bits() >> 52) as i32 - 1023) * 78_913) >> 18;
    loop {
        let significand = scale_and_round(magnitude, precision as i32 - 1 - exponent)?;
        if significand < POWERS_OF_TEN[precision] {
            return Some((significand, exponent));
        }
        exponent += 1;
    }
}

#[cold]
fn round_with_fmt(magnitude: f64, precision: usize) -> (u64, i32) {
    let mut buffer = [0; 32];
    write!(&mut buffer[..], "{magnitude:.*e}", precision - 1).expect("17 digits and an exponent fit");
    let digits_of = |text: &[u8]| {
        let digits = text.iter().filter(|byte| byte.is_ascii_digit());
        digits.fold(0, |number, digit| number * 10 + u64::from(digit - b'0'))
    };
    let (significand, exponent) = buffer.split_at(precision + usize::from(precision > 1));
    let sign = if exponent[1] == b'-' { -1 } else { 1 };
    (digits_of(significand), sign * digits_of(exponent) as i32)
}

#[cfg(test)]
mod tests {
    #![allow(unsafe_code)]

    use std::ffi::{c_char, c_int};

    use super::*;

    unsafe extern "C" {
        fn snprintf(buffer: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
    }

    fn check(value: f64) {
        for precision in [1, 2, 6, 14, 17] {
            let mut buffer = [0u8; 32];
            // SAFETY: the size is the buffer's, and the arguments are the int and double of `%.*g`.
            let len = unsafe {
                snprintf(buffer.as_mut_ptr().cast(), 32, c"%.*g".as_ptr(), precision as c_int, value)
            };
            assert_eq!(str::from_utf8(&format_g(value, precision)), str::from_utf8(&buffer[..len as usize]));
        }
    }

    #[test]
    fn edges_match_printf() {
        for value in [0.0, f64::NAN, f64::INFINITY, f64::MAX, f64::MIN_POSITIVE, 5e-324, 99_999_999_999_999.5]
        {
            check(value);
            check(-value);
        }
        for power in -40..40 {
            for base in
                [10f64.powi(power), 9.5 * 10f64.powi(power), 2.5 * 10f64.powi(power), 2f64.powi(2 * power)]
            {
                [base.next_down(), base, base.next_up()].into_iter().for_each(check);
            }
        }
    }

    #[test]
    fn random_numbers_match_printf() {
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..10_000 {
            check(f64::from_bits(random.u64(..)));
            check(random.f64() * 10f64.powi(random.i32(-20..30)));
            check((random.i64(..) >> random.u32(..64)) as f64 / 8.0);
        }
    }
}
