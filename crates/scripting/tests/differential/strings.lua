local numbers = {0, -1 / math.huge, 1, -1, 0.5, 2.5, 0.125, 255, 1e5, 1e-5, 0.0001, 1e15, 1e100, 5e-324, math.huge, 0 / 0}

local function any_number()
  return pick{pick(numbers), (random() - 0.5) * 10 ^ random(-12, 22), random(-9999, 9999) / 8}
end

for _ = 1, 8000 do
  local conversion = pick{'d', 'i', 'u', 'o', 'x', 'X', 'c', 'f', 'f', 'e', 'E', 'g', 'G', 's', 'q', 'y'}
  local value = any_number()
  if stock.find('sq', conversion) then
    value = pick{value, mix({'a', '\0', '"', '\\', '\n', '\r', stock.rep('x', 50)}, 5)}
  elseif stock.find('diuoxXc', conversion) then
    -- C leaves the rest to the processor.
    value = value == value and math.abs(value) < 2 ^ 62 and value or 0
    value = conversion == 'c' and value % 512 or stock.find('di', conversion) and value or math.abs(value)
  end
  local precision = pick{'', '', '.', '.0', '.' .. random(20), '.' .. random(100)}
  local spec = mix({'-', '+', ' ', '#', '0'}, pick{0, 2, 6}) .. pick{'', '', random(25)} .. precision
  agree('format', pcall, 'a%%%' .. spec .. conversion .. '\0z', value)
end

for _ = 1, 500 do
  local text, first, last = mix({'a', 'Z', '1', '\0', '\233'}, 6), random(-8, 8), pick{random(-8, 8), 2.7, '3'}
  for _, name in ipairs{'sub', 'byte', 'rep', 'upper', 'lower', 'reverse'} do
    agree(name, pcall, text, first)
    agree(name, pcall, text, first, last)
  end
end

for _, text in ipairs{'a', 'abC', stock.rep('abcdefG', 5000)} do
  local long = stock.rep(text, 70000 / #text)
  assert(string.rep(text, 70000 / #text) == long)
  assert(string.reverse(long) == stock.reverse(long) and string.upper(long) == stock.upper(long))
end
