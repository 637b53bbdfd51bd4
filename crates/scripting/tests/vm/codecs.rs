//! cjson and cmsgpack agree with independent implementations, and survive damaged input.

use crate::support::{Lua, check};
use fastrand::Rng;
use serde_json::{Value, json};

fn text(random: &mut Rng) -> String {
    let awkward = ['a', 'z', ' ', '"', '\\', '/', '\n', '\t', '\0', '\u{1f}', '\u{7f}', 'é', '€', '🌙'];
    let len = [0, 1, 5, 31, 32, 300][random.usize(..6)];
    (0..len).map(|_| awkward[random.usize(..awkward.len())]).collect()
}

/// A document that Lua can hold without loss: no empty table, no null, and at most 14 digits.
fn document(random: &mut Rng, depth: u32) -> Value {
    let len = [1, 2, 3, 15, 16][random.usize(..5)];
    match random.u8(..if depth == 0 { 4 } else { 6 }) {
        0 => json!(random.bool()),
        1 => json!(random.i64(..) >> random.u32(18..64)),
        2 => json!(format!("{}1e-{}", random.i32(..), random.u8(1..30)).parse::<f64>().unwrap()),
        3 => json!(text(random)),
        4 => (0..len).map(|_| document(random, depth - 1)).collect(),
        _ => (0..len).map(|_| (text(random), document(random, depth - 1))).collect(),
    }
}

fn to_msgpack(document: &Value) -> rmpv::Value {
    match document {
        Value::Null => rmpv::Value::Nil,
        Value::Bool(boolean) => (*boolean).into(),
        Value::Number(number) => number.as_i64().map_or(number.as_f64().unwrap().into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_msgpack).collect(),
        Value::Object(fields) => rmpv::Value::Map(
            fields.iter().map(|(key, value)| (key.as_str().into(), to_msgpack(value))).collect(),
        ),
    }
}

fn from_msgpack(value: &rmpv::Value) -> Value {
    match value {
        rmpv::Value::Boolean(boolean) => json!(boolean),
        rmpv::Value::Integer(integer) => json!(integer.as_i64().unwrap()),
        rmpv::Value::String(text) => json!(text.as_str().unwrap()),
        rmpv::Value::Array(items) => items.iter().map(from_msgpack).collect(),
        rmpv::Value::Map(fields) => {
            fields.iter().map(|(key, value)| (key.as_str().unwrap(), from_msgpack(value))).collect()
        }
        float => json!(float.as_f64().unwrap()),
    }
}

/// Random documents, each with its JSON and its MessagePack.
fn samples() -> impl Iterator<Item = (Value, Vec<u8>, Vec<u8>)> {
    let mut random = Rng::with_seed(8);
    (0..300).map(move |round| {
        let document = document(&mut random, 2);
        let json = match round % 3 {
            0 => format!("{document}"),
            1 => format!("{document:#}"),
            _ => format!("{document}").replace('é', "\\u00e9").replace('🌙', "\\uD83C\\udf19"),
        };
        let mut packed = Vec::new();
        rmpv::encode::write_value(&mut packed, &to_msgpack(&document)).unwrap();
        (document, json.into_bytes(), packed)
    })
}

/// The string that a script returns for one argument.
fn convert(lua: &mut Lua, source: &str, input: &[u8]) -> Vec<u8> {
    let reply = lua.try_eval(source, &[input]).unwrap();
    let header_len = reply.iter().position(|&byte| byte == b'\n').unwrap() + 1;
    reply[header_len..reply.len() - 2].to_vec()
}

#[test]
fn json_that_serde_writes_becomes_msgpack_that_rmpv_reads() {
    let mut lua = Lua::default();
    for (document, json, _) in samples() {
        let packed = convert(&mut lua, "return cmsgpack.pack(cjson.decode(ARGV[1]))", &json);
        assert_eq!(from_msgpack(&rmpv::decode::read_value(&mut &packed[..]).unwrap()), document);
    }
}

#[test]
fn msgpack_that_rmpv_writes_becomes_json_that_serde_reads() {
    let mut lua = Lua::default();
    for (document, _, packed) in samples() {
        let json = convert(&mut lua, "return cjson.encode(cmsgpack.unpack(ARGV[1]))", &packed);
        assert_eq!(serde_json::from_slice::<Value>(&json).unwrap(), document);
    }
}

#[test]
fn damaged_json_is_read_if_serde_reads_it() {
    let (mut lua, mut random, mut refused) = (Lua::default(), Rng::with_seed(9), 0);
    for (_, mut json, _) in samples() {
        for _ in 0..4 {
            let at = random.usize(..json.len());
            json[at] = *random.choice(b"\"\\,:[]{}u0-e. \0").unwrap();
            let outcome = convert(&mut lua, "return tostring((pcall(cjson.decode, ARGV[1])))", &json);
            assert!(outcome == b"true" || serde_json::from_slice::<Value>(&json).is_err());
            refused += usize::from(outcome == b"false");
        }
    }
    assert!(refused > 500);
}

#[test]
fn truncated_msgpack_is_missing_bytes() {
    let (mut lua, mut random) = (Lua::default(), Rng::with_seed(10));
    for (_, _, packed) in samples().filter(|(_, _, packed)| packed.len() > 1) {
        let cut = &packed[..random.usize(1..packed.len())];
        let error = convert(&mut lua, "return select(2, pcall(cmsgpack.unpack, ARGV[1]))", cut);
        assert_eq!(error, b"Missing bytes in input.");
    }
}

#[test]
fn json_settings_last_for_one_run() {
    check(&[
        ("cjson.encode_number_precision(2) return cjson.encode(1.234)", "$3 1.2"),
        ("return cjson.encode(1.234)", "$5 1.234"),
        ("cjson.decode_array_with_array_mt(true) error('x', 0)", "!ERR x script: SHA, on @user_script:1."),
        ("return cjson.encode(cjson.decode('[]'))", "$2 {}"),
    ]);
}
