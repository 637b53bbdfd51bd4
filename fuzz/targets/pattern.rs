//! Lua's pattern functions agree with each other, and a search with trying each position in turn.
//!
//! The first line is the pattern, and the rest is the text.
#![no_main]

const SCRIPT: &str = r"
local pattern, text = ARGV[1], ARGV[2]
pcall(string.gsub, text, pattern, text)
local literal = pattern:gsub('%W', function(byte) return byte == '\0' and '%z' or '%' .. byte end)
assert(text:find(literal) == text:find(pattern, 1, true), 'a plain search disagrees')

-- A zero byte ends a pattern, but not a search for one with no special character.
pattern = pattern:match('^%Z*')
local is_found, first, last, capture = pcall(string.find, text, pattern)
local is_matched, match = pcall(string.match, text, pattern)
if not (is_found and is_matched) then return end
assert(match == (first and (capture or text:sub(first, last))), 'match disagrees')
if pattern:sub(1, 1) == '^' then return end
for start = 1, first or #text + 1 do
  local _, anchored_last = text:find('^' .. pattern, start)
  assert(anchored_last == (start == first and last or nil), 'an anchored search disagrees')
end

local is_replaced, same, count = pcall(string.gsub, text, pattern, '%0')
if not is_replaced then return end
for _ in text:gmatch(pattern) do count = count - 1 end
assert(same == text and count == 0, 'gsub disagrees')";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (pattern, text) = moonshard_fuzz::halves(input);
    moonshard_fuzz::lua::run(SCRIPT, &[pattern, text]);
});
