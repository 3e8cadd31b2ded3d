-- Notes that a node is alive, and counts those that are. It writes first, so it
-- fails on a Redis that is full or read-only. Input: how long a node counts as alive.
call('ZADD', KEYS[1], math.floor(now / 1000), ARGV[2])
call('ZREMRANGEBYSCORE', KEYS[1], '-inf', math.floor((now - input[at]) / 1000))
call('PEXPIRE', KEYS[1], math.ceil(input[at] / 1000))
return { now, call('ZCARD', KEYS[1]) }
