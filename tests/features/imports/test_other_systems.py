"""An ISP's own exports: any headings, several lines for one customer, statuses, passwords, and no texts yet."""

from datetime import timedelta

import pytest

from tests.features.access.isp import Isp
from tests.infra.spreadsheets.saving import as_csv
from tests.support.console import signed_in
from tests.support.helpers import SHARED

HEADINGS = ["Account", "Name", "Phone", "Balance", "Plan", "Expiry", "Login", "Status", "Tower"]
PLAN = {"name": "Home 10", "amount_minor": 100_000, "currency": "KES", "period": "P30D", "reminders": ["P3D"]}
CASES = SHARED.parent / "cases"
FOREIGN = b"""State,No.,Subscriber,Portal user,Tariffs,Owes,Runs to
Active,1,Amina Mfano,000001,Home 10,"2,500.00",
Blocked,2,Baraka Mfano,000002,Home 10,-300.00,03/04/2020
"""


@pytest.fixture(autouse=True)
async def plan(merchant):
    return await merchant.post("/v1/plans", PLAN)


def day(world, days):
    return (world.clock.now() + timedelta(days=days)).date().isoformat()


async def upload(merchant, rows, headings=HEADINGS, **params):
    data = rows if isinstance(rows, bytes) else as_csv([headings, *rows])
    reply = await merchant.request("POST", "/v1/customers/import", data=data, params=params)
    await merchant.world.until_idle()
    return reply


async def by_login(merchant, field="status"):
    return {each["login"]: each[field] for each in await merchant.all("subscriptions")}


async def attention(merchant):
    return [each["kind"] for each in (await merchant.get("/v1/attention"))["data"]]


async def test_a_customers_lines_share_one_balance_and_keep_their_status_and_tags(world, merchant):
    later, past = day(world, 20), day(world, -9)
    rows = [
        ["A1", "Amina", "", "1200", "Home 10", later, "home", "Active", "Tower 1; Estate"],
        ["B2", "Baraka", "", "", "Home 10", later, "disabled", "Disabled", ""],
        ["a-1", "amina", "0700000001", "1200", "Home 10", past, "shop", "Expired", "TOWER  1"],
        ["C3", "Chege", "", "", "Home 10", later, "blocked", "off", ""],
        ["D4", "Dalia", "", "", "Home 10", past, "home", "Cancelled", ""],
    ]

    preview, done, again = [(await upload(merchant, rows, dry_run=dry)).json for dry in ("true", "false", "false")]

    counts = ("created", "subscribed", "suspended", "cancelled", "renewed", "credit_minor", "spent_minor")
    expected = [4, 5, 2, 1, 1, {"KES": 120_000}, {"KES": 100_000}]
    assert [preview[name] for name in counts] == [done[name] for name in counts] == expected
    assert (again["unchanged"], again["subscribed"], again["credit_minor"]) == (4, 0, {})
    paused = dict.fromkeys(("disabled", "blocked"), "suspended")
    assert await by_login(merchant) == {"home": "active", "shop": "expired", None: "cancelled", **paused}
    assert [each["login"] for each in await merchant.all("subscriptions", tag="Tower 1")] == ["home", "shop"]
    amina = (await merchant.all("customers"))[0]
    assert (amina["balances"], amina["phone"]) == ({"KES": 20_000}, "+254700000001")
    assert any("counts once" in note for note in done["notes"])


async def test_lines_that_disagree_are_refused(merchant):
    first = ["A1", "Amina", "", "100", "Home 10", "", "", "", ""]
    wrong = {
        "another name": ["A1", "Baraka", "", "", "Home 10", "", "b", "", ""],
        "another balance": ["A1", "Amina", "", "200", "Home 10", "", "c", "", ""],
        "the same plan and end": first,
        "is not a status": ["A2", "Amina", "", "", "Home 10", "", "", "Maybe", ""],
        "20 tags": ["A3", "Amina", "", "", "Home 10", "", "", "", "x" * 61],
    }

    reply = await upload(merchant, [first, *wrong.values()])

    assert (reply.status, await merchant.all("customers")) == (422, [])
    for said, error in zip(wrong, reply.json["errors"], strict=True):
        assert said in error["detail"]


async def test_a_cancelled_subscriptions_login_is_used_again_and_an_old_file_revives_nobody(world, merchant):
    def line(account, days, login):
        return [account, account, "", "", "Home 10", day(world, days), login, "", ""]

    old = [line("A1", 5, "one"), line("B2", 5, "two")]
    await upload(merchant, old)
    for each in await merchant.all("subscriptions"):
        await merchant.patch(f"/v1/subscriptions/{each['id']}", {"enabled": False})

    repeat = (await upload(merchant, old)).json
    assert (repeat["subscribed"], "has a cancelled subscription" in repeat["notes"][0]) == (0, True)

    assert (await upload(merchant, [line("C3", 5, "one"), line("B2", 40, "two")])).json["subscribed"] == 2
    assert await by_login(merchant) == {None: "cancelled", "one": "active", "two": "active"}


@pytest.mark.parametrize("ended_by", ["connection", "owner"])
async def test_an_import_texts_nobody_until_then_and_leaves_no_backlog(world, merchant, ended_by):
    await world.advance_to(9)
    sms = world.sandbox.sms["africastalking"]
    await merchant.post("/v1/channels", sms.channel())
    await merchant.customer("OLD", phone="0700000009")
    rows = [[f"A{n}", "A name", f"070000000{n}", "", "Home 10", day(world, n), f"a{n}", "", ""] for n in (1, 3, 7)]

    done = (await upload(merchant, rows, **{"quiet": "true"} if ended_by == "owner" else {})).json
    await world.advance(days=2)  # The first has expired, and the second is due a reminder.
    await merchant.post("/v1/receipts", {"amount_minor": 5000, "currency": "KES", "customer": "OLD"})
    await world.until_idle()

    assert (done["quiet"], done["texted"]) == (True, 0)
    assert [each["phone"] for each in await merchant.all("messages")] == ["+254700000009"]
    owner = await signed_in(merchant)
    assert "3 imported subscribers get no receipts" in (await owner.get("/console")).text

    connection = await merchant.connect("mpesa", webhooks=False)
    assert "subscribers.quiet" in await attention(merchant)
    await merchant.post(f"/v1/connections/{connection.id}/register")
    assert ("subscribers.quiet" in await attention(merchant)) == (ended_by == "owner")
    if ended_by == "owner":
        await owner.confirm("/console/subscribers", "/start-texts")
    else:
        await merchant.patch(f"/v1/connections/{connection.id}", {"enabled": False})
    await world.advance(hours=1)
    assert (len(sms.sent), "subscribers.quiet" in await attention(merchant)) == (1, False)

    await world.advance(days=3)
    assert sorted((each["phone"][-1], each["kind"]) for each in (await merchant.all("messages"))[1:]) == [
        ("3", "expiry"),
        ("7", "reminder"),
    ]


async def test_an_expiry_from_before_the_switch_is_not_texted_by_a_job_that_runs_after(world, merchant):
    await merchant.post("/v1/channels", world.sandbox.sms["africastalking"].channel())
    await upload(merchant, [["A1", "A name", "0700000001", "", "Home 10", day(world, 1), "", "", ""]])
    await world.advance(days=3)
    await merchant.post("/v1/subscriptions/quiet/end")

    await world.db.execute("UPDATE jobs SET status = 'waiting', finished_at = NULL WHERE kind = 'message.reminder'")
    await world.until_idle()

    assert "subscription.expired" in await merchant.event_types()
    assert await merchant.all("messages") == []


async def test_logins_that_were_not_read_are_named_and_an_update_adds_them(world, merchant):
    headings = ["Account", "Name", "Plan", "Expiry", "Portal login"]
    rows = [["A1", "A name", "Home 10", day(world, 9), "amina"], ["A2", "A name", "Home 10", day(world, -9), "baraka"]]
    assert (
        "no login, which nothing cuts off or restores: 2" in (await upload(merchant, rows, headings)).json["notes"][0]
    )
    await merchant.post("/v1/subscriptions/cutoffs/confirm", {})

    again = (await upload(merchant, rows, headings, login_column="Portal login")).json
    assert again["notes"][0] == "Line 2: A1 has no login. Updating adds amina."
    done = (await upload(merchant, rows, headings, login_column="Portal login", update="true")).json

    assert (done["logins_added"], done["cut_off"], done["subscribed"], done["notes"]) == (2, 1, 0, [])
    assert await by_login(merchant, "cut_off_at") == {"amina": None, "baraka": None}


async def test_passwords_go_to_the_network_once_and_never_over_one_that_works(world, merchant, cluster):
    headings = ["Account", "Name", "Plan", "Expiry", "Login", "Password"]
    rows = [[login, "A name", "Home 10", day(world, 9), login, "from  the file"] for login in ("new", "has-one")]
    assert "no network is connected" in (await upload(merchant, rows, headings)).json["notes"][0]
    isp = await Isp.open(merchant, cluster)
    await isp.insert("radcheck", "has-one", "Cleartext-Password", "works")

    async def passwords():
        return [(await isp.tables.attributes(login))["Cleartext-Password"] for login in ("new", "has-one")]

    assert (await upload(merchant, rows, headings)).json["passwords"] == 1
    assert await passwords() == ["from  the file", "works"]
    await merchant.post(f"/v1/subscriptions/{(await by_login(merchant, 'id'))['new']}/password", {"password": "newer"})
    assert (await upload(merchant, rows, headings, update="true")).json["passwords"] == 1
    assert await passwords() == ["newer", "from  the file"]

    hashed = await upload(merchant, [["C3", "A name", "Home 10", "", "c3", "ab" * 16]], headings)
    assert (hashed.status, b"is a hash" in hashed.body, b"abab" in hashed.body) == (422, True, False)


async def assert_foreign_was_read(merchant):
    assert {each["account_number"]: each["balances"] for each in await merchant.all("customers")} == {
        "000001": {"KES": -250_000},
        "000002": {"KES": 30_000},
    }
    assert await by_login(merchant, "paid_until") == {
        "000001": "2095-01-31T21:00:00Z",
        "000002": "2020-04-03T21:00:00Z",
    }


COLUMNS = {
    "account_number": "Portal user",
    "login": "Portal user",
    "name": "Subscriber",
    "plan": "Tariffs",
    "opening_balance": "Owes",
    "status": "State",
    "paid_until": "Runs to",
}
SETTINGS = {"debts_are_positive": "true", "date_order": "day_first", "active_until": "2095-01-31"}
CHOSEN = {f"{field}_column": heading for field, heading in COLUMNS.items()}


async def test_the_api_is_told_which_column_is_which(merchant):
    unmapped = await upload(merchant, FOREIGN)
    misspelt = await upload(merchant, FOREIGN, **CHOSEN | {"phone_column": "Cell"})
    planless = await upload(merchant, FOREIGN, **CHOSEN | {"plan_column": "-"})
    assert "Portal user" in unmapped.json["headings"]
    assert ("lacks these headings: Cell" in misspelt.json["detail"], "holds the plan" in planless.json["detail"]) == (
        True,
        True,
    )

    assert (await upload(merchant, FOREIGN, **CHOSEN, **SETTINGS)).json["unread_columns"] == ["No."]
    await assert_foreign_was_read(merchant)


async def test_the_console_asks_which_column_is_which(merchant):
    clerk = await signed_in(merchant, "clerk")
    asked = await clerk.submit("/console/files", "/customers", file=FOREIGN)
    assert "Which column is which?" in asked.text
    assert "Say which columns hold" in (await clerk.send(asked.form("/columns"))).text

    asked = await clerk.submit("/console/files", "/customers", file=FOREIGN)
    preview = await clerk.send(asked.form("/columns"), CHOSEN | SETTINGS)
    done = await clerk.send(preview.form("/confirm"))

    assert "2 imported customers get no receipts" in done.text
    await assert_foreign_was_read(merchant)


async def test_the_command_is_told_which_column_is_which(world, merchant, tmp_path):
    (file := tmp_path / "export.csv").write_bytes(FOREIGN)
    flags = [f"--column={field}={heading}" for field, heading in COLUMNS.items()]
    flags += ["--debts-are-positive", "--date-order=day_first", "--active-until=2095-01-31"]

    await world.command("customer", "import", file, *flags)

    await assert_foreign_was_read(merchant)
    exported = (await world.command("export", "subscribers"))[1]
    assert "Amina Mfano,,,'000001,Home 10,1000.00,KES,active,active,2095-01-31T21:00:00Z,3500.00,-2500.00" in exported


@pytest.mark.skipif(not CASES.is_dir(), reason="needs the sample exports")
@pytest.mark.parametrize(
    ("name", "columns", "balances"),
    [
        ("phpnuxbill.csv", {"account_number": "username", "plan": "namebp", "tags": "routers"}, [15_000, 0]),
        (
            "splynx.csv",
            {"account_number": "Portal login", "login": "Portal login"}
            | {"plan": "Internet plans", "opening_balance": "Account balance"},
            [-250_000, 30_000],
        ),
        (
            "splynx_heading_fixed.csv",
            {"plan": "Internet plans", "opening_balance": "Account balance"},
            [-250_000, 30_000],
        ),
    ],
)
async def test_other_systems_exports_are_imported(merchant, name, columns, balances):
    chosen = {f"{field}_column": heading for field, heading in columns.items()}

    await upload(merchant, (CASES / name).read_bytes(), **chosen, active_until="2095-01-31")

    assert [each["balances"].get("KES", 0) for each in await merchant.all("customers")] == balances
    assert [each["status"] for each in await merchant.all("subscriptions")] == ["active", "expired"]
    if "login" in columns:
        assert list(await by_login(merchant)) == ["000001", "000002"]
