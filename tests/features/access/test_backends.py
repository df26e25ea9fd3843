"""What every way of giving access guarantees: FreeRADIUS on PostgreSQL and on MySQL, and MikroTik without RADIUS."""

from datetime import datetime, timedelta

import pytest

from risiti.features.access import repair_records
from tests.features.access.backends import SERVED, WALLED, OnMikrotik, OnRadius
from tests.features.access.isp import PLAN


@pytest.fixture(params=["cluster", "mariadb", None], ids=["postgresql", "mysql", "mikrotik"])
def database_server(request):
    return request.param and request.getfixturevalue(request.param)


@pytest.fixture
async def isp(database_server, merchant):
    return await (OnRadius.open(merchant, database_server) if database_server else OnMikrotik.open(merchant))


async def start_cutoffs(isp):
    await isp.merchant.post("/v1/subscriptions/cutoffs/confirm", {})


async def test_logins_and_sessions_follow_payments_once_cut_offs_are_on(world, isp, merchant):
    await isp.enrol("stranger")
    await isp.enrol("barred", barred=True)
    await isp.enrol("paid")
    others = [await isp.tower.connect(login) for login in ("stranger", "paid")]
    stranger = await isp.gets("stranger")
    for login, days_left in (("barred", -5), ("paid", 5)):
        await isp.subscribe(login, days_left)
    await isp.subscriber("lapsed", -5)
    for _ in range(2):
        await isp.tower.connect("lapsed")
    assert [await isp.gets(each) is not None for each in ("barred", "lapsed", "paid")] == [False, True, True]
    assert "cutoffs.off" in await isp.attention()

    await isp.pay("barred")
    await isp.pay("paid")  # Early, which disturbs no session.
    await world.until_idle()
    await start_cutoffs(isp)
    await world.until_idle()
    assert [await isp.gets(each) for each in ("barred", "lapsed", "paid")] == [SERVED, None, SERVED]
    assert (isp.tower.sessions, await isp.gets("stranger")) == (others, stranger)

    await isp.tower.connect("lapsed")  # It was accepted just before the cut-off.
    await world.advance(minutes=2)
    assert isp.tower.sessions == others


async def test_a_new_plan_password_or_login_takes_effect_even_if_made_while_disabled(world, isp, merchant):
    subscription = await isp.subscriber("amina")
    await isp.tower.connect("amina")
    fast = await merchant.post("/v1/plans", PLAN | {"name": "Fast", "upload_kbps": 20_000, "download_kbps": 40_000})
    await isp.change(subscription, plan=fast["id"])
    await merchant.post(f"/v1/subscriptions/{subscription['id']}/password", {"password": "new"})
    await world.until_idle()
    faster = {"rate-limit": "20000k/40000k"}
    assert (await isp.gets("amina", "new"), await isp.gets("amina"), isp.tower.sessions) == (faster, None, [])

    await merchant.patch(isp.path, {"enabled": False})
    await isp.enrol("amina2")
    await isp.change(subscription, login="amina2")
    await world.until_idle()
    assert await isp.gets("amina", "new") == faster and f"{isp.topic}.disabled" in await isp.attention()
    await merchant.patch(isp.path, {"enabled": True})
    await world.until_idle()
    assert (await isp.gets("amina", "new"), await isp.gets("amina2")) == (None, faster)

    await isp.change(await isp.subscriber("baraka"), login="amina")
    await world.advance(minutes=2)
    assert (await isp.gets("amina", "new"), await isp.gets("baraka")) == (SERVED, None)


async def test_a_delayed_cut_off_never_follows_a_payment(world, isp, merchant):
    await start_cutoffs(isp)
    await isp.subscriber("amina")
    session = await isp.tower.connect("amina")
    isp.stop_disconnects(True)

    for has_garden, days, gets in ((False, 2, None), (True, 32, WALLED)):
        await merchant.patch("/v1/walled_garden", {"enabled": has_garden})
        await world.advance(days=days)
        assert await isp.gets("amina") == gets and await isp.notes(status="waiting")
        await isp.pay("amina")
        await world.until_idle()
    isp.stop_disconnects(False)
    await isp.caught_up()

    assert (isp.tower.sessions, await isp.gets("amina")) == ([session], SERVED)
    assert (await isp.notes()).count("Nothing sent: amina may log in again.") == 2


async def test_a_repair_that_is_overtaken_or_sent_again_shuts_out_nobody_who_has_paid(
    world, isp, merchant, monkeypatch
):
    await start_cutoffs(isp)
    logins, save = ("during", "after", "never"), repair_records.save
    for login in logins:
        await isp.subscriber(login)
    await world.advance(days=2)
    for login in logins:
        await isp.let_in_by_hand(login)
    form = {"digest": (await merchant.post("/v1/login_repairs/preview", {}))["digest"]}

    async def overtaken(*args):
        await isp.pay("during")
        await world.until_idle()
        return await save(*args)

    monkeypatch.setattr(repair_records, "save", overtaken)
    first = await merchant.post("/v1/login_repairs", form)
    assert [await isp.gets(each) for each in logins] == [SERVED, None, None] and first["skipped"] == ["during"]

    await isp.pay("after")
    await world.until_idle()
    await isp.let_in_by_hand("never")  # As if the first request had been cut short there.
    assert (await merchant.post("/v1/login_repairs", form))["id"] == first["id"]
    assert [await isp.gets(each) for each in logins] == [SERVED, SERVED, None]


async def test_paid_but_not_restored_is_shown_and_the_wait_is_given_back(world, isp, merchant):
    await start_cutoffs(isp)
    subscription = await isp.subscriber("amina")
    await world.advance(days=2)
    await merchant.post("/v1/channels", world.sandbox.sms["africastalking"].channel())
    await merchant.patch(f"/v1/customers/{subscription['customer']}", {"phone": "0700000001"})
    await isp.stop_writes(True)

    await isp.pay("amina")
    await world.until_idle()
    bought = await merchant.fresh("subscriptions", subscription)
    await world.advance(hours=3)

    assert bought["restoring_since"] == await isp.restoring_since(subscription) is not None
    assert ["not working yet" in each["text"] for each in await merchant.all("messages")] == [True]
    assert (await isp.attention()).keys() >= {f"{isp.topic}.unreachable", "subscription.shut_out"}
    assert (await merchant.get(isp.path))["last_error"] and not (await merchant.post(f"{isp.path}/check"))["ok"]
    await isp.stop_writes(False)
    await isp.caught_up()
    restored = await merchant.fresh("subscriptions", subscription)
    assert (await isp.gets("amina"), restored["restoring_since"]) == (SERVED, None)
    owed = datetime.fromisoformat(restored["paid_until"]) - datetime.fromisoformat(bought["paid_until"])
    assert timedelta(hours=3) < owed < timedelta(hours=4)
    await world.advance(hours=1)
    assert sorted("paid up to" in each["text"] for each in await merchant.all("messages")) == [False, True]
    told = [type for type in await merchant.event_types() if type.startswith(f"{isp.topic}.")]
    assert told == [f"{isp.topic}.unreachable", f"{isp.topic}.recovered"]


async def test_the_walled_garden_takes_the_expired_and_lets_go_of_whoever_pays(world, isp, merchant):
    if isinstance(isp, OnRadius):  # A CoA would leave the session on the address list.
        await merchant.patch(f"/v1/routers/{isp.tower.view['id']}", {"method": "coa"})
    await start_cutoffs(isp)
    logins = {"amina": 1, "baraka": 1, "paid": 9, "suspended": 9}
    amina, *_, suspended = [await isp.subscriber(*each) for each in logins.items()]
    await isp.change(suspended, suspended=True)
    paid = await isp.tower.connect("paid")
    await world.advance(days=2)

    await merchant.patch("/v1/walled_garden", {"enabled": True})
    await world.advance(minutes=2)
    assert [await isp.gets(each) for each in logins] == [WALLED, WALLED, SERVED, None]

    hers, his = await isp.tower.connect("amina"), await isp.tower.connect("baraka")
    isp.stop_disconnects(True)
    await isp.pay("amina")
    await world.until_idle()
    assert await isp.gets("amina") == SERVED and hers in isp.tower.sessions and await isp.restoring_since(amina)
    isp.stop_disconnects(False)
    await isp.caught_up()
    assert (isp.tower.sessions, await isp.restoring_since(amina)) == ([paid, his], None)

    await merchant.patch("/v1/walled_garden", {"enabled": False})
    await world.until_idle()
    assert ([await isp.gets(each) for each in logins], isp.tower.sessions) == ([SERVED, None, SERVED, None], [paid])
    await isp.pay("baraka")
    await world.until_idle()
    assert await isp.gets("baraka") == SERVED


async def test_a_password_that_postgresql_refuses_is_not_quoted_back(merchant, cluster):
    isp = await OnRadius.open(merchant, cluster)
    path = f"/v1/subscriptions/{(await isp.subscriber('amina'))['id']}/password"
    await isp.tables.pool.execute("ALTER TABLE radcheck ADD CHECK (value NOT LIKE 'hunter%')")

    shown = (await merchant.request("POST", path, {"password": "hunter2"})).json["detail"]
    assert "check constraint" in shown and "hunter2" not in shown
