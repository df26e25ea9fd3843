"""What happens to a payout in the books. It only moves right: pending → processing → failed → completed → reversed.

Its amount is reserved from the start. However it ends, the reservation is released; if it was paid, the receipt of
that money is booked like any other that went out.
"""

from dataclasses import asdict, replace
from datetime import timedelta

from risiti.books.model import Order, Payout, Receipt
from risiti.books.received import Outcome, ReceivedNotice
from risiti.books.rules import accounts, matching, payers, payment_states, reversals
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.rails.notice import REVERSED, Failure, Movement, Paid, Pending
from risiti.rails.sending import NoRecord

REFUSAL_SETTLES = timedelta(seconds=10)
"""How long a provider is given to show a payout that it made although it answered with a refusal."""
_PAID_WITHIN = timedelta(minutes=10)
NOT_PAID = Failure("decline", "not_paid", "A clerk found that the payout was not paid.")


def reserve(unit: UnitOfWork, payout: Payout) -> None:
    original = unit.find(Receipt, payout.refund_of)
    if original:
        _lift_from_open_order(unit, original, payout.amount_minor)
    taken = reversals.sources(unit, original, payout.amount_minor) if original else []
    rest = accounts.FEES if original else accounts.PAYOUTS, payout.amount_minor - sum(minor for _, minor in taken)
    for account, minor in [*taken, rest]:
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
        payment_states.unpay_order(unit, order, part)


def _release(unit: UnitOfWork, payout: Payout) -> None:
    original = unit.find(Receipt, payout.refund_of)
    for account, minor in list(unit.balances(payout).items()):
        if minor < 0:
            unit.post(accounts.RESERVED, account, Money(-minor, payout.currency), "released", original, payout.id)
    unit.close_reviews(payout.id, payout.status, "payout_unknown", "payout_repeat", "payout_unchecked")
    matching.reconsider_lookalikes(unit, payout)


def fail(unit: UnitOfWork, payout: Payout, failure: Failure) -> None:
    unit.set_status(payout, "failed", failure.code, failure=failure.as_json(), outcome_unknown=False, needs_otp=False)
    unit.emit("payout.failed", payout)
    _release(unit, payout)
    if original := unit.find(Receipt, payout.refund_of):
        if original.reversed_minor:  # Something else took the money while this held it.
            reversals.take_back(unit, original)
        if minor := unit.holdings(original).get(accounts.SUSPENSE):
            summary = (
                f"{Money(minor, original.currency)} of receipt {original.label} is in suspense: its refund failed."
            )
            unit.review_receipt(original, "unmatched", summary)


def unconfirmed_refusal(payout: Payout) -> Failure | None:
    """Any other failure on an open payout is of class `unknown`."""
    said = payout.failure
    if not payout.is_open or said is None or said["class"] == "unknown":
        return None
    return Failure(said["class"], said["code"], said["message"], said["detail"])


def confirm_refusal(unit: UnitOfWork, payout: Payout) -> None:
    """The provider has no record of the payout. That ends it only if its send was refused a while ago."""
    refusal = unconfirmed_refusal(payout)
    if refusal and payout.last_sent_at and unit.now >= payout.last_sent_at + REFUSAL_SETTLES:
        fail(unit, payout, refusal)


def complete(unit: UnitOfWork, payout: Payout, receipt: Receipt) -> None:
    if receipt.direction != "out" or receipt.leg == "fee" or receipt.payout_id or _was_reversed(payout):
        return
    if payout.receipt_id:
        unit.review_receipt(receipt, "concern", f"Payout {payout.id} seems to have been paid twice.", once=True)
    elif receipt.amount != payout.amount:
        summary = f"Payout {payout.id} was for {payout.amount}, but {receipt.amount} left."
        unit.review_receipt(receipt, "amount_differs", summary, once=True)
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
        unit.emit("payout.completed", payout)


def reverse(unit: UnitOfWork, receipt: Receipt) -> None:
    payout = unit.find(Payout, receipt.payout_id)
    if payout and payout.status == "completed" and receipt.reversed_minor >= receipt.amount_minor:
        unit.set_status(payout, "reversed")
        unit.emit("payout.reversed", payout)


def apply_status(unit: UnitOfWork, received: ReceivedNotice, payout: Payout, news: Failure | Pending) -> Outcome:
    if not payout.is_open:
        return "noted"
    # After a resend, a result may be the answer to that, which says nothing about the first send.
    if isinstance(news, Failure) and (payout.sends < 2 or received.route != "webhook"):
        fail(unit, payout, news)
        return "applied"
    last_try = news if isinstance(news, Failure) else news.last_try
    if last_try and unconfirmed_refusal(payout):  # It stays on the payout, which keeps that from being resent.
        if isinstance(news, NoRecord):
            confirm_refusal(unit, payout)
    elif last_try and payout.sends:  # After a restore, one that was never sent is asked about too.
        unknown = payout.outcome_unknown or not last_try.halts
        unit.change(payout, outcome_unknown=unknown, failure=replace(last_try, kind="unknown").as_json())
    elif isinstance(news, Pending):
        if news.needs_otp and not payout.needs_otp:
            unit.emit("payout.needs_otp", payout)
        unit.change(payout, outcome_unknown=False, failure=None, needs_otp=news.needs_otp)
    return "noted"


def interpret(unit: UnitOfWork, received: ReceivedNotice, payout: Payout | None) -> ReceivedNotice:
    """Some notices mean money only in the light of their payout, or of what is booked."""
    says = received.notice.says
    if isinstance(says, Paid) and payout:
        undone = _keys(unit, payout.refund_of)
        says = Movement(leg="reversal" if undone else "out", amount=payout.amount, reverses=undone, **asdict(says))
    elif isinstance(says, Failure) and says.returned and reversals.original_of(unit, says.returned):
        says = says.returned
    elif isinstance(says, Failure) and payout and _has_come_back(received, says, payout):
        says = _return_of(payout, _keys(unit, payout.receipt_id))
    else:
        return received
    return replace(received, notice=replace(received.notice, says=says))


def _has_come_back(received: ReceivedNotice, failure: Failure, payout: Payout) -> bool:
    """The provider says that what it paid has failed. A plain failure counts only if it was asked for just now."""
    is_fresh = received.route in ("query", "listing") and received.topic is None
    return payout.status == "completed" and not payout.refund_of and (is_fresh or failure.returned is not None)


def known_return(payout: Payout | None, receipt: Receipt, money: Movement) -> Movement | None:
    """A success that is heard after its reversal shows that the money did go out, and so that it came back."""
    if payout and _was_reversed(payout) and receipt.leg == "out" and not receipt.reversed_minor:
        return _return_of(payout, money.keys)
    return None


def _return_of(payout: Payout, undone: tuple[str, ...]) -> Movement:
    own = (f"returned:{payout.id}",)
    return Movement(leg="reversal", keys=own, amount=payout.amount, reverses=undone, reverses_leg="out")


def _was_reversed(payout: Payout) -> bool:
    """No success can follow a reversal, so unlike another failure it is never overturned."""
    return payout.status == "failed" and (payout.failure or {}).get("code") == REVERSED


def _keys(unit: UnitOfWork, receipt_id: str | None) -> tuple[str, ...]:
    if (receipt := unit.find(Receipt, receipt_id)) and receipt.merged_into:
        receipt_id = receipt.merged_into
    # A network's code first, as it is the most widely known.
    keys = [claimed.key for claimed in unit.keys_of[receipt_id or ""] if claimed.leg != "fee"]
    return tuple(sorted(keys, key=lambda key: not key.startswith("mpesa:")))


def by_payout(unit: UnitOfWork, money: Movement, payout: Payout | None) -> list[Receipt]:
    return matching.named_by_clerk(unit, payout.receipt_id, money) if payout and money.reverses_leg == "in" else []


def refund_behind(unit: UnitOfWork, reversal: Receipt) -> Payout | None:
    """A reversal that names no refund of ours is still the one in flight for that receipt and that amount."""
    if reversal.payout_id or not reversal.reverses_id:
        return None
    waiting = [
        each for each in unit.filed(Payout, reversal.reverses_id) if each.is_open and each.amount == reversal.amount
    ]
    sent = [each for each in waiting if each.first_sent_at and each.first_sent_at <= reversal.created_at]
    return sent[0] if len(sent) == 1 else None


def only_fit(unit: UnitOfWork, received: ReceivedNotice, money: Movement) -> Payout | None:
    """The one open payout that went to the phone on this statement row, for its sum, just before its time."""
    match _payouts_like(unit, received, money):
        case [payout] if payout.is_open and payout.last_sent_at and _phones_agree(payout, money):
            return payout if matching.span(money, unit.now)[0] <= payout.last_sent_at + _PAID_WITHIN else None
    return None


def lookalike(unit: UnitOfWork, received: ReceivedNotice, money: Movement) -> Payout | None:
    return next(iter(_payouts_like(unit, received, money)), None)


def _payouts_like(unit: UnitOfWork, received: ReceivedNotice, money: Movement) -> list[Payout]:
    """A statement's row names no payout, but may be one whose result we never got, whatever a clerk then thought."""
    if money.leg != "out" or received.notice.provider_reference:
        return []
    _, end = matching.span(money, unit.now)
    return [
        payout
        for payout in unit.filed(Payout, money.amount)
        if (payout.status == "processing" or (payout.failure or {}).get("code") == NOT_PAID.code)
        and not matching.is_denied(unit, money, payout)
        and payout.connection_id == received.connection_id
        and payout.first_sent_at
        and payout.first_sent_at - matching.SKEW <= end
        and _phones_agree(payout, money) is not False
    ]


def _phones_agree(payout: Payout, money: Movement) -> bool | None:
    return payers.phones_agree((payout.destination or {}).get("phone"), money.payer_phone)
