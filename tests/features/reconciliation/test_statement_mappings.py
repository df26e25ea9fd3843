"""Banks' and gateways' exports, whose rows must meet the same connection's own notices."""

import json
from datetime import datetime

import pytest

from tests.features.reconciliation.statements import BOOKS_FROM, counts, paybill, receipts, review_kinds, stored, upload
from tests.support import bodies
from tests.support.helpers import sample

pytestmark = pytest.mark.settings(worker=False)

GATEWAY = {
    "name": "Gateway",
    "currency": "NGN",
    "columns": {"id": "Reference", "date": "Paid At", "amount": "Amount Paid", "fee": "Fees"},
}
EXPORT = ["Reference", "Paid At", "Amount Paid", "Fees", "Status", "Currency"]
KCB = {
    "name": "KCB",
    "currency": "KES",
    "date_order": "day_first",
    "columns": {
        "id": "Bank Reference Number",
        "date": "Transaction Date",
        "details": "Transaction Details",
        "paid_in": "Money In",
        "withdrawn": "Money Out",
        "balance": "Ledger Balance",
    },
}
EQUITY = {
    "name": "Equity",
    "currency": "KES",
    "columns": {
        "id": "Payment Reference",
        "date": "Value Date",
        "details": "Transaction Details",
        "paid_in": "Credit (Money In)",
        "withdrawn": "Debit (Money Out)",
        "balance": "Balance",
    },
}
LEDGER = ["Transaction Date", "Transaction Details", "Money Out", "Money In", "Ledger Balance", "Bank Reference Number"]


async def bank(merchant, preset="kcb"):
    return await merchant.connect("bank", credentials={"preset": preset}, books_from=BOOKS_FROM)


async def test_a_mapping_is_created_listed_changed_and_disabled(world, merchant, paystack):
    mapping = await merchant.post("/v1/mappings", GATEWAY)
    path = f"/v1/mappings/{mapping['id']}"

    changed = await merchant.patch(path, {"date_order": "month_first", "enabled": False})

    assert changed == mapping | {"date_order": "month_first", "enabled": False} == await merchant.get(path)
    assert await merchant.all("mappings") == [changed]
    await upload(paystack, [EXPORT], mapping="Gateway", expect=409)
    assert (await merchant.request("POST", "/v1/mappings", GATEWAY)).status == 409
    for wrong in ({"columns": {"date": "Date"}}, {"columns": None}, {"time_zone": "Mars"}):
        assert (await merchant.request("PATCH", path, wrong)).status == 422
    stranger = await world.merchant()
    assert (await stranger.request("GET", path)).status == 404
    await upload(await stranger.connect("paystack"), [EXPORT], mapping=mapping["id"], expect=404)


async def test_a_gateway_export_meets_its_webhooks_and_completes_a_payment(merchant):
    connection = await merchant.connect("paystack", books_from=BOOKS_FROM)
    mapping, payment = await merchant.post("/v1/mappings", GATEWAY), await connection.pay(250_000)
    await connection.hook(bodies.charge_success("850060", 100_000))
    rows = [
        EXPORT,
        ["850060.0", "Apr 3rd, 2026 10:00:00 am", "1,000.00", "15.00", "success", "NGN"],
        [payment["provider_reference"], "Apr 3rd, 2026 11:00:00 am", "2,500.00", "37.50", "Success", "NGN"],
        ["dollars", "Apr 3rd, 2026 11:30:00 am", "5.00", "", "success", "USD"],
        ["never-paid", "Apr 3rd, 2026 12:00:00 pm", "9,000.00", "", "abandoned", "NGN"],
    ]

    report = await upload(connection, rows, mapping=mapping["id"])

    assert counts(report) == {"matched": 1, "found": 2, "not_income": 1, "fees": 2}
    assert report["found"]["in_minor"] == {"NGN": 250_000, "USD": 500}
    assert ("850060", "in", 100_000, 1500) in await receipts(merchant)
    assert (await merchant.fresh("payments", payment))["status"] == "completed"


async def test_a_bank_statement_credits_only_new_money_in(merchant):
    connection, customer = await bank(merchant), await merchant.customer("AB102")
    await merchant.post("/v1/mappings", KCB | {"not_income": ["paystack"]})
    at = datetime.fromisoformat("2026-04-03T09:00+03:00")
    await (await paybill(merchant)).confirm("UD31AAA001", 300, "AB102", at=at)
    rows = [
        LEDGER,
        ["03.04.2026", "BALANCE B/FWD", "0.00", "0.00", "1,000.00", ""],
        ["03.04.2026", "Mobi 522522 MPESA UD31AAA001 254700000004 BARA /", "0.00", "300.00", "1,300.00", "FT1"],
        ["03.04.2026", "MPS 254700000005 UD31AAA002 000888#AB102 CHAU", "0.00", "200.00", "1,500.00", "FT2"],
        ["03.04.2026", "PAYSTACK KENYA", "0.00", "5,000.00", "6,500.00", "FT3"],
        ["03.04.2026", "Rent", "4,000.00", "0.00", "2,500.00", "FT4"],
        ["03.04.2026", "Reversal of a credit", "50.00", "0.00", "2,450.00", "FT5"],
        ["03.04.2026", "Cash deposit", "0.00", "70.00", "2,520.00", ""],
    ]

    report = await upload(connection, rows, mapping="KCB")

    assert counts(report) == {"matched": 1, "found": 1, "not_income": 3, "parked": 2}
    assert [(check["opening_minor"], check["unexplained_minor"]) for check in report["balances"]] == [(100_000, 0)]
    assert (await merchant.credit(customer), await review_kinds(merchant)) == (50_000, ["concern", "concern"])
    before = await stored(merchant)
    again = await upload(connection, [LEDGER, *rows[:0:-1]], mapping="KCB")
    assert (again["balances"], await stored(merchant)) == (report["balances"], before)


async def test_a_kcb_statement_gives_its_code_to_a_notice_that_had_none(world, merchant):
    connection = await bank(merchant)
    await merchant.post("/v1/mappings", KCB)
    moved = connection.simulator.land(connection.account, "UD31AAA001", 30_000)
    await world.until_idle()
    row = [world.clock.now().isoformat(), "Mobi 522522 MPESA UD31AAA001 254700000001 A /", 0, 300, 300, moved.number]

    assert counts(await upload(connection, [LEDGER, row], mapping="KCB")) == {"matched": 1}
    assert await receipts(merchant) == [("UD31AAA001", "in", 30_000, 0)]


async def test_an_export_that_cannot_be_read_safely_books_nothing(merchant):
    connection = await merchant.connect("paystack", books_from=BOOKS_FROM)
    await merchant.post("/v1/mappings", GATEWAY)
    good = ["R1", "2026-04-03 10:00", "10.00", "", "success", "NGN"]
    refused = [
        ([good, ["R1", "2026-04-04 10:00", *good[2:]]], "is also on an earlier row"),
        ([good, ["1.23457E+15", *good[1:]]], "was rounded by a spreadsheet"),
        ([good, ["R2", "03/04/2026", *good[2:]]], "could be 3 April or 4 March. Set the mapping's date_order"),
        ([good, ["R2", *good[1:5], "naira"]], "is not an ISO 4217 currency"),
        ([good, ["R2", good[1], "", *good[3:]]], "Line 3, Amount Paid: the empty cell"),
        ([["", *good[1:]]], "No payment in the file has an id"),
    ]

    for rows, cause in refused:
        assert cause in (await upload(connection, [EXPORT, *rows], mapping="Gateway", expect=422))["detail"]

    assert "mapping: is needed" in (await upload(connection, [EXPORT, good], expect=422))["detail"]
    assert await receipts(merchant) == []


async def test_the_sample_equity_statement_meets_the_sample_notice(merchant):
    notice = sample("banks/jenga_ipn_paybill.json")
    account = json.loads(notice)["bank"]["account"]
    credentials = {"preset": "equity", "account_number": account, "username": "bank", "password": "secret"}
    connection = await merchant.connect("bank", credentials=credentials, books_from=BOOKS_FROM)
    await merchant.post("/v1/mappings", EQUITY)
    assert (await connection.hook(notice, headers={"Authorization": "Basic YmFuazpzZWNyZXQ="})).status == 200

    report = await upload(connection, sample("banks/equity_statement_table.csv"), mapping="Equity")

    assert (counts(report), report["agrees"]) == ({"matched": 1, "found": 1}, True)
    assert await receipts(merchant) == [("UCE4DD0001", "in", 75_000, 0), ("UCE4DD0002", "in", 400_000, 0)]
