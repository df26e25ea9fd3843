"""Time goes back with its money."""

import asyncio

import pytest

from risiti.app import working
from tests.features.subscriptions.isp import DAY, end_of
from tests.support.money_out import paid_in, wait_out


@pytest.mark.parametrize("days_left", [5, -5, None])
async def test_a_reversal_takes_back_its_time_and_closes_the_review(merchant, isp, days_left):
    subscription = await isp.subscriber(days_left=days_left)
    await isp.pay(300)
    code = await isp.pay(1700)

    await isp.reverse(code, 1700)

    after = await isp.fresh(subscription)
    assert (after["paid_until"], after["status"]) == (subscription["paid_until"], subscription["status"])
    assert await isp.credit(subscription) == 300
    (review,) = await merchant.all("reviews")
    assert (review["kind"], review["resolution"]) == ("negative_balance", "made whole")
    assert len(await isp.told("subscription.shortened")) == 1


@pytest.mark.parametrize(
    ("paid", "returned", "days"),
    [
        ((1500, 1500), (500, 1500), 20),
        ((1500, 1500), (1500, 500), 20),
        ((3000, 1500), (500, 1500), 50),
        ((2000, 1000), (1500, 1000), 10),
        ((1000, 2000), (1000, 1500), 10),
    ],
)
async def test_what_is_left_of_a_payment_stays_time_in_whichever_order_money_goes_back(isp, paid, returned, days):
    plan = await isp.plan(1500)
    for account, order in (("AB102", (0, 1)), ("AB103", (1, 0))):
        subscription = await isp.subscriber(plan, account, days_left=5)
        codes = [await isp.pay(shillings, account) for shillings in paid]
        for index in order:
            await isp.reverse(codes[index], returned[index])

        assert (await isp.end(subscription) - end_of(subscription), await isp.credit(subscription)) == (days * DAY, 0)


async def test_time_that_a_change_of_plan_bought_shrinks_in_proportion(isp):
    subscription = await isp.subscriber(await isp.plan(1500))
    codes = [await isp.pay(1500) for _ in range(2)]
    changed = await isp.change(subscription, plan=(await isp.plan(3000, name="Fast"))["id"])

    await isp.reverse(codes[1], 1500)

    assert (end_of(changed) - await isp.end(subscription), await isp.credit(subscription)) == (15 * DAY, 0)


async def test_a_reversal_restores_the_anchor_day(isp):
    subscription = await isp.subscriber(await isp.plan(period="P1M"), paid_until="2095-01-31T12:00:00Z")
    await isp.pay(1000)
    await isp.reverse(await isp.pay(1000), 1000)
    assert (await isp.fresh(subscription))["paid_until"] == "2095-02-28T12:00:00Z"

    await isp.pay(1000)

    assert (await isp.fresh(subscription))["paid_until"] == "2095-03-31T12:00:00Z"


@pytest.mark.parametrize(("days_used", "owed"), [(12, 400), (31, 1000)])
async def test_time_that_was_used_stays_owed_until_it_is_paid(world, merchant, isp, days_used, owed):
    subscription = await isp.subscriber()
    code = await isp.pay(1000)
    await world.advance(days=days_used)

    await isp.reverse(code, 1000)

    assert ((await isp.fresh(subscription))["status"], await isp.credit(subscription)) == ("expired", -owed)
    (review,) = await merchant.all("reviews", kind="negative_balance")
    assert (review["status"], review["amount_minor"]) == ("open", owed * 100)
    await isp.pay(1000)
    assert (await isp.told("receipt.settled"))[-1]["due_minor"] == owed * 100
    assert (await merchant.fresh("reviews", review))["status"] == "resolved"


async def test_time_that_a_person_gave_outlives_a_reversal(merchant, isp):
    subscription = await isp.subscriber(days_left=5)
    code = await isp.pay(1000)
    await merchant.post(f"/v1/subscriptions/{subscription['id']}/extend", {"period": "P2D", "reason": "An outage"})

    await isp.reverse(code, 1000)

    assert await isp.end(subscription) == end_of(subscription) + 2 * DAY


async def test_a_reassignment_moves_the_time_and_each_customer_is_told_once(world, merchant, isp):
    first, second = [await isp.subscriber(account=account, days_left=5) for account in ("AB102", "AB103")]
    (receipt,) = await merchant.all("receipts", number=await isp.pay(1000))

    for account, gains in [("AB103", [0, 30]), ("AB102", [30, 0])]:
        await merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": account})
        await world.until_idle()
        assert [(await isp.end(each) - end_of(each)).days for each in (first, second)] == gains

    assert [each["customer"] for each in await isp.told("receipt.settled")] == [first["customer"], second["customer"]]
    assert await merchant.open_reviews() == []


@pytest.mark.parametrize(("ending", "days"), [("paid", 0), ("failed", 30)])
async def test_a_refund_takes_time_back_only_once_it_is_paid(world, merchant, isp, paystack, ending, days):
    subscription = await isp.subscriber(await isp.plan(currency="NGN"), days_left=5)
    receipt = await paid_in(paystack, customer="AB102")
    await world.until_idle()
    paystack.simulator.plan.payout = "waits"
    await merchant.post("/v1/refunds", {"receipt": receipt["id"]})
    await world.until_idle()
    assert await isp.end(subscription) == end_of(subscription) + 30 * DAY

    paystack.simulator.end_payout(paystack.simulator.payouts[0], ending)
    await wait_out(world, rounds=1)

    assert await isp.end(subscription) == end_of(subscription) + days * DAY
    assert (await isp.credit(subscription, "NGN"), await merchant.open_reviews()) == (0, [])


async def test_credit_that_a_refund_holds_buys_only_when_the_refund_fails(world, merchant, isp, paystack):
    subscription = await isp.subscriber(await isp.plan(currency="NGN"), days_left=5)
    receipt = await paid_in(paystack, 60_000, customer="AB102")
    paystack.simulator.plan.payout = "waits"
    await merchant.post("/v1/refunds", {"receipt": receipt["id"]})
    await paid_in(paystack, 60_000, customer="AB102")
    await world.until_idle()
    assert await isp.end(subscription) == end_of(subscription)

    paystack.simulator.end_payout(paystack.simulator.payouts[0], "failed")
    await wait_out(world, rounds=1)

    assert await isp.end(subscription) == end_of(subscription) + 30 * DAY
    assert await isp.credit(subscription, "NGN") == 200


@pytest.mark.settings(worker=False)
async def test_money_that_goes_back_before_its_job_runs_buys_nothing(world, isp):
    subscription = await isp.subscriber(days_left=5)
    await isp.reverse(await isp.pay(1000), 1000)

    async with working(world.engine) as world.worker:
        await world.until_idle()

    assert await isp.end(subscription) == end_of(subscription)
    assert await isp.told("receipt.settled") == await isp.told("subscription.extended") == []


async def test_payments_and_reversals_at_once_leave_the_time_that_was_paid_for(merchant, isp):
    subscription = await isp.subscriber(days_left=5)
    codes = [await isp.pay(700) for _ in range(6)]

    await asyncio.gather(*(isp.reverse(code, 700) for code in codes), *(isp.pay(900) for _ in range(4)))

    assert (await isp.end(subscription), await isp.credit(subscription)) == (end_of(subscription) + 90 * DAY, 600)
    assert await merchant.open_reviews() == []
