"""Finding the table in a file by its headings, and reading its rows."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile

from risiti.common import countries
from risiti.common.money import CURRENCIES, Money, exponent
from risiti.errors import TooLarge
from risiti.infra.spreadsheets import cells, workbook
from risiti.infra.spreadsheets.limits import MAX_CELLS, MAX_COLUMNS, MAX_LINES, BadFile, check_size

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 100  # Far more than any export puts above its headings.
_TITLE_LINES = 1000  # With blank ones.
_WIDEST_HEADER = 1000
_LONGEST_LINE = 2**20
_SHOWN = 60
_DASHES = "-\N{EN DASH}\N{EM DASH}"
_BLANK_BYTES = f'{_SEPARATORS}" \r\n'.encode()
_LINE_END = re.compile(rb"[\r\n]|\Z")
_PDF = re.compile(rb"\s*%PDF-")
_WEB_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<(?:[!?]|html|head|meta|style|body|div|table)|MIME-Version:)", re.I)
_BRACKETED = re.compile(r"(?P<name>.+?) ?[(\[](?P<sign>[^()\[\]]{1,6})[)\]]")
_LABEL_END = re.compile(r"(?<=[A-Za-z]:) ?")


@dataclass(frozen=True, slots=True)
class Layout:
    """Our name for each column, and the headings that it may have. Case, spaces and punctuation do not count.

    A heading may also end in a currency, as `Balance (KES)` does.
    """

    required: Mapping[str, Sequence[str]]
    optional: Mapping[str, Sequence[str]]

    def places(self, headings: Sequence[str]) -> dict[str, list[int]]:
        """Where each column is, under the first of its headings that the row has."""
        at: dict[str, list[int]] = {}
        with_currency: dict[str, list[int]] = {}
        for place, heading in enumerate(headings):
            at.setdefault(cells.keyword(heading), []).append(place)
            if parts := _with_currency(heading):
                with_currency.setdefault(cells.keyword(parts["name"]), []).append(place)
        at = with_currency | at
        found = {
            column: next((at[word] for word in map(cells.keyword, names) if word and word in at), [])
            for column, names in {**self.required, **self.optional}.items()
        }
        return {column: places for column, places in found.items() if places}


def _with_currency(heading: str) -> re.Match[str] | None:
    parts = _BRACKETED.fullmatch(cells.tidy(heading[: 2 * _SHOWN]))
    return parts if parts and any(countries.is_sign_of(parts["sign"], each) for each in CURRENCIES) else None


@dataclass(frozen=True, slots=True)
class _Header:
    sheet: bytes
    separator: str
    line: int
    headings: list[str]
    titles: list[tuple[int, list[str]]]
    places: dict[str, list[int]]


class Table:
    """Rows are parsed as they are asked for, and may be read more than once."""

    def __init__(self, data: bytes, layout: Layout) -> None:
        check_size(len(data))
        self._header = header = _find_header([_trimmed(sheet) for sheet in _sheets(data)], layout)
        self._marks: dict[tuple[str, str], str | None] = {}
        self.places = {column: places[0] for column, places in header.places.items()}
        """The columns that the file has."""
        self.signs = {
            column: parts["sign"] for column in self.places if (parts := _with_currency(self.heading(column)))
        }
        """The currency in a column's heading, as it is written."""
        for column, places in header.places.items():
            if len(places) > 1:
                raise BadFile(f'Line {header.line} has two columns headed "{self.heading(column)}". Rename one.')

    def __iter__(self) -> Iterator["Row"]:
        header = self._header
        width = len(header.headings)
        for line, values in _records(_lines(header.sheet), header.separator, header.line):
            if values == header.headings:
                continue
            if "".join(values[width:]).strip():
                raise BadFile(
                    f"Line {line} has more cells than there are headings. "
                    f"Put quotes around any value that holds {header.separator!r}."
                )
            yield Row(self, line, values, self.places)

    def title(self, label: str, *then: str) -> "Row":
        """What follows `label` in the rows above the headings, as a row whose columns are named `label` and `then`.

        It reads as blank if the file has no such title.
        """
        for line, values in self._header.titles:
            parts = [part for value in values for part in _LABEL_END.split(cells.tidy(value), maxsplit=1) if part]
            for place, part in enumerate(parts):
                if cells.keyword(part) == cells.keyword(label):
                    after = list(takewhile(lambda each: not each.endswith(":"), parts[place + 1 :]))
                    return Row(self, line, after, {name: at for at, name in enumerate((label, *then))})
        return Row(self, 0, [], {})

    def heading(self, column: str) -> str:
        return cells.tidy(self._header.headings[self.places[column]]) if column in self.places else column

    def unread(self) -> list[str]:
        """The headings that the layout does not name. A column with values and no heading is given by its number."""
        others = {
            at: cells.tidy(text) for at, text in enumerate(self._header.headings) if at not in self.places.values()
        }
        empty = {at for at, heading in others.items() if not heading}
        for row in self if empty else ():
            empty -= {at for at, value in enumerate(row.values) if at in empty and value.strip()}
        return [heading[:_SHOWN] or f"column {at + 1}" for at, heading in others.items() if at not in empty]

    def decimal_mark(self, column: str, currency: str) -> str | None:
        """The mark that the rest of the column uses."""
        if (column, currency) not in self._marks:
            each = (cells.readings(row.text(column), currency) for row in self)
            marks = {mark for values in each if len(values) == 1 for mark in values}
            # With nothing to go by, 1,500 is fifteen hundred: nobody writes two-place money to three places.
            if not marks and exponent(currency) < 3 and not any("." in row.text(column) for row in self):
                marks = {"."}
            self._marks[column, currency] = marks.pop() if len(marks) == 1 else None
        return self._marks[column, currency]


@dataclass(slots=True)
class Row:
    """A column that the file lacks reads as blank. A cell that cannot be read raises `BadFile`."""

    table: Table
    line: int
    values: list[str]
    places: Mapping[str, int]

    def text(self, column: str) -> str:
        place = self.places.get(column)
        return "" if place is None or place >= len(self.values) else cells.tidy(self.values[place])

    def holds_only(self, column: str) -> bool:
        return bool(self.text(column)) and sum(1 for value in self.values if value.strip()) == 1

    def reference(self, column: str) -> str:
        try:
            return cells.reference(self.text(column))
        except ValueError as error:
            raise self.refusal(column, str(error)) from None

    def money(self, column: str, currency: str) -> Money | None:
        """Signed. None for a blank or a dash."""
        text = self.text(column)
        if not text.strip(_DASHES):
            return None
        if (sign := self.table.signs.get(column)) and not countries.is_sign_of(sign, currency):
            raise self.refusal(column, f"is in {sign} by its heading, and not in {currency}")
        try:
            major = cells.number(text, currency, lambda: self.table.decimal_mark(column, currency))
        except ValueError as error:
            raise self.refusal(column, str(error)) from None
        try:
            return Money.from_major(major, currency)
        except ValueError as error:
            raise self.refusal(column, f"cannot be booked: {error}") from None

    def refusal(self, column: str, problem: str) -> BadFile:
        text = self.text(column)
        value = f'"{text[:_SHOWN]}"' if text else "the empty cell"
        return BadFile(f"Line {self.line}, {self.table.heading(column)}: {value} {problem}.", line=self.line)


def headings_of(data: bytes, layout: Layout) -> list[str]:
    """For a file that may lack what the layout needs: the row near the top that looks most like its header."""
    check_size(len(data))

    def likeness(row: _Header) -> tuple[int, int]:
        return len(row.places), sum(1 for text in row.headings if text.strip())

    rows = (row for sheet in _sheets(data) for row in _candidates(_trimmed(sheet), layout))
    header = max(rows, key=likeness, default=None)
    return [cells.tidy(text) for text in header.headings[:_WIDEST_HEADER]] if header else []


def _sheets(data: bytes) -> list[bytes]:
    """Each as CSV. A file's name says little: what some banks call `.xls` is a web page."""
    start = data[:1024]
    if _PDF.match(start):
        raise BadFile(
            "The file is a PDF. Go back to the portal or the online bank that gave it, and download it as Excel or CSV."
        )
    if _WEB_PAGE.match(start):
        raise BadFile("The file is a web page or XML, despite its name. Open it in a spreadsheet, and save it as XLSX.")
    return workbook.sheets(data) if workbook.is_workbook(data) else [data]


def _trimmed(sheet: bytes) -> bytes:
    """Without the blank rows at its end, of which a spreadsheet can save a million. The rest is held to the limits."""
    last_value = len(sheet.rstrip(_BLANK_BYTES))
    end = _LINE_END.search(sheet, last_value)
    if end and sheet.count(b'"', end.start()) % 2 == 0:  # Or the last value is quoted, and ends on a later line.
        sheet = sheet[: end.start()]
    if max(sheet.count(b"\n"), sheet.count(b"\r")) > MAX_LINES:
        raise TooLarge(f"The file has over {MAX_LINES:,} lines. Delete the blank ones, or split it.")
    if max(map(sheet.count, _SEPARATORS.encode())) > MAX_CELLS:
        raise TooLarge(f"The file has over {MAX_CELLS:,} cells. Delete the blank rows and columns, or split it.")
    return sheet


def _find_header(sheets: Sequence[bytes], layout: Layout) -> _Header:
    def lacks(header: _Header) -> list[str]:
        return [names[0] for column, names in layout.required.items() if column not in header.places]

    nearest = [
        min(_candidates(sheet, layout), key=lambda each: (len(lacks(each)), -len(each.places)), default=None)
        for sheet in sheets
    ]
    headers = sorted(filter(None, nearest), key=lambda each: len(lacks(each)))
    if not headers:
        raise BadFile(f"The file is empty, or starts with {_TITLE_LINES:,} blank lines.")
    if missing := lacks(headers[0]):
        where = f"Line {headers[0].line} lacks" if headers[0].places else "No row near the top of the file has"
        raise BadFile(f"{where} these headings: {', '.join(missing)}.", code="no-headings")
    if len(headers) > 1 and not lacks(headers[1]):
        raise BadFile("More than one sheet holds such a table. Save each as a file of its own.")
    return headers[0]


def _candidates(sheet: bytes, layout: Layout) -> Iterator[_Header]:
    """Each row near the top, split at each separator, as if it were the header."""
    for separator in _SEPARATORS:
        above: list[tuple[int, list[str]]] = []
        top = _records(islice(_lines(sheet), _TITLE_LINES), separator, strict=False)
        for line, values in islice(top, _TITLE_ROWS):
            yield _Header(sheet, separator, line, values, above, places := layout.places(values[:_WIDEST_HEADER]))
            if places.keys() >= layout.required.keys():
                break
            above = [*above, (line, values)]


def _records(
    lines: Iterator[str], separator: str, first_line: int = 1, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line that it starts on."""
    reader = csv.reader(islice(lines, first_line - 1, None), delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        # While the separator is a guess, an error means only that the guess is wrong.
        with suppress(*() if strict else (csv.Error,)):
            for values in reader:
                if len(values) > MAX_COLUMNS:
                    raise BadFile(f"Line {line} has over {MAX_COLUMNS:,} cells.")
                if "".join(values).strip():
                    yield line, values
                line = first_line + reader.line_num
    except csv.Error:
        raise BadFile(f"Line {line} has a quotation mark that is stray or never closed. Remove it.") from None


def _lines(sheet: bytes) -> Iterator[str]:
    text = io.TextIOWrapper(io.BytesIO(sheet), "utf-8-sig", newline="")
    try:
        while line := text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise BadFile("The file has a line of over a million characters, so it is no table.")
            yield line
    except UnicodeDecodeError:
        raise BadFile("The file is neither UTF-8 text nor a workbook. Save it as CSV UTF-8, or as XLSX.") from None
