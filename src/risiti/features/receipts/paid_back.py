"""A payment that went back by a plain payout. That money is booked, so a clerk's reversal must not book it again."""

from risiti.books.model import Payout, Receipt
from risiti.books.rules import payers, reversals
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.errors import Conflict
from risiti.infra.db import Sql, columns


async def payouts_like(db: Sql, original: Receipt, amount: Money) -> list[Payout]:
    """Those of this sum, since the payment, that may have gone to its payer and return no other payment."""
    rows = await db.fetch(
        f"""SELECT {columns(Payout)} FROM payouts
            WHERE tenant_id = $1 AND created_at >= $2 AND (amount_minor, currency) = ($3, $4)
              AND kind = 'payout' AND status <> 'failed' AND status <> 'reversed'
              AND NOT EXISTS (SELECT FROM receipts
                              WHERE (tenant_id, id) = ($1, payouts.receipt_id) AND reverses_id IS NOT NULL)
            ORDER BY created_at""",
        *(original.tenant_id, original.occurred_at, amount.minor, amount.currency),
    )
    return [payout for row in rows if _may_be_to_payer(payout := Payout(**row), original)]


def _may_be_to_payer(payout: Payout, original: Receipt) -> bool:
    agree = payers.phones_agree((payout.destination or {}).get("phone"), original.payer_phone)
    return payout.connection_id == original.connection_id if agree is None else agree


def question(payout: Payout) -> Conflict:
    if payout.customer_id:
        remedy = "it has come off the customer's credit, and nothing more needs booking"
    elif payout.receipt_id:
        remedy = f"give its receipt {payout.receipt_id} as `same_as`"
    else:
        remedy = "wait until it completes, and give its receipt as `same_as`"
    return Conflict(
        f"Payout {payout.id} of {payout.amount} may have returned this payment already. If it did, {remedy}. "
        "If this is other money, send `separate: true`.",
        payout=payout.id,
        receipt=payout.receipt_id,
    )


def book(unit: UnitOfWork, paid_out: Receipt, original: Receipt) -> None:
    if paid_out.leg != "out" or paid_out.reversed_minor:
        raise Conflict(f"Receipt {paid_out.label} has just changed. Look at it again.")
    reversals.recast(unit, paid_out, original)
    reversals.take_back(unit, original)
