//! The `bit` library: operations on 32-bit integers, with signed results.

use crate::lua::{Callee, Frame, Index, Raise, natives, to_bits};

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
    ])?;
    frame.set_shortcuts(&[
        ("band", Callee::And),
        ("bor", Callee::Or),
        ("bxor", Callee::ExclusiveOr),
        ("lshift", Callee::ShiftLeft),
        ("rshift", Callee::ShiftRight),
    ]);
    Ok(())
}

#[inline]
fn check_bits(frame: &mut Frame, position: Index) -> Result<u32, Raise> {
    frame.check_number(position).map(to_bits)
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
