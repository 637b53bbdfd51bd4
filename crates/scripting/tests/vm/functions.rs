//! Libraries of functions: loading, calling, and telling whether they keep state.

use crate::support::{Lua, show};
use moonshard_scripting::{Failure, Function, Library, Limit, Program, ScriptFlags};

fn library(lua: &mut Lua, body: &str) -> Library {
    lua.load(&format!("#!lua name=shop\nlocal register = redis.register_function {body}")).unwrap()
}

fn call(lua: &mut Lua, library: &Library, index: usize) -> String {
    show(lua.run(Program::Function(library, index), &[b"key"], &[b"arg"]))
}

#[test]
fn functions_run_in_any_state() {
    let shop = library(
        &mut Lua::default(),
        "local function add(key) return redis.call('incr', key) end
         register('echo', function(keys, args) return {keys, args, add(keys[1])} end)
         register{function_name = 'Ro', callback = function() end, description = 'd', flags = {'no-writes'}}",
    );
    let flags = ScriptFlags::DECLARED | ScriptFlags::NO_WRITES;
    assert_eq!(shop.name(), "shop");
    assert_eq!(shop.functions()[1], Function { name: "Ro".into(), description: Some(b"d".into()), flags });
    assert_eq!(call(&mut Lua::default(), &shop, 0), "*3 *1 $3 key *1 $3 arg :1");
}

#[test]
fn loading_and_running_have_their_own_globals() {
    let mut lua = Lua::default();
    let shop = library(
        &mut lua,
        "register('keys', function() return KEYS end)
         register('late', function() register('g', type) end)
         register('chunk', function() return loadstring('return rawget(_G, \"ARGV\") == nil')() end)",
    );
    let missing = "Script attempted to access nonexistent global variable";
    assert_eq!(
        show(lua.load("#!lua name=x\nreturn math").map(|_| Vec::new())),
        format!("!ERR Error registering functions: ERR user_function:2: {missing} 'math'")
    );
    assert_eq!(
        call(&mut lua, &shop, 0),
        format!("!ERR user_function:2: {missing} 'KEYS' script: keys, on @user_function:2.")
    );
    assert!(call(&mut lua, &shop, 1).contains("can only be called on FUNCTION LOAD command"));
    assert_eq!(call(&mut lua, &shop, 2), ":1");
    assert_eq!(lua.eval("return {#KEYS, type(redis.register_function)}"), "*2 :0 $3 nil");
}

#[test]
fn bad_libraries_are_refused() {
    let mut lua = Lua::default();
    let mut refusal = |code: &str| show(lua.load(code).map(|_| Vec::new()));
    for (code, expected) in [
        ("return", "Missing library metadata"),
        ("#!lua name=a", "Invalid library metadata"),
        ("#!lua\n", "Library name was not given"),
        ("#!ruby name=a\n", "Engine 'ruby' not found"),
        ("#!lua name=a colour=red\n", "Invalid metadata value given: colour=red"),
        ("#!lua name=a name=b\n", "Invalid metadata value, name argument was given multiple times"),
        ("#!LUA NAME=\"a\"\n", "No functions registered"),
        ("#!lua name=a\nthis is not", "Error compiling function: user_function:2: '=' expected near 'is'"),
    ] {
        assert_eq!(refusal(code), format!("!ERR {expected}"));
    }
    for (call, expected) in [
        ("()", "wrong number of arguments"),
        ("('f')", "calling redis.register_function with a single argument"),
        ("(nil, f)", "first argument"),
        ("('f', 1)", "second argument"),
        ("('a-b', f)", "Library names can only contain"),
        ("('f', f) redis.register_function('F', f)", "Function already exists in the library"),
        ("{callback = f}", "redis.register_function must get a function name argument"),
        ("{function_name = 'f'}", "redis.register_function must get a callback argument"),
        ("{flags = {'fast'}}", "unknown flag given"),
        ("{extra = 1}", "unknown argument"),
        ("(redis.call)", "user_function:2: Script attempted to access nonexistent global variable 'call'"),
    ] {
        let text = refusal(&format!("#!lua name=a\nlocal function f() end redis.register_function{call}"));
        assert!(text.starts_with(&format!("!ERR Error registering functions: ERR {expected}")), "{text}");
    }
}

#[test]
fn loading_can_be_stopped_and_is_bounded() {
    let mut lua = Lua::default();
    lua.options.memory_bytes = 1 << 20;
    let flood = "#!lua name=a\nlocal text = ('x'):rep(1e4) for i = 1, 1e9 do
        redis.register_function{function_name = 'f' .. i, callback = redis.log, description = text} end";
    assert_eq!(lua.load(flood).unwrap_err(), Failure::Limit(Limit::Memory));
    lua.host.patience = Some(0);
    assert_eq!(lua.load("#!lua name=a\nwhile true do end").unwrap_err(), Failure::Stopped);
    let shop = library(&mut lua, "register('f', function() return type(math) end)");
    assert_eq!(call(&mut lua, &shop, 0), "$5 table");
}

#[test]
fn a_library_is_stateful_unless_it_plainly_is_not() {
    for (setup, body, is_stateful) in [
        ("local n, s = 1, 'a'", "return n .. s", false),
        ("local api = redis", "return api.LOG_DEBUG", false),
        ("local function g(n) return n > 0 and g(n - 1) end", "return g(2)", false),
        ("local n = 0 local function set() n = 1 end set()", "return n", false),
        ("local k = 1", "local n = 0 local function add() n = n + k end add() return n", false),
        ("local n = 0", "n = n + 1", true),
        ("local k, n = 1, 0", "local m return function() return function() m = k n = 1 end end", true),
        ("local n = 0 local function add() n = n + 1 end", "add()", true),
        ("local t = {}", "return t[1]", true),
        ("local t = {} local function get() return t end", "return get()", true),
        ("local letters = ('abc'):gmatch('.')", "return letters()", true),
    ] {
        let shop = library(&mut Lua::default(), &format!("{setup} register('f', function() {body} end)"));
        assert_eq!(shop.is_stateful(), is_stateful, "{setup} {body}");
    }
}

#[test]
fn state_lasts_until_a_rollback_and_counts_against_the_quota() {
    let mut lua = Lua::default();
    lua.options.memory_bytes = 1 << 20;
    let shop = library(
        &mut lua,
        "local kept = {} register('f', function(keys) kept[#kept + 1] = keys[1]:rep(50000 + #kept) return #kept end)",
    );
    for count in 1..=5 {
        assert_eq!(call(&mut lua, &shop, 0), format!(":{count}"));
        assert_eq!(lua.eval("return #({1} and 'other' .. #ARGV)"), ":6");
    }
    assert!((0..3).any(|_| call(&mut lua, &shop, 0) == "!Limit(Memory)"));
    assert!(lua.settled_heap_bytes() < 100 << 10);
    assert_eq!(call(&mut lua, &shop, 0), ":1");
    lua.vm.forget(shop.digest());
    assert_eq!(call(&mut lua, &shop, 0), ":1");
}
