-- wrk: C2B confirmations, each with a new code, to any customer of any tenant.
-- Arguments: the run's number, a file of the tenants' webhook paths, how many customers each tenant has, and the
-- shillings that each pays, or 0 for one of six amounts.
local run, sent, customers, shillings
local paths = {}

function init(args)
  run, sent, customers, shillings = args[1], 0, tonumber(args[3]), tonumber(args[4] or 0)
  for path in io.lines(args[2]) do paths[#paths + 1] = path end
  math.randomseed(tonumber(run))
end

function request()
  sent = sent + 1
  local body = string.format(
    '{"TransactionType":"Pay Bill","TransID":"U%05X%sN%X","TransTime":"%s","TransAmount":"%d.00",' ..
    '"BusinessShortCode":"600100","BillRefNumber":"C%d","InvoiceNumber":"","OrgAccountBalance":"11500.00",' ..
    '"ThirdPartyTransID":"","MSISDN":"2547 ***** 001","FirstName":"PAYER","MiddleName":"","LastName":""}',
    math.random(0, 1048575), run, sent, os.date("!%Y%m%d%H%M%S", os.time() + 3 * 3600),
    shillings > 0 and shillings or 500 * math.random(1, 6), math.random(1, customers))
  return wrk.format("POST", paths[math.random(1, #paths)], {["Content-Type"] = "application/json"}, body)
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format("RESULT %d %d %d %d", summary.requests, summary.duration, latency:percentile(99),
    errors.status + errors.connect + errors.read + errors.write))
end
