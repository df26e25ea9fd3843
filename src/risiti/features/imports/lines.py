"""A customer file's rows as checked values. It blocks, and it asks the database nothing."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Annotated, Any, Literal

from pydantic import Field

from risiti.books.model import reference_key
from risiti.common import phones
from risiti.common.fields import CurrencyCode, parse
from risiti.common.money import Money, exponent
from risiti.common.placeholders import is_blank, is_placeholder
from risiti.errors import Invalid, TooLarge
from risiti.features.access.passwords import NewPassword
from risiti.features.customers.customers import NewCustomer
from risiti.features.imports import columns
from risiti.features.imports.columns import Columns
from risiti.features.subscriptions.model import LOGIN, tidy_tags
from risiti.infra.spreadsheets import BadFile, DateOrder, Dates, Row, keyword

MAX_LINES = 200_000  # They are all held in memory, so that none is saved unless all are right.
MAX_ERRORS = 100

# What stands between two values in one cell. A space does so only between two whole numbers, or two addresses.
_BETWEEN = {
    "phone": re.compile(r"[,;/|&]| (?:or|and) |(?<=\d{9}) (?=\+?\d{9})", re.IGNORECASE),
    "email": re.compile(r"[,;|]| (?:or|and|/|&) |[ /](?=[^@\s]{1,64}@)", re.IGNORECASE),
}
_LONGEST_CELL = 1000

LineStatus = Literal["active", "suspended", "cancelled"]

# "Unpaid" is what a payment mends. Other systems use these words for that, and for a block by hand too.
_STATUS_WORDS: dict[Literal[LineStatus, "unpaid"], str] = {
    "active": "active on enabled online offline connected paid grace",
    "unpaid": "expired off blocked unpaid overdue disconnected new pending",
    "suspended": "suspended disabled inactive banned paused stopped",
    "cancelled": "cancelled canceled terminated closed deleted archived",
}
_STATUSES = {word: status for status, words in _STATUS_WORDS.items() for word in words.split()}
_HASH = re.compile(r"[0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64}|\$\w{1,10}\$.{20,}|\*+", re.IGNORECASE)


class FileOptions(Columns):
    currency: CurrencyCode | None = Field(None, description="For lines that name none. Unset: the tenant's country's.")
    debts_are_positive: bool = Field(False, description="The file's balances are what customers owe.")
    date_order: DateOrder | None = Field(None, description="For a file in which no date shows it.")
    active_until: Annotated[date, Field(gt=date(1970, 1, 1), lt=date(2199, 1, 1))] | None = Field(
        None, description="The last paid day of each line that has no end date, and no status but active."
    )


@dataclass(frozen=True, slots=True)
class Place:
    """What a file leaves unsaid."""

    country: str
    currency: str
    zone: tzinfo
    now: datetime


@dataclass(frozen=True, slots=True)
class Line:
    """A customer, with at most one of their subscriptions."""

    number: int
    account_number: str
    account_key: str
    name: str
    phone: str | None
    email: str | None
    opening: Money | None
    """Credit if positive, a debt if negative."""
    plan: str | None = None
    paid_until: datetime | None = None
    login: str | None = None
    status: LineStatus = "active"
    shut_out: bool = False
    """The old system has cut it off. If it has expired, it stays so without waiting for cut-offs to be confirmed."""
    password: str | None = field(default=None, repr=False)
    tags: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)
    credit_change: Money | None = None
    """Not from a file. The caller posts it as the subscription is saved, and the import reckons with it."""


@dataclass(frozen=True, slots=True)
class LineError:
    line: int
    detail: str


@dataclass(slots=True)
class Reading:
    columns: dict[str, str]
    unread_columns: list[str]
    lines: list[Line] = field(default_factory=list)
    errors: list[LineError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if len(self.notes) < MAX_ERRORS:
            self.notes.append(text)


def read(data: bytes, place: Place, options: FileOptions) -> Reading:
    table = columns.table_of(data, options)
    fix = "Say whether days or months come first, or write dates like 2026-03-14"
    dates = Dates(table, "paid_until", place.zone, order=options.date_order, fix=fix)
    reading = Reading({name: table.heading(name) for name in columns.FIELDS if name in table.places}, table.unread())
    endless = 0
    for row in table:
        try:
            line = _line(row, place, reading)
            if line.opening and options.debts_are_positive:
                line = replace(line, opening=Money(-line.opening.minor, line.opening.currency))
            end = _end(row, dates) or _assumed_end(row, place, options)
            reading.lines.append(line := _with_subscription(line, row, end, place, reading))
            endless += bool(line.plan and not end and _status(row) == "active")
        except BadFile as error:
            reading.errors.append(LineError(row.line, error.detail))
        if len(reading.errors) == MAX_ERRORS:
            break
        if len(reading.lines) > MAX_LINES:
            raise TooLarge(f"The file has over {MAX_LINES:,} customers. Split it, and import each part.")
    if endless and ("status" in table.places or "paid_until" not in table.places):
        advice = "To give them time, say until which day they are active."
        reading.notes.insert(0, f"Lines that have no end date, and so start unpaid: {endless:,}. {advice}")
    return reading


def _line(row: Row, place: Place, reading: Reading) -> Line:
    values = {
        "account_number": row.reference("account_number"),
        "name": row.text("name"),
        "phone": _first(row, "phone", "" if is_placeholder(row.text("phone")) else row.reference("phone"), reading),
        "email": _first(row, "email", _given(row, "email"), reading),
        "metadata": _metadata(row),
    }
    account = row.reference("account_number")
    account_key = "" if is_blank(account) and not account.isalpha() else reference_key(account)  # NA follows MZ.
    if not account_key or not values["name"]:
        raise row.refusal("name" if account_key else "account_number", "needs a value. Remove any row of totals")
    try:
        form = parse(NewCustomer, values)
        phone = form.phone and phones.e164(form.phone, place.country)
    except Invalid as error:
        column, problem = error.problems[0]
        column, problem = column.partition(".")[0], problem.rstrip(".")
        said = {"email": "is not one email address", "phone": problem, "metadata": problem}.get(column, "is too long")
        raise row.refusal(column, said) from None
    opening = _opening(row, place.currency)
    return Line(
        row.line, form.account_number, account_key, form.name, phone, form.email, opening, metadata=form.metadata
    )


def _metadata(row: Row) -> dict[str, Any]:
    """Read from the cell as it is, since spaces count inside its texts."""
    with suppress(ValueError, RecursionError):
        value = json.loads(row.values[row.places["metadata"]]) if _given(row, "metadata") else {}
        if isinstance(value, dict):
            return value
    raise row.refusal("metadata", 'is not a JSON object, such as {"crm_id": "42"}')


def _given(row: Row, column: str) -> str:
    return "" if is_blank(row.text(column)) else row.text(column)


def _first(row: Row, column: str, text: str, reading: Reading) -> str | None:
    """A customer has one phone and one email, and a cell may hold several."""
    if len(text) > _LONGEST_CELL:
        raise row.refusal(column, "is too long")
    first, *others = [part for part in map(str.strip, _BETWEEN[column].split(text)) if not is_blank(part)] or [""]
    if column == "email" and not all("@" in other and "@" in first for other in others):
        return text  # One address with a slip in it, such as a space or a comma, and no part of it is theirs.
    if others:
        reading.note(f"Line {row.line}, {row.table.heading(column)}: kept {first}, and left out {', '.join(others)}.")
    return first or None


def _end(row: Row, dates: Dates) -> datetime | None:
    if not _given(row, "paid_until").strip("0-: "):  # MySQL writes "no date" as 0000-00-00.
        return None
    when = dates.of(row)
    # A date alone is the last day that was paid for.
    return (when.end if when.precision == timedelta(days=1) else when.start).astimezone(UTC)


def _assumed_end(row: Row, place: Place, options: FileOptions) -> datetime | None:
    if not (options.active_until and _given(row, "plan") and _status(row) == "active"):
        return None
    return datetime.combine(options.active_until + timedelta(days=1), time(), place.zone).astimezone(UTC)


def _status(row: Row) -> Literal[LineStatus, "unpaid"]:
    if status := _STATUSES.get(keyword(_given(row, "status") or "active")):
        return status
    raise row.refusal("status", "is not a status. Write Active, Expired, Suspended or Cancelled")


def _with_subscription(line: Line, row: Row, end: datetime | None, place: Place, reading: Reading) -> Line:
    plan, login = _given(row, "plan"), _given(row, "login") and row.reference("login")
    if login and not re.fullmatch(LOGIN, login):
        raise row.refusal("login", "may hold up to 64 letters, digits and @ . _ : / -")
    if not plan:
        if login or end:
            raise row.refusal("plan", "needs a value, as the line has a login or an end date")
        return line
    status = _status(row)
    if status == "unpaid" and end and end > place.now:
        reading.note(f"Line {row.line} is {row.text('status')} although its time is paid for, so it is suspended.")
        status = "suspended"
    try:
        tags = tidy_tags([_given(row, "tags")])
    except ValueError as error:
        raise row.refusal("tags", str(error).rstrip(".")) from None
    return replace(
        line,
        plan=plan,
        paid_until=end,
        login=login or None,
        status="active" if status == "unpaid" else status,
        password=_password(row) if login else None,
        tags=tags,
    )


def _password(row: Row) -> str | None:
    """Exactly as it is written, and never shown in an error."""
    if not row.text("password"):
        return None
    password, problem = row.values[row.places["password"]], "is a hash or is hidden, and would lock its user out"
    try:
        if not _HASH.fullmatch(password):
            return parse(NewPassword, {"password": password}).password
    except Invalid as error:
        problem = error.problems[0][1].rstrip(".")
    where = f"Line {row.line}, {row.table.heading('password')}"
    raise BadFile(f"{where}: the password {problem}. Empty the cell, or leave the column out.", line=row.line)


def _opening(row: Row, usual_currency: str) -> Money | None:
    currency = _given(row, "currency").upper() or usual_currency
    try:
        exponent(currency)
    except ValueError:
        raise row.refusal("currency", f"is not a currency code such as {usual_currency}") from None
    return row.money("opening_balance", currency) if _given(row, "opening_balance") else None
