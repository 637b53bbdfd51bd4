//! The sums of `INCRBYFLOAT` and `HINCRBYFLOAT`, digit for digit as Redis gives them on x86-64.
//!
//! There they are computed with a 64-bit significand and printed with 17 decimals, which hides the
//! error of most short fractions. Every step here is exact integer arithmetic followed by one rounding
//! to the nearest even, so the result is the same on every processor.

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status};
use smallvec::SmallVec;

const MAX_TEXT_BYTES: usize = 5 * 1024 - 1;
const DECIMALS: usize = 17;
/// The exponent of the largest finite numbers.
const MAX_EXPONENT: i32 = 16383 - 63;

pub(crate) type DecimalText = SmallVec<[u8; 48]>;

/// `significand` times two to the `exponent`. Unless it is zero, the significand's top bit is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Decimal {
    is_negative: bool,
    exponent: i32,
    significand: u64,
}

impl Decimal {
    pub(crate) const ZERO: Self = Self { is_negative: false, exponent: i32::MIN / 2, significand: 0 };
    const INFINITY: Self = Self { is_negative: false, exponent: MAX_EXPONENT + 1, significand: 1 << 63 };

    /// Reads a decimal or hexadecimal number, or an infinity. Refuses NaN and what is out of range.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let (is_negative, digits) = match text {
            _ if text.len() > MAX_TEXT_BYTES => return None,
            [sign @ (b'+' | b'-'), digits @ ..] => (*sign == b'-', digits),
            digits => (false, digits),
        };
        let magnitude = Self::parse_plain(digits).or_else(|| Self::parse_any(digits))?;
        Some(Self { is_negative, ..magnitude })
    }

    pub(crate) fn is_finite(self) -> bool {
        self.exponent <= MAX_EXPONENT
    }

    /// The text of the sum, if that is finite.
    pub(crate) fn add(self, other: Self) -> Option<DecimalText> {
        let sum = self.sum(other);
        [self, other, sum].into_iter().all(Self::is_finite).then(|| sum.text())
    }

    /// Reads digits with at most a point among them, if they are few enough for one division.
    fn parse_plain(text: &[u8]) -> Option<Self> {
        let (whole, fraction) = split_at_point(text);
        if !(1..=38).contains(&(whole.len() + fraction.len())) || fraction.len() > 24 {
            return None;
        }
        let append =
            |number: u128, &byte: &u8| byte.is_ascii_digit().then(|| number * 10 + u128::from(byte - b'0'));
        let number = fraction.iter().try_fold(whole.iter().try_fold(0, append)?, append)?;
        if fraction.is_empty() || number == 0 {
            return Some(Self::rounded(false, number, 0));
        }
        // Ten is five times two. The divisor is under 2^56, so the quotient has bits to spare, and its
        // lowest can stand for the remainder.
        let (shift, decimals) = (number.leading_zeros(), fraction.len() as u32);
        let (dividend, divisor) = (number << shift, u128::from(5u64.pow(decimals)));
        let quotient = dividend / divisor;
        let is_inexact = quotient * divisor != dividend;
        Some(Self::rounded(false, quotient | u128::from(is_inexact), -((shift + decimals) as i32)))
    }

    #[cold]
    fn parse_any(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?.to_ascii_lowercase();
        if text == "inf" || text == "infinity" {
            return Some(Self::INFINITY);
        }
        let (prefix, radix, marker) = if text.starts_with("0x") { ("0x", 16, 'p') } else { ("", 10, 'e') };
        let (digits, power) = text[prefix.len()..].split_once(marker).unwrap_or((&text[prefix.len()..], "0"));
        let (whole, fraction) = split_at_point(digits.as_bytes());
        let are_digits = |text: &[u8], radix| {
            !text.is_empty() && text.iter().all(|&byte| char::from(byte).is_digit(radix))
        };
        let unsigned_power = power.strip_prefix(['+', '-']).unwrap_or(power);
        if !are_digits(&[whole, fraction].concat(), radix) || !are_digits(unsigned_power.as_bytes(), 10) {
            return None;
        }
        if digits.bytes().all(|byte| matches!(byte, b'0' | b'.')) {
            return Some(Self::ZERO);
        }
        // No digits can bring a larger power back into range.
        let power = power.parse::<i32>().ok().filter(|power| power.unsigned_abs() < 40_000)?;
        let text = format!("{prefix}{digits}{marker}{power}");
        let parsed = X87DoubleExtended::from_str_r(&text, Round::NearestTiesToEven).ok()?;
        if parsed.status.contains(Status::OVERFLOW) || parsed.value.is_zero() {
            return None;
        }
        let bits = parsed.value.to_bits();
        Some(Self::rounded(false, (bits as u64).into(), ((bits >> 64) as i32).max(1) - 16383 - 63))
    }

    /// The nearest to `number` times two to the `exponent`.
    fn rounded(is_negative: bool, number: u128, exponent: i32) -> Self {
        if number == 0 {
            return Self::ZERO;
        }
        let shift = number.leading_zeros();
        let significand = shift_to_nearest(number << shift, 64);
        let carry = (significand >> 64) as i32;
        Self {
            is_negative,
            exponent: exponent + 64 - shift as i32 + carry,
            significand: (significand >> carry) as u64,
        }
    }

    fn sum(self, other: Self) -> Self {
        let size = |number: Self| (number.exponent, number.significand);
        let (large, small) = if size(self) >= size(other) { (self, other) } else { (other, self) };
        let [wide_large, wide_small] = [large, small].map(|number| u128::from(number.significand) << 63);
        let shift = large.exponent.abs_diff(small.exponent).min(127);
        // The lowest bit stands for all that are shifted out.
        let aligned = wide_small >> shift | u128::from(wide_small.trailing_zeros() < shift);
        let sum =
            if large.is_negative == small.is_negative { wide_large + aligned } else { wide_large - aligned };
        Self::rounded(large.is_negative, sum, large.exponent - 63)
    }

    /// Rounded to 17 decimals, without trailing zeros.
    fn text(self) -> DecimalText {
        const ONE: u64 = 10u64.pow(DECIMALS as u32);
        let mut text = DecimalText::from_slice(if self.is_negative { b"-" } else { b"" });
        if self.exponent >= 0 {
            append_shifted(&mut text, self.significand, self.exponent.unsigned_abs());
            return text;
        }
        let (significand, shift) = (u128::from(self.significand), self.exponent.unsigned_abs().min(127));
        let whole = significand >> shift;
        let fraction = shift_to_nearest((significand - (whole << shift)) * u128::from(ONE), shift) as u64;
        let (whole, fraction) = (whole as u64 + fraction / ONE, fraction % ONE);
        if (whole, fraction) == (0, 0) {
            text.clear();
        }
        let mut digits = itoa::Buffer::new();
        text.extend_from_slice(digits.format(whole).as_bytes());
        if fraction != 0 {
            text.push(b'.');
            text.extend_from_slice(&digits.format(ONE + fraction).trim_end_matches('0').as_bytes()[1..]);
        }
        text
    }
}

fn split_at_point(text: &[u8]) -> (&[u8], &[u8]) {
    text.iter()
        .position(|&byte| byte == b'.')
        .map_or((text, &[]), |point| (&text[..point], &text[point + 1..]))
}

/// Shifts right by one bit or more. Ties go to the even result.
fn shift_to_nearest(number: u128, shift: u32) -> u128 {
    let (kept, half) = (number >> shift, 1 << (shift - 1));
    let lost = number - (kept << shift);
    kept + u128::from(lost > half || lost == half && kept & 1 == 1)
}

/// Appends every digit of `number` times two to the `shift`.
#[cold]
fn append_shifted(text: &mut DecimalText, number: u64, shift: u32) {
    const LIMB: u64 = 1_000_000_000;
    let mut limbs = vec![number % LIMB, number / LIMB % LIMB, number / LIMB / LIMB];
    for step in std::iter::repeat_n(29, shift as usize / 29).chain([shift % 29]) {
        let mut carry = 0;
        for limb in &mut limbs {
            let product = (*limb << step) + carry;
            (*limb, carry) = (product % LIMB, product / LIMB);
        }
        limbs.push(carry);
    }
    let digits: String = limbs.iter().rev().map(|limb| format!("{limb:09}")).collect();
    text.extend_from_slice(digits.trim_start_matches('0').as_bytes());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn add(first: &str, second: &str) -> Option<String> {
        let sum = Decimal::parse(first.as_bytes())?.add(Decimal::parse(second.as_bytes())?)?;
        Some(String::from_utf8(sum.to_vec()).unwrap())
    }

    #[test]
    fn sums_are_spelled_as_on_redis() {
        let cases = [
            ("0.1", "0.2", "0.3"),
            ("5.0e3", "+.5", "5000.5"),
            ("1000", "0.1", "1000.09999999999999998"),
            ("1", "-1.", "0"),
            ("0", "-1e-30", "0"),
            ("0x1p3", "1e-4940", "8"),
            ("0X.8", "0e99999999999", "0.5"),
            ("-0.999999999999999999", "0", "-1"),
            ("1e30", "0", "1000000000000000000024696061952"),
        ];
        for (first, second, sum) in cases {
            assert_eq!(add(first, second).as_deref(), Some(sum), "{first} + {second}");
        }
    }

    #[test]
    fn only_finite_numbers_add_up() {
        for text in
            ["", ".", "-", "--1", "nan", " 1", "1 ", "1e", "e1", "0x", "1.2.3", "1e5000", "1e-5000", "1\0"]
        {
            assert_eq!(Decimal::parse(text.as_bytes()), None, "{text}");
        }
        assert!(!Decimal::parse(b"-Infinity").unwrap().is_finite());
        assert_eq!([add("inf", "-inf"), add("1e4932", "1e4932")], [None, None]);
        assert_eq!(add("1e4932", "1").unwrap().len(), 4933);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn arithmetic_matches_a_software_x87(texts in prop::array::uniform2("-?0{0,3}[0-9]{1,14}\\.0{0,12}[0-9]{0,12}")) {
            let [first, second] = texts.each_ref().map(|text| Decimal::parse(text.as_bytes()).unwrap());
            let [x, y] = texts.each_ref().map(|text| text.parse::<X87DoubleExtended>().unwrap());
            for (ours, theirs) in [(first, x), (second, y), (first.sum(second), (x + y).value)] {
                prop_assert_eq!(ours.significand, theirs.to_bits() as u64);
                if ours.significand != 0 {
                    prop_assert_eq!((ours.is_negative, ours.exponent + 63), (theirs.is_negative(), theirs.ilogb()));
                }
            }
        }
    }
}
