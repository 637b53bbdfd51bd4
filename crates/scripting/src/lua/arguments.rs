//! Checks a library function's arguments, with the error texts of Lua's own libraries.

use super::{Frame, Index, Raise, Value};

/// Truncates as C does on x86-64, where whatever is out of range becomes the least integer.
#[inline]
pub(crate) fn to_integer(number: f64) -> i64 {
    // SAFETY: the number is within range.
    if number.abs() < i64::MAX as f64 { unsafe { number.to_int_unchecked() } } else { i64::MIN }
}

/// Truncates as C does on x86-64, where a negative number wraps and one that is too large becomes zero.
#[inline]
pub(crate) fn to_unsigned(number: f64) -> u64 {
    const HALF: u64 = 1 << 63;
    if number >= HALF as f64 {
        to_integer(number - HALF as f64) as u64 ^ HALF
    } else {
        to_integer(number) as u64
    }
}

/// The low 32 bits of the nearest integer, as the `bit` library takes them.
#[inline]
pub(crate) fn to_bits(number: f64) -> u32 {
    // In a sum with 1.5 * 2^52 the last bit is worth one.
    const ALIGNER: f64 = (3_u64 << 51) as f64;
    (number + ALIGNER).to_bits() as u32
}

impl<'a> Frame<'a> {
    /// "bad argument #1 to 'name' (message)".
    #[cold]
    pub(crate) fn arg_error(&mut self, position: Index, message: impl AsRef<[u8]>) -> Raise {
        let running = self.named_caller(0).unwrap_or_default();
        let (before, after) = match position - Index::from(running.is_method) {
            0 if running.is_method => ("calling '".into(), "' on bad self ("),
            position => (format!("bad argument #{position} to '"), "' ("),
        };
        let name = running.name.as_deref().unwrap_or(b"?");
        self.error([before.as_bytes(), name, after.as_bytes(), message.as_ref(), b")"].concat())
    }

    /// "bad argument #1 to 'name' (table expected, got nil)".
    #[cold]
    pub(crate) fn type_error(&mut self, position: Index, expected: &str) -> Raise {
        let found = if position > self.arg_count() { "no value" } else { self.type_name(position) };
        self.arg_error(position, format!("{expected} expected, got {found}"))
    }

    #[inline]
    pub(crate) fn check_any(&mut self, position: Index) -> Result<Value<'a>, Raise> {
        if position > self.arg_count() {
            return Err(self.arg_error(position, "value expected"));
        }
        Ok(self.arg(position))
    }

    #[inline]
    pub(crate) fn check_table(&mut self, position: Index) -> Result<(), Raise> {
        match self.arg(position) {
            Value::Table => Ok(()),
            _ => Err(self.type_error(position, "table")),
        }
    }

    #[inline]
    pub(crate) fn check_function(&mut self, position: Index) -> Result<(), Raise> {
        match self.arg(position) {
            Value::Function => Ok(()),
            _ => Err(self.type_error(position, "function")),
        }
    }

    /// A string, or the text of a number, borrowed for the whole call.
    #[inline]
    pub(crate) fn arg_bytes(&mut self, position: Index) -> Option<&'a [u8]> {
        if let Value::Number(_) = self.arg(position) {
            self.coerce_to_bytes(position);
        }
        match self.arg(position) {
            Value::String(bytes) => Some(bytes),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn check_bytes(&mut self, position: Index) -> Result<&'a [u8], Raise> {
        self.arg_bytes(position).ok_or_else(|| self.type_error(position, "string"))
    }

    #[inline]
    pub(crate) fn check_number(&mut self, position: Index) -> Result<f64, Raise> {
        match self.arg(position) {
            Value::Number(number) => Ok(number),
            _ => self.coerce_to_number(position),
        }
    }

    #[inline(never)]
    fn coerce_to_number(&mut self, position: Index) -> Result<f64, Raise> {
        let number = if position <= self.arg_count() { self.number_at(position) } else { None };
        number.ok_or_else(|| self.type_error(position, "number"))
    }

    /// Lua's `luaL_checkinteger`.
    #[inline]
    pub(crate) fn check_integer(&mut self, position: Index) -> Result<i64, Raise> {
        self.check_number(position).map(to_integer)
    }

    /// Lua's `luaL_checkint`, which keeps the low 32 bits.
    #[inline]
    pub(crate) fn check_int(&mut self, position: Index) -> Result<i32, Raise> {
        self.check_integer(position).map(|integer| integer as i32)
    }

    /// Applies `check` unless the argument is nil or missing: `frame.optional(2, Frame::check_int)`.
    #[inline]
    pub(crate) fn optional<T>(
        &mut self,
        position: Index,
        check: impl FnOnce(&mut Self, Index) -> Result<T, Raise>,
    ) -> Result<Option<T>, Raise> {
        match self.arg(position) {
            Value::Nil => Ok(None),
            _ => check(self, position).map(Some),
        }
    }

    /// Which of `options` the argument names.
    pub(crate) fn check_option(&mut self, position: Index, options: &[&str]) -> Result<usize, Raise> {
        let given = up_to_zero(self.check_bytes(position)?);
        options
            .iter()
            .position(|option| option.as_bytes() == given)
            .ok_or_else(|| self.arg_error(position, [b"invalid option '", given, b"'"].concat()))
    }
}

/// What C sees of a string.
#[inline]
pub(crate) fn up_to_zero(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
