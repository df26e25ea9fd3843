"""What is special to MikroTik routers without RADIUS. `test_backends.py` has what they share with RADIUS."""

import asyncio
import json
from ipaddress import ip_network

import pytest

from risiti.features.access import garden, kept
from risiti.tenants import tenants
from risiti.tenants.keys import operator_of
from risiti.testing.sandbox.radius_tables import open_radius_tables
from risiti.testing.sandbox.routeros import open_routeros
from tests.features.access.backends import SERVED, OnMikrotik
from tests.features.access.isp import PASSWORD, PLAN
from tests.support.console import signed_in
from tests.support.helpers import ROOT, eventually

ROUTERS = "/v1/mikrotik_routers"


@pytest.fixture
async def isp(merchant):
    await merchant.post("/v1/subscriptions/cutoffs/confirm", {})
    return await OnMikrotik.open(merchant, "6.49")


@pytest.fixture
async def router():
    async with open_routeros() as router:
        yield router


async def refusal(merchant, path, form, method="POST"):
    reply = await merchant.request(method, path, form)
    assert reply.status in (409, 422, 502), reply.body
    return reply.json["detail"]


@pytest.mark.settings(allow_networks="")
async def test_the_password_goes_only_past_the_guard_and_to_the_confirmed_certificate(world, merchant, router):
    async def allow(*networks):
        await tenants.allow(world.db, operator_of(merchant.tenant).actor, networks, world.clock.now())

    where = {"address": "127.0.0.1", "port": router.port}
    for path, form in ((ROUTERS, router.form), (f"{ROUTERS}/certificate", where)):
        assert "not a public address" in await refusal(merchant, path, form)
    await allow(ip_network("127.0.0.1/32"))
    assert await merchant.post(f"{ROUTERS}/certificate", where) == {"fingerprint": router.fingerprint}
    for wrong, words in (("0" * 64, "password was not sent"), ("abc", "64 hex digits")):
        assert words in await refusal(merchant, ROUTERS, router.form | {"fingerprint": wrong})
    assert router.heard == []

    assert "invalid user name or password" in await refusal(merchant, ROUTERS, router.form | {"password": "wrong"})
    router.may_write = False
    assert "needs read, write and api" in await refusal(merchant, ROUTERS, router.form)
    router.may_write = True
    saved = await merchant.post(
        ROUTERS, router.form | {"fingerprint": bytes.fromhex(router.fingerprint).hex(":").upper()}
    )
    path, rows = (
        f"{ROUTERS}/{saved['id']}",
        [await world.db.fetch(f"TABLE {it}") for it in ("mikrotik_routers", "audit")],
    )
    assert router.password not in json.dumps(saved) + str([dict(row) for each in rows for row in each])
    assert (await merchant.post(f"{path}/check"))["ok"] and router.menus["/ppp/secret"] == []

    router.new_certificate()
    router.heard.clear()
    assert "another certificate" in (await merchant.post(f"{path}/check"))["findings"][0]["message"]
    assert "is needed again" in await refusal(merchant, path, {"fingerprint": router.fingerprint}, "PATCH")
    assert router.heard == []
    await merchant.patch(path, {"fingerprint": router.fingerprint, "password": router.password})
    assert (await merchant.post(f"{path}/check"))["ok"]
    await allow()
    assert "not a public address" in (await merchant.post(f"{path}/check"))["findings"][0]["message"]


async def test_a_router_has_one_tenant_and_a_tenant_one_backend(world, isp, merchant, cluster):
    other, respelt = await world.merchant(), isp.tower.form | {"address": "127.1"}
    tables = await world.stack.enter_async_context(open_radius_tables(cluster, world.clock))
    for each in (other, merchant):
        assert "cannot be shared" in await refusal(each, ROUTERS, respelt)
    assert "not both" in await refusal(merchant, "/v1/radius_databases", tables.form)
    assert (await other.request("GET", isp.path)).status == 404

    await merchant.patch(isp.path, {"enabled": False})
    await merchant.post("/v1/radius_databases", tables.form)
    assert "not both" in await refusal(merchant, isp.path, {"enabled": True}, "PATCH")
    await other.post(ROUTERS, respelt)


async def test_the_console_saves_the_certificate_that_it_showed_and_gives_the_gardens_rules(merchant, router):
    owner, typed = await signed_in(merchant), {name: str(value) for name, value in router.form.items()}
    del typed["fingerprint"]

    async def ask():
        page = await owner.submit("/console/setup/mikrotik-routers/new", "/new", typed, name="Hill")
        assert router.fingerprint in page.html.replace(" ", "") and router.password not in page.html
        return page

    page = await ask()
    router.new_certificate()
    assert "password was not sent" in (await owner.agree(page)).html and router.heard == []
    assert "The router is connected" in (await owner.agree(await ask())).html
    assert "Hill" in (await owner.get("/console/setup/routers")).html

    page = await owner.confirm("/console/setup/walled-garden", "/switch")
    assert "not been tried on a real router" in page.html and (await merchant.get("/v1/walled_garden"))["enabled"]
    check = f"{ROUTERS}/{(await merchant.all('mikrotik_routers'))[0]['id']}/check"
    assert "lets the unpaid out" in (await merchant.post(check))["findings"][-1]["message"]
    assert "lets the unpaid out" in str(await merchant.get("/v1/attention"))
    await merchant.patch("/v1/walled_garden", {"enabled": False})
    await merchant.world.until_idle()
    assert "lets the unpaid out" not in str(await merchant.get("/v1/attention"))
    await merchant.patch("/v1/walled_garden", {"enabled": True})
    router.add("/ip/firewall/filter", {"chain": "forward", "src-address-list": "risiti-unpaid"})
    assert (await merchant.post(check))["ok"]
    assert "\n".join(garden.router_rules("pay.example.com")) in (ROOT / "docs/reference/walled-garden.md").read_text()


async def test_a_router_that_hangs_delays_no_other_and_restores_nobody(world, isp, merchant):
    hill, subscriptions, wakes = await isp.router("Hill"), {}, asyncio.Event()
    for login, routers in {"amina": [isp.tower], "baraka": [hill], "both": [isp.tower, hill]}.items():
        for router in routers:
            await isp.enrol(login, router=router)
        subscriptions[login] = await isp.subscribe(login, -1)
    await world.advance(minutes=2)
    hill.before_command = lambda _: wakes.wait()

    for login in ("baraka", "baraka", "baraka", "baraka", "both", "amina"):
        await isp.pay(login)

    async def is_back():
        return (
            await isp.gets("amina") and await isp.gets("both") and not await isp.restoring_since(subscriptions["amina"])
        )

    await eventually(is_back)
    assert all([await isp.restoring_since(subscriptions[login]) for login in ("baraka", "both")])
    assert await isp.notes("mikrotik.secret", status="waiting") == []  # None has even timed out.
    wakes.set()
    await isp.caught_up()
    assert [await isp.gets(login, router=hill) for login in subscriptions] == [None, SERVED, SERVED]
    assert await merchant.all("subscriptions", restoring="true") == []


@pytest.mark.parametrize("command", ["/ppp/secret/print", "/ppp/secret/set"])
async def test_a_cut_off_that_is_lifted_on_its_way_is_dropped_or_undone(world, isp, command):
    subscription, session = await isp.subscriber("amina"), await isp.tower.connect("amina")

    async def lift(words):
        if words[0] == command:  # With no event that could bring another job.
            await world.db.execute("UPDATE subscriptions SET suspended = false, status = 'active', cut_off_at = NULL")

    isp.tower.before_command = lift
    isp.tower.heard.clear()
    await isp.change(subscription, suspended=True)
    await world.until_idle()

    assert (await isp.gets("amina"), isp.tower.sessions) == (SERVED, [session])
    assert any("=disabled=yes" in words for words in isp.tower.heard) == command.endswith("set")


async def test_a_deleted_secret_is_created_again_where_it_belongs_if_its_password_is_known(world, isp, merchant):
    hill = await isp.router("Hill")
    async with world.db.transaction() as tx:
        known = {"amina": kept.Kept(PASSWORD, "100.64.9.9", "hill")}
        await kept.save(tx, world.engine.vault, merchant.tenant.id, known)
    amina, baraka = [await isp.subscribe(login, -1) for login in ("amina", "baraka")]
    assert hill.menus["/ppp/secret"] == []

    await isp.pay("amina")
    await isp.pay("baraka")
    await world.until_idle()

    assert (await isp.gets("amina", router=hill), isp.tower.menus["/ppp/secret"]) == (SERVED, [])
    assert hill.named("/ppp/secret", "amina")["remote-address"] == "100.64.9.9"
    assert [bool(await isp.restoring_since(each)) for each in (amina, baraka)] == [False, True]
    assert "set the login's password" in (await isp.attention())["subscription.shut_out"]["advice"]
    path, form = f"/v1/subscriptions/{baraka['id']}/password", {"password": PASSWORD}
    assert "no router has a secret" in await refusal(merchant, path, form)
    await merchant.post(path, form | {"router": isp.tower.view["id"]})
    await world.until_idle()
    assert (await isp.gets("baraka"), await isp.restoring_since(baraka)) == (SERVED, None)


async def test_a_plan_names_a_profile_or_a_speed_and_the_pool_is_kept(world, isp, merchant):
    for name, speed in {"home": "5M/10M 8M/16M 4M/8M 8/8", "slow": "1M/1M", "expired": "64k/64k"}.items():
        isp.tower.add("/ppp/profile", {"name": name, "rate-limit": speed, "remote-address": f"{name} pool"})
    amina, baraka, parked = [
        await isp.enrol(login, profile=profile)
        for login, profile in {"amina": "home", "baraka": "slow", "parked": "expired"}.items()
    ]
    *served, _ = [await isp.tower.connect(login) for login in ("amina", "baraka", "parked")]
    for login in ("amina", "baraka"):
        await isp.subscribe(login)
    isp.plan = await merchant.post("/v1/plans", PLAN | {"name": "Named", "ppp_profile": "home"})
    subscription = await isp.subscribe("parked")

    assert [each["profile"] for each in (amina, baraka, parked)] == ["home", "slow (Risiti: 5000k/10000k)", "home"]
    assert (isp.tower.next_login("baraka")["remote-address"], isp.tower.sessions) == ("slow pool", served)

    await world.advance(days=2)
    await merchant.patch(f"/v1/plans/{isp.plan['id']}", {"ppp_profile": "hoem"})
    await isp.pay("parked")
    await world.until_idle()
    assert await isp.gets("parked") and await isp.restoring_since(subscription)
    assert not (await merchant.post(f"{isp.path}/check"))["ok"]
    assert "no PPP profile hoem" in (await isp.attention())["mikrotik_router.check_failed"]["summary"]
    await merchant.patch(f"/v1/plans/{isp.plan['id']}", {"ppp_profile": "home"})
    await isp.caught_up()
    assert await isp.restoring_since(subscription) is None


async def test_the_audit_finds_what_was_changed_by_hand_and_the_repair_can_be_undone(world, isp, merchant):
    hill, tower = await isp.router("Hill"), isp.tower
    logins = {"fine": 9, "disabled": 9, "slow": 9, "deleted": 9, "lost": 9, "free": -1, "parked": -1}
    subscriptions = {login: await isp.subscriber(login, days_left) for login, days_left in logins.items()}
    async with world.db.transaction() as tx:
        known = dict.fromkeys(("deleted", "parked"), kept.Kept(PASSWORD, router="Tower"))
        await kept.save(tx, world.engine.vault, merchant.tenant.id, known)
    await world.advance(minutes=2)
    tower.add("/ppp/profile", {"name": "1M", "rate-limit": "1M/1M"})
    tower.named("/ppp/secret", "disabled")["disabled"] = "true"
    tower.named("/ppp/secret", "slow")["profile"] = "1M"
    for login in ("deleted", "lost", "parked"):
        tower.menus["/ppp/secret"].remove(tower.named("/ppp/secret", login))
    for login in ("free", "stranger"):
        await isp.enrol(login, router=hill)
    fine, _, _ = await tower.connect("fine"), await tower.connect("slow"), await hill.connect("free")

    async def found():
        return {each["login"]: each["kind"] for each in await merchant.all("login_findings")}

    async def restoring():
        return {login for login, each in subscriptions.items() if await isp.restoring_since(each)}

    async def repair(**scope):
        preview = await merchant.post("/v1/login_repairs/preview", scope)
        assert PASSWORD not in json.dumps(preview)
        made = await merchant.post("/v1/login_repairs", scope | {"digest": preview["digest"]})
        await world.until_idle()
        return made

    await world.advance(minutes=15)
    left = {"lost": "no_password", "stranger": "not_billed"}
    refused = dict.fromkeys(("disabled", "deleted"), "paid_but_refused")
    assert await found() == left | refused | {"slow": "wrong_speed", "free": "unpaid_but_accepted"}
    assert await restoring() == {"disabled", "deleted", "lost"}

    await repair()
    assert [await isp.gets(login) for login in logins] == [SERVED] * 4 + [None] * 3
    assert (await isp.gets("free", router=hill), tower.sessions, hill.sessions) == (None, [fine], [])
    assert (await found(), await restoring()) == (left, {"lost"})

    made = await repair(logins=["stranger"])
    assert not hill.next_login("stranger")
    await merchant.post(f"/v1/login_repairs/{made['id']}/undo")
    assert hill.next_login("stranger")

    tower.down = True
    audit = await merchant.post("/v1/login_audits")
    assert "Tower" in audit["blind_spot"] and await found() == left

    await merchant.patch(isp.path, {"enabled": False})
    await world.advance(minutes=15)
    assert (await found(), await restoring()) == (left, {"lost"})
