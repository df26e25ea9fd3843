"""A person says whose money a receipt is."""

from risiti.books.model import Order, Receipt
from risiti.books.rules import accounts, allocation, order_states, owners
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.errors import Conflict, Invalid


def assign(
    unit: UnitOfWork,
    receipt: Receipt,
    owner: owners.Owner,
    *,
    whole: bool,
    remember_payer: bool,
    reverse_order: bool,
    reason: str | None,
) -> None:
    """Gives the owner what waits in suspense or, with `whole`, all of the receipt's money."""
    holdings = unit.holdings(receipt)
    if not holdings:
        raise Conflict(f"Receipt {receipt.label} holds no money to assign.")
    if unit.open_refunds_of(receipt.id):
        raise Conflict(f"A refund of receipt {receipt.label} is under way. Assign what is left once it ends.")
    if remember_payer:
        if not receipt.payer_key or not owner.customer_id:
            raise Invalid("remember_payer", "needs a customer, and a payer whose number is not masked.")
        unit.writes.remembered_payers[receipt.payer_key] = owner.customer_id
    in_place = (receipt.customer_id, receipt.order_id) == (owner.customer_id, owner.order_id)
    if in_place and not holdings.keys() & set(accounts.UNOWNED):
        return
    paid = [order for each in holdings if (order := unit.find(Order, each.order_id)) and order.status == "paid"]
    if whole and owner.order in paid and owner.order_id != receipt.order_id:  # Its surplus went there before.
        return
    if owner.order:
        order_states.reopen_after_void(unit, owner.order)
        _check_takes(owner.order, owner.customer_id, receipt)
    waiting_minor = holdings.get(accounts.SUSPENSE, 0)
    moves_all = whole or reverse_order or not waiting_minor
    # When a receipt has paid an order and has more, the clerk may mean only what is over.
    if moves_all and paid and len(holdings) > 1 and (owner.order or waiting_minor) and not reverse_order:
        if not (owner.order and waiting_minor >= owner.order.owed.minor):
            raise _would_reverse(receipt, paid[0], waiting_minor)
        moves_all = False
    if reason:
        unit.audit(receipt, None, "note", reason)
    if moves_all:
        allocation.reassign(unit, receipt, owner)
    else:
        allocation.assign_rest(unit, receipt, owner)


def _would_reverse(receipt: Receipt, order: Order, waiting_minor: int) -> Conflict:
    remedy = "answer the receipt's review" if waiting_minor else "pay the other order from credit"
    return Conflict(
        f"Receipt {receipt.label} has paid order {order.reference}, which moving it would reverse. "
        f"To use only what is over, {remedy}. To move it all, set `reverse_order`.",
        code="would-reverse-order",
        order=order.id,
    )


def _check_takes(order: Order, customer_id: str | None, receipt: Receipt) -> None:
    if not order.is_open:
        raise Conflict(f"Order {order.reference} is {order.status}, so it takes no more money.")
    if order.currency != receipt.currency:
        raise Invalid("order", f"is in {order.currency}, and this money is in {receipt.currency}.")
    if order.customer_id not in (None, customer_id):
        raise Invalid("order", "is another customer's.")
