"""Whose money is it? Its payment's; else whoever the account reference names; else nobody's, for now."""

from dataclasses import dataclass

from risiti.books.arrival import Arrival
from risiti.books.folio import Folio
from risiti.books.model import Customer, Order, Payment, reference_key
from risiti.rails.notice import Movement


@dataclass(frozen=True, slots=True)
class Owner:
    customer_id: str | None = None
    order: Order | None = None
    payment: Payment | None = None
    """The payment that this money is meant to settle."""
    pushed: Payment | None = None
    """The payment that the notice points to, even one whose code is spent."""
    proven: bool = False
    """By the attempt's own URL or id, which outranks anything that a payer typed."""
    clerk: str | None = None
    disputed: bool = False
    unknown_because: str = "it names no customer"

    @property
    def known(self) -> bool:
        return bool(self.customer_id or self.order or self.payment)


def chosen(folio: Folio, customer_id: str | None, order_id: str | None, claimant: Payment | None = None) -> Owner:
    """A clerk's choice. `claimant` is the payment that the provider gives the money for, if the two disagreed."""
    if claimant and (order_id == claimant.order_id if order_id else customer_id == claimant.customer_id):
        return Owner(claimant.customer_id, folio.find(Order, claimant.order_id), claimant, clerk=folio.actor.name)
    order = folio.get(Order, order_id) if order_id else None
    return Owner(customer_id or (order.customer_id if order else None), order, clerk=folio.actor.name)


def owner_of(folio: Folio, arrival: Arrival, money: Movement, proven: Payment | None) -> Owner:
    if money.leg != "in":
        return Owner()
    if proven:
        return Owner(proven.customer_id, folio.find(Order, proven.order_id), proven, proven, proven=True)
    if arrival.customer_id or arrival.order_id:
        return chosen(folio, arrival.customer_id, arrival.order_id)
    named = _named(folio, money.account_reference)
    if len(named) == 1:
        return _by_push_code(named[0], money)
    if named:
        return Owner(disputed=True, unknown_because=f'"{money.account_reference}" fits more than one customer or order')
    if customer_id := folio.payers.get(money.payer_key or ""):
        return Owner(customer_id)
    if money.account_reference:
        return Owner(unknown_because=f'no customer or order has the reference "{money.account_reference}"')
    return Owner(unknown_because="it carries no account reference")


def name_behind(folio: Folio, reference: str | None) -> str | None:
    for owner in _named(folio, reference):
        if (customer := folio.find(Customer, owner.customer_id)) is None:
            return reference
        if customer.enabled:
            return customer.name
    return None


def _named(folio: Folio, reference: str | None) -> list[Owner]:
    key = reference_key(reference or "")
    if not key:
        return []
    named = [
        Owner(pushed.customer_id, folio.find(Order, pushed.order_id), pushed=pushed)
        for pushed in folio.filed(Payment, key)
    ]
    named += [Owner(order.customer_id, order) for order in folio.filed(Order, key)]
    # A customer and their own order under one reference are one owner.
    named += [
        Owner(customer.id)
        for customer in folio.filed(Customer, key)
        if not any(owner.customer_id == customer.id for owner in named)
    ]
    return named


def _by_push_code(owner: Owner, money: Movement) -> Owner:
    """A code that is spent, or paid with another sum long after, still leads to its order and customer."""
    pushed = owner.pushed
    if pushed and pushed.status != "completed" and (pushed.is_open or pushed.amount == money.amount):
        return Owner(owner.customer_id, owner.order, pushed, pushed)
    return owner
