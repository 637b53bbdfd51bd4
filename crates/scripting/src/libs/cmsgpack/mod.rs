//! The `cmsgpack` library: MessagePack without its binary and extension types.

mod pack;
mod unpack;

use crate::lua::{Frame, Raise, natives};

/// What packing or unpacking one value costs.
const VALUE_STEPS: usize = 16;

pub(super) fn open(frame: &mut Frame) -> Result<(), Raise> {
    frame.set_functions(natives![
        "pack" => pack::pack,
        "unpack" => |frame| unpack::unpack(frame, 0, 0),
        "unpack_one" => |frame| unpack_from(frame, 1, 2),
        "unpack_limit" => |frame| frame.check_int(2).and_then(|limit| unpack_from(frame, limit, 3)),
    ])?;
    super::set_texts(frame, &[("_NAME", "cmsgpack"), ("_VERSION", "lua-cmsgpack 0.4.0")])
}

fn unpack_from(frame: &mut Frame, limit: i32, offset_position: i32) -> Result<usize, Raise> {
    let offset = frame.optional(offset_position, Frame::check_int)?.unwrap_or(0);
    unpack::unpack(frame, limit, offset)
}
