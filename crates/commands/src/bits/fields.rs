//! `BITFIELD`: integers of any width, at any bit of a string.

use std::ops::Range;

use keyspace::StringMut;
use smallvec::SmallVec;

use super::parse_offset;
use crate::prelude::*;

const INVALID_TYPE: &str =
    "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.";

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
enum Change {
    Set(i64),
    Add(i64),
}

#[derive(Clone, Copy)]
struct Field {
    offset: usize,
    width: usize,
    is_signed: bool,
}

struct Operation {
    field: Field,
    change: Option<Change>,
    overflow: Overflow,
}

impl Field {
    fn parse(db: &Db, kind: &[u8], offset: &[u8]) -> Result<Self, CommandError> {
        let (is_signed, width) = match kind.split_first().map(|(sign, width)| (sign, parse_i64(width))) {
            Some((b'i', Ok(width @ 1..=64))) => (true, width as usize),
            Some((b'u', Ok(width @ 1..=63))) => (false, width as usize),
            _ => return Err(INVALID_TYPE.into()),
        };
        let offset = match offset {
            [b'#', index @ ..] => parse_offset(db, index, width)?,
            _ => parse_offset(db, offset, 1)?,
        };
        Ok(Self { offset, width, is_signed })
    }

    fn bytes(self) -> Range<usize> {
        self.offset / 8..(self.offset + self.width).div_ceil(8)
    }

    /// The field's bytes as one number.
    fn window(self, string: &[u8]) -> i128 {
        self.bytes().fold(0, |window, index| window << 8 | i128::from(*string.get(index).unwrap_or(&0)))
    }

    /// How many bits of the window follow the field.
    fn shift(self) -> usize {
        self.bytes().end * 8 - self.offset - self.width
    }

    fn mask(self) -> i128 {
        (1 << self.width) - 1
    }

    fn min(self) -> i128 {
        if self.is_signed { -1 << (self.width - 1) } else { 0 }
    }

    fn max(self) -> i128 {
        self.min() + self.mask()
    }

    fn wrap(self, value: i128) -> i64 {
        (((value - self.min()) & self.mask()) + self.min()) as i64
    }

    fn read(self, string: &[u8]) -> i64 {
        self.wrap(self.window(string) >> self.shift())
    }

    fn write(self, string: &mut StringMut<'_>, value: i64) {
        let others = self.window(contents(string)) & !(self.mask() << self.shift());
        let window = (others | (i128::from(value) & self.mask()) << self.shift()).to_be_bytes();
        string.write_at(self.bytes().start, &window[window.len() - self.bytes().len()..]);
    }

    /// The value after a change, unless that fails.
    fn changed(self, old: i64, change: Change, overflow: Overflow) -> Option<i64> {
        let exact = match change {
            Change::Add(step) => i128::from(old) + i128::from(step),
            // Redis takes a value for too large if its distance from the maximum overflows 64 bits, as
            // it does any negative value for an unsigned field.
            Change::Set(new) if self.width < 64 && (self.max() as i64).checked_sub(new).is_none() => {
                new.cast_unsigned().into()
            }
            Change::Set(new) if !self.is_signed => new.cast_unsigned().into(),
            Change::Set(new) => new.into(),
        };
        match overflow {
            Overflow::Wrap => Some(self.wrap(exact)),
            Overflow::Saturate => Some(exact.clamp(self.min(), self.max()) as i64),
            Overflow::Fail => (self.min()..=self.max()).contains(&exact).then_some(exact as i64),
        }
    }
}

/// The key's type has been checked.
fn contents<'a>(string: &'a StringMut<'_>) -> &'a [u8] {
    string.get().ok().flatten().unwrap_or_default()
}

fn parse_operations(db: &Db, mut args: &[&[u8]]) -> Result<SmallVec<[Operation; 4]>, CommandError> {
    let (mut operations, mut overflow) = (SmallVec::new(), Overflow::Wrap);
    loop {
        args = match args {
            [] => return Ok(operations),
            [name, kind, offset, rest @ ..] if is(name, "get") => {
                operations.push(Operation { field: Field::parse(db, kind, offset)?, change: None, overflow });
                rest
            }
            [name, kind, offset, amount, rest @ ..] if is(name, "set") || is(name, "incrby") => {
                let (field, amount) = (Field::parse(db, kind, offset)?, parse_i64(amount)?);
                let change = if is(name, "set") { Change::Set(amount) } else { Change::Add(amount) };
                operations.push(Operation { field, change: Some(change), overflow });
                rest
            }
            [name, rule, rest @ ..] if is(name, "overflow") => {
                let rules = [("wrap", Overflow::Wrap), ("sat", Overflow::Saturate), ("fail", Overflow::Fail)];
                overflow = meaning_of(rule, rules).ok_or("ERR Invalid OVERFLOW type specified")?;
                rest
            }
            _ => return Err(CommandError::Syntax),
        };
        db.pace(1);
    }
}

/// How long the string must be for the operations that write, if there are any.
fn written_len(operations: &[Operation]) -> Option<usize> {
    operations.iter().filter_map(|operation| operation.change.map(|_| operation.field.bytes().end)).max()
}

fn read_fields(db: &Db, key: &[u8], operations: &[Operation], out: &mut impl Reply) -> Outcome {
    let string = db.string(key)?.unwrap_or_default();
    out.array(operations.len());
    for operation in operations {
        out.integer(operation.field.read(string));
        db.pace(1);
    }
    Ok(())
}

pub(super) fn bitfield_ro(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let operations = parse_operations(db, &args[2..])?;
    if written_len(&operations).is_some() {
        return Err("ERR BITFIELD_RO only supports the GET subcommand".into());
    }
    read_fields(db, args[1], &operations, out)
}

pub(super) fn bitfield(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let operations = parse_operations(db, &args[2..])?;
    let Some(len) = written_len(&operations) else { return read_fields(db, args[1], &operations, out) };
    check_size(db, len)?;
    let mut string = db.string_mut(args[1]);
    // The string grows even for a write that then fails.
    let grows = string.get()?.unwrap_or_default().len() < len;
    if grows {
        string.write_at(len, &[]);
    }
    let mut has_written = false;
    out.array(operations.len());
    for &Operation { field, change, overflow } in &operations {
        string.db().pace(1);
        let old = field.read(contents(&string));
        let Some(change) = change else {
            out.integer(old);
            continue;
        };
        let Some(new) = field.changed(old, change, overflow) else {
            out.null();
            continue;
        };
        if new != old {
            field.write(&mut string, new);
        }
        has_written |= grows || new != old;
        out.integer(if matches!(change, Change::Set(_)) { old } else { new });
    }
    if has_written {
        db.notify(Events::STRING, "setbit", args[1]);
    }
    Ok(())
}
