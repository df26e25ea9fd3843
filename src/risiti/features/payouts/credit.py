"""Whether a customer's credit covers what is about to be sent."""

from risiti.books.model import Customer, Payout, Receipt
from risiti.books.rules import accounts, reversals
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.errors import Conflict
from risiti.features.customers.customers import credit_minor
from risiti.infra.db import Sql
from risiti.rails.notice import Failure

GONE = Failure("decline", "credit_gone", "The customer's credit no longer covers the payout.")


async def require(db: Sql, customer: Customer, amount: Money) -> None:
    """The answer holds only for as long as the customer is locked."""
    credit = Money(max(await credit_minor(db, customer.tenant_id, customer.id, amount.currency), 0), amount.currency)
    if credit.minor < amount.minor:
        raise Conflict(
            f"{customer.name} has only {credit} of credit, counting payouts and refunds under way. To return money "
            "that has paid for something, refund its receipt. With a `destination`, a refund goes as a payout.",
            code="too-little-credit",
            credit_minor=credit.minor,
        )


async def is_gone(db: Sql, payout: Payout) -> bool:
    """Whether money that an open payout reserved has since been taken back from its customer."""
    customer_id = payout.customer_id
    return customer_id is not None and await credit_minor(db, payout.tenant_id, customer_id, payout.currency) < 0


async def require_not_paid_out(tx: Sql, unit: UnitOfWork, original: Receipt, amount: Money) -> None:
    """A receipt whose money has gone back by a payout from the credit must not go back again by a refund."""
    if original.customer_id is None:
        return
    paid_out_minor = await tx.fetchval(
        """SELECT coalesce(sum(amount_minor), 0)::bigint FROM payouts
           WHERE tenant_id = $1 AND customer_id = $2 AND currency = $3 AND created_at >= $4
             AND status NOT IN ('failed', 'reversed')""",
        *(original.tenant_id, original.customer_id, original.currency, original.created_at),
    )
    if not paid_out_minor:
        return
    theirs = accounts.customer(original.customer_id)
    balance_minor = await credit_minor(tx, original.tenant_id, original.customer_id, original.currency)
    room_minor = max(unit.holdings(original).get(theirs, 0) - paid_out_minor, balance_minor, 0)
    if dict(reversals.sources(unit, original, amount.minor)).get(theirs, 0) > room_minor:
        raise Conflict(
            f"{Money(paid_out_minor, original.currency)} of the customer's credit has gone into payouts since receipt "
            f"{original.label} came, so only {Money(room_minor, original.currency)} can be refunded from the credit.",
            code="refund-exceeds-receipt",
            refundable_minor=room_minor,
        )
