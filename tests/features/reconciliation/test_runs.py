"""A run, as a statement uses it."""

from datetime import timedelta

import pytest

from risiti.common.money import Money
from risiti.features.reconciliation.run import open_run
from risiti.rails.notice import Movement, Notice, Unreadable
from risiti.rails.statements.statement import BalanceCheck
from risiti.tenants.keys import operator_of

OFF_BY_ONE = BalanceCheck(currency="KES", opening_minor=0, moved_minor=500, closing_minor=600)


@pytest.fixture
async def statement(world, merchant, mpesa):
    """Runs the same rows each time: a payment, its fee, a row of nonsense and a sweep. It lacks a known receipt."""
    await merchant.customer("AB102")
    await mpesa.confirm("UAA1000009", 9, "AB102")
    connection, now = await world.engine.connections.by_id(mpesa.id), world.clock.now()
    money = {"keys": ("mpesa:UAA1000001",), "network": "mpesa", "occurred_at": now, "account_reference": "AB102"}
    rows = [
        Notice("row", b"1", Movement(amount=Money(50_000, "KES"), **money)),
        Notice("row", b"2", Movement(leg="fee", amount=Money(275, "KES"), **money)),
        Notice("row", b"3", Unreadable("it has no amount")),
    ]

    async def run(**options):
        async with open_run(world.engine, operator_of(merchant.tenant).actor, connection, "file", **options) as run:
            await run.record(rows)
            run.pass_over(Money(100, "KES"), "out", "UAA1000002", "a sweep")
            window = now - timedelta(hours=1), now + timedelta(hours=1)
            await run.look_for_missing(*window)
            return await run.finish(*window, [OFF_BY_ONE])

    return run


async def everything(merchant):
    return [await merchant.all(each) for each in ("receipts", "entries", "reviews", "events", "notices")]


async def test_a_dry_run_foretells_the_report_and_leaves_no_trace(world, merchant, statement):
    before = await everything(merchant)

    dry = await statement(dry_run=True)

    assert (await everything(merchant), await merchant.all("reports"), dry.id) == (before, [], None)
    for report in (dry, await statement()):
        assert (report.rows, report.agrees, report.unreadable.count) == (4, False, 1)
        assert (report.found.in_minor, report.missing.in_minor) == ({"KES": 50_000}, {"KES": 900})
        assert (report.fees.out_minor, report.not_income.out_minor) == ({"KES": 275}, {"KES": 100})
    assert await world.db.fetchval("SELECT count(*) FROM sightings") == 0


async def test_each_difference_is_one_review_however_often_the_run_repeats(merchant, statement):
    await statement()
    before = await everything(merchant)

    again = await statement()

    assert (again.matched.count, again.found.count, await everything(merchant)) == (1, 0, before)
    kinds = sorted(review["kind"] for review in await merchant.open_reviews())
    assert kinds == ["missing_at_provider", "statement_differs", "unreadable"]
