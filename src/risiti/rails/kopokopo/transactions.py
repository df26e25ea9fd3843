"""A till's transaction reads the same in a prompt's result, a webhook and a listing."""

from dataclasses import replace

from risiti.rails import safaricom
from risiti.rails.kopokopo.api import Api
from risiti.rails.notice import Concern, Movement, Notice
from risiti.rails.wire import Field

_DARAJA_NAMES = {
    "reference": "TransID",
    "amount": "TransAmount",
    "sender_phone_number": "MSISDN",
    "sender_first_name": "FirstName",
    "sender_middle_name": "MiddleName",
    "sender_last_name": "LastName",
}


def payment(api: Api, kind: str, body: bytes, resource: Field) -> Notice:
    return Notice(kind, body, _money(resource), doubt=api.doubt(resource["till_number"].text()))


def reversal(api: Api, kind: str, body: bytes, resource: Field) -> Notice:
    """It repeats the payment's code, and is always for the whole sum."""
    paid = _money(resource)
    money = Movement(
        leg="reversal",
        keys=(f"kopokopo-reversal:{api.context.account}:{paid.number}",),
        amount=paid.amount,
        number=paid.number,
        occurred_at=paid.occurred_at,
        reverses=paid.keys,
    )
    return Notice(kind, body, money, doubt=api.doubt(resource["till_number"].text()))


def history(api: Api, kind: str, resource: Field) -> list[Notice]:
    """One that was reversed came in first."""
    paid = payment(api, kind, resource.raw(), resource)
    if resource["status"].text() != "Reversed":
        return [paid]
    return [paid, reversal(api, f"{kind}_reversal", paid.body, resource)]


def card(api: Api, kind: str, body: bytes, resource: Field) -> Notice:
    """Too little is published of card payments to tie a void or a reversal to its payment."""
    status, amount = resource["status"].text(), resource["amount"].money(resource["currency"].id())
    summary = f"Kopo Kopo reports a card payment of {amount} ({resource['reference'].text()}) as {status}. "
    key = f"kopokopo-card:{api.context.account}:{resource['id'].id()}:{status}"
    return Notice(kind, body, Concern(key, summary + "Card payments are not booked: enter it by hand.", amount))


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
