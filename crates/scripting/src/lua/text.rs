//! What Lua's C code leaves to Rust about text: reading numbers and spelling them.

use std::slice;

use crate::number_format::{GText, format_g};

/// A number as Lua spells it, `%.14g`.
#[inline]
pub(crate) fn spell_number(number: f64) -> GText {
    format_g(number, 14)
}

/// Reads a plain decimal as `strtod` does. Blanks, hexadecimal and words are left to that.
#[inline]
pub(super) fn read_decimal(text: &[u8]) -> Option<f64> {
    let push_digit =
        |whole: i64, &byte: &u8| byte.is_ascii_digit().then(|| whole * 10 + i64::from(byte & 0xf));
    let whole = if (1..=18).contains(&text.len()) { text.iter().try_fold(0, push_digit) } else { None };
    whole.map(|whole| whole as f64).or_else(|| read_fraction(text))
}

fn read_fraction(text: &[u8]) -> Option<f64> {
    let [b'0'..=b'9', ..] = text.strip_prefix(b"-").unwrap_or(text) else { return None };
    fast_float2::parse(text).ok()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn moonshard_read_decimal(text: *const u8, len: usize, out: *mut f64) -> bool {
    // SAFETY: Lua passes `len` readable bytes, and room for a number.
    unsafe { read_decimal(slice::from_raw_parts(text, len)).map(|number| out.write(number)).is_some() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn moonshard_format_number(out: *mut u8, number: f64) {
    let text = spell_number(number);
    // SAFETY: Lua's buffer has 32 bytes, and the text fewer.
    unsafe {
        out.copy_from_nonoverlapping(text.as_ptr(), text.len());
        out.add(text.len()).write(0);
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::{CString, c_char};
    use std::ptr;

    use super::*;

    unsafe extern "C" {
        fn strtod(text: *const c_char, end: *mut *mut c_char) -> f64;
    }

    #[test]
    fn decimals_are_read_as_by_strtod() {
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(51), 0);
        for _ in 0..20_000 {
            let alphabet = b"00112233445566778899..--+eEx ";
            let text: Vec<u8> =
                (0..random.usize(..24)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let Some(number) = read_decimal(&text) else { continue };
            let (text, mut end) = (CString::new(text).unwrap(), ptr::null_mut());
            // SAFETY: the text ends with a zero, and `strtod` leaves `end` within it.
            let (expected, next) = unsafe { (strtod(text.as_ptr(), &mut end), *end) };
            assert_eq!((number.to_bits(), 0), (expected.to_bits(), next), "{text:?}");
            accepted += 1;
        }
        assert!(accepted > 2000);
    }
}
