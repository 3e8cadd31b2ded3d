-- Charges every key if all have room, and otherwise none.
--
-- Input  a deadline, or 0; how many of the first keys are long sliding windows; then for each
--        key its rule, the amount, the most that it may hold already, and the ids to leave there
-- ARGV[2] names a call that must count once, if it is given
-- Reply  the time, and then: "late"; or "full", and what each key holds; or, having
--        charged, the place and former total of each key that had one
local count, long = #KEYS, input[at + 1]
-- The caller has given up and decided by itself, as when Redis wakes from a freeze.
if input[at] > 0 and now > input[at] then return { now, 'late' } end
if ARGV[2] then
  count = count - 1
  if not call('SET', KEYS[#KEYS], 1, 'PX', 86400000, 'NX') then return { now } end
end
at = at - 2

local short = count > long and call('MGET', unpack(KEYS, long + 1, count))
local reply, found = { now }, nil
for k = 1, count do
  local stored, most = k > long and short[k - long], input[at + 4 * k + 2]
  local fits = most >= 0
  if stored or k <= long then
    local rule, ids = input[at + 4 * k], input[at + 4 * k + 3]
    local total, entries, newest
    if k <= long then
      -- Copying a long window costs more than all else, so while its newest entry can take the
      -- charge only its end is read. That total may still include some that has run out.
      local tail = call('GETRANGE', KEYS[k], '-30', '-1')
      if #tail == ENTRY + TOTAL then
        local time, held, id, sum = read('>ddI6d', tail)
        if id == 0 and time >= now - now % input[rule + 3] and sum <= most then total, newest = sum, held end
      end
    end
    if not total then total, entries = load(stored or call('GET', KEYS[k]), rule) end
    fits = total <= most
    for from = 1, #ids, 6 do
      for within = 17, #entries, ENTRY do
        fits = fits and sub(entries, within, within + 5) ~= sub(ids, from, from + 5)
      end
    end
    found = found or {}
    found[k] = { total, entries, newest }
    reply[#reply + 1] = pack('>I4d', k, total)
  end
  if not fits then return { now, 'full', call('MGET', unpack(KEYS)) } end
end

for k = 1, count do
  local rule, amount, ids = input[at + 4 * k], input[at + 4 * k + 1], input[at + 4 * k + 3]
  local state = found and found[k]
  if not state and amount == 1 and #ids == 6 then -- most of a group: one item, new to its window
    call('SET', KEYS[k], pack('>ddc6d', now, 1, ids, 1), 'PX', input[rule + 4])
  elseif amount > 0 then
    local total, entries = amount, ''
    if state then total, entries = state[1] + amount, state[2] end
    if entries then
      for from = 1, #ids, 6 do
        entries, amount = entries .. pack('>dd', now, 1) .. sub(ids, from, from + 5), amount - 1
      end
      save(KEYS[k], rule, total, entries, amount)
    else
      call('SETRANGE', KEYS[k], call('STRLEN', KEYS[k]) - ENTRY - TOTAL, pack('>ddI6d', now, state[3] + amount, 0, total))
      call('PEXPIRE', KEYS[k], input[rule + 4])
    end
  end
end
return reply
