"""Credit becomes time."""

import asyncio
from datetime import datetime, timedelta

import pytest

from risiti import outbox
from risiti.app import working
from risiti.common.clock import iso
from risiti.features.subscriptions import durations
from tests.features.subscriptions.isp import DAY, NAIROBI, end_of


async def test_whole_periods_are_bought_and_the_rest_stays(isp):
    subscription = await isp.subscriber(days_left=5)
    end = end_of(subscription)

    for shillings, periods, left in [(600, 0, 600), (700, 1, 300), (3000, 4, 300)]:
        await isp.pay(shillings)
        assert (await isp.end(subscription), await isp.credit(subscription)) == (end + periods * 30 * DAY, left)

    assert [(each["periods"], each["due_minor"], end_of(each)) for each in await isp.told("receipt.settled")] == [
        (0, 40_000, end),
        (1, 0, end + 30 * DAY),
        (3, 0, end + 120 * DAY),
    ]
    first, second = await isp.told("subscription.extended")
    assert first["version"] < second["version"]
    assert second == await isp.fresh(subscription)


async def test_concurrent_payments_lose_no_period(world, isp, mpesa):
    subscription = await isp.subscriber(days_left=5)

    await asyncio.gather(*(mpesa.confirm(f"UAC10000{number}", 700, "AB102") for number in range(10, 31)))
    await world.until_idle()

    assert (await isp.end(subscription), await isp.credit(subscription)) == (end_of(subscription) + 420 * DAY, 700)
    told = await isp.told("receipt.settled")
    assert sorted(each["periods"] for each in told) == [0] * 7 + [1] * 14


@pytest.mark.settings(worker=False)
async def test_receipts_that_wait_together_are_each_told_what_they_bought(world, isp):
    await isp.subscriber(days_left=5)
    codes = [await isp.pay(shillings) for shillings in (600, 700, 1000)]

    async with working(world.engine) as world.worker:
        await world.until_idle()

    told = [(each["number"], each["periods"], each["due_minor"]) for each in await isp.told("receipt.settled")]
    assert told == [(codes[0], 0, 40_000), (codes[1], 1, 0), (codes[2], 1, 0)]


@pytest.mark.parametrize(("year", "february"), [(2095, 28), (2096, 29)])
async def test_months_keep_their_anchor_day_in_the_tenants_zone(isp, year, february):
    start = datetime(year, 1, 31, 1, 30, tzinfo=NAIROBI)  # Still the 30th in UTC.
    subscription = await isp.subscriber(await isp.plan(period="P1M"), paid_until=start.isoformat())

    for month, day in [(2, february), (3, 31), (4, 30)]:
        await isp.pay(1000)
        assert await isp.end(subscription) == start.replace(month=month, day=day)


@pytest.mark.parametrize(
    ("start", "duration", "end", "anchor_day"),
    [((2, 28), "PT3H", (2, 28), 31), ((2, 28), "P2D", (3, 2), 2), ((3, 2), "P1M", (4, 2), 2)],
)
def test_an_anchor_lasts_as_long_as_the_end_stands_on_it(start, duration, end, anchor_day):
    at, anchor = durations.after(datetime(2095, *start, 12, tzinfo=NAIROBI), duration, NAIROBI, 31)
    assert ((at.month, at.day), anchor) == (end, anchor_day)


async def test_a_late_renewal_with_no_login_starts_at_once(world, isp):
    subscription = await isp.subscriber(await isp.plan(period="PT3H"), days_left=-10)
    before = world.clock.now()

    await isp.pay(1000)

    assert before <= await isp.end(subscription) - timedelta(hours=3) <= world.clock.now()
    assert (await isp.fresh(subscription))["status"] == "active"


async def test_a_late_renewal_with_a_login_is_moved_by_the_wait_once(world, merchant, isp):
    await isp.confirm_cutoffs()
    subscription = await isp.subscriber(days_left=-10, login="ab102")
    assert not (await isp.access(subscription))["may_log_in"]
    code = await isp.pay(2000)
    access, end = await isp.access(subscription), await isp.end(subscription)
    assert access["may_log_in"]
    await world.advance(days=2)

    now, since = world.clock.now(), access["late_since"]
    job = {"kind": "subscription.restored", "subject_id": subscription["id"], "run_at": now, "created_at": now}
    payload = {"since": iso(since), "at": iso(since + 2 * DAY)}
    await outbox.enqueue(world.db, [outbox.NewJob(tenant_id=merchant.tenant.id, payload=payload, **job) for _ in "12"])
    await world.until_idle()

    assert await isp.end(subscription) == end + 2 * DAY
    assert len(await isp.told("subscription.extended")) == 1
    await isp.reverse(code, 2000)  # The days of waiting were not used.
    assert (await isp.end(subscription), await isp.credit(subscription)) == (end_of(subscription), 0)


async def test_credit_that_is_there_buys_when_subscribing_and_earlier_receipts_make_no_job(merchant, isp):
    await merchant.customer("AB102")
    plan = await isp.plan()
    await isp.pay(2500)
    assert await merchant.all("jobs", kind="subscription.settle") == []

    subscription = await merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": plan["id"]})

    assert (subscription["status"], await isp.credit(subscription)) == ("active", 500)
    assert await isp.told("receipt.settled") == []


async def test_credit_is_saved_for_the_subscription_that_ends_first(world, merchant, isp):
    dear = await isp.subscriber(days_left=1)
    form = {"customer": "AB102", "plan": (await isp.plan(100))["id"], "paid_until": iso(world.clock.now() + 5 * DAY)}
    cheap = await merchant.post("/v1/subscriptions", form)

    await isp.pay(600)
    assert await isp.credit(dear) == 600
    await isp.pay(550)

    assert [await isp.end(each) - end_of(each) for each in (dear, cheap)] == [30 * DAY, 30 * DAY]
    assert await isp.credit(dear) == 50


async def test_a_fortune_is_spent_in_parts_and_the_rest_renews_at_the_end_without_a_gap(world, isp):
    subscription = await isp.subscriber(await isp.plan(1, "PT1H"), days_left=1)
    await isp.pay(1002)
    assert await isp.credit(subscription) == 2

    await world.advance(hours=1024)

    assert await isp.end(subscription) == end_of(subscription) + timedelta(hours=1002)
    assert await isp.told("subscription.expired") == []


async def test_money_for_an_order_or_in_another_currency_buys_nothing(world, merchant, isp):
    subscription = await isp.subscriber(days_left=5)
    await merchant.order("INV-1", customer="AB102")
    await isp.pay(1000, "INV-1")
    await merchant.post("/v1/receipts", {"customer": "AB102", "amount_minor": 500_000, "currency": "NGN"})
    await world.until_idle()

    assert await isp.end(subscription) == end_of(subscription)
    assert [(each["subscription"], each["due_minor"]) for each in await isp.told("receipt.settled")] == [
        (None, None)
    ] * 2
