-- For wrk: post each line of a file in turn, and print the totals as JSON.
local requests, sent = {}, 0

function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local failed = 0
  for _, count in pairs(summary.errors) do failed = failed + count end
  print(string.format('{"requests": %d, "seconds": %f, "failed": %d, "p99_ms": %f}',
    summary.requests, summary.duration / 1e6, failed, latency:percentile(99) / 1e3))
end
