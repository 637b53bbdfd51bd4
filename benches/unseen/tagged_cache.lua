-- args: 0 cache: page:__rand_int__ "<li class=product><a href=/p/1>Red shoes</a><span>49.99</span></li>" 3600 category:__rand_int__ brand:__rand_int__
-- calls: 200000
-- Stores a fragment under its tags, and empties a tag that has grown full. It declares no keys.
local prefix, id, body, ttl = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local dropped = 0

for i = 5, #ARGV do
  local tag = prefix .. 'tag:' .. ARGV[i]
  if redis.call('SCARD', tag) >= 6 then
    for _, member in ipairs(redis.call('SMEMBERS', tag)) do
      dropped = dropped + redis.call('UNLINK', prefix .. member)
    end
    redis.call('DEL', tag)
  end
  redis.call('SADD', tag, id)
  redis.call('EXPIRE', tag, ttl)
end

redis.call('SETEX', prefix .. id, ttl, body)
return dropped
