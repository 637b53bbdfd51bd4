#!lua name=seats
-- args: 1 show:__rand_int__ customer-__rand_int__ 2
-- send: FCALL book_seats
-- fill: 10000 'HSET', 'show:' .. n, 'capacity', 20 + i % 30, 'sold', 0, 'price', '24.50', 'performance', 1
-- A library of functions that sells seats, at a price that rises as a show fills.
local function read_show(key)
  local values = redis.call('HMGET', key, 'capacity', 'sold', 'price')
  return {capacity = tonumber(values[1]), sold = tonumber(values[2]), price = tonumber(values[3])}
end

local function seats_left(keys)
  local show = read_show(keys[1])
  return show.capacity - show.sold
end

local function book_seats(keys, args)
  local show, wanted = read_show(keys[1]), tonumber(args[2])
  if show.sold + wanted > show.capacity then
    redis.call('HSET', keys[1], 'sold', 0)
    return {'next performance', redis.call('HINCRBY', keys[1], 'performance', 1)}
  end
  local surcharge = show.sold / show.capacity > 0.75 and 1.2 or 1
  redis.call('HSET', keys[1], 'sold', show.sold + wanted, 'last_customer', args[1])
  return {'booked', show.sold + 1, string.format('%.2f', show.price * surcharge * wanted)}
end

redis.register_function('book_seats', book_seats)
redis.register_function{function_name = 'seats_left', callback = seats_left, flags = {'no-writes'}}
