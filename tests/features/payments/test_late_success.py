"""Money that comes days after it was asked for, with its webhook lost, and no listing to find it by."""

from datetime import timedelta

import pytest

from tests.support.gateways import GATEWAYS, booked, pull


@pytest.mark.parametrize("after_a_decline", [False, True])
async def test_a_payment_that_awaits_validation_stays_open_until_it_succeeds(world, merchant, after_a_decline):
    connection = await merchant.connect("flutterwave", webhooks=False)
    payment, (charge,) = await connection.pay(order="A-1"), connection.charges
    if after_a_decline:
        connection.simulator.decline(charge)
    held = connection.simulator.hold_for_validation(charge)

    await world.advance(hours=2)
    await world.advance(days=3)
    assert (await merchant.fresh("payments", payment))["status"] == "processing"
    connection.simulator.validate(charge, held)
    await world.advance(minutes=31)

    paid = await merchant.fresh("payments", payment)
    assert (paid["status"], paid["late"], await booked(merchant)) == ("completed", False, [("in", 100_000)])


@pytest.mark.parametrize("provider", GATEWAYS)
async def test_an_abandoned_checkout_is_asked_about_for_a_month(world, merchant, provider, monkeypatch):
    async def lists_nothing(*_):
        yield []

    connection = await merchant.connect(provider, webhooks=False)
    monkeypatch.setattr(type((await world.engine.connections.by_id(connection.id)).rail), "listing", lists_nothing)
    paid, unpaid = await connection.pay(), await connection.pay()
    await world.advance(hours=2)
    await world.advance(days=9)
    assert (await merchant.fresh("payments", paid))["status"] == "abandoned"

    connection.simulator.approve(connection.charges[0])
    await world.advance(days=1)
    assert [(await merchant.fresh("payments", each))["status"] for each in (paid, unpaid)] == ["completed", "abandoned"]

    await world.advance(days=21)
    assert [job["status"] for job in await merchant.all("jobs", kind="payment.recheck")] == ["done", "done"]


@pytest.mark.parametrize("provider", ["mtn", "airtel"])
async def test_a_prompt_that_no_listing_would_show_is_asked_about_until_it_ends(world, merchant, provider):
    connection = await merchant.connect(provider)
    connection.simulator.plan.drop = 1
    payments = [await connection.pay() for _ in range(3)]
    await merchant.post(f"/v1/payments/{payments[1]['id']}/cancel")

    async def statuses():
        return [(await merchant.fresh("payments", each))["status"] for each in payments]

    for _ in range(2):
        await world.advance(minutes=12)
    assert await statuses() == ["abandoned", "cancelled", "abandoned"]
    for charge in connection.charges[:2]:
        connection.simulator.approve(charge)
    connection.simulator.decline(connection.charges[2])
    await world.advance(minutes=30)

    assert await statuses() == ["completed", "completed", "abandoned"]
    assert [job["status"] for job in await merchant.all("jobs", kind="payment.recheck")] == ["done"] * 3


@pytest.mark.settings(worker=False)
@pytest.mark.parametrize("provider", ["monnify", "flutterwave"])
async def test_the_pull_at_midnight_looks_a_week_back(world, merchant, provider):
    connection = await merchant.connect(provider, webhooks=False)
    await connection.simulator.deposit(connection.account, 50_000, "va-0001")
    await world.advance(days=6)
    midnight, hour = world.clock.now().replace(hour=0, minute=0) - timedelta(days=1), timedelta(hours=1)

    found = [
        (await pull(connection, since=since.isoformat(), until=(since + 2 * hour).isoformat()))["found"]["count"]
        for since in (midnight + hour, midnight - hour)
    ]

    assert found == [0, 1]
