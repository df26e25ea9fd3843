"""A payment's states. It only moves right, so a stale notice undoes nothing.

pending → processing → failed | cancelled | abandoned → held → completed
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from risiti.books.model import PASSED_OVER, HeldBecause, Obstacle, Order, Payment, Try
from risiti.books.rules import order_states
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.errors import Conflict
from risiti.idempotency import Keyed
from risiti.rails.collecting import PayChannel
from risiti.rails.notice import Failure

POLL_JOB = "payment.poll"
FIRST_POLL = timedelta(seconds=5)
"""In the audit trail, with a note of the connection and the reason."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    keyed: Keyed
    tries: tuple[Try, ...]
    """One for each connection that the request names."""
    amount: Money
    reference: str | None
    customer_id: str | None
    subscription_id: str | None = None
    order_reference: str | None
    replace: bool
    return_url: str | None
    description: str | None = None
    payer_name: str | None = None
    network: str | None = None
    channels: tuple[PayChannel, ...] = ()
    metadata: dict[str, Any]

    @property
    def first(self) -> Try:
        return next(each for each in self.tries if not each["obstacle"])


def start(unit: UnitOfWork, draft: Draft, code: str | None) -> Payment:
    order = _order_ready_for(unit, draft, draft.order_reference) if draft.order_reference else None
    first = draft.first
    payment = unit.add(
        Payment,
        "pay",
        connection_id=first["connection"],
        idempotency_key=draft.keyed.key,
        request_hash=draft.keyed.request_hash,
        reference=draft.reference,
        provider_reference=first["provider_reference"],
        code=code,
        customer_id=order.customer_id if order else draft.customer_id,
        subscription_id=order.subscription_id if order else draft.subscription_id,
        order_id=order and order.id,
        order_reference=draft.order_reference,
        amount_minor=draft.amount.minor,
        currency=draft.amount.currency,
        phone=first["phone"],
        email=first["email"],
        return_url=draft.return_url,
        description=draft.description,
        payer_name=draft.payer_name,
        network=draft.network,
        channels=draft.channels,
        tries=draft.tries if len(draft.tries) > 1 else (),
        metadata=draft.metadata,
    )
    unit.audit(payment, None, payment.status)
    _audit_obstacles(unit, payment, draft.tries)
    unit.enqueue(POLL_JOB, payment.connection_id, payment.id, unit.now + FIRST_POLL)
    if order:
        unit.set_status(order, "processing")
    return payment


def with_obstacles(tries: tuple[Try, ...], obstacles: Mapping[str, Obstacle]) -> tuple[Try, ...]:
    """`obstacles` are by connection."""
    return tuple(each | {"obstacle": obstacles.get(each["connection"], each["obstacle"])} for each in tries)


def about_to_send(unit: UnitOfWork, payment: Payment) -> None:
    note = f"Through {payment.connection_id}." if payment.tries else None
    unit.set_status(payment, "processing", note, outcome_unknown=True, awaits_try=False)


def pass_over(unit: UnitOfWork, payment: Payment, obstacles: Mapping[str, Obstacle]) -> Try | None:
    """Notes why the current try, and perhaps later ones, came to nothing. Gives the next one, if any is left."""
    unit.change(payment, tries=with_obstacles(payment.tries, obstacles))
    remaining = payment.tries[-len(payment.later_tries) - 1 :]
    _audit_obstacles(unit, payment, remaining)
    return next((each for each in remaining if not each["obstacle"]), None)


def move(unit: UnitOfWork, payment: Payment, to: Try, code: str | None) -> None:
    """An earlier prompt's code and phone stay, so that money under that code would still find the payment."""
    unit.change(
        payment,
        connection_id=to["connection"],
        provider_reference=to["provider_reference"],
        code=code,
        phone=to["phone"] or payment.phone,
        email=to["email"],
        failure=None,
        outcome_unknown=False,
        awaits_try=True,
    )


def _audit_obstacles(unit: UnitOfWork, payment: Payment, tries: tuple[Try, ...]) -> None:
    """Those up to the try that goes ahead."""
    for each in tries:
        if not (obstacle := each["obstacle"]):
            break
        unit.audit(payment, payment.status, PASSED_OVER, f"{each['connection']}: {obstacle['summary']}")


def _order_ready_for(unit: UnitOfWork, draft: Draft, reference: str) -> Order:
    order = order_states.by_reference(unit, reference)
    if order is None:
        return order_states.add(unit, reference, draft.amount, draft.customer_id, draft.subscription_id, draft.metadata)
    if not order.is_open:
        detail = f"Order {reference} is {order.status}. A new order needs a new reference."
        raise Conflict(detail, code="order-closed", order=order.id)
    if draft.customer_id not in (None, order.customer_id):
        detail = f"Order {reference} is not that customer's.{how_to_correct(order)}"
        raise Conflict(detail, code="order-differs", order=order.id)
    if draft.subscription_id not in (None, order.subscription_id):
        raise Conflict(f"Order {reference} is not for that subscription.", code="order-differs", order=order.id)
    if draft.amount != order.owed:
        raise Conflict(
            "A payment is for all that its order still owes: "
            f"amount_minor {order.owed.minor}, currency {order.currency}.{how_to_correct(order)}",
            code="order-differs",
            order=order.id,
        )
    if earlier := order_states.open_payment(unit, order):
        if not draft.replace:
            raise Conflict(
                f"Payment {earlier.id} is still open on order {reference}. Wait for it, or send `replace: true`.",
                code="payment-in-progress",
                payment=earlier.id,
            )
        end_payment(unit, earlier, "cancelled")
    return order


def how_to_correct(order: Order) -> str:
    """A sentence to end a refusal with, if the order can still be changed."""
    if order.paid_minor or not order.is_open:
        return ""
    first = "cancel its open payment, then " if order.status == "processing" else ""
    return f" If the order is wrong, {first}correct it with PATCH /v1/orders/{order.id}."


def end_payment(
    unit: UnitOfWork,
    payment: Payment,
    status: Literal["failed", "cancelled", "abandoned"],
    failure: Failure | None = None,
) -> None:
    """Without money. Only the provider's "no" settles whether there may yet be some."""
    if not payment.is_open:
        return
    unit.set_status(
        payment,
        status,
        failure.code if failure else None,
        failure=failure.as_json() if failure else payment.failure,
        outcome_unknown=payment.outcome_unknown and status != "failed",
    )
    unit.emit(f"payment.{status}", payment)
    _free_order(unit, payment)


def hold_payment(unit: UnitOfWork, payment: Payment, because: HeldBecause) -> None:
    if payment.has_money:
        return
    was_open = payment.is_open
    unit.set_status(
        payment, "held", because, held_because=because, late=not was_open, outcome_unknown=False, failure=None
    )
    unit.emit("payment.held", payment)
    if was_open:
        _free_order(unit, payment)


def complete_payment(unit: UnitOfWork, payment: Payment) -> None:
    late = payment.late or not (payment.is_open or payment.has_money)
    cleared = {"outcome_unknown": False, "failure": None, "held_because": None}
    unit.set_status(payment, "completed", "late" if late else None, late=late, completed_at=unit.now, **cleared)
    if order := unit.find(Order, payment.order_id):
        unit.change(payment, order_round=order.times_reopened)
    unit.emit("payment.completed", payment)


def _free_order(unit: UnitOfWork, payment: Payment) -> None:
    order = unit.find(Order, payment.order_id)
    if order and order.status == "processing":
        unit.set_status(order, "pending")
