"""What an earlier system left behind, on both databases, with real FreeRADIUS as the judge."""

import json
from datetime import datetime, timedelta

import pytest

from risiti.features.access import kept
from tests.features.access.isp import PASSWORD, SPEED, Isp
from tests.support.freeradius import running_freeradius, stock
from tests.support.helpers import every_row

SCRAMBLED = "5f4dcc3b5aa765d61d8327deb882cf99"
TABLES = ("radcheck", "radreply", "radusergroup")


@pytest.fixture(params=["postgresql", "mysql"])
async def isp(request, merchant, cluster, mariadb):
    """With cut-offs off, as they are by default."""
    server = mariadb if request.param == "mysql" else cluster
    return await Isp.open(merchant, server, stock("schema.sql", request.param), cutoffs=False)


@pytest.fixture
async def gets(isp, tmp_path):
    async with running_freeradius(tmp_path, isp.tables) as server:

        async def gets(login, password=PASSWORD):
            return (await server.log_in_all({login: password}))[login]

        yield gets


async def join(isp, login, group, *rows, priority=1):
    db = isp.tables.pool
    await db.execute(
        "INSERT INTO radusergroup (username, groupname, priority) VALUES ($1, $2, $3)", login, group, priority
    )
    for table, attribute, value in rows:
        statement = f"INSERT INTO {table} (groupname, attribute, op, value) VALUES ($1, $2, ':=', $3)"
        await db.execute(statement, group, attribute, value)


async def overwrite(isp, login, attribute, value, table="radcheck"):
    await isp.tables.pool.execute(f"DELETE FROM {table} WHERE username = $1 AND attribute = $2", login, attribute)
    if value:
        await isp.insert(table, login, attribute, value)


async def found(merchant):
    return {each["login"]: each["kind"] for each in await merchant.all("login_findings")}


async def attention(merchant):
    return {each["kind"] for each in (await merchant.get("/v1/attention"))["data"]}


def end_of(subscription):
    return datetime.fromisoformat(subscription["paid_until"])


@pytest.mark.parametrize("cutoffs", [False, True])
async def test_a_scrambled_password_is_never_called_restored_and_costs_no_paid_time(
    world, isp, merchant, gets, cutoffs
):
    await merchant.post("/v1/channels", world.sandbox.sms["africastalking"].channel())
    await isp.insert("radcheck", "amina", "Cleartext-Password", SCRAMBLED)
    if cutoffs:
        await merchant.post("/v1/subscriptions/cutoffs/confirm", {})
    subscription = await isp.subscriber("amina", days_left=-3, phone="0700000001")
    before = {each["id"] for each in await merchant.all("messages")}

    async def texts():
        return [each["text"] for each in await merchant.all("messages") if each["id"] not in before]

    await isp.pay("amina")
    await world.until_idle()
    bought = await merchant.fresh("subscriptions", subscription)

    assert await gets("amina") is None and bought["restoring_since"]
    assert await found(merchant) == {"amina": "paid_but_refused"}
    assert {"subscription.shut_out", "logins.refused"} <= await attention(merchant)
    assert not (await merchant.post(f"/v1/radius_databases/{isp.database['id']}/check"))["ok"]
    assert any("would be refused" in note for note in await isp.notes("radius.login"))

    await world.advance(days=40)  # Longer than the month that was bought.
    assert await isp.restoring_since(subscription) == bought["restoring_since"]
    (text,) = await texts()
    assert "not working yet" in text
    assert not await world.db.fetch("SELECT FROM audit WHERE note = 'waited for service'")

    await merchant.post(f"/v1/subscriptions/{subscription['id']}/password", {"password": "ab" * 16})
    await world.until_idle()

    restored = await merchant.fresh("subscriptions", subscription)
    assert (await gets("amina", "ab" * 16))["Mikrotik-Rate-Limit"] == SPEED
    assert (restored["status"], restored["restoring_since"], await found(merchant)) == ("active", None, {})
    assert abs(end_of(restored) - end_of(bought) - timedelta(days=40)) < timedelta(minutes=1)
    assert ["paid up to" in each for each in await texts()] == [False, True]


async def test_the_plan_prevails_over_a_group_and_another_letter_case_is_the_same_login(world, isp, merchant, gets):
    router = await isp.router()
    speed, pool = ("radgroupreply", "Mikrotik-Rate-Limit", "1M/1M"), ("radgroupreply", "Framed-Pool", "homes")
    await join(isp, "amina", "plan_1", speed, pool, ("radgroupcheck", "Expiration", "1 Jan 2037"))
    amina = await isp.subscriber("amina")
    await isp.insert("radcheck", "Case1", "Cleartext-Password", PASSWORD)
    case1 = await isp.subscriber("case1", password=None)
    await router.connect("Case1")
    assert (await gets("amina")).items() >= {"Mikrotik-Rate-Limit": SPEED, "Framed-Pool": "homes"}.items()
    assert (await gets("Case1"))["Mikrotik-Rate-Limit"] == SPEED

    for each in (amina, case1):
        await isp.change(each, suspended=True)
    await world.until_idle()
    assert (await gets("amina"), await gets("Case1"), router.sessions) == (None, None, [])

    await isp.change(case1, suspended=False, login="Case1")  # Which gives `case1` up, and must shut nobody out.
    await world.advance(minutes=20)
    assert await gets("Case1") and await found(merchant) == {}
    assert [(each["logins"], each["automatic"]) for each in await merchant.all("login_repairs")] == [(["amina"], True)]


async def test_the_audit_finds_each_leftover_and_a_repair_mends_it_and_can_be_undone(world, isp, merchant, gets):
    paid = ("fine", "scrambled", "bare", "disabled", "used", "stale", "expired", "slow", "grouped")
    subscriptions = {login: await isp.subscriber(login, days_left=20) for login in (*paid, "unpaid")}
    await isp.change(subscriptions["unpaid"], suspended=True)
    await world.advance(minutes=2)
    db = isp.tables.pool
    await kept.save(world.db, world.engine.vault, merchant.tenant.id, {"scrambled": kept.Kept(PASSWORD)})
    await overwrite(isp, "scrambled", "Cleartext-Password", SCRAMBLED)
    await overwrite(isp, "bare", "Cleartext-Password", None)
    await join(isp, "disabled", "daloRADIUS-Disabled-Users", ("radgroupcheck", "Auth-Type", "Reject"), priority=-1)
    await overwrite(isp, "used", "Max-All-Session", "100")
    await overwrite(isp, "stale", "Simultaneous-Use", "1")
    await db.execute(
        """INSERT INTO radacct (username, acctsessionid, acctuniqueid, nasipaddress, acctstarttime, acctsessiontime)
           VALUES ('used', 'a', 'a', '192.0.2.1', '2020-01-01', 100),
                  ('stale', 'b', 'b', '192.0.2.1', '2020-01-01', 0)"""
    )
    await overwrite(isp, "expired", "Expiration", "31 Jan 2020")
    await overwrite(isp, "slow", "Mikrotik-Rate-Limit", "1M/1M", "radreply")
    await overwrite(isp, "fine", "Mikrotik-Rate-Limit", "5M/10M", "radreply")
    await join(isp, "grouped", "plan_1", ("radgroupreply", "Mikrotik-Rate-Limit", "1M/1M"))
    await overwrite(isp, "unpaid", "Expiration", None)
    await isp.insert("radcheck", "stranger", "Cleartext-Password", PASSWORD)

    async def rows():
        return [[dict(row) for row in await db.fetch(f"SELECT * FROM {table} ORDER BY id")] for table in TABLES]

    first = await rows()
    await world.advance(minutes=16)

    refused = dict.fromkeys(("scrambled", "disabled", "used", "stale", "expired"), "paid_but_refused")
    left = {"bare": "no_password", "stranger": "not_billed"}
    expected = refused | left | {"slow": "wrong_speed", "grouped": "wrong_speed", "unpaid": "unpaid_but_accepted"}
    assert await found(merchant) == expected
    assert {login for login in (*subscriptions, "stranger") if await gets(login) is None} == {*refused, "bare"}
    assert {each["login"] for each in await merchant.all("subscriptions", restoring="true")} == {*refused, "bare"}
    assert {"logins.refused", "logins.unpaid", "logins.wrong_speed", "logins.not_billed"} <= await attention(merchant)
    await world.advance(days=2)
    preview = await merchant.post("/v1/login_repairs/preview", {})
    assert preview["not_repairable"] == ["bare"] and await rows() == first
    assert (await merchant.request("POST", "/v1/login_repairs", {"digest": "another"})).status == 409

    repair = await merchant.post("/v1/login_repairs", {"digest": preview["digest"]})
    await world.until_idle()

    assert await found(merchant) == left
    assert {(await gets(login))["Mikrotik-Rate-Limit"] for login in (*refused, "slow", "grouped")} == {SPEED}
    assert await gets("unpaid") is None and await gets("stranger") is not None
    gained = end_of(await merchant.fresh("subscriptions", subscriptions["used"])) - end_of(subscriptions["used"])
    assert abs(gained - timedelta(days=2)) < timedelta(minutes=1)
    stored = json.dumps([preview, repair, list(await every_row(merchant))])
    assert not any(secret in stored or secret.encode().hex() in stored for secret in (SCRAMBLED, PASSWORD))

    undone = await merchant.post(f"/v1/login_repairs/{repair['id']}/undo")
    assert (undone["skipped"], await rows(), await found(merchant)) == ([], first, expected)
    assert (await merchant.request("POST", f"/v1/login_repairs/{repair['id']}/undo")).status == 409

    scope = {"logins": ["stranger", "scrambled"]}
    digest = (await merchant.post("/v1/login_repairs/preview", scope))["digest"]
    repair = await merchant.post("/v1/login_repairs", scope | {"digest": digest})
    assert await gets("stranger") is None
    await merchant.post(f"/v1/subscriptions/{subscriptions['scrambled']['id']}/password", {"password": "newer"})
    assert (await merchant.post(f"/v1/login_repairs/{repair['id']}/undo"))["skipped"] == ["scrambled"]
    assert await gets("stranger") is not None and await gets("scrambled", "newer")


async def test_a_login_mended_by_hand_is_noticed_and_the_time_left_in_its_period_is_kept(world, merchant, cluster):
    isp = await Isp.open(merchant, cluster)
    subscription = await isp.subscriber("amina", days_left=-1)
    await isp.pay("amina")
    await world.advance(days=10)
    end = end_of(await merchant.fresh("subscriptions", subscription))
    await isp.insert("radcheck", "amina", "Auth-Type", "Reject")
    assert (await merchant.post("/v1/login_audits"))["paid_but_refused"] == 1
    await world.advance(days=3)

    await overwrite(isp, "amina", "Auth-Type", None)
    await merchant.post("/v1/login_audits")
    await world.until_idle()

    restored = await merchant.fresh("subscriptions", subscription)
    assert restored["restoring_since"] is None
    assert abs(end_of(restored) - end - timedelta(days=3)) < timedelta(minutes=1)


async def test_groups_that_risiti_may_not_read_stop_no_write_and_fail_the_check(world, merchant, cluster):
    isp = await Isp.open(merchant, cluster)
    await isp.tables.pool.execute(f"REVOKE SELECT ON radgroupreply FROM {isp.tables.name}")

    await isp.subscriber("amina")
    await world.advance(minutes=16)

    assert (await isp.tables.attributes("amina"))["Mikrotik-Rate-Limit"] == SPEED
    assert "logins.unseen" in await attention(merchant)
    check = await merchant.post(f"/v1/radius_databases/{isp.database['id']}/check")
    assert not check["ok"] and "SELECT on radusergroup" in str(check["findings"])
