import asyncio
import json

import pytest

from risiti.features.imports import lines
from tests.infra.spreadsheets.saving import as_csv, as_xlsx
from tests.support.console import signed_in

ROWS = [
    ["Account Number", "Name", "Phone", "Email", "Opening Balance"],
    ["AB102", "Duka la Né", "0700000001", "duka@example.com", "1500.50"],
    ["850060", "A school", "", "", "-200.00"],
    ["C-3", "A clinic", "+254700000003", "", ""],
]
CUSTOMERS = [
    ("AB102", "Duka la Né", "+254700000001", "duka@example.com", {"KES": 150_050}),
    ("850060", "A school", None, None, {"KES": -20_000}),
    ("C-3", "A clinic", "+254700000003", None, {}),
]


async def upload(merchant, data, **params):
    return await merchant.request("POST", "/v1/customers/import", data=data, params=params)


async def customers(merchant):
    fields = ("account_number", "name", "phone", "email", "balances")
    return [tuple(each[name] for name in fields) for each in await merchant.all("customers")]


def counts(reply):
    return [reply.json[name] for name in ("created", "updated", "unchanged", "kept", "credit_minor", "owed_minor")]


async def test_a_preview_saves_nothing_and_foretells_the_import(merchant):
    preview = await upload(merchant, as_csv(ROWS), dry_run="true")
    assert await customers(merchant) == []

    done = await upload(merchant, as_csv(ROWS))

    assert counts(preview) == counts(done) == [3, 0, 0, 0, {"KES": 150_050}, {"KES": 20_000}]
    assert [each["opening_minor"] for each in preview.json["preview"]] == [150_050, -20_000, None]
    assert await customers(merchant) == CUSTOMERS


async def test_repeating_changes_nothing_even_after_money_has_come(merchant, mpesa):
    await upload(merchant, as_csv(ROWS))
    await mpesa.confirm("UAA1000001", 500, "850060")
    before = [await merchant.all(each) for each in ("customers", "entries", "audit")]

    again = await upload(merchant, as_csv(ROWS))

    assert counts(again) == [0, 0, 3, 0, {}, {}]
    assert [await merchant.all(each) for each in ("customers", "entries", "audit")] == before
    assert before[0][1]["balances"] == {"KES": 30_000}


async def test_imports_that_race_open_each_customer_once(merchant):
    rows = [[f"A{number}", "A customer", "10"] for number in range(300)]
    files = [as_csv([["Account", "Name", "Balance"], *each]) for each in (rows, rows[::-1], rows)]

    replies = await asyncio.gather(*(upload(merchant, each) for each in files))

    assert sum(reply.json["created"] for reply in replies) == 300
    assert [each["balances"] for each in await merchant.all("customers")] == [{"KES": 1000}] * 300


@pytest.mark.parametrize(
    "data",
    [
        as_xlsx(ROWS),
        "\ufeffOur customers;;;;\r\n\r\nACCOUNT NO.;name;Mobile;E-mail;balance\r\n"
        "AB102; Duka la Ne\u0301 ;700000001;duka@example.com;1.500,50\r\n;;;;\r\n"
        "850060.0;A school;;;(200,00)\r\nC-3;A clinic;254700000003.0;;\r\n".encode(),
    ],
    ids=["workbook", "resaved"],
)
async def test_a_file_as_people_save_it_gives_the_same_customers(merchant, data):
    await upload(merchant, data)
    assert await customers(merchant) == CUSTOMERS


async def test_each_wrong_line_is_named_and_nothing_is_saved(merchant):
    wrong = {
        "is on line 2 too": ["ab-102", "Twice", "", "", ""],
        "is not a phone number in Kenya": ["D4", "A name", "12", "", ""],
        "is not one email address": ["D5", "A name", "", "none", ""],
        "is not an amount": ["D6", "A name", "", "", "lots"],
        "more decimal places": ["D7", "A name", "", "", "1.0055"],
        "was rounded by a spreadsheet": ["D8", "A name", "2.54712E+11", "", ""],
        "is too long": ["D9", "x" * 201, "", "", ""],
        "Remove any row of totals": ["Total", "", "", "", "1300.50"],
    }
    data = as_csv([*ROWS, *wrong.values()])

    preview, refused = await upload(merchant, data, dry_run="true"), await upload(merchant, data)

    assert (preview.status, refused.status, preview.json["errors"]) == (200, 422, refused.json["errors"])
    for error, (line, cause) in zip(refused.json["errors"], enumerate(wrong, 5), strict=True):
        assert error["line"] == line
        assert cause in error["detail"]
    assert await customers(merchant) == []


async def test_details_are_replaced_only_on_request_and_a_blank_erases_nothing(merchant):
    await merchant.customer("ab 102", name="Renamed since", email="kept@example.com")
    data = b"Account,Name,Phone,Email,Balance\nAB102,Duka,0700000001,,25\n"

    assert counts(await upload(merchant, data)) == [0, 0, 0, 1, {"KES": 2500}, {}]
    assert await customers(merchant) == [("ab 102", "Renamed since", None, "kept@example.com", {"KES": 2500})]
    assert counts(await upload(merchant, data, update="true")) == [0, 1, 0, 0, {}, {}]
    assert await customers(merchant) == [("ab 102", "Duka", "+254700000001", "kept@example.com", {"KES": 2500})]


async def test_a_second_opening_balance_is_refused(merchant):
    await upload(merchant, as_csv(ROWS))

    reply = await upload(merchant, b"Account,Name,Balance\nNEW,New,1\n850060,A school,200\n")

    assert reply.status == 422
    assert "Line 3: 850060 opened with KES -200.00, not KES 200.00" in reply.json["detail"]
    assert await customers(merchant) == CUSTOMERS


async def test_the_currency_is_the_lines_own_then_the_imports_then_the_countrys(world):
    merchant = await world.merchant(country="NG")
    await upload(merchant, b"Account,Name,Balance,Currency\nA,A,5,\nB,B,5,ugx\n")
    await upload(merchant, b"Account,Name,Balance\nC,C,5\n", currency="USD")
    assert [each[-1] for each in await customers(merchant)] == [{"NGN": 500}, {"UGX": 5}, {"USD": 500}]


async def test_a_misspelt_dry_run_and_too_many_lines_are_refused(merchant, monkeypatch):
    assert (await upload(merchant, as_csv(ROWS), dryrun="true")).status == 422
    monkeypatch.setattr(lines, "MAX_LINES", 2)
    assert (await upload(merchant, as_csv(ROWS))).status == 413
    assert await customers(merchant) == []


async def test_the_commands_import_and_export(world, merchant, tmp_path):
    file = tmp_path / "customers.csv"
    file.write_bytes(as_csv(ROWS))

    status, preview, _ = await world.command("customer", "import", file, "--dry-run")
    assert (status, "KES 1,500.50" in preview) == (0, True)
    _, done, _ = await world.command("customer", "import", file, "--json")
    assert json.loads(done)["created"] == 3
    _, journal, _ = await world.command("export", "journal", "--since", "2020-01-01")
    assert journal.count("opening balance") == 2


async def test_each_column_that_is_not_read_is_named_at_each_door(world, merchant, tmp_path):
    file = tmp_path / "customers.csv"
    file.write_bytes(b"Account,Name,Sum due,,Expiry,\nA1,Amina,250,stray,2026-03-14,\n")
    unread = ["Sum due", "column 4", "Expiry"]

    page = await (await signed_in(merchant, "clerk")).submit("/console/files", "/customers", file=file.read_bytes())
    _, printed, _ = await world.command("customer", "import", file)

    assert (await upload(merchant, file.read_bytes())).json["unread_columns"] == unread
    assert f"Columns not read: {', '.join(unread)}." in page.text
    assert f"columns not read  {', '.join(unread)}" in printed


async def test_the_first_of_several_phones_or_emails_is_kept_and_a_placeholder_is_blank(merchant):
    rows = [
        ["Account", "Name", "Phone", "Email", "Balance", "Plan", "Expiry", "Login"],
        ["A", "A", "0700000001, 0733000001", "a@example.com;b@example.com"],
        ["B", "B", "0700 000 002/0733 000 002", "c@example.com d@example.com"],
        ["C", "C", "0700000003 +254733000003", "N/A / e@example.com"],
        ["D", "D", "N/A", "-", "n/a", "-", "N/A", "--"],
        ["E", "E", "0", "NULL", "NIL", "N/A", "-", "--"],
    ]

    reply = await upload(merchant, as_csv(rows))

    assert [each[2:] for each in await customers(merchant)] == [
        ("+254700000001", "a@example.com", {}),
        ("+254700000002", "c@example.com", {}),
        ("+254700000003", "e@example.com", {}),
        *[(None, None, {})] * 2,
    ]
    assert len(reply.json["notes"]) == 5
    assert reply.json["notes"][0] == "Line 2, Phone: kept 0700000001, and left out 0733000001."


@pytest.mark.parametrize("row", [["N/A", "A", ""], ["A", "A", "amina mfano@example.com"], ["A", "A", "a@example,com"]])
async def test_no_account_or_address_is_made_of_a_slip(merchant, row):
    assert (await upload(merchant, as_csv([["Account", "Name", "Email"], row]))).status == 422


async def test_a_name_prints_in_an_ascii_locale(world, merchant, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    file = tmp_path / "customers.csv"
    file.write_bytes(as_csv(ROWS))

    status, printed, _ = await world.command("customer", "import", file, "--dry-run")

    assert (status, "Duka la Né" in printed) == (0, True)
