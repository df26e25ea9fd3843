"""Moving in from another billing system."""

from datetime import datetime

import pytest

from tests.features.subscriptions.isp import DAY, NAIROBI, end_of
from tests.infra.spreadsheets.saving import as_csv, as_xlsx

HEADINGS = ["Account", "Name", "Phone", "Balance", "Package", "Expiry Date", "Username"]
COUNTS = ("subscribed", "cut_off", "renewed", "texted")


async def upload(merchant, rows, save=as_csv, **params):
    return await merchant.request("POST", "/v1/customers/import", data=save([HEADINGS, *rows]), params=params)


@pytest.mark.parametrize("was_on", [False, True])
async def test_the_preview_foretells_who_is_cut_off_renewed_and_texted(world, merchant, isp, was_on):
    await isp.plan(reminders=["P3D"])
    await merchant.post(f"/v1/connections/{isp.mpesa.id}/register")
    if was_on:
        await isp.confirm_cutoffs()
    soon, later, past = ((world.clock.now() + days * DAY).date().isoformat() for days in (1, 20, -9))
    rows = [
        ["A1", "Paid up", "0700000001", "", "home", later, "a1"],
        ["A2", "Ends soon", "0700000002", "", "Home", soon, "a2"],
        ["A3", "Expired", "0700000003", "400", "Home", past, "a3"],
        ["A4", "Expired, with credit", "0700000004", "1200", "Home", past, "a4"],
        ["A5", "Ends soon, with credit", "0700000005", "1000", "Home", soon, "a5"],
        ["A6", "Expired, with no login", "", "", "Home", past, ""],
        ["A7", "No plan", "", "", "", "", ""],
    ]

    preview = await upload(merchant, rows, dry_run="true")
    assert await merchant.all("subscriptions") == []
    done = await upload(merchant, rows)
    await world.until_idle()

    assert [preview.json[name] for name in COUNTS] == [done.json[name] for name in COUNTS] == [6, 1, 2, 1]
    assert sorted(each["login"] for each in await isp.told("subscription.extended")) == ["a4", "a5"]
    assert [each["login"] for each in await isp.told("subscription.reminder")] == ["a2"]
    assert await isp.told("subscription.cut_off") == await isp.told("subscription.expired") == []
    assert (await merchant.get("/v1/subscriptions/cutoffs"))["state"] == ("paused" if was_on else "off")
    await isp.confirm_cutoffs(at_most=1)
    assert [each["login"] for each in await isp.told("subscription.cut_off")] == ["a3"]


@pytest.mark.parametrize(("save", "written"), [(as_csv, "31/01/2095"), (as_xlsx, "2095-01-31")])
async def test_a_date_includes_its_day_and_a_repeat_undoes_no_payment(merchant, isp, save, written):
    await isp.plan(period="P1M")
    rows = [["AB102", "A school", "", "", "Home", written, "ab102"]]
    await upload(merchant, rows, save)
    await isp.pay(1000)

    again = await upload(merchant, rows, save, update="true")

    assert (again.json["unchanged"], again.json["subscribed"]) == (1, 0)
    assert [end_of(each) for each in await merchant.all("subscriptions")] == [datetime(2095, 3, 1, tzinfo=NAIROBI)]


async def test_opening_credit_renews_a_subscription_that_was_there(world, merchant, isp):
    subscription = await isp.subscriber(days_left=5)

    await upload(merchant, [["AB102", "A customer", "", "1000", "", "", ""]])
    await world.until_idle()

    assert await isp.end(subscription) == end_of(subscription) + 30 * DAY


async def test_each_wrong_line_is_named_and_nothing_is_saved(merchant, isp):
    await isp.subscriber(await isp.plan(), login="taken")
    for _ in range(2):
        await isp.plan(name="Twin")
    wrong = {
        "no plan named": ["Office", "", "b0"],
        "2 plans are named": ["Twin", "", ""],
        "another customer's": ["Home", "", "taken"],
        "on line 2 too": ["Home", "", "b0"],
        "letters, digits": ["Home", "", "a b"],
        "could be 3 April or 4 March": ["Home", "03/04/2095", ""],
        "needs a value": ["", "", "b6"],
    }

    reply = await upload(merchant, [[f"B{at}", "A name", "", "", *cells] for at, cells in enumerate(wrong.values())])

    assert reply.status == 422
    for said, error in zip(wrong, reply.json["errors"], strict=True):
        assert said in error["detail"]
    assert len(await merchant.all("customers")) == 1
