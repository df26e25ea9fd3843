"""Jobs that share a transaction come out as each would alone."""

import asyncio
from datetime import timedelta

import pytest

from risiti.features.subscriptions import buying
from risiti.features.subscriptions.handlers import handlers
from risiti.outbox import LeaseLost, leases
from tests.features.subscriptions.isp import DAY, Isp, end_of

pytestmark = pytest.mark.settings(worker=False)


async def claim(world):
    ours, now = handlers(world.engine), world.clock.now()
    lanes = [lane for lane in await leases.lanes(world.db, now) if lane.kind in ours]
    return await leases.claim(world.db, dict.fromkeys(lanes, 100), now, now + timedelta(minutes=1))


async def run(world, jobs):
    """Starts them together, as a worker does, and gives the type of what each returned or raised."""
    ours = handlers(world.engine)
    return [type(it) for it in await asyncio.gather(*(ours[job.kind].run(job) for job in jobs), return_exceptions=True)]


async def three_who_paid(isp):
    plan = await isp.plan()
    lines = [await isp.subscriber(plan, account, days_left=5) for account in ("A1", "A2", "A3")]
    for account in ("A1", "A2", "A3"):
        await isp.pay(1000, account)
    return lines


async def days_gained(isp, lines):
    return [(await isp.end(line) - end_of(line)) / DAY for line in lines]


async def statuses(world, jobs):
    return [await world.db.fetchval("SELECT status FROM jobs WHERE id = $1", job.id) for job in jobs]


async def test_renewals_of_two_tenants_and_their_jobs_share_one_commit(world, isp):
    merchant = await world.merchant()
    other = Isp(world, merchant, await merchant.connect("mpesa"))
    lines, theirs = await three_who_paid(isp), await other.subscriber(await other.plan(1000, "P7D"), "A1", days_left=5)
    await other.pay(1000, "A1")

    assert await run(world, await claim(world)) == [type(None)] * 4

    assert (await days_gained(isp, lines), await days_gained(other, [theirs])) == ([30, 30, 30], [7])
    commits = "SELECT xmin::text FROM periods UNION SELECT xmin::text FROM jobs WHERE status = 'done'"
    assert len(await world.db.fetch(commits)) == 1


async def test_two_jobs_about_one_customer_each_find_what_the_other_left(world, isp):
    line = await isp.subscriber(days_left=5)
    codes = [await isp.pay(1000) for _ in range(3)]
    await run(world, await claim(world))
    for code in codes[:2]:
        await isp.reverse(code, 1000)
    jobs = await claim(world)

    assert set(await run(world, jobs)) == {type(None)}

    assert (await days_gained(isp, [line]), await isp.credit(line)) == ([30], 0)
    assert set(await statuses(world, jobs)) == {"done"}
    assert [each["periods"] for each in await isp.told("receipt.settled")] == [1, 1, 1]
    commits = "SELECT DISTINCT xmin::text FROM jobs WHERE id = ANY ($1)"
    assert len(await world.db.fetch(commits, [job.id for job in jobs])) > 1


async def test_a_job_whose_lease_was_lost_has_no_effect_and_the_others_have_theirs(world, isp):
    lines, jobs = await three_who_paid(isp), await claim(world)
    await world.db.execute("UPDATE jobs SET attempt = attempt + 1 WHERE id = $1", jobs[1].id)

    assert await run(world, jobs) == [type(None), LeaseLost, type(None)]

    assert await days_gained(isp, lines) == [30, 0, 30]
    assert await statuses(world, jobs) == ["done", "running", "done"]


async def test_a_job_that_crashes_fails_alone(world, isp, monkeypatch):
    lines, jobs, spend = await three_who_paid(isp), await claim(world), buying.spend

    def crashing(subscriber):
        spend(subscriber)
        if subscriber.customer_id == lines[1]["customer"]:
            raise ZeroDivisionError

    monkeypatch.setattr(buying, "spend", crashing)

    assert await run(world, jobs) == [type(None), ZeroDivisionError, type(None)]

    assert await days_gained(isp, lines) == [30, 0, 30]
    assert await statuses(world, jobs) == ["done", "running", "done"]


async def test_expiries_in_one_batch_each_go_by_their_own_tenants_switch(world, isp):
    merchant = await world.merchant()
    other = Isp(world, merchant, None)
    lines = [await each.subscriber(days_left=1, login="amina") for each in (isp, other)]
    await isp.confirm_cutoffs()
    world.clock.advance(DAY + timedelta(minutes=1))

    assert await run(world, await claim(world)) == [type(None)] * 2

    assert [(await isp.access(line))["may_log_in"] for line in lines] == [False, True]
