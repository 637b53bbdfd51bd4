//! Arithmetic, comparison and concatenation. Whatever needs a metamethod or an error goes to Lua's own code.

use super::machine::Machine;
use super::ops::{Arithmetic, Operand, Register};
use crate::lua::Value;
use crate::lua::frame::view;
use crate::lua::heap::Heap;
use crate::lua::sys::{self, LuaString, Slot, Thread};
use crate::lua::text::{read_decimal, spell_number};
use crate::number_format::NUMBER_STEPS;

/// The longest concatenation that is put together here.
pub(in crate::lua) const MAX_JOINED_BYTES: usize = 512;

/// `floor` is a call on processors that are not known to round.
#[inline(always)]
pub(super) fn round_down(number: f64) -> f64 {
    if number > 0.0 && number < (1_u64 << 62) as f64 {
        // SAFETY: the number is within range.
        unsafe { number.to_int_unchecked::<i64>() as f64 }
    } else {
        std::hint::cold_path();
        number.floor()
    }
}

impl Arithmetic {
    #[inline(always)]
    fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Modulo => left - round_down(left / right) * right,
            Self::Power => left.powf(right),
            Self::Negate => -left,
        }
    }
}

/// A number, or a short string that is plainly one.
#[inline]
pub(super) fn plain_number(value: Slot) -> Option<f64> {
    // SAFETY: the value is live.
    match unsafe { view(value) } {
        Value::Number(number) => Some(number),
        Value::String(text) if text.len() <= 32 => read_decimal(text),
        _ => None,
    }
}

/// # Safety
/// The places must hold live values, and the thread must be ready for an error.
#[inline(never)]
unsafe fn convert_and_calculate(
    thread: *mut Thread,
    operation: Arithmetic,
    to: *mut Slot,
    [left, right]: [*const Slot; 2],
) {
    // SAFETY: the caller vouches for all of them.
    unsafe {
        match plain_number(*left).zip(plain_number(*right)) {
            Some((left, right)) => *to = Slot::number(operation.apply(left, right)),
            None => sys::moonshard_calculate(thread, to, left, right, operation as i32),
        }
    }
}

/// The concatenation of a few short strings and numbers, none of which is interned on the way.
#[inline(never)]
fn join(heap: Heap, parts: &[Slot]) -> Option<*mut LuaString> {
    // SAFETY: nothing else uses this buffer, and interning leaves it alone.
    let (joined, mut len) = (unsafe { &mut (*heap.context).joined }, 0);
    let mut append = |text: &[u8]| {
        joined.get_mut(len..len + text.len())?.copy_from_slice(text);
        len += text.len();
        Some(())
    };
    for &part in parts {
        // SAFETY: the parts are on the stack.
        match unsafe { view(part) } {
            Value::String(text) => append(text)?,
            Value::Number(number) => {
                heap.owe(NUMBER_STEPS);
                append(&spell_number(number))?;
            }
            _ => return None,
        }
    }
    Some(heap.intern(&joined[..len]))
}

impl Machine {
    /// An error names a variable by its place, so the operands are given as places.
    #[inline(always)]
    pub fn calculate(&mut self, operation: Arithmetic, to: Register, left: *const Slot, right: *const Slot) {
        let to = self.place(to);
        // SAFETY: the places are registers or constants.
        unsafe {
            if let Some(left) = (*left).as_number()
                && let Some(right) = (*right).as_number()
            {
                *to = Slot::number(operation.apply(left, right));
            } else {
                std::hint::cold_path();
                self.outside(|thread| convert_and_calculate(thread, operation, to, [left, right]));
            }
        }
    }

    #[inline(always)]
    pub fn calculate_registers(
        &mut self,
        operation: Arithmetic,
        to: Register,
        left: Register,
        right: Register,
    ) {
        self.calculate(operation, to, self.place(left), self.place(right));
    }

    #[inline(always)]
    pub fn calculate_with(&mut self, operation: Arithmetic, to: Register, left: Register, right: f64) {
        match self.get(left).as_number() {
            Some(left) => self.set(to, Slot::number(operation.apply(left, right))),
            None => {
                std::hint::cold_path();
                let (to, left, right) = (self.place(to), self.place(left), Slot::number(right));
                // SAFETY: the places are registers, and a number that outlives the call.
                self.outside(|thread| unsafe {
                    convert_and_calculate(thread, operation, to, [left, &right])
                });
            }
        }
    }

    #[inline(always)]
    pub fn are_equal(&mut self, left: Operand, right: Operand) -> bool {
        let (left, right) = (self.operand(left), self.operand(right));
        // SAFETY: the places are registers or constants.
        unsafe {
            if (*left).tag != (*right).tag {
                return false;
            }
            match view(*left) {
                Value::String(_) => (*left).bits() == (*right).bits(),
                Value::Number(left) => Some(left) == (*right).as_number(),
                Value::Nil => true,
                _ => self.outside(|thread| sys::luaV_equalval(thread, left, right)) != 0,
            }
        }
    }

    #[inline(always)]
    pub fn precedes(&mut self, left: Operand, right: Operand, or_equals: bool) -> bool {
        let (left, right) = (self.operand(left), self.operand(right));
        // SAFETY: the places are registers or constants.
        unsafe {
            if let Some(left) = (*left).as_number()
                && let Some(right) = (*right).as_number()
            {
                return if or_equals { left <= right } else { left < right };
            }
            std::hint::cold_path();
            self.outside(|thread| sys::moonshard_precedes(thread, left, right, or_equals))
        }
    }

    #[inline(always)]
    pub fn length(&mut self, to: Register, of: Register) {
        let value = self.get(of);
        let len = match (value.as_object(), value.as_object::<LuaString>()) {
            (Some(table), _) => self.heap.length(table),
            // SAFETY: the string is in a register.
            (_, Some(string)) => unsafe { (*string).len },
            _ => {
                let (to, of) = (self.place(to), self.place(of));
                // SAFETY: both places are registers.
                return self.outside(|thread| unsafe { sys::moonshard_measure(thread, to, of) });
            }
        };
        self.set(to, Slot::number(len as i64 as f64));
    }

    #[inline(always)]
    pub fn concatenate(&mut self, to: Register, first: Register, last: Register) {
        let index = |register: Register| usize::from(register.0) / size_of::<Slot>();
        let count = index(last) - index(first) + 1;
        // SAFETY: these are registers. Lua leaves its result in the first.
        let joined = unsafe {
            join(self.heap, std::slice::from_raw_parts(self.place(first), count))
                .map(Slot::of)
                .unwrap_or_else(|| {
                    self.outside(|thread| sys::luaV_concat(thread, count as i32, index(last) as i32));
                    self.get(first)
                })
        };
        self.set(to, joined);
        // With the collector stopped, nothing else holds a long row of these to the quota.
        self.spend(0);
        self.collect_if_due();
    }
}
