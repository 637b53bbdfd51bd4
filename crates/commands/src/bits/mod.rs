//! Strings as arrays of bits. Bit 0 is the first byte's highest, and bits past the end read as zero.

mod combine;
mod fields;
mod search;

use crate::prelude::*;

/// Long strings are worked through in blocks that stay in the cache, with a chance to give way after each.
const BLOCK_BYTES: usize = 8 * 1024;

pub(crate) fn commands<R: Reply>() -> Vec<Command<R>> {
    vec![
        Command::new("setbit", Exactly(4), WRITE | GROWS | SWELLS, Keys::At(1), setbit),
        Command::new("getbit", Exactly(3), READ | FAST, Keys::At(1), getbit),
        Command::new("bitcount", AtLeast(2), READ, Keys::At(1), search::bitcount),
        Command::new("bitpos", AtLeast(3), READ, Keys::At(1), search::bitpos),
        Command::new("bitop", AtLeast(4), WRITE | GROWS | SWELLS, Keys::From(2), combine::bitop),
        Command::new("bitfield", AtLeast(2), WRITE | GROWS | SWELLS, Keys::At(1), fields::bitfield),
        Command::new("bitfield_ro", AtLeast(2), READ | FAST, Keys::At(1), fields::bitfield_ro),
    ]
}

/// Reads an offset in units of `unit_bits`, as a bit that lies within the longest string.
fn parse_offset(db: &Db, arg: &[u8], unit_bits: usize) -> Result<usize, CommandError> {
    let offset =
        resp::number::parse_i64(arg).and_then(|units| usize::try_from(units).ok()?.checked_mul(unit_bits));
    let offset = offset.filter(|offset| offset / 8 < db.settings().proto_max_bulk_len);
    offset.ok_or_else(|| "ERR bit offset is not an integer or out of range".into())
}

fn mask_of(offset: usize) -> u8 {
    0x80 >> (offset % 8)
}

fn setbit(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let offset = parse_offset(db, args[2], 1)?;
    let mask = mask_of(offset);
    let bit = match args[3] {
        b"0" => 0,
        b"1" => mask,
        _ => return Err("ERR bit is not an integer or out of range".into()),
    };
    check_size(db, offset / 8)?;
    let mut string = db.string_mut(args[1]);
    let stored = string.get()?.and_then(|bytes| bytes.get(offset / 8).copied());
    let old = stored.unwrap_or(0);
    let new = old & !mask | bit;
    if stored != Some(new) {
        string.write_at(offset / 8, &[new]);
        db.notify(Events::STRING, "setbit", args[1]);
    }
    out.integer((old & mask != 0).into());
    Ok(())
}

fn getbit(db: &mut Db, args: &[&[u8]], out: &mut impl Reply) -> Outcome {
    let offset = parse_offset(db, args[2], 1)?;
    let byte = db.string(args[1])?.and_then(|bytes| bytes.get(offset / 8));
    out.integer(byte.is_some_and(|byte| byte & mask_of(offset) != 0).into());
    Ok(())
}
