from datetime import timedelta

import pytest

from risiti.common.fields import parse
from risiti.features.takeover import ending, takeovers
from risiti.features.takeover.forms import Choices
from risiti.features.takeover.model import Speed
from risiti.features.takeover.readers import ppp
from risiti.infra.spreadsheets import BadFile
from risiti.tenants.keys import operator_of
from risiti.testing.sandbox.routeros import open_routeros
from tests.features.access.isp import Isp
from tests.features.takeover.earlier import PhpNuxBill, said

EXPORT = r"""# by RouterOS 7.16
/ppp profile
set *0 dns-server=10.0.0.1
add local-address=10.1.0.1 name="Home 10" rate-limit=\
    "5M/10M 8M/16M 4M/8M 8/8" remote-address=homes
/ppp aaa
set use-radius=no
/ppp secret
add comment="Zo\C3\AB \"Z\" Mfano" name=zoe password=\
    "a b\$c" profile="Home 10" remote-address=10.1.0.9 service=pppoe
add disabled=yes name=0045 password=x profile="Home 10" caller-id=AA:BB:CC:00:00:01
add name=office password=y service=l2tp
add name=blank profile="Home 10"
add name=odd password=z profile=gone
"""


@pytest.mark.parametrize(
    "export",
    [
        EXPORT,
        "\ufeff" + EXPORT.replace("\n", "\r\n"),
        f"[admin@Tower] > /ppp export show-sensitive\n{EXPORT}[admin@Tower] > ",
        EXPORT.replace("/ppp secret\n", "").replace("add comment", "/ppp secret add comment"),
    ],
)
def test_an_export_reads_the_same_from_a_file_from_windows_from_the_screen_or_terse(export):
    old = ppp.read(export.encode(), None)
    zoe, disabled, blank, odd = old.subscribers
    assert (zoe.name, zoe.password, zoe.address) == ('Zoë "Z" Mfano', "a b$c", "10.1.0.9")
    assert (disabled.account, disabled.disabled, blank.password) == ("0045", True, None)
    assert Speed.of(old.plans["Home 10"].rate_limit) == (5000, 10_000, "8M/16M 4M/8M 8/8")
    assert (old.plans["Home 10"].pool, old.plans[odd.plan].is_described) == ("homes", False)
    assert said(old.left_out).keys() == {"office"} and "caller-id" in said(old.notes)["0045"]


@pytest.mark.parametrize(
    ("export", "why"),
    [
        (b"name,password\namina,x\n", "no /ppp secret entries"),
        (b'/ppp secret\nadd name=a password="hunter2\n', "Line 2 has a stray word or an open quotation mark"),
        (b"/ppp secret\nadd name=a\n    password=hunter2\n", "Line 3 is not a secret"),
        (b"/ppp secret\nadd name=a password=\\\n", "ends in the middle of line 2"),
        (EXPORT.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_damaged_export_is_refused_without_showing_a_password(export, why):
    with pytest.raises(BadFile, match=why) as refused:
        ppp.read(export, None)
    assert "hunter2" not in str(refused.value)


async def take_over(merchant, **choices):
    until = f"{merchant.world.clock.now() + timedelta(days=9):%F}"
    choices = parse(Choices, {"prices": ["Home 10=1000", "gone=5"], "paid_until": until} | choices)
    proposal = takeovers.Proposal(old=ppp.read(EXPORT.encode(), None), choices=choices)
    report = await takeovers.apply(merchant.world.engine, operator_of(merchant.tenant), proposal)
    await merchant.world.until_idle()
    return report


async def test_secrets_move_into_radius_with_their_passwords_and_an_undo_removes_them(world, merchant, cluster):
    isp = await Isp.open(merchant, cluster, cutoffs=False)

    left_out = said((await take_over(merchant, disabled_are_unpaid=True)).left_out)

    assert "show-sensitive" in left_out["blank"] and "speed is unknown" in left_out["odd"]
    assert await isp.tables.attributes("zoe") == {
        "Cleartext-Password": "a b$c",
        "Mikrotik-Rate-Limit": "5000k/10000k 8M/16M 4M/8M 8/8",
        "Framed-Pool": "homes",
        "Framed-IP-Address": "10.1.0.9",
    }
    assert "Expiration" in await isp.tables.attributes("0045")
    await isp.pay("0045")
    await world.until_idle()
    assert "Expiration" not in await isp.tables.attributes("0045")
    assert (await ending.undo(world.engine, operator_of(merchant.tenant))).moved
    assert not await isp.tables.pool.fetch("SELECT FROM radcheck UNION ALL SELECT FROM radreply")


@pytest.fixture
async def router(world, merchant):
    router = await world.stack.enter_async_context(open_routeros())
    await merchant.post("/v1/mikrotik_routers", router.form | {"name": "Tower"})
    router.add("/ppp/profile", {"name": "Home 10", "rate-limit": "5M/10M 8M/16M 4M/8M 8/8"})
    return router


def secrets_of(router):
    return [dict(each) for each in router.menus["/ppp/secret"]]


async def test_secrets_on_a_router_stay_as_they_are_and_need_no_password(merchant, router):
    for name in ("zoe", "blank", "0045"):
        router.add("/ppp/secret", {"name": name, "profile": "Home 10", "disabled": "yes" if name == "0045" else "no"})
    before = secrets_of(router)

    report = await take_over(merchant)

    assert (report.paid, report.suspended) == (2, 1) and "not on Tower" in said(report.left_out)["odd"]
    assert secrets_of(router) == before


async def test_a_secret_that_phpnuxbill_deleted_or_parked_works_once_it_is_paid(world, merchant, mariadb, router):
    nux = await PhpNuxBill.open(merchant, mariadb, is_connected=False)
    nux.plan("Home 10", burst="8M/16M 4M/8M 8/8", device="MikrotikPppoe")
    nux.plan("Gentle", device="MikrotikPppoe", plan_expired=nux.plan("Unpaid", price="0", device="MikrotikPppoe"))
    nux.add("tbl_routers", id=1, name="t1", ip_address="127.0.0.1:8728", username="u", password="p", enabled=1)
    nux.customer("deleted", "Home 10", -3, router="t1", pppoe_ip="10.9.0.1")
    nux.customer("parked", "Gentle", -3, router="t1", pppoe_ip="10.9.0.2")
    nux.customer("faraway", "Home 10", router="t2")
    await nux.save()
    for name in ("Gentle", "Unpaid"):
        router.add("/ppp/profile", {"name": name, "rate-limit": "5M/10M"})
    router.add("/ppp/secret", {"name": "parked", "password": "pw-parked", "profile": "Unpaid"})
    mpesa, before = await merchant.connect("mpesa"), secrets_of(router)

    assert "t2, is not in Risiti" in said((await nux.apply()).left_out)["faraway"]
    assert secrets_of(router) == before
    for number, login in enumerate(("deleted", "parked")):
        await mpesa.confirm(f"UAE100000{number}", 1000, login)
    await world.until_idle()

    assert [router.next_login(it, f"pw-{it}")["name"] for it in ("deleted", "parked")] == ["Home 10", "Gentle"]
    assert {each["remote-address"] for each in secrets_of(router)} == {"10.9.0.1", "10.9.0.2"}
    await ending.undo(world.engine, nux.caller)
    assert secrets_of(router) == before
