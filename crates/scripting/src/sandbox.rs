//! The globals that scripts, functions and loading libraries see.
//!
//! Invariant: every table that can be reached from them is read-only. So a run leaves nothing
//! behind for the next, and all that it made can be freed when it ends.

use crate::lua::{Anchor, Cursor, Frame, Name, Native, Raise, natives, up_to_zero};
use crate::{libs, redis};

/// The names of the `redis` library.
const API_NAMES: [&str; 2] = ["redis", "server"];

pub(crate) struct Sandbox {
    pub script_globals: Anchor,
    pub error_handler: Anchor,
}

/// Made when a state first loads a library.
pub(crate) struct FunctionGlobals {
    /// A script's globals, without `KEYS` and `ARGV`.
    pub running: Anchor,
    loading: Anchor,
}

impl Sandbox {
    /// Adapts the stock globals of a new state.
    pub(crate) fn new(frame: &mut Frame<'_>) -> Result<Self, Raise> {
        frame.push_globals();
        libs::open(frame)?;
        redis::push_library(frame)?;
        set_api(frame)?;
        frame.add_inputs();
        refuse_missing_names(frame)?;
        frame.freeze(-1);
        let script_globals = frame.anchor("script globals");

        frame.push_name(Name::String);
        frame.push_metatable(-1);
        frame.freeze(-1);
        frame.push_native(Native::new(redis::note_error_site), 0);
        Ok(Self { script_globals, error_handler: frame.anchor("error handler") })
    }
}

impl FunctionGlobals {
    pub(crate) fn new(frame: &mut Frame<'_>, sandbox: &Sandbox) -> Result<Self, Raise> {
        frame.push_anchored(&sandbox.script_globals);
        frame.push_table(0, 0);
        let mut cursor = Cursor::default();
        while frame.push_next(-2, &mut cursor) {
            frame.raw_set(-3)?;
        }
        for name in [Name::Keys, Name::Argv] {
            frame.push_nil();
            frame.force_named(-2, name);
        }
        frame.push_copy(-1);
        frame.set_field(-2, "_G")?;
        refuse_missing_names(frame)?;
        frame.freeze(-1);
        let running = frame.anchor("function globals");
        frame.pop(1);

        frame.push_table(0, 0);
        redis::push_loading_library(frame)?;
        refuse_missing_names(frame)?;
        set_api(frame)?;
        frame.freeze(-1);
        Ok(Self { running, loading: frame.anchor("loading globals") })
    }

    /// Runs `body` with the globals of a loading library. Its closures are bound to the table that
    /// they will run with, which borrows the other's fields meanwhile.
    pub(crate) fn while_loading<T>(
        &self,
        frame: &mut Frame<'_>,
        body: impl FnOnce(&mut Frame<'_>) -> T,
    ) -> T {
        let swap = |frame: &mut Frame<'_>| {
            frame.push_anchored(&self.running);
            frame.push_anchored(&self.loading);
            frame.swap_fields();
            frame.pop(2);
        };
        frame.use_globals(&self.running);
        swap(frame);
        let result = body(frame);
        swap(frame);
        result
    }
}

/// Pops the `redis` library into the globals below it.
fn set_api(frame: &mut Frame<'_>) -> Result<(), Raise> {
    for name in API_NAMES {
        frame.push_copy(-1);
        frame.set_field(-3, name)?;
    }
    frame.pop(1);
    Ok(())
}

/// Makes it an error to read what the table on top of the stack lacks.
fn refuse_missing_names(frame: &mut Frame<'_>) -> Result<(), Raise> {
    frame.push_table(0, 1);
    frame.set_functions(natives!["__index" => refuse_name])?;
    frame.set_metatable(-2);
    Ok(())
}

fn refuse_name(frame: &mut Frame<'_>) -> Result<usize, Raise> {
    let Some(name) = frame.arg_bytes(2).map(up_to_zero) else {
        return Err(frame.error("Second argument to luaProtectedTableError must be a string or number"));
    };
    Err(frame.error([b"Script attempted to access nonexistent global variable '", name, b"'"].concat()))
}
