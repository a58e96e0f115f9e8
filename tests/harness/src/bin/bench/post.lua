-- For wrk. The benchmark puts `purchases` before this: a list of keys and bodies.
local requests, turn = {}, 0

function init()
  for index, purchase in ipairs(purchases) do
    local headers = { ["Content-Type"] = "application/json", username = purchase[1] }
    requests[index] = wrk.format("POST", nil, headers, purchase[2])
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary)
  print(string.format("%d %d", summary.requests, summary.duration))
end
