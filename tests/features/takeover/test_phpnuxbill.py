from dataclasses import replace
from datetime import timedelta

import pytest

from risiti.errors import BadGateway, Conflict, Invalid
from risiti.features.access.health import Unreachable
from risiti.features.access.radius import stock
from risiti.features.imports import customers
from risiti.features.takeover import ending, store
from risiti.testing.sandbox.router import open_router
from tests.features.takeover.earlier import PhpNuxBill, said, service
from tests.support import helpers
from tests.support.freeradius import running_freeradius

BURST = "30M/60M 15M/30M 8/8"


@pytest.fixture
async def nux(merchant, mariadb):
    nux = await PhpNuxBill.open(merchant, mariadb)
    nux.plan("Home")
    return nux


async def every_row(merchant):
    """But for the note of when the RADIUS database last answered."""
    return {row for row in await helpers.every_row(merchant) if not row.startswith("evidence ")}


async def pay(mpesa, logins):
    for number, login in enumerate(logins):
        await mpesa.confirm(f"UAB{1_000_001 + number}", 1000, login)
    await mpesa.merchant.world.until_idle()


async def test_1500_subscribers_keep_their_service_and_an_undo_restores_every_row(world, merchant, nux, tmp_path):
    nux.plan("Fast", up=20, down=40, burst=BURST, pool="fast")
    expired, disabled, bought = [], [], {}
    for number in range(1500):
        name, fixed = f"user{number}", f"10.9.{number // 250}.{number % 250 + 1}" if number % 7 == 0 else ""
        is_expired, is_disabled = number % 25 == 0, number % 25 == 1
        days, status = -3 if is_expired or is_disabled else 2 + number % 28, "Disabled" if is_disabled else "Active"
        nux.customer(name, "Fast" if number % 3 else "Home", days, pppoe_ip=fixed, status=status)
        speed = ("20M/40M", BURST, "fast") if number % 3 else ("5M/10M", "", "paid")
        bought[name] = (*speed, fixed or "0.0.0.0")
        expired += [name] * is_expired
        disabled += [name] * is_disabled
    before = bought | dict.fromkeys([*expired, *disabled])
    # One has used up last month's seconds, and another has a session whose Stop was lost.
    session = {"nasipaddress": "10.0.0.1", "acctstarttime": f"{nux.now - timedelta(days=40):%F}"}
    nux.add(
        "radacct", username="user0", acctuniqueid="a", acctsessiontime=9**7, acctstoptime=f"{nux.now:%F}", **session
    )
    nux.add("radacct", username="user25", acctuniqueid="b", **session)
    await nux.save()
    mpesa, rows_before = await merchant.connect("mpesa"), await nux.radius_rows()

    async with running_freeradius(tmp_path, nux.tables) as radius:
        # The kinds of subscriber all occur among the first 200, so those show what everyone had.
        first = dict(list(nux.passwords.items())[:200])
        assert service(await radius.log_in_all(first)) == {login: before[login] for login in first}

        report = await nux.apply()
        assert (report.paid, report.shut_out, report.suspended, report.left_out) == (1380, 60, 60, [])
        assert service(await radius.log_in_all(nux.passwords)) == before
        assert not await world.db.fetchval("SELECT count(*) FROM jobs WHERE kind = 'radius.login'")

        ours, theirs = await every_row(merchant), await nux.radius_rows()
        again = await nux.apply()
        assert (again.already, again.changes_nothing) == (1500, True)
        assert (await every_row(merchant), await nux.radius_rows()) == (ours, theirs)

        await pay(mpesa, [*expired, disabled[0]])
        after = service(await radius.log_in_all({login: nux.passwords[login] for login in (*expired, disabled[0])}))
        assert after == {login: bought[login] for login in expired} | {disabled[0]: None}

    undone = await ending.undo(world.engine, nux.caller)
    assert (undone.logins, sorted(undone.payers)) == (1500, sorted([*expired, disabled[0]]))
    await merchant.post("/v1/subscriptions/cutoffs/confirm", {})  # Which writes every login that Risiti has.
    await world.until_idle()
    assert await nux.radius_rows() == rows_before


async def test_the_preview_names_all_that_cannot_come_and_changes_nothing(merchant, nux):
    nux.plan("Hour", type="Hotspot")
    nux.plan("Vague", price="1.500")
    nux.plan("Free", price="0")
    nux.plan("Postpaid", price="KSh 2,500", validity_unit="Period")
    nux.customer("ab-1", "Home", phonenumber="0700000001", balance="250.50")
    nux.customer("ab1", "Home")
    nux.customer("twin", "Postpaid", phonenumber="+254 700 000 001", balance=-40)
    nux.customer("silent", "Home", phonenumber="0", email="not an address")
    nux.customer("new")
    nux.customer("cafe", "Hour", balance=30)
    nux.customer("vague", "Vague")
    nux.customer("free", "Free")
    nux.customer("+254700", "Home")
    nux.customer("slash", "Home", -1, pppoe_password="a\\b")
    nux.customer("astray", "Home", -1, pppoe_ip="10.0.0")
    nux.add("tbl_user_recharges", customer_id=0, username="V0UCHER", type="Hotspot", status="on")
    nux.add("tbl_voucher", code="X", status="0")
    nux.add("tbl_customers_fields", customer_id=1, field_name="Router Bill", field_value="200")
    nux.add("nas", nasname="0.0.0.0/0", shortname="any", secret="s")
    nux.add("nas", nasname="127.0.0.1", shortname="Tower", secret="s", ports=1700)
    await nux.save()
    ours, theirs = await every_row(merchant), await nux.radius_rows()

    report = await nux.preview()

    left_out, notes = said(report.left_out), said(report.notes)
    reasons = {
        "ab1": "the same as ab-1",
        "cafe": "balance of 30.00 stays behind",
        "vague": "1.500, is no clear amount",
        "free": "no free plans",
        "+254700": "may hold only letters",
        "slash": "FreeRADIUS may misread",
        "astray": "not an IP address",
        "V0UCHER": "voucher",
    }
    assert {who: why for who, why in reasons.items() if why in left_out[who]} == reasons
    assert (len(left_out), report.paid, report.customers) == (len(reasons), 3, 4)
    assert (report.credit_minor, report.owed_minor) == ({"KES": 25_050}, {"KES": 4000})
    assert {(plan.name, plan.amount_minor, plan.period) for plan in report.plans} == {
        ("Home", 100_000, "P1M"),
        ("Postpaid", 250_000, "P1M"),
    }
    assert {"ab-1 + twin", "Postpaid", "Hour", "Vouchers", "new", "any (0.0.0.0/0)"} < notes.keys()
    assert "no phone number" in notes["silent"] and "not an address" in notes["silent"]
    assert "Router Bill of 200" in notes["ab-1"] and "Asia/Jakarta" in notes["Time zone"]
    assert report.routers == ["Tower (127.0.0.1:1700)"]
    assert (await every_row(merchant), await nux.radius_rows()) == (ours, theirs)

    assert (await nux.apply(prices=["vague=1500", "Free=1"])).paid == 5
    assert (await nux.subscription("ab-1"))["paid_until"][:19] == f"{nux.now + timedelta(days=10):%FT%T}"
    assert [each["name"] for each in await merchant.all("routers")] == ["Tower"]
    with pytest.raises(Invalid, match="no such plan"):
        await nux.preview(prices=["Hmoe=1"])


async def test_nobody_is_texted_or_cut_off_until_the_switch_which_says_who_will_be(world, merchant, nux, tmp_path):
    nux.plan("Gentle", plan_expired=nux.plan("Unpaid", price="0", up=1, down=1, pool="garden"))
    nux.customer("payer", "Gentle", -2, pppoe_ip="10.9.0.5")
    nux.customer("idler", "Gentle", -2)
    nux.customer("banned", "Home", status="Banned")
    nux.customer("ending", "Home", 4)
    nux.customer("renamed", "Home", 20, pppoe_username="Dialled", login="dialled")
    nux.customer("saver", "Home", -2, balance=1000)
    await nux.save()
    mpesa = await merchant.connect("mpesa")
    router = await world.stack.enter_async_context(open_router(nux.tables, "192.0.2.1"))
    await merchant.post("/v1/routers", router.form)
    await merchant.post("/v1/channels", world.sandbox.sms["africastalking"].channel())
    await merchant.post("/v1/subscriptions/cutoffs/confirm", {})

    async with running_freeradius(tmp_path, nux.tables) as radius:
        before = service(await radius.log_in_all(nux.passwords))
        report = await nux.apply()
        assert (report.unpaid_online, report.disabled_online, report.paid, report.renewed) == (2, 1, 2, 1)
        await world.advance(days=5)
        await world.until_idle()
        paid = ("5M/10M", "", "paid", "0.0.0.0")
        assert service(await radius.log_in_all(nux.passwords)) == before | {"saver": paid}
        assert before["payer"] == ("1M/1M", "", "garden", "0.0.0.0")

        await router.connect("payer")
        await pay(mpesa, ["payer"])
        assert service(await radius.log_in_all(nux.passwords))["payer"] == ("5M/10M", "", "paid", "10.9.0.5")
        assert not await nux.tables.pool.fetch("SELECT 1 FROM radacct WHERE acctstoptime IS NULL")

        await world.advance(hours=1)
        assert not await merchant.all("messages")
        foreseen = await ending.foresee_switch(world.engine, merchant.tenant.id)
        assert (foreseen.cut_off, foreseen.suspended, foreseen.texted) == (["ending", "idler"], ["banned"], 6)
        with pytest.raises(Conflict, match="2 people would be cut off"):
            await ending.switch(world.engine, nux.caller, at_most=1)
        await ending.switch(world.engine, nux.caller, at_most=2)
        await world.until_idle()
        now = service(await radius.log_in_all(nux.passwords))
        assert {login for login, given in now.items() if not given} == {"ending", "idler", "banned"}
        assert (await merchant.get("/v1/subscriptions/quiet"))["customers"] == 0

        await mpesa.confirm("UAC0000001", 1000, "idler")
        await world.until_idle()
        assert service(await radius.log_in_all(nux.passwords))["idler"] == paid
        await world.advance(hours=1)
        assert await merchant.all("messages")


@pytest.mark.parametrize(("module", "step", "call"), [(customers, "_save", 2), (stock, "make", 1)])
async def test_a_run_that_is_cut_short_is_carried_on_by_the_next(world, nux, monkeypatch, module, step, call):
    for number in range(5):
        nux.customer(f"user{number}", "Home", -1 if number % 2 else 5, balance=10)
    await nux.save()
    rows_before, real, calls = await nux.radius_rows(), getattr(module, step), []

    async def failing(*args):
        calls.append(args)
        if len(calls) == call:
            raise Unreachable("The power went.")
        return await real(*args)

    monkeypatch.setattr(customers, "BATCH_SIZE", 2)
    monkeypatch.setattr(module, step, failing)
    with pytest.raises(BadGateway):
        await nux.apply()
    with pytest.raises(Conflict, match="unfinished"):
        await ending.switch(world.engine, nux.caller)

    await nux.apply()
    assert [each.state for each in await store.every(world.db, nux.caller.tenant.id)] == ["applied"]
    assert [each["balances"] for each in await nux.merchant.all("customers")] == [{"KES": 1000}] * 5
    for login, password in nux.passwords.items():
        assert (await nux.tables.attributes(login))["Cleartext-Password"] == password
    await ending.undo(world.engine, nux.caller)
    assert await nux.radius_rows() == rows_before


async def test_after_an_undo_the_next_takeover_brings_what_happened_meanwhile(world, merchant, nux):
    nux.customer("amina", "Home", 2, balance=1200)
    await nux.save()
    await nux.apply()
    await ending.undo(world.engine, nux.caller)
    await nux.tables.pool.execute("UPDATE tbl_user_recharges SET expiration = expiration + INTERVAL 30 DAY")
    await nux.tables.pool.execute("UPDATE tbl_customers SET balance = 200")

    await nux.apply()

    subscription = await nux.subscription("amina")
    assert subscription["paid_until"][:19] == f"{nux.now + timedelta(days=32):%FT%T}"
    assert await merchant.credit({"id": subscription["customer"]}) == 20_000
    assert len(await merchant.all("plans")) == 1


async def test_the_source_needs_only_select_and_a_missing_right_address_or_table_is_named(nux, monkeypatch):
    nux.customer("amina", "Home")
    await nux.save()
    name, root = nux.tables.name, nux.tables.pool
    await root.execute(f"REVOKE ALL ON {name}.* FROM {name}@'127.0.0.1'")
    await root.execute(f"GRANT SELECT ON {name}.* TO {name}@'127.0.0.1'")
    assert len((await nux.proposal()).old.subscribers) == 1
    with pytest.raises(Conflict, match="DELETE and INSERT on radusergroup"):
        await nux.preview()
    guarded = nux.world.engine.settings.model_copy(update={"allow_networks": ()})
    with monkeypatch.context() as patched, pytest.raises(Invalid, match="host"):
        patched.setattr(nux.world, "engine", replace(nux.world.engine, settings=guarded))
        await nux.proposal()
    await root.execute("DROP TABLE tbl_plans")
    with pytest.raises(Invalid, match=r"PHPNuxBill database .* lacks a table"):
        await nux.preview()
