"""The payer comes back from a hosted page."""

import asyncio

import pytest

from tests.support.merchant import send
from tests.support.rails import HOSTED

SHOP = "http://127.0.0.1/thanks"  # Never loaded: no test follows the redirect.


@pytest.mark.parametrize("provider", HOSTED)
async def test_ten_loads_racing_the_webhook_give_one_credit(world, merchant, provider):
    connection, customer = await merchant.connect(provider), await merchant.customer("AB102")
    payment = await connection.pay(customer="AB102", return_url=f"{SHOP}?cart=7#top")
    (charge,) = connection.charges
    connection.simulator.plan.copies = 3

    connection.simulator.approve(charge)
    loads = await asyncio.gather(*(send(world.http, "GET", charge.return_url) for _ in range(10)))
    await world.until_idle()

    onward = f"{SHOP}?cart=7&payment={payment['id']}&status=completed#top"
    assert {(load.status, load.headers["Location"]) for load in loads} == {(303, onward)}
    assert await merchant.credit(customer, payment["currency"]) == 100_000
    assert (len(await merchant.all("receipts")), await merchant.open_reviews()) == (1, [])


@pytest.mark.parametrize("provider_is", ["answer", "outage"])
async def test_coming_back_proves_nothing(world, merchant, paystack, provider_is):
    await paystack.pay(return_url=SHOP)
    paystack.simulator.plan.request = provider_is

    load = await send(world.http, "GET", paystack.charges[0].return_url + "&status=successful")

    assert (load.status, load.headers["Location"].endswith("&status=processing")) == (303, True)
    assert await merchant.all("receipts") == []


async def test_without_a_return_url_the_payer_is_told_how_it_went(world, paystack):
    await paystack.pay()
    (charge,), simulator = paystack.charges, paystack.simulator
    simulator.plan.drop = 1

    async def told():
        return (await send(world.http, "GET", charge.return_url)).body.decode()

    assert await told() == "Your payment has not been confirmed yet."
    simulator.decline(charge, "Insufficient Funds")
    assert await told() == "There is not enough money in that account."
    simulator.approve(charge)
    assert await told() == "Thank you. Your payment has been received."


async def test_one_payments_url_opens_no_other(world, paystack):
    mine, theirs = await paystack.pay(), await paystack.pay()
    url = paystack.charges[0].return_url

    for wrong in (url.replace(mine["id"], theirs["id"]), url.replace(paystack.id, "con_0")):
        assert (await send(world.http, "GET", wrong)).status == 401
