import csv
import io
from datetime import UTC, datetime

import pytest

from risiti.features.reports import export


async def sheet(merchant, name, **params):
    reply = await merchant.request("GET", f"/v1/exports/{name}", params=params)
    assert (reply.status, reply.headers["Content-Type"]) == (200, "text/csv; charset=utf-8")
    return list(csv.DictReader(io.StringIO(reply.body.decode("utf-8-sig"), newline="")))


async def test_every_row_of_ours_is_exported_once_across_pages(world, merchant, mpesa, monkeypatch):
    monkeypatch.setattr(export, "_PAGE_ROWS", 2)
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


@pytest.mark.parametrize("text", ["=1+1", "+254700000001", "-2", " =1", "007", "254700000001", "1E5", "3/4", "1.50"])
def test_text_that_a_spreadsheet_would_change_gets_an_apostrophe(text):
    assert export.as_text(text) == f"'{text}"


def test_other_text_is_left_alone_but_for_a_formula_after_a_separator():
    plain = ["", "AB-102", "850060", "4B", "Né", "a=b"]
    assert [export.as_text(each) for each in plain] == plain
    assert export.as_text("a;=1+1") == "a;'=1+1"
