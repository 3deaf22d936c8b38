-- Runs the snippet in ARGV[1], an expression list or a block, and describes its results.
local function show(v, depth)
  if type(v) == 'string' then
    return '"' .. v:gsub('[%c"\\\128-\255]', function(c) return ('\\%03d'):format(c:byte()) end) .. '"'
  elseif type(v) == 'number' then
    return ('%.17g'):format(v)
  elseif type(v) == 'table' and depth < 20 then
    local parts, named, n = {}, {}, 0
    for i, item in ipairs(v) do parts[i], n = show(item, depth + 1), i end
    for key, item in pairs(v) do
      if not (type(key) == 'number' and parts[key]) then
        named[#named + 1] = '[' .. show(key, depth + 1) .. ']=' .. show(item, depth + 1)
      end
    end
    table.sort(named)
    for i, part in ipairs(named) do parts[n + i] = part end
    return '{' .. table.concat(parts, ',') .. '}'
  elseif type(v) == 'boolean' then
    return tostring(v)
  end
  return type(v)
end

local function describe(ok, ...)
  local parts = {ok and 'ok' or 'error'}
  for i = 1, select('#', ...) do parts[i + 1] = show((select(i, ...)), 0) end
  return table.concat(parts, ' ')
end

local snippet, problem = loadstring('return ' .. ARGV[1], '@user_script')
if not snippet then snippet, problem = loadstring(ARGV[1], '@user_script') end
if not snippet then return 'syntax ' .. show(problem) end
return describe(pcall(snippet))
