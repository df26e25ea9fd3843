"""The check of logins."""

from tests.features.access.isp import SPEED, Isp
from tests.support.console import signed_in

PATH = "/console/setup/logins"


async def test_an_owner_sees_the_findings_and_repairs_only_what_was_previewed(world, merchant, cluster):
    owner = await signed_in(merchant)
    assert "Nothing to check" in (await owner.get(PATH)).text
    isp = await Isp.open(merchant, cluster)
    for login in ("amina", "baraka"):
        await isp.subscriber(login)
    await isp.insert("radcheck", "stranger", "Cleartext-Password", "unseen")
    await isp.tables.pool.execute("UPDATE radreply SET value = '<i>1M' WHERE username = 'amina'")

    page = await owner.submit(PATH, "/audit")
    assert "It gets <i>1M" in page.text and "<i>1M" not in page.html and "Nobody is billed" in page.text
    question = await owner.submit(PATH, "Preview the repair")
    assert f"Add Mikrotik-Rate-Limit := {SPEED}" in question.text and "stranger" not in question.text
    await isp.insert("radcheck", "baraka", "Auth-Type", "Reject")
    assert "changed since the preview" in (await owner.agree(question)).text

    assert "2 logins repaired" in (await owner.confirm(PATH, "Preview the repair")).text
    await world.until_idle()
    assert (await isp.tables.attributes("amina"))["Mikrotik-Rate-Limit"] == SPEED
    assert "2 logins put back" in (await owner.confirm(PATH, "/undo")).text
    assert "1 login repaired" in (await owner.confirm(PATH, "Shut out")).text
    assert "Expiration" in await isp.tables.attributes("stranger")
