"""What subscribers are told."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from risiti.app import working

END = datetime(2099, 1, 31, 21, 30, tzinfo=UTC)  # 1 February in Nairobi.


@pytest.fixture
def subscribe(world, merchant, customer):
    async def subscribe(paid_until):
        form = {"name": "Home 10", "amount_minor": 100_000, "currency": "KES", "period": "P1M", "reminders": ["P3D"]}
        plan = await merchant.post("/v1/plans", form)
        form = {"customer": customer["id"], "plan": plan["id"], "paid_until": paid_until.isoformat()}
        return await merchant.post("/v1/subscriptions", form)

    return subscribe


async def test_a_receipt_says_what_is_due_or_the_new_end_date_in_the_tenants_zone(world, mpesa, sms, subscribe):
    await subscribe(END)
    for code, shillings in (("UAA1000001", 600), ("UAA1000002", 700), ("UAA1000003", 3000)):
        await asyncio.gather(*(mpesa.confirm(code, shillings, "AB102") for _ in range(4)))
        await world.until_idle()

    assert [text.text.removeprefix("TEST A business: we received ") for text in sms.sent] == [
        "KES 600 (UAA1000001) for account AB102. KES 400 is still due to renew. "
        f"Pay to paybill {mpesa.account}, account AB102.",
        "KES 700 (UAA1000002) for account AB102. You are paid up to 1 Mar 2099 00:30.",
        "KES 3,000 (UAA1000003) for account AB102. You are paid up to 1 Jun 2099 00:30.",
    ]


async def test_a_reminder_comes_before_the_end_and_a_notice_after(world, merchant, sms, subscribe):
    await world.advance_to(hour=10)
    await subscribe(world.clock.now() + timedelta(days=5))
    for days in (1, 2, 1, 2, 1):
        await world.advance(days=days)

    assert [message["kind"] for message in await merchant.all("messages", status="sent")] == ["reminder", "expiry"]
    assert [text.text.endswith("Pay KES 1,000 to account AB102 to renew.") for text in sms.sent] == [True, True]


async def test_a_delayed_reminder_never_follows_a_payment_and_renewal_waits_for_no_gateway(
    world, merchant, mpesa, sms, subscribe
):
    await world.advance_to(10)
    subscription = await subscribe(world.clock.now() + timedelta(days=4))
    sms.plan.request = "outage"
    await world.advance(days=2)
    await mpesa.confirm("UAA1000001", 1000, "AB102", at=world.clock.now())
    await world.until_idle()
    assert (await merchant.fresh("subscriptions", subscription))["paid_until"] > subscription["paid_until"]

    sms.plan.request = "answers"
    await world.advance(hours=1)
    told = [(message["kind"], message["status"]) for message in await merchant.all("messages")]
    assert (told, len(sms.sent)) == ([("reminder", "withdrawn"), ("receipt", "sent")], 1)


@pytest.mark.settings(worker=False)
async def test_a_batch_of_old_payments_gives_one_text_with_the_last_end_date(world, mpesa, sms, subscribe):
    await subscribe(END)
    for month in (3, 2, 1):
        await mpesa.confirm(f"UAA100000{month}", 1000, "AB102", at=world.clock.now() - timedelta(days=30 * month))
    world.worker = await world.stack.enter_async_context(working(world.engine))
    await world.until_idle()
    # As the wait for a login moves it, which is no later payment.
    await world.db.execute(
        "UPDATE subscriptions SET paid_until = paid_until + '1 s', grace_until = grace_until + '1 s'"
    )
    await world.advance(minutes=11)

    assert [text.text.endswith("paid up to 1 May 2099 00:30.") for text in sms.sent] == [True]
