"""Who is told what when money comes, and by which channel."""

import asyncio
from datetime import timedelta

import pytest

from risiti.features.messages import sending
from risiti.infra.db import columns
from risiti.outbox import Job, LeaseLost
from tests.features.payments.test_code_unknown import CODE, both_notices_at_a_till
from tests.support.helpers import eventually

PHONE = "+254711000102"
RECEIPT = "TEST A business: we received KES 600 (UAA1000001) for account AB102. Thank you."


async def pay(world, mpesa, code="UAA1000001", shillings=600, account="AB102", **more):
    await mpesa.confirm(code, shillings, account, **more)
    await world.until_idle()


async def story(merchant):
    (message,) = await merchant.all("messages", kind="receipt")
    return message["status"], [(each["medium"], each["result"]) for each in message["history"]]


async def test_four_notices_give_one_sms_to_the_stored_number(world, merchant, mpesa, sms, mailbox, customer):
    await asyncio.gather(*(mpesa.confirm("UAA1000001", 600, "AB102", MSISDN="254722000999") for _ in range(4)))
    await world.until_idle()

    assert [(text.to, text.text) for text in sms.sent] == [(PHONE, RECEIPT)]
    assert mailbox.mails == []
    assert await story(merchant) == ("sent", [("sms", "sent")])
    (receipt,) = await merchant.all("receipts")
    (message,) = await merchant.all("messages", about=receipt["id"], customer=customer["id"])
    assert message["history"][0]["detail"] == sms.sent[0].id
    steps = (await merchant.get(f"/v1/receipts/{receipt['id']}/timeline"))["data"]
    assert [step["data"]["kind"] for step in steps if step["kind"] == "job"] == ["message.receipt", "message.send"]


async def test_a_tenant_without_an_enabled_channel_gets_no_such_jobs(world, merchant, mpesa, customer, open_channel):
    await merchant.patch("/v1/alert-contacts", {"phones": ["0722000001"]})
    await pay(world, mpesa)
    assert await merchant.all("jobs", kind="alert.watch") == []
    sms = await open_channel("termii")
    await merchant.patch(f"/v1/channels/{sms.id}", {"enabled": False})
    await pay(world, mpesa, "UAA1000002")

    assert [job for job in await merchant.all("jobs") if job["kind"].startswith("message.")] == []


async def test_a_part_paid_order_says_what_is_still_due(world, merchant, mpesa, sms, customer):
    await merchant.order("INV-7", 100_050, customer=customer["id"])
    await pay(world, mpesa, account="INV-7")
    await pay(world, mpesa, "UAA1000002", 401, "INV-7")

    assert [text.text.partition("AB102. ")[2] for text in sms.sent] == [
        f"KES 400.50 is still due on INV-7. Pay to paybill {mpesa.account}, account INV-7.",
        "Thank you.",
    ]


async def test_money_in_suspense_is_texted_once_a_clerk_names_its_owner(world, merchant, mpesa, sms, customer):
    await pay(world, mpesa, account="TYPO")
    assert sms.sent == []
    world.clock.advance(timedelta(days=5))
    (receipt,) = await merchant.all("receipts")
    await merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": "AB102"})
    await pay(world, mpesa)

    assert [text.text for text in sms.sent] == [RECEIPT]


async def test_old_money_is_booked_and_not_texted(world, merchant, mpesa, sms, customer):
    await pay(world, mpesa, at=world.clock.now() - timedelta(days=20))

    assert (await merchant.credit(customer), sms.sent) == (60_000, [])


async def test_a_blacklisted_number_is_not_marked_sent_and_the_receipt_goes_by_email(
    world, merchant, mpesa, sms, open_channel, mailbox, customer
):
    second = await open_channel("advanta")
    sms.plan.blacklist = [PHONE]
    await pay(world, mpesa)

    assert await story(merchant) == ("sent", [("sms", "recipient"), ("email", "sent")])
    assert (sms.sent, second.requests) == ([], 0)
    (mail,) = mailbox.mails
    assert (mail["To"], mail.get_content().strip()) == ("customer@example.com", RECEIPT)


async def test_a_blacklisted_number_with_no_email_fails_for_good(world, merchant, mpesa, sms, customer):
    sms.plan.blacklist = [PHONE]
    await pay(world, mpesa)
    await world.advance(hours=1)

    assert await story(merchant) == ("failed", [("sms", "recipient")])


async def test_a_customer_with_only_an_email_gets_it_there(world, merchant, mpesa, sms, mailbox):
    await merchant.customer("AB102", email="customer@example.com")
    await pay(world, mpesa)

    assert await story(merchant) == ("sent", [("email", "sent")])
    assert mailbox.mails[0]["Subject"] == "TEST Receipt UAA1000001 from A business"


@pytest.mark.parametrize(
    ("trouble", "result"), [({"credit": 0}, "credit"), ({"request": "outage"}, "outage")], ids=["credit", "outage"]
)
async def test_a_second_gateway_takes_over_when_the_first_surely_did_not_send(
    world, merchant, mpesa, open_channel, customer, trouble, result
):
    second, first = await open_channel("talksasa", priority=2), await open_channel("celcom")
    first.plan = first.plan.model_copy(update=trouble)
    await pay(world, mpesa)
    assert await story(merchant) == ("sent", [("sms", result), ("sms", "sent")])
    assert (await merchant.get(f"/v1/channels/{first.id}"))["last_failure"]["result"] == result

    await pay(world, mpesa, "UAA1000002")
    assert first.requests == 1  # It rests.
    first.plan = type(first.plan)()
    await world.advance(minutes=6)
    await pay(world, mpesa, "UAA1000003")
    assert (len(first.sent), len(second.sent)) == (1, 2)
    assert (await merchant.get(f"/v1/channels/{first.id}"))["last_failure"] is None


async def test_a_lost_reply_is_never_texted_again(world, merchant, mpesa, sms, open_channel, customer):
    await open_channel("advanta")
    sms.plan.request = "loses_reply"
    await pay(world, mpesa)
    await world.advance(hours=1)

    assert await story(merchant) == ("uncertain", [("sms", "unknown")])
    assert len(world.sandbox.sms.sent) == 1


async def test_a_receipt_that_waits_is_withdrawn_when_its_money_proves_anothers(world, merchant, mpesa, sms, customer):
    sms.plan.request = "outage"
    await pay(world, mpesa)
    await merchant.customer("AB103", phone="0711000103")
    (receipt,) = await merchant.all("receipts")
    await merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": "AB103"})

    sms.plan.request = "answers"
    await world.advance(hours=1)

    assert ["AB103" in text.text for text in sms.sent] == [True]


async def test_a_message_waits_for_credit_then_gives_up_and_can_be_replayed(world, merchant, mpesa, sms, customer):
    sms.plan.credit = 0
    await pay(world, mpesa)
    assert await story(merchant) == ("waiting", [("sms", "credit")])
    while not (dead := await merchant.all("jobs", status="dead", kind="message.send")):
        await world.advance(hours=10)
    assert await story(merchant) == ("failed", [("sms", "credit")] * 13)

    sms.plan.credit = 5
    await merchant.post(f"/v1/jobs/{dead[0]['id']}/replay")
    await world.until_idle()
    assert ((await story(merchant))[0], len(sms.sent)) == ("sent", 1)


@pytest.mark.settings(worker=False, lease_seconds=1)
async def test_a_worker_killed_in_every_send_causes_one_repeat_and_no_flood(world, merchant, mpesa, sms, customer):
    sms.plan.request = "hangs"
    await mpesa.confirm("UAA1000001", 600, "AB102")
    for texts in (1, 2):
        worker = await world.process()
        await eventually(lambda texts=texts: len(sms.sent) == texts, 60)
        await worker.kill()
    await world.process()
    await merchant.becomes("messages", (await merchant.all("messages"))[0], "uncertain")

    assert len(sms.sent) == 2


async def test_a_worker_that_lost_its_lease_sends_nothing_and_records_nothing(world, merchant, mpesa, sms, customer):
    sms.plan.credit = 0
    await pay(world, mpesa)
    row = await world.db.fetchrow(f"SELECT {columns(Job)} FROM jobs WHERE kind = 'message.send'")
    sms.plan.credit = 5

    with pytest.raises(LeaseLost):
        await sending.send(world.engine, Job(**dict(row) | {"attempt": row["attempt"] - 1}))

    assert (await story(merchant), sms.sent) == (("waiting", [("sms", "credit")]), [])


async def test_a_duplicate_that_the_engine_merges_is_not_called_a_mistake(world, merchant, sms, customer):
    plan = world.sandbox.simulators["mpesa"].plan
    plan.drop, plan.payer = 1, "pays"
    till = await merchant.connect("mpesa", credentials={"till_number": "5500100"})
    payment, _ = await both_notices_at_a_till(world, merchant, till, "confirmation")
    (unmatched,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{unmatched['id']}/resolve", {"customer": "AB102"})
    await world.until_idle()

    await till.call_back(payment, CODE)
    await world.until_idle()

    assert "receipt.voided" in await merchant.event_types()
    assert ["we received" in each.text for each in sms.sent] == [True, True]
