import asyncio

import pytest

from risiti.app import verify
from risiti.common.money import Money
from risiti.features.operations import pruning
from risiti.features.reports import names
from risiti.features.reports.invariants import INVARIANTS
from tests.support import banks, own_money
from tests.support.console import signed_in
from tests.support.money_out import paid_in, payout_form
from tests.support.reports import YEAR, Business, figures, month, sheet


@pytest.fixture
async def business(merchant):
    business = await Business.open(merchant)
    business.customer = await merchant.customer("AB102", name="Amina")
    return business


async def credit_added(merchant, number):
    return sum(
        added
        for (added,) in figures(await sheet(merchant, "customer-balances", **month(number)), "name", "added").values()
    )


async def test_money_counts_when_it_moved_until_that_month_is_closed(world, merchant, business):
    last_minute = business.at(1, 31, 23, 59)
    await business.go_to(business.at(2, 2))
    stray = await business.book(70_000, "NOBODY", last_minute)
    paid = await business.book(100_000, "AB102", last_minute, number=None)
    await business.book(5000, "AB102", business.at(2, 1, 0))

    refused = await merchant.request("POST", f"/v1/months/{YEAR}-01/close")
    assert (refused.status, "1 review is open." in refused.json["detail"]) == (409, True)
    await merchant.post(f"/v1/receipts/{stray['id']}/assign", {"customer": "AB102"})
    closed = await business.close(1)
    january = await business.files(1, "AB102")

    assert (closed["status"], closed["blockers"], await credit_added(merchant, 1)) == ("closed", [], 1700)
    await business.book(30_000, "AB102", last_minute)
    await business.reverse(stray, 20_000, last_minute)
    await world.db.execute("UPDATE receipts SET number = 'LEARNED' WHERE id = $1", paid["id"])
    await merchant.patch(f"/v1/customers/{business.customer['id']}", {"name": "Amina Ali"})
    await merchant.patch(f"/v1/connections/{business.connection.id}", {"name": "The old till"})
    await world.db.execute("UPDATE tenants SET time_zone = 'Pacific/Auckland'")
    assert await business.files(1, "AB102") == january
    february = await sheet(merchant, "customer-balances", **month(2))
    assert figures(february, "name", "opening", "added", "taken", "balance") == {"Amina Ali": (1700, 350, 200, 1850)}

    assert await business.close(1) == closed
    (line,) = [each for each in await merchant.all("audit") if each["after"] == "month_closed"]
    assert (line["actor"], line["note"]) == (closed["closed_by"], f"{YEAR}-01.")


async def test_the_overview_and_the_report_give_a_month_one_total(merchant, business):
    await business.go_to(business.at(2, 2))
    cash = {"amount_minor": 150_000, "currency": "KES", "customer": "AB102"}
    first = await merchant.post("/v1/receipts", cash | {"occurred_at": business.at(1, 10).isoformat()})
    await business.close(1)
    owner = await signed_in(merchant)

    async def check(*totals):
        for number, name, total in zip((1, 2), ("January", "February"), totals, strict=True):
            page = await owner.get(f"/console?month={YEAR}-{number:02}")
            (row,) = await sheet(merchant, "providers", **month(number))
            assert row["collected"] == f"{total}.00"
            assert f"Collected in {name} {YEAR} {Money(total * 100, 'KES')}" in page.text.replace("\N{MINUS SIGN}", "-")

    await merchant.post(f"/v1/receipts/{first['id']}/correct", {"amount_minor": 100_000, "reason": "Miscounted"})
    await check(1500, -500)
    await merchant.post("/v1/receipts", cash | {"occurred_at": business.at(1, 20).isoformat()})
    await merchant.post(f"/v1/receipts/{first['id']}/correct", {"amount_minor": 300_000, "reason": "Miscounted"})
    await check(1500, 3000)


async def test_a_commit_that_races_the_close_waits_for_nothing_and_counts_in_the_open_month(
    world, merchant, business, monkeypatch
):
    await business.go_to(business.at(2, 2))
    await business.book(100, "AB102", business.at(1, 31))
    keep = names.keep

    async def book_meanwhile(*args):
        await asyncio.wait_for(world.engine.books.record([business.notice(2000, "AB102", business.at(1, 31))]), 20)
        await keep(*args)

    monkeypatch.setattr(names, "keep", book_meanwhile)
    async with world.db.transaction() as tx:  # It is written before the close, and commits after it.
        await world.engine.books.record_in(tx, [business.notice(30_000, "AB102", business.at(1, 30))])
        await business.close(1)
        january = await business.files(1)

    assert await business.files(1) == january
    assert (await credit_added(merchant, 1), await credit_added(merchant, 2)) == (1, 320)
    late = {(row["date"], row["late_for"]) for row in await sheet(merchant, "ledger", **month(2))}
    assert late == {(f"{YEAR}-02-01", f"{YEAR}-01-30"), (f"{YEAR}-02-01", f"{YEAR}-01-31")}


async def test_time_is_earned_by_the_day_and_a_later_change_of_plan_leaves_a_closed_month_alone(merchant, business):
    slow, fast = await business.plan("Slow", 300_000), await business.plan("Fast", 600_000)
    line = await merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": slow["id"]})
    await merchant.order("INV1", 50_000)

    async def sales(number):
        rows = await sheet(merchant, "sales", **month(number))
        return figures(rows, "name", "in_advance_before", "sold", "earned", "in_advance")

    await business.go_to(business.at(1, 22))
    await business.book(300_000, "AB102")
    await business.book(50_000, "INV1")
    assert (await sales(1))["Slow"] == (0, 3000, 100, 2900)
    await business.go_to(business.at(2, 11, 13))
    await business.close(1)
    await merchant.patch(f"/v1/subscriptions/{line['id']}", {"plan": fast["id"]})
    await merchant.patch(f"/v1/plans/{slow['id']}", {"name": "Old", "amount_minor": 1})
    await business.go_to(business.at(3, 1))

    assert await sales(1) == {"Slow": (0, 3000, 1000, 2000), "Paid toward orders": (0, 500, 500, 0)}
    assert await sales(2) == {"Old": (2000, -1000, 1000, 0), "Fast": (0, 1000, 1000, 0)}


@pytest.mark.settings(worker=False)
async def test_a_month_says_what_blocks_it_and_closes_in_spite_of_that_only_with_a_reason(world, merchant, business):
    await business.go_to(business.at(1, 29))
    paystack = await merchant.connect("paystack", name="Cards")
    await world.db.execute("UPDATE connections SET created_at = $1", business.at(1, 20))
    payout = await merchant.post("/v1/payouts", payout_form(paystack))
    await world.db.execute("UPDATE payouts SET status = 'processing', outcome_unknown = true")
    world.books_must_verify = False
    await business.book(100, "NOBODY")
    early = await merchant.request("POST", f"/v1/months/{YEAR}-01/close", {"reason": "Keen"})
    assert (early.status, early.json["detail"]) == (409, f"January {YEAR} has not ended yet.")
    await business.go_to(business.at(2, 2))
    await business.book(200, "NOBODY")  # This one is February's.
    for since, until in [((1, 20), (1, 23)), ((1, 23), (1, 25)), ((1, 26, 0), (1, 30, 0))]:
        window = {"since": business.at(*since).isoformat(), "until": business.at(*until).isoformat()}
        await merchant.post(f"/v1/connections/{paystack.id}/reconcile", window)

    found = await merchant.get(f"/v1/months/{YEAR}-01")

    assert [(each["kind"], each["count"], each["summary"]) for each in found["blockers"]] == [
        ("reviews", 1, "1 review is open."),
        ("payouts", 1, "1 payout has no known outcome."),
        ("reconciliation", 3, "Cards is not reconciled for 25 Jan, 30 Jan to 31 Jan."),
    ]
    assert (found["status"], found["blockers"][1]["subjects"]) == ("open", [payout["id"]])
    assert (await merchant.request("POST", f"/v1/months/{YEAR}-01/close", {})).status == 409
    closed = await business.close(1, reason="The auditor is waiting")
    assert (closed["blockers"], closed["reason"]) == (found["blockers"], "The auditor is waiting")
    assert (await merchant.get(f"/v1/months/{YEAR - 1}-12"))["status"] == "closed"
    assert (await (await world.merchant()).get(f"/v1/months/{YEAR}-01"))["status"] == "open"
    for month_name in (f"{YEAR}-03", f"{YEAR}-13", f"{YEAR}-1", "0001-01", "2026-W01"):
        assert (await merchant.request("GET", f"/v1/months/{month_name}")).status == 404


async def test_the_hourly_job_dates_entries_and_each_invariant_catches_its_own_damage(world, merchant, business):
    await merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": (await business.plan("Slow", 3000))["id"]})
    await business.book(3000, "AB102")
    await pruning.set_timer(world.db, world.clock.now())
    await world.advance(minutes=61)
    assert await world.db.fetchval("SELECT count(*) FROM entry_days") == 2

    damages = [
        "INSERT INTO undated_entries SELECT tenant_id, id FROM entries",
        "DELETE FROM account_days WHERE account LIKE 'customer:%'",
        "UPDATE account_days SET debited_minor = 7",
        "DELETE FROM account_days WHERE account LIKE 'plan:%' AND credit_minor = 0",
    ]
    assert not any(each.broken for each in await verify(world.db))
    for query, damage in zip(INVARIANTS.values(), damages, strict=True):
        async with world.db.transaction() as tx:
            await tx.execute(f"SAVEPOINT whole; {damage}")
            assert await tx.fetch(query), damage
            await tx.execute("ROLLBACK TO whole")


async def test_a_settlement_counts_when_it_left_blocks_its_month_until_it_arrives_and_is_never_collected(
    merchant, business
):
    await business.go_to(business.at(2, 2))
    till, bank = business.connection, await banks.connect(merchant, "coop")
    await business.book(80_000, "AB102", business.at(1, 30))
    await own_money.tell(
        till, own_money.settlement(till, "S1001", 50_000, occurred_at=business.at(1, 31), fee_minor=500)
    )

    async def blocked_by():
        return [each["kind"] for each in (await merchant.get(f"/v1/months/{YEAR}-01"))["blockers"]]

    assert "settlements" in await blocked_by()
    await own_money.credit(bank, "CB1", 500, "EFT S1001")
    await own_money.credit(bank, "CB2", 200, "EFT S1002")  # This one waits as unmatched money until it is reported.
    await own_money.tell(till, own_money.settlement(till, "S1002", 20_000))
    assert "settlements" not in await blocked_by()

    columns = "connection", "opening", "collected", "fees", "settled", "closing"
    assert figures(await sheet(merchant, "providers", **month(1)), *columns) == {till.id: (0, 800, 5, 500, 295)}
    assert figures(await sheet(merchant, "providers", **month(2)), *columns) == {
        till.id: (295, 0, 0, 200, 95),
        bank.id: (0, 0, 0, -700, 700),
    }
    steps = [
        (row["date"][5:], row["number"], row["step"], row["in_transit"]) for row in await sheet(merchant, "settlements")
    ]
    assert [each for each in steps if each[2] != "settlement fee"] == [
        ("01-31", "S1001", "settlement", "500.00"),
        ("02-02", "S1001", "bank match", "0.00"),
        ("02-02", "S1002", "settlement", "200.00"),
        ("02-02", "S1002", "bank match", "0.00"),
    ]
    assert [row["number"] for row in await sheet(merchant, "receipts")] == ["T1"]


async def test_a_refund_belongs_to_the_month_in_which_it_was_made_and_not_to_its_payments(merchant, business):
    await business.go_to(business.at(1, 31, 23, 58))
    receipt = await paid_in(await merchant.connect("paystack"), 500_000, customer="AB102")
    await business.go_to(business.at(2, 1, 0, 2))
    refund = await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 200_000})
    await merchant.becomes("refunds", refund, "completed")

    for number, collected, refunded, balance in ((1, 5000, 0, 5000), (2, 0, 2000, 3000)):
        accounts = figures(await sheet(merchant, "trial-balance", **month(number)), "account", "closing")
        assert (accounts["customer"], accounts.get("reserved", (0,))) == ((-balance,), (0,))
        by_provider = figures(await sheet(merchant, "providers", **month(number)), "provider", "collected", "refunds")
        assert by_provider == {"Paystack": (collected, refunded)}
