import io
import zipfile
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest

from risiti.errors import TooLarge
from risiti.infra.spreadsheets import MAX_BYTES, BadFile, Dates, Layout, Table
from risiti.infra.spreadsheets.limits import MAX_LINES
from tests.infra.spreadsheets.saving import as_csv, as_xls, as_xlsx

LAYOUT = Layout({"ref": ["Account No."], "amount": ["Amount", "Sum"]}, {"date": ["Date"]})
ROWS = [["Account No.", "Amount"], ["850060", "1500.50"], ["A 7", "-20"]]


def read(data):
    return [(row.reference("ref"), row.money("amount", "KES").minor) for row in Table(data, LAYOUT)]


def column(name, values):
    rows = [{"ref": "A", "amount": "1", "date": "", name: value}.values() for value in values]
    return Table(as_csv([["Account No.", "Amount", "Date"], *rows]), LAYOUT)


def amounts(*values, currency="KES"):
    return [row.money("amount", currency).minor for row in column("amount", values)]


def times(*values, **options):
    table = column("date", values)
    dates = Dates(table, "date", UTC, **options)
    return [dates.of(row) for row in table]


@pytest.mark.parametrize(
    "data",
    [
        as_csv(ROWS),
        as_csv(ROWS, "\t"),
        as_csv(ROWS).replace(b"\r\n", b"\r"),
        b"\xef\xbb\xbf" + as_csv(ROWS, "|"),
        b'sep=;\n"Amount" due, by account\n\nSUM ; account_no;\n1.500,50;850060,0;\n;;\n  \n(20); A\xc2\xa07;\n',
        as_csv([*ROWS[:2], ROWS[0], ROWS[2]]),
        as_xlsx([[], ["Arrears"], ROWS[0], [850060, 1500.4 + 0.1], ["A\n7", -20]]),
        as_xls([ROWS[0], [850060.0, 1500.5], [], ["A 7", -20]]),
    ],
    ids=["csv", "tabs", "mac", "bom", "messy", "repeated header", "xlsx", "xls"],
)
def test_a_table_reads_the_same_however_it_was_saved(data):
    assert read(data) == [("850060", 150050), ("A 7", -2000)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"Account No.,Total\n1,2\n", "Line 1 lacks these headings: Amount"),
        (b"Account No.,Amount,amount\n1,2,3\n", "two columns"),
        (b"Account No.,Amount\nA,1,500.00\n", "Line 2 has more cells"),
        (b'Account No.,Amount\n"A,1\nB,2\n', "Line 2 has a quotation mark"),
        (b"Account No.,Amount\n\n2.54712E+11,1\n", 'Line 3, Account No.: "2.54712E.11" was rounded'),
        (as_csv(ROWS).decode().encode("utf-16"), "Save it as CSV UTF-8"),
        (b"%PDF-1.4\n1 0 obj", "is a PDF.*download it as Excel or CSV"),
        (b"\r\n<HTML><table><tr><td>Account No.</td><td>Amount</td></tr>", "is a web page.*save it as XLSX"),
        (as_xlsx(ROWS)[:-100], "damaged"),
        (as_xls(ROWS)[:600], "damaged"),
        (as_xlsx([[], [], ROWS[0], ["A", "#REF!"]]), "Line 4, Amount: .* is not an amount"),
        (as_xlsx(ROWS, ROWS), "More than one sheet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_message_that_names_the_cause(data, cause):
    with pytest.raises(BadFile, match=cause):
        read(data)


def test_the_table_is_found_on_any_sheet():
    assert read(as_xlsx([["Notes"]], [], ROWS)) == read(as_csv(ROWS))


def test_amounts_as_people_write_them():
    written = ["1,500.00", "1 500,00", "1.500,00", "KES 1,500", "Ksh. 1500/=", "1.5E+03", "1500.00 CR", "+1'500"]
    assert [amounts(text)[0] for text in written] == [150_000] * len(written)
    assert amounts("(5.00)", "5.00-", "\N{MINUS SIGN}5", "5.00DR", "-KES 5", "KES -5") == [-500] * 6
    assert amounts("1.500", "2,50") == [150_000, 250]
    assert amounts("1.500", "2.50") == [150, 250]


@pytest.mark.parametrize(
    "text", ["NaN", "n/a", "ca 5", "USD 5", "USh 5", "₦5", "1,50,0", "1.2345", "1E+99", "1.500", "9" * 50]
)
def test_an_amount_is_never_guessed_or_rounded(text):
    with pytest.raises(BadFile, match="Line 2, Amount"):
        amounts(text)


@pytest.mark.parametrize(
    ("text", "start", "seconds"),
    [
        ("14-03-2026 22:15:22", "22:15:22", 1),
        ("3/14/26 10:15 PM", "22:15", 60),
        ("2026-03-15T01:15:22.000+03:00", "22:15:22", 1),
        ("Sat, Mar 14th, 2026 12:15:22 am", "00:15:22", 1),
        ("14-Mar-26", "00:00", 86_400),
        ("46095.5", "12:00", 1),
    ],
)
def test_dates_keep_their_precision(text, start, seconds):
    [when] = times(text)
    assert (when.start, when.precision) == (datetime.fromisoformat(f"2026-03-14T{start}Z"), timedelta(seconds=seconds))


def test_the_order_of_day_and_month_is_settled_for_the_whole_column():
    assert times("03/04/2026", "13/04/2026")[0].start.month == 4
    assert times("03/04/2026", "03/14/2026", order="day_first")[0].start.month == 3
    assert times("03/04/2026", order="day_first")[0].start.month == 4
    assert times("03/04/2026", order="day_first", witness=lambda row, day: day.month == 3)[0].start.month == 3
    with pytest.raises(BadFile, match=r'Line 2, Date: "03/04/2026" could be 3 April or 4 March. Write'):
        times("03/04/2026")
    with pytest.raises(BadFile, match=r"Line 3.*other way round.*line 2"):
        times("13/04/2026", "04/13/2026")
    with pytest.raises(BadFile, match="swapped"):
        times("2026-03-04", witness=lambda row, day: day.month == 4)


def test_a_file_over_the_limit_is_refused():
    with pytest.raises(TooLarge, match="50 MB"):
        Table(bytes(MAX_BYTES + 1), LAYOUT)


def test_a_workbook_that_unpacks_to_far_more_is_refused():
    packed = io.BytesIO(as_xlsx(ROWS))
    with zipfile.ZipFile(packed, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive, archive.open("x", "w") as part:
        for _ in range(251):
            part.write(bytes(2**20))
    with pytest.raises(TooLarge, match="unpacks"):
        Table(packed.getvalue(), LAYOUT)


@pytest.mark.parametrize("corner", ["XFD1048576", "Z500000"])
def test_a_small_workbook_with_a_cell_in_the_far_corner_is_refused(corner):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active[corner] = "x"
    book.save(saved)
    with pytest.raises(TooLarge, match="expands"):
        Table(saved.getvalue(), LAYOUT)


@pytest.mark.parametrize("blank", [b"\n", b",,,\r\n", b'"",""\n', b" \t\r"])
def test_blank_rows_at_the_end_count_toward_no_limit_and_too_many_elsewhere_are_refused(blank):
    padding = blank * (MAX_LINES + 1)
    assert read(as_csv(ROWS) + padding) == read(as_csv(ROWS))
    with pytest.raises(TooLarge, match="lines"):
        read(as_csv(ROWS[:2]) + padding + as_csv(ROWS[2:]))


def test_a_last_value_that_ends_on_a_later_line_is_whole():
    assert read(b'Amount,Account No.\n5,"A\n"\n\n') == [("A", 500)]


def test_rows_of_separators_and_sparse_sheets_count_as_cells():
    with pytest.raises(TooLarge, match="cells"):
        read(as_csv(ROWS[:2]) + (b"," * 10_000 + b"\n") * 1001 + as_csv(ROWS[2:]))
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for sheet in (book.create_sheet(), book.create_sheet()):
        sheet["A1"] = sheet["ALL6000"] = "x"
    book.save(saved)
    for data in (saved.getvalue(), as_xlsx(*[[]] * 100, ROWS)):
        with pytest.raises(TooLarge, match="expands"):
            read(data)


@pytest.mark.parametrize("heading", ["Balance (KES)", "BALANCE [Ksh.]", "Balance(KSHs)"])
def test_a_heading_may_end_in_its_currency_which_must_then_be_the_right_one(heading):
    layout = Layout({"name": ["Name"]}, {"balance": ["Balance"]})

    (row,) = Table(f"Name,{heading},Balance (old)\nA,5.00,7".encode(), layout)

    assert (row.money("balance", "KES").minor, row.table.unread()) == (500, ["Balance (old)"])
    with pytest.raises(BadFile, match="not in USD"):
        row.money("balance", "USD")
