"""Subscriptions follow the books: what a receipt buys when it comes, and what goes when it does."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from risiti.books.model import Customer
from risiti.books.rules import debts
from risiti.books.service import Books
from risiti.common.money import Money
from risiti.errors import NotFound
from risiti.features.subscriptions import buying, choosing, regaining, returning, slips, store, true_times
from risiti.features.subscriptions.loading import NEW_MONEY_EVENTS
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.features.subscriptions.updating import Update, apply_together
from risiti.infra.db import Lookup, Row, Sql, by, look_up, one

# For each customer who has or had the receipt's money, directly or through an order for a subscription. Money that left
# them for `returns` went back to its payer. If it left for anywhere else but a refund's reserve, it was never theirs,
# unless it came straight back, as when it moves from their credit to their order for a subscription.
_HOLDERS = f"""
    SELECT wanted.event_id, customer_id, currency, min(created_at) FILTER (WHERE is_credit) AS given_at,
           bool_or(NOT is_credit AND other <> 'reserved') AS has_lost, bool_or(by_order) AS by_order,
           sum(CASE WHEN is_credit THEN amount_minor ELSE -amount_minor END)::bigint AS held_minor,
           greatest(sum(CASE WHEN is_credit THEN -amount_minor ELSE amount_minor END) FILTER (
               WHERE other NOT IN ('reserved', 'returns') AND created_at >= wanted.since), 0)::bigint AS slip_minor
    FROM (
        SELECT customer_id, currency, NULL, true, '', 0, false FROM receipts
        WHERE tenant_id = wanted.tenant_id AND id = wanted.receipt_id
        UNION ALL
        SELECT coalesce(named.customer_id, CASE WHEN account ^@ 'customer:' THEN substr(account, 10) END), currency,
               created_at, is_credit, other, amount_minor, named.customer_id IS NOT NULL
        FROM {true_times.ENTRIES},
        LATERAL (VALUES (credit, debit, true), (debit, credit, false)) AS side(account, other, is_credit)
        LEFT JOIN LATERAL (SELECT customer_id FROM orders WHERE account ^@ 'order:' AND tenant_id = wanted.tenant_id
            AND id = substr(account, 7) AND subscription_id IS NOT NULL OFFSET 0) AS named ON true
        WHERE tenant_id = wanted.tenant_id AND receipt_id = wanted.receipt_id
    ) AS lines(customer_id, currency, created_at, is_credit, other, amount_minor, by_order)
    WHERE customer_id IS NOT NULL GROUP BY customer_id, currency ORDER BY customer_id"""

# Whether a part of any of the customer's payments has gone back since then.
_A_PART_WENT_BACK = f"""
    SELECT EXISTS (
        SELECT FROM receipts AS paid JOIN receipts AS back ON (back.tenant_id, back.reverses_id) = ($1, paid.id)
        WHERE paid.tenant_id = $1 AND paid.customer_id = $2 AND paid.leg = 'in'
          AND back.amount_minor < paid.amount_minor AND {true_times.of("back")} >= $3)"""


class _Event(NamedTuple):
    tenant_id: str
    id: str
    type: str
    subject_id: str
    data: dict[str, Any]
    created_at: datetime


class _Holder(NamedTuple):
    """A row of `_HOLDERS`."""

    currency: str
    given_at: datetime
    has_lost: bool
    by_order: bool
    held_minor: int
    slip_minor: int


async def follow_event(tx: Sql, books: Books, tenant_id: str, event_id: str) -> None:
    """Does now what the event's job would do."""
    await apply_together(tx, books, await updates_for(tx, [(tenant_id, event_id)]))


async def updates_for(tx: Sql, event_ids: Sequence[tuple[str, str]]) -> list[Update]:
    """One for each tenant's event that may have changed a customer's credit. Each is safe to repeat."""
    (rows,) = await look_up(tx, by("events", "id", event_ids, f"id, type, subject_id, data, {true_times.of('events')}"))
    events = {row[:2]: _Event(*row) for row in rows}
    updates, receipt_ids = {}, {}
    for key in event_ids:
        if not (event := events.get(key)):
            raise NotFound("event", key[1])
        tenant_id, _, type, id, data, _ = event
        updates[key] = Update(tenant_id, ())
        if type in NEW_MONEY_EVENTS:
            receipt_ids[key] = id
        elif type == "order.paid":
            if (await one(tx, "order", "orders", tenant_id, id))["from_credit_minor"]:
                updates[key] = Update(tenant_id, [data["customer"]])  # There is less credit, so more is due.
        elif payout := await store.payout_from_credit(tx, tenant_id, data.get("reverses") or id):
            updates[key] = Update(tenant_id, [payout["customer_id"]], partial(_follow_payout, tx, payout))
        elif type != "payout.completed":  # A refund that is paid has its own `receipt.reversed`.
            receipt_ids[key] = data["refund_of"] if type == "payout.failed" else id

    # A slip that was corrected before the event has been dealt with, so money that goes back later is the payer's own.
    wanted = [(*key, id, events[key].created_at) for key, id in receipt_ids.items()]
    (rows,) = await look_up(tx, Lookup(_HOLDERS, wanted, ("event_id text", "receipt_id text", "since timestamptz")))
    holders: dict[tuple[str, str], dict[str, _Holder]] = {}
    for tenant_id, event_id, customer_id, *values in rows:
        holders.setdefault((tenant_id, event_id), {})[customer_id] = _Holder(*values)
    for key, theirs in holders.items():
        updates[key] = _follow_receipt(tx, events[key], receipt_ids[key], theirs)
    return [updates[key] for key in event_ids]


def _follow_receipt(tx: Sql, event: _Event, receipt_id: str, holders: dict[str, _Holder]) -> Update:
    """Updates everyone who has or had its money, as the books stand now."""
    is_new_money = event.type in NEW_MONEY_EVENTS

    async def change(subscriber: Subscriber) -> None:
        holder = holders[subscriber.customer_id]
        # What was lost since the receipt was recorded has an event of its own, which knows whether it was a slip.
        is_short = event.type != "receipt.recorded" and holder.has_lost and subscriber.shortfall_minor(holder.currency)
        if holder.slip_minor or is_short:
            await _take_time_back(tx, subscriber, receipt_id, holder)
        elif is_new_money and len(subscriber.subscriptions) > 1 and not subscriber.untold:
            await _choose_again(tx, subscriber, receipt_id, holder)
        if is_new_money and holder.has_lost:
            await regaining.regain_time(tx, subscriber, receipt_id)

    # The review of a debt is guarded by its receipt. The books open it, unless the money came through an order.
    also_lock = [receipt_id] if any(each.has_lost and each.by_order for each in holders.values()) else []
    return Update(event.tenant_id, holders, change, receipt_id if is_new_money else None, also_lock)


async def _follow_payout(tx: Sql, payout: Row, subscriber: Subscriber) -> None:
    """Credit that has returned may buy time. If it did, and the payout was paid after all, that time goes back."""
    if payout["status"] == "completed" and subscriber.shortfall_minor(payout["currency"]):
        await store.read_periods(tx, subscriber, payout["created_at"])
        returning.cover_shortfall(subscriber)


async def _choose_again(tx: Sql, subscriber: Subscriber, receipt_id: str, holder: _Holder) -> None:
    """A receipt that bought nothing has grown, as when its amount is corrected. It may now be one line's price."""
    query = """SELECT true FROM periods
               WHERE tenant_id = $1 AND subscription_id = ANY ($2) AND receipt_id = $3 AND returned_minor IS NULL"""
    if not await tx.fetchval(query, subscriber.unit.tenant_id, list(subscriber.subscriptions), receipt_id):
        lines = choosing.costing(subscriber, holder.currency, [holder.held_minor])
        buying.renew_each(subscriber, lines, receipt_id)


async def _take_time_back(tx: Sql, subscriber: Subscriber, receipt_id: str, holder: _Holder) -> None:
    unit, customer_id, currency = subscriber.unit, subscriber.customer_id, holder.currency
    await store.read_periods(tx, subscriber, holder.given_at)
    if holder.slip_minor:
        amount = Money(holder.slip_minor, currency)
        slips.undo(subscriber, await store.read_slip(tx, subscriber, amount, holder.given_at, receipt_id))
    # What is short once a slip is undone was taken by another receipt's reversal, which may have been a part.
    is_all_gone = not (holder.held_minor or holder.slip_minor)
    # A part that went back took the latest time, perhaps this receipt's. What is left of that payment must stay time.
    goes_whole = is_all_gone and not await tx.fetchval(_A_PART_WENT_BACK, unit.tenant_id, customer_id, holder.given_at)
    returning.cover_shortfall(subscriber, receipt_id, goes_whole=goes_whole)
    if holder.by_order:
        owed = {currency: -subscriber.shortfall_minor(currency)}
        debts.review_if_owing(
            unit, debts.Debit(customer_id, currency, receipt_id), unit.get(Customer, customer_id), owed
        )
