"""Payouts that may repeat one which was paid between a backup and its restore, and which the books never saw."""

from datetime import datetime, timedelta

from pydantic_core import to_json

from risiti.books.model import Payout, Receipt, ReviewKind
from risiti.books.received import ReceivedNotice
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.payout_states import REPEAT_REVIEWS
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.infra.audit import Actor
from risiti.infra.db import Row, Sql, columns
from risiti.rails.notice import Notice, Paid
from risiti.tenants.tenants import Tenant

# After this, money that a person has been asked about once holds nothing up. Else a weekly wage would wait for ever.
_ASKED_AGAIN_FOR = timedelta(days=30)

# A day either side allows for rows that bear only a date, and for a transfer that was in flight. A refund can take
# weeks, but it names its original.
_UNEXPLAINED = f"""
    SELECT {columns(Receipt)} FROM receipts
    WHERE tenant_id = $1 AND (amount_minor, currency) = ($2, $3) AND direction = 'out' AND created_at >= $4
      AND payout_id IS NULL AND merged_into IS NULL AND reversed_minor < amount_minor
      AND occurred_at >= $4::timestamptz - interval '1 day'
      AND CASE WHEN $6::text IS NULL THEN leg = 'out' AND occurred_at <= $5::timestamptz + interval '1 day'
               ELSE reverses_id = $6 END
      AND coalesce(right(payer_phone, 3) = right($7, 3), true)  -- all that a masked number shows
      AND ($8 OR NOT EXISTS (
          SELECT FROM reviews WHERE tenant_id = $1 AND receipt_id = receipts.id AND resolution = 'send'))
    ORDER BY EXISTS (  -- so that two payouts of one amount are each shown a receipt of their own
            SELECT FROM reviews
            WHERE tenant_id = $1 AND receipt_id = receipts.id AND status = 'open' AND payout_id <> $9),
        occurred_at, id
    LIMIT 1"""


async def unexplained_receipt(db: Sql, tenant: Tenant, payout: Payout, now: datetime) -> Receipt | None:
    """Money that left in the lost time, that fits this payout, and that no other payout accounts for."""
    row = await db.fetchrow(
        _UNEXPLAINED,
        *(tenant.id, payout.amount_minor, payout.currency, tenant.lost_since, tenant.lost_until),
        None if payout.destination else payout.refund_of,
        (payout.destination or {}).get("phone"),
        bool(tenant.held_since or (tenant.lost_until and now < tenant.lost_until + _ASKED_AGAIN_FOR)),
        payout.id,
    )
    return Receipt(**row) if row else None


async def cleared_at(db: Sql, payout: Payout) -> datetime | None:
    """When a person said that it is no repeat."""
    at: datetime | None = await db.fetchval(
        "SELECT max(resolved_at) FROM reviews WHERE tenant_id = $1 AND payout_id = $2 AND resolution = 'send'",
        *(payout.tenant_id, payout.id),
    )
    return at


async def open_review(books: Books, actor: Actor, id: str, receipt: Receipt | None, why: str) -> None:
    """With the receipt that it fits, or with none if nobody can say what left."""
    kind: ReviewKind = "payout_repeat" if receipt else "payout_unchecked"

    def ask(unit: UnitOfWork) -> None:
        payout, receipt_id = unit.get(Payout, id), receipt.id if receipt else None
        is_cleared = any(each.resolution == "send" for each in unit.reviews_about(id))
        if payout.status == "pending" and not is_cleared:
            unit.close_reviews(id, "replaced", *(each for each in REPEAT_REVIEWS if each != kind))
            summary = f"This {payout.kind} of {payout.amount} has not been sent, as it may have been paid before. {why}"
            review = unit.open_review(kind, id, summary, payout.amount, payout_id=id, receipt_id=receipt_id)
            unit.change(review, summary=summary, receipt_id=receipt_id)

    await books.change(actor, LoadPlan(ids={id}), ask)


async def paid_decision(db: Sql, actor: Actor, review: Row) -> ReceivedNotice:
    """A person's decision, as a notice that the payout was paid under the receipt's keys."""
    (row,) = await db.fetch(
        """SELECT connection_id, ARRAY (
               SELECT key FROM receipt_keys WHERE tenant_id = $1 AND receipt_id = $2 AND leg <> 'fee') AS keys
           FROM receipts WHERE tenant_id = $1 AND id = $2""",
        *(actor.tenant_id, review["receipt_id"]),
    )
    return ReceivedNotice(
        notice=Notice("payout_decision", to_json({"receipt": review["receipt_id"]}), Paid(keys=tuple(row["keys"]))),
        actor=actor,
        route="staff",
        connection_id=row["connection_id"],
        attempt_id=review["payout_id"],
    )
