-- Gets the paths in a file, one after another, with a key.

local requests, last = {}, 0

function init(args)
  for path in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("GET", path, { Authorization = "Bearer " .. args[2] })
  end
end

function request()
  last = last % #requests + 1
  return requests[last]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  local p99 = latency:percentile(99)
  io.write(string.format("result %d %d %d %d\n", summary.requests, summary.duration, p99, failed))
end
