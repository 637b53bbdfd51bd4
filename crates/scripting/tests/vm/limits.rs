//! Any script can be stopped, none can outgrow its quota, and the state goes on afterwards.

use crate::support::{Lua, on_script_stack};
use moonshard_scripting::{Failure, Limit};

const QUOTA_BYTES: usize = 4 << 20;

fn with_quota() -> Lua {
    let mut lua = Lua::default();
    lua.options.memory_bytes = QUOTA_BYTES;
    lua
}

/// Checks that the script fails so, runs no command after that, and leaves a small, working state.
#[track_caller]
fn check_ends(mut lua: Lua, source: &str, expected: Failure) -> Lua {
    let outcome = lua.try_eval(&format!("do {source} end redis.call('set', 'survived', 1)"), &[]);
    assert_eq!(outcome, Err(expected), "{source}");
    assert!(!lua.host.strings.contains_key(&b"survived"[..]), "{source}");
    assert!(lua.settled_heap_bytes() < 256 << 10, "{source} left {} bytes", lua.vm.heap_bytes());
    lua.host.pending_bytes = 0;
    assert_eq!(lua.eval("return redis.call('echo', 'alive')"), "$5 alive");
    lua
}

#[test]
fn a_stop_cannot_be_caught() {
    let spin = "local function spin() while true do end end";
    for runaway in [
        "spin()",
        "repeat until false",
        "for i = 1, math.huge do end",
        "for _ in os.clock do end",
        "local function f() return f() end f()",
        "local t = setmetatable({}, {__call = function(t) return t() end}) t()",
        "pcall(spin)",
        "pcall(pcall, pcall, spin)",
        "xpcall(spin, spin)",
        "xpcall(error, spin)",
        "coroutine.resume(coroutine.create(spin))",
        "pcall(coroutine.wrap(function() pcall(coroutine.wrap(spin)) end))",
        "load(spin)",
        "loadstring(('a = 1 '):rep(1e5))",
        "pcall(tostring, setmetatable({}, {__tostring = spin}))",
        "pcall(string.gsub, 'a', 'a', spin)",
        "pcall(table.sort, {1, 2}, spin)",
        "while true do redis.pcall('incr', 'n') end",
        "pcall(redis.pcall, 'stop')",
        "local t = {} for i = 1, 40 do t = {t, t} end return t",
    ] {
        let mut lua = Lua::default();
        lua.host.patience = Some(50);
        check_ends(lua, &format!("{spin} {runaway}"), Failure::Stopped);
    }
}

#[test]
fn a_stop_may_land_anywhere_in_a_growing_table() {
    for growth in ["t['k' .. i] = i", "t[i + 0.5] = {}", "t[i] = ('x'):rep(2 ^ 10) .. i", "s = s .. s"] {
        for patience in (1..300).step_by(23) {
            let mut lua = Lua::default();
            lua.options.memory_bytes = 1 << 30;
            lua.host.patience = Some(patience);
            let source = format!("local t, s = {{}}, 'x' for i = 1, math.huge do {growth} end");
            assert_eq!(check_ends(lua, &source, Failure::Stopped).host.polls, patience + 1);
        }
    }
}

#[test]
fn code_with_no_jump_or_call_can_be_stopped() {
    let sequence = "for i = 1, 2 ^ 16 do t[i] = i end t[0] = 0";
    // Lua hashes a number by the sum of its halves.
    let colliding_numbers =
        "for i = 1, 2000 do t[struct.unpack('<d', struct.pack('<II', 2 ^ 30 - i, 2 ^ 30 + i))] = 1 end
        k = struct.unpack('<d', struct.pack('<II', 2 ^ 30, 2 ^ 30))";
    let scattered = "for i = 1, 2 ^ 16 do t[-i] = i end";
    for (setup, operation) in [
        (sequence, "k = k - 1 t[k] = 1 t[k] = nil"),
        (colliding_numbers, "x = t[k]"),
        (scattered, "x = #t"),
        ("k = ('x'):rep(8000)", "x = k .. 1"),
    ] {
        let polls = |operation: &str| {
            let mut lua = Lua::default();
            let source = format!("local t, k, x = {{}}, 0 {setup} {}", format!("{operation} ").repeat(1000));
            lua.try_eval(&source, &[]).unwrap();
            lua.host.polls
        };
        let as_a_comment = format!("--[=[{operation}]=]");
        assert!(polls(operation) >= polls(&as_a_comment) + 10, "{operation}");
    }
}

#[test]
fn code_with_no_jump_or_call_is_held_to_the_quota() {
    for operation in ["i = i + 1 x = {x, s .. i} ", "x = {x, ...} "] {
        let source = format!(
            "local fill = loadstring('local s, i, x = ([[x]]):rep(8000), 0 ' .. ('{operation}'):rep(4000))
            collectgarbage('stop') fill(unpack({{}}, 1, 1000))"
        );
        let lua = check_ends(with_quota(), &source, Failure::Limit(Limit::Memory));
        assert!(lua.host.peak_heap_bytes < 2 * QUOTA_BYTES, "{operation}: {}", lua.host.peak_heap_bytes);
    }
}

#[test]
fn the_next_run_frees_what_was_put_off() {
    let mut lua = Lua::default();
    let strings = "local t = {} for i = 1, 1e5 do t['k' .. i] = i end
        for i = 1, 1e5 do assert(t['k' .. i] == i) end return 1";
    assert_eq!(lua.eval(strings), ":1");
    assert!(lua.vm.has_garbage());
    assert_eq!(lua.eval("return 'k' .. 1 == 'k1'"), ":1");
    assert!(!lua.vm.has_garbage() && lua.vm.heap_bytes() < 100 << 10);
}

#[test]
fn costly_operations_count_as_work() {
    let digits = vec![b'1'; 1 << 20];
    let big_table = "local t = {} for i = 1, 65536 do t[i] = i end";
    let long_body = format!("local x = 0 {}", "x = x + 1 ".repeat(20_000));
    for (setup, operation) in [
        ("", "local _ = s .. 'x'"),
        ("", "local _ = s < s"),
        ("", "local _ = s + 1"),
        ("", "for _ = s, 0 do end"),
        ("", "tonumber(s)"),
        ("", "math.sin(s)"),
        ("", "redis.sha1hex(s)"),
        ("", "redis.pcall('x', s)"),
        ("", &long_body),
        (&format!("local function f() {long_body} end"), "f()"),
        (&format!("local function f() {long_body} coroutine.yield() end"), "coroutine.wrap(f)()"),
        (&format!("{big_table} t[0] = 0"), "t[-i] = 1 t[-i] = nil"),
        (big_table, "collectgarbage()"),
        (&format!("{big_table} for i = 1, #t do t[i] = nil end"), "next(t)"),
    ] {
        let polls = |rounds: usize| {
            let mut lua = Lua::default();
            let source = format!("local s = ARGV[1] {setup} for i = 1, {rounds} do {operation} end");
            lua.try_eval(&source, &[&digits]).unwrap();
            lua.host.polls
        };
        assert!(polls(10) >= polls(0) + 8, "{operation:.60}");
    }
}

#[test]
fn memory_ends_at_the_quota() {
    for hog in [
        "local t = {} for i = 1, math.huge do t[i] = i end",
        "local t = {} for i = 1, math.huge do t['k' .. i] = {} end",
        "local t while true do t = {t} end",
        "local s = 'x' while true do s = s .. s end",
        "local s = 'x' while true do pcall(function() s = s .. s .. s .. s .. s .. s .. s .. s end) end",
        "collectgarbage('stop') local t = {} while true do table.insert(t, coroutine.create(function() end)) end",
        "local function f(...) return f(1, ...) + 1 end pcall(f)",
        "local s = ('x'):rep(1000) pcall(load, function() return s end)",
        "pcall(redis.pcall, 'endless')",
        "local s = ('x'):rep(1e5) while true do redis.pcall('set', 'k', s) end",
    ] {
        let lua = check_ends(with_quota(), hog, Failure::Limit(Limit::Memory));
        assert!(lua.host.peak_heap_bytes < 3 * QUOTA_BYTES, "{hog} took {}", lua.host.peak_heap_bytes);
    }
    let huge = vec![b'x'; QUOTA_BYTES + 1];
    assert_eq!(with_quota().try_eval("return 1", &[&huge]), Err(Failure::Limit(Limit::Memory)));
}

#[test]
fn garbage_and_cached_scripts_are_not_charged() {
    let mut lua = with_quota();
    for number in 0..8 {
        assert_eq!(lua.eval(&format!("return #'{number}{}'", "x".repeat(999_999))), ":1000000");
    }
    let churn = "collectgarbage('stop')
        local kept = {}
        for i = 1, 30000 do kept[i] = {} end
        for i = 1, 200000 do local litter = {i} end
        return #kept";
    assert_eq!(lua.eval(churn), ":30000");
}

#[test]
fn replies_are_bounded_in_depth_and_size() {
    on_script_stack(|| {
        for (source, limit) in [
            ("local t = {} t[1] = t return t", Limit::ReplyDepth),
            ("local t = {} t.map = {[t] = 1} return t", Limit::ReplyDepth),
            ("local t = {} for i = 1, 1000 do t = {t} end return t", Limit::ReplyDepth),
            ("local t = {} for i = 1, 40 do t = {t, t} end return t", Limit::ReplySize),
            ("local s = ('x'):rep(1e6) return {s, s, {ok = s}, {err = s}}", Limit::ReplySize),
        ] {
            check_ends(with_quota(), source, Failure::Limit(limit));
        }
    });
}

/// Tables that are small in memory, and endless when written out.
const WIDE: &str = "local wide, cycle = {}, {}
    for i = 1, 40 do wide, cycle[i] = {wide, wide, wide, wide, key = wide}, cycle end";

#[test]
fn library_functions_can_be_stopped() {
    for runaway in [
        "pcall(string.find, ('a'):rep(40), ('a*'):rep(40) .. 'b')",
        "pcall(string.match, ('a'):rep(40), ('.-'):rep(40) .. 'b')",
        "pcall(string.gsub, ('a'):rep(40), ('a?'):rep(40) .. ('a'):rep(40) .. 'b', '')",
        "pcall(string.gmatch(('('):rep(1e5), '%b()'))",
        "pcall(string.find, ('a'):rep(1e5), '(a*)%1b')",
        "pcall(string.find, ('a'):rep(1e5), 'a[' .. ('b'):rep(1e5) .. ']')",
        "pcall(string.gsub, ('a'):rep(1e5), '(b?)', ('%1'):rep(1e5))",
        "pcall(string.rep, 'x', 6e7)",
        "pcall(table.insert, {}, -2 ^ 31, 1)",
        "pcall(cjson.encode, wide)",
        "cjson.encode_sparse_array(false, 0) pcall(cjson.encode, {[2 ^ 31 - 1] = 1})",
        "pcall(cmsgpack.pack, wide)",
        "pcall(cmsgpack.pack, cycle)",
    ] {
        let mut lua = Lua::default();
        lua.host.patience = Some(50);
        check_ends(lua, &format!("{WIDE} {runaway}"), Failure::Stopped);
    }
}

#[test]
fn library_functions_poll_in_proportion_to_their_work() {
    let setup = "local s, t = ('1'):rep(2 ^ 20), {} for i = 1, 2 ^ 16 do t[i] = '' end
        local blanks, quoted = (' '):rep(2 ^ 20) .. 1, '\"' .. s .. '\"'
        local json, packed = cjson.encode(t), cmsgpack.pack(t)";
    let polls = |operation: &str| {
        let mut lua = Lua::default();
        lua.try_eval(&format!("{setup} {operation}"), &[]).unwrap();
        lua.host.polls
    };
    let idle = polls("");
    for operation in [
        "s:upper()",
        "s:lower()",
        "s:reverse()",
        "s:find('12', 1, true)",
        "s:find(s, 1, true)",
        "s:find('%s')",
        "s:format()",
        "('%q'):format(s)",
        "table.sort(t)",
        "table.concat(t)",
        "table.insert(t, 1, '')",
        "table.remove(t, 1)",
        "table.maxn(t)",
        "table.foreach(t, function() end)",
        "table.foreachi(t, function() end)",
        "cjson.encode(s)",
        "cjson.decode(blanks)",
        "cjson.decode(quoted)",
        "cjson.decode(json)",
        "cmsgpack.unpack(packed)",
        "struct.size(blanks)",
    ] {
        assert!(polls(&format!("local _ = {operation}")) >= idle + 5, "{operation}");
    }
}

#[test]
fn library_functions_end_at_the_quota() {
    for hog in [
        "pcall(string.rep, 'x', 2 ^ 31 - 1)",
        "pcall(string.rep, s, 2 ^ 31 - 1)",
        "pcall(string.gsub, s, '.', s)",
        "pcall(string.match, s, ('(.'):rep(32) .. '*' .. (')'):rep(32))",
        "local function nest() return ('ab'):gsub('.', function(c) return c == 'a' and s or nest() end) end pcall(nest)",
        "pcall(string.format, ('%s'):rep(8), s, s, s, s, s, s, s, s)",
        "pcall(table.concat, {1, 2, 3, 4, 5, 6, 7, 8}, s)",
        "pcall(struct.pack, 'ssssssss', s, s, s, s, s, s, s, s)",
        "pcall(cjson.encode, wide)",
        "pcall(cjson.decode, '[' .. ('{},'):rep(2e5) .. '1]')",
        "pcall(cmsgpack.pack, cycle)",
        "pcall(cmsgpack.unpack, '\\221\\255\\255\\255\\255' .. ('\\144'):rep(2e5))",
    ] {
        let source = format!("{WIDE} local s = ('x'):rep(1e6) {hog}");
        let lua = check_ends(with_quota(), &source, Failure::Limit(Limit::Memory));
        assert!(lua.host.peak_heap_bytes < 3 * QUOTA_BYTES, "{hog} took {}", lua.host.peak_heap_bytes);
    }
    let mut lua = with_quota();
    assert_eq!(lua.eval("return (''):rep(2 ^ 31 - 1)"), "$0");
    assert_eq!(lua.host.polls, 0);
    assert_eq!(lua.eval("local s = ('x'):rep(1e6) for i = 1, 20 do s:upper() end return #s"), ":1000000");
}

#[test]
fn a_long_needle_is_found_in_pieces() {
    for (tail_bytes, expected) in [(1, "*2 :4 :16388"), (16384, "*2 :4 :32771"), (20000, "*2 :4 :36387")] {
        let source = format!(
            "local needle = ('a'):rep(16383 + {tail_bytes}) .. 'b'
            assert(not needle:sub(2):find(needle, 1, true) and not ('a'):rep(#needle + 2):find(needle, 1, true))
            return {{('aaa' .. needle):find(needle, 1, true)}}"
        );
        assert_eq!(Lua::default().eval(&source), expected);
    }
}

#[test]
fn patterns_are_bounded_in_depth() {
    let optional =
        |count: usize| format!("pcall(string.find, ('a'):rep({count}), ('a?'):rep({count}) .. '$')");
    check_ends(Lua::default(), &optional(300_000), Failure::Limit(Limit::PatternDepth));
    assert_eq!(Lua::default().eval(&format!("return {{{}}}", optional(10_000))), "*3 :1 :1 :10000");
    assert_eq!(Lua::default().eval("return #('a'):rep(3e5):match(('.'):rep(3e5))"), ":300000");
}
