"""The simulator's record, as the portal's per-account export."""

import csv
import hashlib
import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.mpesa.gateway import NAIROBI, shillings
from risiti.testing.sandbox.settlements import Settled, ToppedUp

BUSINESS = "SANDBOX TRADERS"

_TO_SETTLEMENT = "Utility Account to Organization Settlement Account"
_TO_WORKING = "Organization Settlement Account to Organization MMF Account"
_TO_BANK = "Agency Withdrawal of funds to Bank"
_FROM_BANK = "Organization Deposit of Funds"
_HEADER = (
    "Receipt No.,Completion Time,Initiation Time,Details,Transaction Status,Paid In,Withdrawn,Balance,"
    "Balance Confirmed,Reason Type,Other Party Info,Linked Transaction ID,A/C No.,Currency"
)


def is_phone(party: str) -> bool:
    return len(party) == 12


def reason_type(moved: Moved) -> str:
    if moved.reverses:
        return "Pay Utility Reversal" if moved.direction == "out" else "Business Payment Reversal"
    if moved.direction == "in":
        return "Pay Bill" if moved.reference else "Pay Merchant"
    if is_phone(moved.payer):
        return "Business Payment to Customer via API"
    return "Business Pay Bill via API" if moved.reference else "Business Buy Goods via API"


def charge_name(moved: Moved) -> str:
    if moved.direction == "in":
        return "Pay Bill Charge"
    return "B2C Payment Charge" if is_phone(moved.payer) else "Business Pay Bill Charge"


class Row(NamedTuple):
    number: str
    at: datetime
    details: str
    signed_minor: int
    reason: str
    party: str = ""
    linked: str | None = None
    reference: str = ""


def utility_rows(money: Iterable[Moved], sweeps: Iterable[Settled]) -> Iterator[Row]:
    for moved in money:
        party = f"{moved.payer[:5]}****{moved.payer[-3:]} - PAYER" if is_phone(moved.payer) else f"{moved.payer} - FIRM"
        signed, reason = moved.amount_minor if moved.direction == "in" else -moved.amount_minor, reason_type(moved)
        yield Row(
            moved.number, moved.at, _details(moved, party), signed, reason, party, moved.reverses, moved.reference
        )
        if moved.fee_minor:  # A row of its own, under the same receipt.
            yield Row(moved.number, moved.at, charge_name(moved), -moved.fee_minor, reason, "SP")
    for sweep in sweeps:
        swept_minor = sweep.amount_minor + sweep.transfer_fee_minor
        yield Row(_step(sweep, 1), sweep.at, _TO_SETTLEMENT, -swept_minor, "Settlement")


def working_rows(sweeps: Iterable[Settled], top_ups: Iterable[ToppedUp]) -> Iterator[Row]:
    for sweep in sweeps:
        yield Row(_step(sweep, 2), sweep.at, _TO_WORKING, sweep.amount_minor + sweep.transfer_fee_minor, "Settlement")
        yield Row(sweep.id, sweep.at, _TO_BANK, -sweep.amount_minor, _TO_BANK)
        if sweep.transfer_fee_minor:
            yield Row(sweep.id, sweep.at, "Withdrawal Charge", -sweep.transfer_fee_minor, _TO_BANK, "SP")
    for top_up in top_ups:
        yield Row(top_up.id, top_up.at, _FROM_BANK, top_up.amount_minor, _FROM_BANK)


def _step(sweep: Settled, number: int) -> str:
    """Each move on the way to the bank has a receipt of its own."""
    return sweep.id[:3] + hashlib.sha256(f"{sweep.id} {number}".encode()).hexdigest()[:7].upper()


def per_account_csv(shortcode: str, account: str, lines: Iterable[Row], now: datetime) -> bytes:
    rows, paid_in, withdrawn = [], 0, 0
    for line in (lines := sorted(lines, key=lambda each: each.at)):
        minor = line.signed_minor
        paid_in, withdrawn = paid_in + max(minor, 0), withdrawn + min(minor, 0)
        sides = (shillings(minor), "") if minor > 0 else ("", shillings(minor))
        start = (line.number, _time(line.at), _time(line.at), line.details, "Completed")
        end = (shillings(paid_in + withdrawn), "true", line.reason, line.party, line.linked, line.reference, "KES")
        rows.append((*start, *sides, *end))
    closing = ("Closing Balance:", shillings(paid_in + withdrawn), "Available Balance:", "")
    totals = ("Total Paid In:", shillings(paid_in), "Total Withdrawn:", shillings(withdrawn))
    titles = [
        ("Account Holder:", BUSINESS),
        ("Short Code:", shortcode),
        ("Account:", f"{account} Account"),
        ("Time Period:", "From", _time(min((each.at for each in lines), default=now)), "To", _time(now)),
        ("Operator:", "clerk", "Organization:", BUSINESS, "Date of Report:", _time(now)),
        ("Opening Balance:", "0.00", *closing, *totals),
    ]
    file = io.StringIO()
    csv.writer(file).writerows([*titles, _HEADER.split(","), *reversed(rows)])
    return file.getvalue().encode()


def _details(moved: Moved, party: str) -> str:
    if moved.reverses:
        return f"{reason_type(moved)} by {BUSINESS}\\sandboxapi"
    kind = reason_type(moved).removesuffix(" via API").removesuffix(" to Customer")
    account = f" Acc. {moved.reference}" if moved.reference else ""
    return f"{kind} {'from' if moved.direction == 'in' else 'to'} {party}{account}"


def _time(moment: datetime) -> str:
    return moment.astimezone(NAIROBI).strftime("%d-%m-%Y %H:%M:%S")
