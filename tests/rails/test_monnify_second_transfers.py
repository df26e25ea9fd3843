"""A payer who sent too little sends the rest, and Monnify reports the total under the same reference."""

import pytest

from tests.support.gateways import booked, pull, review_kinds


@pytest.fixture
async def monnify(merchant):
    return await merchant.connect("monnify")


async def paid_short(connection, **owner):
    payment = await connection.pay(1_000_000, **owner)
    connection.simulator.pay_another_sum(connection.charges[0], -400_000)
    await connection.merchant.becomes("payments", payment, "held")
    return payment


@pytest.mark.parametrize("route", ["signed", "unsigned", "listing", "recheck"])
@pytest.mark.parametrize("payer_bears_fee", [False, True])
async def test_a_second_transfer_completes_the_payment(world, merchant, monnify, route, payer_bears_fee):
    simulator = monnify.simulator
    simulator.plan.payer_bears_fee = payer_bears_fee
    payment = await paid_short(monnify, order="A-1")
    simulator.webhook_style = "unsigned" if route == "unsigned" else "signed"
    simulator.plan.drop = route in ("listing", "recheck")
    await world.advance(minutes=1)

    simulator.pay_more(monnify.charges[0], 400_000)
    if route == "listing":
        await pull(monnify)
    await world.advance(minutes=10 if route == "recheck" else 0)

    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    (receipt,), (moved,), (order,) = await merchant.all("receipts"), monnify.money, await merchant.all("orders")
    assert (receipt["amount_minor"], receipt["fee_minor"]) == (moved.amount_minor, moved.fee_minor)
    assert (order["status"], order["paid_minor"]) == ("paid", 1_000_000)
    assert (await merchant.event_types()).count("order.paid") == 1


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)], ids=str)
async def test_totals_may_come_twice_and_in_any_order(merchant, monnify, order):
    customer, simulator = await merchant.customer("AB102"), monnify.simulator
    payment = await monnify.pay(1_000_000, customer="AB102")
    simulator.plan.drop = 1
    simulator.pay_another_sum(monnify.charges[0], -400_000)
    for more in (100_000, 300_000):
        simulator.pay_more(monnify.charges[0], more)

    for index in order * 2:
        await simulator.send(simulator.callbacks[index])

    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (1_000_000, [])


async def test_a_second_transfer_after_the_order_was_paid_another_way_is_credit(world, merchant, monnify):
    customer = await merchant.customer("AB102")
    await paid_short(monnify, order="A-1", customer="AB102")
    rest = {"amount_minor": 400_000, "currency": "NGN", "order": "A-1"}
    await merchant.post("/v1/receipts", rest)

    monnify.simulator.pay_more(monnify.charges[0], 400_000)
    await world.until_idle()

    assert [order["status"] for order in await merchant.all("orders")] == ["paid"]
    assert await merchant.credit(customer, "NGN") == 400_000


async def test_the_whole_of_a_topped_up_payment_can_go_back(world, merchant, monnify):
    await paid_short(monnify)
    monnify.simulator.pay_more(monnify.charges[0], 400_000)
    await world.until_idle()

    monnify.simulator.take_back(monnify.money[0])
    await world.until_idle()

    assert (await booked(merchant), await review_kinds(merchant)) == ([("in", 1_000_000), ("out", 1_000_000)], [])
