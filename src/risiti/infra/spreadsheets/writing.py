"""The one writer of tables: CSV and XLSX, a page of rows at a time. Text stays text in both."""

import asyncio
import codecs
import csv
import io
import re
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from decimal import Decimal
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from xlsxwriter import Workbook  # type: ignore[import-untyped]

from risiti.common.clock import iso

Format = Literal["csv", "xlsx"]
Cell = str | int | Decimal | date | datetime | None
Rows = Sequence[Sequence[Cell]]

MEDIA_TYPES: dict[Format, str] = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}

_ROWS_A_WORKSHEET = 2**20  # The most that Excel opens.
_CHUNK_BYTES = 2**18
# Where a formula could start: at the cell's start, or where a spreadsheet set to another separator would cut it.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[ \"]*[=+\-@\t\r\n\uff1d\uff0b\uff0d\uff20])")
# What a spreadsheet would rewrite: 007, 254700000001, 1E5, 3/4, 1.50. A short plain integer survives.
_NUMBER_OR_DATE = re.compile(r"(?![1-9]\d{0,10}$)\d[\d.,:/%-]*(?:[eE]\+?\d+)?")


@dataclass(frozen=True, slots=True)
class Output:
    name: str
    columns: Sequence[str]
    pages: AsyncIterable[Rows]

    def write(self, format: Format, zone: tzinfo) -> AsyncIterator[bytes]:
        """CSV has times in UTC. A workbook cannot name a zone, so its times are in `zone`."""
        return _as_csv(self) if format == "csv" else _as_xlsx(self, zone)

    def headers(self, format: Format) -> dict[str, str]:
        """Those of an HTTP response that has this file for its body."""
        charset = "; charset=utf-8" if format == "csv" else ""
        return {
            "Content-Type": MEDIA_TYPES[format] + charset,
            "Content-Disposition": f'attachment; filename="{self.name}.{format}"',
        }


def as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running it as a formula, or rewriting it as a number or a date."""
    return f"'{text}" if _NUMBER_OR_DATE.fullmatch(text) else _FORMULA.sub(r"\1'", text)


async def _as_csv(output: Output) -> AsyncIterator[bytes]:
    yield codecs.BOM_UTF8 + _csv_lines([output.columns])  # Without the mark, Excel misreads accents.
    async for rows in output.pages:
        yield _csv_lines(rows)


def _csv_lines(rows: Rows) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue().encode()


def _csv_cell(cell: Cell) -> object:
    if isinstance(cell, datetime):
        return iso(cell.replace(microsecond=0))
    return as_text(cell) if isinstance(cell, str) else cell


async def _as_xlsx(output: Output, zone: tzinfo) -> AsyncIterator[bytes]:
    """A workbook is a zip, so it is built on disk and sent once it is whole."""
    with TemporaryDirectory(prefix="risiti-") as folder:
        book = _Book(path := Path(folder, "book.xlsx"), output, zone)
        try:
            async for rows in output.pages:
                await asyncio.to_thread(book.add, rows)
            await asyncio.to_thread(book.finish)
        finally:
            book.release_files()
        with path.open("rb") as file:
            while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                yield chunk


class _Book:
    def __init__(self, path: Path, output: Output, zone: tzinfo) -> None:
        self._book = book = Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
        self._output, self._zone = output, zone
        self._shown_as = cache(lambda pattern: book.add_format({"num_format": pattern}))
        self._start_worksheet()

    def _start_worksheet(self) -> None:
        count, columns = len(self._book.worksheets()), self._output.columns
        self._sheet = self._book.add_worksheet(self._output.name[:26] + (f" {count + 1}" if count else ""))
        self._sheet.set_column(0, len(columns) - 1, 20)  # A date in a narrow column shows as ####.
        self._sheet.freeze_panes(1, 0)
        self._sheet.write_row(0, 0, columns, self._book.add_format({"bold": True}))
        self._row = 1

    def add(self, rows: Iterable[Sequence[Cell]]) -> None:
        for row in rows:
            if self._row == _ROWS_A_WORKSHEET:
                self._start_worksheet()
            for column, cell in enumerate(row):
                self._write(column, cell)
            self._row += 1

    def _write(self, column: int, cell: Cell) -> None:
        sheet, at = self._sheet, (self._row, column)
        match cell:
            case None | "":
                pass
            case str() if cell.startswith("<r>"):
                # XlsxWriter would copy this into the file as XML, formulas and all. In parts, it is escaped.
                sheet.write_rich_string(*at, cell[0], cell[1], cell[2:])
            case str():
                sheet.write_string(*at, cell)
            case datetime():
                local = cell.astimezone(self._zone).replace(tzinfo=None, microsecond=0)
                sheet.write_datetime(*at, local, self._shown_as("yyyy-mm-dd hh:mm:ss"))
            case date():
                sheet.write_datetime(*at, cell, self._shown_as("yyyy-mm-dd"))
            case _:
                places = len(str(cell).partition(".")[2])
                sheet.write_number(*at, cell, self._shown_as(f"#,##0.{'0' * places}".rstrip(".")))

    def finish(self) -> None:
        self._book.close()

    def release_files(self) -> None:
        """Each worksheet keeps a file open, which only `finish` would close."""
        for sheet in self._book.worksheets():
            sheet.row_data_fh.close()
