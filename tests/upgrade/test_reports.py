"""What the released version booked is reported on the right days, and under the right plans."""

from datetime import timedelta

from tests.support.helpers import eventually
from tests.support.reports import figures, sheet


async def test_old_entries_count_when_their_money_moved_and_old_periods_are_of_the_plan_that_was_bought(released):
    merchant, now = await released.merchant(), released.clock.now()
    mpesa, form = await merchant.connect(), {"currency": "KES", "period": "P30D"}
    slow, fast = [
        await merchant.post("/v1/plans", form | {"name": name, "amount_minor": minor})
        for name, minor in (("Slow", 300_000), ("Fast", 600_000))
    ]
    await merchant.customer("AB102")
    line = await merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": slow["id"]})
    await mpesa.confirm("UAA1000001", 9000, "AB102", at=now - timedelta(40))

    async def has_bought():
        return (await merchant.fresh("subscriptions", line))["paid_until"]

    await eventually(has_bought)
    await merchant.patch(f"/v1/subscriptions/{line['id']}", {"plan": fast["id"]})  # Two of its three periods go back.

    world = await released.upgrade(worker=False)

    earlier = await sheet(merchant, "trial-balance", until=(now - timedelta(30)).date())
    assert figures(earlier, "account", "closing") == {f"provider:{mpesa.id}": (9000,), "customer": (-9000,)}
    world.clock.advance(timedelta(9))
    assert figures(await sheet(merchant, "sales"), "name", "sold", "earned", "in_advance") == {
        "Slow": (3000, 1000, 2000),
        "Fast": (6000, 0, 6000),
    }
