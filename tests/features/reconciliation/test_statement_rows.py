"""Rows as banks and the portal really write them: placeholders, unmarked accounts, and tables cut out of a PDF."""

from datetime import datetime

import pytest

from risiti.rails.mpesa.details import read_details
from tests.features.reconciliation.statements import (
    BOOKS_FROM,
    combined,
    counts,
    move,
    paid,
    paybill,
    receipts,
    stored,
    upload,
)
from tests.infra.spreadsheets.saving import as_csv
from tests.support.console import signed_in

pytestmark = pytest.mark.settings(worker=False)

HEADINGS = ["Day", "Remarks", "Reference", "Credit", "Balance", "Branch"]
COLUMNS = {"date": "Day", "details": "Remarks", "id": "Reference", "paid_in": "Credit"}


async def bank(merchant, provider="bank", currency="KES", **columns):
    await merchant.post("/v1/mappings", {"name": "Bank", "currency": currency, "columns": COLUMNS | columns})
    return await merchant.connect(provider, books_from=BOOKS_FROM)


async def send(connection, *rows, **query):
    return await upload(connection, [HEADINGS, *rows], mapping="Bank", **query)


async def in_review(merchant):
    return [each["amount_minor"] for each in await merchant.open_reviews()]


@pytest.mark.parametrize(
    ("provider", "placeholder"),
    [("bank", "0"), ("bank", "N/A"), ("bank", "-"), ("bank", "CASH"), ("paystack", "000"), ("monnify", "null")],
)
async def test_payments_under_one_placeholder_each_reach_a_person_once(merchant, provider, placeholder):
    connection = await bank(merchant, provider, "NGN")
    january = [["2026-01-05", f"From {name}", placeholder, 700] for name in ("ADA", "BOLA", "BOLA")]
    february = ["2026-02-09", "From ADA", placeholder, 700]

    reports = [await send(connection, *january), await send(connection, february)]
    before = await stored(merchant)
    await send(connection, february, *january[::-1])

    assert [(each["parked"]["in_minor"], each["parked"]["out_minor"]) for each in reports] == [
        ({"NGN": 210_000}, {}),
        ({"NGN": 70_000}, {}),
    ]
    assert (await in_review(merchant), await stored(merchant)) == ([70_000] * 4, before)


async def test_a_row_with_placeholders_is_booked_by_the_code_in_its_details(merchant):
    connection = await bank(merchant, mpesa_code="Branch", account_reference="Balance")
    customer = await merchant.customer("A1")
    rows = [["2026-04-03", f"MPS 254700000005 UD31AAA00{n} 000888#A1 CHAU", "0", 200, "-", "N/A"] for n in (1, 2)]

    await send(connection, *rows)

    assert await merchant.credit(customer) == 40_000


async def test_an_id_that_lost_its_zeros_in_a_spreadsheet_is_the_same_id(merchant):
    connection = await bank(merchant)

    await send(connection, ["2026-01-05", "Cheque", "000123", 900])

    assert counts(await send(connection, ["2026-01-05", "Cheque", "123", 900])) == {"matched": 1}


async def test_an_unsigned_debit_is_not_income(merchant):
    connection = await bank(merchant, paid_in=None, amount="Amount")
    rows = [["2026-01-05", "Fees", "FT1", 900, "CR"], ["2026-01-05", "Rent", "FT2", 400, "Dr."]]

    await upload(connection, [[*HEADINGS[:3], "Amount", "DR / CR"], *rows], mapping="Bank")

    assert await receipts(merchant) == [("FT1", "in", 90_000, 0)]


async def test_a_reference_that_comes_round_again_is_not_taken_for_last_months_payment(merchant):
    connection = await bank(merchant)
    await send(connection, ["2026-01-05", "Rent", "HSE7", 900])

    assert counts(await send(connection, ["2026-01-07", "Rent, by its value date", "HSE7", 900])) == {"matched": 1}
    for _ in range(2):
        assert counts(await send(connection, ["2026-02-05", "Rent", "HSE7", 900])) == {"parked": 1}
    assert (await merchant.all("reviews", kind="concern"))[0]["amount_minor"] == 90_000
    assert len(await merchant.all("reviews", kind="concern")) == 1


@pytest.mark.parametrize(
    ("remarks", "wrapped", "credited"),
    [
        ("UD31AAA001~441000#12 B~254700000021~MPESAC2B_400222~KEVIN", "", "12B"),
        ("UD31AAA001~441000#12~254700000021~MPESAC2B_400222~B KEVIN", "", "12"),
        ("MPS 254700000005 UD31AAA001 000888#12 KEVIN MFANO", "", "12"),
        ("MPS 254700000005 UD31AAA001 000888# hse 7 KEVIN MFANO", "", "HSE7"),
        ("MPS 254700000005 UD31AAA001 000888#12 B KEVIN MFANO", "", None),
        ("UD31AAA001~441000#12", "B~254700000021~MPESAC2B_400222~KEVIN", None),
        ("UD31AAA001~441000#HSE", "7~254700000021~MPESAC2B_400222~KEVIN", "HSE7"),
    ],
)
async def test_a_narration_never_picks_between_two_customers(merchant, remarks, wrapped, credited):
    connection = await bank(merchant)
    customers = {account: await merchant.customer(account) for account in ("12", "12B", "HSE7")}

    await send(connection, ["2026-04-03", remarks, "CB1", 500], ["", wrapped])

    credits = {account: await merchant.credit(each) for account, each in customers.items()}
    assert credits == {account: 50_000 if account == credited else 0 for account in customers}
    assert await in_review(merchant) == ([] if credited else [50_000])


@pytest.mark.parametrize(
    ("details", "told"),
    [
        ("Business Pay Bill via API by 600777 - A SACCO Acc. hse 7", ("600777", "A SACCO", "hse 7")),
        ("Business Pay Bill by 600777 - A - B LTD Acc. 45 via WEB by A\\clerk", ("600777", "A - B LTD", "45")),
        ("Business Pay Bill from 600777 - 4U LTD via API by clerk Acc. 45", ("600777", "4U LTD", "45")),
        ("Merchant Payment from - 07******451 Zawadi Mfano", ("07******451", "Zawadi Mfano")),
        ("Merchant Payment from -07******451Zawadi", ("07******451", "Zawadi")),
        ("Pay Bill from 2547 ***** 102 \N{EN DASH} A **** MFANO Acc.12", ("2547 ***** 102", "A **** MFANO", "12")),
        ("Pay Bill from A MFANO Acc.", (None, "A MFANO")),
    ],
)
def test_the_portals_details_give_the_payer_and_the_account(details, told):
    found = read_details(details)

    assert (found.msisdn, found.name, *found.references) == told


async def test_a_table_cut_out_of_a_pdf_is_read_across_its_pages(merchant):
    connection, customer = await paybill(merchant), await merchant.customer("HSE7")
    business = move("UD31AAA002", "09:00:00", "Business Pay Bill via API by 600777 - A SACCO Acc. HSE", 200)
    headings, second, first = combined([paid("UD31AAA001", "08:00:00", 300, "HSE7"), business], opening=0)
    footer = [["Verification Code", "How to check it"], ["9XY2ABCD"], ["", "", "", "", "Page 1 of 2"]]
    rows = [headings, second, ["", "", "7"], *footer, headings, first]

    assert "is not a date" in (await upload(connection, [*rows, ["UD31AAA000"]], expect=422))["detail"]
    assert (await upload(connection, rows))["agrees"]
    assert await merchant.credit(customer) == 50_000


async def test_a_payout_or_a_charge_from_another_account_is_no_difference(merchant):
    sweep = "Utility Account to Organization MMF Account"
    rows = [
        ["UD31AAA005", "03/04/2026 12:00:00", "Pay Bill Charge", "Completed", 0, -5, 895],
        ["UD31AAA005", "03/04/2026 12:00:00", "Pay Bill from 25471****123 - A Acc. 1", "Completed", 200, 0, 200],
        ["UD31AAA004", "03/04/2026 11:00:00", "Business Pay Bill to 600777 - A", "Completed", 0, -400, 0],
        ["UD31AAA003", "03/04/2026 10:00:00", sweep, "Completed", 400, 0, 400],
        ["UD31AAA003", "03/04/2026 10:00:00", sweep, "Completed", 0, -400, 0],
        ["UD31AAA002", "03/04/2026 09:00:00", "Business Payment to 25472****456 - B", "Completed", 0, -100, 400],
        ["UD31AAA001", "03/04/2026 08:00:00", "Pay Bill from 25471****123 - A Acc. 1", "Completed", 500, 0, 500],
    ]

    (check,) = (await upload(await paybill(merchant), [combined()[0], *rows]))["balances"]

    assert (check["opening_minor"], check["closing_minor"], check["unexplained_minor"]) == (0, 20_000, 0)


async def test_a_statement_padded_with_rows_that_say_nothing_is_refused(merchant):
    refused = await upload(await paybill(merchant), combined() + [["x"]] * 1001, expect=413)

    assert "follows 1,000 rows with no date or amount" in refused["detail"]


async def test_a_dry_run_shows_every_new_row_and_the_unread_columns_at_each_door(world, merchant, tmp_path):
    connection, customer = await bank(merchant), await merchant.customer("12B", name="Kevin Mfano")
    await merchant.order("INV-7", 100)
    typed = ["12 b", "inv7", *["nobody"] * 30]
    rows = [["2026-04-03", f"UD31AAA1{n:02}~1#{each}~MPESAC2B", f"CB1{n}", 1] for n, each in enumerate(typed)]
    file = tmp_path / "april.csv"
    file.write_bytes(as_csv([HEADINGS, *rows]))

    report = await send(connection, *rows, dry_run="true")
    command = "statement", "import", file, "--connection", connection.id, "--mapping", "Bank", "--dry-run"
    printed = " ".join((await world.command(*command))[1].split())
    (mapping,), path = await merchant.all("mappings"), "/console/statements"
    page = await (await signed_in(merchant, "clerk")).submit(path, path, file=file.read_bytes(), mapping=mapping["id"])

    shown = [(each["date"], each["account_reference"], each["owner"]) for each in report["found"]["first"]]
    owners = ["12B Kevin Mfano", "order INV-7", *[None] * 30]
    assert shown == [("2026-04-03", *each) for each in zip(typed, owners, strict=True)]
    assert (report["found"]["first"][0]["customer"], report["unread_columns"]) == (
        customer["id"],
        ["Balance", "Branch"],
    )
    assert "2026-04-03 UD31AAA100 KES 1.00 12 b 12B Kevin Mfano" in printed
    assert "columns not read Balance, Branch" in printed
    assert "UD31AAA100 3 Apr 2026 12 b 12B Kevin Mfano" in page.text
    assert "Columns not read: Balance, Branch." in page.text
    assert await receipts(merchant) == []


async def test_a_receipt_keeps_the_reading_that_named_its_owner_and_so_is_not_credited_again(merchant):
    connection, mpesa, customer = await bank(merchant), await paybill(merchant), await merchant.customer("HSE7")
    await send(connection, ["2026-04-03", "MPS 254700000005 000888#HSE 7 KEVIN MFANO", "CB1", 500])

    at = datetime.fromisoformat("2026-04-03T09:00+03:00")
    await mpesa.confirm("UD31AAA001", 500, "HSE7", at=at, MSISDN="254700000005")

    assert await merchant.credit(customer) == 50_000
    assert [each["account_reference"] for each in await merchant.all("receipts")] == ["HSE 7"]
