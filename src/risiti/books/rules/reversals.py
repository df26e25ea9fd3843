"""Money that goes back: a reversal, a refund or a lost dispute, by any route, before or after its original.

A reversal has a receipt of its own, which moves money from `returns` to the provider. `take_back` then refills
`returns` from wherever the original's money rests. A loss that is won back is a reversal of that reversal, and
`_give_back` is the opposite of `take_back`.
"""

from risiti.books.model import Order, Payment, Receipt
from risiti.books.rules import accounts, allocation, matching, order_states, payout_credit
from risiti.books.rules.accounts import Account, Kind
from risiti.books.rules.owners import Owner
from risiti.books.rules.unit_of_work import ONCE, UnitOfWork
from risiti.common.money import Money
from risiti.rails.notice import Movement


def original_of(unit: UnitOfWork, money: Movement) -> Receipt | None:
    found = (unit.receipt_under(money.reverses_leg, key) for key in money.reverses)
    return next((each for each in found if each and each.currency == money.amount.currency), None)


def by_original(unit: UnitOfWork, money: Movement) -> list[Receipt]:
    """Two reports of reversing one receipt are one reversal if there is not enough of it for two."""
    original, twin = original_of(unit, money), lookalike(unit, money)
    if twin is None:
        return []
    if original:
        is_proven = original.reversed_minor + money.amount.minor > original.amount_minor
    else:
        is_proven = money.network is not None and unit.networks[money.network].reverses_only_whole
    return [twin] if is_proven else []


def lookalike(unit: UnitOfWork, money: Movement) -> Receipt | None:
    original = original_of(unit, money)
    others = [each for key in money.reverses for each in unit.reversals_naming(key)]
    others += unit.reversals_of(original) if original else []
    if money.stands_alone:  # No provider reports it under another key, but a clerk may have entered it.
        others = [each for each in others if each.on_clerks_word]
    if original and original.connection_id:  # What was handed back in cash never passed through the provider.
        others = [each for each in others if each.connection_id]
    return next((each for each in others if matching.may_be(unit, each, money)), None)


def left_minor(unit: UnitOfWork, original: Receipt) -> int:
    """What has not gone back and is not being refunded."""
    under_way_minor = sum(each.amount_minor for each in unit.open_refunds_of(original.id))
    return max(original.amount_minor - original.reversed_minor - under_way_minor, 0)


def link(unit: UnitOfWork, receipt: Receipt, money: Movement) -> None:
    """Ties a reversal to its original, whichever of the two this receipt is."""
    if receipt.leg == "reversal":
        if original := original_of(unit, money):
            _tie(unit, receipt, original)
        elif receipt.reverses_id is None and receipt.direction == "out":
            summary = f"{receipt.amount} was taken back ({receipt.label}) for a payment that is not in the books."
            unit.review_receipt(receipt, "stray_reversal", summary, ONCE)
    elif receipt.leg != "fee":
        for key in money.keys:
            for early in unit.reversals_naming(key):
                if early.direction != receipt.direction and early.currency == receipt.currency:
                    _tie(unit, early, receipt)


def recast(unit: UnitOfWork, paid_out: Receipt, original: Receipt) -> None:
    """A payout's money is the return of this payment. Its keys stay those of money out, as its provider reports it."""
    unit.post(accounts.RETURNS, accounts.PAYOUTS, paid_out.amount, "reversal", paid_out)
    unit.change(paid_out, leg="reversal", reverses_key=unit.keys_of(original)[0].key)
    _tie(unit, paid_out, original)


def _tie(unit: UnitOfWork, reversal: Receipt, original: Receipt) -> None:
    if reversal.reverses_id or reversal.merged_into:
        return
    unit.change(reversal, reverses_id=original.id)
    unit.change(original, reversed_minor=original.reversed_minor + reversal.amount_minor - reversal.reversed_minor)
    unit.emit("receipt.reversed", original)
    unit.close_reviews(reversal.id, "matched", "stray_reversal")
    matching.reconsider_lookalikes(unit, reversal)
    if original.leg == "reversal":
        # A refund that went as a payout comes back as one.
        as_payout = Money(unit.balances(reversal)[accounts.PAYOUTS], reversal.currency)
        unit.post(accounts.PAYOUTS, accounts.RETURNS, as_payout, "payout returned", reversal)
        unit.close_reviews(original.id, "won", "stray_reversal")
        if disputed := unit.find(Receipt, original.reverses_id):
            _lessen(unit, disputed, reversal.amount_minor)


def _lessen(unit: UnitOfWork, original: Receipt, minor: int) -> None:
    """Less of the original has gone back than was booked."""
    unit.change(original, reversed_minor=original.reversed_minor - minor)
    if original.reversed_minor <= original.amount_minor:
        unit.close_reviews(original.id, "corrected", "stray_reversal")
    if original.leg == "in":
        _give_back(unit, original)
    else:
        payout_credit.follow(unit, original)


def untie(unit: UnitOfWork, void: Receipt) -> None:
    """A reversal proved to be the same as another."""
    if original := unit.find(Receipt, void.reverses_id):
        _lessen(unit, original, void.amount_minor)


def sources(unit: UnitOfWork, original: Receipt, minor: int) -> list[tuple[Account, int]]:
    """Where to take from: what nobody owns, then credit, then what its surplus paid for, and its own order last."""

    def rank(account: Account) -> tuple[bool, bool, bool]:
        return account not in accounts.UNOWNED, account.kind is not Kind.CUSTOMER, account.order_id == original.order_id

    holdings, found = unit.holdings(original), []
    for account in sorted(holdings, key=rank):
        if part := min(minor, holdings[account]):
            found.append((account, part))
            minor -= part
    return found


def take_back(unit: UnitOfWork, original: Receipt) -> None:
    """Takes from the owner as much as has been reversed and not yet taken. Safe to repeat."""
    if original.leg != "in":
        return
    is_whole = original.reversed_minor >= original.worth_minor
    for account, minor in sources(unit, original, due_minor(unit, original)):
        unit.post(account, accounts.RETURNS, Money(minor, original.currency), "reversed", original)
        if order := unit.find(Order, account.order_id):
            order_states.unpay_order(unit, order, minor, partly=not is_whole)
    balances = unit.balances(original)
    if balances[accounts.RETURNS] >= original.worth_minor:  # What is left is the fee that the payer had added.
        unit.post(
            accounts.FEES, accounts.RETURNS, Money(due_minor(unit, original), original.currency), "reversed", original
        )
        unit.close_reviews(original.id, "reversed", "unmatched", "payment_held", "owner_differs")
    elif not balances[accounts.SUSPENSE] and not balances[accounts.RESERVED]:
        unit.close_reviews(original.id, "reversed", "unmatched")
    if original.reversed_minor > original.amount_minor:
        gone = Money(original.reversed_minor, original.currency)
        summary = f"{gone} has been taken back for receipt {original.label}, which was for {original.amount}."
        unit.review_receipt(original, "stray_reversal", summary, f"more {gone.minor}")
    else:
        unit.close_reviews(original.id, "merged", "stray_reversal")


def _give_back(unit: UnitOfWork, original: Receipt) -> None:
    """Returns to the owner what was taken from them and is reversed no longer. What was taken last returns first."""
    taken_minor = unit.balances(original)[accounts.RETURNS]
    minor = taken_minor - original.reversed_minor
    if minor <= 0:
        return
    order, payment = unit.find(Order, original.order_id), unit.find(Payment, original.payment_id)

    def refill(account: Account, room_minor: int) -> int:
        part = max(min(minor, room_minor), 0)
        unit.post(accounts.RETURNS, account, Money(part, original.currency), "reversal undone", original)
        return part

    minor -= refill(accounts.FEES, taken_minor - original.worth_minor)
    is_held = payment is not None and payment.status == "held"
    further = [unit.find(Order, account.order_id) for account in unit.holdings(original)]
    for paid in dict.fromkeys([] if is_held else filter(None, [order, *further])):
        if paid.status == "paid" and paid.currency == original.currency:
            part = refill(accounts.order(paid.id), paid.owed.minor)
            unit.change(paid, paid_minor=paid.paid_minor + part)
            minor -= part
    if payment and not (is_held or order or original.customer_id):
        minor -= refill(accounts.SALES, payment.amount_minor - unit.balances(original)[accounts.SALES])

    owner = Owner(original.customer_id, order, payment)
    if order and order.status == "reversed":  # The merchant has been told so, and an order is paid only once.
        why = f"it came back after order {order.reference} was reversed"
        owner = Owner(original.customer_id, disputed=True, unknown_because=why)
        if original.customer_id:
            summary = f"{Money(minor, original.currency)} of receipt {original.label} is now credit, because {why}."
            unit.review_receipt(original, "concern", summary)
    allocation.add_to(unit, original, owner, accounts.RETURNS, minor)


def due_minor(unit: UnitOfWork, original: Receipt) -> int:
    """What has been reversed, and not yet taken from the owner."""
    return max(min(original.reversed_minor, original.amount_minor) - unit.balances(original)[accounts.RETURNS], 0)
