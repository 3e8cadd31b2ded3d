-- One step of a scan that lengthens the life of a rule's keys. KEYS[1] only picks the
-- slot. Input: the life in milliseconds. ARGV[2] is the cursor, and ARGV[3] the pattern.
local step = call('SCAN', ARGV[2], 'MATCH', ARGV[3], 'COUNT', 1000)
for _, key in ipairs(step[2]) do
  if call('PTTL', key) < input[at] then call('PEXPIRE', key, string.format('%d', input[at])) end
end
return { now, step[1] }
