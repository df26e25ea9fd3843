-- wrk: C2B confirmations, each with a new code, to 1,000 customers.
local run, sent

function init(args)
  run, sent = args[1], 0
  math.randomseed(tonumber(run))
end

function request()
  sent = sent + 1
  local body = string.format(
    '{"TransactionType":"Pay Bill","TransID":"U%05X%sN%X","TransTime":"%s","TransAmount":"%d.00",' ..
    '"BusinessShortCode":"600100","BillRefNumber":"C%d","InvoiceNumber":"","OrgAccountBalance":"11500.00",' ..
    '"ThirdPartyTransID":"","MSISDN":"2547 ***** 001","FirstName":"PAYER","MiddleName":"","LastName":""}',
    math.random(0, 1048575), run, sent, os.date("!%Y%m%d%H%M%S", os.time() + 3 * 3600),
    500 * math.random(1, 6), math.random(1, 1000))
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format("RESULT %d %d %d %d", summary.requests, summary.duration, latency:percentile(99),
    errors.status + errors.connect + errors.read + errors.write))
end
