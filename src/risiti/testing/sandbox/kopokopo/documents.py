"""How Kopo Kopo writes a transaction, a settlement, a prompt's result and an error."""

import hashlib
import json
import uuid
from datetime import datetime
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.mpesa.gateway import NAIROBI, stamp
from risiti.testing.sandbox.settlements import Settled
from risiti.testing.sandbox.simulator import Charge

_ERRORS = {400: web.HTTPBadRequest, 401: web.HTTPUnauthorized, 404: web.HTTPNotFound, 429: web.HTTPTooManyRequests}
# Only M-Pesa's words are passed on, never its code.
_DECLINES = {
    "1": "The balance is insufficient for the transaction",
    "3": "Declined due to limit rule: greater than the maximum transaction amount.",
    "1032": "Request cancelled by user",
    "1037": "DS timeout user cannot be reached",
    "2001": "The initiator information is invalid.",
}


def error(status: int, message: str) -> web.HTTPException:
    body = {"error_code": status, "error_message": message}
    return _ERRORS[status](text=json.dumps(body), content_type="application/json")


def time(moment: datetime) -> str:
    return moment.astimezone(NAIROBI).isoformat(timespec="seconds")


def is_by_card(moved: Moved) -> bool:
    return moved.payer.startswith("*")


def transaction(moved: Moved) -> dict[str, Any]:
    """As a webhook's event, or a listing's row."""
    return {"type": "Card Transaction" if is_by_card(moved) else "Buygoods Transaction", "resource": resource(moved)}


def resource(moved: Moved) -> dict[str, Any]:
    """A reversal repeats the code of its payment."""
    common = {
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, moved.direction + moved.number)),
        "amount": str(moved.amount_minor / 100),
        "status": "Reversed" if moved.reverses else "Received",
        "currency": moved.currency,
        "reference": moved.reverses or moved.number,
        "till_number": moved.account,
        "origination_time": time(moved.at),
    }
    if is_by_card(moved):
        return common | {"customer_cc_number": moved.payer, "settled": False}
    return common | {
        "system": "Lipa Na M-PESA",
        "sender_phone_number": moved.payer,
        "sender_first_name": "Payer",
        "sender_middle_name": None,
        "sender_last_name": "",
    }


def received(moved: Moved) -> dict[str, Any]:
    """Only the webhook of a payment by M-Pesa has a hash of the phone. What Kopo Kopo hashes is not known."""
    event = transaction(moved)
    event["resource"]["hashed_sender_phone"] = hashlib.sha256(moved.payer.removeprefix("+").encode()).hexdigest()
    return event


def daraja_style(moved: Moved) -> dict[str, Any]:
    return {
        "TransactionType": "Buy Goods",
        "TransID": moved.number,
        "TransTime": stamp(moved.at),
        "TransAmount": str(moved.amount_minor / 100),
        "BusinessShortCode": moved.account,
        "BillRefNumber": "",
        "MSISDN": moved.payer.removeprefix("+"),
        "FirstName": "Payer",
    }


def transfer(settlement: Settled) -> dict[str, Any]:
    """It shows neither the payments nor their fees."""
    sent = {"amount": str(settlement.amount_minor / 100), "status": "Transferred"}
    sent["origination_time"] = time(settlement.at)
    details = {
        "id": settlement.id,
        "currency": settlement.currency,
        "destination": {"type": "Bank Account", "resource": {"account_number": settlement.bank_account}},
        "disbursements": [{**sent, "transaction_reference": None}],
    }
    return {"type": "Settlement Transfer", "resource": {**sent, **details}}


def result(charge: Charge, moved: Moved | None) -> dict[str, Any]:
    code = charge.decline_code or "1032"
    attributes = {
        "initiation_time": time(charge.created_at),
        "status": {"waiting": "Pending", "paid": "Success", "declined": "Failed"}[charge.status],
        "event": {
            "type": "Incoming Payment Request",
            "resource": moved and resource(moved),
            "errors": _DECLINES.get(code, code) if charge.status == "declined" else None,
        },
        "metadata": charge.request.get("metadata"),
        "_links": charge.request["_links"],
    }
    return {"data": {"id": charge.id, "type": "incoming_payment", "attributes": attributes}}
