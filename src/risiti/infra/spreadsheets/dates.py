"""A column of dates. Whether 03/04 is in March or April is decided once, for the whole column, and never guessed."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Literal

from risiti.infra.spreadsheets.table import Row, Table

DateOrder = Literal["day_first", "month_first"]
Witness = Callable[[Row, date], bool]
"""Whether something else in the file says that this row is from this day."""

_ORDERS: tuple[DateOrder, ...] = ("day_first", "month_first")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WRITTEN = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. ]+(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(?P<c>\d{1,4})"
    r"(?:(?:,? |t)(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|[+-]\d\d:?\d\d)?)?"
)
_SERIAL = re.compile(r"[3-7]\d{4}(?:[.,]\d+)?")
_SERIAL_EPOCH = datetime.fromisoformat("1899-12-30")
_DAY = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class When:
    start: datetime
    precision: timedelta
    """A second, a minute or a day: a spreadsheet often drops the seconds."""

    @property
    def end(self) -> datetime:
        return self.start + self.precision


class Dates:
    def __init__(
        self,
        table: Table,
        column: str,
        zone: tzinfo,
        *,
        order: DateOrder | None = None,
        witness: Witness | None = None,
        fix: str = "Write dates like 2026-03-14",
    ) -> None:
        """A date that can be read only one way decides the column's order. Else `witness` does, and else `order`."""
        self._column, self._zone, self._witness, self._fix = column, zone, witness, fix
        self._order = self._settle(table) or order

    def of(self, row: Row) -> When:
        found = readings(row.text(self._column), self._zone)
        if not found:
            raise row.refusal(self._column, "is not a date. Write it like 2026-03-14 10:15:22")
        if len(set(found.values())) == 1:
            when = next(iter(found.values()))
            self._check_not_swapped(row, when.start.date())
            return when
        if self._order is None:
            one, other = (f"{when.start.day} {when.start:%B}" for when in found.values())
            raise row.refusal(self._column, f"could be {one} or {other}. {self._fix}")
        return found[self._order]

    def is_date(self, row: Row) -> bool:
        return bool(readings(row.text(self._column), self._zone))

    def _settle(self, table: Table) -> DateOrder | None:
        proofs: dict[DateOrder, Row] = {}
        witnessed: set[DateOrder] = set()
        for row in table:
            found = readings(row.text(self._column), self._zone)
            if len(found) == 1:
                proofs.setdefault(next(iter(found)), row)
            elif self._witness and not proofs:
                backed = [order for order, when in found.items() if self._witness(row, when.start.date())]
                witnessed.update(backed if len(backed) == 1 else ())
            if len(proofs) > 1:
                other = next(iter(proofs.values()))
                problem = (
                    f'has day and month the other way round from "{other.text(self._column)}" on line {other.line}'
                )
                raise row.refusal(self._column, f"{problem}. Write all dates one way")
        proven = set(proofs) or witnessed
        return proven.pop() if len(proven) == 1 else None

    def _check_not_swapped(self, row: Row, day: date) -> None:
        """A spreadsheet set to another country turns the text 03/04 into a real date in the wrong month."""
        if not self._witness or day.day > 12 or self._witness(row, day):
            return
        if self._witness(row, date(day.year, day.day, day.month)):
            raise row.refusal(self._column, "has had its day and month swapped by a spreadsheet. Use the original file")


@lru_cache(maxsize=64)  # A row's date is asked for more than once, and its neighbours often share it.
def readings(text: str, zone: tzinfo) -> dict[DateOrder, When]:
    """The time under each order that makes sense of it."""
    if _SERIAL.fullmatch(text):
        seconds = round(float(text.replace(",", ".")) * _DAY.total_seconds())
        start = (_SERIAL_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=zone)
        return dict.fromkeys(_ORDERS, When(start, _DAY if text.isdigit() else timedelta(seconds=1)))
    written = _WRITTEN.fullmatch(text.lower())
    if not written:
        return {}
    a, b, c = written.group("a", "b", "c")
    if a.isalpha():
        days = [(c, a, b)] * 2
    elif len(a) == 4:
        days = [(a, b, c)] * 2
    else:
        days = [(c, b, a)] * 2 if b.isalpha() else [(c, b, a), (c, a, b)]
    found = {}
    for order, (year, month, day) in zip(_ORDERS, days, strict=True):
        with suppress(ValueError):
            found[order] = _when(int(year) + (2000 if len(year) == 2 else 0), _month(month), int(day), written, zone)
    return found


def _month(text: str) -> int:
    return int(text) if text.isdigit() else [name.startswith(text) for name in _MONTHS].index(True) + 1


def _when(year: int, month: int, day: int, written: re.Match[str], zone: tzinfo) -> When:
    if not 1970 <= year < 2200:
        raise ValueError("the year is out of range")
    hour, minute, second = (int(part or 0) for part in written.group("hour", "minute", "second"))
    if written["half"]:
        hour = hour % 12 + (12 if written["half"] == "pm" else 0)
    if stated := written["zone"]:
        zone = datetime.strptime(stated if stated[0] in "+-" else "Z", "%z").tzinfo or zone
    precision = timedelta(seconds=1 if written["second"] else 60) if written["hour"] else _DAY
    return When(datetime(year, month, day, hour, minute, second, tzinfo=zone), precision)
