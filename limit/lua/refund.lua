-- Gives back what was charged. Input: the time of the charge; then for each key its rule, amount and id.
local charged_at = input[at]
for k = 1, #KEYS do
  local rule, amount, id = input[at + 3 * k - 2], input[at + 3 * k - 1], input[at + 3 * k]
  local algorithm, window = input[rule], input[rule + 2]
  local total, entries = load(call('GET', KEYS[k]), rule)
  local back = 0
  if algorithm == SLIDING and charged_at + window > now then
    -- From the charge's own entry, or the later one that it was merged into.
    for from = 1, #entries, ENTRY do
      local time, count, entry_id = read('>ddI6', entries, from)
      if time >= charged_at and entry_id == id and count > 0 then
        back = math.min(amount, count)
        entries = sub(entries, 1, from - 1) .. pack('>ddI6', time, count - back, 0) .. sub(entries, from + ENTRY)
        break
      end
    end
  elseif algorithm == FIXED then
    if entries ~= '' and read('>d', entries) <= charged_at then back = math.min(amount, total) end
  elseif algorithm == TOKEN then
    -- What has been refilled since may have been spent by others.
    back = math.min(amount - (now - charged_at) * input[rule + 1] / window, total)
  end
  if back > 0 then save(KEYS[k], rule, total - back, entries, 0) end
end
return { now }
