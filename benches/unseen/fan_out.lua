-- args: 1 followers:__rand_int__ post:__rand_int__ 30
-- fill: 500000 'SADD', string.format('followers:%012d', i % 10000), (i * 7919) % 9973
-- calls: 20000
-- Puts a post on the timelines of its author's fifty followers, in a hundred calls.
local post, keep = ARGV[1], tonumber(ARGV[2])
local delivered, longest = 0, 0

for _, follower in ipairs(redis.call('SMEMBERS', KEYS[1])) do
  local timeline = 'timeline:' .. follower
  longest = math.max(longest, redis.call('LPUSH', timeline, post))
  redis.call('LTRIM', timeline, 0, keep - 1)
  delivered = delivered + 1
end
return {delivered, longest}
