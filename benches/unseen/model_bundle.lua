-- args: 1 record:__rand_int__ model_17 title "Red shoes" quantity 3
-- send: EVAL
-- calls: 20000
-- A data mapper's generated code for all its models, 40 KB, which its client sends whole with each call.
local models = {}

local function to_map(list, from)
  local map = {}
  for i = from, #list, 2 do
    map[list[i]] = list[i + 1]
  end
  return map
end

-- repeat: 62
models.model_@ = {}

function models.model_@.validate(fields)
  if not fields.title or #fields.title > 100 + @ then
    return 'model_@: title is missing or too long'
  end
  if fields.quantity and not tonumber(fields.quantity) then
    return 'model_@: quantity is not a number'
  end
end

function models.model_@.save(key, fields)
  redis.call('HSET', key, '_type', 'model_@', 'title', fields.title, 'quantity', fields.quantity or 0)
  return redis.call('HINCRBY', key, '_version', 1)
end

function models.model_@.load(key)
  local record = to_map(redis.call('HGETALL', key), 1)
  return record._type == 'model_@' and record or nil
end

-- end repeat
local model, fields = models[ARGV[1]], to_map(ARGV, 2)
local problem = model.validate(fields)
if problem then
  return redis.error_reply('INVALID ' .. problem)
end
local before = model.load(KEYS[1])
return {model.save(KEYS[1], fields), before and before.title or ''}
