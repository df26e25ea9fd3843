"""What a notice says about a payout, and which payout a notice that names none is about."""

from dataclasses import asdict, replace
from datetime import timedelta

from risiti.books.model import Payout, Receipt, reference_key
from risiti.books.received import Outcome, ReceivedNotice
from risiti.books.rules import matching, payers, payout_states, reversals
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.rails.notice import Failure, Movement, Paid, Pending
from risiti.rails.payout_failures import for_sender
from risiti.rails.sending import NoRecord

_PAID_WITHIN = timedelta(minutes=10)


def apply_status(unit: UnitOfWork, received: ReceivedNotice, payout: Payout, news: Failure | Pending) -> Outcome:
    if not payout.is_open:
        return "noted"
    # After a resend, a result may be the answer to that, which says nothing about the first send.
    if isinstance(news, Failure) and (payout.sends < 2 or received.route != "webhook"):
        payout_states.fail(unit, payout, news)
        return "applied"
    last_try = news if isinstance(news, Failure) else news.last_try
    if last_try and payout_states.unconfirmed_refusal(
        payout
    ):  # It stays on the payout, which keeps that from being resent.
        if isinstance(news, NoRecord):
            payout_states.confirm_refusal(unit, payout)
    elif last_try and payout.sends:  # After a restore, one that was never sent is asked about too.
        unknown = payout.outcome_unknown or not last_try.halts
        unit.change(payout, outcome_unknown=unknown, failure=replace(for_sender(last_try), kind="unknown").as_json())
    elif isinstance(news, Pending):
        if news.needs_otp and not payout.needs_otp:
            unit.emit("payout.needs_otp", payout)
        unit.change(payout, outcome_unknown=False, failure=None, needs_otp=news.needs_otp)
    return "noted"


def interpret(unit: UnitOfWork, received: ReceivedNotice, payout: Payout | None) -> ReceivedNotice:
    """Some notices mean money only in the light of their payout, or of what is booked."""
    says = received.notice.says
    if isinstance(says, Paid) and payout:
        undone = () if payout.destination else _keys(unit, payout.refund_of)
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
    return payout.status == "completed" and bool(payout.destination) and (is_fresh or failure.returned is not None)


def known_return(payout: Payout | None, receipt: Receipt, money: Movement) -> Movement | None:
    """A success that is heard after its reversal shows that the money did go out, and so that it came back."""
    if payout and payout_states.was_reversed(payout) and receipt.leg == "out" and not receipt.reversed_minor:
        return _return_of(payout, money.keys)
    return None


def _return_of(payout: Payout, undone: tuple[str, ...]) -> Movement:
    own = (f"returned:{payout.id}",)
    return Movement(leg="reversal", keys=own, amount=payout.amount, reverses=undone, reverses_leg="out")


def _keys(unit: UnitOfWork, receipt_id: str | None) -> tuple[str, ...]:
    """A network's code comes first, as it is the most widely known."""
    if (receipt := unit.find(Receipt, receipt_id)) is None:
        return ()
    keys = unit.keys_of(unit.find(Receipt, receipt.merged_into) or receipt)
    return tuple(claimed.key for claimed in sorted(keys, key=lambda each: not each.is_code) if claimed.leg != "fee")


def by_payout(unit: UnitOfWork, money: Movement, payout: Payout | None) -> list[Receipt]:
    return matching.named_by_clerk(unit, payout.receipt_id, money) if payout and money.reverses_leg == "in" else []


def refund_behind(unit: UnitOfWork, reversal: Receipt) -> Payout | None:
    """A reversal that names no refund of ours is still the one in flight for that receipt and that amount."""
    if reversal.payout_id or not reversal.reverses_id:
        return None
    waiting = [each for each in unit.open_refunds_of(reversal.reverses_id) if each.amount == reversal.amount]
    waiting = [each for each in waiting if not each.destination]
    sent = [each for each in waiting if each.first_sent_at and each.first_sent_at <= reversal.created_at]
    return sent[0] if len(sent) == 1 else None


def only_fit(unit: UnitOfWork, received: ReceivedNotice, money: Movement) -> Payout | None:
    """The one open payout that went to the payee on this statement row, for its sum, just before its time."""
    match [each for each in _payouts_like(unit, received, money) if _payees_agree(each, money)]:
        case [payout] if payout.is_open and payout.last_sent_at:
            return payout if matching.span(money, unit.now)[0] <= payout.last_sent_at + _PAID_WITHIN else None
    return None


def lookalike(unit: UnitOfWork, received: ReceivedNotice, money: Movement) -> Payout | None:
    """A payout whose payee the row shows comes before one that it only does not rule out."""
    return min(_payouts_like(unit, received, money), key=lambda each: not _payees_agree(each, money), default=None)


def _payouts_like(unit: UnitOfWork, received: ReceivedNotice, money: Movement) -> list[Payout]:
    """A statement's row names no payout, but may be one whose result we never got, whatever a clerk then thought."""
    if money.leg != "out" or received.notice.provider_reference:
        return []
    _, end = matching.span(money, unit.now)
    return [
        payout
        for payout in unit.payouts_of_amount(money.amount)
        if (payout.status == "processing" or (payout.failure or {}).get("code") == payout_states.NOT_PAID.code)
        and not matching.is_denied(unit, money, payout)
        and payout.connection_id == received.connection_id
        and payout.first_sent_at
        and payout.first_sent_at - matching.SKEW <= end
        and _payees_agree(payout, money) is not False
    ]


def _payees_agree(payout: Payout, money: Movement) -> bool | None:
    """None if the row shows too little. Another number proves nothing, since a till may be shown by its store's."""
    to = payout.destination or {}
    if not (business := to.get("paybill") or to.get("till")):
        return (
            False if to.get("phone") and money.payee_number else payers.phones_agree(to.get("phone"), money.payer_phone)
        )
    if money.payer_phone:
        return False
    has_account = not to.get("paybill") or reference_key(to["account"]) == reference_key(money.payee_account or "")
    return True if business == money.payee_number and has_account else None
