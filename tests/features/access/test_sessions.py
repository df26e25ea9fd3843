"""What open sessions are told, and what happens when a router does not listen."""

import asyncio

import pytest

from risiti.features.access.radius import sender
from risiti.testing.sandbox.router import open_router
from tests.features.access.isp import PLAN, SPEED
from tests.support.helpers import eventually


def kinds(router):
    return [each.kind for each in router.handled]


async def faster_plan(isp):
    form = PLAN | {"name": "Fast", "upload_kbps": 20_000, "download_kbps": 40_000}
    return (await isp.merchant.post("/v1/plans", form))["id"]


@pytest.mark.parametrize(("refuses", "sent"), [({}, ["coa"]), ({"coa": 401}, ["coa", "disconnect"])])
async def test_a_new_speed_goes_by_coa_or_else_by_disconnect(world, isp, refuses, sent):
    router, subscription = await isp.router(method="coa"), await isp.subscriber("amina")
    router.refuses = refuses
    await router.connect("amina")

    await isp.change(subscription, plan=await faster_plan(isp))
    await world.until_idle()

    assert kinds(router) == sent
    assert [each["Mikrotik-Rate-Limit"] for each in router.sessions] == ([] if refuses else ["20000k/40000k"])


async def test_a_lost_reply_brings_the_same_bytes_from_the_same_port(world, isp):
    router, subscription = await isp.router(), await isp.subscriber("amina")
    router.replies_to_lose = 1
    await router.connect("amina")

    await isp.change(subscription, suspended=True)
    await world.until_idle()

    assert len(router.datagrams) > 1 == len(set(router.datagrams)) == len(await isp.notes())


@pytest.mark.parametrize(("cause", "status"), [(503, "done"), (506, "waiting"), (501, "dead"), (504, "dead")])
async def test_an_error_cause_decides_between_done_later_and_a_person(isp, cause, status):
    router, subscription = await isp.router(), await isp.subscriber("amina")
    router.refuses = {"disconnect": cause}
    await router.connect("amina")

    await isp.change(subscription, suspended=True)

    note, *_ = await eventually(lambda: isp.notes(status=status))
    assert ("no such session" if cause == 503 else f"Error-Cause {cause}") in note


async def test_nor_does_a_retransmission(world, isp, monkeypatch):
    router, subscription = await isp.router(), await isp.subscriber("amina")
    session, router.silent, real_send = await router.connect("amina"), True, sender.send

    async def send(target, code, attributes, before_each_copy):
        async def lifted_after_the_first_copy():
            if router.datagrams:
                await isp.change(subscription, suspended=False)
                router.silent = False
            await before_each_copy()

        return await real_send(target, code, attributes, lifted_after_the_first_copy)

    monkeypatch.setattr(sender, "send", send)
    await isp.change(subscription, suspended=True)
    await world.until_idle()

    assert (router.sessions, len(router.datagrams)) == ([session], 1)


async def test_an_unreachable_router_is_retried_shown_and_alerted_once(world, isp, merchant, impatient):
    router, subscription = await isp.router(name="Tower"), await isp.subscriber("amina")
    gateway = world.sandbox.sms["africastalking"]
    await merchant.post("/v1/channels", gateway.channel())
    await merchant.patch("/v1/alert-contacts", {"phones": ["0722000001"]})
    await world.advance(days=2)
    await world.advance(minutes=2)
    await router.connect("amina")  # Into a walled garden.
    router.silent = True

    await isp.pay("amina")
    for _ in range(2):
        await world.advance(seconds=10)

    shown = await merchant.fresh("routers", router.view)
    assert shown["unreachable_since"] and "No answer" in shown["last_error"]
    assert len(await isp.notes()) >= 2
    assert await isp.restoring_since(subscription)
    assert sum("Tower" in alert.text for alert in gateway.sent) == 1
    router.silent = False
    await isp.until_done()
    assert (router.sessions, await isp.restoring_since(subscription)) == ([], None)
    assert (await merchant.fresh("routers", router.view))["unreachable_since"] is None
    told = [type for type in await merchant.event_types() if type.startswith("router.")]
    assert told == ["router.unreachable", "router.recovered"]


async def test_a_silent_router_delays_no_other(isp, monkeypatch):
    monkeypatch.setattr(sender, "_WAITS_SECONDS", (120,))
    dead, alive = await isp.router("192.0.2.1"), await isp.router("192.0.2.2", method="coa")
    first, dead.silent = await isp.subscriber("amina"), True
    await isp.subscriber("baraka")
    for _ in range(10):
        await dead.connect("amina")
    session = await alive.connect("baraka")
    await isp.change(first, suspended=True)
    await eventually(lambda: len(dead.datagrams) >= 4)

    await isp.pay("baraka")

    await eventually(lambda: session.get("Mikrotik-Rate-Limit") == SPEED)
    assert await isp.notes(status="running") == await isp.notes(status="waiting") == []  # None has even timed out.
    dead.silent = False
    for source, packet in list(dead.datagrams):
        dead.datagram_received(packet, source)
    await asyncio.wait_for(isp.world.until_idle(), 60)
    assert dead.sessions == []


async def test_a_session_on_an_unknown_router_is_named_and_ends_once_that_is_added(world, isp, merchant):
    subscription = await isp.subscriber("amina")
    router = await world.stack.enter_async_context(open_router(isp.tables, "192.0.2.99"))
    await router.connect("amina")

    await isp.change(subscription, suspended=True)
    await world.until_idle()

    assert "amina is shut out. No router has NAS address 192.0.2.99." in await isp.notes("radius.login")
    check = await merchant.post(f"/v1/radius_databases/{isp.database['id']}/check")
    assert [("192.0.2.99" in each["message"]) for each in check["findings"] if not each["ok"]] == [True]
    await merchant.post("/v1/routers", router.form)
    await world.until_idle()
    assert router.sessions == []
