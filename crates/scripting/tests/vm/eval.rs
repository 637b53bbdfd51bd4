//! Scripts see what they would on Redis: arguments, replies both ways, errors and the `redis` library.

use crate::support::{Lua, check, every_kind_of_reply, show};
use moonshard_scripting::{Digest, Program, Script, ScriptFlags};
use resp::{Protocol, RespWriter};

#[test]
fn keys_and_arguments_belong_to_one_run() {
    let mut lua = Lua::default();
    let body = b"local n = #KEYS KEYS[n + 1] = 'x' KEYS.y = ARGV setmetatable(ARGV, KEYS) return {n, KEYS[1], ARGV[2]}";
    let script = Script::parse(Digest::of(body), body).unwrap();
    assert_eq!(show(lua.run(Program::Script(&script), &[b"k"], &[b"a", b"b"])), "*3 :1 $1 k $1 b");
    assert_eq!(show(lua.run(Program::Script(&script), &[], &[])), "*2 :0 $1 x");
    assert_eq!(lua.eval("return {#KEYS, type(KEYS.y), type(getmetatable(ARGV))}"), "*3 :0 $3 nil $3 nil");
    assert_eq!(lua.host.polls, 0);
}

#[test]
fn returned_values_become_replies() {
    check(&[
        ("return {3.99, -3.99, true, false, 'a', nil, 1}", "*5 :3 :-3 :1 $-1 $1 a"),
        ("return {0/0, 2^63}", "*2 :-9223372036854775808 :-9223372036854775808"),
        ("return {[1] = 1, [2] = {}, x = 3}", "*2 :1 *0"),
        ("return {ok = 'a\\r\\nb', 1}", "+a  b"),
        ("return {ok = 'FINE', err = 'BAD thing\\0 more'}", "-BAD thing"),
        ("return {ok = 1, map = 'x', 'a'}", "*1 $1 a"),
        ("return {{double = 3.25}, {big_number = '1\\n2'}}", "*2 $4 3.25 $3 1 2"),
        ("return {{map = {k = {1}}}, {set = {a = false}}}", "*2 *2 $1 k *1 :1 *1 $1 a"),
        ("return {verbatim_string = {string = 'no format'}}", "*0"),
        ("return setmetatable({1}, {__index = error})", "*1 :1"),
        ("redis.setresp(3) return {false, tostring}", "*2 :0 $-1"),
        ("return false", "$-1"),
        ("", "$-1"),
    ]);
}

#[test]
fn every_kind_of_reply_passes_through_a_script() {
    for (version, protocol) in [(2, Protocol::Resp2), (3, Protocol::Resp3)] {
        let mut lua = Lua { protocol, ..Lua::default() };
        let mut direct = RespWriter::new(protocol);
        every_kind_of_reply(&mut direct);
        let relayed = lua.eval(&format!("redis.setresp({version}) return redis.call('everything')"));
        assert_eq!(relayed, show(Ok(direct.as_bytes().to_vec())));
    }
    check(&[
        ("redis.setresp(3) return type(redis.call('get', 'none'))", "$3 nil"),
        ("return redis.call('get', 'none') == false", ":1"),
        ("return redis.call('sorted', 'b', 10, 9, 'a')", "*4 $2 10 $1 9 $1 a $1 b"),
    ]);
}

#[test]
fn numbers_have_two_spellings() {
    check(&[
        ("return {1/3 .. '', redis.call('echo', 1/3)}", "*2 $16 0.33333333333333 $18 0.3333333333333333"),
        ("return {tostring(1e15), redis.call('echo', 1e15)}", "*2 $5 1e+15 $16 1000000000000000"),
        ("local z = 0 return {tostring(-z), redis.call('echo', -z)}", "*2 $2 -0 $1 0"),
        ("return {tonumber('0x1F'), tonumber(' 12 '), tonumber('5.'), '1e2' + 0}", "*4 :31 :12 :5 :100"),
        (
            "return {tonumber('ff', 16), tonumber(' 0x10 ', 16), tonumber('z', 36), tonumber('8', 8)}",
            "*3 :255 :16 :35",
        ),
        ("return {tonumber('') or 1, tonumber('-') or 2, tonumber('1.2.3') or 3}", "*3 :1 :2 :3"),
        (
            "local a, b = -7, 3 return {a % b, -a % -b, math.floor(a / 2), math.max(a, b, '4')}",
            "*4 :2 :-2 :-4 :4",
        ),
    ]);
}

#[test]
fn errors_name_the_script_and_the_line() {
    check(&[
        ("\nerror('boom')", "!ERR user_script:2: boom script: SHA, on @user_script:2."),
        ("error({err = 'LIMIT reached'})", "!LIMIT reached script: SHA, on @user_script:1."),
        ("error({})", "!ERR unknown error script: SHA, on @user_script:1."),
        ("error()", "!ERR nil script: SHA, on @user_script:1."),
        (
            "#!lua\nredis.call('x')",
            "!ERR Unknown Redis command called from script script: SHA, on @user_script:2.",
        ),
        (
            "loadstring('local t t.x = 1')()",
            "!ERR [string \"local t t.x = 1\"]:1: attempt to index local 't' (a nil value) script: SHA, on local t t.x = 1:1.",
        ),
        (
            "return (",
            "!ERR Error compiling script (new function): user_script:1: unexpected symbol near '<eof>'",
        ),
        (
            "math.random(0)",
            "!ERR user_script:1: bad argument #1 to 'random' (interval is empty) script: SHA, on @user_script:1.",
        ),
        (
            "local function f() return 1 + f() end f()",
            "!ERR user_script:1: stack overflow script: SHA, on @user_script:1.",
        ),
        (
            "coroutine.yield()",
            "!ERR attempt to yield across metamethod/C-call boundary script: SHA, on @user_script:1.",
        ),
    ]);
}

#[test]
fn errors_can_be_caught() {
    check(&[
        ("return redis.pcall('x')", "-ERR Unknown Redis command called from script"),
        (
            "return redis.pcall('echo', {})",
            "-ERR Lua redis lib command arguments must be strings or integers",
        ),
        ("return {pcall(error, {err = 'X y'})}", "*2 $-1 $3 X y"),
        ("return select(2, pcall(error, {code = 7})).code", ":7"),
        ("return {pcall(math.max, 1, 2)}", "*2 :1 :2"),
        ("return {xpcall(function() redis.call() end, type)}", "*2 $-1 $5 table"),
        (
            "return {xpcall(function() tostring(setmetatable({}, {__tostring = error})) end, type)}",
            "*2 $-1 $5 table",
        ),
    ]);
}

#[test]
fn utilities_of_the_redis_library() {
    check(&[
        ("return {redis.error_reply('oops'), redis.error_reply('-MY text\\n')}", "*2 -ERR oops -MY text"),
        (
            "return {redis.status_reply('A b'), redis.status_reply(1)}",
            "*2 +A b -ERR wrong number or type of arguments",
        ),
        ("return server.sha1hex('moon')", "$40 46dcd4dd65b63d106b8cfb4aad906b23716cc613"),
        ("return {redis.acl_check_cmd('get', 1), redis.acl_check_cmd('set')}", "*2 :1 $-1"),
        ("return select(2, pcall(redis.setresp, 4))", "$32 ERR RESP version must be 2 or 3."),
        (
            "local n = redis.REDIS_VERSION_NUM return redis.REDIS_VERSION == ('%d.%d.%d'):format(n / 65536, n / 256 % 256, n % 256)",
            ":1",
        ),
        ("return type(os.clock())", "$6 number"),
    ]);
    let mut lua = Lua::default();
    lua.eval("redis.log(redis.LOG_WARNING, 'a', 1, {}, 'b')");
    assert_eq!(lua.host.log, [(3, "a 1 b".to_owned())]);
}

#[test]
fn the_debug_library_tells_where_code_is() {
    check(&[
        (
            "\nlocal info = debug.getinfo(1) return {info.source, info.currentline, info.func}",
            "*2 $12 @user_script :2",
        ),
        ("return {debug.getinfo(type).what, debug.getinfo(9)}", "*1 $1 C"),
        (
            "local function f() return (debug.traceback('m')) end\nreturn (f():gsub('%s+', ' '))",
            "$78 m stack traceback: user_script:1: in function 'f' user_script:2: in main chunk",
        ),
    ]);
}

#[test]
fn random_numbers_follow_redis_once_seeded() {
    let draw = "return {math.random(1000000), math.random(1000000), math.random(1000000)}";
    let mut lua = Lua::default();
    assert_eq!(lua.eval("math.randomseed(42) return {math.random(1000), math.random(1000)}"), "*2 :745 :343");
    assert_ne!(lua.eval(draw), lua.eval(draw));
    assert_ne!(Lua::default().eval(draw), Lua::default().eval(draw));
    lua.options.deterministic = true;
    assert_eq!([lua.eval(draw), lua.eval(draw)], ["*3 :170829 :749902 :96372"; 2]);
}

#[test]
fn shebangs_declare_flags() {
    let flags = |body: &str| Script::parse(Digest::of(b""), body.as_bytes()).unwrap().flags();
    assert_eq!(flags("return 1"), ScriptFlags::empty());
    assert_eq!(flags("#!lua flags=\n"), ScriptFlags::DECLARED);
    assert!(flags("#!lua  flags=atomic,no-writes \r\n").names().eq(["no-writes", "atomic"]));
    check(&[
        ("#!lua", "!ERR Invalid script shebang"),
        ("#!python\n", "!ERR Unexpected engine in script shebang: #!python"),
        ("#!lua 'a\n", "!ERR Invalid engine in script shebang"),
        ("#!lua name=x\n", "!ERR Unknown lua shebang option: name=x"),
        ("#!lua flags=no-writes,bogus\n", "!ERR Unexpected flag in script shebang: bogus"),
    ]);
}

#[test]
fn iteration_has_no_surprises() {
    check(&[
        (
            "local t, n = {1, 2, a = 3, b = 4}, 0 for k, v in pairs(t) do t[k] = nil collectgarbage() n = n + v end return n",
            ":10",
        ),
        ("local n = 0 for i in ipairs {5, 6, [3] = 7, [5] = 8} do n = n + i end return n", ":6"),
        ("for k, v, extra in next, {7} do return {k, v, type(extra)} end", "*3 :1 :7 $3 nil"),
        ("local t = setmetatable({a = 1}, {__add = next}) return {t + nil, type(t + 'a')}", "*2 $1 a $3 nil"),
        ("for _ in next, {}, 'x' do end", "!ERR invalid key to 'next' script: SHA, on @user_script:1."),
    ]);
}

#[test]
fn tables_are_laid_out_as_on_redis() {
    check(&[(
        "local t, order = {}, {}
         for _, k in ipairs {'alpha', 'beta', 'gamma', 'delta', 'id', 'name', 'user_id', 'x', ('ab'):rep(20), ('cde'):rep(15)} do
             t[k] = 1
         end
         for k in pairs(t) do order[#order + 1] = k:sub(1, 7) end
         return table.concat(order, ' ')",
        "$56 beta id gamma user_id x name alpha abababa cdecdec delta",
    )]);
}
