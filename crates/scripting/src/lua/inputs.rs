//! The keys and arguments of a call, which a script sees as the globals `KEYS` and `ARGV`.

use std::ptr;

use super::sys::{Slot, Table};
use super::{Frame, Name, Raise, grown_len};

/// A string or a table of more than this is checked against the quota before it is made.
const UNCHECKED_BYTES: usize = 4096;

/// The places of `KEYS` and `ARGV` in the scripts' globals, which never move.
pub(super) struct Inputs {
    globals: *mut Table,
    places: [*mut Slot; 2],
}

impl Inputs {
    pub const UNSET: Self = Self { globals: ptr::null_mut(), places: [ptr::null_mut(); 2] };
}

impl Frame<'_> {
    /// Adds `KEYS` and `ARGV` to the globals on top of the stack, which must get no further key, and must be
    /// anchored for as long as the state lives.
    pub(crate) fn add_inputs(&mut self) {
        let (heap, globals) = (self.heap(), self.table(-1));
        let names = [Name::Keys, Name::Argv].map(|name| heap.name(name));
        // False keeps their places in use.
        names.into_iter().for_each(|name| heap.store(globals, name, Slot::boolean(false)));
        let places = names.map(|name| heap.find(globals, name).expect("it was just stored"));
        self.context().inputs = Inputs { globals, places };
    }

    /// Calls `body` with `KEYS` and `ARGV` set.
    #[inline]
    pub(crate) fn with_inputs<T>(
        &mut self,
        inputs: [&[&[u8]]; 2],
        body: impl FnOnce(&mut Self) -> Result<T, Raise>,
    ) -> Result<T, Raise> {
        let Inputs { globals, places } = self.context().inputs;
        assert!(!globals.is_null());
        let mut set = || {
            for (place, strings) in places.into_iter().zip(inputs) {
                self.fill_with_strings(strings, |frame, table| frame.heap().write(globals, place, table))?;
            }
            Ok(())
        };
        let outcome = set().and_then(|()| body(self));
        // SAFETY: the globals keep these places, and the collector does not care about a boolean.
        places.into_iter().for_each(|place| unsafe { *place = Slot::boolean(false) });
        outcome
    }

    /// Pushes a sequence of strings.
    #[inline]
    pub(crate) fn push_strings(&mut self, strings: &[&[u8]]) -> Result<(), Raise> {
        self.fill_with_strings(strings, Self::push_slot)
    }

    /// Makes a table, has `keep` put it where the collector finds it, and fills it.
    #[inline(always)]
    fn fill_with_strings(
        &mut self,
        strings: &[&[u8]],
        keep: impl FnOnce(&mut Self, Slot),
    ) -> Result<(), Raise> {
        let (heap, slots) = (self.heap(), grown_len(strings.len()));
        if slots * size_of::<Slot>() > UNCHECKED_BYTES {
            self.check_memory(slots * size_of::<Slot>())?;
        }
        let table = heap.new_table(slots, 0);
        keep(self, Slot::of(table));
        for (offset, string) in strings.iter().enumerate() {
            if string.len() > UNCHECKED_BYTES {
                self.check_memory(string.len())?;
            }
            // SAFETY: the table is kept, and has a slot for each string.
            heap.write(table, unsafe { (*table).array.add(offset) }, Slot::of(heap.intern(string)));
            self.charge(0)?;
        }
        Ok(())
    }
}
