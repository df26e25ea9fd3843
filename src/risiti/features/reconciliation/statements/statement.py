"""A statement that has been read, in words that no layout owns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic_core import to_json

from risiti.books.rules.matching import parked_subject
from risiti.common.clock import iso
from risiti.common.errors import TooLarge
from risiti.common.money import Money
from risiti.features.reconciliation.report import BalanceCheck, Direction
from risiti.infra.spreadsheets import Dates, Row, Table, When
from risiti.rails import safaricom
from risiti.rails.notice import Concern, Leg, Movement, Notice

TEXT_LENGTH = 200
_MOST_SKIPPED = 1000  # In a row. A page's footer and the next one's heading take a dozen.

_SUMMARY = re.compile(r"(?:grand |sub ?)?totals?\b|(?:opening|closing) balance|balance [bc](?:/|rought|arried)", re.I)
_PAGE_NUMBER = re.compile(r"page \d+(?: ?(?:of|/) ?\d+)?", re.IGNORECASE)
_IDENTIFIER = re.compile(r"(?=\D*\d)[\w/-]+")


@dataclass(frozen=True, slots=True, kw_only=True)
class Line:
    """One row. A whole statement is held as these, which are far smaller than notices."""

    kind: Leg | Literal["aside", "unclear"]
    """`aside` is counted and not booked. `unclear` goes to a person."""
    number: str
    when: When
    signed_minor: int
    """Negative for money out."""
    currency: str
    details: str
    keys: tuple[str, ...] = ()
    reverses: tuple[str, ...] = ()
    network: str | None = None
    channel: str | None = None
    moved: bool = True
    """False for a row that failed."""
    why: str | None = None
    """For a row that is not booked."""
    may_be: Leg | None = None
    """The leg that an unclear row would be on, if not that of its direction."""
    balance_minor: int | None = None
    fee_minor: int = 0
    surcharge_minor: int = 0
    provider_reference: str | None = None
    references: tuple[str, ...] = ()
    """What the account reference may be, the likeliest first."""
    payer_name: str | None = None
    msisdn: str | None = None

    @property
    def amount(self) -> Money:
        return Money(abs(self.signed_minor), self.currency)

    @property
    def account_reference(self) -> str | None:
        return next(iter(self.references), None)

    @property
    def minute(self) -> str:
        """Its time, as far as no spreadsheet changes it."""
        return iso(self.when.start.replace(second=0))

    @property
    def direction(self) -> Direction:
        return "in" if self.signed_minor > 0 else "out"


@dataclass(slots=True, kw_only=True)
class Statement:
    lines: list[Line]
    shortcode: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    complete: tuple[Leg, ...] = ()
    """The legs on which it lists all that moved from `since` to `until`."""
    balances: list[BalanceCheck] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unread_columns: list[str] = field(default_factory=list)

    def notice(self, line: Line) -> Notice:
        # What no spreadsheet changes, so that the row is the same notice however the file was saved.
        body = to_json(
            {
                "number": line.number,
                "time": line.minute,
                "amount_minor": line.signed_minor,
                "currency": line.currency,
                "fee_minor": line.fee_minor,
                "details": line.details,
                "account_reference": line.account_reference,
                "reverses": line.reverses,
            }
        )
        return Notice("statement_row", body, self._says(line), line.provider_reference)

    def _says(self, line: Line) -> Movement | Concern:
        if line.kind == "aside":
            raise ValueError("a row that is set aside makes no notice")
        if line.kind == "unclear":
            way = "came in" if line.signed_minor > 0 else "went out"
            name = f"{line.number} {line.details}".strip()
            summary = f'{line.amount} {way} on {line.when.start.date()} as "{name}", and is not booked. {line.why}'
            # Under this subject, the review closes when another route books the money.
            subject = parked_subject(line.may_be or line.direction, line.keys[0])
            return Concern(subject, summary, line.amount, direction=line.direction, occurred_at=line.when.start)
        return Movement(
            leg=line.kind,
            keys=line.keys,
            amount=line.amount,
            number=line.number,
            network=line.network,
            channel=line.channel,
            shortcode=self.shortcode,
            occurred_at=line.when.start,
            occurred_until=line.when.end,
            fee_minor=line.fee_minor,
            surcharge_minor=line.surcharge_minor,
            account_reference=line.account_reference,
            other_readings=line.references[1:],
            payer_name=line.payer_name,
            payer_phone=safaricom.payer_phone(line.msisdn) if line.network else line.msisdn,
            payer_key=safaricom.payer_key(line.msisdn) if line.network else None,
            reverses=line.reverses,
            reverses_leg="out" if line.reverses and line.signed_minor > 0 else "in",
        )


def entries(table: Table, dates: Dates) -> Iterator[tuple[Row, str]]:
    """Each row about money, and the text under it that may be the rest of its details, as a PDF's table wraps them."""
    entry, wrapped, skipped = None, list[str](), 0
    for row in table:
        if not _is_furniture(row, dates):
            if entry:
                yield entry, " ".join(wrapped)
            entry, wrapped, skipped = row, [], 0
            continue
        if len(wrapped) == skipped and row.holds_only("details"):
            wrapped.append(row.text("details")[:TEXT_LENGTH])
        skipped += 1
        if skipped > _MOST_SKIPPED:
            raise TooLarge(f"Line {row.line} follows {_MOST_SKIPPED:,} rows with no date or amount. Delete them.")
    if entry:
        yield entry, " ".join(wrapped)


def _is_furniture(row: Row, dates: Dates) -> bool:
    """A total, a row of units or a footer. A row that may be a damaged payment is none of these."""
    if dates.is_date(row):
        return False
    if row.holds_only("id"):  # Such as a page's verification code, unless the file was cut off after a payment's.
        return safaricom.day_of(row.text("id")) is None
    if _IDENTIFIER.fullmatch(row.text("id")):
        return False
    figures = _PAGE_NUMBER.sub("", "".join(row.text(column) for column in ("amount", "paid_in", "withdrawn")))
    return not any(map(str.isdigit, figures)) or any(_SUMMARY.match(value.strip()) for value in row.values)


def is_summary(details: str) -> bool:
    return bool(_SUMMARY.match(details))


def mpesa_code(row: Row, column: str) -> str:
    try:
        return safaricom.receipt_code(row.text(column))
    except ValueError:
        raise row.refusal(column, "is not an M-Pesa code") from None


def minor(row: Row, column: str, currency: str) -> int | None:
    amount = row.money(column, currency)
    return amount.minor if amount else None


def signed_minor(row: Row, currency: str) -> int | None:
    """From one signed column, or from a column for each direction. None if the row gives no amount."""
    if "amount" in row.places:
        return minor(row, "amount", currency)
    paid_in, withdrawn = minor(row, "paid_in", currency), minor(row, "withdrawn", currency)
    if paid_in and (withdrawn or paid_in < 0):
        raise row.refusal("paid_in", "is negative, or shares its row with money out. Use the original file")
    return paid_in or (-abs(withdrawn) if withdrawn is not None else paid_in)


def without_repeats(lines: list[Line], notes: list[str]) -> list[Line]:
    """Overlapping statements may have been pasted into one file. Only an id or a balance shows a row to be a repeat."""
    by_sameness = {line if line.number or line.balance_minor is not None else at: line for at, line in enumerate(lines)}
    distinct = list(by_sameness.values())
    if len(distinct) < len(lines):
        notes.append(f"Rows that only repeat another row were left out: {len(lines) - len(distinct)}.")
    return distinct
