"""Asking about open payments: the schedule, the pace, abandoning and cancelling."""

import asyncio
from datetime import timedelta

import pytest

from risiti.rails.registry import RAILS
from tests.support.helpers import eventually


async def poll_job(merchant, payment):
    (job,) = await merchant.all("jobs", kind="payment.poll", subject=payment["id"])
    return job


@pytest.mark.parametrize(("provider", "minutes"), [("mpesa", 10), ("tuma", 10), ("paystack", 60)])
async def test_an_unpaid_payment_is_abandoned_and_can_still_be_paid(world, merchant, provider, minutes):
    connection = await merchant.connect(provider)
    payment = await connection.pay(order="A-1")

    await world.advance(minutes=minutes, seconds=-30)
    assert (await merchant.fresh("payments", payment))["status"] == "processing"
    await world.advance(seconds=31)
    ended = await merchant.fresh("payments", payment)
    assert (ended["status"], ended["outcome_unknown"]) == ("abandoned", provider == "tuma")  # Tuma has no query.
    assert [order["status"] for order in await merchant.all("orders")] == ["pending"]
    assert (await poll_job(merchant, payment))["status"] == "done"

    connection.simulator.approve(connection.charges[0])
    assert (await merchant.becomes("payments", payment, "completed"))["late"]


async def test_silence_proves_nothing_for_a_day(world, merchant, mpesa):
    payment = await mpesa.pay()
    mpesa.simulator.plan.request = "outage"

    await world.advance(hours=23)
    assert (await merchant.fresh("payments", payment))["status"] == "processing"
    await world.advance(hours=2)

    ended = await merchant.fresh("payments", payment)
    assert (ended["status"], ended["outcome_unknown"]) == ("abandoned", True)


async def test_a_checkout_sent_late_is_not_abandoned_while_its_reply_is_on_the_way(
    world, merchant, paystack, monkeypatch
):
    async def slow_token(_):
        world.clock.advance(timedelta(seconds=30))

    monkeypatch.setattr(RAILS["paystack"], "prepare", slow_token)
    paystack.simulator.plan.request = "hang"
    paying = asyncio.create_task(paystack.pay())
    await eventually(lambda: paystack.charges)

    await world.advance(seconds=11)

    assert [payment["status"] for payment in await merchant.all("payments")] == ["processing"]
    paystack.simulator.plan.request = "answer"
    await paying


@pytest.mark.settings(worker=False)  # No job runs, so nothing calls the provider.
@pytest.mark.parametrize(("live", "gap_seconds"), [(False, 12), (True, 0.5)])
async def test_a_connection_to_the_provider_itself_keeps_to_the_providers_limit(world, live, gap_seconds):
    merchant = await world.merchant(live=live)
    created = await merchant.connect("mpesa", base_url=None)
    connection = await world.engine.connections.by_id(created.id)

    while (wait := await world.engine.breakers.take_turn(connection)) is None:
        pass

    assert wait.total_seconds() == gap_seconds


@pytest.mark.settings(base_url_queries_per_minute=0.25)
async def test_queries_keep_to_the_rate_limit_and_every_payment_gets_its_turn(world, merchant, mpesa):
    mpesa.simulator.plan.drop, mpesa.simulator.plan.payer = 1, "pays"
    payments = [await mpesa.pay() for _ in range(3)]

    for turns in (1, 2, 3):
        await world.advance(minutes=13)  # A job is put off by three gaps at most.
        assert len(await merchant.all("payments", status="completed")) == turns
        if turns == 1:
            (waiting, _) = await merchant.all("payments", status="processing")
            refused = await merchant.request("POST", f"/v1/payments/{waiting['id']}/refresh")
            assert (refused.status, refused.headers["Retry-After"]) == (503, "240")
    assert len(await merchant.all("receipts")) == len(payments)


@pytest.mark.settings(worker=False)
async def test_refresh_asks_now_and_says_when_it_cannot(merchant, mpesa):
    path = f"/v1/payments/{(await mpesa.pay())['id']}/refresh"
    mpesa.simulator.plan.drop, mpesa.simulator.plan.request = 1, "outage"
    mpesa.simulator.approve(mpesa.charges[0])

    assert (await merchant.request("POST", path)).status == 502
    mpesa.simulator.plan.request = "answer"
    assert (await merchant.post(path))["status"] == "completed"


async def test_a_buyer_switches_method_and_polling_finds_that_they_paid_both(world, merchant, mpesa, paystack):
    first = await mpesa.pay(order="A-1")
    for _ in range(2):
        assert (await merchant.post(f"/v1/payments/{first['id']}/cancel"))["status"] == "cancelled"
    second = await paystack.pay(order="A-1", currency="KES")
    paystack.simulator.approve(paystack.charges[0])
    await merchant.becomes("payments", second, "completed")

    mpesa.simulator.plan.drop = 1
    mpesa.simulator.approve(mpesa.charges[0])
    await world.advance(minutes=1)

    held, types = await merchant.fresh("payments", first), await merchant.event_types()
    assert (held["status"], held["late"], len(await merchant.all("receipts"))) == ("held", True, 2)
    assert (types.count("order.paid"), types.count("payment.cancelled")) == (1, 1)
    for payment in (first, second):
        assert (await merchant.request("POST", f"/v1/payments/{payment['id']}/cancel")).status == 409


async def test_a_cancelled_prompt_is_not_asked_about_once_it_is_declined(world, merchant, mpesa):
    payment = await mpesa.pay()
    await merchant.post(f"/v1/payments/{payment['id']}/cancel")
    mpesa.simulator.decline(mpesa.charges[0])

    await world.advance(minutes=1)

    assert (await poll_job(merchant, payment))["status"] == "done"
    assert (await merchant.fresh("payments", payment))["status"] == "cancelled"


@pytest.mark.settings(database_pool=2, worker=False, provider_timeout_seconds=120)
async def test_a_hanging_provider_holds_no_transaction_or_connection(world, merchant, mpesa, paystack):
    connections = (mpesa, paystack)
    for connection in connections:
        connection.simulator.plan.request = "hang"
    paying = asyncio.gather(*(connection.pay() for connection in connections * 6))
    await eventually(lambda: sum(connection.simulator.hanging for connection in connections) == 12)

    async with world.db.transaction() as tx, world.db.transaction():  # The whole pool is free.
        sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state ~ 'transaction'"
        assert await tx.fetchval(sessions) == 1  # The other one of ours.
    await mpesa.confirm("UAA1000001", 400, "NOBODY")
    assert len(await merchant.all("receipts")) == 1

    assert not paying.done()
    for connection in connections:
        connection.simulator.plan.request = "answer"
    await paying
