"""The M-Pesa portal's statements, through the API and the command."""

import asyncio
import json
from datetime import datetime

import pytest

from risiti.infra.spreadsheets import MAX_BYTES
from tests.features.reconciliation.statements import (
    DAY,
    combined,
    counts,
    move,
    paid,
    paybill,
    receipts,
    review_kinds,
    single,
    stored,
    upload,
)
from tests.infra.spreadsheets.saving import as_csv, as_xls, as_xlsx

pytestmark = pytest.mark.settings(worker=False)

BOOKED = [
    ("UD31AAA001", "in", 150_000, 500),
    ("UD31AAA002", "in", 200_000, 0),
    ("UD31AAA003", "in", 70_000, 0),
    ("UD31AAA004", "out", 100_000, 900),
    ("UD31AAA005", "reversal", 70_000, 0),
]


@pytest.fixture
async def connection(merchant):
    return await paybill(merchant)


def edited(rows, old, new):
    assert old.encode() in as_csv(rows)
    return as_csv(rows).replace(old.encode(), new.encode())


def saved_again():
    rows = single()
    numbers = [[{"850060": 850060.0, "0077": 77.0, "600200": 600200.0}.get(cell, cell) for cell in row] for row in rows]
    return {
        "clean": as_csv(rows),
        "byte-order mark and semicolons": b"\xef\xbb\xbf" + as_csv(rows, ";"),
        "more titles, blank rows and a total": as_csv(
            [["April"], [], *rows[:6], [], [""] * 13, *rows[6:], ["Total", "", "", "", "", 4600, -3714]]
        ),
        "upper-case headings": as_csv([*rows[:3], [cell.upper() for cell in rows[3]], *rows[4:]]),
        "sorted by amount": as_csv([*rows[:4], *sorted(rows[4:], key=lambda row: row[5] or row[6])]),
        "pasted twice": as_csv([*rows, *rows[3:]]),
        "references as numbers": as_csv(numbers),
        "day first, no seconds": as_csv(single(time="{:%d/%m/%Y %H:%M}".format)),
        "month first": as_csv(single(time="{0.month}/{0.day}/{0:%y %I:%M %p}".format)),
        "xlsx with real dates": as_xlsx(single(time=lambda at: at)),
        "xls": as_xls(numbers),
    }


async def test_a_file_gives_the_same_books_however_it_was_saved(world):
    first = None
    for name, data in saved_again().items():
        merchant = await world.merchant()
        connection, customers = await paybill(merchant), [await merchant.customer(each) for each in ("850060", "0077")]
        first = first or connection

        report = await upload(connection, data)

        assert counts(report) == {"found": 5, "fees": 2, "not_income": 2}, name
        assert [check["unexplained_minor"] for check in report["balances"]] == [0], name
        assert await receipts(merchant) == BOOKED, name
        assert [await merchant.credit(each) for each in customers] == [150_000, 200_000], name
        assert (await merchant.all("receipts", number="UD31AAA001"))[0]["occurred_at"][:16] == "2026-04-03T05:00", name
        before = await stored(first.merchant)
        assert counts(await upload(first, data)) == {"matched": 5, "fees": 2, "not_income": 2}, name
        assert await stored(first.merchant) == before, name


async def test_overlapping_statements_in_either_layout_book_each_row_once(merchant, connection):
    await upload(connection, single(DAY[3:]))
    await asyncio.gather(
        upload(connection, combined(DAY[:5])), upload(connection, single()), upload(connection, single())
    )
    before = await stored(merchant)

    report = await upload(connection, as_xlsx(combined(DAY[:6])))

    assert await receipts(merchant) == BOOKED
    assert (report["agrees"], await stored(merchant)) == (True, before)


async def test_a_dry_run_gives_the_true_report_and_changes_nothing(merchant, connection):
    between = [paid(f"UD32AAA{n:03}", "10:30:00", 10, "850060") for n in range(130)]
    rows = single([*DAY[:4], *between, *DAY[4:]])
    await merchant.customer("850060")
    await connection.confirm("UD31AAA002", 2001, "0077")
    before = await stored(merchant)

    rehearsed = await upload(connection, rows, dry_run="true")

    assert (await stored(merchant), await merchant.all("reports"), rehearsed["id"]) == (before, [], None)
    real = await upload(connection, rows)
    assert counts(rehearsed) == counts(real) == {"found": 134, "differs": 1, "fees": 2, "not_income": 2}
    assert rehearsed["found"]["in_minor"] == real["found"]["in_minor"] == {"KES": 350_000}


async def test_money_from_before_the_books_is_credited_only_if_since_asks(merchant):
    connection = await paybill(merchant, books_from=None)

    assert counts(await upload(connection, combined())) == {"earlier": 6, "not_income": 3}
    assert (await receipts(merchant), await review_kinds(merchant)) == ([], [])
    await upload(connection, single(), since="2026-04-03T06:00:00Z")
    assert await receipts(merchant) == BOOKED[1:]


async def test_a_removed_row_shows_in_the_balance_and_as_missing(merchant, connection):
    await merchant.customer("0077")
    await connection.confirm("UD31AAA002", 2000, "0077", at=datetime.fromisoformat("2026-04-03T09:30:10+03:00"))
    await merchant.customer("850060")
    moves = [*DAY[:4], DAY[-1]]

    for rows in (single(moves), single(moves, titles=False), combined(moves)):
        report = await upload(connection, [row for row in rows if row[0] != "UD31AAA002"])
        assert [check["unexplained_minor"] for check in report["balances"]] == [200_000]
        assert [item["number"] for item in report["missing"]["first"]] == ["UD31AAA002"]
        assert not report["agrees"]
    assert await review_kinds(merchant) == ["missing_at_provider", "statement_differs"]


async def test_sweeps_through_every_account_are_not_income(merchant, connection):
    header, *rows = combined(DAY[:1], opening=0)
    sweep = "Utility Account to Organization Settlement Account"
    swept = [
        ["UD31AAA009", "03/04/2026 23:10:00", "Agency Withdrawal of funds to Bank", "Completed", 0, -9000, 0],
        ["UD31AAA008", "03/04/2026 23:00:00", sweep, "Completed", 1500, 0, 9000],
        ["UD31AAA008", "03/04/2026 23:00:00", sweep, "Completed", 0, -1500, 0],
    ]

    report = await upload(connection, [header, *swept, *rows])

    assert (counts(report), report["agrees"]) == ({"found": 1, "not_income": 3}, True)
    assert await receipts(merchant) == [("UD31AAA001", "in", 150_000, 0)]


async def test_a_reversal_with_no_link_waits_in_review_until_a_row_names_its_payment(merchant, connection):
    customer = await merchant.customer("850060")
    moves = [DAY[3], DAY[6]]

    report = await upload(connection, combined(moves))

    assert (await merchant.credit(customer), await review_kinds(merchant)) == (70_000, ["concern"])
    assert (counts(report), report["agrees"]) == ({"found": 1, "parked": 1}, False)
    await upload(connection, single(moves))
    assert (await merchant.credit(customer), await review_kinds(merchant)) == (0, [])
    assert counts(await upload(connection, combined(moves))) == {"matched": 2}


async def test_a_row_of_an_unknown_kind_is_not_taken_for_a_payment(merchant, connection):
    moves = [
        move("UD31AAA001", "08:00:00", "Interest", 50),
        move("UD31AAA002", "09:00:00", "Pay Bill Charge", 5),
        move("UD31AAA003", "10:00:00", "Adjustment", -20),
    ]

    await upload(connection, single(moves))

    assert (await receipts(merchant), await review_kinds(merchant)) == ([], ["concern"] * 3)


async def test_a_row_of_an_unknown_kind_is_matched_if_a_callback_has_explained_it(merchant, connection):
    await merchant.customer("850060")
    await connection.confirm("UD31AAA001", 50, "850060")

    report = await upload(connection, single([move("UD31AAA001", "08:00:00", "Lipa Mpya from 25471****123 - A", 50)]))

    assert (counts(report), await review_kinds(merchant)) == ({"matched": 1}, [])


async def test_a_charge_and_its_tax_are_one_fee(merchant, connection):
    await upload(connection, single([*DAY[:2], move("UD31AAA001", "08:00:05", "Excise Duty", -1)]))

    assert await receipts(merchant) == [("UD31AAA001", "in", 150_000, 600)]


async def test_the_period_in_the_file_name_settles_dates_that_nothing_else_does(merchant, connection):
    rows = single([paid("X000000001", "08:00:00", 10, "A")], time="{:%m/%d/%Y %H:%M}".format)

    await upload(connection, rows, filename="Statements for 600200 from 2026-04-01 to 2026-04-30.csv")

    assert (await merchant.all("receipts"))[0]["occurred_at"] == "2026-04-03T05:00:00Z"


async def test_an_ambiguous_or_foreign_file_names_the_cause_and_books_nothing(merchant, connection):
    undated = [paid("X000000001", "08:00:00", 10, "A")]
    refused = [
        (single(shortcode="600999"), {}, "By its title rows, this statement is for shortcode 600999"),
        (combined(), {"filename": "Statements for 600999 from 2026-04-03 to 2026-04-03.csv"}, "shortcode 600999"),
        (single(titles=False), {"filename": "ORG_600999_UtilityAccount_All_20260404.xls"}, "By its file name"),
        (single(undated, time="{:%d/%m/%Y %H:%M}".format), {}, "could be 3 April or 4 March"),
        (as_xlsx(single(time=lambda at: at.replace(month=3, day=4))), {}, "day and month swapped"),
        (edited(single(), ",1500,", ",1.500,"), {}, 'Line 13, Paid In: "1.500" could be 1.500 or 1500'),
        (edited(single(), ",1500,", ",,"), {}, "Line 13, Paid In: the empty cell"),
        (edited(single(), ",1500,,", ",1500,-1,"), {}, "shares its row with money out"),
        (edited(single(), "UD31AAA002", "UD3-2"), {}, "is not an M-Pesa code"),
        (as_csv(single()) + b"UD31AAA000,03-0", {}, 'Line 14, Completion Time: "03-0" is not a date'),
        ([["Date", "Amount"], ["2026-04-03", 5]], {}, "these headings: Receipt No., Completion Time"),
        (b"%PDF-1.7\n%\xe2\xe3\xcf\xd3", {}, "is a PDF"),
        (b"", {}, "empty"),
    ]
    before = await stored(merchant)

    for file, query, cause in refused:
        assert cause in (await upload(connection, file, expect=422, **query))["detail"]

    assert await stored(merchant) == before


async def test_a_file_over_the_limit_is_refused_before_it_is_sent(world, merchant, connection):
    reader, writer = await asyncio.open_connection("127.0.0.1", world.url.rpartition(":")[2])
    writer.write(
        f"POST /v1/statements?connection={connection.id} HTTP/1.1\r\nHost: x\r\n"
        f"Authorization: Bearer {merchant.api_key}\r\n"
        f"Content-Length: {MAX_BYTES + 1}\r\n\r\n".encode()
    )

    assert b" 413 " in await reader.readline()
    writer.close()


async def test_another_tenants_connection_is_not_found(world, connection):
    connection.merchant = await world.merchant()

    await upload(connection, single(), expect=404)


async def test_the_command_reports_on_standard_output_and_shows_progress_apart(world, merchant, connection, tmp_path):
    ours, theirs = tmp_path / "april.xls", tmp_path / "ORG_600999_UtilityAccount_All.csv"
    ours.write_bytes(as_xls(single()))
    theirs.write_bytes(as_csv(combined()))
    command = "statement", "import", "--connection", connection.id

    refused, rehearsed = await asyncio.gather(
        world.command(*command, theirs), world.command(*command, ours, "--dry-run", "--since", "2026-04-03T09:00")
    )

    assert (refused[0], "shortcode 600999" in refused[2]) == (2, True)
    assert (rehearsed[0], "a dry run" in rehearsed[1], await receipts(merchant)) == (0, True, [])
    status, out, err = await world.command(*command, ours, "--json")
    assert (status, json.loads(out)["found"]["count"], "9/9" in err) == (0, 5, True)
    assert await receipts(merchant) == BOOKED
