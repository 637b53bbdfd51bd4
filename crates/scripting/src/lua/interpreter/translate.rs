//! Turns the bytecode that Lua's parser makes into [operations](Op).

use std::slice;

use mlua::ffi;

use super::ops::{Arithmetic, Count, Op, Operand, Register};
use crate::lua::sys::{self, Closure, LuaString, Proto, READ_ONLY, Slot, Table};
use crate::lua::{Frame, Index, Name, Raise};

/// What translating one word costs.
const WORD_STEPS: usize = 4;
/// A table constructor stores its items in batches of this many.
const BATCH_ITEMS: u32 = 50;

/// The `vararg_flags` of a function that takes varargs, and has no `arg` table for them.
const CHUNK_VARARGS: u8 = 2;

/// The opcode that stores a batch of a constructor's items.
const SET_LIST: u32 = 34;

/// In the order of their opcodes.
const ARITHMETIC: [Arithmetic; 6] = {
    use Arithmetic::*;
    [Add, Subtract, Multiply, Divide, Modulo, Power]
};

/// An instruction: six bits of opcode, and the fields A, C and B, of which the last two may be one.
#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn opcode(self) -> u32 {
        self.0 & 0x3f
    }

    fn a(self) -> u32 {
        self.0 >> 6 & 0xff
    }

    fn b(self) -> u32 {
        self.0 >> 23
    }

    fn c(self) -> u32 {
        self.0 >> 14 & 0x1ff
    }

    fn wide(self) -> u32 {
        self.0 >> 14
    }

    fn offset(self) -> i32 {
        self.wide() as i32 - 0x1ffff
    }

    /// Whether the next word is the number of a constructor's batch, and no instruction.
    fn has_tail(self) -> bool {
        self.opcode() == SET_LIST && self.c() == 0
    }
}

/// A field above 255 names a constant.
fn operand(field: u32) -> Operand {
    Operand(Register::new(field & 0xff).0 | if field > 0xff { Operand::CONSTANT } else { 0 })
}

/// A field that is one more than a count, or zero.
fn count(field: u32) -> Count {
    field.checked_sub(1).map(|count| count as u8)
}

/// A size, kept as three bits of mantissa under an exponent.
fn size(field: u32) -> u32 {
    if field < 8 { field } else { (field & 7 | 8) << ((field >> 3) - 1) }
}

fn load(to: Register, value: Slot, skips: bool) -> Op {
    let (tag, payload) = (value.tag as u8, value.bits());
    if skips { Op::LoadAndSkip { tag, to, payload } } else { Op::Load { tag, to, payload } }
}

/// The operation for `word`, which `next` follows in a function of `len` words. Opcodes are numbered as in Lua's
/// `lopcodes.h`, which also says what their fields mean.
fn translate(word: Word, next: Word, len: u32, constants: &[Slot]) -> Op {
    let [a, b, c] = [word.a(), word.b(), word.c()].map(Register::new);
    let (left, right) = (operand(word.b()), operand(word.c()));
    let constant = |field: u32| field.checked_sub(0x100).map(|index| constants[index as usize]);
    let string = |field: u32| constant(field)?.as_object::<LuaString>();
    let number = |field: u32| constant(field)?.as_number();
    let name = || constants[word.wide() as usize].as_object().expect("a global's name is a string");
    // A test that goes backwards lands on its jump, which pays for the loop.
    let (when, jump) = (word.a() != 0, if next.offset() < 0 { 0 } else { 1 + next.offset() });
    match word.opcode() {
        0 => Op::Move { to: a, from: b },
        1 => load(a, constants[word.wide() as usize], false),
        2 => load(a, Slot::boolean(word.b() != 0), word.c() != 0),
        3 => Op::LoadNils { to: a, count: (word.b() - word.a() + 1) as u8 },
        4 => Op::GetUpvalue { to: a, index: word.b() as u8 },
        5 => Op::GetGlobal { to: a, name: name() },
        6 => match (string(word.c()), number(word.c())) {
            (Some(key), _) => Op::GetField { to: a, table: b, key },
            (_, Some(key)) if key >= 1.0 && f64::from(key as u32) == key => {
                Op::GetItem { to: a, table: b, position: key as u32 }
            }
            _ => Op::Get { to: a, table: b, key: right },
        },
        7 => Op::SetGlobal { from: a, name: name() },
        8 => Op::SetUpvalue { from: a, index: word.b() as u8 },
        9 => match string(word.b()) {
            Some(key) => Op::SetField { table: a, key, value: right },
            None => Op::Set { table: a, key: left, value: right },
        },
        10 => Op::NewTable { to: a, items: size(word.b()), fields: size(word.c()) },
        11 => Op::GetMethod { to: a, object: b, key: right },
        opcode @ 12..=17 => {
            let operation = ARITHMETIC[opcode as usize - 12];
            let quick = match (constant(word.b()), constant(word.c()).map(Slot::as_number)) {
                (None, None) => on_registers(operation, a, b, c),
                (None, Some(Some(right))) => on_number(operation, a, b, right),
                _ => None,
            };
            quick.unwrap_or(Op::Calculate { operation, to: a, left, right })
        }
        18 => Op::Calculate { operation: Arithmetic::Negate, to: a, left, right: left },
        19 => Op::Not { to: a, from: b },
        20 => Op::Length { to: a, of: b },
        21 => Op::Concatenate { to: a, first: b, last: c },
        22 if word.offset() < 0 => Op::Repeat { span: word.offset().unsigned_abs() },
        22 => Op::Jump { jump: word.offset() },
        23 => match (constant(word.b()), string(word.c())) {
            (None, Some(string)) => Op::IfString { when, value: b, jump, string },
            _ => Op::IfEqual { when, left, right, jump },
        },
        24 => Op::IfLess { when, left, right, jump },
        25 => Op::IfAtMost { when, left, right, jump },
        26 => Op::IfTrue { when: word.c() != 0, value: a, jump },
        27 => Op::KeepIfTrue { when: word.c() != 0, value: b, to: a, jump },
        28 => Op::Call { function: a, args: count(word.b()), wanted: word.c() as i32 - 1 },
        29 => Op::TailCall { function: a, args: count(word.b()) },
        30 => Op::Return { first: a, count: count(word.b()), steps: len },
        31 => Op::StepRange { range: a, span: word.offset().unsigned_abs() },
        32 => Op::StartRange { range: a, jump: word.offset() },
        33 => Op::Iterate { iterator: a, count: word.c() as u8, span: next.offset().unsigned_abs() - 1 },
        SET_LIST => Op::SetItems {
            table: a,
            count: Some(word.b() as u8).filter(|&count| count > 0),
            done: (if word.has_tail() { next.0 } else { word.c() } - 1) * BATCH_ITEMS,
        },
        35 => Op::CloseUpvalues { from: a },
        36 => Op::Closure { to: a, child: word.wide() },
        37 => Op::Varargs { to: a, count: count(word.b()) },
        opcode => unreachable!("Lua 5.1 has no opcode {opcode}"),
    }
}

fn on_registers(operation: Arithmetic, to: Register, left: Register, right: Register) -> Option<Op> {
    match operation {
        Arithmetic::Add => Some(Op::Add { to, left, right }),
        Arithmetic::Subtract => Some(Op::Subtract { to, left, right }),
        Arithmetic::Multiply => Some(Op::Multiply { to, left, right }),
        Arithmetic::Divide => Some(Op::Divide { to, left, right }),
        _ => None,
    }
}

fn on_number(operation: Arithmetic, to: Register, left: Register, right: f64) -> Option<Op> {
    match operation {
        Arithmetic::Add => Some(Op::AddNumber { to, left, right }),
        Arithmetic::Subtract => Some(Op::SubtractNumber { to, left, right }),
        Arithmetic::Multiply => Some(Op::MultiplyNumber { to, left, right }),
        Arithmetic::Divide => Some(Op::DivideNumber { to, left, right }),
        Arithmetic::Modulo => Some(Op::ModuloNumber { to, left, right }),
        _ => None,
    }
}

/// Like `slice::from_raw_parts`, for Lua's vectors, which are null when they are empty.
///
/// # Safety
/// There must be `len` values at `start`, for all of `'a`.
unsafe fn vector<'a, T>(start: *const T, len: i32) -> &'a [T] {
    // SAFETY: the caller vouches for them.
    if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start, len as usize) } }
}

impl Frame<'_> {
    /// The body of the Lua function at `index`, and all that are nested in it.
    fn bodies(&self, index: Index) -> Vec<*mut Proto> {
        let closure = self.slot(index).as_object::<Closure>().expect("a function");
        // SAFETY: the function is on the stack, and keeps its bodies alive.
        unsafe {
            assert!((*closure).callee == super::Callee::Lua);
            let (mut bodies, mut visited) = (vec![(*closure).body.cast_mut().cast::<Proto>()], 0);
            while let Some(&body) = bodies.get(visited) {
                bodies.extend(vector((*body).children, (*body).children_len));
                visited += 1;
            }
            bodies
        }
    }

    /// Gives its operations to the function at `index`, which has just been parsed. After an error it must not run.
    pub(in crate::lua) fn translate(&mut self, index: Index) -> Result<(), Raise> {
        for body in self.bodies(index) {
            // SAFETY: the function is on the stack, and the parser is done with its vectors.
            let (code, constants) = unsafe {
                (vector((*body).code, (*body).code_len), vector((*body).constants, (*body).constants_len))
            };
            let bytes = code.len() * size_of::<Op>();
            self.check_memory(bytes)?;
            // SAFETY: the block is freed with the function, by this size.
            let ops = unsafe {
                (*body).ops = sys::moonshard_resize_block(self.thread, std::ptr::null_mut(), 0, bytes).cast();
                (*body).ops
            };
            let mut is_tail = false;
            for (position, &word) in code.iter().enumerate() {
                let (word, next) = (Word(word), Word(code.get(position + 1).copied().unwrap_or(0)));
                let op = if is_tail {
                    Op::Jump { jump: 0 }
                } else {
                    translate(word, next, code.len() as u32, constants)
                };
                is_tail = !is_tail && word.has_tail();
                // SAFETY: there is room for one operation for each word.
                unsafe { ops.add(position).write(op) };
                self.charge(WORD_STEPS)?;
            }
            // A chunk takes varargs, which makes calling it slower, but few use them.
            // SAFETY: the function is on the stack, and all its operations are written.
            unsafe {
                let uses_varargs =
                    || vector(ops, (*body).code_len).iter().any(|op| matches!(op, Op::Varargs { .. }));
                if (*body).vararg_flags == CHUNK_VARARGS && !uses_varargs() {
                    (*body).vararg_flags = 0;
                }
            }
        }
        Ok(())
    }

    /// Makes the function at `index`, and those in it, load globals and the fields of libraries as constants.
    /// The globals must be read-only, and stay as they are but for the values of `KEYS` and `ARGV`.
    pub(crate) fn bind_globals(&mut self, index: Index) -> Result<(), Raise> {
        let inputs = [Name::Keys, Name::Argv].map(|name| self.name(name).as_object());
        let (heap, globals) = (self.heap(), self.globals());
        // SAFETY: a read-only table keeps its places and what they hold.
        let field = |table: *mut Table, key| unsafe {
            let place = heap.find_field(table, key).filter(|_| (*table).header.marked & READ_ONLY != 0)?;
            ((*place).tag != ffi::LUA_TNIL).then_some((place, *place))
        };
        for body in self.bodies(index) {
            // SAFETY: the function is on the stack, has been translated, and is not running.
            let ops = unsafe { slice::from_raw_parts_mut((*body).ops, (*body).code_len as usize) };
            for position in 1..ops.len() {
                self.charge(1)?;
                let Op::GetGlobal { to, name } = ops[position - 1] else { continue };
                let Some((input, value)) = field(globals, name) else { continue };
                ops[position - 1] = match (inputs.contains(&Some(name)), ops[position]) {
                    (true, Op::GetItem { to: item, table, position }) if [item, table] == [to; 2] => {
                        Op::LoadInputItem { to, position, input }
                    }
                    (true, _) => Op::LoadInput { to, input },
                    (false, Op::GetField { to: member, table, key }) if [member, table] == [to; 2] => {
                        let member = value.as_object().and_then(|library| field(library, key));
                        member.map_or(load(to, value, false), |(_, member)| load(to, member, true))
                    }
                    (false, _) => load(to, value, false),
                };
            }
        }
        Ok(())
    }
}

/// A bit for each of a function's upvalues, of at most 60, that it or a function inside it assigns.
///
/// # Safety
/// `body` must have been translated.
pub(in crate::lua) unsafe fn assigned_upvalues(body: &Proto) -> u64 {
    // SAFETY: the caller vouches for the function, and so for its children.
    let (ops, children) =
        unsafe { (vector(body.ops, body.code_len), vector(body.children, body.children_len)) };
    let mut assigned = 0;
    for (position, op) in ops.iter().enumerate() {
        match *op {
            Op::SetUpvalue { index, .. } => assigned |= 1 << index,
            Op::Closure { child, .. } => {
                // SAFETY: a child is translated with its parent. The parser nests functions 200 deep at most.
                let (child, by_child) =
                    unsafe { (&*children[child as usize], assigned_upvalues(&*children[child as usize])) };
                for (bit, capture) in ops[position + 1..][..child.upvalue_count.into()].iter().enumerate() {
                    if let Op::GetUpvalue { index, .. } = *capture {
                        assigned |= (by_child >> bit & 1) << index;
                    }
                }
            }
            _ => {}
        }
    }
    assigned
}
