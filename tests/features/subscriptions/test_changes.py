"""What a tenant does by hand."""

import asyncio

import pytest

from tests.features.subscriptions.isp import DAY, end_of


async def test_a_suspended_subscription_is_shut_out_and_buys_when_resumed(isp):
    subscription = await isp.subscriber(days_left=5, login="ab102")

    assert (await isp.change(subscription, suspended=True))["status"] == "suspended"
    await isp.pay(1000)
    assert ((await isp.access(subscription))["may_log_in"], await isp.credit(subscription)) == (False, 1000)
    resumed = await isp.change(subscription, suspended=False)

    assert (resumed["status"], end_of(resumed)) == ("active", end_of(subscription) + 30 * DAY)
    assert (await isp.access(subscription))["may_log_in"]
    assert len(await isp.told("subscription.resumed")) == 1


async def test_a_cancelled_subscription_is_shut_out_and_buys_nothing(isp):
    subscription = await isp.subscriber(days_left=5, login="ab102")

    assert (await isp.change(subscription, enabled=False))["status"] == "cancelled"
    await isp.pay(1000)

    assert ((await isp.access(subscription))["may_log_in"], await isp.credit(subscription)) == (False, 1000)


async def test_a_change_to_a_plan_reaches_its_subscribers(world, merchant, isp):
    await isp.confirm_cutoffs()
    plan = await isp.plan()
    subscription = await isp.subscriber(plan, days_left=-1, login="ab102")

    for change in ({"grace": "P3D"}, {"download_kbps": 2000, "upload_kbps": 1000}):
        await merchant.patch(f"/v1/plans/{plan['id']}", change)
        await world.until_idle()

    access = await isp.access(subscription)
    assert (access["status"], access["may_log_in"], access["upload_kbps"]) == ("grace", True, 1000)
    assert len(await isp.told("subscription.access_changed")) == 3


async def test_an_extension_is_audited_and_its_key_never_expires(world, merchant, isp):
    subscription = await isp.subscriber(days_left=50)
    path, form = f"/v1/subscriptions/{subscription['id']}/extend", {"period": "P2D", "reason": "An outage"}
    assert (await merchant.request("POST", path, form, key=None)).status == 400

    await asyncio.gather(*(merchant.post(path, form, key="outage") for _ in range(3)))
    await world.db.execute("DELETE FROM risiti_idempotency_keys")
    assert (await merchant.request("POST", path, form | {"period": "P3D"}, key="outage")).status == 422
    again = await merchant.post(path, form, key="outage")

    assert end_of(again) == end_of(subscription) + 2 * DAY
    (given,) = [each for each in await merchant.all("audit", subject=again["id"]) if each["note"] == "given: An outage"]
    assert (given["before"], given["after"]) == (subscription["paid_until"], again["paid_until"])
    assert given["actor"] != "engine"
    for until, status in [("2020-01-01T00:00:00Z", 422), ("2095-01-01T00:00:00Z", 200)]:
        assert (await merchant.request("POST", path, {"until": until, "reason": "Staff"})).status == status
    assert (await isp.end(subscription)).year == 2095


async def test_a_login_is_one_subscriptions_even_in_a_race(merchant, isp):
    plan = await isp.plan()
    customers = [await merchant.customer(f"AB{number}") for number in range(4)]

    forms = [{"customer": each["id"], "plan": plan["id"], "login": "ab102"} for each in customers]
    replies = await asyncio.gather(*(merchant.request("POST", "/v1/subscriptions", form) for form in forms))

    assert sorted(reply.status for reply in replies) == [201, 409, 409, 409]
    (holder,) = await merchant.all("subscriptions", login="ab102")
    await isp.change(holder, login=None)
    assert (await isp.subscriber(plan, login="ab102"))["login"] == "ab102"


async def test_bad_terms_are_refused_by_name(merchant):
    good = {"name": "Home", "amount_minor": 100_000, "currency": "KES", "period": "P1M"}
    bad = [("period", each) for each in ("P0D", "1 month", "P1M2D", "P3H", "PT1D", "P11Y", "P99999W", "P1M\n")]

    for field, value in [*bad, ("grace", "P1M"), ("reminders", ["soon"]), ("upload_kbps", 1000), ("amount_minor", 0)]:
        reply = await merchant.request("POST", "/v1/plans", good | {field: value})
        assert (reply.status, reply.json["detail"].startswith(field)) == (422, True), value


@pytest.mark.parametrize("resource", ["plans", "subscriptions"])
async def test_another_tenant_sees_and_changes_nothing(world, merchant, isp, resource):
    subscription, stranger = await isp.subscriber(), await world.merchant()
    (row,) = await merchant.all(resource)
    await stranger.customer("AB102")

    replies = [
        await stranger.request("GET", f"/v1/{resource}/{row['id']}"),
        await stranger.request("PATCH", f"/v1/{resource}/{row['id']}", {"enabled": False}),
        await stranger.request("POST", "/v1/subscriptions", {"customer": "AB102", "plan": subscription["plan"]}),
    ]

    assert ([reply.status for reply in replies], await stranger.all(resource)) == ([404] * 3, [])
