"""Undoing a take-over, and taking over again."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from risiti.features.access import recording, store
from risiti.features.takeover import ending
from risiti.features.takeover.carrying import Position, Withdrawn, carried
from risiti.outbox import enqueue
from risiti.testing.sandbox.routeros import open_routeros
from tests.features.takeover.earlier import ZONE, PhpNuxBill, said
from tests.support.corrections import reverse

DAY, PRICE = timedelta(days=1), 100_000


@pytest.fixture
async def nux(merchant, mariadb):
    nux = await PhpNuxBill.open(merchant, mariadb)
    nux.plan("Home", validity=30, validity_unit="Days")
    return nux


async def position(nux, login):
    line = await nux.subscription(login)
    return datetime.fromisoformat(line["paid_until"]), await nux.merchant.credit({"id": line["customer"]})


async def imported_end(world, login):
    """Of the subscription as it was made, before its credit bought any more."""
    query = """SELECT data ->> 'paid_until' FROM events JOIN subscriptions AS it ON it.id = subject_id
               WHERE login = $1 AND type = 'subscription.created'"""
    return datetime.fromisoformat(await world.db.fetchval(query, login))


async def enter(nux, login, end, balance_minor):
    local, db = end.astimezone(ZONE), nux.tables.pool
    query = "UPDATE tbl_user_recharges SET expiration = $2, time = $3, status = $4 WHERE username = $1"
    await db.execute(query, login, f"{local:%F}", f"{local:%T}", "on" if end > nux.now else "off")
    await db.execute("UPDATE tbl_customers SET balance = $2 WHERE username = $1", login, balance_minor // 100)


async def test_money_paid_to_risiti_counts_once_whether_or_not_the_owner_enters_it(world, merchant, nux):
    dice, theirs, paid = random.Random(16), {}, Counter()
    for login in (f"u{number}" for number in range(12)):
        days, balance = dice.choice([-5, 3, 40]), dice.choice([0, 0, 300, 1200, -200])
        nux.customer(login, "Home", days, balance=balance)
        theirs[login] = (nux.now + days * DAY, balance * 100)
    await nux.save()
    mpesa, unentered = await merchant.connect("mpesa"), Counter()

    def worth(end, credit_minor):
        return credit_minor + PRICE * max(end - nux.now, timedelta()) / (30 * DAY)

    at_first = {login: worth(*each) for login, each in theirs.items()}
    await nux.apply()
    for turn in range(3):
        for number, login in enumerate(theirs):
            if amount := dice.choice([0, 0, 500, 1000, 2500]):
                await mpesa.confirm(f"UAB{turn + 1}{number:06}", amount, login)
                paid[login] += amount * 100
                unentered[login] += amount * 100
        await world.until_idle()
        assert (await ending.undo(world.engine, nux.caller)).payers.keys() == paid.keys()

        for login, (end, balance) in theirs.items():
            how = dice.choice(["forgets", "as time", "as balance", "in part"])
            entered = {"forgets": 0, "in part": min(unentered[login], PRICE)}.get(how, unentered[login])
            unentered[login] -= entered
            periods = 0 if how == "as balance" else entered // PRICE
            end = max(end, nux.now) + periods * 30 * DAY if periods else end
            theirs[login] = (end, balance + entered - periods * PRICE)
            await enter(nux, login, *theirs[login])

        foreseen = await nux.preview()
        assert await nux.apply() == foreseen and not foreseen.left_out
        notes = said(foreseen.notes)
        for login in theirs:
            has, told = await position(nux, login), notes.get(login, "")
            assert worth(*has) == pytest.approx(at_first[login] + paid[login], abs=100), (turn, login)
            assert ("paid Risiti" in told) == (login in paid)
            assert "lacks some" in told or not unentered[login]
            bought = await world.db.fetchval(
                """SELECT count(*) FROM periods JOIN subscriptions AS it ON it.id = subscription_id
                   WHERE login = $1 AND ends_at > $2""",
                *(login, await imported_end(world, login)),
            )
            assert ("buys time at once" in told) == bool(bought)


async def test_a_payment_that_is_reversed_after_a_second_take_over_takes_its_time_with_it(world, merchant, nux):
    entries = {"forgot": (3, 0), "as-time": (33, 0), "as-balance": (3, PRICE), "lapsed": (-5, PRICE), "out": (-5, 0)}
    for login, (days, _) in entries.items():
        nux.customer(login, "Home", min(days, 3))
    await nux.save()
    mpesa, start = await merchant.connect("mpesa"), nux.now
    await nux.apply()
    for number, login in enumerate(entries):
        await mpesa.confirm(f"UAD100000{number}", 1000, login)
    await world.until_idle()
    await ending.undo(world.engine, nux.caller)
    for login, (days, balance) in entries.items():
        await enter(nux, login, start + days * DAY, balance)
    await nux.apply()

    async def days_and_credit():
        every = [await position(nux, login) for login in entries]
        return [(max(round((end - start) / DAY), 0), credit) for end, credit in every]

    assert await days_and_credit() == [(33, 0)] * 3 + [(30, 0)] * 2
    await ending.undo(world.engine, nux.caller)
    await nux.apply()
    for receipt in await merchant.all("receipts"):
        await reverse(merchant, receipt)
    await world.until_idle()

    assert await days_and_credit() == [(3, 0)] * 3 + [(0, 0)] * 2


def test_days_offline_are_not_lost_and_a_corrected_date_is_not_undone():
    undone, plan = datetime(2027, 1, 1, tzinfo=UTC), SimpleNamespace(amount_minor=PRICE, period="P30D")

    def after(their_days, our_days, credit, paid, new_plan=plan):
        line, theirs = Withdrawn(undone, plan, undone + our_days * DAY), Position(undone + their_days * DAY, 0)
        new = carried(theirs, line, credit, paid, new_plan, undone + 50 * DAY, UTC)
        return (new.paid_until - undone) / DAY, new.credit_minor

    assert after(-5, 20, 0, PRICE) == (70, 0)  # Forgotten, and offline ever since.
    assert after(35, 30, 0, PRICE) == (35, 0)  # Entered late, and used up there.
    assert after(35, -5, 150_000, 150_000) == (35, 50_000)
    assert after(10, 300, 0, 0) == (10, 0)  # The first take-over had a wrong date.
    assert after(10, 330, 0, PRICE) == (10, PRICE)
    assert after(-5, 20, 0, PRICE, SimpleNamespace(amount_minor=2 * PRICE, period="P30D")) == (60, 0)


async def test_a_late_assignment_a_second_line_and_a_forgotten_payment_survive_an_undo(world, merchant, nux):
    nux.plan("Gentle", plan_expired=nux.plan("Unpaid", price="0", up=1, down=1, pool="garden"))
    nux.customer("u35", "Home", -2)
    nux.customer("u03", "Home", 3)
    nux.customer("MaryW", "Home", -2)
    nux.customer("parked", "Gentle", -2)
    await nux.save()
    mpesa = await merchant.connect("mpesa")
    await nux.apply()

    await merchant.patch(f"/v1/radius_databases/{(await merchant.all('radius_databases'))[0]['id']}", nux.tables.form)
    await world.until_idle()
    assert await merchant.all("jobs", kind="radius.login")  # Every login has been written again.
    assert "Mikrotik-Rate-Limit" not in await nux.tables.attributes("parked")

    for number, (amount, account) in enumerate([(3000, "u355"), (1000, "MaryW"), (2000, "u03"), (1000, "parked")]):
        await mpesa.confirm(f"UAC100000{number}", amount, account)
    await world.until_idle()
    form = {"customer": "u03", "plan": (await nux.subscription("u03"))["plan"], "login": "u03-shop"}
    second = await merchant.post("/v1/subscriptions", form)
    assert (await ending.undo(world.engine, nux.caller)).unowned == 1
    assert (await nux.apply()).paid == 3

    (receipt,) = [each for each in await merchant.all("receipts") if not each["customer"]]
    await merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": "u35"})
    await world.until_idle()
    assert "u35: paid up to" in " ".join((await ending.undo(world.engine, nux.caller)).consequences())
    await nux.apply()

    for login, days in {"u35": 90, "MaryW": 30, "u03": 63}.items():
        end, credit = await position(nux, login)
        assert (round((end - nux.now) / DAY), credit) == (days, 0)
    for login in ("MaryW", "parked"):
        rows = await nux.tables.attributes(login)
        gets = rows["Cleartext-Password"], rows["Mikrotik-Rate-Limit"], rows["Framed-Pool"], rows.get("Expiration")
        assert gets == (f"pw-{login}", "5000k/10000k", "paid", None)
    assert (await merchant.fresh("subscriptions", second))["paid_until"] is None
    assert not [each for each in await merchant.all("login_findings") if each["login"] != "u03-shop"]


@pytest.mark.parametrize("device", ["Radius", "MikrotikPppoe"])
async def test_a_job_that_an_undo_overtakes_does_not_shut_the_login(world, merchant, mariadb, monkeypatch, device):
    nux = await PhpNuxBill.open(merchant, mariadb, is_connected=device == "Radius")
    router = await world.stack.enter_async_context(open_routeros())
    router.add("/ppp/secret", {"name": "amina", "password": "pw-amina"})
    if device != "Radius":
        await merchant.post("/v1/mikrotik_routers", router.form | {"name": "Tower"})
    nux.plan("Home", device=device)
    nux.customer("amina", "Home", router="Tower")
    await nux.save()
    before, real = await nux.radius_rows(), store.logins_of
    await nux.apply()

    async def overtaken(_, *args):
        logins = await real(world.db, *args)
        await ending.undo(world.engine, nux.caller)
        return logins

    async def nothing(*_):
        """It would lock the subscription against the undo."""

    monkeypatch.setattr(store, "show_restoring", nothing)
    monkeypatch.setattr(store, "logins_of", overtaken)
    id = (await nux.subscription("amina"))["id"]
    await enqueue(world.db, [recording.login_job(merchant.tenant.id, id, nux.now, nux.now)])
    await world.until_idle()

    assert await nux.radius_rows() == before and router.next_login("amina", "pw-amina")
    assert "handed back" in (await merchant.all("jobs", kind="radius.login"))[0]["history"][-1]["note"]


async def test_another_spelling_is_refused_and_the_audit_knows_a_changed_password(world, merchant, nux):
    nux.customer("JohnK", "Home")
    await nux.save()
    await nux.apply()
    await merchant.customer("other")
    form = {"customer": "other", "plan": (await nux.subscription("JohnK"))["plan"]}
    path = f"/v1/subscriptions/{(await merchant.post('/v1/subscriptions', form))['id']}"
    file = b"Account,Name,Plan,Login\nB1,A name,Home,JOHNK\nB2,A name,Home,new\nB3,A name,Home,NEW\n"

    assert (await merchant.request("POST", "/v1/subscriptions", form | {"login": "JOHNK"})).status == 409
    assert (await merchant.request("PATCH", path, {"login": "johnk"})).status == 409
    imported = await merchant.request("POST", "/v1/customers/import", data=file, params={"dry_run": "true"})
    assert [each["line"] for each in imported.json["errors"]] == [2, 4]

    await nux.tables.pool.execute("UPDATE radcheck SET value = 'wrong' WHERE attribute = 'Cleartext-Password'")
    audit = await merchant.post("/v1/login_audits")
    assert (audit["other_password"], audit["without_login"]) == (1, 1)
    assert "logins.other_password" in [each["kind"] for each in (await merchant.get("/v1/attention"))["data"]]
    digest = (await merchant.post("/v1/login_repairs/preview", {}))["digest"]
    await merchant.post("/v1/login_repairs", {"digest": digest})
    assert (await nux.tables.attributes("JohnK"))["Cleartext-Password"] == "pw-JohnK"
    assert await merchant.all("login_findings") == []
