//! The two kinds of `for`.

use super::machine::Machine;
use super::ops::Register;
use crate::lua::heap::Heap;
use crate::lua::sys::{self, Closure, Slot, Table};

/// The next key and value of `ipairs` or `pairs`, found with no call, unless the step is unusual in some way.
#[inline(always)]
fn next_entry(heap: Heap, [iterator, table, key]: [Slot; 3]) -> Option<[Slot; 2]> {
    let (iterator, table) = (iterator.as_object::<Closure>()?, table.as_object::<Table>()?);
    // SAFETY: these values are in registers, and a place that is found is within the table.
    unsafe {
        if (*iterator).body == sys::moonshard_ipairs_step {
            let key = key.as_number()?;
            // Lua drops a fraction, where this sum could round it up.
            let position = Some(key + 1.0).filter(|position| position - 1.0 == key)?;
            return match (*table).place_of_number(position) {
                Some(item) if !(*item).is_nil() => Some([Slot::number(position), *item]),
                Some(_) => Some([Slot::NIL; 2]),
                None => (position == f64::from((*table).array_len) + 1.0 && !(*table).has_nodes())
                    .then_some([Slot::NIL; 2]),
            };
        }
        let mut position =
            ((*iterator).body == sys::moonshard_next).then(|| heap.position_after(table, key))??;
        Some(heap.next_entry(table, &mut position).unwrap_or([Slot::NIL; 2]))
    }
}

impl Machine {
    /// `range` is the counter, which the limit and the step follow, and then the loop's variable.
    #[inline(always)]
    pub fn start_range(&mut self, range: Register) {
        let range = self.place(range);
        // SAFETY: these are registers, and hold numbers once they have been read.
        unsafe {
            if (0..3).any(|offset| (*range.add(offset)).as_number().is_none()) {
                self.outside(|thread| sys::moonshard_read_range(thread, range));
            }
            *range = Slot::number((*range).assume_number() - (*range.add(2)).assume_number());
        }
    }

    /// Returns whether the loop goes on.
    #[inline(always)]
    pub fn step_range(&self, range: Register) -> bool {
        let range = self.place(range);
        // SAFETY: no script can reach the three numbers that `start_range` has left.
        unsafe {
            let [counter, limit, step] = [0, 1, 2].map(|offset| (*range.add(offset)).assume_number());
            let counter = counter + step;
            let goes_on = if step > 0.0 {
                counter <= limit
            } else {
                std::hint::cold_path();
                counter >= limit
            };
            if goes_on {
                (*range).payload = Slot::number(counter).payload;
                *range.add(3) = Slot::number(counter);
            }
            goes_on
        }
    }

    /// Sets the loop's `count` variables, and returns whether it goes on. They follow `iterator` and its two arguments.
    #[inline(always)]
    pub fn iterate(&mut self, iterator: Register, count: u8) -> bool {
        // SAFETY: the parser leaves room for a copy of all three where the variables are.
        unsafe {
            let call = [0, 1, 2].map(|offset| *self.place(iterator).add(offset));
            let variables = self.place(iterator).add(3);
            if count <= 2
                && let Some([key, value]) = next_entry(self.heap, call)
            {
                (*variables, *variables.add(1), *variables.sub(1)) = (key, value, key);
                return !key.is_nil();
            }
            variables.copy_from_nonoverlapping(variables.sub(3), 3);
            self.outside(|thread| {
                (*thread).top = variables.add(3);
                sys::moonshard_call(thread, variables, count.into());
            });
            self.restore_top();
            let key = *self.place(iterator).add(3);
            *self.place(iterator).add(2) = key;
            !key.is_nil()
        }
    }
}
