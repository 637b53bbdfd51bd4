-- args: 1 crawled:urls 1000000 0.01 https://example.com/section/__rand_int__/article/__rand_int__
-- calls: 200000
-- Adds an item to a Bloom filter in a bitmap, and says whether it was new.
local capacity, error_rate = tonumber(ARGV[1]), tonumber(ARGV[2])
local bits = math.ceil(-capacity * math.log(error_rate) / math.log(2) ^ 2)
local probes = math.ceil(math.log(2) * bits / capacity)

local digest = redis.sha1hex(ARGV[3])
local start = tonumber(digest:sub(1, 8), 16)
local step = bit.bor(tonumber(digest:sub(9, 15), 16), 1)

local is_new = 0
for i = 0, probes - 1 do
  if redis.call('SETBIT', KEYS[1], (start + i * step) % bits, 1) == 0 then
    is_new = 1
  end
end
return is_new
