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
    code: str | None
    """M-Pesa's. None for a transfer from another bank, of which `reference` is the narration."""
    amount: str
    currency: str = "KES"
    reference: str
    phone: str
    at: datetime

    @property
    def name(self) -> str:
        return _NAME if self.code else self.reference


@dataclass(frozen=True, slots=True)
class Told:
    number: str
    """The M-Pesa code if the notice shows it, else the bank's id."""
    id: str
    narration: str
    """As the statement has it."""
    body: bytes
    headers: Mapping[str, str]


def _plain(credit: Credit) -> str:
    return f"{credit.code}~#{credit.reference}~{credit.phone}~{_NAME}" if credit.code else credit.reference


def _kcb(credit: Credit) -> Told:
    id = f"FT{credit.at:%y%j}{credit.serial}"
    body = json.dumps(_kcb_till(credit, id) if credit.till else _kcb_account(credit, id)).encode()
    return Told((credit.till and credit.code) or id, id, _plain(credit), body, signing.kcb_signature(body))


def _kcb_account(credit: Credit, id: str) -> dict[str, Any]:
    return {
        "transactionReference": id,
        "requestId": str(uuid4()),
        "timestamp": f"{credit.at:%Y%m%d%H%M}",
        "transactionAmount": credit.amount,
        "currency": credit.currency,
        "customerReference": credit.reference,
        "customerName": credit.name,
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
    by_mpesa = f"MPS {credit.phone} {credit.code} {credit.account[-6:]}#{credit.reference} {_NAME}"
    narration = by_mpesa if credit.code else credit.reference
    body = {
        "callbackType": "IPN",
        "customer": {"name": credit.name, "mobileNumber": "", "reference": None},
        "transaction": {
            "date": f"{credit.at:%Y-%m-%d} 00:00:00.0",
            "reference": id,
            "paymentMode": "TPG" if credit.code else "EFT",
            "amount": credit.amount,
            "billNumber": credit.name,
            "additionalInfo": narration,
            "status": "SUCCESS",
        },
        "bank": {"reference": id, "transactionType": "C", "account": credit.account},
    }
    return Told(
        credit.code or id.strip(), id.strip(), narration, json.dumps(body).encode(), signing.basic(credit.credentials)
    )


def _coop(credit: Credit) -> Told:
    id = f"CB{credit.serial}"
    by_mpesa = f"{credit.code}~{credit.account[-5:]}#{credit.reference}~{credit.phone}~MPESAC2B_400222~{_NAME}"
    narration = by_mpesa if credit.code else credit.reference
    body = {
        "AcctNo": credit.account,
        "Amount": credit.amount,
        "Currency": credit.currency,
        "EventType": "CREDIT",
        "Narration": narration,
        "TransactionDate": f"{credit.at:%Y-%m-%d}+03:00",
        "TransactionId": id,
    }
    token = credit.credentials.get("token")
    headers = {"Authorization": f"Bearer {token}"} if token else signing.basic(credit.credentials)
    return Told(credit.code or id, id, narration, json.dumps(body).encode(), headers)


def _ncba(credit: Credit) -> Told:
    id = f"FTC{credit.at:%y%m%d}{credit.serial}"
    return (
        _ncba_paybill(credit, id, credit.till, credit.code)
        if credit.till and credit.code
        else _ncba_account(credit, id)
    )


def _ncba_paybill(credit: Credit, id: str, till: str, code: str) -> Told:
    agreed = credit.credentials
    hashed = {
        "TransType": "Pay Bill",
        "TransID": code,
        "TransTime": f"{credit.at:%Y%m%d%H%M%S}",
        "TransAmount": credit.amount,
        "BusinessShortCode": "880100",
        "BillRefNumber": till,
        "Mobile": credit.phone,
        "name": _NAME,
    }
    digest = signing.ncba_hash(agreed["secret_key"], [*hashed.values(), "1"])
    login = {"Username": agreed["username"], "Password": agreed["password"], "Hash": digest}
    body = json.dumps({**hashed, "FTRef": id, "Narrative": credit.reference, **login}).encode()
    return Told(code, id, _plain(credit), body, {})


def _ncba_account(credit: Credit, id: str) -> Told:
    hashed = {
        "TransType": "220",
        "TransID": id,
        "TransTime": f"{credit.at:%y%m%d%H%M}",
        "TransAmount": credit.amount,
        "AccountNr": credit.account,
        "Narrative": credit.reference,
        "PhoneNr": credit.phone,
        "CustomerName": credit.name,
        "Status": "SUCCESS",
    }
    return Told(id, id, _plain(credit), ncba_envelope(credit.credentials, hashed), {"Content-Type": "text/xml"})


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
