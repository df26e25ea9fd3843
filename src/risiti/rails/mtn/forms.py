"""The bodies of the three requests that move money."""

from typing import Any

from risiti.common.money import Money
from risiti.common.text import in_ascii
from risiti.rails.collecting import Attempt
from risiti.rails.mtn.results import reference_in
from risiti.rails.sending import Transfer

# MTN refuses a longer note, an empty one, and some punctuation, of which it gives no list.
_NOTE_LENGTH = 160


def of_payment(attempt: Attempt) -> dict[str, Any]:
    return _form(attempt.amount, attempt.label(_NOTE_LENGTH)) | {"payer": _party(attempt.phone)}


def of_payout(transfer: Transfer) -> dict[str, Any]:
    note = in_ascii(transfer.reason or "", _NOTE_LENGTH)
    if transfer.original:
        return _form(transfer.amount, note or "Refund") | {"referenceIdToRefund": reference_in(transfer.original.keys)}
    phone = transfer.destination.phone if transfer.destination else None
    return _form(transfer.amount, note or "Payout") | {"payee": _party(phone)}


def _form(amount: Money, note: str) -> dict[str, Any]:
    return {"amount": f"{amount.major:f}", "currency": amount.currency, "payerMessage": note, "payeeNote": note}


def _party(phone: str | None) -> dict[str, str]:
    return {"partyIdType": "MSISDN", "partyId": str(phone).removeprefix("+")}
