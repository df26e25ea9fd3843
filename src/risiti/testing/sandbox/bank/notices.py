"""A credit, as each bank's feed tells it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import uuid4
from xml.sax.saxutils import escape

from risiti.testing.sandbox.bank import signing

_NAME = "A PAYER"


@dataclass(frozen=True, slots=True, kw_only=True)
class Credit:
    credentials: Mapping[str, Any]
    account: str
    till: str | None
    serial: str
    """Nine digits, from which each bank makes its own id."""
    code: str
    amount: str
    reference: str
    phone: str
    at: datetime


@dataclass(frozen=True, slots=True)
class Told:
    number: str
    """The M-Pesa code if the notice shows it, else the bank's id."""
    body: bytes
    headers: Mapping[str, str]


def _kcb(credit: Credit) -> Told:
    id = f"FT{credit.at:%y%j}{credit.serial}"
    body = json.dumps(_kcb_till(credit, id) if credit.till else _kcb_account(credit, id)).encode()
    return Told(credit.code if credit.till else id, body, signing.kcb_signature(body))


def _kcb_account(credit: Credit, id: str) -> dict[str, Any]:
    return {
        "transactionReference": id,
        "requestId": str(uuid4()),
        "timestamp": f"{credit.at:%Y%m%d%H%M}",
        "transactionAmount": credit.amount,
        "currency": "KES",
        "customerReference": credit.reference,
        "customerName": _NAME,
        "customerMobileNumber": credit.phone,
        "creditAccountIdentifier": credit.account,
    }


def _kcb_till(credit: Credit, id: str) -> dict[str, Any]:
    data = {
        "businessKey": credit.reference,
        "debitMSISDN": credit.phone,
        "transactionAmt": credit.amount,
        "transactionDate": f"{credit.at:%a %b %d %H:%M:%S EAT %Y}",
        "transactionID": id,
        "firstName": _NAME,
        "currency": "KES",
        "transactionType": "MPESA",
    }
    return {
        "header": {"messageID": credit.serial, "originatorConversationID": credit.code},
        "requestPayload": {"primaryData": {"businessKey": credit.till}, "additionalData": {"notificationData": data}},
    }


def _equity(credit: Credit) -> Told:
    id = f" S{credit.serial}"  # The space is Equity's.
    body = {
        "callbackType": "IPN",
        "customer": {"name": _NAME, "mobileNumber": "", "reference": None},
        "transaction": {
            "date": f"{credit.at:%Y-%m-%d} 00:00:00.0",
            "reference": id,
            "paymentMode": "TPG",
            "amount": credit.amount,
            "billNumber": _NAME,
            "additionalInfo": f"MPS {credit.phone} {credit.code} {credit.account[-6:]}#{credit.reference} {_NAME}",
            "status": "SUCCESS",
        },
        "bank": {"reference": id, "transactionType": "C", "account": credit.account},
    }
    return Told(credit.code, json.dumps(body).encode(), signing.basic(credit.credentials))


def _coop(credit: Credit) -> Told:
    body = {
        "AcctNo": credit.account,
        "Amount": credit.amount,
        "Currency": "KES",
        "EventType": "CREDIT",
        "Narration": f"{credit.code}~{credit.account[-5:]}#{credit.reference}~{credit.phone}~MPESAC2B_400222~{_NAME}",
        "TransactionDate": f"{credit.at:%Y-%m-%d}+03:00",
        "TransactionId": f"CB{credit.serial}",
    }
    token = credit.credentials.get("token")
    headers = {"Authorization": f"Bearer {token}"} if token else signing.basic(credit.credentials)
    return Told(credit.code, json.dumps(body).encode(), headers)


def _ncba(credit: Credit) -> Told:
    id = f"FTC{credit.at:%y%m%d}{credit.serial}"
    return _ncba_paybill(credit, id, credit.till) if credit.till else _ncba_account(credit, id)


def _ncba_paybill(credit: Credit, id: str, till: str) -> Told:
    agreed = credit.credentials
    hashed = {
        "TransType": "Pay Bill",
        "TransID": credit.code,
        "TransTime": f"{credit.at:%Y%m%d%H%M%S}",
        "TransAmount": credit.amount,
        "BusinessShortCode": "880100",
        "BillRefNumber": till,
        "Mobile": credit.phone,
        "name": _NAME,
    }
    digest = signing.ncba_hash(agreed["secret_key"], [*hashed.values(), "1"])
    login = {"Username": agreed["username"], "Password": agreed["password"], "Hash": digest}
    return Told(credit.code, json.dumps({**hashed, "FTRef": id, "Narrative": credit.reference, **login}).encode(), {})


def _ncba_account(credit: Credit, id: str) -> Told:
    hashed = {
        "TransType": "220",
        "TransID": id,
        "TransTime": f"{credit.at:%y%m%d%H%M}",
        "TransAmount": credit.amount,
        "AccountNr": credit.account,
        "Narrative": credit.reference,
        "PhoneNr": credit.phone,
        "CustomerName": _NAME,
        "Status": "SUCCESS",
    }
    return Told(id, ncba_envelope(credit.credentials, hashed), {"Content-Type": "text/xml"})


def ncba_envelope(agreed: Mapping[str, Any], hashed: Mapping[str, str]) -> bytes:
    digest = signing.ncba_hash(agreed["secret_key"], hashed.values())
    fields = {"User": agreed["username"], "Password": agreed["password"], "HashVal": digest, **hashed}
    elements = "".join(f"<{name}>{escape(value)}</{name}>" for name, value in fields.items())
    return (
        '<soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/"><soapenv:Body>'
        f"<NCBAPaymentNotificationRequest>{elements}</NCBAPaymentNotificationRequest>"
        "</soapenv:Body></soapenv:Envelope>"
    ).encode()


BANKS: dict[str, Callable[[Credit], Told]] = {"kcb": _kcb, "equity": _equity, "coop": _coop, "ncba": _ncba}
