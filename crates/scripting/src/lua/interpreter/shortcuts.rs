//! The library functions that are so brief that the interpreter answers their usual calls with no frame.

use mlua::ffi;

use super::operators::{plain_number, round_down};
use crate::lua::frame::view;
use crate::lua::heap::Heap;
use crate::lua::sys::{LuaString, Slot};
use crate::lua::{to_bits, to_integer};

/// What kind of function a closure is.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Callee {
    Lua,
    #[allow(dead_code, reason = "Lua's C code sets it")]
    Native,
    ToNumber,
    Type,
    Floor,
    Ceil,
    Abs,
    Sqrt,
    Min,
    Max,
    And,
    Or,
    ExclusiveOr,
    ShiftLeft,
    ShiftRight,
    Byte,
}

impl Callee {
    /// The function's one result, unless it takes a real call to find that out.
    #[inline(always)]
    pub(super) fn answer(self, heap: Heap, args: &[Slot]) -> Option<Slot> {
        let number = match (self, args) {
            (Self::ToNumber, [value]) if value.tag <= ffi::LUA_TBOOLEAN => return Some(Slot::NIL),
            (Self::ToNumber, [value]) => plain_number(*value)?,
            // SAFETY: the value is on the stack.
            (Self::Type, [value]) => return Some(heap.name(unsafe { view(*value) }.type_name())),
            (Self::Floor, [value]) => round_down(value.as_number()?),
            (Self::Ceil, [value]) => value.as_number()?.ceil(),
            (Self::Abs, [value]) => value.as_number()?.abs(),
            (Self::Sqrt, [value]) => value.as_number()?.sqrt(),
            (Self::Min | Self::Max, [first, second]) => {
                let (first, second) = (first.as_number()?, second.as_number()?);
                if if self == Self::Min { second < first } else { second > first } { second } else { first }
            }
            (Self::And, _) => on_bits(args, |left, right| left & right)?,
            (Self::Or, _) => on_bits(args, |left, right| left | right)?,
            (Self::ExclusiveOr, _) => on_bits(args, |left, right| left ^ right)?,
            (Self::ShiftLeft, _) => on_bits(args, u32::wrapping_shl)?,
            (Self::ShiftRight, _) => on_bits(args, u32::wrapping_shr)?,
            (Self::Byte, [text, position]) => {
                // SAFETY: the string is on the stack.
                let text = unsafe { LuaString::bytes(text.as_object()?) };
                (*text.get((to_integer(position.as_number()?) as usize).wrapping_sub(1))?).into()
            }
            _ => return None,
        };
        Some(Slot::number(number))
    }
}

#[inline(always)]
fn on_bits(args: &[Slot], operation: impl Fn(u32, u32) -> u32) -> Option<f64> {
    let [left, right] = args else { return None };
    Some((operation(to_bits(left.as_number()?), to_bits(right.as_number()?)) as i32).into())
}
