"""The bodies that Daraja posts to a `ResultURL`."""

import hashlib
from typing import Any

from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.mpesa.gateway import NAIROBI, shillings, stamp
from risiti.testing.sandbox.mpesa.network import RESULTS
from risiti.testing.sandbox.mpesa.statement import BUSINESS, charge_name, is_phone, reason_type
from risiti.testing.sandbox.simulator import Payout

_DESCRIPTIONS = {
    **RESULTS,
    "2": "Declined due to limit rule: less than the minimum transaction amount.",
    "2032": "The transaction receipt number does not exist.",
    "8006": "The security credential is locked.",
    "R000001": "The transaction has already been reversed.",
    "R000002": "The OriginalTransactionID is invalid.",
}


def conversation_id(originator_id: str) -> str:
    return "AG_" + hashlib.sha256(originator_id.encode()).hexdigest()[:28]


def envelope(originator_id: str, code: str, number: str, values: dict[str, Any] | None) -> dict[str, Any]:
    result: dict[str, Any] = {
        "ResultType": 0,
        "ResultCode": int(code) if code.isdecimal() else code,
        "ResultDesc": _DESCRIPTIONS.get(code, "The transaction failed."),
        "OriginatorConversationID": originator_id,
        "ConversationID": conversation_id(originator_id),
        "TransactionID": number,
    }
    if values:
        entries = [{"Key": key} if value is None else {"Key": key, "Value": value} for key, value in values.items()]
        result["ResultParameters"] = {"ResultParameter": entries}
    return {"Result": result}


def of_payout(moved: Moved) -> dict[str, Any]:
    amount, (us, them) = moved.amount_minor // 100, _parties(moved)
    if is_phone(moved.payer) and not moved.reverses:  # B2C has its own words, and keeps quiet about the fee.
        return {
            "TransactionAmount": amount,
            "TransactionReceipt": moved.number,
            "ReceiverPartyPublicName": them,
            "TransactionCompletedDateTime": moved.at.astimezone(NAIROBI).strftime("%d.%m.%Y %H:%M:%S"),
            "B2CRecipientIsRegisteredCustomer": "Y",
        }
    values = {"Amount": amount, "TransCompletedTime": int(stamp(moved.at))}
    if moved.reverses:
        parties = {"DebitPartyPublicName": us, "CreditPartyPublicName": them}
        return {**values, **parties, "OriginalTransactionID": moved.reverses, "Charge": 0}
    return {**values, "Currency": "KES", "ReceiverPartyPublicName": them, "DebitPartyCharges": _charges(moved)}


def of_status(moved: Moved, originator_id: str) -> dict[str, Any]:
    paid_in, (us, them) = moved.direction == "in", _parties(moved)
    return {
        "DebitPartyName": them if paid_in else us,
        "CreditPartyName": us if paid_in else them,
        "OriginatorConversationID": originator_id,
        "DebitAccountType": "MMF Account For Customer" if paid_in else "Utility Account",
        "CreditPartyCharges" if paid_in else "DebitPartyCharges": _charges(moved),
        "ReasonType": reason_type(moved),
        "TransactionStatus": "Completed",
        "FinalisedTime": int(stamp(moved.at)),
        "Amount": shillings(moved.amount_minor),
        "ReceiptNo": moved.number,
    }


def of_unpaid(payout: Payout) -> dict[str, Any]:
    return {
        "OriginatorConversationID": payout.id,
        "InitiatedTime": int(stamp(payout.created_at)),
        "TransactionStatus": "Declined" if payout.status == "failed" else "Initiated",
        "Amount": shillings(payout.amount_minor),
    }


def _parties(moved: Moved) -> tuple[str, str]:
    return f"{moved.account} - {BUSINESS}", f"{moved.payer} - {'PAYER' if is_phone(moved.payer) else 'FIRM'}"


def _charges(moved: Moved) -> str | None:
    return f"{charge_name(moved)}|KES|{shillings(moved.fee_minor)}" if moved.fee_minor else None
