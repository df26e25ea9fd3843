"""Moving a receipt's money: to the order that it pays, then to the customer's credit, else to suspense."""

from risiti.books.model import HeldBecause, Order, Payment, Receipt
from risiti.books.rules import accounts, order_states, part_payments, payment_states
from risiti.books.rules.accounts import Account
from risiti.books.rules.owners import Owner
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money

_WHY_HELD: dict[HeldBecause, str] = {
    "too_little": "it is less than what is owed",
    "wrong_currency": "it is in another currency",
    "order_closed": "the order was already paid or cancelled",
    "reversed": "it has been reversed",
}
_MORE_THAN_OWED = "it is more than was owed, and no customer is known"


def place(unit: UnitOfWork, receipt: Receipt, owner: Owner) -> None:
    """For money that has just come in."""
    source, minor = accounts.provider(receipt.connection_id), receipt.worth_minor
    if receipt.reversed_minor >= minor:  # We heard of its reversal first, so it must pay for nothing.
        unit.post(source, accounts.RETURNS, Money(minor, receipt.currency), "reversed", receipt)
        minor = 0
    _deliver(unit, receipt, owner, source, minor)


def reconsider(unit: UnitOfWork, receipt: Receipt, owner: Owner, *, reference_is_news: bool) -> None:
    """A later notice names an owner for money that is already booked."""
    if owner.proven and owner.payment and receipt.payment_id not in (None, owner.payment.id):
        summary = f"Receipt {receipt.label} is for one payment, but the provider also gives it for {owner.payment.id}."
        unit.review_receipt(receipt, "owner_differs", summary, f"payment {owner.payment.id}")
    if not owner.known or receipt.payment_id:
        return
    had_owner = bool(receipt.customer_id or receipt.order_id or receipt.assigned_by)
    same_order = receipt.order_id == owner.order_id
    if not had_owner:
        reassign(unit, receipt, owner)
    elif same_order and receipt.customer_id == owner.customer_id:
        if owner.payment and owner.proven:
            _complete_afterwards(unit, receipt, owner.payment, owner.order)
    elif owner.clerk or (receipt.assigned_by and not _is_their_payment(receipt, owner)):
        if owner.clerk or owner.proven or reference_is_news:
            summary = f"A clerk and the provider name different owners for receipt {receipt.label}."
            links = {"receipt_id": receipt.id, "payment_id": owner.payment_id}
            unit.open_review("owner_differs", receipt.id, summary, receipt.amount, "clerk", **links)
    elif owner.proven:
        reassign(unit, receipt, owner)


def reassign(unit: UnitOfWork, receipt: Receipt, owner: Owner) -> None:
    minor = take_back(unit, receipt, accounts.SUSPENSE, "reassigned")
    unit.close_reviews(receipt.id, "assigned", "unmatched")
    before = receipt.order_id or receipt.customer_id
    _deliver(unit, receipt, owner, accounts.SUSPENSE, minor)
    unit.audit(receipt, before, receipt.order_id or receipt.customer_id or receipt.payment_id or "suspense")
    unit.emit("receipt.assigned", receipt)


def add_to(unit: UnitOfWork, receipt: Receipt, owner: Owner, source: Account, minor: int) -> None:
    """More of a receipt's money has come, for the owner that it has already. It may complete a held payment."""
    is_held = owner.payment and owner.payment.status == "held" and not receipt.assigned_by
    if minor and is_held and (owner.order is None or owner.order.is_open):
        unit.post(source, accounts.SUSPENSE, Money(minor, receipt.currency), "payment", receipt)
        unit.close_reviews(receipt.id, "more came", "payment_held")
        reassign(unit, receipt, owner)
        return
    minor = _pay_order(unit, receipt, owner.order, source, minor)
    _keep_surplus(unit, receipt, owner, source, minor)
    for review in unit.reviews_about(receipt.id):
        if minor and (review.kind, review.status) == ("unmatched", "open"):
            unit.change(review, amount_minor=receipt.amount_minor)
    unit.emit("receipt.assigned", receipt)


def set_aside(unit: UnitOfWork, receipt: Receipt) -> None:
    """On a clerk's word, what waits in suspense is another system's."""
    minor = unit.holdings(receipt).get(accounts.SUSPENSE, 0)
    unit.post(accounts.SUSPENSE, accounts.OTHERS, Money(minor, receipt.currency), "not ours", receipt)
    unit.change(receipt, assigned_by=unit.actor.name)


def assign_rest(unit: UnitOfWork, receipt: Receipt, owner: Owner) -> None:
    """Gives away what waits in suspense, and leaves the rest of the receipt where it is."""
    if unit.holdings(receipt).keys() <= set(accounts.UNOWNED):
        reassign(unit, receipt, owner)
        return
    unit.change(receipt, customer_id=owner.customer_id or receipt.customer_id, assigned_by=owner.clerk)
    unit.close_reviews(receipt.id, "assigned", "unmatched")
    unit.audit(receipt, str(accounts.SUSPENSE), str(owner.order_id or owner.customer_id))
    minor = unit.holdings(receipt)[accounts.SUSPENSE]
    # The receipt names only its first order. This memo is how the books find it from any other.
    minor = _pay_order(unit, receipt, owner.order, accounts.SUSPENSE, minor, "surplus")
    _keep_surplus(unit, receipt, owner, accounts.SUSPENSE, minor)
    unit.emit("receipt.assigned", receipt)


def holds_all_of(unit: UnitOfWork, receipts: list[Receipt], order: Order) -> bool:
    held_minor = sum(unit.holdings(each).get(accounts.order(order.id), 0) for each in receipts)
    return held_minor + order.from_credit_minor == order.paid_minor


def release(unit: UnitOfWork, receipt: Receipt, order: Order) -> None:
    """Part payments of a cancelled order become credit."""
    if minor := unit.holdings(receipt).get(accounts.order(order.id), 0):
        unit.change(order, paid_minor=order.paid_minor - minor)
        unit.close_reviews(receipt.id, "order cancelled", "payment_held")
        owner = Owner(order.customer_id or receipt.customer_id, order)
        _keep_surplus(unit, receipt, owner, accounts.order(order.id), minor)
        unit.emit("receipt.assigned", receipt)


def take_back(unit: UnitOfWork, receipt: Receipt, into: Account, memo: str) -> int:
    """Empties every account in which the receipt's money rests. Returns how much that was."""
    holdings = unit.holdings(receipt)
    for account, minor in holdings.items():
        unit.post(account, into, Money(minor, receipt.currency), memo, receipt)
        if order := unit.find(Order, account.order_id):
            if order.subscription_id and order.status == "paid":  # The subscription still needs paying for.
                order_states.reopen(unit, order)
            order_states.unpay_order(unit, order, minor)
    return sum(holdings.values())


def _deliver(unit: UnitOfWork, receipt: Receipt, owner: Owner, source: Account, minor: int) -> None:
    order, payment = owner.order, owner.payment
    if order and minor and order.currency == receipt.currency:
        order_states.reopen_after_void(unit, order)
    unit.change(
        receipt,
        customer_id=owner.customer_id,
        order_id=order and order.id,
        order_reference=order and order.reference,
        payment_id=payment.id if payment else receipt.payment_id,
        assigned_by=owner.clerk or receipt.assigned_by,
    )
    in_review = False
    if payment and payment.status != "completed":
        parts = part_payments.earlier_parts(unit, payment, receipt)
        obstacle = _obstacle(Money(minor, receipt.currency), payment, order, sum(parts.values()))
        pays_off_order = obstacle == "too_little" and order is not None and minor >= order.owed.minor
        in_review = obstacle is not None and not pays_off_order
        _conclude(unit, receipt, payment, obstacle, ask=in_review)
        if obstacle is None:
            part_payments.accept(unit, parts)
            if order is None and owner.customer_id is None:
                rest_minor = max(payment.amount_minor - sum(parts.values()), 0)
                unit.post(source, accounts.SALES, Money(rest_minor, payment.currency), "payment", receipt)
                minor -= rest_minor
    minor = _pay_order(unit, receipt, order, source, minor)
    _keep_surplus(unit, receipt, owner, source, minor, ask=not in_review)


def _obstacle(worth: Money, payment: Payment, order: Order | None, earlier_minor: int = 0) -> HeldBecause | None:
    """`earlier_minor` came for this payment before, so the order's sum owed is already less by it."""
    if worth.minor == 0:
        return "reversed"
    if worth.currency != payment.currency or (order and order.currency != worth.currency):
        return "wrong_currency"
    if order and not order.is_open:
        return "order_closed"
    if worth.minor < max(payment.amount_minor - earlier_minor, order.owed.minor if order else 0):
        return "too_little"
    return None


def _conclude(
    unit: UnitOfWork, receipt: Receipt, payment: Payment, obstacle: HeldBecause | None, *, ask: bool = True
) -> None:
    if obstacle is None:
        payment_states.complete_payment(unit, payment)
        return
    payment_states.hold_payment(unit, payment, obstacle)
    if not ask or (obstacle == "reversed" and receipt.reversed_minor):
        return  # Nothing is left to decide.
    summary = f"{receipt.amount} came for a payment of {payment.amount} and cannot complete it: {_WHY_HELD[obstacle]}."
    unit.review_receipt(receipt, "payment_held", summary)


def _complete_afterwards(unit: UnitOfWork, receipt: Receipt, payment: Payment, order: Order | None) -> None:
    """The money is where this payment would have put it. Only the payment does not know yet."""
    unit.change(receipt, payment_id=payment.id)
    if payment.status == "completed":
        return
    obstacle = _obstacle(Money(sum(unit.holdings(receipt).values()), receipt.currency), payment, None)
    if order and not obstacle:
        paid_it = order.status == "paid" and accounts.order(order.id) in unit.holdings(receipt)
        taken = _has_completed_payment(unit, order)
        obstacle = None if paid_it and not taken else "too_little" if order.is_open else "order_closed"
    _conclude(unit, receipt, payment, obstacle)


def complete_held(unit: UnitOfWork, receipt: Receipt, order: Order) -> None:
    """The receipt has paid the order after all, so the order is no longer what holds up its payment."""
    payment = unit.find(Payment, receipt.payment_id)
    if payment is None or (payment.held_because, payment.order_id) != ("order_closed", order.id):
        return
    worth = Money(sum(unit.holdings(receipt).values()), receipt.currency)
    if not (_obstacle(worth, payment, None) or _has_completed_payment(unit, order)):
        payment_states.complete_payment(unit, payment)
    unit.close_reviews(receipt.id, "corrected", "payment_held")
    review_suspense(unit, receipt)


def review_suspense(unit: UnitOfWork, receipt: Receipt) -> None:
    """For a receipt whose review may have closed on another question. Money in suspense is never without one."""
    minor = unit.holdings(receipt).get(accounts.SUSPENSE, 0)
    if minor and not any(review.status == "open" for review in unit.reviews_about(receipt.id)):
        unit.review_unowned(receipt, Money(minor, receipt.currency), _MORE_THAN_OWED)


def _has_completed_payment(unit: UnitOfWork, order: Order) -> bool:
    rounds = (each.order_round for each in unit.payments_on(order) if each.status == "completed")
    return order.times_reopened in rounds


def _pay_order(
    unit: UnitOfWork, receipt: Receipt, order: Order | None, source: Account, minor: int, memo: str = "payment"
) -> int:
    """Returns what is left."""
    if minor == 0 or order is None or not order.is_open or order.currency != receipt.currency:
        return minor
    part = min(minor, order.owed.minor)
    unit.post(source, accounts.order(order.id), Money(part, receipt.currency), memo, receipt)
    order_states.pay_order(unit, order, part)
    if order.status == "paid" and part < order.amount_minor:
        unit.enqueue(part_payments.CLOSE_REVIEWS_JOB, "", order.id)
    return minor - part


def _keep_surplus(
    unit: UnitOfWork, receipt: Receipt, owner: Owner, source: Account, minor: int, *, ask: bool = True
) -> None:
    if minor == 0:
        return
    left = Money(minor, receipt.currency)
    terms = unit.terms_of(receipt.connection_id) if receipt.connection_id else None
    if owner.customer_id:
        unit.post(source, accounts.customer(owner.customer_id), left, "credit", receipt)
    elif terms and terms.shared and not (owner.known or owner.attempt or owner.disputed or owner.asked_about):
        unit.post(source, accounts.OTHERS, left, "another system's", receipt)
    else:
        unit.post(source, accounts.SUSPENSE, left, "unmatched", receipt)
        why = _MORE_THAN_OWED if owner.known else owner.unknown_because
        if ask:
            unit.review_unowned(receipt, left, why)


def _is_their_payment(receipt: Receipt, owner: Owner) -> bool:
    """The clerk chose the right customer, and the notice only adds which of their orders it was for."""
    return (
        owner.proven and not receipt.order_id and bool(owner.customer_id) and receipt.customer_id == owner.customer_id
    )
