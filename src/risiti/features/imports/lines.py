"""A customer file's rows as checked values. It blocks, and it asks the database nothing."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, tzinfo

from risiti.books.model import reference_key
from risiti.common import phones
from risiti.common.fields import parse
from risiti.common.money import Money, exponent
from risiti.common.placeholders import is_blank, is_placeholder
from risiti.errors import Invalid, TooLarge
from risiti.features.customers.customers import NewCustomer
from risiti.features.subscriptions.model import LOGIN
from risiti.infra.spreadsheets import BadFile, Dates, Layout, Row, Table

MAX_LINES = 200_000  # They are all held in memory, so that none is saved unless all are right.
MAX_ERRORS = 100

# What stands between two values in one cell. A space does so only between two whole numbers, or two addresses.
_BETWEEN = {
    "phone": re.compile(r"[,;/|&]| (?:or|and) |(?<=\d{9}) (?=\+?\d{9})", re.IGNORECASE),
    "email": re.compile(r"[,;|]| (?:or|and|/|&) |[ /](?=[^@\s]{1,64}@)", re.IGNORECASE),
}
_LONGEST_CELL = 1000

_LAYOUT = Layout(
    required={
        "account_number": ["Account Number", "Account No", "Account", "Acc No", "A/C No", "Customer Number"],
        "name": ["Name", "Customer Name", "Full Name", "Client Name", "Customer"],
    },
    optional={
        "phone": ["Phone", "Phone Number", "Phone No", "Mobile", "Mobile Number", "Mobile No", "Telephone", "MSISDN"],
        "email": ["Email", "Email Address"],
        "opening_balance": ["Opening Balance", "Balance", "Credit"],
        "currency": ["Currency"],
        "plan": ["Plan", "Plan Name", "Package", "Package Name", "Service Plan", "Tariff"],
        "paid_until": ["Paid Until", "End Date", "Expiry", "Expiry Date", "Expires", "Expiration", "Expiration Date"],
        "login": ["Login", "Router Login", "PPPoE Username", "PPPoE Login", "Username"],
    },
)


@dataclass(frozen=True, slots=True)
class Line:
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


def read(data: bytes, country: str, currency: str, zone: tzinfo) -> Reading:
    table = Table(data, _LAYOUT)
    # Without plans, a "Username" or an "Expiry" is about something else.
    dates = Dates(table, "paid_until", zone) if "plan" in table.places else None
    columns = {column: table.heading(column) for column in table.places}
    left_out = [columns.pop(column) for column in ("paid_until", "login") if column in columns and not dates]
    reading = Reading(columns, table.unread() + left_out)
    first_on: dict[str, int] = {}
    login_on: dict[str, int] = {}
    for row in table:
        try:
            line = _line(row, country, currency, reading.notes)
            if (first := first_on.setdefault(line.account_key, row.line)) != row.line:
                raise row.refusal("account_number", f"is on line {first} too. Case, spaces and dashes do not count")
            if dates:
                line = _with_subscription(line, row, dates)
            if line.login and (first := login_on.setdefault(line.login, row.line)) != row.line:
                raise row.refusal("login", f"is on line {first} too")
            reading.lines.append(line)
        except BadFile as error:
            reading.errors.append(LineError(row.line, error.detail))
        if len(reading.errors) == MAX_ERRORS:
            break
        if len(reading.lines) > MAX_LINES:
            raise TooLarge(f"The file has over {MAX_LINES:,} customers. Split it, and import each part.")
    return reading


def _line(row: Row, country: str, currency: str, notes: list[str]) -> Line:
    values = {
        "account_number": row.reference("account_number"),
        "name": row.text("name"),
        "phone": _first(row, "phone", "" if is_placeholder(row.text("phone")) else row.reference("phone"), notes),
        "email": _first(row, "email", _given(row, "email"), notes),
    }
    account = row.reference("account_number")
    account_key = "" if is_blank(account) and not account.isalpha() else reference_key(account)  # NA follows MZ.
    if not account_key or not values["name"]:
        raise row.refusal("name" if account_key else "account_number", "needs a value. Remove any row of totals")
    try:
        form = parse(NewCustomer, values)
        phone = form.phone and phones.e164(form.phone, country)
    except Invalid as error:
        column, problem = error.problems[0]
        said = {"email": "is not one email address", "phone": problem.rstrip(".")}.get(column, "is too long")
        raise row.refusal(column, said) from None
    return Line(row.line, form.account_number, account_key, form.name, phone, form.email, _opening(row, currency))


def _given(row: Row, column: str) -> str:
    return "" if is_blank(row.text(column)) else row.text(column)


def _first(row: Row, column: str, text: str, notes: list[str]) -> str | None:
    """A customer has one phone and one email, and a cell may hold several."""
    if len(text) > _LONGEST_CELL:
        raise row.refusal(column, "is too long")
    first, *others = [part for part in map(str.strip, _BETWEEN[column].split(text)) if not is_blank(part)] or [""]
    if column == "email" and not all("@" in other and "@" in first for other in others):
        return text  # One address with a slip in it, such as a space or a comma, and no part of it is theirs.
    if others and len(notes) < MAX_ERRORS:
        notes.append(f"Line {row.line}, {row.table.heading(column)}: kept {first}, and left out {', '.join(others)}.")
    return first or None


def _with_subscription(line: Line, row: Row, dates: Dates) -> Line:
    plan, login, paid_until = _given(row, "plan"), _given(row, "login") and row.reference("login"), None
    if login and not re.fullmatch(LOGIN, login):
        raise row.refusal("login", "may hold up to 64 letters, digits and @ . _ : / -")
    if _given(row, "paid_until"):
        when = dates.of(row)
        # A date alone is the last day that was paid for.
        paid_until = (when.end if when.precision == timedelta(days=1) else when.start).astimezone(UTC)
    if not plan and (login or paid_until):
        raise row.refusal("plan", "needs a value, as the line has a login or an end date")
    return replace(line, plan=plan or None, paid_until=paid_until, login=login or None)


def _opening(row: Row, usual_currency: str) -> Money | None:
    currency = _given(row, "currency").upper() or usual_currency
    try:
        exponent(currency)
    except ValueError:
        raise row.refusal("currency", f"is not a currency code such as {usual_currency}") from None
    return row.money("opening_balance", currency) if _given(row, "opening_balance") else None
