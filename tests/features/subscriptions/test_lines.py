"""Whom a customer's money is for, when they have several subscriptions or an open order."""

import pytest

from risiti.common.clock import iso
from tests.features.subscriptions.isp import DAY, end_of


async def another_line(isp, shillings, days_left):
    end = iso(isp.world.clock.now() + days_left * DAY)
    form = {"customer": "AB102", "plan": (await isp.plan(shillings))["id"], "paid_until": end}
    return await isp.merchant.post("/v1/subscriptions", form)


async def months_gained(isp, *lines):
    now = isp.world.clock.now()
    return [round((max(await isp.end(each), now) - max(end_of(each), now)) / (30 * DAY)) for each in lines]


@pytest.mark.parametrize(
    ("shillings", "months", "credit"),
    [([1500], [0, 1], 0), ([3200], [0, 2], 200), ([10_000], [1, 0], 0), ([11_500], [1, 1], 0), ([900, 600], [0, 1], 0)],
)
async def test_money_goes_to_the_line_whose_sum_it_is_or_else_to_the_live_one(isp, shillings, months, credit):
    lapsed = await isp.subscriber(await isp.plan(10_000), days_left=-40)
    live = await another_line(isp, 1500, days_left=2)

    for each in shillings:
        await isp.pay(each)

    assert (await months_gained(isp, lapsed, live), await isp.credit(live)) == (months, credit)


async def test_nobody_is_cut_off_with_the_price_in_their_credit(world, isp):
    dear = await isp.subscriber(await isp.plan(10_000, grace="P5D"), days_left=1)
    cheap = await another_line(isp, 1500, days_left=2)
    await isp.pay(2000)
    assert await isp.credit(dear) == 2000

    await world.advance(days=2, seconds=1)

    assert (await isp.end(cheap), await isp.credit(dear)) == (end_of(cheap) + 30 * DAY, 500)


async def test_a_payment_buys_the_line_that_it_names_and_a_part_is_saved_for_it(world, isp, mpesa):
    first = await isp.subscriber(await isp.plan(500), days_left=2)
    second = await another_line(isp, 1000, days_left=20)

    payment = await mpesa.pay(60_000, subscription=second["id"])
    await world.until_idle()
    assert (payment["subscription"], payment["customer"]) == (second["id"], second["customer"])
    await mpesa.call_back(payment, "UAC1000001")
    await world.until_idle()
    assert (await months_gained(isp, first, second), await isp.credit(first)) == ([0, 0], 600)
    await isp.pay(450)

    assert (await months_gained(isp, first, second), await isp.credit(first)) == ([0, 1], 50)


async def test_an_order_for_a_subscription_buys_it_once_paid_and_a_reversal_takes_the_time_back(world, merchant, isp):
    first = await isp.subscriber(days_left=2)
    second = await another_line(isp, 1000, days_left=-20)
    order = await merchant.order("INV-1", subscription=second["id"])

    await isp.pay(400, "INV-1")
    assert await months_gained(isp, first, second) == [0, 0]
    code = await isp.pay(600, "INV-1")
    assert (await merchant.fresh("orders", order))["status"] == "paid"
    assert await months_gained(isp, first, second) == [0, 1]
    assert [(each["subscription"], each["periods"]) for each in await isp.told("receipt.settled")][1] == (
        second["id"],
        1,
    )

    await world.advance(days=3)
    await isp.reverse(code, 600)
    assert ((await isp.fresh(second))["status"], await isp.credit(second)) == ("expired", -100)
    assert await isp.debts_in_review() == [100]


@pytest.mark.parametrize(
    ("orders", "shillings", "paid", "months"), [(1, 12_000, 1, 0), (1, 2000, 0, 2), (2, 12_000, 0, 12)]
)
async def test_money_for_just_what_the_one_open_order_is_owed_pays_it(merchant, isp, orders, shillings, paid, months):
    subscription = await isp.subscriber(days_left=5)
    for number in range(orders):
        await merchant.order(f"ROUTER-{number}", 1_200_000, customer="AB102")

    await isp.pay(shillings)

    assert (len(await isp.told("order.paid")), await months_gained(isp, subscription)) == (paid, [months])
    assert (await isp.credit(subscription), len(await isp.told("receipt.settled"))) == (0, 1)


async def test_a_reversal_shortens_the_line_that_its_money_bought(isp):
    cheap = await isp.subscriber(await isp.plan(1500), days_left=2)
    dear = await another_line(isp, 10_000, days_left=3)
    code = await isp.pay(1500)
    await isp.pay(10_000)

    await isp.reverse(code, 1500)

    assert [await isp.end(each) - end_of(each) for each in (cheap, dear)] == [0 * DAY, 30 * DAY]


async def test_money_cannot_name_a_subscription_that_it_could_not_buy(merchant, isp):
    subscription = await isp.subscriber()
    await merchant.customer("AB103")
    form = {"reference": "INV-1", "amount_minor": 100_000, "currency": "KES", "subscription": subscription["id"]}

    for change, status in [({"customer": "AB103"}, 422), ({"currency": "NGN"}, 422), ({"subscription": "sub_x"}, 404)]:
        assert (await merchant.request("POST", "/v1/orders", form | change)).status == status
    await isp.change(subscription, enabled=False)
    assert (await merchant.request("POST", "/v1/orders", form)).status == 409


async def test_what_is_over_from_one_order_pays_the_other_before_it_buys_time(merchant, isp):
    subscription = await isp.subscriber(await isp.plan(1500), days_left=5)
    orders = [await merchant.order(f"KIT-{minor}", minor, customer="AB102") for minor in (250_000, 200_000)]

    await isp.pay(4500, "KIT-250000")

    assert [(await merchant.fresh("orders", each))["status"] for each in orders] == ["paid", "paid"]
    assert (await months_gained(isp, subscription), await isp.credit(subscription)) == ([0], 0)


async def test_paying_an_order_from_credit_raises_the_sum_due(world, merchant, isp):
    await isp.subscriber(days_left=5)
    await isp.pay(600)
    order = await merchant.order("CABLE", 20_000, customer="AB102")

    await merchant.post(f"/v1/orders/{order['id']}/pay-from-credit", {})
    await world.until_idle()

    assert [each["due_minor"] for each in await isp.told("subscription.due_changed")] == [40_000, 60_000]
