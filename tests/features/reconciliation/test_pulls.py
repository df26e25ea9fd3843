"""The rules of pulling, on M-Pesa: 48 hours of memory, and an empty answer that proves nothing."""

import json
from datetime import datetime, timedelta

import pytest

from risiti.common.clock import iso
from risiti.features.reconciliation.report import ROWS_SHOWN
from risiti.rails.mpesa import Mpesa


async def pull(connection, **window):
    form = {name: iso(moment) for name, moment in window.items()}
    return await connection.merchant.post(f"/v1/connections/{connection.id}/reconcile", form or None)


async def unheard(connection, shillings=100):
    """A payment whose callback is lost."""
    connection.simulator.plan.drop = 1
    return await connection.simulator.deposit(connection.account, shillings * 100, "AB102")


async def asked(merchant):
    return [review["kind"] for review in await merchant.open_reviews()]


@pytest.fixture
async def customer(merchant):
    return await merchant.customer("AB102")


@pytest.fixture
def complete_listing(monkeypatch):
    monkeypatch.setattr(Mpesa, "lists_everything", True)


async def test_a_report_is_stored_listed_and_printed(world, merchant, mpesa, customer):
    await unheard(mpesa, 250)

    status, printed, _ = await world.command("reconcile", mpesa.id)
    again = await pull(mpesa)

    first, second = await merchant.all("reports", connection=mpesa.id, source="pull", agrees="true")
    assert (status, "KES 250.00 in" in printed) == (0, True)
    assert (first["found"]["in_minor"], await merchant.credit(customer)) == ({"KES": 25_000}, 25_000)
    assert again == second == await merchant.fresh("reports", again)


async def test_the_command_prints_json(world, mpesa, customer):
    moved = await unheard(mpesa)
    _, printed, _ = await world.command("reconcile", mpesa.id, "--json")
    assert json.loads(printed)["found"]["first"][0]["number"] == moved.number


async def test_money_from_before_the_books_is_credited_only_when_since_asks(world, merchant, mpesa, customer):
    (await unheard(mpesa)).at -= timedelta(hours=1)

    await world.advance(hours=1, minutes=1)
    report = await pull(mpesa)
    assert (report["earlier"]["in_minor"], await merchant.credit(customer)) == ({"KES": 10_000}, 0)

    await pull(mpesa, since=world.clock.now() - timedelta(hours=3))
    assert await merchant.credit(customer) == 10_000


async def test_a_paybill_can_be_watched_before_switching_over(world, merchant, customer):
    connection = await merchant.connect(books_from=iso(world.clock.now() + timedelta(hours=2)))
    watched = await unheard(connection, 100)
    await world.advance(hours=1, minutes=1)
    (report,) = await merchant.all("reports")
    assert [each["number"] for each in report["earlier"]["first"]] == [watched.number]

    await world.advance(hours=1, minutes=1)
    await unheard(connection, 7)
    await world.advance(hours=1, minutes=1)

    assert (await merchant.credit(customer), await asked(merchant)) == (700, [])


async def test_a_row_that_appears_late_is_caught_by_the_overlap(world, merchant, mpesa, customer):
    await world.advance(hours=1, minutes=1)
    (await unheard(mpesa)).at -= timedelta(minutes=30)
    await world.advance(hours=1, minutes=1)
    assert await merchant.credit(customer) == 10_000


async def test_after_downtime_pulls_catch_up_in_steps(world, merchant, mpesa, customer):
    for hours in (1, 15, 29, 39):
        (await unheard(mpesa)).at += timedelta(hours=hours)

    await world.advance(hours=40)

    reports = await merchant.all("reports")
    spans = [[datetime.fromisoformat(report[edge]) for edge in ("since", "until")] for report in reports]
    assert [report["found"]["count"] for report in reports] == [1, 1, 1, 1]
    assert all(until - since < timedelta(hours=24) for since, until in spans)
    assert (await merchant.credit(customer), await asked(merchant)) == (40_000, [])


async def test_a_gap_that_the_provider_has_forgotten_raises_one_alert(world, merchant, mpesa, customer):
    await unheard(mpesa, 100)
    (await unheard(mpesa, 7)).at += timedelta(hours=50)

    await world.advance(hours=60)
    await world.advance(hours=1, minutes=1)
    report = await pull(mpesa, since=world.clock.now() - timedelta(days=5))

    (review,) = await merchant.open_reviews()
    assert (review["kind"], "only the last 48 hours" in review["summary"]) == ("reconciliation_gap", True)
    assert "only the last 48 hours" in report["notes"][0]
    assert (await merchant.event_types()).count("review.opened") == 1
    assert await merchant.credit(customer) == 700


async def test_the_timer_outlives_a_long_outage_and_says_so_once(world, merchant, mpesa, customer):
    await unheard(mpesa)
    mpesa.simulator.plan.request = "outage"
    for _ in range(24):
        await world.advance(hours=1, minutes=1)
    assert await asked(merchant) == ["reconciliation_gap"]
    assert (await merchant.request("POST", f"/v1/connections/{mpesa.id}/reconcile")).status == 502

    mpesa.simulator.plan.request = "answer"
    for _ in range(2):
        await world.advance(hours=1, minutes=1)

    assert (await merchant.credit(customer), await asked(merchant)) == (10_000, [])


async def test_a_disabled_connection_is_caught_up_when_it_is_enabled(world, merchant, mpesa, customer):
    await merchant.patch(f"/v1/connections/{mpesa.id}", {"enabled": False})
    await unheard(mpesa)
    await world.advance(hours=20)
    assert await merchant.all("reports") == []

    await merchant.patch(f"/v1/connections/{mpesa.id}", {"enabled": True})
    await world.advance(hours=1, minutes=1)
    assert await merchant.credit(customer) == 10_000


async def test_empty_answers_raise_one_alert_and_their_time_is_pulled_again(world, merchant, mpesa, customer):
    for _ in range(3):
        await mpesa.simulator.deposit(mpesa.account, 10_000, "AB102")
    await world.until_idle()
    await unheard(mpesa, 7)
    withheld, mpesa.simulator.money = mpesa.simulator.money, []

    for _ in range(5):
        await world.advance(hours=2)
    (review,) = await merchant.open_reviews()
    assert "leaves out 3 of the receipts" in review["summary"]

    mpesa.simulator.money = withheld
    await unheard(mpesa, 1)
    await world.advance(hours=1, minutes=1)
    assert (await merchant.credit(customer), await asked(merchant)) == (30_800, [])


async def test_a_receipt_that_is_never_listed_does_not_hold_pulls_back(world, merchant, mpesa, customer):
    await mpesa.confirm("UAA1000001", 5, "AB102")
    await world.advance(hours=30)
    await unheard(mpesa, 1)
    await world.advance(hours=1, minutes=1)
    pulled = len(await merchant.all("reports"))

    await world.advance(hours=1, minutes=1)

    assert (await merchant.credit(customer), len(await merchant.all("reports"))) == (600, pulled + 1)


@pytest.mark.settings(worker=False)
class TestInOurBooksButNotInTheirs:
    async def test_it_is_asked_about_once_and_closed_when_found(
        self, world, merchant, mpesa, customer, complete_listing
    ):
        late = await unheard(mpesa, 5)
        await mpesa.confirm(late.number, 5, "AB102")
        mpesa.simulator.money.remove(late)
        await unheard(mpesa)
        assert (await pull(mpesa))["missing"]["count"] == 0  # Too fresh to judge.
        await world.advance(hours=3)

        reports = [await pull(mpesa), await pull(mpesa)]

        assert [(each["missing"]["in_minor"], each["agrees"]) for each in reports] == [({"KES": 500}, False)] * 2
        (review,) = await merchant.open_reviews()
        assert (review["kind"], review["receipt"]) == (
            "missing_at_provider",
            reports[0]["missing"]["first"][0]["receipt"],
        )
        mpesa.simulator.money.append(late)
        assert (await pull(mpesa))["agrees"]
        assert (await merchant.fresh("reviews", review))["resolution"] == "found"

    async def test_a_dismissed_one_stays_dismissed(self, world, merchant, mpesa, customer, complete_listing):
        await mpesa.confirm("UAA1000001", 5, "AB102")
        await unheard(mpesa)
        await world.advance(hours=3)
        await pull(mpesa)
        (review,) = await merchant.open_reviews()

        await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "dismiss"})
        await pull(mpesa)

        assert await asked(merchant) == []

    async def test_a_great_many_are_one_review(self, world, merchant, mpesa, customer, complete_listing):
        for number in range(ROWS_SHOWN + 1):
            await mpesa.confirm(f"UAA10000{number:02}", 5, "AB102")
        await unheard(mpesa)
        await world.advance(hours=3)

        report = await pull(mpesa)

        assert (report["missing"]["count"], await asked(merchant)) == (ROWS_SHOWN + 1, ["missing_at_provider"])

    async def test_the_edges_and_other_connections_are_not_judged(
        self, world, merchant, mpesa, customer, complete_listing
    ):
        start = world.clock.now()
        await (await merchant.connect()).confirm("UAA2000000", 5, "AB102", at=start + timedelta(minutes=30))
        for minutes in (1, 30, 59):
            await mpesa.confirm(f"UAA10000{minutes:02}", 5, "AB102", at=start + timedelta(minutes=minutes))
        (await unheard(mpesa)).at += timedelta(minutes=20)
        await world.advance(hours=5)

        report = await pull(mpesa, since=start, until=start + timedelta(hours=1))

        assert [each["number"] for each in report["missing"]["first"]] == ["UAA1000030"]

    async def test_a_partial_listing_proves_nothing(self, world, merchant, mpesa, customer, monkeypatch):
        monkeypatch.setattr(Mpesa, "lists_everything", False)
        await mpesa.confirm("UAA1000001", 5, "AB102")
        await unheard(mpesa)
        await world.advance(hours=3)
        assert ((await pull(mpesa))["missing"]["count"], await asked(merchant)) == (0, [])

    async def test_one_without_a_code_waits_for_its_lookalike(self, world, merchant, mpesa, customer, complete_listing):
        mpesa.simulator.plan.drop = 1
        payment = await mpesa.pay(customer="AB102")
        mpesa.simulator.approve(mpesa.charges[0])
        await merchant.post(f"/v1/payments/{payment['id']}/refresh")
        mpesa.money[0].reference, mpesa.money[0].payer = "", "2547 ***** 001"  # As at a till.
        await world.advance(hours=3)

        report = await pull(mpesa)

        assert (report["parked"]["count"], report["missing"]["count"], await asked(merchant)) == (1, 0, ["lookalike"])


async def test_another_amount_is_one_review(merchant, mpesa, customer):
    moved = await unheard(mpesa, 100)
    await mpesa.confirm(moved.number, 90, "AB102")

    reports = [await pull(mpesa), await pull(mpesa)]

    assert [(each["differs"]["count"], each["agrees"]) for each in reports] == [(1, False)] * 2
    assert (await asked(merchant), await merchant.credit(customer)) == (["amount_differs"], 9000)


async def test_a_window_that_cannot_be_pulled_is_refused(world, merchant, mpesa):
    def ago(days):
        return iso(world.clock.now() - timedelta(days=days))

    for window in ({"since": ago(-1)}, {"since": ago(1), "until": ago(2)}, {"since": ago(400)}, {"until": ago(3)}):
        assert (await merchant.request("POST", f"/v1/connections/{mpesa.id}/reconcile", window)).status == 422, window
    tuma = await merchant.connect("tuma")
    assert (await merchant.request("POST", f"/v1/connections/{tuma.id}/reconcile")).status == 409
