from datetime import timedelta

import pytest

from risiti.features.imports import uploads
from risiti.features.operations import catalogue, pruning
from risiti.outbox import NewJob, enqueue
from tests.support.console import signed_in

PRUNED = {"jobs", "risiti_idempotency_keys", "sessions", "throttles", "uploads"}


async def _counts(db):
    return {table: await db.fetchval(f"SELECT count(*) FROM {table}") for table in await catalogue.tables(db)}


@pytest.mark.settings(worker=False)
async def test_only_what_has_served_its_purpose_goes(world, merchant, mpesa, monkeypatch):
    monkeypatch.setattr(pruning, "_BATCH", 2)
    db, now = world.db, world.clock.now()
    payment = await merchant.post("/v1/payments", mpesa.form(), key="the-same")
    await mpesa.call_back(payment, "UAA1000001")
    await signed_in(merchant)
    await uploads.keep(world.engine, merchant.tenant.id, b"a file")
    await db.execute("INSERT INTO throttles VALUES ('', 1, $1)", now + timedelta(minutes=1))
    for lane, status, once, days in [
        *[("named", "done", f"guard {number}", 0) for number in range(4)],
        *[("old", "done", None, 0)] * 5,
        ("dead", "dead", None, 0),
        ("waiting", "waiting", None, 0),
        ("finished lately", "done", None, 20),
    ]:
        job = NewJob(tenant_id=merchant.tenant.id, kind="test", lane=lane, once=once, run_at=now, created_at=now)
        await enqueue(db, [job])
        finished_at = None if status == "waiting" else now + timedelta(days=days)
        await db.execute("UPDATE jobs SET status = $2, finished_at = $3 WHERE id = $1", job.id, status, finished_at)
    before = await _counts(db)
    assert not any((await pruning.prune(world.engine)).values())

    world.clock.advance(timedelta(days=31))
    await pruning.prune(world.engine)

    after = await _counts(db)
    assert {table for table in before if before[table] != after[table]} == PRUNED
    assert [after[table] for table in PRUNED - {"jobs"}] == [0, 0, 0, 0]
    lanes = await db.fetch("SELECT lane, count(*) FROM jobs WHERE kind = 'test' GROUP BY lane")
    assert dict(map(tuple, lanes)) == {"named": 4, "dead": 1, "waiting": 1, "finished lately": 1}
    assert (await merchant.post("/v1/payments", mpesa.form(), key="the-same"))["id"] == payment["id"]
    assert len(mpesa.charges) == 1


async def test_one_timer_prunes_again_and_again(world, merchant):
    for _ in range(2):
        await pruning.set_timer(world.db, world.clock.now())

    for _ in range(2):
        await signed_in(merchant)
        await world.advance(hours=13)
        assert await world.db.fetchval("SELECT count(*) FROM sessions") == 0
    assert await world.db.fetchval("SELECT count(*) FROM jobs WHERE kind = $1", pruning.PRUNE_JOB) == 1
