import asyncio
from datetime import timedelta

import pytest

from risiti.features.imports import uploads
from tests.support.console import signed_in

STATEMENTS, FILES = "/console/statements", "/console/files"
CUSTOMERS = b"Account No,Name,Balance\nA1,Acacia Salon,250\nA2,Mvuli Chemist,\n"


@pytest.fixture
async def clerk(merchant):
    return await signed_in(merchant, "clerk")


@pytest.fixture
async def unreported(merchant, mpesa):
    """A customer whose KES 500 was never called back."""
    customer = await merchant.customer("A1")
    mpesa.simulator.plan.drop = 1
    await mpesa.simulator.deposit(mpesa.account, 50_000, "A1")
    return customer


async def test_a_statement_is_booked_only_when_confirmed_and_only_once(world, merchant, mpesa, unreported, clerk):
    preview = await clerk.submit(STATEMENTS, STATEMENTS, file=mpesa.simulator.statement(mpesa.account))
    assert "New, to be booked 1 KES 500.00" in preview.text
    assert await merchant.credit(unreported) == 0

    reports = await asyncio.gather(*(clerk.send(preview.form("/confirm")) for _ in range(2)))
    (report,) = await merchant.all("reports")
    assert {each.path for each in reports} == {f"/console/reports/{report['id']}"}
    assert await merchant.credit(unreported) == 50_000
    assert await world.db.fetchval("SELECT count(*) FROM uploads") == 0


async def test_a_bad_file_is_refused_beside_the_form(mpesa, clerk):
    page = await clerk.submit(STATEMENTS, STATEMENTS, file=CUSTOMERS)
    assert (page.status, page.form(STATEMENTS).upload) == (422, True)


async def test_a_banks_statement_is_read_through_a_saved_mapping(merchant, clerk):
    await merchant.connect("bank", books_from="2026-01-01T00:00:00Z")
    file, path = b"Day,Ref,Credit\n2026-01-20,FT1,700\n", f"{STATEMENTS}/mappings/new"
    assert "Make one on this page first." in (await clerk.submit(STATEMENTS, STATEMENTS, file=file)).text

    columns = {"columns.date": "Day", "columns.id": "Ref", "columns.paid_in": "Credit"}
    await clerk.submit(path, path, columns, name="Bank", currency="KES")
    (mapping,) = await merchant.all("mappings")
    path = f"{STATEMENTS}/mappings/{mapping['id']}"
    await clerk.submit(path, path, name="My bank")
    preview = await clerk.submit(STATEMENTS, STATEMENTS, file=file, mapping=mapping["id"])
    await clerk.send(preview.form("/confirm"))
    await clerk.confirm(path, "/switch")

    assert await merchant.fresh("mappings", mapping) == mapping | {"name": "My bank", "enabled": False}
    assert [(each["number"], each["amount_minor"]) for each in await merchant.all("receipts")] == [("FT1", 70_000)]


async def test_reconcile_now_books_a_lost_payment_and_an_export_includes_its_last_day(
    world, merchant, unreported, clerk
):
    world.clock.advance(timedelta(minutes=1))
    assert "New, and now booked 1 KES 500.00" in (await clerk.submit("/console/reports", "Reconcile")).text

    (receipt,) = await merchant.all("receipts")
    whole = await clerk.get(f"{FILES}/export", sheet="receipts", since="", until="")
    day = next(cell for cell in whole.html.split(",") if cell[4:5] == "-" == cell[7:8])[:10]
    assert receipt["number"] in (await clerk.get(f"{FILES}/export", since=day, until=day)).html
    assert receipt["number"] not in (await clerk.get(f"{FILES}/export", until="2020-01-01")).html
    assert (await clerk.get(f"{FILES}/export", until="9999-12-31")).status == 422


async def test_customers_are_imported_after_their_preview(merchant, clerk):
    wrong = await clerk.submit(FILES, "/customers", file=CUSTOMERS + b"A3,Sunbird Bakery,lots\n")
    assert "Correct these lines" in wrong.text
    assert "Import the customers" not in wrong.text

    preview = await clerk.submit(FILES, "/customers", file=CUSTOMERS)
    assert ("Opening credit KES 250.00" in preview.text, await merchant.all("customers")) == (True, [])
    assert "Imported: 2 new" in (await clerk.send(preview.form("/confirm"))).text
    assert [each["balances"] for each in await merchant.all("customers")] == [{"KES": 25_000}, {}]


async def test_a_preview_is_its_own_tenants_and_lasts_an_hour(world, merchant, clerk):
    stranger = await signed_in(await world.merchant())
    ours, theirs = [
        (await each.submit(FILES, "/customers", file=CUSTOMERS)).form("/confirm") for each in (clerk, stranger)
    ]
    assert (await stranger.send(theirs, upload=ours.values["upload"])).status == 409

    world.clock.advance(uploads.KEPT_FOR)
    assert "Choose the file again." in (await clerk.send(ours)).text
    assert await merchant.all("customers") == []
