-- Admits a group of items to sliding windows.
--
-- KEYS  the shared windows, then one window for each item
-- ARGV  the items (2 bytes of cost and 8 of id each); the limit and span of an
--       item's window; the limit and span of each shared one
-- Reply how many items were decided; which shared window is full, or 0; the
--       milliseconds until it has room, or -1 for never; the items refused
--
-- A window is a string: its total (6 bytes), then its entries, oldest first, each
-- a time in milliseconds (6), a count (4) and the id of what was charged (8).
local HEAD, ENTRY, EXACT, NO_ID = 6, 18, 1000, string.rep('\0', 8)
local call, pack, unpackbytes, sub = redis.call, struct.pack, struct.unpack, string.sub

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- Returns the total and the entries that still count.
local function live(stored, span)
  if not stored then return 0, '' end
  local total, at = unpackbytes('>I6', stored), HEAD + 1
  while at < #stored do
    local time, count = unpackbytes('>I6I4', stored, at)
    if time + span >= now then break end
    total, at = total - count, at + ENTRY
  end
  return total, sub(stored, at)
end

-- Returns the window with count more. Merging moves a count to a later time,
-- never to an earlier one, so it cannot let too much through.
local function charged(total, entries, count, id, limit, span)
  local merged = count
  if limit > EXACT and #entries > 0 then
    local time, last = unpackbytes('>I6I4', entries, #entries - ENTRY + 1)
    local grain = span / EXACT
    if math.floor(time / grain) == math.floor(now / grain) and last + count < 2 ^ 32 then
      entries, merged = sub(entries, 1, -ENTRY - 1), last + count
    end
  end
  return pack('>I6', total + count) .. entries .. pack('>I6I4', now, merged) .. id
end

local function holds(entries, id)
  if id == NO_ID then return false end
  for at = ENTRY, #entries, ENTRY do
    if sub(entries, at - 7, at) == id then return true end
  end
  return false
end

local function wait_for_room(window, used, cost)
  if cost > window.limit then return -1 end
  local excess = window.total + used + cost - window.limit
  for at = 1, #window.entries, ENTRY do
    local time, count = unpackbytes('>I6I4', window.entries, at)
    excess = excess - count
    if excess <= 0 then return time + window.span + 1 - now end
  end
  return window.span + 1
end

local items, limit, span = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local shared, room = {}, math.huge
for i = 1, (#ARGV - 3) / 2 do
  local window = { limit = tonumber(ARGV[2 + 2 * i]), span = tonumber(ARGV[3 + 2 * i]) }
  window.total, window.entries = live(call('GET', KEYS[i]), window.span)
  shared[i] = window
  room = math.min(room, window.limit - window.total)
end

local reply, used = { 0, 0, 0 }, 0
-- As a string once, rather than as a number that each call would format.
local expiry = string.format('%d', span + 1)
local first_charge = charged(0, '', 1, '', limit, span)
local offset = #shared
for i = 1, #KEYS - offset do
  local key = KEYS[offset + i]
  local cost, id = unpackbytes('>I2c8', items, i * 10 - 9)
  -- Most items are new to their window, which one call both finds out and records.
  if not (limit > 0 and used + cost <= room and call('SET', key, first_charge .. id, 'PX', expiry, 'NX')) then
    local total, entries = live(call('GET', key), span)
    if holds(entries, id) then
      cost = 0
    elseif total >= limit then
      cost, reply[#reply + 1] = 0, i
    elseif used + cost <= room then
      call('SET', key, charged(total, entries, 1, id, limit, span), 'PX', expiry)
    else
      for w, window in ipairs(shared) do
        if window.total + used + cost > window.limit then
          local wait = wait_for_room(window, used, cost)
          if reply[3] >= 0 and (wait < 0 or wait > reply[3]) then reply[2], reply[3] = w, wait end
        end
      end
      break
    end
  end
  used, reply[1] = used + cost, i
end

if used > 0 then
  for i, window in ipairs(shared) do
    call('SET', KEYS[i], charged(window.total, window.entries, used, NO_ID, window.limit, window.span), 'PX', window.span + 1)
  end
end
return reply
