//! The `struct` library: binary records, described by a format string.

use super::buffer::{push_built, push_checked};
use crate::lua::{Frame, Index, Raise, natives, to_unsigned};
use crate::scan::before_zero;

const MAX_INTEGER_BYTES: usize = 32;
/// What a bare `!` aligns to.
const NATIVE_ALIGNMENT: usize = 8;
const FIELD_STEPS: usize = 8;

pub(super) fn open(frame: &mut Frame) -> Result<(), Raise> {
    frame.set_functions(natives!["pack" => pack, "unpack" => unpack, "size" => size])
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// `cN`. With a size of zero, the whole string or, when reading, as long as the value before says.
    Chars,
    ZeroTerminated,
    /// An option that only changes how later fields are laid out.
    Setting,
    Unknown(u8),
}

/// What is left of a format, and the settings that it has made so far.
struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn from_argument(frame: &mut Frame<'a>) -> Result<Self, Raise> {
        Ok(Self { rest: frame.check_bytes(1)?, is_big_endian: false, alignment: 1 })
    }

    /// The next option and its size in bytes.
    #[inline]
    fn next(&mut self, frame: &mut Frame) -> Result<Option<(Kind, usize)>, Raise> {
        frame.charge(FIELD_STEPS)?;
        let Some(&option @ 1..) = self.rest.split_off_first() else { return Ok(None) };
        let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
        Ok(Some(match option {
            b'b' | b'B' => (integer, 1),
            b'h' | b'H' => (integer, 2),
            b'l' | b'L' | b'T' => (integer, 8),
            b'i' | b'I' => match self.number(frame, 4)? {
                size @ ..=MAX_INTEGER_BYTES => (integer, size),
                size => {
                    return Err(frame
                        .error(format!("integral size {size} is larger than limit of {MAX_INTEGER_BYTES}")));
                }
            },
            b'f' => (Kind::Float, 4),
            b'd' => (Kind::Float, 8),
            b'x' => (Kind::Padding, 1),
            b'c' => (Kind::Chars, self.number(frame, 1)?),
            b's' => (Kind::ZeroTerminated, 0),
            b' ' => (Kind::Setting, 0),
            b'<' | b'>' => {
                self.is_big_endian = option == b'>';
                (Kind::Setting, 0)
            }
            b'!' => {
                self.alignment = self.number(frame, NATIVE_ALIGNMENT)?;
                if !self.alignment.is_power_of_two() {
                    return Err(frame.error(format!("alignment {} is not a power of 2", self.alignment)));
                }
                (Kind::Setting, 0)
            }
            _ => (Kind::Unknown(option), 0),
        }))
    }

    fn number(&mut self, frame: &mut Frame, default: usize) -> Result<usize, Raise> {
        let mut number = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest {
            frame.charge(1)?;
            self.rest = rest;
            number = Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0'));
            if number > Some(i32::MAX as usize) {
                return Err(frame.error("integral size overflow"));
            }
        }
        Ok(number.unwrap_or(default))
    }

    /// The bytes to skip before a field at `offset`. Odd sizes are masked like powers of two, as on Redis.
    fn padding(&self, kind: Kind, size: usize, offset: usize) -> usize {
        if size == 0 || kind == Kind::Chars {
            return 0;
        }
        let mask = size.min(self.alignment) - 1;
        (mask + 1 - (offset & mask)) & mask
    }

    /// Appends `bits` as `size` bytes, of which any beyond eight are zero.
    fn write(&self, out: &mut Vec<u8>, bits: u64, size: usize) {
        let bytes = (0..size).map(|place| bits.unbounded_shr(8 * place as u32) as u8);
        if self.is_big_endian { out.extend(bytes.rev()) } else { out.extend(bytes) }
    }

    /// The low 64 bits of a field.
    fn read(&self, field: &[u8]) -> u64 {
        let shift_in = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        if self.is_big_endian { field.iter().fold(0, shift_in) } else { field.iter().rfold(0, shift_in) }
    }
}

fn unknown_option(frame: &mut Frame, option: u8) -> Raise {
    frame.arg_error(1, [&b"invalid format option '"[..], &[option, b'\'']].concat())
}

/// Moves on to the next value to pack. Redis calls a missing one nil.
fn next_value(frame: &mut Frame, position: &mut Index, expected: &str) -> Result<Index, Raise> {
    *position += 1;
    if *position > frame.arg_count() {
        return Err(frame.arg_error(*position, format!("{expected} expected, got nil")));
    }
    Ok(*position)
}

fn pack(frame: &mut Frame) -> Result<usize, Raise> {
    let mut format = Format::from_argument(frame)?;
    push_built(frame, |frame, out| {
        let mut position = 1;
        while let Some((kind, size)) = format.next(frame)? {
            let start = out.len() + format.padding(kind, size, out.len());
            out.resize(start, 0);
            match kind {
                Kind::Signed | Kind::Unsigned | Kind::Float => {
                    let number =
                        next_value(frame, &mut position, "number").and_then(|at| frame.check_number(at))?;
                    let bits = match (kind, size) {
                        (Kind::Float, 4) => (number as f32).to_bits().into(),
                        (Kind::Float, _) => number.to_bits(),
                        _ => to_unsigned(number),
                    };
                    format.write(out, bits, size);
                }
                Kind::Chars | Kind::ZeroTerminated => {
                    let text =
                        next_value(frame, &mut position, "string").and_then(|at| frame.check_bytes(at))?;
                    let text = if size == 0 { Some(text) } else { text.get(..size) };
                    // Redis blames the argument after the short one.
                    let text = text.ok_or_else(|| frame.arg_error(position + 1, "string too short"))?;
                    out.append(frame, text)?;
                    out.extend((kind == Kind::ZeroTerminated).then_some(0));
                }
                Kind::Padding => out.push(0),
                Kind::Setting => {}
                Kind::Unknown(option) => return Err(unknown_option(frame, option)),
            }
            out.settle(frame)?;
        }
        Ok(1)
    })
}

fn unpack(frame: &mut Frame) -> Result<usize, Raise> {
    let mut format = Format::from_argument(frame)?;
    let data = frame.check_bytes(2)?;
    let start = frame.optional(3, Frame::check_integer)?.unwrap_or(1) as usize;
    let mut offset = start.checked_sub(1).ok_or_else(|| frame.arg_error(3, "offset must be 1 or greater"))?;
    let field_at = |frame: &mut Frame, offset: usize, size: usize| {
        let field = data.get(offset..).and_then(|rest| rest.get(..size));
        field.ok_or_else(|| frame.arg_error(2, "data string too short"))
    };
    while let Some((kind, size)) = format.next(frame)? {
        offset = offset.saturating_add(format.padding(kind, size, offset));
        let mut field = field_at(frame, offset, size)?;
        super::check_room(frame, 2, "too many results")?;
        match kind {
            Kind::Unsigned => frame.push_number(format.read(field) as f64),
            Kind::Signed => {
                let bits = format.read(field) as i64;
                let sign = (-1_i64).wrapping_shl((8 * size as u32).wrapping_sub(1));
                frame.push_number(if bits & sign == 0 { bits } else { bits | sign } as f64);
            }
            Kind::Float if size == 4 => frame.push_number(f32::from_bits(format.read(field) as u32).into()),
            Kind::Float => frame.push_number(f64::from_bits(format.read(field))),
            Kind::Chars => {
                if size == 0 {
                    let len = if frame.top() > frame.arg_count() { frame.number_at(-1) } else { None };
                    let len = len.ok_or_else(|| frame.error("format 'c0' needs a previous size"))?;
                    frame.pop(1);
                    field = field_at(frame, offset, to_unsigned(len) as usize)?;
                }
                push_checked(frame, field)?;
            }
            Kind::ZeroTerminated => {
                let text = before_zero(frame, &data[offset..])?;
                field = data
                    .get(offset..=offset + text.len())
                    .ok_or_else(|| frame.error("unfinished string in data"))?;
                push_checked(frame, text)?;
            }
            Kind::Padding | Kind::Setting => {}
            Kind::Unknown(option) => return Err(unknown_option(frame, option)),
        }
        offset += field.len();
    }
    frame.push_number(offset.wrapping_add(1) as i64 as f64);
    Ok((frame.top() - frame.arg_count()) as usize)
}

fn size(frame: &mut Frame) -> Result<usize, Raise> {
    let mut format = Format::from_argument(frame)?;
    let mut total = 0_usize;
    while let Some(field) = format.next(frame)? {
        match field {
            (Kind::ZeroTerminated, _) => return Err(frame.arg_error(1, "option 's' has no fixed size")),
            (Kind::Chars, 0) => return Err(frame.arg_error(1, "option 'c0' has no fixed size")),
            // Redis lets unknown letters and digits pass here.
            (Kind::Unknown(option), _) if !option.is_ascii_alphanumeric() => {
                return Err(unknown_option(frame, option));
            }
            (kind, size) => total = total.saturating_add(format.padding(kind, size, total) + size),
        }
    }
    frame.push_number(total as f64);
    Ok(1)
}
