"""What the next login gets from RADIUS. `test_backends.py` has what every backend shares."""

from datetime import datetime, timedelta

import pytest

from risiti.features.access.radius import stock
from tests.features.access.isp import PLAN, SPEED


async def may_log_in(isp, login):
    expiration = (await isp.tables.attributes(login)).get("Expiration")
    return expiration is None or int(expiration) > isp.world.clock.now().timestamp()


async def test_taking_a_login_over_changes_two_attributes_and_no_session(isp):
    router = await isp.router(method="coa")
    theirs = {"Cleartext-Password": "her own", "Simultaneous-Use": "1"}
    for login in ("amina", "stranger"):
        for attribute, value in [*theirs.items(), ("Expiration", "1 Jan 2020"), ("expiration", "2 Jan 2020")]:
            await isp.insert("radcheck", login, attribute, value)
        await isp.insert("radreply", login, "Mikrotik-Rate-Limit", "1M/1M")
    stranger = await isp.tables.attributes("stranger")
    await router.connect("amina")

    subscription = await isp.subscriber("amina")

    end = datetime.fromisoformat(subscription["paid_until"]) + timedelta(hours=1)
    ours = {"Expiration": str(int(end.timestamp())), "Mikrotik-Rate-Limit": SPEED}
    assert await isp.tables.attributes("amina") == theirs | ours
    assert (await isp.tables.attributes("stranger"), router.datagrams) == (stranger, [])

    await isp.merchant.post("/v1/subscriptions/cutoffs/pause", {})
    await isp.world.until_idle()
    assert "Expiration" not in await isp.tables.attributes("amina")


async def test_a_plan_without_a_speed_removes_only_a_speed_of_ours(world, isp):
    ours = await isp.subscriber("amina")
    isp.plan = await isp.merchant.post("/v1/plans", PLAN | {"name": "Unlimited"})
    await isp.insert("radreply", "baraka", "Mikrotik-Rate-Limit", "1M/1M")

    await isp.change(ours, plan=isp.plan["id"])
    await isp.subscriber("baraka")
    await isp.pay("baraka")
    await world.until_idle()

    speeds = [(await isp.tables.attributes(each)).get("Mikrotik-Rate-Limit") for each in ("amina", "baraka")]
    assert speeds == [None, "1M/1M"]


async def test_a_write_that_went_stale_is_repaired_by_the_job_that_made_it(world, isp, monkeypatch):
    router, subscription = await isp.router(), await isp.subscriber("amina")
    session, real_sessions = await router.connect("amina"), stock.sessions

    async def sessions(*args):  # After the write, and with no event that could bring another job.
        await world.db.execute("UPDATE subscriptions SET suspended = false, status = 'active', cut_off_at = NULL")
        return await real_sessions(*args)

    monkeypatch.setattr(stock, "sessions", sessions)
    await isp.change(subscription, suspended=True)
    await world.until_idle()

    assert await may_log_in(isp, "amina")
    assert router.sessions == [session]


async def test_many_jobs_for_one_login_leave_one_row_of_each(world, isp):
    await isp.subscriber("amina")
    for _ in range(8):
        await isp.pay("amina")
        await isp.merchant.patch(f"/v1/radius_databases/{isp.database['id']}", {})
    await world.until_idle()

    assert await isp.tables.pool.fetchval("SELECT count(*) FROM (TABLE radcheck UNION ALL TABLE radreply) AS t") == 3


@pytest.mark.parametrize("payments", [1, 2, 3])
async def test_periods_that_ran_out_before_the_login_could_be_opened_are_given_back(world, isp, merchant, payments):
    isp.plan = await merchant.post("/v1/plans", PLAN | {"period": "PT3H"})
    subscription = await isp.subscriber("amina", days_left=-1)
    await isp.tables.pool.execute("ALTER TABLE radcheck RENAME TO away")
    for _ in range(payments):
        await isp.pay("amina")
        await world.advance(hours=5)

    await isp.tables.pool.execute("ALTER TABLE away RENAME TO radcheck")
    await isp.until_done("radius.login")

    end = datetime.fromisoformat((await merchant.fresh("subscriptions", subscription))["paid_until"])
    assert await may_log_in(isp, "amina")
    assert timedelta() <= world.clock.now() + payments * timedelta(hours=3) - end < timedelta(hours=1)


@pytest.mark.parametrize("pays_after_hours", [1, 30])
async def test_a_renewal_starts_once_it_is_written_if_the_old_end_shut_the_login(
    world, isp, merchant, pays_after_hours
):
    isp.plan = await merchant.post("/v1/plans", PLAN | {"period": "P7D"})
    subscription = await isp.subscriber("amina", days_left=1)
    await isp.tables.pool.execute("ALTER TABLE radcheck RENAME TO away")
    await world.advance(hours=pays_after_hours)
    await isp.pay("amina")
    await world.advance(days=2)
    assert await isp.restoring_since(subscription) is not None

    await isp.tables.pool.execute("ALTER TABLE away RENAME TO radcheck")
    await isp.until_done("radius.login")

    restored = await merchant.fresh("subscriptions", subscription)
    assert await may_log_in(isp, "amina") and restored["restoring_since"] is None
    end = datetime.fromisoformat(restored["paid_until"])
    assert timedelta() <= world.clock.now() + timedelta(days=7) - end < timedelta(hours=1)


async def test_no_time_is_owed_for_while_the_database_was_disabled(world, isp, merchant):
    subscription, path = await isp.subscriber("amina"), f"/v1/radius_databases/{isp.database['id']}"
    await merchant.patch(path, {"enabled": False})
    await isp.pay("amina")
    await world.advance(days=20)
    end = (await merchant.fresh("subscriptions", subscription))["paid_until"]

    await merchant.patch(path, {"enabled": True})
    await world.until_idle()

    assert await may_log_in(isp, "amina")
    assert (await merchant.fresh("subscriptions", subscription))["paid_until"] == end


async def test_a_late_renewal_that_kept_nobody_waiting_is_not_made_up_for_later(world, isp, merchant):
    path = f"/v1/radius_databases/{isp.database['id']}"
    await merchant.patch(path, {"enabled": False})
    subscription = await isp.subscriber("amina", days_left=-1)
    await isp.pay("amina")
    await world.until_idle()
    await merchant.patch(path, {"enabled": True})
    await world.advance(days=40)

    given = await merchant.post(f"/v1/subscriptions/{subscription['id']}/extend", {"period": "P1D", "reason": "A day"})
    await world.until_idle()

    assert await may_log_in(isp, "amina")
    assert (await merchant.fresh("subscriptions", subscription))["paid_until"] == given["paid_until"]
