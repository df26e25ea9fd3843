"""The simulator's record, as the portal's per-account export."""

import csv
import io
from collections.abc import Sequence
from datetime import datetime

from risiti.testing.sandbox.mpesa.gateway import NAIROBI, shillings
from risiti.testing.sandbox.simulator import Moved

BUSINESS = "SANDBOX TRADERS"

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


def per_account_csv(shortcode: str, money: Sequence[Moved], now: datetime) -> bytes:
    rows, paid_in, withdrawn = [], 0, 0
    for moved in money:
        party = f"{moved.payer[:5]}****{moved.payer[-3:]} - PAYER" if is_phone(moved.payer) else f"{moved.payer} - FIRM"
        signed = moved.amount_minor if moved.direction == "in" else -moved.amount_minor
        lines = [(_details(moved, party), signed, party, moved.reverses, moved.reference)]
        if moved.fee_minor:  # A row of its own, under the same receipt.
            lines.append((charge_name(moved), -moved.fee_minor, "SP", None, ""))
        for details, minor, other, linked, account in lines:
            paid_in, withdrawn = paid_in + max(minor, 0), withdrawn + min(minor, 0)
            sides = (shillings(minor), "") if minor > 0 else ("", shillings(minor))
            start = (moved.number, _time(moved.at), _time(moved.at), details, "Completed")
            end = (shillings(paid_in + withdrawn), "true", reason_type(moved), other, linked, account, "KES")
            rows.append((*start, *sides, *end))
    closing = ("Closing Balance:", shillings(paid_in + withdrawn), "Available Balance:", "")
    totals = ("Total Paid In:", shillings(paid_in), "Total Withdrawn:", shillings(withdrawn))
    titles = [
        ("Account Holder:", BUSINESS),
        ("Short Code:", shortcode),
        ("Account:", "Utility Account"),
        ("Time Period:", "From", _time(min((each.at for each in money), default=now)), "To", _time(now)),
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
