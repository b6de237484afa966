-- Keeps the accounts of one budget, and gives: whether the request is held, and the tokens,
-- nanodollars and calls so far. Running any action twice is harmless.
--
-- A request is counted in full from the start, and corrected when it ends. So one whose process
-- dies stays counted. For the length of its lease it is also "held": others then wait for it, as
-- most of it is likely to come back. No key expires, as a full server may evict those that do.
local account, leases = KEYS[1], KEYS[2]
local action, request, period = ARGV[1], ARGV[2], tonumber(ARGV[3])
local tokens, nanos = tonumber(ARGV[4]), tonumber(ARGV[5])
local LEASE = 60000
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function get(field)
  return tonumber(redis.call('HGET', account, field) or 0)
end

local function add(field, amount)
  if amount ~= 0 then
    redis.call('HINCRBY', account, field, string.format('%d', amount))
  end
end

local function claim_of(name)
  local claim = redis.call('HGET', account, 'claim:' .. name)
  if claim then
    local its_tokens, its_nanos, unmeasured = string.match(claim, '(%d+) (%d+) (%d+)')
    return tonumber(its_tokens), tonumber(its_nanos), tonumber(unmeasured)
  end
end

local function end_lease(name)
  local its_tokens, its_nanos, unmeasured = claim_of(name)
  if redis.call('ZREM', leases, name) == 1 and its_tokens then
    add('held_tokens', -its_tokens)
    add('held_nanos', -its_nanos)
    add('unmeasured', -unmeasured)
  end
end

local function has_room()
  local most_tokens, most_nanos, most_calls = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
  local all_tokens, all_nanos = get('tokens') + tokens, get('nanos') + nanos
  local unmeasured = get('unmeasured')
  if ARGV[9] and unmeasured > 0 then
    all_tokens = all_tokens + tonumber(ARGV[9]) * (unmeasured + 1)
    all_nanos = all_nanos + tonumber(ARGV[10]) * (unmeasured + 1)
  end
  return all_tokens <= most_tokens and all_nanos <= most_nanos and get('calls') < most_calls
end

local period_end = get('period_end')
if action == 'reset' or (period > 0 and period_end > 0 and period_end <= now) then
  redis.call('DEL', account, leases)
end
for _, name in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now)) do
  end_lease(name)
end

local claimed_tokens, claimed_nanos = claim_of(request)
if action == 'hold' and not claimed_tokens and has_room() then
  local unmeasured = ARGV[9] and 1 or 0
  redis.call('HSET', account, 'claim:' .. request, string.format('%d %d %d', tokens, nanos, unmeasured))
  redis.call('ZADD', leases, now + LEASE, request)
  add('tokens', tokens)
  add('nanos', nanos)
  add('calls', 1)
  add('held_tokens', tokens)
  add('held_nanos', nanos)
  add('unmeasured', unmeasured)
  if period > 0 then
    redis.call('HSET', account, 'period_end', string.format('%d', now - now % period + period))
  end
elseif (action == 'charge' or action == 'release') and claimed_tokens then
  end_lease(request)
  redis.call('HDEL', account, 'claim:' .. request)
  add('tokens', tokens - claimed_tokens)
  add('nanos', nanos - claimed_nanos)
  add('calls', action == 'release' and -1 or 0)
end

local is_held = claim_of(request) and 1 or 0
return { is_held, get('tokens') - get('held_tokens'), get('nanos') - get('held_nanos'), get('calls') }
