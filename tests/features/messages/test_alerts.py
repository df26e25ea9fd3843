"""The operator hears of each trouble once, and never through the channel that has it."""

from contextlib import suppress

import pytest

from risiti.features.access.health import Unreachable, watching
from risiti.features.access.routers import RouterView, row_of
from risiti.features.messages.alerts import PER_HOUR
from tests.support import bodies

STAFF = "+254722000001"


@pytest.fixture(autouse=True)
async def staff(merchant):
    await merchant.patch("/v1/alert-contacts", {"phones": ["0722 000 001"]})


async def kinds(merchant):
    return [alert["kind"] for alert in await merchant.all("alerts")]


async def add_routers(merchant, *names):
    forms = (
        {"name": name, "address": "127.0.0.1", "nas_address": f"192.0.2.{at}", "secret": "a shared secret"}
        for at, name in enumerate(names, 1)
    )
    return [(await merchant.post("/v1/routers", form))["id"] for form in forms]


async def reach(world, merchant, *router_ids, answers):
    """Notes how a request to each router ended, without waiting out a silent one."""
    for id in router_ids:
        with suppress(Unreachable):
            async with watching(world.engine, RouterView, await row_of(world.db, merchant.tenant.id, id)):
                if not answers:
                    raise Unreachable("No answer.")
    await world.until_idle()


async def test_contacts_are_checked_and_changed_one_list_at_a_time(merchant):
    changed = await merchant.patch("/v1/alert-contacts", {"emails": ["owner@example.com"]})
    assert changed == await merchant.get("/v1/alert-contacts") == {"phones": [STAFF], "emails": ["owner@example.com"]}
    reply = await merchant.request("PATCH", "/v1/alert-contacts", {"phones": [STAFF, "12"]})
    assert (reply.status, reply.json["errors"][0]["field"]) == (422, "phones.1")


async def test_an_open_breaker_is_told_by_sms_and_email(world, merchant, mpesa, sms, mailbox):
    await merchant.patch("/v1/alert-contacts", {"emails": ["owner@example.com"]})
    mpesa.simulator.plan.request = "outage"
    for _ in range(6):
        await merchant.request("POST", "/v1/payments", mpesa.form())
    await world.until_idle()

    assert await kinds(merchant) == ["connection.breaker_opened"]
    (text,), (mail,) = sms.sent, mailbox.mails
    assert (text.to, mail["To"]) == (STAFF, "owner@example.com")
    assert "keeps failing" in text.text == mail.get_content().strip()


async def test_wrong_credentials_are_told(world, merchant, mpesa, sms):
    await merchant.patch(f"/v1/connections/{mpesa.id}", {"name": "Paybill", "credentials": {"passkey": "wrong"}})
    await merchant.request("POST", "/v1/payments", mpesa.form())
    await world.until_idle()

    assert await kinds(merchant) == ["connection.changed", "connection.misconfigured"]
    assert any("Paybill is set up wrongly" in each.text for each in sms.sent)


async def test_a_trouble_is_told_once_however_long_it_lasts(world, merchant, paystack, sms):
    await reach(world, merchant, *await add_routers(merchant, "{Tower}"), answers=False)
    await merchant.post("/v1/subscriptions/cutoffs/confirm", {})
    await merchant.post("/v1/subscriptions/cutoffs/pause", {"reason": "The reason."})
    await world.until_idle()
    await paystack.hook({}, headers={"x-paystack-signature": "wrong"})
    await world.advance(minutes=1)
    assert await kinds(merchant) == ["router.unreachable", "cutoffs.paused", "connection.refusing_notices"]
    assert "Router {Tower} does not answer" in sms.sent[0].text and "The reason." in sms.sent[1].text

    await world.advance(minutes=61)
    assert len(sms.sent) == 3


async def test_a_router_that_goes_down_again_within_the_hour_is_told_again_if_it_stays_down(world, merchant, sms):
    first, second = await add_routers(merchant, "First", "Second")
    for answers in (False, True, False):
        await reach(world, merchant, first, second, answers=answers)
        await world.advance(minutes=10)
    await reach(world, merchant, first, answers=True)
    assert len(sms.sent) == 2
    await world.advance(minutes=40)

    assert [alert["about"] for alert in await merchant.all("alerts")][2:] == [second]


async def test_a_flood_is_held_back_then_counted(world, merchant, sms):
    await reach(world, merchant, *await add_routers(merchant, *map(str, range(PER_HOUR + 3))), answers=False)
    await world.advance(minutes=30)
    assert len(sms.sent) == PER_HOUR

    await world.advance(minutes=31)
    await world.advance(minutes=6)
    assert [text.text for text in sms.sent[PER_HOUR:]] == [
        "TEST A business: Alerts held back: 3 (router.unreachable). See /v1/alerts."
    ]


async def test_no_credit_is_told_once_through_another_channel(world, merchant, mpesa, sms, open_channel, customer):
    other = await open_channel("mobilesasa")
    sms.plan.credit = 0
    for code in ("UAA1000001", "UAA1000002"):
        await mpesa.confirm(code, 50, "AB102")
        await world.advance(minutes=6)

    assert await kinds(merchant) == ["channel.no_credit"]
    assert (sms.requests, [text.to for text in other.sent].count(STAFF)) == (2, 1)


async def test_alerts_that_cannot_be_sent_raise_no_more(world, merchant, sms, open_channel):
    other = await open_channel("mobilesasa")
    sms.plan.credit = other.plan.credit = 0
    await reach(world, merchant, *await add_routers(merchant, "Tower"), answers=False)
    while not await merchant.all("jobs", status="dead"):
        await world.advance(hours=10)
    await world.advance(hours=2)

    assert await kinds(merchant) == ["router.unreachable"]


async def test_an_alert_about_the_only_channel_does_not_go_through_it(world, merchant, mpesa, sms, customer):
    sms.plan.credit = 0
    await mpesa.confirm("UAA1000001", 50, "AB102")
    await world.until_idle()

    (message,) = await merchant.all("messages", kind="alert")
    assert (message["status"], message["history"]) == ("failed", [])


async def test_a_dead_job_is_told_once(world, merchant, mpesa, sms, customer):
    world.shop.status = 410
    await merchant.post("/v1/endpoints", {"url": world.shop.url, "types": ["receipt.recorded"]})
    await mpesa.simulator.deposit(mpesa.account, 5000, "AB102")  # Or the hourly pull would miss it, and alert too.
    await world.advance(minutes=6)
    await world.advance(hours=2)

    (alert,) = await merchant.all("alerts")
    assert alert["text"].startswith("1 task failed, and will not be tried again. This affects A customer.")
    assert sms.sent[-1].text.endswith(alert["text"])


async def test_a_review_is_told_daily_once_it_is_a_day_old(world, merchant, mpesa, sms):
    await mpesa.confirm("UAA1000001", 50, "NOBODY")
    counts = []
    for hours in (23, 2, 2, 23):
        await world.advance(hours=hours)
        counts.append(len(await merchant.all("alerts", kind="reviews.ageing")))

    assert counts == [0, 1, 1, 2]


async def test_money_that_the_provider_does_not_list_is_told(world, merchant, paystack, sms):
    path, since = f"/v1/connections/{paystack.id}/reconcile", {"since": world.clock.now().isoformat()}
    assert (await merchant.post(path, since))["agrees"]
    await world.advance(minutes=30)
    assert await kinds(merchant) == []

    await paystack.hook(bodies.charge_success("never-listed", 5000, id=99, paid_at=world.clock.now().isoformat()))
    await world.advance(hours=2)
    assert (await merchant.post(path, since))["missing"]["count"] == 1
    await world.advance(minutes=6)
    assert "reconciliation.differs" in await kinds(merchant)


async def test_time_that_no_pull_can_cover_any_more_is_told(world, merchant, mpesa, sms):
    await world.advance(days=3)
    await world.advance(minutes=6)

    (alert,) = await merchant.all("alerts", kind="reconciliation.gap")
    assert "have a gap that starts at" in alert["text"]
