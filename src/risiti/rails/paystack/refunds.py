"""Refunds and disputes. A refund takes no reference and a repeat is paid again, so ours rides in `merchant_note`."""

from dataclasses import replace
from datetime import UTC
from urllib.parse import quote

from risiti.errors import Invalid
from risiti.rails.calls import reading
from risiti.rails.notice import Concern, Failure, Hint, Movement, Notice, Pending
from risiti.rails.paystack import charges
from risiti.rails.paystack.api import Api, data_of, from_wire, is_not_found, to_wire
from risiti.rails.sending import NeverReceived, Original, Sent, Transfer
from risiti.rails.wire import Field

_LOST = ("merchant-accepted", "auto-accepted")


def read(api: Api, kind: str, body: bytes, refund: Field) -> Notice:
    status = refund["status"].id()
    if not refund["id"]:
        # An older event has nothing to tell one refund from its equal, so the charge's refunds are asked for.
        ended = status in ("processed", "failed", "needs-attention")
        return Notice(kind, body, Hint(refund["transaction_reference"].id()) if ended else None)
    id = refund["id"].id()
    key, amount = api.key(id, "refund"), from_wire(refund["amount"], refund["currency"].id())
    says: Movement | Failure | Concern | Pending = Pending()
    if status == "processed":
        # A lost dispute can be paid as a refund. Its key makes the two one.
        dispute = (refund["dispute"]["id"] or refund["dispute"]).text()
        says = Movement(
            leg="reversal",
            keys=(key, *([api.key(dispute, "dispute")] if dispute else [])),
            amount=amount,
            number=id,
            occurred_at=(refund["refunded_at"] or refund["createdAt"] or refund["created_at"]).time(UTC),
            reverses=_charge_keys(api, refund),
        )
    elif status == "failed":
        says = Failure("decline", status, "Paystack could not pay the refund.")
    elif status == "needs-attention":
        says = Concern(key, f"Refund {id} is stuck until Paystack is given the payer's bank details.", amount)
    return Notice(kind, body, says, refund["merchant_note"].text() or id, api.doubt(refund))


def read_dispute(api: Api, kind: str, body: bytes, dispute: Field) -> Notice:
    id, charge = dispute["id"].id(), dispute["transaction"]
    key, currency = api.key(id, "dispute"), (dispute["currency"] or charge["currency"]).id()
    amount = from_wire(dispute["refund_amount"] or charge["amount"], currency)
    says: Movement | Concern | None = None
    if dispute["status"].id() != "resolved":
        due = dispute["dueAt"].text() or "its due date"
        summary = f"Payment {charge['reference'].text()} is disputed. Answer at Paystack by {due}, or it is lost."
        says = Concern(key, summary, amount)
    elif dispute["resolution"].text() in _LOST:
        says = Movement(
            leg="reversal",
            keys=(key,),
            amount=amount,
            number=id,
            occurred_at=(dispute["resolvedAt"] or dispute["updatedAt"] or dispute["updated_at"]).time(UTC),
            reverses=_charge_keys(api, dispute),
        )
    return Notice(kind, body, says, doubt=api.doubt(dispute))


def _charge_keys(api: Api, row: Field) -> tuple[str, ...]:
    """`transaction` is the charge itself, or its id, or absent."""
    charge = row["transaction"]
    return charges.keys_of(api, (row["transaction_reference"] or charge["reference"]).text(), charge["id"] or charge)


def reference_of(api: Api, original: Original) -> str:
    for key in original.keys:
        if key.startswith(api.key("")):
            return key.removeprefix(api.key(""))
    raise Invalid("receipt", "has no Paystack reference to refund.")


async def send(api: Api, transfer: Transfer, original: Original) -> Sent:
    request = {
        "transaction": reference_of(api, original),
        "amount": to_wire(transfer.amount),
        "currency": transfer.amount.currency,
        "merchant_note": transfer.provider_reference,
    } | ({"customer_note": transfer.reason} if transfer.reason else {})
    refund = await api.data("POST", "/refund", json=request)
    with reading():
        return Sent(refund["id"].id(), [_ours(api, transfer, refund)])


async def query(api: Api, transfer: Transfer, original: Original) -> Notice:
    with reading():
        if transfer.provider_id:
            response = await api.send("GET", f"/refund/{quote(transfer.provider_id, safe='')}")
            if not is_not_found(response):
                return _ours(api, transfer, data_of(response))
        else:
            for refund in await _of_charge(api, reference_of(api, original)):
                if refund["merchant_note"].text() == transfer.provider_reference:
                    return _ours(api, transfer, refund)
    raise NeverReceived


async def verify(api: Api, reference: str) -> list[Notice]:
    """The refunds of one charge that are no longer in flight."""
    with reading():
        notices = [read(api, "refund", refund.raw(), refund) for refund in await _of_charge(api, reference)]
    return [notice for notice in notices if not isinstance(notice.says, Pending | Hint | None)]


def _ours(api: Api, transfer: Transfer, refund: Field) -> Notice:
    return replace(read(api, "refund", refund.raw(), refund), provider_reference=transfer.provider_reference)


async def _of_charge(api: Api, reference: str) -> list[Field]:
    """The filter takes only the charge's id. Given its reference, it lists nothing and says nothing."""
    response = await charges.fetch(api, reference)
    if is_not_found(response):
        return []
    return [row async for rows in api.pages("/refund", transaction=data_of(response)["id"].id()) for row in rows]
