"""Whose money is it? Its payment's, its virtual account's, or whoever the reference names; else nobody's, for now."""

from dataclasses import dataclass, replace

from risiti.books.model import Customer, Order, Payment, reference_key
from risiti.books.received import ReceivedNotice
from risiti.books.rules import deposits, payers
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.rails.notice import Movement


@dataclass(frozen=True, slots=True)
class Owner:
    customer_id: str | None = None
    order: Order | None = None
    payment: Payment | None = None
    """The payment that this money is meant to settle."""
    attempt: Payment | None = None
    """The payment that the notice points to, even one whose code is spent."""
    proven: bool = False
    """By the attempt's own URL or id, which outranks anything that a payer typed."""
    clerk: str | None = None
    disputed: bool = False
    asked_about: bool = False
    """Someone looked it up, so it is not taken for another system's."""
    unknown_because: str = "it names no customer"

    @property
    def order_id(self) -> str | None:
        return self.order.id if self.order else None

    @property
    def payment_id(self) -> str | None:
        return self.payment.id if self.payment else None

    @property
    def known(self) -> bool:
        return bool(self.customer_id or self.order or self.payment)


def chosen(unit: UnitOfWork, customer_id: str | None, order_id: str | None, claimant: Payment | None = None) -> Owner:
    """A clerk's choice. `claimant` is the payment that the provider gives the money for, if the two disagreed."""
    if claimant and (order_id == claimant.order_id if order_id else customer_id == claimant.customer_id):
        return Owner(claimant.customer_id, unit.find(Order, claimant.order_id), claimant, clerk=unit.actor.name)
    order = unit.get(Order, order_id) if order_id else None
    return Owner(customer_id or (order.customer_id if order else None), order, clerk=unit.actor.name)


def of_payment(unit: UnitOfWork, payment: Payment, *, proven: bool = False) -> Owner:
    return Owner(payment.customer_id, unit.find(Order, payment.order_id), payment, payment, proven=proven)


def as_meant(unit: UnitOfWork, money: Movement) -> Movement:
    """Puts first a reading that names somebody, since the receipt keeps only one to compare with later notices."""
    if not money.other_readings:
        return money
    first, *others = sorted(money.readings, key=lambda reading: not _named(unit, reading))
    return replace(money, account_reference=first, other_readings=tuple(others))


def owner_of(unit: UnitOfWork, received: ReceivedNotice, money: Movement, proven: Payment | None) -> Owner:
    if money.leg != "in":
        return Owner()
    if proven:
        return of_payment(unit, proven, proven=True)
    if received.customer_id or received.order_id:
        return chosen(unit, received.customer_id, received.order_id)
    virtual_accounts = deposits.accounts_named(unit, received.connection_id, money)
    if customer_id := deposits.depositor(virtual_accounts, money):
        return Owner(customer_id)
    owner = _by_reference_or_payer(unit, received, money)
    # The number has changed hands. It may still be a former holder's account number, or be remembered as theirs.
    if virtual_accounts and (not owner.known or any(owner.customer_id == it.customer_id for it in virtual_accounts)):
        why = f"the bank account {money.account_reference} was a customer's, and may be someone else's now"
        return Owner(disputed=True, unknown_because=why)
    return owner


def _by_reference_or_payer(unit: UnitOfWork, received: ReceivedNotice, money: Movement) -> Owner:
    named = list(dict.fromkeys(owner for reading in money.readings for owner in _meant(unit, reading, money)))
    if len(named) == 1:
        return _by_prompt_code(named[0], money)
    if named and named[0].customer_id and all(each.customer_id == named[0].customer_id for each in named):
        return Owner(named[0].customer_id)
    if named:
        whom = " and ".join(_describe(unit, each) for each in named)
        return Owner(disputed=True, unknown_because=f"its reference fits more than one owner: {whom}")
    if money.payer_key and (customer_id := unit.customer_remembered_for(money.payer_key)):
        return Owner(customer_id)
    if money.account_reference:
        return Owner(unknown_because=f'no customer or order has the reference "{money.account_reference}"')
    if (received.attempt_id or "").startswith("lkp_"):
        return Owner(asked_about=True, unknown_because="it was looked up, and the answer gives no account reference")
    if money.narration:
        return Owner(unknown_because=f'its narration, "{money.narration}", marks no account reference')
    return Owner(unknown_because="it carries no account reference")


def _meant(unit: UnitOfWork, reference: str, money: Movement) -> list[Owner]:
    """Those whom the reference fits, less those whom the rest of the notice rules out."""

    def pays_from_their_phone(owner: Owner) -> bool:
        customer = unit.find(Customer, owner.customer_id)
        return customer is not None and payers.may_be_from(money, customer.phone)

    def takes_money(owner: Owner) -> bool:
        return owner.order is None or (owner.order.is_open and owner.order.currency == money.amount.currency)

    def is_exactly_it(owner: Owner) -> bool:
        return owner.order is not None and (owner.order.reference, owner.order.owed) == (reference, money.amount)

    named = _named(unit, reference)
    if len(named) > 1:
        for fits in (pays_from_their_phone, takes_money):
            named = list(filter(fits, named)) or named
        # Spelling and sum together choose between orders. A customer may pay any sum, so they never rule one out.
        if all(owner.order for owner in named):
            named = list(filter(is_exactly_it, named)) or named
    return named


def _describe(unit: UnitOfWork, owner: Owner) -> str:
    if owner.attempt:
        return f"payment {owner.attempt.id}"
    if owner.order:
        return f"order {owner.order.reference}"
    return f"customer {unit.get(Customer, str(owner.customer_id)).account_number}"


def name_behind(unit: UnitOfWork, reference: str | None) -> str | None:
    for owner in _named(unit, reference):
        if (customer := unit.find(Customer, owner.customer_id)) is None:
            return reference
        if customer.enabled:
            return customer.name
    return None


def _named(unit: UnitOfWork, reference: str | None) -> list[Owner]:
    key = reference_key(reference or "")
    if not key:
        return []
    named = [Owner(order.customer_id, order) for order in unit.orders_with_reference(key)]
    if attempt := unit.prompt_with_code(key):
        named.insert(0, Owner(attempt.customer_id, unit.find(Order, attempt.order_id), attempt=attempt))
    # A customer and their own open order under one reference are one owner.
    owing = {owner.customer_id for owner in named if owner.order and owner.order.is_open}
    if (customer := unit.customer_with_account(key)) and customer.id not in owing:
        named.append(Owner(customer.id))
    return named


def _by_prompt_code(owner: Owner, money: Movement) -> Owner:
    """A code that is spent, or paid with another sum long after, still leads to its order and customer."""
    attempt = owner.attempt
    if attempt and attempt.status != "completed" and (attempt.is_open or attempt.amount == money.amount):
        return Owner(owner.customer_id, owner.order, attempt, attempt)
    return owner
