-- For wrk: sends each line of a file in turn as a request's body, and prints the result as JSON.
local requests, turn = {}, 0

function init(args)
  local headers = {["Content-Type"] = "application/json", ["X-API-Key"] = args[2]}
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, headers, body)
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('{"rate": %f, "median": %f, "p99": %f, "slowest": %f, "failed": %d}\n',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    latency.max / 1e3, errors.status + errors.connect + errors.read + errors.write + errors.timeout))
end
