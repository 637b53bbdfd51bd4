-- args: 1 sensor:__rand_int__ __rand_int__ 16
-- calls: 200000
-- Keeps a sensor's last readings in MessagePack, and flags one that is far from their median.
local reading, size = tonumber(ARGV[1]) / 100, tonumber(ARGV[2])
local packed = redis.call('GET', KEYS[1])
local state = packed and cmsgpack.unpack(packed) or {count = 0, mean = reading, recent = {}}

state.count = state.count + 1
state.mean = state.mean + 0.2 * (reading - state.mean)
table.insert(state.recent, reading)
if #state.recent > size then
  table.remove(state.recent, 1)
end
redis.call('SET', KEYS[1], cmsgpack.pack(state), 'EX', 86400)

local sorted = {unpack(state.recent)}
table.sort(sorted)
local median = sorted[math.ceil(#sorted / 2)]
return {state.count, tostring(median), tostring(state.mean), math.abs(reading - median) > 40 and 'outlier' or 'normal'}
