-- args: 2 {season:12}:scores {season:12}:names player:__rand_int__ 50
-- fill: 10000 'ZADD', '{season:12}:scores', (i * 7919) % 100003, 'player:' .. n
-- fill: 10000 'HSET', '{season:12}:names', 'player:' .. n, 'Challenger ' .. i
-- calls: 40000
-- The page of a leaderboard around one player, with display names. The reply is wide.
local size = tonumber(ARGV[2])
local rank = redis.call('ZREVRANK', KEYS[1], ARGV[1])
if not rank then
  return {}
end

local first = math.max(0, rank - math.floor(size / 2))
local entries = redis.call('ZREVRANGE', KEYS[1], first, first + size - 1, 'WITHSCORES')
local ids = {}
for i = 1, #entries, 2 do
  table.insert(ids, entries[i])
end

local names = redis.call('HMGET', KEYS[2], unpack(ids))
local page = {}
for i, id in ipairs(ids) do
  page[i] = {first + i, id, names[i], entries[i * 2]}
end
return page
