//! `struct.unpack`, `pack` and `size` agree on a record's length, and a packed record reads back.
//!
//! The first line is the format, and the rest is the data.
#![no_main]

const SCRIPT: &str = "
local format, data = ARGV[1], ARGV[2]
pcall(struct.pack, format, data, 1, -1.5, 2^63, data, 0 / 0)
pcall(struct.unpack, format, data, #data - 2)
local has_size, size = pcall(struct.size, format)
local values = {pcall(struct.unpack, format, data)}
-- When it is read, `c0` takes its length from the value before, which is then not returned.
if not values[1] or format:find('c0') then return end
local length = table.remove(values) - 1
assert(length <= #data and (size == length or not has_size), 'size disagrees')
local packed = struct.pack(format, unpack(values, 2))
assert(#packed == length, 'pack disagrees')
assert(struct.pack(format, struct.unpack(format, packed)) == packed, 'the copy differs')";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (format, data) = moonshard_fuzz::halves(input);
    moonshard_fuzz::lua::run(SCRIPT, &[format, data]);
});
