"""Once the call that made a listener has returned, no event commits without reaching it."""

import asyncio
from contextlib import asynccontextmanager

import asyncpg
import pytest

from risiti import outbox
from risiti.outbox import events
from tests.features.subscriptions.isp import Isp
from tests.support.helpers import eventually


async def waiting_for_locks(world, count):
    """A shared batch soon gives up on a lock and starts again, so only a longer wait counts."""
    return await world.db.fetchval(
        """SELECT count(*) >= $1 AND min(query_start) < now() - interval '200 ms' FROM pg_stat_activity
           WHERE datname = current_database() AND wait_event_type = 'Lock'""",
        count,
    )


@asynccontextmanager
async def a_booking_about_to_commit(world, mpesa):
    """It has read the listeners, and waits to write its rows."""
    async with world.db.transaction() as tx:
        await tx.execute("LOCK TABLE entries IN SHARE MODE")
        booking = asyncio.create_task(mpesa.confirm("UAA1000001", 1000, "AB102"))
        await eventually(lambda: waiting_for_locks(world, 1))
        yield
    await booking


async def ended_or_waiting(world, call):
    task = asyncio.create_task(call)
    await eventually(lambda: task.done() or waiting_for_locks(world, 2))
    return task


@pytest.mark.parametrize("change", ["made", "enabled", "widened"])
async def test_an_endpoint_is_not_reported_ready_while_an_event_that_missed_it_can_commit(
    world, merchant, mpesa, change
):
    form = {"url": world.shop.url, "types": ["order.paid"]}
    path = f"/v1/endpoints/{(await merchant.post('/v1/endpoints', form))['id']}"
    if change == "enabled":
        await merchant.patch(path, {"enabled": False})

    async with a_booking_about_to_commit(world, mpesa):
        changes = {"enabled": True, "types": ["receipt.recorded"]}
        call = (
            merchant.post("/v1/endpoints", {"url": world.shop.url})
            if change == "made"
            else merchant.patch(path, changes)
        )
        call = await ended_or_waiting(world, call)
        assert not call.done()

    assert (await call)["enabled"]


async def test_an_event_that_waited_for_a_new_listener_reaches_it(world, merchant, mpesa):
    async with world.db.transaction() as tx:
        await outbox.listen(tx, merchant.tenant.id, "test.kind", "", ["receipt.recorded"])
        booking = asyncio.create_task(mpesa.confirm("UAA1000001", 1000, "AB102"))
        await eventually(lambda: booking.done() or waiting_for_locks(world, 1))
        assert not booking.done()
    await booking

    assert await world.db.fetchval("SELECT count(*) FROM jobs WHERE kind = 'test.kind'") == 1


async def test_money_booked_during_a_tenants_first_subscription_buys_time_at_once(world, merchant, mpesa):
    isp = Isp(world, merchant, mpesa)
    customer, plan = await merchant.customer("AB102"), await isp.plan()

    async with a_booking_about_to_commit(world, mpesa):
        call = await ended_or_waiting(
            world, merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": plan["id"]})
        )

    assert ((await call)["status"], await merchant.credit(customer)) == ("active", 0)


async def test_a_listener_that_waits_for_a_long_transaction_lets_notices_pass(world, merchant, mpesa, monkeypatch):
    async with world.db.transaction() as tx:
        data = {"id": mpesa.id, "name": "M-Pesa", "fields": "passkey", "by": "operator"}
        await outbox.publish(
            tx, [outbox.Event(merchant.tenant.id, "connection.changed", mpesa.id, data, world.clock.now())]
        )
        call = asyncio.create_task(merchant.post("/v1/endpoints", {"url": world.shop.url}))
        await eventually(lambda: waiting_for_locks(world, 1))

        await mpesa.confirm("UAA1000001", 1000, "AB102")
        monkeypatch.setattr(events, "_LOCK_TRIES", 1)
        refused = await merchant.request("POST", "/v1/endpoints", {"url": world.shop.url})

    made = await call
    assert (refused.status, [each["id"] for each in await merchant.all("endpoints")]) == (503, [made["id"]])


async def test_money_that_the_released_version_had_yet_to_look_at_again_buys_time(released):
    merchant = await released.merchant()
    isp = Isp(released, merchant, await merchant.connect("mpesa"))
    subscription = await isp.subscriber()
    database = await asyncpg.connect(released.settings["database_url"])
    await database.execute("DELETE FROM listeners")  # What a booking saw that raced the first subscription.
    await database.close()
    await isp.mpesa.confirm("UAA1000001", 1000, "AB102")

    world = await released.upgrade()

    await merchant.becomes("subscriptions", subscription, "active")
    assert await isp.credit(subscription) == 0
    assert await world.db.fetch("SELECT FROM jobs WHERE kind = 'subscription.second_look'") == []


async def test_a_listener_that_another_request_has_just_added_holds_up_no_publisher(world, merchant):
    """Or many first subscriptions at once would deadlock, with those that came too late to wait for the lock."""
    listener = merchant.tenant.id, "test.job", "", None
    is_waiting = "SELECT true FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    held = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"

    async with world.db.transaction() as second:
        async with world.db.transaction() as first:
            await outbox.listen(first, *listener)
            again = asyncio.create_task(outbox.listen(second, *listener))
            await eventually(lambda: world.db.fetchval(is_waiting))
        await again

        assert await second.fetchval(held) == 0
