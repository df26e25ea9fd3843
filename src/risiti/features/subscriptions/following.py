"""Subscriptions follow the books: what a receipt buys when it comes, and what goes when it does."""

from datetime import datetime

from risiti.books.model import Customer
from risiti.books.rules import debts
from risiti.books.service import Books
from risiti.common.money import Money
from risiti.features.subscriptions import buying, choosing, regaining, returning, slips, store
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.features.subscriptions.updating import updating
from risiti.infra.audit import Actor
from risiti.infra.db import Row, Sql, one

# For each customer who has or had the receipt's money, directly or through an order for a subscription. Money that left
# them for `returns` went back to its payer. If it left for anywhere else but a refund's reserve, it was never theirs,
# unless it came straight back, as when it moves from their credit to their order for a subscription.
_HOLDERS = """
    SELECT customer_id, currency, min(created_at) FILTER (WHERE is_credit) AS given_at,
           bool_or(NOT is_credit AND other <> 'reserved') AS has_lost, bool_or(by_order) AS by_order,
           sum(CASE WHEN is_credit THEN amount_minor ELSE -amount_minor END)::bigint AS held_minor,
           greatest(sum(CASE WHEN is_credit THEN -amount_minor ELSE amount_minor END)
               FILTER (WHERE other NOT IN ('reserved', 'returns') AND created_at >= $3), 0)::bigint AS slip_minor
    FROM (
        SELECT customer_id, currency, NULL, true, '', 0, false FROM receipts
        WHERE tenant_id = $1 AND id = $2
        UNION ALL
        SELECT coalesce(named.customer_id, substring(account FROM '^customer:(.*)')), currency, created_at, is_credit,
               other, amount_minor, named.customer_id IS NOT NULL
        FROM entries, LATERAL (VALUES (credit, debit, true), (debit, credit, false)) AS side(account, other, is_credit)
        LEFT JOIN LATERAL (SELECT customer_id FROM orders WHERE tenant_id = $1 AND subscription_id IS NOT NULL
            AND id = substring(account FROM '^order:(.*)') OFFSET 0) AS named ON true
        WHERE tenant_id = $1 AND receipt_id = $2
    ) AS lines(customer_id, currency, created_at, is_credit, other, amount_minor, by_order)
    WHERE customer_id IS NOT NULL GROUP BY 1, 2 ORDER BY 1"""

# Whether a part of any of the customer's payments has gone back since then.
_A_PART_WENT_BACK = """
    SELECT EXISTS (
        SELECT FROM receipts AS paid JOIN receipts AS back ON (back.tenant_id, back.reverses_id) = ($1, paid.id)
        WHERE paid.tenant_id = $1 AND paid.customer_id = $2 AND paid.leg = 'in'
          AND back.amount_minor < paid.amount_minor AND back.created_at >= $3)"""


async def follow_event(tx: Sql, books: Books, tenant_id: str, event_id: str) -> None:
    """For an event that may have changed a customer's credit."""
    event = await one(tx, "event", "events", tenant_id, event_id)
    id, data, is_new_money = event["subject_id"], event["data"], event["type"] in store.NEW_MONEY_EVENTS
    if event["type"] == "order.paid":
        if (await one(tx, "order", "orders", tenant_id, id))["from_credit_minor"]:
            async with updating(tx, books, Actor.engine(tenant_id), [data["customer"]]):
                pass  # There is less credit, so more is due.
    elif not is_new_money and (payout := await store.payout_from_credit(tx, tenant_id, data.get("reverses") or id)):
        await follow_payout(tx, books, tenant_id, payout)
    elif event["type"] != "payout.completed":  # A refund that is paid has its own `receipt.reversed`.
        receipt_id = data["refund_of"] if event["type"] == "payout.failed" else id
        await follow_receipt(tx, books, tenant_id, receipt_id, is_new_money=is_new_money, since=event["created_at"])


async def follow_receipt(
    tx: Sql, books: Books, tenant_id: str, receipt_id: str, *, is_new_money: bool, since: datetime
) -> None:
    """Updates everyone who has or had its money, as the books stand now. It is safe to repeat.

    A slip that was corrected before `since` has been dealt with, so money that goes back later is the payer's own.
    """
    holders = {row["customer_id"]: row for row in await tx.fetch(_HOLDERS, tenant_id, receipt_id, since)}
    if not holders:
        return
    # The review of a debt is guarded by its receipt. The books open it, unless the money came through an order.
    also_lock = [receipt_id] if any(row["has_lost"] and row["by_order"] for row in holders.values()) else []
    new_receipt_id = receipt_id if is_new_money else None
    async with updating(tx, books, Actor.engine(tenant_id), holders, new_receipt_id, also_lock) as subscribers:
        for subscriber in subscribers:
            holder = holders[subscriber.customer_id]
            if holder["slip_minor"] or (holder["has_lost"] and subscriber.shortfall_minor(holder["currency"])):
                await _take_time_back(tx, subscriber, receipt_id, holder)
            elif is_new_money and len(subscriber.subscriptions) > 1 and not subscriber.untold:
                await _choose_again(tx, subscriber, receipt_id, holder)
            if is_new_money and holder["has_lost"]:
                await regaining.regain_time(tx, subscriber, receipt_id)


async def follow_payout(tx: Sql, books: Books, tenant_id: str, payout: Row) -> None:
    """Credit that has returned may buy time. If it did, and the payout was paid after all, that time goes back."""
    async with updating(tx, books, Actor.engine(tenant_id), [payout["customer_id"]]) as (subscriber,):
        if payout["status"] == "completed" and subscriber.shortfall_minor(payout["currency"]):
            await store.read_periods(tx, subscriber, payout["created_at"])
            returning.cover_shortfall(subscriber)


async def _choose_again(tx: Sql, subscriber: Subscriber, receipt_id: str, holder: Row) -> None:
    """A receipt that bought nothing has grown, as when its amount is corrected. It may now be one line's price."""
    query = """SELECT true FROM periods
               WHERE tenant_id = $1 AND subscription_id = ANY ($2) AND receipt_id = $3 AND returned_minor IS NULL"""
    if not await tx.fetchval(query, subscriber.unit.tenant_id, list(subscriber.subscriptions), receipt_id):
        lines = choosing.costing(subscriber, holder["currency"], [holder["held_minor"]])
        buying.renew_each(subscriber, lines, receipt_id)


async def _take_time_back(tx: Sql, subscriber: Subscriber, receipt_id: str, holder: Row) -> None:
    unit, customer_id, currency = subscriber.unit, subscriber.customer_id, holder["currency"]
    await store.read_periods(tx, subscriber, holder["given_at"])
    if holder["slip_minor"]:
        amount = Money(holder["slip_minor"], currency)
        slips.undo(subscriber, await store.read_slip(tx, subscriber, amount, holder["given_at"], receipt_id))
    # What is short once a slip is undone was taken by another receipt's reversal, which may have been a part.
    is_all_gone = not (holder["held_minor"] or holder["slip_minor"])
    # A part that went back took the latest time, perhaps this receipt's. What is left of that payment must stay time.
    goes_whole = is_all_gone and not await tx.fetchval(
        _A_PART_WENT_BACK, unit.tenant_id, customer_id, holder["given_at"]
    )
    returning.cover_shortfall(subscriber, receipt_id, goes_whole=goes_whole)
    if holder["by_order"]:
        owed = {currency: -subscriber.shortfall_minor(currency)}
        debts.review_if_owing(
            unit, debts.Debit(customer_id, currency, receipt_id), unit.get(Customer, customer_id), owed
        )
