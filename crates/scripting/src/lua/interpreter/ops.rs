//! What the interpreter runs: operations whose operands are decoded, and whose constants are in place.
//!
//! Invariant: a function has one operation for each word of its bytecode, at the same position, so Lua's
//! line numbers and variable names still apply. One that also does the work of the next skips it, and
//! the next stays whole for any jump that lands on it.

use crate::lua::sys::{LuaString, Slot};

/// A slot of the running function's frame, as an offset in bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::lua) struct Register(pub(super) u16);

impl Register {
    pub(super) fn new(index: u32) -> Self {
        Self((index as usize * size_of::<Slot>()) as u16)
    }
}

/// A register or, with [`Operand::CONSTANT`] set, one of the function's constants.
#[derive(Clone, Copy)]
pub(in crate::lua) struct Operand(pub(super) u16);

impl Operand {
    pub(super) const CONSTANT: u16 = 1 << 15;
}

/// How many values there are. `None` means all up to the top of the stack, or all that are given.
pub(super) type Count = Option<u8>;

/// In the order of their metamethods.
#[derive(Clone, Copy)]
pub(in crate::lua) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
    Negate,
}

/// A `jump` counts operations from the next one. A test takes it if its outcome is `when`, and otherwise
/// skips the jump that follows it in the bytecode. Fields are ordered to fit 16 bytes.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(in crate::lua) enum Op {
    Move {
        to: Register,
        from: Register,
    },
    Load {
        tag: u8,
        to: Register,
        payload: u64,
    },
    LoadAndSkip {
        tag: u8,
        to: Register,
        payload: u64,
    },
    LoadNils {
        count: u8,
        to: Register,
    },
    /// `KEYS` or `ARGV`, whose places in the globals are fixed.
    LoadInput {
        to: Register,
        input: *const Slot,
    },
    /// The same, with the [`Op::GetItem`] that follows.
    LoadInputItem {
        to: Register,
        position: u32,
        input: *const Slot,
    },

    GetGlobal {
        to: Register,
        name: *mut LuaString,
    },
    SetGlobal {
        from: Register,
        name: *mut LuaString,
    },
    GetUpvalue {
        index: u8,
        to: Register,
    },
    SetUpvalue {
        index: u8,
        from: Register,
    },

    NewTable {
        to: Register,
        items: u32,
        fields: u32,
    },
    /// Stores the values above `table` as its items after the first `done`.
    SetItems {
        count: Count,
        table: Register,
        done: u32,
    },
    Get {
        to: Register,
        table: Register,
        key: Operand,
    },
    GetField {
        to: Register,
        table: Register,
        key: *mut LuaString,
    },
    GetItem {
        to: Register,
        table: Register,
        position: u32,
    },
    GetMethod {
        to: Register,
        object: Register,
        key: Operand,
    },
    Set {
        table: Register,
        key: Operand,
        value: Operand,
    },
    SetField {
        table: Register,
        value: Operand,
        key: *mut LuaString,
    },

    Add {
        to: Register,
        left: Register,
        right: Register,
    },
    AddNumber {
        to: Register,
        left: Register,
        right: f64,
    },
    Subtract {
        to: Register,
        left: Register,
        right: Register,
    },
    SubtractNumber {
        to: Register,
        left: Register,
        right: f64,
    },
    Multiply {
        to: Register,
        left: Register,
        right: Register,
    },
    MultiplyNumber {
        to: Register,
        left: Register,
        right: f64,
    },
    Divide {
        to: Register,
        left: Register,
        right: Register,
    },
    DivideNumber {
        to: Register,
        left: Register,
        right: f64,
    },
    ModuloNumber {
        to: Register,
        left: Register,
        right: f64,
    },
    Calculate {
        operation: Arithmetic,
        to: Register,
        left: Operand,
        right: Operand,
    },
    Not {
        to: Register,
        from: Register,
    },
    Length {
        to: Register,
        of: Register,
    },
    Concatenate {
        to: Register,
        first: Register,
        last: Register,
    },

    Jump {
        jump: i32,
    },
    /// A jump backwards, which pays for what it spans.
    Repeat {
        span: u32,
    },
    IfEqual {
        when: bool,
        left: Operand,
        right: Operand,
        jump: i32,
    },
    IfString {
        when: bool,
        value: Register,
        jump: i32,
        string: *mut LuaString,
    },
    IfLess {
        when: bool,
        left: Operand,
        right: Operand,
        jump: i32,
    },
    IfAtMost {
        when: bool,
        left: Operand,
        right: Operand,
        jump: i32,
    },
    IfTrue {
        when: bool,
        value: Register,
        jump: i32,
    },
    /// Copies the value if it jumps, as `and` and `or` do.
    KeepIfTrue {
        when: bool,
        value: Register,
        to: Register,
        jump: i32,
    },

    StartRange {
        range: Register,
        jump: i32,
    },
    StepRange {
        range: Register,
        span: u32,
    },
    /// Calls the iterator of a `for`, and jumps back while it gives a first value.
    Iterate {
        count: u8,
        iterator: Register,
        span: u32,
    },

    /// `wanted` is as in Lua's C API, where -1 means all results.
    Call {
        args: Count,
        function: Register,
        wanted: i32,
    },
    TailCall {
        args: Count,
        function: Register,
    },
    /// `steps` is what the function costs.
    Return {
        count: Count,
        first: Register,
        steps: u32,
    },
    /// An [`Op::Move`] or an [`Op::GetUpvalue`] follows for each value that the closure captures.
    Closure {
        to: Register,
        child: u32,
    },
    CloseUpvalues {
        from: Register,
    },
    Varargs {
        count: Count,
        to: Register,
    },
}
