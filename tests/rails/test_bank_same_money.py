"""A Tuma payment lands in a bank account, and both report it."""

import asyncio
from dataclasses import replace

import pytest


@pytest.fixture
async def customer(merchant):
    return await merchant.customer("A-1")


async def reported_twice(merchant, preset, reference=""):
    """Gives the payment and the two notices, Tuma's first. Neither has been sent."""
    tuma, bank = await merchant.connect("tuma"), await merchant.connect("bank", credentials={"preset": preset})
    tuma.simulator.plan.drop = bank.simulator.plan.drop = 1
    payment = await tuma.pay(250_000, customer="A-1")
    tuma.simulator.approve(tuma.charges[0])
    bank.simulator.land(bank.account, tuma.money[0].number, 250_000, reference)
    return payment, [tuma.simulator.callbacks[-1], bank.simulator.callbacks[-1]]


async def send(world, *notices):
    statuses = await asyncio.gather(*map(world.sandbox.simulators["bank"].send, notices))
    assert set(statuses) == {200}
    await world.until_idle()


@pytest.mark.parametrize("reference", ["", "A-1"])
@pytest.mark.parametrize("rounds", [[[0], [1]], [[1], [0]], [[1, 0] * 5]], ids=["tuma first", "bank first", "at once"])
async def test_one_payment_reported_by_tuma_and_coop_is_credited_once(world, merchant, customer, rounds, reference):
    payment, notices = await reported_twice(merchant, "coop", reference)

    for together in rounds:
        await send(world, *(notices[index] for index in together))

    (receipt,) = await merchant.all("receipts")
    assert (receipt["payment"], (await merchant.fresh("payments", payment))["status"]) == (payment["id"], "completed")
    assert (await merchant.credit(customer), await merchant.open_reviews()) == (250_000, [])


@pytest.mark.parametrize("first", [0, 1], ids=["tuma first", "bank first"])
@pytest.mark.parametrize(("action", "receipts"), [("same_money", 1), ("not_the_same", 2)])
async def test_a_kcb_lookalike_waits_until_a_clerk_decides(world, merchant, customer, first, action, receipts):
    payment, notices = await reported_twice(merchant, "kcb", "A-1")
    for notice in (notices[first], notices[1 - first], *notices):
        await send(world, notice)
    (review,) = await merchant.open_reviews()
    assert (review["kind"], await merchant.credit(customer)) == ("lookalike", 250_000)

    path = f"/v1/reviews/{review['id']}/resolve"
    for _ in range(2):
        await asyncio.gather(*(merchant.post(path, {"action": action}) for _ in range(2)))
        await send(world, *notices)

    assert (len(await merchant.all("receipts")), await merchant.credit(customer)) == (receipts, receipts * 250_000)
    assert ((await merchant.fresh("payments", payment))["status"], await merchant.open_reviews()) == ("completed", [])
    other = "not_the_same" if action == "same_money" else "same_money"
    assert (await merchant.request("POST", path, {"action": other})).status == 409


async def test_lookalikes_that_come_at_once_credit_only_one(world, merchant, customer):
    _, notices = await reported_twice(merchant, "kcb", "A-1")

    await send(world, *notices * 5)

    assert [review["kind"] for review in await merchant.open_reviews()] == ["lookalike"]
    assert await merchant.credit(customer) == 250_000


async def test_the_same_sum_an_hour_later_is_other_money(world, merchant, customer):
    _, (from_tuma, _) = await reported_twice(merchant, "kcb")
    await send(world, from_tuma)
    kcb = await merchant.connect("bank", credentials={"preset": "kcb"})

    await world.advance(hours=1)
    await kcb.simulator.deposit(kcb.account, 250_000, "A-1")
    await send(world, kcb.simulator.callbacks[-1])

    assert (await merchant.credit(customer), await merchant.open_reviews()) == (500_000, [])


async def test_an_account_whose_number_was_corrected_is_the_same_on_a_second_connection(world, merchant, customer):
    first = await merchant.connect("bank", credentials={"preset": "kcb", "account_number": "1100000007"})
    right = first.credentials | {"account_number": "1100000001"}
    await merchant.patch(f"/v1/connections/{first.id}", {"credentials": {"account_number": "1100000001"}})
    first.simulator.set_webhook_url(right, first.webhook_url)
    first.simulator.land("1100000001", "UAA1000001", 250_000, "A-1")
    await world.until_idle()

    second = await merchant.connect("bank", credentials=right)
    await send(world, replace(first.simulator.callbacks[-1], url=second.webhook_url))

    assert (await merchant.credit(customer), await merchant.open_reviews()) == (250_000, [])
