"""Refunds and disputes. A refund takes no reference and a repeat is paid again, so ours rides in `merchant_note`."""

from dataclasses import replace
from datetime import UTC
from urllib.parse import quote

from risiti.errors import Invalid
from risiti.rails.calls import reading
from risiti.rails.keys import id_from
from risiti.rails.notice import Concern, Dispute, DisputeState, Failure, Hint, Movement, Notice, Pending
from risiti.rails.paystack import charges
from risiti.rails.paystack.api import Api, data_of, from_wire, is_not_found, to_wire
from risiti.rails.sending import NeverMade, NeverReceived, Original, Sent, Transfer
from risiti.rails.wire import Field

_RESOLUTIONS: dict[str, DisputeState] = {"merchant-accepted": "lost", "auto-accepted": "lost", "declined": "won"}


def read(api: Api, kind: str, body: bytes, refund: Field) -> Notice:
    status = refund["status"].id()
    if not refund["id"]:
        # An older event has nothing to tell one refund from its equal, so the charge's refunds are asked for.
        ended = status in ("processed", "failed", "needs-attention")
        return Notice(kind, body, Hint(refund["transaction_reference"].id()) if ended else None)
    id = refund["id"].id()
    key, amount = f"paystack-refund:{id}", from_wire(refund["amount"], refund["currency"].id())
    says: Movement | Failure | Concern | Pending = Pending()
    if status == "processed":
        # A lost dispute can be paid as a refund. Its key makes the two one.
        dispute = (refund["dispute"]["id"] or refund["dispute"]).text()
        says = Movement(
            leg="reversal",
            keys=(key, *([f"paystack-dispute:{dispute}"] if dispute else [])),
            amount=amount,
            number=id,
            occurred_at=(refund["refunded_at"] or refund["createdAt"] or refund["created_at"]).time(UTC),
            reverses=_charge_keys(api, refund),
        )
    elif status == "failed":
        says = Failure("decline", status, "Paystack could not pay the refund.")
    elif status == "needs-attention":
        says = Concern(key, f"Refund {id} is stuck until Paystack is given the payer's bank details.", amount)
    # An event has only the charge's reference, which finds nothing that another connection booked. A query has its id.
    reference = None if refund["transaction"] else refund["transaction_reference"].text()
    ours = refund["merchant_note"].text() or id
    return Notice(kind, body, says, ours, api.doubt(refund), names_original=Hint(reference) if reference else None)


def read_dispute(api: Api, kind: str, body: bytes, dispute: Field) -> Notice:
    id, charge = dispute["id"].id(), dispute["transaction"]
    decided_at = (dispute["resolvedAt"] or dispute["updatedAt"] or dispute["updated_at"]).time(UTC)
    # A dispute that was declined may give nothing, or zero, as the sum to refund.
    disputed = (
        dispute["refund_amount"]
        if dispute["refund_amount"] and dispute["refund_amount"].decimal()
        else charge["amount"]
    )
    loss = Movement(
        leg="reversal",
        keys=(f"paystack-dispute:{id}",),
        amount=from_wire(disputed, (dispute["currency"] or charge["currency"]).id()),
        number=id,
        occurred_at=decided_at,
        reverses=_charge_keys(api, dispute),
    )
    due = dispute["dueAt"].text() or "its due date"
    summary = f"Payment {charge['reference'].text()} is disputed. Answer at Paystack by {due}, or it is lost."
    state = _RESOLUTIONS.get(dispute["resolution"].text() or "") if dispute["status"].id() == "resolved" else "open"
    if state is None:
        raise ValueError("the dispute has a resolution that Risiti does not know")
    return Notice(kind, body, Dispute(state, loss, summary, decided_at), doubt=api.doubt(dispute))


def _charge_keys(api: Api, row: Field) -> tuple[str, ...]:
    """`transaction` is the charge itself, or its id, or absent."""
    charge = row["transaction"]
    return charges.keys_of(api, (row["transaction_reference"] or charge["reference"]).text(), charge["id"] or charge)


def reference_of(original: Original) -> str:
    if reference := id_from("paystack", original.keys):
        return reference
    raise Invalid("receipt", "has no Paystack reference to refund.")


async def send(api: Api, transfer: Transfer, original: Original) -> Sent:
    request = {
        "transaction": reference_of(original),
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
        elif (listed := await _of_charge(api, reference_of(original))) is not None:
            for refund in listed:
                if refund["merchant_note"].text() == transfer.provider_reference:
                    return _ours(api, transfer, refund)
            # One of the same sum could be ours without its note.
            if all(refund["amount"].decimal() != to_wire(transfer.amount) for refund in listed):
                raise NeverMade
    raise NeverReceived


async def verify(api: Api, reference: str) -> list[Notice]:
    """The refunds of one charge that are no longer in flight."""
    with reading():
        notices = [read(api, "refund", refund.raw(), refund) for refund in await _of_charge(api, reference) or ()]
    return [notice for notice in notices if not isinstance(notice.says, Pending | Hint | None)]


def _ours(api: Api, transfer: Transfer, refund: Field) -> Notice:
    return replace(read(api, "refund", refund.raw(), refund), provider_reference=transfer.provider_reference)


async def _of_charge(api: Api, reference: str) -> list[Field] | None:
    """None if Paystack does not know the charge."""
    response = await charges.fetch(api, reference)
    if is_not_found(response):
        return None
    # The filter takes only the charge's id. Given its reference, it lists nothing and says nothing.
    return [row async for rows in api.pages("/refund", transaction=data_of(response)["id"].id()) for row in rows]
