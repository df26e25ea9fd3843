"""A bank account's record, as a CSV export."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from risiti.testing.sandbox.amounts import major
from risiti.testing.sandbox.mpesa.gateway import NAIROBI

COLUMNS = {
    "date": "Date",
    "id": "Reference",
    "details": "Narration",
    "paid_in": "Credit",
    "withdrawn": "Debit",
    "balance": "Balance",
}
"""For the mapping with which Risiti reads the file."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Posting:
    account: str
    id: str
    signed_minor: int
    currency: str
    narration: str
    at: datetime
    is_own_money: bool = False


def export(postings: Iterable[Posting]) -> bytes:
    file, balance_minor = io.StringIO(), 0
    rows = csv.writer(file)
    rows.writerow([*COLUMNS.values(), "Currency"])
    for each in postings:
        balance_minor += each.signed_minor
        amount = major(abs(each.signed_minor), each.currency)
        sides = (amount, "") if each.signed_minor > 0 else ("", amount)
        day = f"{each.at.astimezone(NAIROBI):%Y-%m-%d}"
        rows.writerow([day, each.id, each.narration, *sides, major(balance_minor, each.currency), each.currency])
    return file.getvalue().encode()
