local sound = {
  'a', 'a', 'b', '.', '.', '*', '*', '+', '-', '-', '?', '%a', '%d', '%S', '%z', '%.', '[ab]', '[^a]', '[a-c%d]',
  '(a*)', '(.-)', '(.)', '(%w+)', '()', '%b()', '%baa', '%f[%w]', '%f[^a]', '$', ' ',
}
local broken = {'(', '(', ')', ')', '[', '[', ']', ']', '%', '%', '^', '-', '-', 'a', 'c', '%1', '%2', '%0', '%b', '%f', '\0', '.*'}
local letters = {'a', 'a', 'a', 'b', 'b', 'c', '1', ' ', '.', '(', ')', ']', '-', '%', '^', '\0', '\200'}
local replacements = {
  'x', '', '%0%0', '<%1>', '%2', '%%', '%', '%a', 7, {a = 'A', b = false, c = {}, [1] = 1.5},
  function(...) return show(...) end, function() end,
}

local function drain(gmatch, subject, pattern)
  local next_match, found = gmatch(subject, pattern), ''
  repeat
    local captures = show(pcall(next_match))
    found = found .. captures .. ';'
  until captures == 'true' or stock.sub(captures, 1, 5) == 'false'
  return found
end

local matched = 0
for round = 1, 6000 do
  local pattern = pick{'', '', '', '^'} .. mix(sound, 4)
  if round % 2 == 0 then pattern = pattern .. mix(broken, 6) .. mix(sound, 2) end
  local subject, start = mix(letters, 12), pick{1, 1, 1, 0, 3, -2, -20, 20}
  agree('find', pcall, subject, pattern, start, round % 7 == 0)
  agree('gsub', pcall, subject, pattern, pick(replacements), pick{100, 100, 2, 0})
  agree('gmatch', drain, subject, pattern)
  if stock.find(agree('match', pcall, subject, pattern, start), '^true [^n]') then matched = matched + 1 end
end
assert(matched > 1000, 'too few patterns match')

local every_byte = ''
for byte = 0, 255 do every_byte = every_byte .. stock.char(byte) end
for byte = 1, 255 do
  local char = stock.char(byte)
  for _, pattern in ipairs{'%' .. char, '[%' .. char .. ']', '[' .. char .. '-\190]', '[^?-' .. char .. ']'} do
    agree('gsub', pcall, every_byte, pattern, '')
  end
end

-- Long subjects are scanned in pieces of 16 KB.
for len = 16380, 16388 do
  local subject = '(' .. stock.rep('a', len) .. 'bcd)'
  for _, pattern in ipairs{'bcd', 'c', '%(a*()', '^.-c', '%b()', '[bc]', '^%((a+)%1'} do
    agree('find', pcall, subject, pattern)
  end
end
