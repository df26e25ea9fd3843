"""Slips that are corrected after other things have happened, and credit that two lines compete for."""

from datetime import timedelta

import pytest

from risiti.common.clock import iso
from tests.features.subscriptions.isp import DAY, end_of

MINUTE = timedelta(minutes=1)


async def enter_cash(isp, shillings):
    form = {"customer": "AB102", "amount_minor": shillings * 100, "currency": "KES"}
    receipt = await isp.merchant.post("/v1/receipts", form)
    await isp.world.until_idle()
    return receipt


async def put_right(isp, receipt, action, **form):
    await isp.merchant.post(f"/v1/receipts/{receipt['id']}/{action}", form | {"reason": "A slip"})
    await isp.world.until_idle()


async def has_left(isp, subscription, days):
    return abs(await isp.end(subscription) - isp.world.clock.now() - days * DAY) < MINUTE


async def test_a_period_starts_when_the_customers_own_money_was_enough_though_the_credit_covers_the_slip(world, isp):
    subscription = await isp.subscriber()
    receipt = await enter_cash(isp, 1000)
    await world.advance(days=7)
    await isp.pay(500)

    await put_right(isp, receipt, "correct", amount_minor=50_000)

    assert await has_left(isp, subscription, 30)
    assert await isp.credit(subscription) == 0


async def test_a_change_of_plan_meanwhile_leaves_the_part_of_a_period_that_the_right_money_buys(world, isp):
    subscription = await isp.subscriber()
    receipt = await enter_cash(isp, 10_000)
    await isp.change(subscription, plan=(await isp.plan(3000))["id"])
    await world.advance(days=2)

    await put_right(isp, receipt, "correct", amount_minor=100_000)

    assert await has_left(isp, subscription, 8)
    assert await isp.credit(subscription) == 0


async def test_a_month_that_was_paid_in_full_outlives_a_slip_from_before_a_change_of_plan(world, isp):
    subscription = await isp.subscriber(await isp.plan(300))
    receipt = await enter_cash(isp, 300)
    await isp.change(subscription, plan=(await isp.plan(3000))["id"])
    await world.advance(days=5)
    await isp.pay(3000)

    await put_right(isp, receipt, "void")

    assert await has_left(isp, subscription, 30)
    assert await isp.credit(subscription) == 0


async def test_time_that_was_given_meanwhile_starts_when_it_was_given(world, merchant, isp):
    subscription = await isp.subscriber()
    receipt = await enter_cash(isp, 1000)
    await world.advance(days=10)
    await merchant.post(f"/v1/subscriptions/{subscription['id']}/extend", {"period": "P5D", "reason": "An outage"})

    await put_right(isp, receipt, "void")

    assert await has_left(isp, subscription, 5)


async def test_a_part_reversed_meanwhile_shrinks_the_customers_own_period(isp):
    subscription = await isp.subscriber()
    code, receipt = await isp.pay(1000), await enter_cash(isp, 1000)
    await isp.reverse(code, 200)

    await put_right(isp, receipt, "void")

    assert await has_left(isp, subscription, 24)
    assert await isp.credit(subscription) == 0


async def test_a_corrected_receipt_that_goes_back_later_leaves_its_used_time_owed(world, isp):
    subscription = await isp.subscriber()
    receipt = await enter_cash(isp, 10_000)
    await put_right(isp, receipt, "correct", amount_minor=100_000)
    await world.advance(days=12)

    await put_right(isp, receipt, "reverse")

    assert await isp.credit(subscription) == -400


async def test_a_mistyped_sum_goes_to_the_line_that_the_right_one_was_for(merchant, isp):
    live = await isp.subscriber(await isp.plan(700), days_left=20)
    lapsed = await merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": (await isp.plan(1000))["id"]})
    receipt = await enter_cash(isp, 10_000)

    await put_right(isp, receipt, "correct", amount_minor=100_000)

    assert await has_left(isp, lapsed, 30)
    assert (await isp.end(live), await isp.credit(live)) == (end_of(live), 0)


async def test_taking_back_a_year_returns_no_value_for_bought_time_that_would_have_been_used(world, merchant, isp):
    subscription, path = await isp.subscriber(), "/v1/subscriptions/{id}/"
    await merchant.post(path.format(**subscription) + "extend", {"period": "P1Y", "reason": "A day"})
    right = world.clock.now() + 31 * DAY
    await isp.pay(1000)
    await world.advance(days=10)

    await merchant.post(path.format(**subscription) + "set-end", {"until": iso(right), "reason": "Was a day"})

    assert (await isp.end(subscription), await isp.credit(subscription)) == (right, 0)


@pytest.mark.parametrize("days_late", [0, 3])
async def test_the_sum_due_on_a_lapsed_line_still_renews_it_while_another_line_is_live(world, merchant, isp, days_late):
    dear = await isp.subscriber(await isp.plan(1500), days_left=1)
    form = {"customer": "AB102", "plan": (await isp.plan(700))["id"], "paid_until": iso(world.clock.now() + 90 * DAY)}
    cheap = await merchant.post("/v1/subscriptions", form)
    await isp.pay(900)
    await world.advance(days=1, seconds=1)
    await world.advance(days=days_late)

    await isp.pay((await isp.told("subscription.expired"))[-1]["due_minor"] // 100)

    assert await has_left(isp, dear, 30)
    assert (await isp.end(cheap), await isp.credit(dear)) == (end_of(cheap), 0)


async def test_credit_that_was_kept_for_a_line_that_runs_out_goes_to_one_that_it_covers(world, merchant, isp):
    await isp.subscriber(await isp.plan(3500), days_left=1)
    cheap = await merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": (await isp.plan(1500))["id"]})
    await isp.pay(2000)

    await world.advance(days=1, seconds=1)

    assert ((await isp.fresh(cheap))["status"], await isp.credit(cheap)) == ("active", 500)
