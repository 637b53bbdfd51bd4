-- What the scripts beside this one share. src/libs/differential.rs runs them.
math.randomseed(51)
local random = math.random

local function pick(options)
  return options[random(#options)]
end

-- Up to `most` of `parts`, joined.
local function mix(parts, most)
  local text = ''
  for _ = 1, random(0, most) do text = text .. pick(parts) end
  return text
end

local function show(...)
  local values = {...}
  for i = 1, select('#', ...) do
    values[i] = type(values[i]) == 'string' and stock.format('%q', values[i]) or tostring(values[i])
  end
  return stock.concat(values, ' ')
end

-- Checks that `use(f, ...)` gives the same for our function and for Lua's, and returns that.
local function agree(name, use, ...)
  local ours, theirs = show(use(string[name] or table[name], ...)), show(use(stock[name], ...))
  if ours ~= theirs then
    error(name .. '(' .. show(...) .. ') gave ' .. ours .. ' and not ' .. theirs, 0)
  end
  return ours
end
