//! The library functions that are so brief that the interpreter answers their usual calls with no frame.

use mlua::ffi;

use super::operators::{plain_number, round_down};
use crate::lua::frame::view;
use crate::lua::heap::Heap;
use crate::lua::sys::Slot;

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
            _ => return None,
        };
        Some(Slot::number(number))
    }
}
