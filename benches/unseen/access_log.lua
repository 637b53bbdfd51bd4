-- args: 1 traffic:__rand_int__ '203.0.113.9 - - [02/Mar/2026:10:15:32 +0000] "GET /API/v2/Users/__rand_int__/orders/77?utm_source=Spring%20Sale&page=2&q=red+shoes HTTP/1.1" 200 5123 "Mozilla/5.0 (X11; Linux x86_64) Firefox/128.0"'
-- calls: 100000
-- Parses a line of a web server's log, and counts it by route and campaign. It is mostly string handling.
local function unescape(text)
  text = text:gsub('+', ' ')
  return (text:gsub('%%(%x%x)', function(hex) return string.char(tonumber(hex, 16)) end))
end

local address, hour, method, target, status, bytes, agent =
  ARGV[1]:match('^(%S+) %S+ %S+ %[[^:]+:(%d+)[^%]]*%] "(%u+) (%S+) [^"]*" (%d+) (%d+) "([^"]*)"')
if not address then
  return redis.error_reply('ERR not a log line')
end

local path, query = target:match('^([^?]*)%??(.*)$')
local route = path:lower():gsub('/%d+', '/:id')
local params = {}
for name, value in query:gmatch('([^&=]+)=([^&]*)') do
  params[name] = unescape(value)
end

local campaign = (params.utm_source or 'direct'):lower():gsub('%s+', '-')
local field = table.concat({hour, method, route, status:sub(1, 1) .. 'xx', campaign}, '|')
local hits = redis.call('HINCRBY', KEYS[1], field, 1)
return string.format('%s %s %s %.1fkB #%d', address:gsub('%d+$', '0'), field, agent:match('(%a+)/[%d.]+$'), bytes / 1024, hits)
