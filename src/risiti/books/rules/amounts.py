"""A receipt's amount was wrong. It stays the same receipt, and its money ends where the right amount would have gone.

A clerk's amount gives way to any provider's. Between two providers' amounts, a person chooses.
"""

from risiti.books.model import Order, Payment, Receipt, Review
from risiti.books.rules import accounts, allocation, matching, order_states, payout_states, reversals
from risiti.books.rules.loaded_rows import NotLoaded
from risiti.books.rules.owners import Owner
from risiti.books.rules.unit_of_work import UnitOfWork, unowned_summary
from risiti.common.money import Money
from risiti.errors import Conflict


def correct(unit: UnitOfWork, receipt: Receipt, amount_minor: int, reason: str) -> None:
    """On a person's word. For a provider's receipt, they can only choose again among the amounts that were reported."""
    if receipt.leg != "in" or receipt.merged_into:
        raise Conflict(f"Receipt {receipt.label} is void or is not money in, so its amount cannot be corrected.")
    if amount_minor == receipt.amount_minor:
        return
    reported = [each for review in _questions(unit, receipt) for each in _amounts_in(review)]
    if not receipt.on_clerks_word and amount_minor not in reported:
        raise Conflict(f"A provider has confirmed that receipt {receipt.label} is for {receipt.amount}.")
    gone = Money(receipt.amount_minor - reversals.left_minor(unit, receipt), receipt.currency)
    if amount_minor < min(gone.minor, receipt.amount_minor):
        raise Conflict(f"{gone} of receipt {receipt.label} has gone back or is being refunded, so it cannot be less.")
    _set(unit, receipt, amount_minor, reason)


def take_providers_word(unit: UnitOfWork, entry: Receipt, amount: Money) -> None:
    """A provider reports money that a clerk entered, in the same currency."""
    if amount != entry.amount:
        if any(each.resolution == "dismiss" and each.key == _key(amount) for each in _questions(unit, entry)):
            return
        _set(unit, entry, amount.minor, "the provider's amount replaces the clerk's")
    unit.change(entry, on_clerks_word=False)


def review_difference(unit: UnitOfWork, receipt: Receipt, other: Money) -> None:
    if was_overruled(unit, receipt, other):
        return
    summary = f"Receipt {receipt.label} is for {receipt.amount}, but another notice of it says {other}."
    can_be_chosen = receipt.leg == "in" and other.currency == receipt.currency and other.minor > receipt.surcharge_minor
    links = {"receipt_id": receipt.id, "payment_id": receipt.payment_id, "customer_id": receipt.customer_id}
    other_minor = other.minor if can_be_chosen else None
    unit.open_review(
        "amount_differs", receipt.id, summary, receipt.amount, _key(other), other_amount_minor=other_minor, **links
    )


def use_other(unit: UnitOfWork, review: Review, receipt: Receipt, reason: str | None) -> None:
    """The review keeps the amount that lost, so that a repeat of its notice asks nothing."""
    unit.change(review, amount_minor=receipt.amount_minor)
    if review.other_amount_minor and review.other_amount_minor != receipt.amount_minor:
        _set(unit, receipt, review.other_amount_minor, reason or "chosen in review")
    unit.change(receipt, on_clerks_word=False)


def was_overruled(unit: UnitOfWork, receipt: Receipt, amount: Money) -> bool:
    """Whether this was the receipt's amount until a person chose another."""
    return amount.currency == receipt.currency and any(
        review.resolution not in (None, "topped up") and review.amount_minor == amount.minor
        for review in _questions(unit, receipt)
    )


def _key(amount: Money) -> str:
    return f"amount {amount.minor}"


def _questions(unit: UnitOfWork, receipt: Receipt) -> list[Review]:
    return [review for review in unit.reviews_about(receipt.id) if review.other_amount_minor]


def _amounts_in(review: Review) -> tuple[int | None, int | None]:
    return review.amount_minor, review.other_amount_minor


def require_payment(receipt: Receipt) -> None:
    if receipt.settlement_id:
        raise Conflict(f"Receipt {receipt.label} is matched with a settlement. Unmatch that first.")


def _set(unit: UnitOfWork, receipt: Receipt, amount_minor: int, why: str) -> None:
    require_payment(receipt)
    if (order := unit.find(Order, receipt.order_id)) and not unit.has_receipts_on(order):
        raise NotLoaded(f"receipts on {order.id}")  # They may have to make up for a lower amount.
    # A refund under way lets go of its money meanwhile, and then takes it from where the right amount rests.
    refunds, before = unit.open_refunds_of(receipt.id), receipt.amount
    for refund in refunds:
        payout_states.unreserve(unit, refund)
    unit.change(receipt, amount_minor=amount_minor)
    unit.audit(receipt, None, "corrected", f"from {before} to {receipt.amount}: {why}")
    if amount_minor > before.minor:
        _add(unit, receipt, amount_minor - before.minor)
    else:
        _take(unit, receipt, before.minor - amount_minor)
    if receipt.reversed_minor:
        reversals.take_back(unit, receipt)
    _update_reviews(unit, receipt)
    for refund in refunds:
        payout_states.reserve(unit, refund)
    # With another amount, it has other lookalikes.
    matching.reconsider_lookalikes(unit, receipt)
    unit.enqueue(matching.COMPARE_JOB, "", None, receipt=receipt.id)


def _add(unit: UnitOfWork, receipt: Receipt, minor: int) -> None:
    source, holdings = accounts.provider(receipt.connection_id), unit.holdings(receipt)
    # If more was reversed than the wrong amount, that part is gone already and must pay for nothing.
    gone_minor = min(minor, reversals.due_minor(unit, receipt))
    unit.post(source, accounts.RETURNS, Money(gone_minor, receipt.currency), "corrected", receipt)
    more = Money(minor - gone_minor, receipt.currency)
    if accounts.OTHERS in holdings:
        unit.post(source, accounts.OTHERS, more, "corrected", receipt)
        unit.emit("receipt.assigned", receipt)
        return
    unit.post(source, accounts.SUSPENSE, more, "corrected", receipt)
    order, payment = unit.find(Order, receipt.order_id), unit.find(Payment, receipt.payment_id)
    owner = Owner(receipt.customer_id, order, payment, asked_about=True)
    allocation.add_to(unit, receipt, owner, accounts.SUSPENSE, more.minor)


def _take(unit: UnitOfWork, receipt: Receipt, minor: int) -> None:
    source = accounts.provider(receipt.connection_id)
    for account, part in reversals.sources(unit, receipt, minor):
        unit.post(account, source, Money(part, receipt.currency), "corrected", receipt)
        minor -= part
        if order := unit.find(Order, account.order_id):
            _leave_short(unit, receipt, order, part)
    unit.post(accounts.RETURNS, source, Money(minor, receipt.currency), "corrected", receipt)
    unit.emit("receipt.assigned", receipt)


def _leave_short(unit: UnitOfWork, receipt: Receipt, order: Order, minor: int) -> None:
    minor -= _make_up(unit, receipt, order, minor)
    if minor == 0:
        return
    # The right amount may have paid it all the same, if what it lacks is no more than was refunded afterwards.
    if order.status == "paid" and order.owed.minor + minor > receipt.reversed_minor:
        order_states.reopen(unit, order)
    order_states.unpay_order(unit, order, minor, partly=True)


def withdraw(unit: UnitOfWork, void: Receipt, memo: str) -> None:
    """None of a receipt's amount came. An order that it paid stays paid if other money has come for it since."""
    source, paid = accounts.provider(void.connection_id), []
    for account, minor in unit.holdings(void).items():
        if (order := unit.find(Order, account.order_id)) and order.status == "paid":
            made_up_minor = _make_up(unit, void, order, minor)
            unit.post(account, source, Money(made_up_minor, void.currency), memo, void)
            if made_up_minor < minor and (made_up_minor or order_states.open_payment(unit, order)):
                order_states.reopen(unit, order)
            paid.append(order)
    allocation.take_back(unit, void, source, memo)
    for order in paid:
        unit.change(order, reversed_by_void=order.status == "reversed")


def _make_up(unit: UnitOfWork, mistake: Receipt, order: Order, short_minor: int) -> int:
    """Money that came for the order while it seemed to be paid goes to it after all. Returns how much that is."""
    if order.status != "paid" or not unit.has_receipts_on(order):
        return 0
    left_minor, used = short_minor, []
    for other in unit.receipts_on(order):
        if other is mistake or other.currency != order.currency:
            continue
        surplus = accounts.customer(other.customer_id) if other.customer_id else accounts.SUSPENSE
        if minor := min(left_minor, unit.holdings(other).get(surplus, 0)):
            unit.post(surplus, accounts.order(order.id), Money(minor, order.currency), "payment", other)
            _update_reviews(unit, other)
            unit.emit("receipt.assigned", other)
            left_minor -= minor
            used.append(other)
    if left_minor == 0:
        for other in used:
            allocation.complete_held(unit, other, order)
    return short_minor - left_minor


def _update_reviews(unit: UnitOfWork, receipt: Receipt) -> None:
    holdings = unit.holdings(receipt)
    waiting = Money(holdings.get(accounts.SUSPENSE, 0), receipt.currency)
    for review in unit.reviews_about(receipt.id):
        if review.status != "open":
            continue
        if review.kind == "unmatched" and waiting.minor:
            summary = unowned_summary(receipt, waiting, review.because)
            unit.change(review, amount_minor=receipt.amount_minor, summary=summary)
        elif review.kind == "unmatched" or review.other_amount_minor == receipt.amount_minor:
            unit.resolve(review, "corrected")
