"""One transaction can hold several tenants' notices, or several subscribers' renewals."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest

from risiti.books.received import ReceivedNotice
from risiti.books.rules.load_plan import LoadPlan
from risiti.common.money import Money
from risiti.errors import Unavailable
from risiti.features.subscriptions.updating import updating
from risiti.infra.audit import Actor
from risiti.rails.notice import Movement, Notice
from tests.support.helpers import eventually
from tests.support.world import open_world


def confirmation(merchant, connection, code, account):
    money = Movement(keys=(f"mpesa:{code}",), amount=Money(100_000, "KES"), network="mpesa", account_reference=account)
    actor = Actor(merchant.tenant.id, "mpesa")
    return ReceivedNotice(notice=Notice("test", b"", money), actor=actor, route="webhook", connection_id=connection.id)


async def transactions(world, table):
    return await world.db.fetchval(f"SELECT count(DISTINCT xmin::text) FROM {table}")


async def test_two_tenants_notices_share_a_commit_and_nothing_else(world):
    merchants = [await world.merchant(), await world.merchant()]
    customers = [await each.customer("AB102") for each in merchants]
    one, other = [confirmation(each, await each.connect(), "UAA1000001", "AB102") for each in merchants]

    results = await world.engine.books.record([other, one, other])

    assert [each.outcome for each in results] == ["booked", "booked", "duplicate"]
    assert [each.customer_id for each in results] == [customers[n]["id"] for n in (1, 0, 1)]
    for merchant, customer in zip(merchants, customers, strict=True):
        assert (await merchant.credit(customer), await merchant.event_types()) == (100_000, ["receipt.recorded"])
    assert await transactions(world, "receipts") == 1


async def test_one_load_finds_the_settlements_of_every_amount_that_it_asks_for(world, merchant, paystack):
    plan, now, amounts = LoadPlan(), world.clock.now(), [100_000, 200_000, 300_000]
    for amount_minor in [*amounts, 400_000]:
        await merchant.post(
            "/v1/settlements", {"connection": paystack.id, "amount_minor": amount_minor, "currency": "NGN"}
        )
    await world.db.execute("UPDATE settlements SET key = 'paystack:' || id")  # Those entered by hand always come.
    for amount_minor in amounts:
        plan.around_settlements(amount_minor, now - timedelta(days=1), now + timedelta(days=1), awaited=False)

    found = await world.engine.books.change(Actor.engine(merchant.tenant.id), plan, lambda unit: unit.settlements())

    assert sorted(each.amount_minor for each in found) == amounts


async def test_many_subscribers_renew_in_one_commit(database_url, tmp_path):
    settings = {"database_url": database_url, "data_dir": tmp_path, "allow_networks": "127.0.0.0/8"}
    async with open_world(worker=False, **settings) as world:
        merchant, books = await world.merchant(), world.engine.books
        form = {"name": "Home", "amount_minor": 100_000, "currency": "KES", "period": "P30D"}
        plan, mpesa = await merchant.post("/v1/plans", form), await merchant.connect()
        ids = [(await merchant.customer(f"AB{n}"))["id"] for n in range(5)]
        for n, id in enumerate(ids):
            await merchant.post("/v1/subscriptions", {"customer": id, "plan": plan["id"]})
            await mpesa.confirm(f"UAA100000{n}", 1000, f"AB{n}")

        async with world.db.transaction() as tx, updating(tx, books, Actor.engine(merchant.tenant.id), ids):
            pass

        assert [each["status"] for each in await merchant.all("subscriptions")] == ["active"] * 5
        assert (await merchant.event_types()).count("receipt.settled") == 5
        assert await transactions(world, "periods") == 1


async def test_one_tenants_payments_behind_a_lock_are_limited_and_refuse_nobody_else(world, merchant):
    batcher, actor, plan = world.engine.batcher, Actor.engine(merchant.tenant.id), LoadPlan(locks={"a long import"})
    other = await world.merchant()

    async with world.db.transaction() as tx, world.engine.books.open(tx, actor, plan):
        waiting = [asyncio.create_task(batcher.change(actor, plan, lambda _: "made")) for _ in range(1024)]
        await asyncio.sleep(0)
        await eventually(lambda: batcher.changes.length == 0)
        with pytest.raises(Unavailable):
            await batcher.change(actor, plan, lambda _: "made")
        assert (await other.order("A-1"))["status"] == "pending"
        assert await batcher.change(Actor.engine(other.tenant.id), plan, lambda _: "theirs") == "theirs"

    assert await asyncio.gather(*waiting) == ["made"] * 1024


async def test_one_tenants_notices_behind_a_lock_are_limited_and_refuse_nobody_else(world, merchant):
    batcher, other = world.engine.batcher, await world.merchant()
    ours, theirs = [confirmation(each, await each.connect(), "UAA1000001", "AB102") for each in (merchant, other)]
    large = replace(ours, notice=replace(ours.notice, body=bytes((1 << 20) - 1)))

    async with (
        world.db.transaction() as tx,
        world.engine.books.open(tx, ours.actor, LoadPlan(keys={"mpesa:UAA1000001"})),
    ):
        waiting = [asyncio.create_task(batcher.record(large)) for _ in range(32)]
        await asyncio.sleep(0)
        await eventually(lambda: batcher.notices.length == 0)
        with pytest.raises(Unavailable):
            await batcher.record(ours)
        assert (await other.order("A-1"))["status"] == "pending"
        assert (await batcher.record(theirs)).outcome == "booked"

    assert sorted(each.outcome for each in await asyncio.gather(*waiting)) == ["booked"] + ["duplicate"] * 31
    assert (await batcher.record(ours)).outcome == "duplicate"
