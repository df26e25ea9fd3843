"""A clerk says that a payment went back outside Risiti. A provider may report the same money, before or after.

A report that names the payment is matched like any reversal, in `reversals.py`. This file matches the reports that do
not: a bank's debit, which waits in review, and money out that was booked with no payout or payment to explain it.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from risiti.books.model import Order, Receipt, Review
from risiti.books.received import ReceivedNotice
from risiti.books.rules import accounts, amounts, matching, order_states, payers, receipts, reversals, searches
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.errors import Conflict, Invalid
from risiti.rails.notice import Concern, Movement

_OR_SEPARATE = "If this is other money, send `separate: true`."


# When the clerk enters it


def check(unit: UnitOfWork, original: Receipt, money: Movement) -> None:
    amounts.require_payment(original)
    if reversals.original_of(unit, money) is not original:
        raise Conflict(f"Receipt {original.label} has just been voided or merged. Look at it again.")
    if money.amount.minor > (left_minor := reversals.left_minor(unit, original)):
        left = Money(left_minor, original.currency)
        raise Conflict(
            f"Only {left} of receipt {original.label} is left to reverse, counting refunds under way."
            if left.minor
            else f"All of receipt {original.label} is already refunded or reversed, counting refunds under way.",
            code="reversal-exceeds-receipt",
            reversible_minor=left.minor,
        )


def booked_earlier(unit: UnitOfWork, original: Receipt, amount: Money, same_as: str | None) -> Receipt | None:
    """The provider's receipt of this money, if it has one already. The clerk is asked unless that is certain."""
    for other in unit.reversals_of(original):
        is_known = other.payout_id or other.route == "staff" or other.merged_into or other.reversed_minor
        if other.amount == amount and not (is_known or same_as):
            raise Conflict(
                f"The provider has reported a reversal of {amount} on this receipt already. {_OR_SEPARATE}",
                receipt=other.id,
            )
    near = unit.receipts_around(amount, "unexplained", searches.since(original, unit.now))
    fits = [each for each in near if _may_have_returned(unit, each, original)]
    if same_as:
        if named := next((each for each in fits if each.id == same_as), None):
            return named
        raise Invalid("same_as", f"must be unexplained money out of {amount} on this connection, after the payment.")
    if len(fits) == 1 and (fits[0].leg == "reversal" or payers.agree(fits[0], original)):
        return fits[0]
    if fits:
        raise Conflict(
            f"{amount} is booked as money out already. If receipt {' or '.join(each.id for each in fits)} is this "
            f"reversal, give it as `same_as`. {_OR_SEPARATE}",
            receipt=fits[0].id,
        )
    return None


def _may_have_returned(unit: UnitOfWork, out: Receipt, original: Receipt) -> bool:
    own_keys = [claimed.key for claimed in unit.keys_of(original)]
    return (
        not (out.merged_into or out.reversed_minor)
        and out.connection_id == original.connection_id
        and out.occurred_until >= searches.since(original, unit.now).start
        and payers.agree(out, original) is not False
        and not matching.share_an_issuer([out.reverses_key] if out.reverses_key else [], own_keys)
    )


def close_debit_reviews(unit: UnitOfWork, reversal: Receipt, original: Receipt, debits: Sequence[Review]) -> None:
    """A bank's notice and its statement can each have opened one. Of several from one source, the narration decides."""
    by_source = defaultdict[str, list[Review]](list)
    for review in debits:
        if review.status == "open":
            by_source[_source(str(review.debit_key))].append(review)
    for rivals in by_source.values():
        match [each for each in rivals if original.number and original.number in each.summary] or rivals:
            case [review] if _may_take(unit, reversal, str(review.debit_key)):
                _take_debit(unit, reversal, str(review.debit_key), review.subject)


# When a report comes later


def explain_debit(unit: UnitOfWork, received: ReceivedNotice, debit: Concern) -> Receipt | None:
    """The clerk's reversal that this debit is. Equal ones are interchangeable, and each takes one from a source."""
    if not (debit.debit_key and debit.amount):
        return None
    if known := unit.receipt_under("reversal", debit.debit_key):
        return known
    for reversal in _entered_for(unit, received, debit.amount, debit.occurred_at):
        if _may_take(unit, reversal, debit.debit_key):
            _take_debit(unit, reversal, debit.debit_key, debit.key)
            return reversal
    return None


def lookalike(unit: UnitOfWork, received: ReceivedNotice, money: Movement) -> Receipt | None:
    """The clerk's reversal that unexplained money out may be."""
    if not searches.may_be_a_clerks_reversal(money) or received.route == "staff" or reversals.original_of(unit, money):
        return None
    for reversal in _entered_for(unit, received, money.amount, money.occurred_at):
        original = unit.get(Receipt, str(reversal.reverses_id))
        names_another = matching.share_an_issuer(money.reverses, [each.key for each in unit.keys_of(original)])
        if matching.may_be(unit, reversal, money) and payers.agree(original, money) is not False and not names_another:
            return reversal
    return None


def _entered_for(unit: UnitOfWork, received: ReceivedNotice, amount: Money, at: datetime | None) -> list[Receipt]:
    entered = searches.entered_around(at, unit.now)
    day_ends = (at or unit.now) + timedelta(days=1)  # A bank may give only the date.
    return [
        reversal
        for reversal in unit.receipts_around(amount, "reversed by clerk", entered)
        if (original := unit.find(Receipt, reversal.reverses_id))
        and not reversal.merged_into
        and reversal.connection_id == received.connection_id
        and entered.start <= reversal.occurred_until
        and searches.since(original, unit.now).start <= day_ends
    ]


def _source(key: str) -> str:
    return key.partition(":")[0]


def _may_take(unit: UnitOfWork, reversal: Receipt, debit_key: str) -> bool:
    sources = {_source(claimed.key) for claimed in unit.keys_of(reversal)}
    return _source(debit_key) not in sources and not unit.receipt_under("reversal", debit_key)


def _take_debit(unit: UnitOfWork, reversal: Receipt, debit_key: str, subject: str) -> None:
    unit.claim_key(reversal, "reversal", debit_key)
    unit.close_reviews(subject, "booked", "concern")


def take_providers_word(unit: UnitOfWork, reversal: Receipt, money: Movement) -> None:
    """A provider says which payment went back. If the clerk chose another, that one gets its money again."""
    if original := reversals.original_of(unit, money):
        if original.id != reversal.reverses_id:
            _take_off_original(unit, reversal, f"the provider gives it for receipt {original.label}")
        unit.change(reversal, on_clerks_word=False)


# When it was a mistake


def void(unit: UnitOfWork, reversal: Receipt, reason: str) -> None:
    """If a provider has shown that the money left, only the choice of payment was wrong, and the money stays out."""
    if len(unit.keys_of(reversal)) == 1:
        receipts.void_entry(unit, reversal, reason)
        _give_back(unit, reversal, reason)
    elif reversal.reverses_id:
        _take_off_original(unit, reversal, reason)
        summary = f"{reversal.amount} went back, but not for the payment that was named. Reverse the right one."
        unit.review_receipt(reversal, "stray_reversal", summary)


def _take_off_original(unit: UnitOfWork, reversal: Receipt, why: str) -> None:
    if unit.find(Receipt, reversal.reverses_id):
        _give_back(unit, reversal, why)
        unit.change(reversal, reverses_id=None, reverses_key=None)
        matching.reconsider_lookalikes(unit, reversal)


def _give_back(unit: UnitOfWork, reversal: Receipt, why: str) -> None:
    """An order that only this mistake reversed is paid again."""
    original = unit.get(Receipt, str(reversal.reverses_id))
    unit.audit(original, None, "reversal undone", f"{reversal.amount}: {why}")
    order = unit.find(Order, original.order_id)
    still_reversed_minor = original.reversed_minor - reversal.amount_minor
    if order and order.status == "reversed" and _has_lost_its_money(unit, order, original, still_reversed_minor):
        order_states.reopen(unit, order)
        reversals.untie(unit, reversal)
        if order.is_open and order.owed.minor <= still_reversed_minor:  # A partial reversal leaves an order paid.
            order_states.mark_paid(unit, order)
    else:
        reversals.untie(unit, reversal)
    if not still_reversed_minor:
        unit.close_reviews(original.id, "made whole", "negative_balance")


def _has_lost_its_money(unit: UnitOfWork, order: Order, original: Receipt, still_reversed_minor: int) -> bool:
    """Whether the receipt had paid toward the order, was emptied, and now gets something back."""
    return unit.balances(original).get(accounts.order(order.id)) == 0 and still_reversed_minor < original.worth_minor
