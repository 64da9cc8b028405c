-- Sends requests from a tape, each once, and waits for every answer. benchmarks/tape.py writes
-- the tape and benchmarks/wrk.py reads what this prints.

local ffi = require("ffi")
ffi.cdef [[
  typedef struct { long seconds; long nanoseconds; } bench_time;
  int clock_gettime(int clock, bench_time *time);
]]
local MONOTONIC, time = 1, ffi.new("bench_time")
local PROGRESS_EVERY = 64

local templates, tape, seconds, connection = {}
local is_past_trial, began, is_over, ran_out = false, nil, false, false
local sent, answered, accepted = 0, 0, 0

local function elapsed()
  ffi.C.clock_gettime(MONOTONIC, time)
  local now = tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
  began = began or now
  return now - began
end

local function fields(line)
  local found, from = {}, 1
  repeat
    local tab = line:find("\t", from, true)
    found[#found + 1] = line:sub(from, (tab or 0) - 1)
    from = (tab or 0) + 1
  until not tab
  return found
end

local function say(word)
  io.write(string.format("%s %f %d %d %s\n", word, elapsed(), sent, accepted, tostring(ran_out)))
  io.flush()
end

-- A template is the event's name, then text and the numbers of values in turn.
local function body_of(template, line)
  local parts = {}
  for i = 2, #template do
    parts[i - 1] = i % 2 == 0 and template[i] or line[3 + tonumber(template[i])]
  end
  return table.concat(parts)
end

function init(args)
  for line in io.lines(args[1]) do templates[#templates + 1] = fields(line) end
  tape = assert(io.open(args[2]))
  tape:seek("set", tonumber(args[3]))
  seconds, connection = tonumber(args[4]), args[5]
end

function request()
  -- wrk asks for one request only to check its syntax.
  if not is_past_trial then
    is_past_trial = true
    return wrk.format()
  end
  is_over = is_over or elapsed() >= seconds
  local text = not is_over and tape:read()
  if not text then
    ran_out, is_over = ran_out or not is_over, true
    if answered == sent then say("finished") end
    return "" -- leaves this connection idle while the others finish
  end
  sent = sent + 1
  if sent % PROGRESS_EVERY == 0 then say("progress") end
  local line = fields(text)
  local template = templates[tonumber(line[1])]
  return wrk.format("POST", nil, {
    ["Connection"] = connection,
    ["Content-Type"] = "application/json",
    ["User-Agent"] = "GitHub-Hookshot/0f1e2d3",
    ["X-GitHub-Delivery"] = line[2],
    ["X-GitHub-Event"] = template[1],
    ["X-Hub-Signature-256"] = line[3],
  }, body_of(template, line))
end

function response(status)
  answered = answered + 1
  if status >= 200 and status < 300 then accepted = accepted + 1 end
  if answered == sent and (is_over or elapsed() >= seconds) then
    is_over = true
    say("finished")
  end
end

function done(_, latency)
  io.write(string.format("p99 %d\n", latency:percentile(99)))
end
