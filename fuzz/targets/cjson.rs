//! What `serde_json` reads, `cjson` reads too, and writes back as the same document.
#![no_main]

use serde_json::Value;

const SCRIPT: &str = "
cjson.decode_array_with_array_mt(true)
local is_read, value = pcall(cjson.decode, ARGV[1])
if not is_read then return false end
local is_written, text = pcall(cjson.encode, value)
if not is_written then return false end
cjson.decode(text)
return text";

/// `cjson` writes 14 digits.
fn agree(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| agree(ours, theirs))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.keys().eq(theirs.keys()) && ours.iter().all(|(key, ours)| agree(ours, &theirs[key]))
        }
        _ => match ours.as_f64().zip(theirs.as_f64()) {
            Some((ours, theirs)) => (ours - theirs).abs() <= theirs.abs() * 1e-13,
            None => ours == theirs,
        },
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(reply) = moonshard_fuzz::lua::run(SCRIPT, &[input]) else { return };
    if let Ok(theirs) = serde_json::from_slice::<Value>(input) {
        let ours =
            serde_json::from_slice(reply.as_bytes().expect("cjson reads it")).expect("cjson writes JSON");
        assert!(agree(&ours, &theirs), "{ours} is not {theirs}");
    }
});
