"""Against Debian's FreeRADIUS, with its stock schema and queries."""

import re

import asyncpg
import pytest

from risiti.testing.sandbox.radius_tables import on_loopback
from tests.features.access.isp import SPEED, Isp
from tests.support.freeradius import SECRET, running_freeradius, stock
from tests.support.helpers import ROOT

DAY = 86400


@pytest.fixture
async def isp(merchant, cluster):
    return await Isp.open(merchant, cluster, stock("schema.sql"))


@pytest.fixture
async def freeradius(isp, tmp_path):
    async with running_freeradius(tmp_path, isp.tables) as server:
        yield server


async def test_an_expired_subscriber_is_rejected_and_after_paying_gets_the_plans_speed(world, isp, freeradius):
    await isp.insert("radcheck", "amina", "Cleartext-Password", "her own")
    await isp.subscriber("amina")
    assert await freeradius.log_in("amina", "her own")

    await world.advance(days=2)
    assert await freeradius.log_in("amina", "her own") is None

    await isp.pay("amina")
    await world.until_idle()
    reply = await freeradius.log_in("amina", "her own")
    assert reply["Mikrotik-Rate-Limit"] == SPEED
    assert 29 * DAY < int(reply["Session-Timeout"]) < 34 * DAY  # A month, from our clock's two days ahead.
    assert await freeradius.log_in("amina", "not hers") is None


async def test_it_acknowledges_our_coa_and_disconnect_for_the_session_that_it_accounted(world, isp, freeradius):
    form = {"address": "127.0.0.1", "port": freeradius.ports["coa"], "secret": SECRET, "nas_address": "192.0.2.7"}
    router = await isp.merchant.post("/v1/routers", form | {"name": "Tower", "method": "coa"})
    subscription = await isp.subscriber("amina")
    await freeradius.start_session("amina", "81a00001", "192.0.2.7", "100.64.0.9")

    await isp.pay("amina")
    await world.until_idle()
    await isp.change(subscription, suspended=True)
    await world.until_idle()

    assert await isp.notes() == [
        f"CoA to {SPEED} for amina, session 81a00001: acknowledged by Tower.",
        "Disconnect for amina, session 81a00001: acknowledged by Tower.",
    ]
    (coa,), (disconnect,) = freeradius.received("CoA-Request"), freeradius.received("Disconnect-Request")
    pinned = {"User-Name": "amina", "Acct-Session-Id": "81a00001", "Framed-IP-Address": "100.64.0.9"}
    assert disconnect.pop("Message-Authenticator") != coa.pop("Message-Authenticator")
    assert 28 * DAY < int(coa.pop("Session-Timeout")) < 33 * DAY
    assert (coa, disconnect) == (pinned | {"Mikrotik-Rate-Limit": SPEED}, pinned)
    assert (await isp.merchant.post(f"/v1/routers/{router['id']}/check"))["ok"]


async def test_users_text_stays_text(world, isp, freeradius):
    name = 'A", Mikrotik-Rate-Limit := "1G/1G", Filter-Id := `%{User-Name}`'
    subscription = await isp.subscriber("a.b-c_d:e/f@isp", name=name)
    login, path = subscription["login"], f"/v1/subscriptions/{subscription['id']}/password"
    await isp.insert("radcheck", login, "MD5-Password", "0" * 32)

    for password in ("%{User-Name}", 'x", Auth-Type := "Accept', "0x4142", " a`b` $c;-- ", "{md5}abc"):
        await isp.merchant.post(path, {"password": password})
        reply = await freeradius.log_in(login, password)
        assert reply.keys() - {"Message-Authenticator"} == {"Mikrotik-Rate-Limit", "Session-Timeout"}, password
        assert reply["Mikrotik-Rate-Limit"] == SPEED
        assert [await freeradius.log_in(login, other) for other in (login, "AB")] == [None, None]
    for password in ("`%{User-Name}`", '"quoted"', "a\\nb", "a\nb", "line\n", ""):
        assert (await isp.merchant.request("POST", path, {"password": password})).status == 422
    assert (await isp.tables.attributes(login)).keys() == {"Cleartext-Password", "Expiration", "Mikrotik-Rate-Limit"}


async def test_the_rights_that_the_guide_grants_are_enough(world, isp, cluster):
    (grants,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/guides/isp.md").read_text(), re.DOTALL)
    user, admin = f"{isp.tables.name}_guide", await asyncpg.connect(cluster, database=isp.tables.name)
    await admin.execute(grants.replace("risiti", user))
    await admin.close()
    port = await world.stack.enter_async_context(on_loopback(cluster, user, "its own"))
    form = {"port": port, "user": user, "password": "its own"}
    await isp.merchant.patch(f"/v1/radius_databases/{isp.database['id']}", form)

    subscription = await isp.subscriber("amina")
    await isp.merchant.post(f"/v1/subscriptions/{subscription['id']}/password", {"password": "hers"})

    assert (await isp.tables.attributes("amina")).keys() == {"Cleartext-Password", "Expiration", "Mikrotik-Rate-Limit"}


async def test_the_walled_garden_accepts_the_expired_on_its_list_and_keeps_their_own(world, isp, freeradius):
    await isp.insert("radcheck", "amina", "Cleartext-Password", "her own")
    await isp.insert("radreply", "amina", "Mikrotik-Address-List", "shops")
    await isp.merchant.patch("/v1/walled_garden", {"enabled": True})
    await isp.subscriber("amina", days_left=-1)
    assert (await freeradius.log_in("amina", "her own"))["Mikrotik-Address-List"] == "risiti-unpaid"  # The last one.

    await isp.pay("amina")
    await world.until_idle()
    assert (await freeradius.log_in("amina", "her own"))["Mikrotik-Address-List"] == "shops"
