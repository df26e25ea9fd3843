import json

from tests.features.takeover.earlier import PhpNuxBill
from tests.features.takeover.test_ppp import EXPORT
from tests.support.console import signed_in
from tests.support.helpers import every_row

PATH = "/console/setup/takeover"


async def an_isp(merchant, mariadb):
    nux = await PhpNuxBill.open(merchant, mariadb)
    nux.plan("Home")
    nux.plan("<b>Hour</b>", type="Hotspot")
    nux.customer("amina", "Home", -2)
    nux.customer("baraka", "Home", status="Banned")
    nux.customer("cafe", "<b>Hour</b>")
    await nux.save()
    return nux, {name: nux.tables.form[name] for name in ("host", "port", "database", "user", "tls")}


async def test_an_owner_previews_applies_switches_and_undoes(world, merchant, mariadb):
    (nux, where), owner = await an_isp(merchant, mariadb), await signed_in(merchant)
    rows_before = await nux.radius_rows()

    refused = await owner.submit(PATH, "/database", where, password="wrong")
    assert refused.status == 422 and "Access denied" in refused.text
    preview = await owner.submit(PATH, "/database", where, password=nux.tables.password)
    assert "Expired, and get back in by paying 1" in preview.text and "<b>Hour</b>" in preview.text
    assert nux.tables.password not in preview.html and "pw-amina" not in preview.html
    assert await nux.radius_rows() == rows_before

    await owner.send(preview.form("/apply"))
    await world.until_idle()
    assert (await nux.tables.attributes("amina"))["Cleartext-Password"] == "pw-amina"
    stored = " ".join(await every_row(merchant))
    assert "uploads " not in stored and "pw-amina" not in stored and b"pw-amina".hex() not in stored

    question = await owner.submit(PATH, "/switch")
    assert "suspended at once: 1 (baraka)" in question.text and "nobody can pay" in question.text
    assert "Switched over" in (await owner.agree(question)).text
    await owner.confirm(PATH, "/undo")
    await world.until_idle()
    assert "Undone" in (await owner.get(PATH)).text and await nux.radius_rows() == rows_before

    preview = await owner.submit(PATH, "/export", file=EXPORT.encode(), prices="Home 10=1,500\n")
    assert "Home 10 New 5M/10M 8M/16M 4M/8M 8/8" in preview.text and "KES 1,500" in preview.text


async def test_the_command_previews_unless_it_is_told_to_apply(world, merchant, mariadb):
    nux, where = await an_isp(merchant, mariadb)
    command = ("takeover", "phpnuxbill", *(f"--{name}={value}" for name, value in where.items()))

    status, out, _ = await world.command(*command, source_password=nux.tables.password)
    assert status == 0 and "cafe: They have no PPPoE plan" in out and not await merchant.all("customers")
    _, out, _ = await world.command(*command, "--apply", "--json", source_password=nux.tables.password)
    assert json.loads(out)["customers"] == len(await merchant.all("customers")) == 2
