import io
from datetime import UTC, date, datetime

from python_calamine import CalamineWorkbook

from risiti.features.reports import records
from tests.support.reports import SHEETS, Business, download, figures, sheet


async def test_every_row_of_ours_is_exported_once_across_pages(world, merchant, mpesa, monkeypatch):
    monkeypatch.setattr(records, "_PAGE_ROWS", 2)
    await merchant.customer("AB102", name='Né, "the" shop')
    same_second = datetime.now(UTC)
    for number in range(5):
        await mpesa.confirm(f"UAA100000{number}", 1000 + number, "ab102", at=same_second)
    stranger = await world.merchant()
    await (await stranger.connect()).confirm("UAA2000000", 7, "AB102")

    receipts, journal = await sheet(merchant, "receipts"), await sheet(merchant, "journal")

    assert [(row["number"], row["amount"], row["fee"], row["customer_name"]) for row in receipts] == [
        (f"UAA100000{number}", f"100{number}.00", "0.00", 'Né, "the" shop') for number in range(5)
    ]
    assert [row["id"] for row in journal] == [entry["id"] for entry in await merchant.all("entries")]
    first = journal[0]
    assert (first["debit"], first["amount"]) == (f"provider:{mpesa.id}", "1000.00")
    assert (first["receipt_number"], first["customer_account"]) == ("UAA1000000", "AB102")


async def test_a_period_is_in_the_tenants_days_and_leaves_out_its_end(merchant, mpesa):
    for number, at in enumerate(["02-28T20:59:59", "02-28T21:00:00", "03-01T20:59:59", "03-01T21:00:00"]):
        await mpesa.confirm(f"UAA100000{number}", 10, "X", at=datetime.fromisoformat(f"2025-{at}Z"))

    rows = await sheet(merchant, "receipts", since="2025-03-01", until="2025-03-02")

    assert [(row["number"], row["date"]) for row in rows] == [
        ("UAA1000001", "2025-03-01"),
        ("UAA1000002", "2025-03-01"),
    ]
    for period in ({"since": "2025-03-02", "until": "2025-03-01"}, {"since": "0001-01-01"}, {"until": "soon"}):
        assert (await merchant.request("GET", "/v1/exports/receipts", params=period)).status == 422


async def test_what_a_payer_typed_is_exported_as_text(merchant, mpesa):
    await mpesa.confirm("UAA1000001", 10, "=1+1", FirstName="@SUM(A1)")
    (row,) = await sheet(merchant, "receipts")
    assert (row["account_reference"], row["payer_name"]) == ("'=1+1", "'@SUM(A1)")


async def test_the_columns_that_programs_read_stay_first_and_a_refund_says_whom_it_was_for(merchant):
    business = await Business.open(merchant)
    await merchant.customer("AB102", name="Amina")
    await merchant.order("INV1", 100_000, customer="AB102")
    await business.reverse(await business.book(100_000, "INV1", fee_minor=1500), 40_000)

    (_, refund), journal = await sheet(merchant, "receipts"), await sheet(merchant, "journal")

    assert ",".join(refund).startswith(
        "id,date,occurred_at,number,direction,leg,amount,fee,surcharge,currency,account_reference,payer_name,"
        "payer_phone,customer_account,customer_name,order,customer,payment,connection,route,"
    )
    assert ",".join(journal[0]).startswith(
        "id,date,created_at,debit,credit,amount,currency,memo,receipt_number,customer_account,receipt,cause,"
    )
    assert (refund["amount"], refund["order"]) == ("400.00", "")
    assert list(refund.values())[20:] == ["-400.00", "The till", "Tuma", "AB102", "Amina", "INV1", "T1"]
    assert [(*list(row.values())[12:15], row["for_name"], row["for_order"]) for row in journal] == [
        ("-15.00", "Fees", "The till", "Amina", "INV1"),
        ("1000.00", "The till", "Order INV1", "Amina", "INV1"),
        ("-400.00", "Reversals", "The till", "Amina", "INV1"),
        ("0.00", "Order INV1", "Reversals", "Amina", "INV1"),
    ]
    statement = await sheet(merchant, "statement", customer="ab-102")
    assert figures(statement, "description", "received", "spent", "balance") == {
        "Payment": (1000, 1000, 0),
        "Paid back": (-400, -400, 0),
    }


async def test_a_void_and_money_that_is_not_ours_are_not_collected(merchant):
    business = await Business.open(merchant)
    await merchant.customer("AB102")
    cash = {"amount_minor": 9000, "currency": "KES", "customer": "AB102"}
    slip, _ = [await merchant.post("/v1/receipts", cash) for _ in range(2)]
    await merchant.post(f"/v1/receipts/{slip['id']}/void", {"note": "Typed twice"})
    await business.book(5000, "AB102")
    await business.book(7000, "NOBODY")
    await merchant.post(f"/v1/reviews/{(await merchant.open_reviews())[0]['id']}/resolve", {"action": "dismiss"})

    assert figures(await sheet(merchant, "providers"), "name", "collected", "for_others", "closing") == {
        "Cash": (90, 0, 90),
        "The till": (50, 70, 120),
    }


async def test_every_sheet_is_also_a_workbook_and_shows_no_other_tenants_money(world, merchant, mpesa):
    await merchant.customer("007", name="=1+1")
    await mpesa.confirm("UAA1000001", 10, "007", at=datetime.fromisoformat("2025-02-28T21:00:00Z"))
    stranger, tables = await world.merchant(), {}

    for name in (*SHEETS, "receipts", "journal"):
        reply = await download(merchant, name, format="xlsx")
        assert reply.headers["Content-Disposition"] == f'attachment; filename="{name}.xlsx"'
        book = CalamineWorkbook.from_filelike(io.BytesIO(reply.body))
        tables[name] = book.get_sheet_by_name(name, load_merged_cells=False).to_python()
        assert await sheet(stranger, name) == []

    assert tables["customer-balances"][1][1:] == ["007", "=1+1", "KES", 0, 10, 0, 10]
    assert tables["ledger"][1][0] == date(2025, 3, 1)
    assert (await stranger.request("GET", "/v1/exports/statement?customer=007")).status == 404
    for query in ("statement", "sales?customer=007", "sales?since=2025-03-01T00:00:00Z", "sales?format=pdf"):
        assert (await merchant.request("GET", f"/v1/exports/{query}")).status == 422
    assert len(await sheet(merchant, "ledger", since="2025-02-28T21:00:00Z")) == 1  # That is midnight in Nairobi.
    status, out, _ = await world.command("export", "statement", "--customer", "007", "--tenant", merchant.tenant.id)
    assert (status, out.splitlines()[1]) == (0, "2025-03-01,Payment,UAA1000001,,KES,10.00,,10.00")
