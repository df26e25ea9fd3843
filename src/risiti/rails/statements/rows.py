"""Reading the rows of a statement, in any layout."""

import re
from collections.abc import Iterable, Iterator

from risiti.errors import TooLarge
from risiti.infra.spreadsheets import Dates, Row, Table
from risiti.rails.networks import MPESA, NETWORKS
from risiti.rails.statements.lines import Line

TEXT_LENGTH = 200
_MOST_SKIPPED = 1000  # In a row. A page's footer and the next one's heading take a dozen.

_SUMMARY = re.compile(r"(?:grand |sub ?)?totals?\b|(?:opening|closing) balance|balance [bc](?:/|rought|arried)", re.I)
_PAGE_NUMBER = re.compile(r"page \d+(?: ?(?:of|/) ?\d+)?", re.IGNORECASE)
_IDENTIFIER = re.compile(r"(?=\D*\d)[\w/-]+")


def entries(table: Table, dates: Dates) -> Iterator[tuple[Row, str]]:
    """Each row about money, and the text under it that may be the rest of its details, as a PDF's table wraps them."""
    entry, wrapped, skipped = None, list[str](), 0
    for row in table:
        if not _is_filler(row, dates):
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


def _is_filler(row: Row, dates: Dates) -> bool:
    """A total, a row of units or a footer. A row that may be a damaged payment is none of these."""
    if dates.is_date(row):
        return False
    if row.holds_only("id"):  # Such as a page's verification code, unless the file was cut off after a payment's.
        return not any(network.day_of(row.text("id")) for network in NETWORKS.values())
    if _IDENTIFIER.fullmatch(row.text("id")):
        return False
    figures = _PAGE_NUMBER.sub("", "".join(row.text(column) for column in ("amount", "paid_in", "withdrawn")))
    return not any(map(str.isdigit, figures)) or any(_SUMMARY.match(value.strip()) for value in row.values)


def is_summary(details: str) -> bool:
    return bool(_SUMMARY.match(details))


def mpesa_code(row: Row, column: str) -> str:
    try:
        return MPESA.read_code(row.text(column))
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


def without_repeats(lines: Iterable[Line], notes: list[str]) -> Iterator[Line]:
    """Overlapping statements may have been pasted into one file. Only an id or a balance shows a row to be a repeat."""
    seen, repeats = set[bytes](), 0
    for line in lines:
        if (digest := line.digest) in seen and (line.number or line.balance_minor is not None):
            repeats += 1
        else:
            seen.add(digest)
            yield line
    if repeats:
        notes.append(f"Rows that only repeat another row were left out: {repeats}.")
