"""Subscriptions that the released version stored keep the value of their time."""

from datetime import timedelta

from risiti.common.clock import iso
from tests.features.subscriptions.isp import DAY, end_of


async def test_imported_bought_and_given_time_are_told_apart(released):
    merchant = await released.merchant()
    mpesa, until = await merchant.connect(), released.clock.now() + 60 * DAY
    form = {"name": "Home", "currency": "KES", "period": "P30D"}
    slow, fast = [await merchant.post("/v1/plans", form | {"amount_minor": minor}) for minor in (100_000, 300_000)]
    subscriptions = []
    for account in ("AB102", "AB103"):
        await merchant.customer(account)
        form = {"customer": account, "plan": slow["id"], "paid_until": iso(until)}
        subscriptions.append(await merchant.post("/v1/subscriptions", form))
    await merchant.post(f"/v1/subscriptions/{subscriptions[0]['id']}/extend", {"period": "P4D", "reason": "Outage"})
    await mpesa.confirm("UAA1000001", 1000, "AB102")

    world = await released.upgrade()
    await world.until_idle()

    ends = [
        end_of(await merchant.patch(f"/v1/subscriptions/{each['id']}", {"plan": fast["id"]})) for each in subscriptions
    ]
    for end, days in zip(ends, (30 + 4, 20), strict=True):
        assert abs(end - (until - 60 * DAY + days * DAY)) < timedelta(minutes=1)

    action = await merchant.post("/v1/bulk_actions", {"selection": {}, "action": {"kind": "change_tags", "add": ["A"]}})
    await merchant.post(f"/v1/bulk_actions/{action['id']}/confirm")
    await world.until_idle()
    assert [(each["state"], each["tags"]) for each in await merchant.all("subscribers")] == [("active", ["a"])] * 2
