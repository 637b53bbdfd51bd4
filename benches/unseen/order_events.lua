-- args: 1 orders:__rand_int__ worker-3 order-__rand_int__ 4999
-- fill: 10000 'XGROUP', 'CREATE', 'orders:' .. n, 'billing', '$', 'MKSTREAM'
-- calls: 200000
-- Appends to a shop's stream and, once four events wait, bills them through a consumer group.
local stream, consumer = KEYS[1], ARGV[1]
redis.call('XADD', stream, 'MAXLEN', '~', 100, '*', 'type', 'placed', 'order', ARGV[2], 'cents', ARGV[3])
if redis.call('XLEN', stream) < 4 then
  return {0, 0}
end

local batch = redis.call('XREADGROUP', 'GROUP', 'billing', consumer, 'COUNT', 10, 'STREAMS', stream, '>')
local ids, total = {}, 0
for _, entry in ipairs(batch and batch[1][2] or {}) do
  local event = {}
  for i = 1, #entry[2], 2 do
    event[entry[2][i]] = entry[2][i + 1]
  end
  if event.type == 'placed' then
    total = total + tonumber(event.cents)
  end
  ids[#ids + 1] = entry[1]
end

if #ids > 0 then
  redis.call('XACK', stream, 'billing', unpack(ids))
  redis.call('XDEL', stream, unpack(ids))
end
return {#ids, total}
