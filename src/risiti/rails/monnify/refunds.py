"""Refunds, full or partial, whether we asked for them or someone did in the dashboard."""

from urllib.parse import quote

from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.calls import Response
from risiti.rails.keys import id_from
from risiti.rails.monnify.api import NAIRA, Api, payment_key, time_of
from risiti.rails.monnify.results import NOT_SENT
from risiti.rails.notice import Failure, Movement, Notice, Pending
from risiti.rails.sending import Original, Transfer
from risiti.rails.wire import Field

REFUNDS = "/api/v1/refunds"
_SMALLEST = Money(10_000, NAIRA)


def vet(amount: Money, original: Original) -> None:
    if original.number is None or id_from("monnify", original.keys) != original.number:
        raise Invalid("receipt", "is not a payment that Monnify reported.")
    if amount.minor < _SMALLEST.minor:
        raise Invalid("amount_minor", f"Monnify refunds no less than {_SMALLEST}.")


async def request(api: Api, transfer: Transfer, original: Original) -> Response:
    form = {
        "transactionReference": original.number,
        "refundReference": transfer.provider_reference,
        "refundAmount": transfer.amount,
        "refundReason": (transfer.reason or "Refund")[:64],
        "customerNote": "Refund",
    }
    return await api.post(f"{REFUNDS}/initiate-refund", form)


async def ask(api: Api, reference: str) -> Response:
    return await api.get(f"{REFUNDS}/{quote(reference, safe='')}")


def history(api: Api, kind: str, refund: Field) -> list[Notice]:
    return [read(api, kind, refund.raw(), refund)]


def read(api: Api, kind: str, body: bytes, refund: Field) -> Notice:
    reference, status, comment = refund["refundReference"].id(), refund["refundStatus"].id(), refund["comment"].text()
    if status == "FAILED":
        return Notice(kind, body, Failure("decline", status, NOT_SENT, comment), reference)
    # Monnify has been seen to say COMPLETED of a refund that its own comment calls unfinished.
    if status != "COMPLETED" or ("in progress" in (comment or "").lower() and not refund["completedOn"]):
        return Notice(kind, body, Pending(), reference)
    payment = refund["transactionReference"].id()
    money = Movement(
        leg="reversal",
        keys=(f"monnify-refund:{payment}/{reference}",),  # The refund's own reference is the merchant's choice.
        amount=refund["refundAmount"].money(NAIRA),
        number=reference,
        occurred_at=time_of(refund["completedOn"] or refund["createdOn"]),
        reverses=(payment_key(payment),),
    )
    return Notice(kind, body, money, reference)
