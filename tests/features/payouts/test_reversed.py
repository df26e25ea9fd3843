"""`reversed` means that a transfer was never paid, unless we had heard that it was."""

import pytest

from tests.support.gateways import GATEWAYS, booked, pull
from tests.support.money_out import assert_books_agree, pay_out


async def sent(world, connection):
    connection.simulator.plan.payout, connection.simulator.plan.drop = "waits", 1
    payout = await pay_out(connection)
    await world.until_idle()
    return payout


async def payout_events(merchant):
    return [each for each in await merchant.event_types() if each.startswith("payout.")]


@pytest.mark.parametrize("route", ["webhook", "query", "listing"])
@pytest.mark.parametrize("provider", GATEWAYS)
async def test_an_open_transfer_that_is_reversed_has_failed(world, merchant, provider, route):
    connection = await merchant.connect(provider)
    payout = await sent(world, connection)
    connection.simulator.end_payout(connection.simulator.payouts[0], "failed", "reversed")
    routes = {
        "webhook": lambda: connection.simulator.send(connection.simulator.callbacks[0]),
        "query": lambda: merchant.post(f"/v1/payouts/{payout['id']}/refresh"),
        "listing": lambda: pull(connection),
    }

    for tell in (routes[route], *routes.values()):
        await tell()
        await world.until_idle()
        failed = await merchant.fresh("payouts", payout)
        assert (failed["status"], failed["failure"]["class"]) == ("failed", "decline")

    assert (await payout_events(merchant), await booked(merchant)) == (["payout.failed"], [])


@pytest.mark.parametrize("provider", GATEWAYS)
async def test_no_fee_is_guessed_for_a_transfer_that_went_and_came_back_unheard(world, merchant, provider):
    connection = await merchant.connect(provider)
    payout = await sent(world, connection)
    for status in ("paid", "returned"):
        connection.simulator.end_payout(connection.simulator.payouts[0], status)

    await pull(connection)

    assert ((await merchant.fresh("payouts", payout))["status"], await booked(merchant)) == ("failed", [])
    assert [entry["memo"] for entry in await merchant.all("entries")] == ["reserved", "released"]


@pytest.mark.parametrize("provider", ["paystack", "monnify"])
async def test_a_success_that_is_heard_after_its_reversal_completes_nothing(world, merchant, provider):
    connection = await merchant.connect(provider)
    payout = await sent(world, connection)
    for status in ("paid", "returned"):
        connection.simulator.end_payout(connection.simulator.payouts[0], status)

    for callback in connection.simulator.callbacks[::-1] * 2:
        await connection.simulator.send(callback)
        assert (await merchant.fresh("payouts", payout))["status"] == "failed"
    await pull(connection)

    assert (await payout_events(merchant), await merchant.open_reviews()) == (["payout.failed"], [])
    await assert_books_agree(connection)


async def test_a_flutterwave_transfer_that_is_not_ours_is_seen_to_come_back(world, merchant):
    theirs = await (await world.merchant()).connect("flutterwave", webhooks=False)
    connection = await merchant.connect("flutterwave", credentials=theirs.credentials)
    await pay_out(theirs)
    await world.until_idle()

    connection.simulator.end_payout(connection.simulator.payouts[0], "returned")
    await world.until_idle()
    await pull(connection)

    assert await booked(merchant) == [("out", 300_000), ("in", 300_000)]
