"""The child process of `workbook.sheets`: a workbook in, each visible sheet out as CSV with a line for each row."""

import csv
import io
import resource
import sys
from contextlib import suppress
from datetime import datetime, timedelta

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from risiti.infra.spreadsheets.cells import tidy
from risiti.infra.spreadsheets.limits import MAX_BYTES, MAX_CELLS, MAX_SHEETS
from risiti.infra.spreadsheets.workbook import EXPANDS, SHEET_END, UNREADABLE

_MEMORY_BYTES = 2**30
_MAX_TEXT = 2 * MAX_BYTES


def _text(cell: object) -> str:
    if isinstance(cell, float):
        # A spreadsheet keeps 15 digits. What lies beyond them is noise from binary arithmetic.
        return f"{cell:.15G}"
    if isinstance(cell, datetime):
        return (cell + timedelta(milliseconds=500)).isoformat(" ", "seconds")
    return tidy(str(cell))


def _write(sheet: CalamineSheet, room: int) -> int:
    writer = csv.writer(sys.stdout)
    # An error such as #REF! must stay visible: read as a blank, it would hide an amount.
    for row in sheet.iter_rows(preserve_errors=True) if sheet.height else ():
        room -= writer.writerow(map(_text, row) if row.count("") < len(row) else ())
        if room < 0:
            raise MemoryError
    sys.stdout.write(SHEET_END.decode())
    return room


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    sys.stdout = io.TextIOWrapper(sys.stdout.buffer, "utf-8", newline="")
    room, cells = _MAX_TEXT, 0
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
        if len(book.sheets_metadata) > MAX_SHEETS:
            raise MemoryError
        for each in book.sheets_metadata:
            if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(each.name, load_merged_cells=False)
                cells += (sheet.total_height + 1) * (sheet.total_width + 1)
                if cells > MAX_CELLS:
                    raise MemoryError
                room = _write(sheet, room)
    except BaseException as error:  # The parser's panics are no Exception.
        sys.exit(EXPANDS if isinstance(error, MemoryError) or "limit exceeded" in str(error) else UNREADABLE)


if __name__ == "__main__":
    main()
