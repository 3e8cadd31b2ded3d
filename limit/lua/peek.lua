-- Reads keys, and changes nothing.
return { now, call('MGET', unpack(KEYS)) }
