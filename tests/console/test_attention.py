"""Each trouble is on the overview within a minute, and gone once it is mended."""

import re
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from playwright.async_api import expect

from risiti.app import working
from risiti.features.operations import health
from risiti.tenants import evidence
from risiti.tenants.attention import KINDS
from tests.features.access.conftest import impatient, isp  # noqa: F401
from tests.features.access.isp import PLAN
from tests.features.messages.conftest import localhost_tls, mail_server, mailbox, open_channel, sms  # noqa: F401
from tests.support import banks, bodies
from tests.support.browser import browser, press, sees
from tests.support.console import signed_in

# ruff: noqa: F811
ALL_CLEAR = "Nothing needs your attention"


async def kinds(merchant):
    return [item["kind"] for item in (await merchant.get("/v1/attention"))["data"]]


async def shows(owner, merchant, kind, words, badge=None, on=None):
    """The API and the overview have it, its link opens, and the list at `on` has its badge."""
    items = (await merchant.get("/v1/attention"))["data"]
    (item,), overview = [each for each in items if each["kind"] == kind], await owner.get("/console")
    assert words in item["summary"] and item["summary"] in overview.text and ALL_CLEAR not in overview.text
    assert item["link"] in overview.links and (await owner.get(item["link"].partition("#")[0])).status == 200
    assert not badge or badge in (await owner.get(on)).text


async def is_clear(owner, merchant):
    assert await kinds(merchant) == []
    assert ALL_CLEAR in (await owner.get("/console")).text


async def retry_all(world, owner):
    await owner.submit("/console/health", "/jobs/retry")
    await world.until_idle()


async def test_each_outside_part_is_broken_and_mended_in_turn(world, merchant, isp, sms, mailbox, impatient):
    owner, mpesa, router = await signed_in(merchant), isp.mpesa, await isp.router(name="Tower")
    await merchant.post("/v1/endpoints", {"url": world.shop.url, "types": ["receipt.recorded"]})
    await isp.subscriber("amina", name="Amina", phone="0711000102")
    await merchant.customer("mail", email="mail@example.com")
    await shows(owner, merchant, "connection.no_notice", "never reported")
    for page in ("connections", "endpoints", "messages", "routers"):
        assert "Not tried yet" in (await owner.get(f"/console/setup/{page}")).text

    async def pays(account="amina"):
        await isp.pay(account)
        await world.until_idle()

    await pays()
    await is_clear(owner, merchant)
    assert "Not tried yet" not in (await owner.get("/console/setup/endpoints")).text

    mpesa.simulator.plan.request, works = "outage", mpesa.simulator.plan.request
    await merchant.request("POST", "/v1/payments", mpesa.form())
    await shows(owner, merchant, "connection.failing", "unable to pay", "Recent fault", "/console/setup/connections")
    mpesa.simulator.plan.request = works
    await mpesa.pay()
    await is_clear(owner, merchant)

    world.shop.status = 500
    await pays()
    await shows(owner, merchant, "endpoint.failing", "error 500", "Failing", "/console/setup/endpoints")
    await retry_all(world, owner)
    await shows(owner, merchant, "jobs.failing", "This affects Amina", "For Amina", "/console/health")
    world.shop.status = 200
    await retry_all(world, owner)
    await is_clear(owner, merchant)

    sms.plan.credit = 0
    await pays()
    await shows(owner, merchant, "channel.no_credit", "no credit", "No credit", "/console/setup/messages")
    sms.plan.credit = 100
    await retry_all(world, owner)
    await is_clear(owner, merchant)

    mailbox.refusal = "421 Closing down"
    await pays("mail")
    await shows(owner, merchant, "channel.failing", "mail server", "Failing", "/console/setup/messages")
    mailbox.refusal = None
    await retry_all(world, owner)
    await is_clear(owner, merchant)

    await isp.subscriber("baraka", days_left=-1, name="Baraka")
    await isp.tables.pool.execute("ALTER TABLE radcheck RENAME TO away")
    await pays("baraka")
    await shows(owner, merchant, "radius_database.unreachable", "no login", "Unreachable", "/console/setup/routers")
    await shows(owner, merchant, "subscription.shut_out", "Baraka", "Paid, but offline", "/console/customers")
    await isp.tables.pool.execute("ALTER TABLE away RENAME TO radcheck")
    await retry_all(world, owner)
    await is_clear(owner, merchant)

    chep = await isp.subscriber("chep", days_left=-1, name="Chep")
    database, page = f"/v1/radius_databases/{isp.database['id']}", f"/console/customers/{chep['customer']}"
    await merchant.patch(database, {"enabled": False})
    await pays("chep")
    await shows(owner, merchant, "radius_database.disabled", "not reconnected")
    await shows(owner, merchant, "subscription.shut_out", "Chep", "Paid, but offline", page)
    assert "Active" not in (await owner.get(page)).text
    await merchant.patch(database, {"enabled": True})
    await world.until_idle()
    await is_clear(owner, merchant)

    await isp.subscriber("dalia", days_left=-1)
    await router.connect("dalia")  # Into a walled garden.
    router.silent = True
    await pays("dalia")
    await shows(owner, merchant, "router.unreachable", "Tower", "Unreachable", "/console/setup/routers")
    router.silent = False
    await isp.until_done()
    await is_clear(owner, merchant)


@pytest.mark.settings(worker=False)
async def test_with_no_worker_a_payer_waits_and_both_are_shown(world, merchant, mpesa):
    owner, plan = await signed_in(merchant), await merchant.post("/v1/plans", PLAN)
    customer = await merchant.customer("AB102", name="Amina")
    await merchant.post("/v1/subscriptions", {"customer": customer["id"], "plan": plan["id"]})
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    await world.advance(seconds=59)

    await shows(owner, merchant, "worker.stopped", "has stopped")
    await shows(owner, merchant, "subscription.not_renewed", "Amina", "Paid, not renewed", "/console/customers")
    (listed,) = await health.of_tenants(world.db, world.clock.now())
    assert listed.attention == ["worker.stopped", "subscription.not_renewed"]
    async with working(world.engine) as world.worker:
        await world.until_idle()
        await is_clear(owner, merchant)


async def test_refusals_at_a_valid_url_count_until_a_notice_is_accepted(world, merchant, monkeypatch):
    monkeypatch.setattr(evidence, "MOST_FAILURES", 3)
    bank, other = await banks.connect(merchant, "coop"), await world.merchant()
    credit = banks.coop_credit(bank, "T1", "Rent")
    assert (await bank.hook(credit, re.sub("[0-9a-f]{32}", "0" * 32, bank.webhook_url))).status == 401
    assert await kinds(merchant) == ["connection.no_notice"]

    assert [(await bank.hook(credit)).status for _ in range(5)] == [401] * 5
    (item,) = (await merchant.get("/v1/attention"))["data"]
    assert (item["subject"], "3 reports were refused" in item["summary"]) == (bank.id, True)
    assert not (await merchant.post(f"/v1/connections/{bank.id}/check"))["ok"]
    assert await kinds(other) == []

    await banks.notify(bank, credit)
    assert await kinds(merchant) == ["reconciliation.gap", "reviews.open"]
    (gap,) = await merchant.all("reviews", kind="reconciliation_gap")
    assert "may not be booked" in gap["summary"]
    await merchant.post(f"/v1/reviews/{gap['id']}/resolve", {"action": "dismiss"})
    assert (await bank.hook({"padding": "x" * (1 << 20)})).status == 413
    assert await kinds(merchant) == ["connection.refusing_notices", "reviews.open"]


async def test_a_wrong_signature_and_a_failed_check_are_listed(world, merchant, paystack):
    path, right = f"/v1/connections/{paystack.id}", paystack.credentials["secret_key"]
    await merchant.patch(path, {"credentials": {"secret_key": right[:-4] + "wrong"}})
    assert (await paystack.hook(bodies.charge_success("one", 5000))).status == 401
    await merchant.post(f"{path}/check")
    assert await kinds(merchant) == ["connection.refusing_notices", "connection.check_failed"]

    await merchant.patch(path, {"credentials": {"secret_key": right}})
    assert await kinds(merchant) == ["connection.refusing_notices"]


@pytest.mark.settings(worker=False)
async def test_silence_counts_only_at_hours_that_are_usually_busy(world, merchant, mpesa):
    await merchant.customer("AB102")

    async def pay(number):
        at = world.clock.now().astimezone(ZoneInfo("Africa/Nairobi"))
        await mpesa.confirm(f"UAA1000{number:03}", 10 + number, "AB102", TransTime=f"{at:%Y%m%d%H%M%S}")

    for day in range(3):
        for each in range(5):
            await pay(day * 5 + each)
        world.clock.advance(timedelta(hours=23))
        assert "connection.quiet" not in await kinds(merchant)
        world.clock.advance(timedelta(hours=1))
    world.clock.advance(timedelta(minutes=1))
    assert "connection.quiet" in await kinds(merchant)
    await pay(99)
    assert "connection.quiet" not in await kinds(merchant)


async def test_cut_offs_that_disconnect_nobody_say_so(world, merchant):
    owner, plan = await signed_in(merchant), await merchant.post("/v1/plans", PLAN)
    await merchant.post("/v1/routers", {"address": "127.0.0.1", "secret": "a shared secret"})
    assert "Cut-offs are off" in (await owner.get("/console/setup/routers")).text

    customer = await merchant.customer("AB102")
    await merchant.post("/v1/subscriptions", {"customer": customer["id"], "plan": plan["id"], "login": "amina"})
    await merchant.post("/v1/subscriptions/cutoffs/confirm", {})
    await world.until_idle()
    await shows(owner, merchant, "radius_database.missing", "disconnects nobody")
    page = await owner.get(f"/console/customers/{customer['id']}")
    assert "may still be online" in page.text and "Cut off" not in page.text


async def test_a_clerk_follows_a_trouble_from_the_overview_and_retries_all(world, merchant, mpesa):
    await merchant.post("/v1/endpoints", {"url": world.shop.url, "types": ["receipt.recorded"]})
    world.shop.status = 503
    for number, name in enumerate(("Amina", "Baraka")):
        await merchant.customer(name, name=name)
        await mpesa.confirm(f"UAA100000{number}", 50, name)
    await world.until_idle()

    async with browser(world) as chromium:
        tab = await chromium.tab(merchant, "clerk", width=375)
        await tab.goto("/console")
        await sees(tab, "This affects Amina, Baraka")
        await tab.get_by_role("link", name="not being told of payments").click()
        await expect(tab.get_by_role("link", name="Baraka", exact=True)).to_be_visible()
        world.shop.status = 200
        await press(tab, "Retry all")
        await sees(tab, "Tasks being tried again")
        await world.until_idle()
        await tab.goto("/console")
        await sees(tab, ALL_CLEAR)
    assert len(world.shop.events("receipt.recorded")) == 2


def test_the_reference_lists_every_kind():
    page = (Path(__file__).parents[2] / "docs/reference/attention.md").read_text()
    assert re.findall(r"^\| `(\w+\.\w+)`", page, re.MULTILINE) == list(KINDS)
