-- Serves requests in order.
--
-- KEYS   the hash of token counters, and then each request's lock, NAME:lock. Beside that lie
--        NAME:line, its waiters by ticket, and NAME:live, the same by the end of their leases
-- ARGV   a deadline or 0, the lease, a waiter's lease; then for each request its kind and
--        owner and, unless it gives the lock back, its token, its counter's slot and its ticket
-- Kinds  t takes the lock; w also joins the line if it cannot; f takes it only from the line's head;
--        r renews it, where it is still held; y gives it back, and keeps the place in the line; u leaves both; c reads the clock
-- Reply  the time in microseconds, or 0; then for each request -2 for late, -1 for refused, or for
--        a grant 0, or the counter if that is not below the token
local call, reply, at, now = redis.call, { 0 }, 4, nil

for i = 2, #KEYS do
  local key, kind, owner, answer = KEYS[i], ARGV[at], ARGV[at + 1], 0
  if kind == 'u' or kind == 'y' then
    at = at + 2
    local freed = call('GET', key) == owner and call('DEL', key)
    local line = string.sub(key, 1, -5) .. 'line'
    if kind == 'u' and call('EXISTS', line) == 1 and (call('ZREM', line, owner) == 1 or freed) then
      local head = call('ZRANGE', line, 0, 0)[1]
      if head then call('PUBLISH', KEYS[1], head .. ' ' .. key) end
    end
  else
    local token, slot, ticket = ARGV[at + 2], ARGV[at + 3], ARGV[at + 4]
    at = at + 5
    if not now then
      local clock = call('TIME')
      now = clock[1] * 1000000 + clock[2]
      reply[1] = now
    end
    -- The caller has given up, and its release may have come first, as when a server wakes from a freeze.
    if ARGV[1] ~= '0' and now > tonumber(ARGV[1]) then
      answer = -2
    elseif kind ~= 'c' then
      local granted = kind ~= 'f' and kind ~= 'r' and call('SET', key, owner, 'NX', 'PX', ARGV[2])
      if kind == 'f' or kind == 'w' and not granted then
        local name, millis = string.sub(key, 1, -5), math.floor(now / 1000)
        local line, live = name .. 'line', name .. 'live'
        for _, dead in ipairs(call('ZRANGEBYSCORE', live, '-inf', millis)) do call('ZREM', line, dead) end
        call('ZREMRANGEBYSCORE', live, '-inf', millis)
        call('ZADD', line, ticket, owner)
        call('ZADD', live, millis + ARGV[3], owner)
        call('PEXPIRE', line, ARGV[3])
        call('PEXPIRE', live, ARGV[3])
        granted = kind == 'f' and call('ZRANGE', line, 0, 0)[1] == owner and call('SET', key, owner, 'NX', 'PX', ARGV[2])
      end
      if granted or call('GET', key) == owner and call('PEXPIRE', key, ARGV[2]) then
        local counter = tonumber(call('HGET', KEYS[1], slot)) or 0
        if tonumber(token) > counter then call('HSET', KEYS[1], slot, token) else answer = counter end
      else
        answer = -1
      end
    end
  end
  reply[i] = answer
end
return reply
