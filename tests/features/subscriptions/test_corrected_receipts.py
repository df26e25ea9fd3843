"""Paid time follows a clerk's corrections to the receipt that bought it."""

from datetime import timedelta

import pytest

from tests.features.subscriptions.isp import DAY, end_of
from tests.support.corrections import correct, enter, reverse, void

MINUTE = timedelta(minutes=1)


@pytest.mark.parametrize("by", ["clerk", "provider"])
@pytest.mark.parametrize("typed", [1500, 300])
async def test_a_week_that_was_typed_as_more_is_one_week(world, merchant, isp, typed, by):
    subscription, start = await isp.subscriber(await isp.plan(150, "P7D")), world.clock.now()
    entry = await enter(merchant, typed, customer="AB102", **({} if by == "clerk" else {"mpesa_code": "UAA1000001"}))
    await world.advance(days=1)

    await (correct(merchant, entry, 150) if by == "clerk" else isp.mpesa.confirm("UAA1000001", 150, "AB102"))
    await world.until_idle()

    after = await isp.fresh(subscription)
    assert abs(end_of(after) - start - 7 * DAY) < MINUTE
    assert (after["status"], await isp.credit(subscription), await isp.debts_in_review()) == ("active", 0, [])


async def test_an_amount_that_was_too_little_buys_its_time_once_corrected(world, merchant, isp):
    subscription = await isp.subscriber(await isp.plan(150, "P7D"))

    await correct(merchant, await enter(merchant, 15, customer="AB102"), 150)
    await world.until_idle()

    assert ((await isp.fresh(subscription))["status"], await isp.credit(subscription)) == ("active", 0)


@pytest.mark.parametrize(("paid", "reversed_"), [(1000, 1000), (1000, 200), (2000, 2000), (1300, 200), (1300, 500)])
async def test_voiding_a_reversal_gives_back_the_time_that_it_took(world, merchant, isp, paid, reversed_):
    subscription = await isp.subscriber()
    entry = await enter(merchant, paid, customer="AB102")
    await world.advance(days=12, hours=1)
    end = await isp.end(subscription)

    for _ in range(2):
        reversal = await reverse(merchant, entry, reversed_)
        await world.advance(minutes=5)
        await void(merchant, reversal)
        await world.until_idle()

    after = await isp.fresh(subscription)
    assert abs(end_of(after) - end) < 2 * 60 * MINUTE
    assert (after["status"], await isp.credit(subscription), await isp.debts_in_review()) == ("active", paid % 1000, [])
