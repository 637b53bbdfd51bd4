-- args: 2 production:eu-central-1:com.example.storefront.checkout-service:feature-flags:v3:organization:{__rand_int__}:environment:live:flag:new-payment-sheet-with-saved-cards:definition production:eu-central-1:com.example.storefront.checkout-service:feature-flags:v3:analytics:environment:live:flag:new-payment-sheet-with-saved-cards:exposures-by-variant user-__rand_int__ DE
-- fill: 10000 'HSET', 'production:eu-central-1:com.example.storefront.checkout-service:feature-flags:v3:organization:{' .. n .. '}:environment:live:flag:new-payment-sheet-with-saved-cards:definition', 'enabled', i % 10 > 0 and 'true' or 'false', 'rollout', i % 101, 'salt', 'a81f' .. i, 'countries', 'AT,CH,DE,FR,NL'
-- Decides whether a user gets a feature, and counts the exposure. The keys are long.
local user, country = ARGV[1], ARGV[2]
local flag = redis.call('HMGET', KEYS[1], 'enabled', 'rollout', 'salt', 'countries')
local variant, reason = 'off', 'disabled'

if flag[1] == 'true' then
  if not string.find(flag[4], country, 1, true) then
    reason = 'country'
  else
    local bucket = tonumber(string.sub(redis.sha1hex(flag[3] .. ':' .. user), 1, 7), 16) % 100
    variant, reason = bucket < tonumber(flag[2]) and 'on' or 'off', 'rollout'
  end
end

redis.call('HINCRBY', KEYS[2], variant .. ':' .. reason, 1)
return {variant, reason}
