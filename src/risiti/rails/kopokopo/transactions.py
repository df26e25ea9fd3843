"""A till's transaction reads the same in a prompt's result, a webhook and a listing."""

import re
from dataclasses import replace
from typing import cast

from risiti.rails import safaricom
from risiti.rails.kopokopo.api import Api
from risiti.rails.notice import Movement, Notice
from risiti.rails.wire import Field

UNDONE = ("Reversed", "Voided")

_REFERENCE = re.compile(r"(?!0+$)[\w-]{4,}")  # Not a placeholder, such as 0 or N/A.
_DARAJA_NAMES = {
    "reference": "TransID",
    "amount": "TransAmount",
    "sender_phone_number": "MSISDN",
    "sender_first_name": "FirstName",
    "sender_middle_name": "MiddleName",
    "sender_last_name": "LastName",
}


def payment(api: Api, kind: str, body: bytes, resource: Field) -> Notice:
    money = _by_card(resource) if "card" in kind or resource["customer_cc_number"] else _money(resource)
    return Notice(kind, body, money, doubt=api.doubt(resource["till_number"].text()))


def reversal(api: Api, kind: str, body: bytes, resource: Field) -> Notice:
    """It repeats the payment's reference, and is for the whole sum. A card payment's void is one too."""
    notice = payment(api, kind, body, resource)
    paid = cast(Movement, notice.says)
    own = f"kopokopo-reversal:{api.context.account}:{paid.number}" if paid.network else f"{paid.keys[0]}:reversal"
    money = Movement(
        leg="reversal",
        keys=(own,),
        amount=paid.amount,
        number=paid.number,
        occurred_at=paid.occurred_at,
        reverses=paid.keys,
    )
    return replace(notice, says=money)


def history(api: Api, kind: str, resource: Field) -> list[Notice]:
    """One that was reversed came in first."""
    paid = payment(api, kind, resource.raw(), resource)
    if resource["status"].text() not in UNDONE:
        return [paid]
    return [paid, reversal(api, f"{kind}_reversal", paid.body, resource)]


def _by_card(resource: Field) -> Movement:
    """Its reference is no M-Pesa code, and is unique only at its till."""
    reference = resource["reference"].text() or ""
    number = reference if _REFERENCE.fullmatch(reference) else resource["id"].id()
    till = (resource["till_number"].text() or "").upper().removeprefix("K")
    last_digits = (resource["customer_cc_number"].text() or "")[-4:]
    return Movement(
        keys=(f"kopokopo-card:{till}:{number}",),
        amount=resource["amount"].money(resource["currency"].id()),
        number=number,
        occurred_at=resource["origination_time"].time(safaricom.NAIROBI),
        payer_name=f"Card ending {last_digits}" if last_digits else None,
    )


def daraja_style(api: Api, body: bytes, fields: Field) -> Notice:
    """A subscription can ask for bodies that imitate a C2B confirmation."""
    resource = {ours: fields[theirs].value for ours, theirs in _DARAJA_NAMES.items()}
    money = replace(
        _money(Field(resource | {"currency": "KES"})),
        occurred_at=fields["TransTime"].time(safaricom.NAIROBI, "%Y%m%d%H%M%S"),
    )
    return Notice("daraja_style", body, money, doubt=api.doubt(fields["BusinessShortCode"].text()))


def _money(resource: Field) -> Movement:
    code, phone = safaricom.receipt_code(resource["reference"].id()), resource["sender_phone_number"].text()
    names = (resource[f"sender_{part}_name"].text() for part in ("first", "middle", "last"))
    till = resource["sending_till"].text()
    return Movement(
        keys=(safaricom.key(code),),
        amount=resource["amount"].money(resource["currency"].id()),
        number=code,
        network=safaricom.NETWORK,
        occurred_at=resource["origination_time"].time(safaricom.NAIROBI),
        payer_name=" ".join(filter(None, names)) or (till and f"Till {till}"),
        payer_phone=safaricom.payer_phone(phone),
        payer_key=safaricom.payer_key(phone)
        or safaricom.payer_key(resource["hashed_sender_phone"].text())
        or (till and f"till:{till}"),
    )
