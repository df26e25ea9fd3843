"""A correction leaves credit and time as if the mistake had never been made."""

from datetime import timedelta

import pytest

from risiti.common.clock import iso
from tests.features.subscriptions.isp import DAY, end_of
from tests.support.merchant import send

MINUTE = timedelta(minutes=1)


async def adjust(isp, shillings, **options):
    form = {"customer": "AB102", "amount_minor": shillings * 100, "currency": "KES", "reason": "Mistyped"}
    return await isp.merchant.post("/v1/adjustments", form, **options)


async def set_end(isp, subscription, until):
    form = {"until": iso(until), "reason": "Mistyped"}
    return await isp.merchant.request("POST", f"/v1/subscriptions/{subscription['id']}/set-end", form)


async def extend(isp, subscription, period):
    await isp.merchant.post(f"/v1/subscriptions/{subscription['id']}/extend", {"period": period, "reason": "Outage"})


@pytest.mark.parametrize(("days_later", "status"), [(0, "active"), (3, "active"), (100, "expired")])
async def test_a_wrong_opening_balance_is_corrected_with_the_months_it_bought(world, merchant, isp, days_later, status):
    await isp.plan(1500)
    file, headers = (
        "account,name,balance,plan\nAB102,Amina,15000,Home\n",
        {"Authorization": f"Bearer {merchant.api_key}"},
    )
    assert (
        await send(world.http, "POST", f"{merchant.url}/v1/customers/import", data=file, headers=headers)
    ).status == 200
    await world.until_idle()
    (subscription,) = await merchant.all("subscriptions")
    await world.advance(days=days_later)

    await adjust(isp, -13_500)

    after = await isp.fresh(subscription)
    assert (end_of(after), after["status"]) == (end_of(subscription) - 9 * 30 * DAY, status)
    assert (await isp.credit(subscription), await isp.debts_in_review()) == (0, [])


async def test_an_adjustment_is_made_once_buys_time_and_is_audited(world, merchant, isp):
    subscription = await isp.subscriber(days_left=5)

    first = await adjust(isp, 1200, key="goodwill")
    await world.db.execute("DELETE FROM risiti_idempotency_keys")

    assert await adjust(isp, 1200, key="goodwill") == first
    assert await merchant.all("adjustments", customer="AB102") == await isp.told("adjustment.created") == [first]
    assert (await isp.end(subscription), await isp.credit(subscription)) == (end_of(subscription) + 30 * DAY, 200)
    assert (await merchant.all("audit", subject=subscription["customer"]))[-1]["note"] == "KES 1,200.00: Mistyped"


async def test_an_adjustment_takes_only_unused_time_for_money_that_really_came(world, isp):
    subscription = await isp.subscriber()
    await isp.pay(1000)
    await world.advance(days=24)

    await adjust(isp, -500)

    assert ((await isp.fresh(subscription))["status"], await isp.credit(subscription)) == ("expired", -300)


async def test_a_debt_is_written_off_and_its_review_closes(world, merchant, isp):
    subscription = await isp.subscriber()
    code = await isp.pay(1000)
    await world.advance(days=12)
    await isp.reverse(code, 1000)

    await adjust(isp, 400)

    assert (await isp.credit(subscription), await isp.debts_in_review()) == (0, [])


@pytest.mark.parametrize("pays_on_day", [None, 2, 35])
async def test_whoever_got_anothers_money_owes_nothing_and_loses_nothing(world, merchant, isp, pays_on_day):
    wrong = await isp.subscriber(await isp.plan(period="P1M"), days_left=-5)
    await merchant.customer("AB103")
    (receipt,) = await merchant.all("receipts", number=await isp.pay(1000))
    expected = end_of(wrong)
    if pays_on_day:
        await world.advance(days=pays_on_day)
        await isp.pay(1000)
        control = await isp.subscriber(await isp.plan(period="P1M"), account="AB104")
        await isp.pay(1000, "AB104")
        expected = await isp.end(control)
    await world.advance(days=3)

    await merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": "AB103"})
    await world.until_idle()

    assert abs(await isp.end(wrong) - expected) < MINUTE
    assert (await isp.credit(wrong), await isp.debts_in_review()) == (0, [])


async def test_a_part_of_the_money_takes_back_its_share_of_the_time(isp):
    subscription = await isp.subscriber(await isp.plan(5000))
    code = await isp.pay(5000)
    end = await isp.end(subscription)

    await isp.reverse(code, 200)

    after = await isp.fresh(subscription)
    assert (after["status"], end_of(after), await isp.credit(subscription)) == ("active", end - 1.2 * DAY, 0)


@pytest.mark.parametrize("pays_meanwhile", [0, 1])
async def test_a_year_given_for_a_day_is_taken_back(world, isp, pays_meanwhile):
    subscription = await isp.subscriber()
    code = await isp.pay(1000)
    end = await isp.end(subscription)
    await extend(isp, subscription, "P1Y")
    if pays_meanwhile:
        code = await isp.pay(1000)

    right = end + DAY + pays_meanwhile * 30 * DAY
    assert end_of((await set_end(isp, subscription, right)).json) == right
    assert await isp.credit(subscription) == 0

    await isp.reverse(code, 1000)
    assert await isp.end(subscription) == right - 30 * DAY


async def test_an_end_within_bought_time_returns_its_value_which_waits_for_that_end(world, isp):
    subscription = await isp.subscriber(await isp.plan(reminders=["P3D"]))
    await isp.pay(3000)
    until = await isp.end(subscription) - 75 * DAY

    await set_end(isp, subscription, until)
    await world.advance(days=14)
    assert (await isp.end(subscription), await isp.credit(subscription)) == (until, 2500)
    refused = await set_end(isp, subscription, until - 10 * DAY)
    assert (refused.status, refused.json["errors"][0]["field"]) == (422, "until")

    await world.advance(days=1, seconds=1)
    assert (await isp.end(subscription), await isp.credit(subscription)) == (until + 60 * DAY, 500)


async def test_cancelling_returns_the_unstarted_months_and_restoring_buys_them_again(isp):
    subscription = await isp.subscriber(await isp.plan(period="P1M"), login="ab102")
    await isp.pay(3000)
    before = await isp.fresh(subscription)

    await isp.change(subscription, enabled=False)
    assert await isp.credit(subscription) == 2000
    restored = await isp.change(subscription, enabled=True)

    assert (restored["status"], restored["paid_until"], restored["login"]) == ("active", before["paid_until"], "ab102")
    assert await isp.credit(subscription) == 0


async def test_a_cancelled_subscription_gives_its_login_up_to_another(isp):
    old = await isp.subscriber(days_left=5, login="ab102")
    await isp.change(old, enabled=False)

    new = await isp.subscriber(account="AB103", days_left=5, login="ab102")

    assert ((await isp.fresh(old))["login"], (await isp.access(new))["may_log_in"]) == (None, True)


async def cash(isp, shillings, account):
    form = {"customer": account, "amount_minor": shillings * 100, "currency": "KES"}
    receipt = await isp.merchant.post("/v1/receipts", form)
    await isp.world.until_idle()
    return receipt


async def correct(isp, receipt, shillings):
    form = {"amount_minor": shillings * 100, "reason": "Mistyped"}
    await isp.merchant.post(f"/v1/receipts/{receipt['id']}/correct", form)
    await isp.world.until_idle()


@pytest.mark.parametrize(("days_left", "typed", "right"), [(20, 1500, None), (None, 15_000, 1500)])
async def test_a_slip_that_is_found_after_a_change_of_plan_ends_like_its_twin(merchant, isp, days_left, typed, right):
    home, fast = await isp.plan(1500, "P1M"), await isp.plan(3000, "P1M")
    slipped, twin = [await isp.subscriber(home, account, days_left) for account in ("AB102", "AB103")]
    receipt = await cash(isp, typed, "AB102")
    if right:
        await cash(isp, right, "AB103")
    for each in (slipped, twin):
        await isp.change(each, plan=fast["id"])

    if right:
        await correct(isp, receipt, right)
    else:
        await merchant.post(f"/v1/receipts/{receipt['id']}/void", {"reason": "Not theirs"})
        await isp.world.until_idle()

    assert abs(await isp.end(slipped) - await isp.end(twin)) < MINUTE
    assert await isp.credit(slipped) == await isp.credit(twin) == 0


@pytest.mark.parametrize("typed", [150, 15_000])
async def test_a_corrected_amount_renews_the_line_whose_price_it_is(world, merchant, isp, typed):
    home = await isp.subscriber(await isp.plan(1500), days_left=20)
    form = {"customer": "AB102", "plan": (await isp.plan(3000))["id"], "paid_until": iso(world.clock.now() + 3 * DAY)}
    fast = await merchant.post("/v1/subscriptions", form)

    await correct(isp, await cash(isp, typed, "AB102"), 1500)

    assert [await isp.end(each) - end_of(each) for each in (home, fast)] == [30 * DAY, 0 * DAY]
    assert await isp.credit(home) == 0
