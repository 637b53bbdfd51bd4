//! Runs our string and table functions and Lua's own on the same random input, in one state.
//!
//! The inputs are made by the scripts in `tests/differential`, from a fixed seed.

use crate::Detached;
use crate::lua::{Cursor, Lifetime, State};

/// Runs a script in which `stock` holds Lua's functions, and `string` and `table` hold ours.
fn compare(script: &str) {
    let (mut state, ()) = State::new(|frame| {
        frame.push_globals();
        frame.push_table(0, 0);
        for library in ["string", "table"] {
            frame.push_field(1, library);
            let mut cursor = Cursor::default();
            while frame.push_next(3, &mut cursor) {
                frame.raw_set(2)?;
            }
            frame.pop(1);
        }
        frame.set_field(1, "stock")?;
        super::open(frame)
    });
    let source = [include_str!("../../tests/differential/prelude.lua"), script].concat();
    let outcome = state.run(Lifetime::Run, 64 << 20, &mut Detached(|| Ok(())), |frame| {
        let passed = frame.compile(source.as_bytes(), b"=test")? && frame.try_call(0, Some(0), None)?;
        Ok(Ok((!passed).then(|| frame.coerce_to_bytes(-1).unwrap().escape_ascii().to_string())))
    });
    assert_eq!(outcome, Ok(None));
}

#[test]
fn patterns_match_as_in_lua() {
    compare(include_str!("../../tests/differential/patterns.lua"));
}

#[test]
fn strings_are_formatted_and_cut_as_in_lua() {
    compare(include_str!("../../tests/differential/strings.lua"));
}

#[test]
fn tables_are_sorted_and_changed_as_in_lua() {
    compare(include_str!("../../tests/differential/tables.lua"));
}
