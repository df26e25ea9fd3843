"""What the released version told customers, and its templates and listeners, still count after the upgrade."""

from datetime import timedelta

from risiti.outbox.event_types import SUBSCRIPTION_EVENTS
from tests.support.corrections import enter, void
from tests.support.helpers import eventually


async def test_an_end_and_a_sum_that_were_told_before_the_upgrade_are_corrected_after_it(released):
    merchant, sms = await released.merchant(), released.sandbox.sms["africastalking"]
    mpesa = await merchant.connect()
    await merchant.post("/v1/channels", sms.channel())
    await merchant.patch("/v1/message-templates/receipt_short", {"text": "Bado {due}, {name}."})
    form = {"name": "Home", "amount_minor": 100_000, "currency": "KES", "period": "P30D"}
    plan = await merchant.post("/v1/plans", form)
    lines, end = {}, (released.clock.now() + timedelta(days=10)).isoformat()
    for number, (account, shillings) in enumerate({"PAID": 1000, "SHORT": 600}.items()):
        await merchant.customer(account, phone=f"071100010{number}")
        form = {"customer": account, "plan": plan["id"], "paid_until": end}
        lines[account] = await merchant.post("/v1/subscriptions", form)
        await mpesa.confirm(f"UAA100000{number}", shillings, account)

    async def both_sent():
        return len(await merchant.all("messages", status="sent")) == 2

    await eventually(both_sent)

    world = await released.upgrade()
    await world.advance_to(hour=10)
    for line in lines.values():
        await merchant.patch(f"/v1/subscriptions/{line['id']}", {"login": line["id"]})
    await world.until_idle()
    assert len(sms.sent) == 2
    await merchant.post(f"/v1/subscriptions/{lines['PAID']['id']}/extend", {"period": "P1D", "reason": "An outage"})
    await world.until_idle()
    await merchant.patch(f"/v1/plans/{plan['id']}", {"amount_minor": 90_000})
    await world.until_idle()
    await mpesa.confirm("UAA1000009", 100, "SHORT", at=world.clock.now())
    await world.until_idle()

    new_end, new_sum, receipt = (each.text for each in sms.sent[2:])
    assert ("is now paid up to" in new_end, "is now KES 300" in new_sum) == (True, True)
    assert receipt == "TEST Bado KES 200, A customer."
    assert await world.db.fetchval("SELECT types FROM listeners WHERE kind = 'message.reminder'") == SUBSCRIPTION_EVENTS


async def test_a_receipt_that_was_texted_before_the_upgrade_and_voided_after_it_is_told(released):
    merchant, sms = await released.merchant(), released.sandbox.sms["africastalking"]
    await merchant.post("/v1/channels", sms.channel())
    await merchant.customer("AB102", phone="0711000102")
    receipt = await enter(merchant, 5000, customer="AB102")

    async def is_sent():
        return await merchant.all("messages", status="sent")

    await eventually(is_sent)
    world = await released.upgrade()
    await void(merchant, receipt)
    await world.until_idle()

    assert ["was a mistake" in each.text for each in sms.sent] == [False, True]
