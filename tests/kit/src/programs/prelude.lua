local notes, fuel = {}, 400

-- A value as text that names no address, with the order and the length of a plain table.
local function show(value, depth)
  local kind = type(value)
  if kind == 'number' then return value ~= value and 'nan' or string.format('%.17g', value) end
  if kind == 'string' then return '"' .. value .. '"' end
  if kind == 'nil' or kind == 'boolean' then return tostring(value) end
  if kind ~= 'table' or depth == 0 then return kind end
  if getmetatable(value) then return 'object ' .. show(rawget(value, 'id'), 0) end
  local parts = {#value}
  for key, item in pairs(value) do
    parts[#parts + 1] = show(key, 0) .. '=' .. show(item, #parts < 5 and depth - 1 or 0)
  end
  return '{' .. table.concat(parts, ' ') .. '}'
end

local function note(...)
  local parts = {...}
  for position = 1, select('#', ...) do parts[position] = show(parts[position], 2) end
  notes[#notes + 1] = table.concat(parts, ', ')
  return ...
end

-- Every loop and function of a program calls this, so all programs end.
local function burn()
  fuel = fuel - 1
  if fuel < 0 then error('no fuel', 0) end
  -- At the very limit of nested calls, only Redis needs one more for `pairs`.
  local answer = select(-1, pcall(pcall, pcall, pcall, pcall, pcall, pcall, pcall, type, 0))
  if answer ~= 'number' then error('too deep', 0) end
end

local function pass(...) return ... end
local function cut(value) return type(value) == 'string' and value:sub(-40) or value end
-- Which of two NaNs an operation keeps is up to the compiler, so the sign of one is never shown.
local function real(value) return value ~= value and 0.25 or value end
-- The address of an object would decide the order of a table.
local function scalar(value) return (type(value) == 'string' or type(value) == 'number') and value or true end

local class = {}
local function object(id) return setmetatable({id = id}, class) end
for _, event in ipairs {'add', 'sub', 'mul', 'div', 'mod', 'pow', 'unm', 'concat'} do
  class['__' .. event] = function(left, right) return object(#show(note(event, left, right), 0)), 'dropped' end
end
for _, event in ipairs {'eq', 'lt', 'le'} do
  class['__' .. event] = function(left, right) return note(event, left, right) and left.id < right.id and 0 or nil end
end
function class.__index(_, key) return key == 'method' and note or key end
function class.__newindex(...) note('newindex', ...) end
function class.__call(...) return note(...) end

local n1, n2, n3, s1, s2, v1, v2 = 1, 2.5, -3, 'a', '10', nil, false
local t1, t2, o1, o2, f1, f2 = {}, {1, 2, 3, x = 4}, object(1), object(2), pass, note
local c1 = coroutine.create(pass)

if kept.recall then note(pcall(kept.recall)) end
function kept.recall() return n1, s1, v1, t1, t2, coroutine.status(c1) end
collectgarbage('setpause', 200)
collectgarbage('stop')
