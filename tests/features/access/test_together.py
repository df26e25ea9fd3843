"""Logins that are written together come out as each would alone."""

import asyncio

from risiti.features.access import recording
from risiti.features.access.batches import Batches
from risiti.features.access.radius import stock
from risiti.outbox import enqueue
from tests.features.access.isp import SPEED

LOGINS = ("amina", "baraka", "chege")


async def write_together(world, isp, subscriptions):
    await isp.tables.pool.execute("DELETE FROM radreply")
    now = world.clock.now()
    jobs = [recording.login_job(isp.merchant.tenant.id, each["id"], now, now) for each in subscriptions]
    await enqueue(world.db, jobs)
    await world.until_idle()
    return [await isp.merchant.get(f"/v1/jobs/{job.id}") for job in jobs]


async def test_logins_share_a_commit_and_one_that_is_refused_fails_alone(world, isp):
    subscriptions = [await isp.subscriber(login) for login in LOGINS]

    jobs = await write_together(world, isp, [*subscriptions, subscriptions[0]])

    assert [job["history"][0]["note"].split()[0] for job in jobs] == [*LOGINS, "amina"]
    rows = await isp.tables.pool.fetch("SELECT username, value, xmin::text FROM radreply ORDER BY 1")
    assert [tuple(row) for row in rows] == [(login, SPEED, rows[0]["xmin"]) for login in LOGINS]

    await isp.tables.pool.execute("ALTER TABLE radreply ADD CHECK (username <> 'baraka') NOT VALID")
    jobs = await write_together(world, isp, subscriptions)

    assert [(job["status"], job["failures"] > 0) for job in jobs] == [
        ("done", False),
        ("waiting", True),
        ("done", False),
    ]
    assert await isp.tables.pool.fetchval("SELECT array_agg(username ORDER BY username) FROM radreply") == [
        "amina",
        "chege",
    ]


async def test_one_users_lost_sessions_do_not_hide_anothers(isp, monkeypatch):
    monkeypatch.setattr(stock, "_SESSIONS_AT_MOST", 2)
    for number, login in enumerate(["amina", "baraka", "baraka", "baraka"]):
        await isp.tables.start_session("192.0.2.1", str(number), login, "10.0.0.1")

    class Radius:
        kind, fetch = "postgresql", isp.tables.pool.fetch

    assert [each.id for each in await stock.sessions(Radius, "amina", "baraka")] == ["0", "3", "2"]


async def test_a_silent_network_holds_up_only_its_own_jobs_and_those_then_share_a_call():
    calls, answering = [], asyncio.Event()

    async def run(items):
        calls.append(items)
        if items == ["first"]:
            await answering.wait()
        return [item.upper() for item in items]

    batches, waiting = Batches(run, 1), []
    for item in ("first", "second", "third"):
        waiting.append(asyncio.create_task(batches.submit("silent", item)))
        assert await batches.submit("other", "theirs") == "THEIRS"
    answering.set()

    assert await asyncio.gather(*waiting) == ["FIRST", "SECOND", "THIRD"]
    assert [each for each in calls if each != ["theirs"]] == [["first"], ["second", "third"]]
