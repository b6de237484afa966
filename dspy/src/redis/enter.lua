-- Counts one request in a sliding minute, by the server's clock. Gives 0 if it may be sent, or else
-- the milliseconds until it is worth asking again.
local requests, counts, waiting = KEYS[1], KEYS[2], KEYS[3]
local name, tokens = ARGV[1], tonumber(ARGV[2])
local most_requests, most_tokens = tonumber(ARGV[3]), tonumber(ARGV[4])
local MINUTE, PLACE_KEPT = 60000, 1000
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

if redis.call('ZSCORE', requests, name) then
  return 0
end

for _, old in ipairs(redis.call('ZRANGEBYSCORE', requests, '-inf', now)) do
  local freed = redis.call('HGET', counts, old)
  if freed then
    redis.call('HDEL', counts, old)
    redis.call('HINCRBY', counts, 'total', string.format('%d', 0 - freed))
  end
end
redis.call('ZREMRANGEBYSCORE', requests, '-inf', now)
local used_requests = redis.call('ZCARD', requests)
if used_requests == 0 then
  redis.call('DEL', counts)
end
local used_tokens = tonumber(redis.call('HGET', counts, 'total') or 0)

-- Room is left for those who have waited longer, so that a busy process cannot starve another.
local mine = redis.call('HGET', waiting, name)
local since = mine and cjson.decode(mine)[1] or now
local waiters = redis.call('HGETALL', waiting)
for index = 1, #waiters, 2 do
  local other, their_since, last_asked, their_tokens =
    waiters[index], unpack(cjson.decode(waiters[index + 1]))
  if last_asked + PLACE_KEPT < now then
    redis.call('HDEL', waiting, other)
  elseif their_since < since or their_since == since and other < name then
    used_requests, used_tokens = used_requests + 1, used_tokens + their_tokens
  end
end

-- A request estimated above the whole limit goes alone rather than never.
if used_requests > 0 and (used_requests >= most_requests or used_tokens + tokens > most_tokens) then
  redis.call('HSET', waiting, name, cjson.encode({ since, now, tokens }))
  redis.call('PEXPIRE', waiting, PLACE_KEPT)
  local next_expiry = redis.call('ZRANGE', requests, 0, 0, 'WITHSCORES')[2]
  return next_expiry and math.max(next_expiry - now, 1) or PLACE_KEPT
end

redis.call('HDEL', waiting, name)
redis.call('ZADD', requests, now + MINUTE, name)
redis.call('HSET', counts, name, ARGV[2])
redis.call('HINCRBY', counts, 'total', ARGV[2])
redis.call('PEXPIRE', requests, MINUTE)
redis.call('PEXPIRE', counts, MINUTE)
return 0
