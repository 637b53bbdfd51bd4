//! Random programs, which the interop run compares with Redis, leave no trace in a state however they end.

use moonshard_scripting::{Digest, Failure, Program, Script};
use testkit::Programs;

use crate::support::{Lua, on_script_stack, show};

const SEEDS: std::ops::Range<u64> = 0..60;
const KEYS: &[&[u8]] = &[b"key"];
const ARGS: &[&[u8]] = &[b"7", b"word"];

#[test]
fn a_script_gives_the_same_notes_after_any_other_run() {
    on_script_stack(|| {
        let (programs, mut used, mut cut_short) = (Programs::default(), Lua::default(), 0);
        for seed in SEEDS {
            let source = programs.script(seed);
            let script = Script::parse(Digest::of(source.as_bytes()), source.as_bytes());
            let script = script.unwrap();
            let run = |lua: &mut Lua| lua.run(Program::Script(&script), KEYS, ARGS);
            let expected = show(Ok(run(&mut Lua::default()).unwrap()));
            assert_eq!(show(run(&mut used)), expected, "seed {seed}");

            let options = used.options;
            for (patience, memory_bytes) in [(0, 1 << 20), (2, 1 << 20), (999, 8 << 10), (999, 20 << 10)] {
                (used.host.patience, used.options.memory_bytes) =
                    (Some(used.host.polls + patience), memory_bytes);
                cut_short += usize::from(matches!(run(&mut used), Err(Failure::Stopped | Failure::Limit(_))));
                (used.host.patience, used.options) = (None, options);
                assert_eq!(show(run(&mut used)), expected, "seed {seed}");
            }
            used.vm.forget(script.digest());
        }
        assert!(cut_short > SEEDS.count(), "{cut_short}");
        assert!(used.settled_heap_bytes() < 256 << 10, "{}", used.vm.heap_bytes());
    });
}

#[test]
fn a_library_keeps_its_state_while_others_run() {
    on_script_stack(|| {
        let (programs, mut shared) = (Programs::default(), Lua::default());
        for seed in SEEDS {
            let calls = |lua: &mut Lua, has_company: bool| {
                let library = lua.load(&programs.library(seed, true)).unwrap();
                let stateless = lua.load(&programs.library(seed + 1000, false)).unwrap();
                let notes = [(); 3].map(|()| {
                    if has_company {
                        lua.run(Program::Function(&stateless, 0), KEYS, ARGS).unwrap();
                    }
                    show(Ok(lua.run(Program::Function(&library, 0), KEYS, ARGS).unwrap()))
                });
                [library, stateless].iter().for_each(|library| lua.vm.forget(library.digest()));
                notes
            };
            assert_eq!(calls(&mut shared, true), calls(&mut Lua::default(), false), "seed {seed}");
        }
    });
}
