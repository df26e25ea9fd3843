"""A change of plan makes no value and loses none."""

from datetime import timedelta

import pytest

from tests.features.subscriptions.isp import DAY, end_of

MINUTE = timedelta(minutes=1)


async def test_money_for_the_faster_plan_buys_it_once_the_clerk_changes_it(world, isp):
    subscription = await isp.subscriber(await isp.plan(1500), days_left=-3, login="ab102")
    await isp.pay(3500)
    paid_at = await isp.end(subscription) - 60 * DAY
    await world.advance(hours=5)

    changed = await isp.change(subscription, plan=(await isp.plan(3500, download_kbps=20, upload_kbps=10))["id"])

    assert (end_of(changed), await isp.credit(subscription)) == (paid_at + 30 * DAY, 0)
    assert (await isp.access(subscription))["download_kbps"] == 20


async def test_imported_time_is_worth_its_plans_price(world, isp):
    subscription = await isp.subscriber(await isp.plan(1500), days_left=330)

    changed = await isp.change(subscription, plan=(await isp.plan(10_000))["id"])

    assert (end_of(changed), await isp.credit(subscription)) == (end_of(subscription) - 300 * DAY, 6500)


async def test_a_downgrade_returns_the_unused_days(world, isp):
    subscription = await isp.subscriber(await isp.plan(9000))
    await isp.pay(9000)
    paid_at = await isp.end(subscription) - 30 * DAY
    await world.advance(days=3, hours=2)

    changed = await isp.change(subscription, plan=(await isp.plan(1500))["id"])

    assert (end_of(changed), await isp.credit(subscription)) == (paid_at + (3 + 5 * 30) * DAY, 600)


async def test_too_little_for_a_period_buys_a_part_and_changing_back_gives_it_all_again(world, isp):
    slow, fast = await isp.plan(1500), await isp.plan(9000)
    subscription = await isp.subscriber(slow)
    await isp.pay(3000)
    end = await isp.end(subscription)

    assert end_of(await isp.change(subscription, plan=fast["id"])) == end - 50 * DAY
    assert await isp.credit(subscription) == 0
    assert end_of(await isp.change(subscription, plan=slow["id"])) == end


async def test_given_time_keeps_its_length(world, merchant, isp):
    subscription = await isp.subscriber(await isp.plan(1000))
    await isp.pay(1000)
    end = await isp.end(subscription)
    await merchant.post(f"/v1/subscriptions/{subscription['id']}/extend", {"period": "P4D", "reason": "An outage"})

    changed = await isp.change(subscription, plan=(await isp.plan(2000))["id"])

    assert (end_of(changed), await isp.credit(subscription)) == (end - 15 * DAY + 4 * DAY, 0)


async def test_the_hours_of_a_day_under_way_are_not_charged_on_an_hourly_plan(world, isp):
    subscription = await isp.subscriber(await isp.plan(300))
    await isp.pay(300)
    await world.advance(hours=20)

    changed = await isp.change(subscription, plan=(await isp.plan(100, "PT1H"))["id"])

    assert abs(end_of(changed) - world.clock.now() - timedelta(hours=3)) < MINUTE


@pytest.mark.parametrize("called_off", [False, True])
async def test_a_change_at_the_periods_end_waits_and_what_is_paid_meanwhile_buys_the_new_plan(world, isp, called_off):
    slow, fast = await isp.plan(1000), await isp.plan(2000)
    subscription = await isp.subscriber(slow)
    await isp.pay(1000)
    end = await isp.end(subscription)

    changed = await isp.change(subscription, plan=fast["id"], when="period_end")
    assert (changed["plan"], changed["next_plan"], end_of(changed)) == (slow["id"], fast["id"], end)
    await isp.pay(2000)
    if called_off:
        await isp.change(subscription, plan=slow["id"])
    await world.advance(days=31)

    after = await isp.fresh(subscription)
    expected = (slow["id"], end + 60 * DAY) if called_off else (fast["id"], end + 30 * DAY)
    assert (after["plan"], end_of(after), after["next_plan"], after["status"]) == (*expected, None, "active")


async def test_a_change_for_someone_who_has_no_time_spends_nothing(isp):
    subscription = await isp.subscriber(days_left=-3)
    await isp.pay(400)

    changed = await isp.change(subscription, plan=(await isp.plan(2000))["id"])

    assert (changed["status"], await isp.credit(subscription)) == ("expired", 400)
