-- What every script starts with. cell.go reads the same form.
--
-- All four algorithms keep one form of string, so that counts survive a change of
-- algorithm: entries of time, count and id, oldest first, and then their total. A
-- fixed window has one entry, at its start; a bucket has one, at its last change.
-- Times are in microseconds. script.go fills in the constants, which are in capitals.
local call, pack, read, sub = redis.call, struct.pack, struct.unpack, string.sub

local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]

-- The input is one list. A rule is a place in it, with the algorithm, limit, window,
-- the grain within which entries merge, and a sliding window's life in milliseconds.
-- The script's own input follows the rules.
local input = cmsgpack.unpack(ARGV[1])
local at = input[1]

-- Returns the total and the entries that count now.
local function load(stored, rule)
  if not stored or #stored % ENTRY ~= TOTAL or #stored == TOTAL then return 0, '' end
  local algorithm, window, size = input[rule], input[rule + 2], #stored - TOTAL
  local last, _, _, total = read('>ddI6d', stored, size - ENTRY + 1)
  if algorithm == SLIDING then
    for from = 1, size, ENTRY do
      local time, count = read('>dd', stored, from)
      if time + window > now then return total, sub(stored, from, size) end
      total = total - count
    end
  elseif algorithm == FIXED then
    if read('>d', stored) + window > now then return total, sub(stored, 1, ENTRY) end
  else
    total = total - math.max(now - last, 0) * input[rule + 1] / window
    if total > 0 then return total, '' end
  end
  return 0, ''
end

-- Stores a total, of which added is new and not yet among the entries.
local function save(key, rule, total, entries, added)
  local algorithm, time, life = input[rule], now, input[rule + 4]
  if algorithm == SLIDING then
    if added == 0 then return call('SET', key, entries .. pack('>d', total), 'PX', life) end
    if entries ~= '' then
      local last, count, id = read('>ddI6', entries, #entries - ENTRY + 1)
      -- Merging moves a count to a later time, never an earlier one, so it cannot let too much through.
      if id == 0 and last >= now - now % input[rule + 3] then entries, added = sub(entries, 1, -ENTRY - 1), added + count end
    end
  else
    if algorithm == FIXED then
      if entries ~= '' then time = read('>d', entries) end
      life = time + input[rule + 2] - now
    else
      life = math.min(total * input[rule + 2] / input[rule + 1], 2 ^ 52)
    end
    entries, added, life = '', total, string.format('%d', life / 1000 + 2)
  end
  call('SET', key, entries .. pack('>ddI6d', time, added, 0, total), 'PX', life)
end
