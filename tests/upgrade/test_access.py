"""Logins that the released version wrote go on following payments."""

from tests.features.access.isp import PLAN, SPEED, Isp
from tests.support.helpers import eventually


async def test_a_login_that_was_shut_enters_the_walled_garden_and_leaves_it_by_paying(released, cluster):
    merchant = await released.merchant()
    isp = await Isp.open(merchant, cluster)
    await merchant.customer("amina")
    await merchant.post("/v1/subscriptions", {"customer": "amina", "plan": isp.plan["id"], "login": "amina"})

    async def is_shut():
        return "amina is shut out." in await isp.notes("radius.login")

    await eventually(is_shut)
    world = await released.upgrade()
    await merchant.patch("/v1/walled_garden", {"enabled": True})
    await world.until_idle()
    walled = await isp.tables.attributes("amina")
    await isp.pay("amina")
    await world.until_idle()
    paid = await isp.tables.attributes("amina")

    assert (walled.get("Expiration"), walled["Mikrotik-Address-List"]) == (None, "risiti-unpaid")
    assert (paid["Mikrotik-Rate-Limit"], paid.get("Mikrotik-Address-List")) == (SPEED, None)


async def test_two_spellings_of_a_login_stay_and_neither_replaces_the_others_password(released, mariadb):
    merchant = await released.merchant()
    plan, lines = await merchant.post("/v1/plans", PLAN), []
    for number, login in enumerate(("JohnK", "JOHNK")):
        form = {"customer": (await merchant.customer(f"A{number}"))["id"], "plan": plan["id"], "login": login}
        lines.append(f"/v1/subscriptions/{(await merchant.post('/v1/subscriptions', form))['id']}")

    await released.upgrade()
    await Isp.open(merchant, mariadb)

    assert (await merchant.patch(lines[1], {"login": "JOHNK", "suspended": True}))["login"] == "JOHNK"
    assert (await merchant.request("POST", f"{lines[1]}/password", {"password": "new"})).status == 409
    await merchant.patch(lines[1], {"login": "johnk2"})
    await merchant.post(f"{lines[1]}/password", {"password": "new"})
