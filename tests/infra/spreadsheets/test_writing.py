import io
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from python_calamine import CalamineWorkbook

from risiti.infra.spreadsheets import writing
from risiti.infra.spreadsheets.writing import Output, as_text

ROW = ["007", Decimal("-1500.50"), 3, date(2026, 1, 31), datetime(2026, 1, 31, 22, 30, 5, 9, UTC), None]


async def written(format, columns, *pages):
    async def each():
        for page in pages:
            yield page

    chunks = Output("sheet", columns, each()).write(format, ZoneInfo("Africa/Nairobi"))
    return b"".join([chunk async for chunk in chunks])


def worksheets(data):
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    return [book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names]


async def test_numbers_and_dates_are_real_ones_in_a_workbook_and_plain_in_csv():
    ((_, row),) = worksheets(await written("xlsx", list("abcdef"), [ROW]))
    assert row == ["007", -1500.5, 3, date(2026, 1, 31), datetime.fromisoformat("2026-02-01 01:30:05"), ""]
    lines = (await written("csv", list("abcdef"), [ROW])).decode("utf-8-sig").splitlines()
    assert lines[1] == "'007,-1500.50,3,2026-01-31,2026-01-31T22:30:05Z,"


async def test_no_text_becomes_a_formula_or_a_link_in_a_workbook():
    texts = ["=1+1", "{=1+1}", "http://a.example", "<r><t>a</t></r></is><f>1+1</f><is><r></r>", "a & <b>"]
    data = await written("xlsx", ["text"], [[text] for text in texts])
    assert worksheets(data) == [[["text"], *([text] for text in texts)]]
    xml = zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in xml
    assert b"<hyperlink" not in xml


async def test_rows_that_a_worksheet_cannot_hold_go_on_to_the_next(monkeypatch):
    monkeypatch.setattr(writing, "_ROWS_A_WORKSHEET", 3)
    assert worksheets(await written("xlsx", ["n"], [[1]], [[2], [3]])) == [[["n"], [1], [2]], [["n"], [3]]]


@pytest.mark.parametrize("text", ["=1+1", "+254700000001", "-2", " =1", "007", "254700000001", "1E5", "3/4", "1.50"])
def test_text_that_a_spreadsheet_would_change_gets_an_apostrophe(text):
    assert as_text(text) == f"'{text}"


def test_other_text_is_left_alone_but_for_a_formula_after_a_separator():
    plain = ["", "AB-102", "850060", "4B", "Né", "a=b"]
    assert [as_text(each) for each in plain] == plain
    assert as_text("a;=1+1") == "a;'=1+1"
