"""Leases, fencing and fairness, on a real database."""

import asyncio
import random
from collections import Counter
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest

from risiti import outbox
from risiti.outbox import Handler, LeaseLost, NewJob, Worker, leases
from risiti.outbox.fairness import share_out
from risiti.outbox.handler import Lane
from risiti.outbox.leases import Ending
from tests.support.helpers import eventually

pytestmark = pytest.mark.settings(worker=False)
LANE = Lane("ten_a", "test", "")


async def add(world, count=1, tenant="ten_a", lane=""):
    now = world.clock.now()
    await outbox.enqueue(
        world.db, [NewJob(tenant_id=tenant, kind="test", lane=lane, run_at=now, created_at=now) for _ in range(count)]
    )


async def statuses(world):
    return Counter(row["status"] for row in await world.db.fetch("SELECT status FROM jobs"))


@asynccontextmanager
async def running(world, handler, lease_seconds=10):
    worker = Worker(world.db, world.clock, {"test": handler}, lease_seconds)
    task = asyncio.create_task(worker.run())
    yield
    worker.stop()
    await task


async def test_two_workers_run_each_job_once(world):
    runs = Counter()

    async def run(job):
        runs[job.id] += 1

    await add(world, 500)
    async with running(world, Handler(run)), running(world, Handler(run)):
        await eventually(lambda: len(runs) == 500)

    assert set(runs.values()) == {1}
    assert await statuses(world) == {"done": 500}


async def test_a_stale_worker_cannot_end_a_job_that_was_taken_from_it(world):
    await add(world)
    now = world.clock.now()
    (stale,) = await leases.claim(world.db, {LANE: 1}, now, now - timedelta(seconds=1))
    taken, release = asyncio.Event(), asyncio.Event()

    async def run(job):
        taken.set()
        await release.wait()

    async with running(world, Handler(run)):
        await taken.wait()
        await leases.end(world.db, [Ending(stale, "dead", now, 9, None)], now)
        with pytest.raises(LeaseLost):
            await outbox.finish(world.db, stale, now)
        assert await statuses(world) == {"running": 1}
        release.set()

    (job,) = await world.db.fetch("SELECT * FROM jobs")
    assert (job["status"], job["attempt"], [each["ok"] for each in job["history"]]) == ("done", 2, [False, True])


async def test_a_job_that_keeps_killing_its_worker_dies(world):
    await add(world)
    now = world.clock.now()
    await leases.claim(world.db, {LANE: 1}, now, now - timedelta(seconds=1))
    await world.db.execute("UPDATE jobs SET failures = 2")

    async def is_dead():
        return await statuses(world) == {"dead": 1}

    async with running(world, Handler(pytest.fail, backoff_seconds=(0, 0))):
        assert await eventually(is_dead)


async def test_a_long_job_keeps_its_lease(world):
    async def run(job):
        await asyncio.sleep(3)

    async def is_done():
        return await statuses(world) == {"done": 1}

    await add(world)
    async with running(world, Handler(run), lease_seconds=2):
        await eventually(is_done)

    assert await world.db.fetchval("SELECT attempt FROM jobs") == 1


async def test_stuck_lanes_delay_nobody_else(world):
    release, done = asyncio.Event(), set()

    async def run(job):
        if job.lane.startswith("stuck"):
            await release.wait()
        done.add((job.tenant_id, job.lane))

    for lane in range(40):
        await add(world, 30, lane=f"stuck {lane}")
    async with running(world, Handler(run)):
        await eventually(lambda: world.db.fetchval("SELECT count(*) > 200 FROM jobs WHERE status = 'running'"))
        await add(world, lane="well")
        await add(world, tenant="ten_b")
        await eventually(lambda: len(done) == 2)
        assert done == {("ten_a", "well"), ("ten_b", "")}
        release.set()


def test_shares_respect_every_limit():
    dice = random.Random(7)
    for _ in range(500):
        lanes = [Lane(f"ten_{dice.randrange(5)}", "test", str(number)) for number in range(dice.randint(1, 12))]
        due = {lane: dice.randint(1, 32) for lane in lanes}
        running = {lane: dice.randint(0, limit) for lane, limit in due.items() if dice.random() < 0.5}
        slots = sum(running.values()) + dice.randint(0, 60)

        shares = share_out(due, running, slots)

        assert sum(shares.values()) + sum(running.values()) <= slots
        assert all(0 < size <= due[lane] - running.get(lane, 0) for lane, size in shares.items())
        assert shares or slots == sum(running.values()) or all(running.get(lane) for lane in lanes)


async def test_a_new_job_is_found_without_a_look_at_every_lane(world, monkeypatch):
    monkeypatch.setattr("risiti.outbox.worker._POLL_SECONDS", 3600)
    listening, runs = (
        "SELECT true FROM pg_stat_activity WHERE query LIKE 'LISTEN%' AND datname = current_database()",
        [],
    )

    async def run(job):
        runs.append(job.tenant_id)
        if not job.failures:
            raise outbox.Retry("Once more.")

    async with running(world, Handler(run, backoff_seconds=(0.01,))):
        await eventually(lambda: world.db.fetchval(listening))
        monkeypatch.delattr(leases, "lanes")
        await add(world, tenant="ten_b")
        await eventually(lambda: runs == ["ten_b", "ten_b"])
