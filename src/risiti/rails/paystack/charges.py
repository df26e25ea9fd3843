"""A Paystack transaction reads the same in a webhook, a verify call and a listing."""

import json
from datetime import UTC, datetime
from urllib.parse import quote

from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.calls import Duplicate, Response, final_if, reading
from risiti.rails.collecting import Attempt, PayChannel, Started
from risiti.rails.notice import Failure, Movement, Notice, Pending
from risiti.rails.paystack.api import Api, data_of, fee_minor_of, from_wire, is_not_found, to_wire
from risiti.rails.wire import Field

CHANNELS: tuple[PayChannel, ...] = ("card", "bank", "bank_transfer", "ussd", "qr", "mobile_money", "apple_pay")
"""Paystack has the same names for them."""

SMALLEST_MINOR = {"NGN": 5000, "GHS": 10, "KES": 300, "ZAR": 100, "USD": 200, "XOF": 1}
"""The least that Paystack collects in each of its currencies."""

# The last two were paid first. What went back out is reported apart.
_COLLECTED = {"success", "reversed", "reversal-pending"}
_IN_FLIGHT = {"pending", "processing", "queued"}
# Paystack gives a decline as free text only.
_DECLINES = {
    "insufficient": "There is not enough money in that account.",
    "pin": "The PIN was wrong.",
    "expired": "That card has expired.",
    "limit": "This is over the limit that your bank allows.",
}
_DECLINED = "The payment was declined. Please try again, or pay another way."


def read(api: Api, kind: str, body: bytes, charge: Field) -> Notice:
    reference, status = charge["reference"].id(), charge["status"].id()
    if status not in _COLLECTED:
        # No status is final: the hosted page stays open, and "abandoned" only means not paid yet.
        pending = Pending(_decline(charge) if status == "failed" else None, in_flight=status in _IN_FLIGHT)
        return Notice(kind, body, pending, reference)
    currency = charge["currency"].id()
    amount = from_wire(charge["amount"], currency)
    fee_minor = fee_minor_of(charge["fees"], currency)
    asked = from_wire(charge["requested_amount"], currency) if charge["requested_amount"] else amount
    added_minor = amount.minor - asked.minor if 0 < asked.minor < amount.minor else 0
    customer, source = charge["customer"], charge["authorization"]
    deposited_to = None
    if charge["channel"].text() == "dedicated_nuban":
        deposited_to = (source["receiver_bank_account_number"] or charge["metadata"]["receiver_account_number"]).text()
    names = filter(None, (customer["first_name"].text(), customer["last_name"].text()))
    money = Movement(
        keys=keys_of(api, reference, charge["id"]),
        amount=amount,
        number=reference,
        occurred_at=paid_at(charge),
        fee_minor=fee_minor,
        surcharge_minor=min(added_minor, fee_minor) if fee_minor else added_minor,
        account_reference=deposited_to,
        account_holder=deposited_to and customer["customer_code"].text(),
        payer_name=source["sender_name"].text() or " ".join(names) or None,
        payer_phone=customer["phone"].text(),
        payer_key=deposited_to and f"account:{deposited_to}",
    )
    return Notice(kind, body, money, reference, api.doubt(charge))


def keys_of(api: Api, reference: str | None, id: Field) -> tuple[str, ...]:
    """A refund's event names the charge by its reference alone, and its row in a list may give only the id."""
    return tuple(filter(None, (id.text() and f"paystack-id:{id.text()}", reference and api.reference_key(reference))))


def paid_at(charge: Field) -> datetime | None:
    return (charge["paid_at"] or charge["paidAt"]).time(UTC)


def _decline(charge: Field) -> Failure:
    said = charge["gateway_response"].text()
    message = next((text for word, text in _DECLINES.items() if word in (said or "").lower()), _DECLINED)
    return Failure("decline", said or "failed", message, said)


def vet(amount: Money) -> None:
    """Paystack's own refusal would look like a fault in the connection, and count against its breaker."""
    if amount.currency not in SMALLEST_MINOR:
        raise Invalid("currency", f"Paystack takes {', '.join(SMALLEST_MINOR)}.")
    if amount.minor < (smallest := Money(SMALLEST_MINOR[amount.currency], amount.currency)).minor:
        raise Invalid("amount_minor", f"Paystack takes no less than {smallest}.")


async def initialize(api: Api, attempt: Attempt) -> Started:
    request: dict[str, object] = {
        "email": attempt.email,
        "amount": to_wire(attempt.amount),
        "currency": attempt.amount.currency,
        "reference": attempt.provider_reference,
        "callback_url": attempt.return_url,
    }
    if attempt.channels:
        request["channels"] = attempt.channels
    if fields := _custom_fields(attempt):
        request["metadata"] = json.dumps({"custom_fields": fields})
    response = await api.send("POST", "/transaction/initialize", json=request)
    if "duplicate" in (said := f"{response.json['code'].text()} {response.json['message'].text()}").lower():
        raise Duplicate(said)
    with final_if(response.json["status"].value is False):
        checkout = data_of(response)
    with reading():
        return Started(checkout_url=checkout["authorization_url"].long_text())


def _custom_fields(attempt: Attempt) -> list[dict[str, str]]:
    """The only part of `metadata` that the dashboard shows."""
    words = {"Order": attempt.order_reference, "Description": attempt.description, "Payer": attempt.payer_name}
    return [
        {"display_name": name, "variable_name": name.lower(), "value": value} for name, value in words.items() if value
    ]


async def fetch(api: Api, reference: str) -> Response:
    return await api.send("GET", f"/transaction/verify/{quote(reference, safe='')}")


async def verify(api: Api, reference: str) -> Notice:
    response = await fetch(api, reference)
    if is_not_found(response):
        return Notice("verify", response.body, Pending(), reference)
    with reading():
        return read(api, "verify", response.body, data_of(response))
