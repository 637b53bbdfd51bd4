//! The weaknesses of stock Lua are closed, and no run leaves anything behind for the next.

use crate::support::{Lua, check, on_script_stack};
use moonshard_scripting::{Digest, Vm};

#[test]
fn nothing_reaches_the_host_or_runs_unobserved() {
    let mut lua = Lua::default();
    for name in ["io", "require", "package", "dofile", "loadfile", "print", "newproxy", "setfenv", "getfenv"]
    {
        let refusal = format!("Script attempted to access nonexistent global variable '{name}'");
        assert!(lua.eval(&format!("return {name}")).contains(&refusal), "{name}");
    }
    let names = "local names = {} for name in pairs(LIB) do names[#names + 1] = name end table.sort(names) return names";
    assert_eq!(lua.eval(&names.replace("LIB", "os")), "*1 $5 clock");
    assert_eq!(lua.eval(&names.replace("LIB", "debug")), "*2 $7 getinfo $9 traceback");
}

#[test]
fn only_text_is_loaded() {
    check(&[
        ("return type(loadstring(string.dump(function() end)))", "$3 nil"),
        (
            "local code = string.dump(function() end) return type(load(function() local c = code code = nil return c end))",
            "$3 nil",
        ),
        (
            "\x1bLuaQ",
            "!ERR Error compiling script (new function): user_script:1: unexpected symbol near 'char(27)'",
        ),
        (
            "local parts = {'return ', 4, '+ ...'} return load(function() return table.remove(parts, 1) end)(2)",
            ":6",
        ),
        (
            "return select(2, load(function() return {} end))",
            "$51 user_script:1: reader function must return a string",
        ),
    ]);
}

#[test]
fn source_has_a_size_limit() {
    let mut lua = Lua::default();
    lua.options.memory_bytes = 1 << 30;
    let refusal = "$49 source is longer than the limit of 67108864 bytes";
    let blanks = "local s = ' ' for i = 1, 20 do s = s .. s end";
    assert_eq!(lua.eval(&format!("{blanks} return select(2, load(function() return s end))")), refusal);
    assert_eq!(lua.eval(&format!("{blanks} return select(2, loadstring(s:rep(65)))")), refusal);
}

#[test]
fn the_chunk_name_survives_collection_while_parsing() {
    check(&[(
        "collectgarbage('setpause', 0) collectgarbage('setstepmul', 1000) collectgarbage('restart')
         for i = 1, 300 do
             local _, message = loadstring(('local a = \"' .. i .. '\" '):rep(50) .. '(', '=name' .. i .. '\\0 rest')
             assert(message:sub(1, #tostring(i) + 5) == 'name' .. i .. ':', message)
         end
         return 1",
        ":1",
    )]);
}

/// Lua scans both without counting the work: a name for each error, and a mode for each weak table.
#[test]
fn long_chunk_names_and_weak_modes_are_cut() {
    let survivors = |blanks: usize| {
        format!(
            "local t = setmetatable({{{{}}}}, {{__mode = (' '):rep({blanks}) .. 'v'}}) collectgarbage() return #t"
        )
    };
    check(&[
        ("return #string.dump(loadstring('', ('x'):rep(1e6))) < 1e4", ":1"),
        (
            "return select(2, pcall(loadstring('error(1)', '@' .. ('x'):rep(1e6) .. 'end'))):sub(-9)",
            "$9 xend:1: 1",
        ),
        (&survivors(255), ":0"),
        (&survivors(256), ":1"),
    ]);
}

#[test]
fn unpack_checks_its_range() {
    let refusal = "!ERR user_script:1: too many results to unpack script: SHA, on @user_script:1.";
    check(&[
        ("return {unpack({1, 2, 3}, 0, 2147483647)}", refusal),
        ("return {unpack({1, 2, 3}, -2147483648, 2147483647)}", refusal),
        ("return {unpack({}, 1, 8000)}", refusal),
        ("return select('#', unpack({}, 2147483647, 2147483647))", ":1"),
        ("local t = {} for i = 1, 7999 do t[i] = i end return select('#', unpack(t))", ":7999"),
    ]);
}

#[test]
fn every_shared_table_is_read_only() {
    let attempts = "
        local seen, count = {}, 0
        local function try(t)
            if type(t) ~= 'table' or seen[t] or t == KEYS or t == ARGV then return end
            seen[t], count = true, count + 1
            for _, write in ipairs {
                function() t.new = 1 end,
                function() t[next(t)] = nil end,
                function() t[true] = 1 end,
                function() rawset(t, 'new', 1) end,
                function() setmetatable(t, nil) end,
                function() table.insert(t, 1) end,
                function() setmetatable({}, {__newindex = t}).new = 1 end,
            } do
                local _, message = pcall(write)
                assert(message:find('Attempt to modify a readonly table'))
            end
            try(getmetatable(t))
            for _, value in pairs(t) do try(value) end
        end
        try(_G) try(getmetatable(''))
        return count >= 10";
    check(&[
        (attempts, ":1"),
        ("x = 1", "!ERR user_script:1: Attempt to modify a readonly table script: SHA, on @user_script:1."),
        ("rawset(_G, 'x', 1)", "!ERR Attempt to modify a readonly table script: SHA, on @user_script:1."),
    ]);
}

#[test]
fn similar_long_strings_do_not_collide() {
    // Work is counted for each string in a chain, so collisions would show as thousands of polls.
    let mut lua = Lua::default();
    let fill =
        "local t, pad = {}, ('x'):rep(500) for i = 10000, 19999 do t[pad .. i .. pad] = true end return 1";
    assert_eq!(lua.eval(fill), ":1");
    assert!(lua.host.polls < 1000, "{} polls", lua.host.polls);
}

#[test]
fn collector_settings_last_for_one_run() {
    let change =
        "collectgarbage('stop') return {collectgarbage('setpause', 1), collectgarbage('setstepmul', 2)}";
    check(&[
        (change, "*2 :200 :200"),
        (change, "*2 :200 :200"),
        ("for i = 1, 200000 do local t = {} end return collectgarbage('count') < 4096", ":1"),
        ("local weak = setmetatable({{}}, {__mode = 'v'}) collectgarbage() return #weak", ":0"),
        ("repeat until collectgarbage('step') return 1", ":1"),
    ]);
}

#[test]
fn the_depth_of_an_overflow_does_not_depend_on_earlier_runs() {
    let depth = "local n = 0 local function f() n = n + 1 f() end pcall(f) return n";
    let mut lua = Lua::default();
    lua.eval(&format!("return #'{}'", "x".repeat(8 << 20)));
    assert_eq!([lua.eval(depth), lua.eval(depth)], [Lua::default().eval(depth).as_str(); 2]);
}

#[test]
fn a_short_run_frees_all_that_it_made() {
    let litter = "
        local t = {}
        for i = 1, 20 do
            local count = 0
            t['key' .. i] = coroutine.wrap(function()
                local open = {i}
                coroutine.yield(function() count = count + #open end)
            end)()
        end
        t.self, t.chunk = t, loadstring('return \"constant\"')
        return {t.chunk(), pcall(error, t)}";
    let mut lua = Lua::default();
    let reply = lua.eval(litter);
    let heap_bytes = lua.vm.heap_bytes();
    for _ in 0..20 {
        assert_eq!((lua.eval(litter), lua.vm.heap_bytes()), (reply.clone(), heap_bytes));
    }
}

#[test]
fn forgotten_scripts_are_freed() {
    let mut lua = Lua::default();
    for number in 0..2000 {
        let source = format!("return #'{number:01000}'");
        assert_eq!(lua.eval(&source), ":1000");
        lua.vm.forget(Digest::of(source.as_bytes()));
    }
    assert!(lua.vm.heap_bytes() < 200 << 10, "{}", lua.vm.heap_bytes());
}

#[test]
fn a_state_is_small_and_can_change_threads() {
    let vm = Vm::new();
    assert!(vm.heap_bytes() < 48 << 10, "{}", vm.heap_bytes());
    on_script_stack(|| assert_eq!(Lua { vm, ..Lua::default() }.eval("return 1"), ":1"));
}

#[test]
fn the_deepest_recursion_fits_the_stack() {
    on_script_stack(|| {
        let mut lua = Lua::default();
        for recursion in [
            "local function f() error(select(2, pcall(f)), 0) end f()",
            "local function f() error(select(2, load(f)), 0) end f()",
            "local function f() coroutine.wrap(f)() end f()",
            "local function f() string.gsub('a', 'a', f) end f()",
            "local function f() table.sort({1, 2}, f) end f()",
            "local t = {} return tostring(setmetatable(t, {__tostring = function() return tostring(t) end}))",
            "return setmetatable({}, {__index = function(t) return t.x end}).x",
        ] {
            assert!(lua.eval(recursion).contains("C stack overflow"), "{recursion}");
        }
        assert_eq!(
            lua.eval("local function f() f() end return {xpcall(f, f)}"),
            "*2 $-1 $23 error in error handling"
        );
        for innermost in [
            "cjson.encode_max_depth(1e6) local t = {} t.t = t cjson.encode(t)",
            "cjson.decode_max_depth(1e6) cjson.decode(('{\"a\":'):rep(1e5))",
            "cmsgpack.unpack(('\\145'):rep(1e5))",
            "string.find(('a'):rep(3e5), ('a?'):rep(3e5) .. '$')",
        ] {
            let nested = format!(
                "local function f(n) if n < 195 then string.gsub('a', 'a', function() f(n + 1) end) else {innermost} end end f(1)"
            );
            let outcome = lua.eval(&nested);
            assert!(
                outcome.starts_with('!') && !outcome.contains("C stack") && !outcome.contains("compiling"),
                "{outcome}"
            );
        }
        assert!(lua.eval(&"function f() ".repeat(1000)).contains("chunk has too many syntax levels"));
        assert!(lua.eval("local t = {} for i = 2, 1000 do t = {map = {t}} end return t").ends_with("*0"));
    });
}
