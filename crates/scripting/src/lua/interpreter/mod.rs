//! Runs Lua functions, in place of stock Lua's interpreter loop.
//!
//! Lua's parser, values, frames and collector stay as they are, and so do its metamethods and errors.
//! What changes is that operands are decoded once, read-only globals are bound once, and work is counted.
//!
//! No operation runs twice without a backward jump or a call between, so those pay for all: a jump for
//! the operations that it spans, and a call and a return for those of the function. One that
//! can cost far more than a step also looks for itself whether the run must end.
//!
//! Invariant: nothing here owns anything, so an error may unwind it by `longjmp`.

mod access;
mod closures;
mod functions;
mod loops;
mod machine;
mod operators;
mod ops;
mod shortcuts;
mod translate;

use std::ffi::c_int;

use functions::Call;
use machine::Machine;
pub(super) use operators::MAX_JOINED_BYTES;
use ops::Arithmetic::{Add, Divide, Modulo, Multiply, Subtract};
pub(super) use ops::Op;
pub(crate) use shortcuts::Callee;
pub(super) use translate::assigned_upvalues;

use super::heap::Heap;
use super::sys::{Slot, Thread};

/// Runs the thread until `depth` of its calls have returned, or it yields.
#[unsafe(export_name = "luaV_execute")]
unsafe extern "C-unwind" fn execute(thread: *mut Thread, depth: c_int) {
    // SAFETY: Lua calls this inside a protected call, once it has entered a Lua function.
    run(unsafe { Machine::resume(Heap::new(thread)) }, depth);
}

#[inline(always)]
fn run(mut machine: Machine, mut depth: c_int) {
    let machine = &mut machine;
    loop {
        match *machine.fetch() {
            Op::Move { to, from } => machine.set(to, machine.get(from)),
            Op::Load { to, tag, payload } => machine.set(to, Slot::new(payload, tag.into())),
            Op::LoadAndSkip { to, tag, payload } => {
                machine.set(to, Slot::new(payload, tag.into()));
                machine.jump(1);
            }
            Op::LoadNils { to, count } => machine.set_nils(to, count),
            Op::LoadInput { to, input } => machine.load_input(to, input, None),
            Op::LoadInputItem { to, input, position } => machine.load_input(to, input, Some(position)),

            Op::GetGlobal { to, name } => machine.get_field(to, &machine.globals(), name),
            Op::SetGlobal { from, name } => {
                machine.store(&machine.globals(), Slot::of(name), machine.place(from))
            }
            Op::GetUpvalue { to, index } => machine.get_upvalue(to, index),
            Op::SetUpvalue { from, index } => machine.set_upvalue(index, from),

            Op::NewTable { to, items, fields } => {
                machine.set(to, Slot::of(machine.heap.new_table(items as usize, fields as usize)));
                machine.collect_if_due();
            }
            Op::SetItems { table, count, done } => machine.set_items(table, count, done),
            Op::Get { to, table, key } => machine.get_any(to, table, key),
            Op::GetField { to, table, key } => machine.get_field(to, machine.place(table), key),
            Op::GetItem { to, table, position } => machine.get_item(to, table, position),
            Op::GetMethod { to, object, key } => machine.get_method(to, object, key),
            Op::Set { table, key, value } => machine.store_any(table, key, value),
            Op::SetField { table, key, value } => {
                machine.store(machine.place(table), Slot::of(key), machine.operand(value))
            }

            Op::Add { to, left, right } => machine.calculate_registers(Add, to, left, right),
            Op::AddNumber { to, left, right } => machine.calculate_with(Add, to, left, right),
            Op::Subtract { to, left, right } => machine.calculate_registers(Subtract, to, left, right),
            Op::SubtractNumber { to, left, right } => machine.calculate_with(Subtract, to, left, right),
            Op::Multiply { to, left, right } => machine.calculate_registers(Multiply, to, left, right),
            Op::MultiplyNumber { to, left, right } => machine.calculate_with(Multiply, to, left, right),
            Op::Divide { to, left, right } => machine.calculate_registers(Divide, to, left, right),
            Op::DivideNumber { to, left, right } => machine.calculate_with(Divide, to, left, right),
            Op::ModuloNumber { to, left, right } => machine.calculate_with(Modulo, to, left, right),
            Op::Calculate { operation, to, left, right } => {
                machine.calculate(operation, to, machine.operand(left), machine.operand(right));
            }
            Op::Not { to, from } => machine.set(to, Slot::boolean(!machine.get(from).is_true())),
            Op::Length { to, of } => machine.length(to, of),
            Op::Concatenate { to, first, last } => machine.concatenate(to, first, last),

            Op::Jump { jump } => machine.jump(jump),
            Op::Repeat { span } => machine.repeat(span),
            Op::IfEqual { when, left, right, jump } => {
                let outcome = machine.are_equal(left, right);
                machine.jump_if(outcome == when, jump);
            }
            Op::IfString { when, value, string, jump } => {
                machine.jump_if((machine.get(value).as_object() == Some(string)) == when, jump);
            }
            Op::IfLess { when, left, right, jump } => {
                let outcome = machine.precedes(left, right, false);
                machine.jump_if(outcome == when, jump);
            }
            Op::IfAtMost { when, left, right, jump } => {
                let outcome = machine.precedes(left, right, true);
                machine.jump_if(outcome == when, jump);
            }
            Op::IfTrue { when, value, jump } => machine.jump_if(machine.get(value).is_true() == when, jump),
            Op::KeepIfTrue { when, value, to, jump } => {
                let value = machine.get(value);
                if value.is_true() == when {
                    machine.set(to, value);
                }
                machine.jump_if(value.is_true() == when, jump);
            }

            Op::StartRange { range, jump } => {
                machine.start_range(range);
                machine.jump(jump);
            }
            Op::StepRange { range, span } => {
                if machine.step_range(range) {
                    machine.repeat(span);
                }
            }
            Op::Iterate { iterator, count, span } => match machine.iterate(iterator, count) {
                true => machine.repeat(span),
                false => machine.jump(1),
            },

            Op::Call { function, args, wanted } => match machine.call(function, args, wanted) {
                Call::Entered => depth += 1,
                Call::Returned => {}
                Call::Yielded => return,
            },
            Op::TailCall { function, args } => {
                if machine.tail_call(function, args) == Some(Call::Yielded) {
                    return;
                }
            }
            Op::Return { first, count, steps } => {
                machine.spend(steps as usize);
                depth -= 1;
                machine.finish(first, count, depth > 0);
                if depth == 0 {
                    return;
                }
            }
            Op::Closure { to, child } => machine.make_closures(to, child),
            Op::CloseUpvalues { from } => machine.close_upvalues(machine.place(from)),
            Op::Varargs { to, count } => machine.load_varargs(to, count),
        }
    }
}
