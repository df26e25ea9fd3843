"""`reversed` means that a transfer was never paid, unless we had heard that it was."""

import pytest

from tests.support.gateways import GATEWAYS, booked, pull
from tests.support.money_out import assert_books_agree, pay_out


async def sent(world, line):
    line.simulator.plan.payout, line.simulator.plan.drop = "waits", 1
    payout = await pay_out(line)
    await world.settle()
    return payout


async def payout_events(merchant):
    return [each for each in await merchant.event_types() if each.startswith("payout.")]


@pytest.mark.parametrize("route", ["webhook", "query", "listing"])
@pytest.mark.parametrize("provider", GATEWAYS)
async def test_an_open_transfer_that_is_reversed_has_failed(world, merchant, provider, route):
    line = await merchant.connect(provider)
    payout = await sent(world, line)
    line.simulator.end_payout(line.simulator.payouts[0], "failed", "reversed")
    routes = {
        "webhook": lambda: line.simulator.send(line.simulator.callbacks[0]),
        "query": lambda: merchant.post(f"/v1/payouts/{payout['id']}/refresh"),
        "listing": lambda: pull(line),
    }

    for tell in (routes[route], *routes.values()):
        await tell()
        await world.settle()
        failed = await merchant.fresh("payouts", payout)
        assert (failed["status"], failed["failure"]["class"]) == ("failed", "decline")

    assert (await payout_events(merchant), await booked(merchant)) == (["payout.failed"], [])


@pytest.mark.parametrize("provider", ["paystack", "monnify"])
async def test_a_success_that_is_heard_after_its_reversal_completes_nothing(world, merchant, provider):
    line = await merchant.connect(provider)
    payout = await sent(world, line)
    for status in ("paid", "returned"):
        line.simulator.end_payout(line.simulator.payouts[0], status)

    for callback in line.simulator.callbacks[::-1] * 2:
        await line.simulator.send(callback)
        assert (await merchant.fresh("payouts", payout))["status"] == "failed"
    await pull(line)

    assert (await payout_events(merchant), await merchant.open_reviews()) == (["payout.failed"], [])
    await assert_books_agree(line)


async def test_a_flutterwave_transfer_that_is_not_ours_is_seen_to_come_back(world, merchant):
    theirs = await (await world.merchant()).connect("flutterwave", webhooks=False)
    line = await merchant.connect("flutterwave", credentials=theirs.credentials)
    await pay_out(theirs)
    await world.settle()

    line.simulator.end_payout(line.simulator.payouts[0], "returned")
    await world.settle()
    await pull(line)

    assert await booked(merchant) == [("out", 300_000), ("in", 300_000)]
