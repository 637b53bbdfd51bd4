//! A value that `cmsgpack` reads ends where `rmpv` says, and is the same once packed and read again.
#![no_main]

use rmpv::decode::{Error, read_value};

const SCRIPT: &str = "
-- Packing cuts a table off at 16 levels, and a key that is a table cannot be looked up in a copy.
local function same(one, other, depth)
  if type(one) ~= 'table' then return one == other or one ~= one and other ~= other end
  if depth >= 16 then return true end
  if type(other) ~= 'table' then return false end
  for key, value in pairs(one) do
    if type(key) ~= 'table' and not same(value, other[key], depth + 1) then return false end
  end
  for key in pairs(other) do
    if type(key) ~= 'table' and one[key] == nil then return false end
  end
  return true
end
pcall(cmsgpack.unpack, ARGV[1])
pcall(cmsgpack.unpack_limit, ARGV[1], 2, #ARGV[1] % 5)
local is_read, offset, value = pcall(cmsgpack.unpack_one, ARGV[1])
if not is_read then return false end
local is_copied, copy = pcall(cmsgpack.unpack, cmsgpack.pack(value))
if is_copied then assert(same(value, copy, 0), 'the copy differs') else assert(copy:find('index is nil'), copy) end
return offset == -1 and #ARGV[1] or offset";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let reply = moonshard_fuzz::lua::run(SCRIPT, &[input]);
    if let Some(end @ 1..) = reply.and_then(|reply| reply.as_integer()) {
        let mut value = &input[..end as usize];
        match read_value(&mut value) {
            Err(Error::DepthLimitExceeded) => {}
            theirs => assert!(theirs.is_ok() && value.is_empty(), "{theirs:?} leaves {value:?}"),
        }
    }
});
