"""Payments that are started at the same moment share statements and commits, and nothing else."""

import asyncio
from dataclasses import fields, replace
from datetime import UTC, datetime

import pytest

from risiti.books.model import Order
from risiti.books.rules import order_states
from risiti.books.rules.load_plan import LoadPlan, Search
from risiti.books.rules.payment_states import Draft
from risiti.common.money import Money
from risiti.errors import Conflict, NotFound, Unauthorized
from risiti.features.payments import payments
from risiti.idempotency import Keyed
from risiti.idempotency.keys import KeyReused
from risiti.idempotency.store import Claim, Granted, Taken
from risiti.infra.audit import Actor
from risiti.tenants import keys

PRICE = Money(100_000, "KES")


def draft_at(connection, key, **more):
    only = {"connection": connection.id, "provider_reference": None, "prompts": True, "phone": "+254700000001"}
    plain = {"reference": None, "customer_id": None, "order_reference": None, "replace": False, "return_url": None}
    tries = (only | {"email": None, "obstacle": None},)
    return Draft(keyed=Keyed(key, "hash"), tries=tries, amount=PRICE, metadata={}, **plain | more)


def create(world, merchant, draft):
    return payments.get_or_create(world.engine.batcher, Actor.engine(merchant.tenant.id), draft)


async def test_new_repeated_and_refused_payments_of_two_tenants_share_one_commit(world, merchant, mpesa):
    other = await world.merchant()
    first = draft_at(mpesa, "a", reference="R-1", order_reference="A-1")

    new, repeat, by_reference, changed, rival, theirs, replacing = await asyncio.gather(
        create(world, merchant, first),
        create(world, merchant, first),
        create(world, merchant, replace(first, keyed=Keyed("b", "hash"))),
        create(world, merchant, replace(first, keyed=Keyed("a", "another hash"))),
        create(world, merchant, draft_at(mpesa, "c", order_reference="A-1")),
        create(world, other, draft_at(await other.connect(), "a", reference="R-1", order_reference="A-1")),
        create(world, merchant, draft_at(mpesa, "d", order_reference="A-1", replace=True)),
        return_exceptions=True,
    )

    assert [found for _, found in (new, theirs, replacing)] == ["new"] * 3
    assert (repeat, by_reference) == ((new[0], "same_key"), (new[0], "same_reference"))
    assert (type(changed), rival.code) == (KeyReused, "payment-in-progress")
    assert sorted(each["status"] for each in await merchant.all("payments")) == ["cancelled", "pending"]
    assert [each["id"] for each in await other.all("payments")] == [theirs[0].id]
    assert await world.db.fetchval("SELECT count(DISTINCT xmin::text) FROM payments") == 1


async def test_a_refusal_midway_undoes_its_own_work_and_no_other(world, merchant):
    def order(reference):
        def decide(unit):
            made = order_states.add(unit, reference, PRICE, None, None, {})
            if reference == "refused":
                raise Conflict("Too late.")
            return made

        return world.engine.batcher.change(Actor.engine(merchant.tenant.id), order_states.plan_for(reference), decide)

    results = await asyncio.gather(*map(order, ("before", "refused", "after")), return_exceptions=True)

    assert [type(each) for each in results] == [Order, Conflict, Order]
    assert {each["reference"] for each in await merchant.all("orders")} == {"before", "after"}


async def test_a_code_that_is_taken_gives_way_to_the_next_and_a_try_is_given_to_one_sender(
    world, merchant, mpesa, monkeypatch
):
    monkeypatch.setattr(payments, "_codes", lambda *_: iter(("BBB", "CCC", "DDD")))
    made = [await create(world, merchant, draft_at(mpesa, "a"))]
    made += await asyncio.gather(*(create(world, merchant, draft_at(mpesa, key)) for key in "bc"))
    assert [payment.code for payment, _ in made] == ["BBB", "CCC", "DDD"]

    actor, seen = Actor.engine(merchant.tenant.id), made[0][0]
    given = await asyncio.gather(*(payments.about_to_send(world.engine.batcher, actor, seen) for _ in range(3)))
    assert [each and each.status for each in given] == ["processing", None, None]


async def test_shared_reads_give_each_caller_only_its_own(world, merchant, mpesa):
    other, engine = await world.merchant(), world.engine
    payment, _ = await create(world, merchant, draft_at(mpesa, "a"))
    api_keys = (other.api_key, "rsk_test_wrong", merchant.api_key)

    found = await asyncio.gather(
        *(keys.authenticate(engine.db, each, None, engine.clock.now()) for each in api_keys),
        *(engine.connections.get(each.tenant, mpesa.id) for each in (other, merchant)),
        *(payments.get(engine.db, each.tenant.id, payment.id) for each in (other, merchant)),
        payments.under_key(engine.db, merchant.tenant.id, Keyed(payment.id, "hash")),
        return_exceptions=True,
    )

    assert [found[n].tenant.id for n in (0, 2)] == [other.tenant.id, merchant.tenant.id]
    assert [type(found[n]) for n in (1, 3, 5)] == [Unauthorized, NotFound, NotFound]
    assert (found[4].id, found[6].id, found[7]) == (mpesa.id, payment.id, None)


async def test_every_webhook_of_a_burst_after_a_quiet_hour_sees_another_nodes_change(world, mpesa):
    connections = world.engine.connections
    await connections.by_id(mpesa.id)
    await world.engine.db.execute("UPDATE connections SET name = 'Changed elsewhere' WHERE id = $1", mpesa.id)
    connections._cache[mpesa.id].fresh_until -= 3600

    found = await asyncio.gather(*(connections.recent(mpesa.id) for _ in range(3)))

    assert [each.name for each in found] == ["Changed elsewhere"] * 3


async def test_claims_that_share_a_statement_get_one_holder_for_each_slot_and_their_own_replies(world):
    store = world.engine.leases.store
    claims = [Claim(slot, "print", f"token {n}", 60, 600) for n, slot in enumerate("zaz")]

    found = await asyncio.gather(*map(store.claim, claims))
    kept = await asyncio.gather(*(store.finish(each, each.token.encode()) for each in claims))

    assert kept == [isinstance(each, Granted) for each in found]
    assert kept in ([True, True, False], [False, True, True])
    again = await asyncio.gather(*(store.claim(replace(each, token=f"new {each.token}")) for each in claims[:2]))
    assert again == [Taken("print", b"token 0" if kept[0] else b"token 2"), Taken("print", b"token 1")]


@pytest.mark.parametrize("order", [list, reversed])
def test_a_plan_that_includes_others_covers_all_that_they_do(order):
    def plan(day, *, awaited):
        made, start, end = LoadPlan(with_postings=awaited), *(datetime(2026, 1, day, h, tzinfo=UTC) for h in (1, 2))
        for field in fields(made):
            if isinstance(values := getattr(made, field.name), set):
                values.add(day)
        made.around(100, "at bank", Search(start, end))
        made.around_settlements(day, start, end, awaited=awaited)
        return made

    merged, early, late = LoadPlan(), plan(1, awaited=True), plan(2, awaited=False)
    for each in order([early, late]):
        merged.include(each)

    span = (early.settlement_span[0], late.settlement_span[1])
    assert merged.settlement_span == span
    assert merged.covers(100, "at bank", Search(*span))
    assert merged.with_postings and merged.awaited_settlements
    assert all(value >= {1, 2} for field in fields(merged) if isinstance(value := getattr(merged, field.name), set))
    assert (early.ids, late.ids) == ({1}, {2})
