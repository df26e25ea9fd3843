"""What happens to a payout in the books. It only moves right: pending → processing → failed → completed → reversed.

Its amount is reserved from the start. However it ends, the reservation is released; if it was paid, the receipt of
that money is booked like any other that went out, and `payout_credit.py` charges the customer whom it names.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from risiti.books.model import Order, Payout, PayoutKind, Receipt, ReviewKind
from risiti.books.rules import accounts, matching, order_states, payout_credit, reversals
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.errors import Conflict
from risiti.idempotency import Keyed
from risiti.rails.notice import REVERSED, Failure
from risiti.rails.payout_failures import for_sender

REFUSAL_STANDS_AFTER = timedelta(seconds=10)
"""How long a provider is given to show a payout that it made although it answered with a refusal."""

SEND_JOB = "payout.send"
_ALREADY_RETURNED = Failure("decline", "already_returned", "The money had already gone back another way.")
_PAID_ONCE = Failure(
    "decline", "receipts_merged", "Two receipts proved to be one payment. Ask again if it should still be refunded."
)
CANCELLED = Failure("decline", "cancelled", "The payout was cancelled before it was sent.")
REPEAT_REVIEWS: tuple[ReviewKind, ...] = ("payout_repeat", "payout_unchecked")
NOT_PAID = Failure("decline", "not_paid", "A clerk found that the payout was not paid.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    kind: PayoutKind
    keyed: Keyed
    connection_id: str
    amount: Money
    destination: dict[str, Any] | None = None
    refund_of: str | None = None
    customer_id: str | None = None
    reference: str | None
    provider_reference: str
    reason: str | None
    metadata: dict[str, Any]


def start(unit: UnitOfWork, draft: Draft) -> Payout:
    if draft.refund_of:
        original = unit.get(Receipt, draft.refund_of)
        left_minor = 0 if original.merged_into else reversals.left_minor(unit, original)
        if draft.amount.minor > left_minor:
            raise too_much(original, left_minor)
    payout = unit.add(
        Payout,
        "pot",
        kind=draft.kind,
        connection_id=draft.connection_id,
        idempotency_key=draft.keyed.key,
        request_hash=draft.keyed.request_hash,
        reference=draft.reference,
        provider_reference=draft.provider_reference,
        amount_minor=draft.amount.minor,
        currency=draft.amount.currency,
        destination=draft.destination,
        refund_of=draft.refund_of,
        customer_id=draft.customer_id,
        reason=draft.reason,
        metadata=draft.metadata,
    )
    unit.audit(payout, None, payout.status)
    reserve(unit, payout)
    unit.enqueue(SEND_JOB, payout.connection_id, payout.id)
    return payout


def too_much(original: Receipt, left_minor: int) -> Conflict:
    left = Money(max(left_minor, 0), original.currency)
    if original.merged_into:
        detail = f"Receipt {original.label} is void, so it has nothing to refund."
    elif left.minor:
        detail = f"Only {left} of receipt {original.label} is left to refund, counting refunds under way."
    else:
        detail = f"All of receipt {original.label} is already refunded or reversed, counting refunds under way."
    return Conflict(detail, code="refund-exceeds-receipt", refundable_minor=left.minor)


def reserve(unit: UnitOfWork, payout: Payout) -> None:
    if original := unit.find(Receipt, payout.refund_of):
        _lift_from_open_order(unit, original, payout.amount_minor)
        parts = reversals.sources(unit, original, payout.amount_minor)
        parts.append((accounts.FEES, payout.amount_minor - sum(minor for _, minor in parts)))
    else:
        source = accounts.customer(payout.customer_id) if payout.customer_id else accounts.PAYOUTS
        parts = [(source, payout.amount_minor)]
    for account, minor in parts:
        unit.post(account, accounts.RESERVED, Money(minor, payout.currency), "reserved", original, payout.id)


def _lift_from_open_order(unit: UnitOfWork, original: Receipt, minor: int) -> None:
    """A part payment on its way back must not help later money to pay the order."""
    order = unit.find(Order, original.order_id)
    if (
        order
        and order.is_open
        and (part := dict(reversals.sources(unit, original, minor)).get(accounts.order(order.id)))
    ):
        into = accounts.customer(original.customer_id) if original.customer_id else accounts.SUSPENSE
        unit.post(accounts.order(order.id), into, Money(part, original.currency), "to be refunded", original)
        order_states.unpay_order(unit, order, part)


def unreserve(unit: UnitOfWork, payout: Payout) -> None:
    original = unit.find(Receipt, payout.refund_of)
    for account, minor in list(unit.balances(payout).items()):
        if minor < 0:
            unit.post(accounts.RESERVED, account, Money(-minor, payout.currency), "released", original, payout.id)


def release_for_merge(unit: UnitOfWork, *receipts: Receipt) -> list[Payout]:
    """Frees the money that their refunds hold. Returns those that were sent, for the caller to reserve again.

    One that has not left fails, since it may have been meant to return a second payment, and there was none.
    """
    refunds = [refund for receipt in receipts for refund in unit.open_refunds_of(receipt.id)]
    for refund in refunds:
        if refund.sends:
            unreserve(unit, refund)
        else:
            fail(unit, refund, _PAID_ONCE)
    return [refund for refund in refunds if refund.is_open]


def _release(unit: UnitOfWork, payout: Payout) -> None:
    unreserve(unit, payout)
    unit.close_reviews(payout.id, payout.status, "payout_unknown", *REPEAT_REVIEWS)
    matching.reconsider_lookalikes(unit, payout)


def fail(unit: UnitOfWork, payout: Payout, failure: Failure) -> None:
    why = for_sender(failure).as_json()
    unit.set_status(payout, "failed", failure.code, failure=why, outcome_unknown=False, needs_otp=False)
    unit.emit("payout.failed", payout)
    _release(unit, payout)
    if original := unit.find(Receipt, payout.refund_of):
        if original.reversed_minor:  # Something else took the money while this held it.
            reversals.take_back(unit, original)
        if minor := unit.holdings(original).get(accounts.SUSPENSE):
            unit.review_unowned(original, Money(minor, original.currency), "its refund failed")


def about_to_send(unit: UnitOfWork, payout: Payout, sends_seen: int) -> bool:
    """True for one caller only. From this commit on the request may have left, whatever happens to us."""
    if not payout.is_open or payout.sends != sends_seen:
        return False
    original = unit.find(Receipt, payout.refund_of)
    if original and not payout.sends and payout.amount_minor > original.amount_minor - original.reversed_minor:
        fail(unit, payout, _ALREADY_RETURNED)
        return False
    if payout.status == "pending":
        unit.set_status(payout, "processing")
        unit.close_reviews(payout.id, "no repeat", *REPEAT_REVIEWS)
    unit.audit(payout, None, "about to send", f"send {payout.sends + 1}")
    first = payout.first_sent_at or unit.now
    unit.change(payout, sends=payout.sends + 1, outcome_unknown=True, first_sent_at=first, last_sent_at=unit.now)
    return True


def sent(unit: UnitOfWork, payout: Payout, provider_id: str | None) -> None:
    # A notice that the request timed out in the provider's queue can overtake the reply, and leaves a failure behind.
    unknown = payout.outcome_unknown and payout.failure is not None
    unit.change(payout, provider_id=payout.provider_id or provider_id, outcome_unknown=unknown)


def not_sent(unit: UnitOfWork, payout: Payout, failure: Failure) -> None:
    """The first request surely did nothing, so the next one counts as the first."""
    if payout.is_open and payout.sends == 1:
        unit.audit(payout, None, "not sent", failure.code)
        unit.change(payout, sends=0, outcome_unknown=False, first_sent_at=None, last_sent_at=None)


def refuse(unit: UnitOfWork, payout: Payout, failure: Failure, after_sends: int) -> Payout:
    """Fails the payout, unless more requests have left than the caller knows of."""
    if payout.is_open and payout.sends == after_sends:
        fail(unit, payout, failure)
    return payout


def note_refusal(unit: UnitOfWork, payout: Payout, failure: Failure) -> None:
    """The first request was refused, in a way that a query must confirm. The reservation stands until then."""
    # A webhook may have overtaken the reply and shown that the provider has the payout. Then its outcome is known.
    if payout.is_open and payout.sends == 1 and payout.outcome_unknown:
        unit.audit(payout, None, "refused", failure.code)
        unit.change(payout, failure=for_sender(failure).as_json(), last_sent_at=unit.now)


def review_unknown(unit: UnitOfWork, payout: Payout) -> None:
    if payout.is_open:
        unit.change(payout, outcome_unknown=True)
        summary = f"We cannot learn whether {payout.amount} was paid out. Look at the provider's statement."
        if refusal := unconfirmed_refusal(payout):
            summary += f" The request was refused ({refusal.detail or refusal.message}), so it probably was not."
        unit.open_review("payout_unknown", payout.id, summary, payout.amount, payout_id=payout.id)


def adopt(unit: UnitOfWork, payout: Payout, sent_after: datetime) -> None:
    """The provider has had it since before a restore. So it counts as sent, and ends as that one does."""
    if payout.is_open and not payout.sends:
        unit.set_status(payout, "processing", "the provider had it from before the restore")
        # With no `last_sent_at` to count from, no resend falls due.
        unit.change(payout, sends=1, outcome_unknown=True, first_sent_at=sent_after)
        unit.close_reviews(payout.id, "found at the provider", *REPEAT_REVIEWS)


def doubt_after_restore(unit: UnitOfWork, payout: Payout) -> None:
    """It may have been sent, resent, or cancelled and replaced. So it is asked about, and never sent again."""
    if payout.status == "pending":
        unit.set_status(payout, "processing")
        unit.close_reviews(payout.id, "restored", *REPEAT_REVIEWS)
    unit.audit(payout, None, "outcome unknown", "restored from a backup")
    unit.change(
        payout,
        outcome_unknown=True,
        sends=max(payout.sends, 2),  # A refusal by webhook could be the answer to a resend.
        first_sent_at=payout.first_sent_at or payout.created_at,
        last_sent_at=None,  # With no time to count from, no resend falls due.
    )


def unconfirmed_refusal(payout: Payout) -> Failure | None:
    """Any other failure on an open payout is of class `unknown`."""
    said = payout.failure
    if not payout.is_open or said is None or said["class"] == "unknown":
        return None
    return Failure(said["class"], said["code"], said["message"], said["detail"])


def confirm_refusal(unit: UnitOfWork, payout: Payout) -> None:
    """The provider has no record of the payout. That ends it only if its send was refused a while ago."""
    refusal = unconfirmed_refusal(payout)
    if refusal and payout.last_sent_at and unit.now >= payout.last_sent_at + REFUSAL_STANDS_AFTER:
        fail(unit, payout, refusal)


def complete(unit: UnitOfWork, payout: Payout, receipt: Receipt) -> None:
    if receipt.direction != "out" or receipt.leg == "fee" or receipt.payout_id or was_reversed(payout):
        return
    if payout.receipt_id:
        unit.review_receipt(receipt, "concern", f"Payout {payout.id} seems to have been paid twice.", "paid twice")
    elif receipt.amount != payout.amount:
        summary = f"Payout {payout.id} was for {payout.amount}, but {receipt.amount} left."
        unit.review_receipt(receipt, "amount_differs", summary, "payout")
    else:
        unit.change(receipt, payout_id=payout.id)
        late, cleared = payout.status == "failed", {"outcome_unknown": False, "needs_otp": False, "failure": None}
        unit.set_status(
            payout,
            "completed",
            "late" if late else None,
            receipt_id=receipt.id,
            late=late,
            completed_at=unit.now,
            **cleared,
        )
        _release(unit, payout)
        payout_credit.follow(unit, receipt)
        if payout.refund_of and receipt.leg == "out" and not receipt.reversed_minor:
            original = unit.get(Receipt, payout.refund_of)
            reversals.recast(unit, receipt, unit.find(Receipt, original.merged_into) or original)
        unit.emit("payout.completed", payout)


def reverse(unit: UnitOfWork, receipt: Receipt) -> None:
    payout_credit.follow(unit, receipt)
    payout = unit.find(Payout, receipt.payout_id)
    if payout and payout.status == "completed" and receipt.reversed_minor >= receipt.amount_minor:
        unit.set_status(payout, "reversed")
        unit.emit("payout.reversed", payout)


def was_reversed(payout: Payout) -> bool:
    """No success can follow a reversal, so unlike another failure it is never overturned."""
    return payout.status == "failed" and (payout.failure or {}).get("code") == REVERSED
