//! The `bit` library: operations on 32-bit integers, with signed results.

use crate::lua::{Frame, Index, Raise, natives};

pub(super) fn open(frame: &mut Frame) -> Result<(), Raise> {
    frame.set_functions(natives![
        "tobit" => |frame| unary(frame, |bits| bits),
        "bnot" => |frame| unary(frame, |bits| !bits),
        "band" => |frame| fold(frame, |left, right| left & right),
        "bor" => |frame| fold(frame, |left, right| left | right),
        "bxor" => |frame| fold(frame, |left, right| left ^ right),
        "lshift" => |frame| shift(frame, u32::wrapping_shl),
        "rshift" => |frame| shift(frame, u32::wrapping_shr),
        "arshift" => |frame| shift(frame, |bits, count| (bits as i32).wrapping_shr(count) as u32),
        "rol" => |frame| shift(frame, u32::rotate_left),
        "ror" => |frame| shift(frame, u32::rotate_right),
        "bswap" => |frame| unary(frame, u32::swap_bytes),
        "tohex" => to_hex,
    ])
}

#[inline]
fn check_bits(frame: &mut Frame, position: Index) -> Result<u32, Raise> {
    // In a sum with 1.5 * 2^52 the last bit is worth one, so the low bits are the rounded integer.
    const ALIGNER: f64 = (3_u64 << 51) as f64;
    frame.check_number(position).map(|number| (number + ALIGNER).to_bits() as u32)
}

#[inline]
fn give(frame: &mut Frame, bits: u32) -> Result<usize, Raise> {
    frame.push_number((bits as i32).into());
    Ok(1)
}

#[inline]
fn unary(frame: &mut Frame, operation: impl Fn(u32) -> u32) -> Result<usize, Raise> {
    let bits = check_bits(frame, 1)?;
    give(frame, operation(bits))
}

#[inline]
fn shift(frame: &mut Frame, operation: impl Fn(u32, u32) -> u32) -> Result<usize, Raise> {
    let bits = operation(check_bits(frame, 1)?, check_bits(frame, 2)?);
    give(frame, bits)
}

#[inline]
fn fold(frame: &mut Frame, operation: impl Fn(u32, u32) -> u32) -> Result<usize, Raise> {
    let mut bits = check_bits(frame, 1)?;
    // Of several bad arguments, Redis names the last.
    for position in (2..frame.arg_count() + 1).rev() {
        bits = operation(bits, check_bits(frame, position)?);
    }
    give(frame, bits)
}

fn to_hex(frame: &mut Frame) -> Result<usize, Raise> {
    let bits = check_bits(frame, 1)?;
    let width = if frame.arg_count() < 2 { 8 } else { check_bits(frame, 2)? as i32 };
    let mut digits = [0; 8];
    hex::encode_to_slice(bits.to_be_bytes(), &mut digits).expect("four bytes have eight digits");
    if width < 0 {
        digits.make_ascii_uppercase();
    }
    frame.push_bytes(&digits[digits.len().saturating_sub(width.unsigned_abs() as usize)..]);
    Ok(1)
}
