"""Reminders, grace, expiry and the switch on cut-offs."""

import pytest

from risiti.app import working
from tests.features.subscriptions.isp import DAY, end_of


async def test_reminders_then_grace_then_expiry(world, merchant, isp):
    await isp.confirm_cutoffs()
    plan = await isp.plan(grace="P2D", reminders=["P3D", "P1D"], download_kbps=10_000, upload_kbps=5000)
    subscription = await isp.subscriber(plan, days_left=5, login="ab102")
    await isp.pay(600)
    access = await isp.access(subscription)
    assert (access["until"], access["download_kbps"]) == (end_of(subscription) + 2 * DAY, 10_000)

    seen = []
    for _ in range(8):
        await world.advance(days=1)
        access = await isp.access(subscription)
        seen.append((access["status"], access["may_log_in"], len(await isp.told("subscription.reminder"))))

    assert seen == [
        *(("active", True, reminders) for reminders in (0, 1, 1, 2)),
        *[("grace", True, 2)] * 2,
        *[("expired", False, 2)] * 2,
    ]
    assert [each["due_minor"] for each in await isp.told("subscription.expired")] == [40_000]
    assert len(await isp.told("subscription.access_changed")) == 2


async def test_a_renewal_in_grace_adds_to_the_end_and_the_new_end_gets_its_own_reminder(world, isp):
    subscription = await isp.subscriber(await isp.plan(grace="P2D", reminders=["P3D", "P40D"]), days_left=1)
    await world.advance(days=2)

    await isp.pay(1000)
    await world.advance(days=27)

    ends = [end_of(each) for each in await isp.told("subscription.reminder")]
    assert ends == [end_of(subscription), end_of(subscription) + 30 * DAY]


async def test_the_sample_events_have_the_fields_of_real_ones(world, merchant, isp):
    await isp.subscriber(days_left=-1)
    await isp.pay(1000)
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url})

    for type in ("subscription.extended", "subscription.expired"):
        sent = await merchant.post(f"/v1/endpoints/{endpoint['id']}/test", {"type": type})
        assert [each.keys() for each in await isp.told(type)] == [sent["event"]["data"].keys()]


async def test_a_timer_that_is_replayed_early_still_ends_the_subscription(world, merchant, isp):
    subscription = await isp.subscriber(days_left=1)
    (timer,) = await merchant.all("jobs", kind="subscription.wake")

    await merchant.post(f"/v1/jobs/{timer['id']}/replay")
    await world.advance(days=1)

    assert (await isp.fresh(subscription))["status"] == "expired"


@pytest.mark.settings(worker=False)
async def test_a_delayed_expiry_does_not_follow_a_payment(world, isp):
    await isp.confirm_cutoffs()
    subscription = await isp.subscriber(days_left=1, login="ab102")
    await world.advance(days=1, minutes=5)
    await isp.pay(1000)

    async with working(world.engine) as world.worker:
        await world.until_idle()

    assert await isp.end(subscription) == end_of(subscription) + 30 * DAY
    assert await isp.told("subscription.expired") == await isp.told("subscription.cut_off") == []


@pytest.mark.settings(worker=False)
async def test_days_without_service_while_no_timer_ran_are_not_charged(world, isp):
    subscription = await isp.subscriber(days_left=1, login="ab102")
    await world.db.execute("UPDATE jobs SET run_at = run_at + '9 days'")  # So that the payment's job comes first.
    await world.advance(days=4)
    await isp.pay(1000)

    async with working(world.engine) as world.worker:
        await world.until_idle()

    assert (await isp.end(subscription) - end_of(subscription)).days == 33


async def test_nobody_is_cut_off_until_the_tenant_confirms(world, merchant, isp):
    subscription = await isp.subscriber(days_left=1, login="ab102")
    await world.advance(days=2)
    access = await isp.access(subscription)
    assert (access["status"], access["may_log_in"], access["until"]) == ("expired", True, None)

    refused = await merchant.request("POST", "/v1/subscriptions/cutoffs/confirm", {"at_most": 0})
    switch = await merchant.get("/v1/subscriptions/cutoffs")
    assert (refused.status, switch["state"], switch["waiting"]) == (409, "off", 1)

    assert (await merchant.post("/v1/subscriptions/cutoffs/confirm"))["waiting"] == 1
    await world.until_idle()
    assert not (await isp.access(subscription))["may_log_in"]
    assert (await merchant.post("/v1/subscriptions/cutoffs/pause"))["state"] == "paused"
    assert not (await isp.access(subscription))["may_log_in"]


@pytest.mark.parametrize(("wave_percent", "cut_off"), [(10, 1), (100, 22)])
async def test_a_wave_pauses_cut_offs_before_its_first_until_they_are_confirmed(world, isp, wave_percent, cut_off):
    await isp.confirm_cutoffs(wave_percent=wave_percent)
    plan = await isp.plan()
    for number in range(22):
        await isp.subscriber(plan, f"AB{number}", days_left=2 if number else 1, login=f"ab{number}")

    await world.advance(days=1)
    await world.advance(days=1)

    assert len(await isp.told("subscription.cut_off")) == cut_off
    assert [each["waiting"] for each in await isp.told("cutoffs.paused")] == ([21] if cut_off == 1 else [])
    await isp.confirm_cutoffs()
    assert len(await isp.told("subscription.cut_off")) == 22
