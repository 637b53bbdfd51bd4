local function contents(list)
  local text = '#' .. #list
  for key, value in pairs(list) do text = text .. ' ' .. show(key, value) end
  return text
end

-- Calls `f` on a copy of the items, and shows the results and the table afterwards.
local function change(f, items, ...)
  local list = {unpack(items)}
  return show(pcall(f, list, ...)), contents(list)
end

-- Also shows every question put to the order.
local function sort_by(sort, items, order)
  local asked = {}
  local results, sorted = change(sort, items, function(a, b)
    asked[#asked + 1] = show(a, b)
    if #asked > 500 then error('Lua sorts forever by some broken orders', 0) end
    return order(a, b, #asked)
  end)
  return results, sorted, stock.concat(asked, ',')
end

local orders = {
  function(a, b) return a < b end,
  function(a, b) return a % 3 > b % 3 end,
  function(a, b) return a % 4 <= b % 4 end,
  function() return true end,
  function() return false end,
  function(_, _, count) return count * count % 7 < 2 end,
  function(a, b, count) return count % 11 == 0 or (a or 0) < (b or 0) end,
}

local refused = 0
for round = 1, 600 do
  local items, words = {}, {}
  for i = 1, random(0, round % 10 == 0 and 60 or 12) do
    items[i], words[i] = random(30), pick{mix({'a', 'B', '\0'}, 3), round % 5 == 0 and 1 or 'c'}
  end
  if stock.find(agree('sort', sort_by, items, pick(orders)), 'invalid order') then refused = refused + 1 end
  agree('sort', change, items)
  agree('sort', change, words)
  agree('insert', change, items, 'last')
  agree('insert', change, items, random(-3, 15), 'new')
  agree('remove', change, items)
  agree('remove', change, items, random(-1, 13))
  agree('concat', change, words, pick{'', ', ', 0.5})
  agree('concat', change, items, '-', random(0, 4), random(0, 12))
  agree('maxn', change, items)
  agree('foreach', change, items, function(key, value) return value > 25 and key or nil end)
  agree('foreachi', change, items, function(key, value) return value > 25 and key or nil end)
end
assert(refused > 20, 'too few orders are refused')

-- `#` starts from the last length that it gave, which must not change which hole it finds.
for _ = 1, 100 do
  local list = {}
  for i = 1, random(70) do list[i] = i end
  for _ = 1, 40 do
    list[pick{#list, #list + 1, random(70)}] = pick{false, true} or nil
    assert(#list == stock.getn(list))
  end
end
