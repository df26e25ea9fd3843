"""Loads subscribers, of any number of tenants, in two statements."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any
from zoneinfo import ZoneInfo

from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.features.subscriptions import order_money
from risiti.features.subscriptions.model import Plan, Subscription
from risiti.features.subscriptions.subscriber import Subscriber, UntoldReceipt
from risiti.infra.db import Lookup, Overtaken, Sql, by, columns, look_up, row_as
from risiti.outbox.leaps import SLACK

Key = tuple[str, str]
"""A tenant's id, and a customer's."""

NEW_MONEY_EVENTS = ("receipt.recorded", "receipt.assigned")

_CUSTOMER = ("customer_id text",)
_THEIRS = "tenant_id = wanted.tenant_id AND customer_id = wanted.customer_id"
_IS_UNTOLD = f"NOT EXISTS (SELECT FROM told_receipts WHERE {_THEIRS} AND receipt_id = receipts.id OFFSET 0)"

# A subscriber's untold receipts, each with the open orders that are owed just what it credited: their only one, or any
# for a subscription, the one that ends first coming first. An order for a lapsed line is passed over if the same sum
# renews a live one.
_FOR_OPEN_ORDER = f"""
    SELECT receipts.id AS receipt_id, owing.id AS order_id FROM (
        SELECT id, subscription_id, amount_minor - paid_minor AS owed_minor, count(*) OVER () = 1 AS is_only FROM orders
        WHERE {_THEIRS} AND status IN ('pending', 'processing')
    ) AS owing
    LEFT JOIN LATERAL (SELECT enabled, status, paid_until FROM subscriptions
        WHERE tenant_id = wanted.tenant_id AND id = owing.subscription_id OFFSET 0) AS line ON true, LATERAL (
        SELECT id FROM receipts WHERE {_THEIRS}
            AND CASE WHEN order_id IS NULL THEN payment_id IS NULL AND amount_minor - surcharge_minor = owed_minor
                ELSE owing.subscription_id IS NULL AND owed_minor = (
                    SELECT sum(amount_minor) FROM entries WHERE tenant_id = wanted.tenant_id
                        AND receipt_id = receipts.id AND credit = 'customer:' || wanted.customer_id) END
            AND {_IS_UNTOLD} OFFSET 0) AS receipts
    WHERE (is_only OR line.enabled)
      AND EXISTS (SELECT FROM subscriptions WHERE {_THEIRS} AND enabled OFFSET 0)
      AND NOT EXISTS (SELECT FROM subscriptions WHERE {_THEIRS}
          AND line.status = 'expired' AND status IN ('active', 'grace') AND due_minor = owed_minor OFFSET 0)
    ORDER BY receipts.id, line.paid_until, owing.id"""

# An order that names a subscription passes on what it holds once it is paid, and nothing otherwise.
_HANDOVERS = f"""
    SELECT id AS order_id, subscription_id, currency, CASE status WHEN 'paid' THEN paid_minor ELSE 0 END - (
        SELECT coalesce(sum(CASE debit WHEN 'order:' || orders.id THEN amount_minor ELSE -amount_minor END), 0)
        FROM entries WHERE tenant_id = wanted.tenant_id AND cause_id = orders.id) AS minor
    FROM orders WHERE {_THEIRS} AND subscription_id IS NOT NULL"""

# Nobody is told of receipts from before the tenant's first subscription. The time is compared outside the
# subquery, or PostgreSQL may go by the index of times, and read all of the tenant's events.
_UNTOLD = f"""
    SELECT wanted.customer_id, id, number, amount_minor, currency,
           (SELECT coalesce(sum(CASE 'customer:' || wanted.customer_id
                WHEN credit THEN amount_minor WHEN debit THEN -amount_minor END), 0)::bigint
            FROM entries WHERE tenant_id = wanted.tenant_id AND receipt_id = receipts.id),
           order_id, (SELECT subscription_id FROM payments WHERE tenant_id = wanted.tenant_id AND id = payment_id)
    FROM (SELECT * FROM receipts WHERE {_THEIRS} OFFSET 0) AS receipts
    WHERE leg = 'in' AND merged_into IS NULL AND reversed_minor < amount_minor AND {_IS_UNTOLD}
      AND (id = wanted.new_receipt_id OR EXISTS (SELECT FROM (
              SELECT created_at FROM events
              WHERE tenant_id = wanted.tenant_id AND subject_id = receipts.id AND type IN {NEW_MONEY_EVENTS} OFFSET 0
          ) AS its WHERE created_at >= (SELECT since FROM subscribing_tenants WHERE tenant_id = wanted.tenant_id)))"""

_TENANT = "SELECT time_zone, (SELECT earliest FROM clock) FROM tenants WHERE id = wanted.tenant_id"
_CREDIT = "SELECT wanted.customer_id, * FROM credit_of(wanted.tenant_id, wanted.customer_id)"


async def rows_to_lock(tx: Sql, keys: Collection[Key]) -> list[tuple[Any, ...]]:
    """A tenant's id, with a receipt and an order that an update may change. The books lock those before customers."""
    (rows,) = await look_up(tx, Lookup(_FOR_OPEN_ORDER, keys, _CUSTOMER))
    return rows


async def load_subscribers(
    tx: Sql, units: Mapping[str, UnitOfWork], new_receipts: Mapping[Key, str | None]
) -> dict[Key, Subscriber]:
    """For customers whom the books have locked, in the order of `new_receipts`."""
    keys = new_receipts.keys()
    # A payment takes no lock on its customer. So the credit and the untold receipts in it are read in one statement,
    # which sees both at one instant.
    tenants, credits, untold, lines, handovers, fits = await look_up(
        tx,
        Lookup(_TENANT, [(id,) for id in units], ()),
        Lookup(_CREDIT, keys, _CUSTOMER),
        Lookup(_UNTOLD, [(*key, id) for key, id in new_receipts.items()], (*_CUSTOMER, "new_receipt_id text")),
        by("subscriptions", "customer_id", keys, f"restoring_since, {columns(Subscription)}"),
        Lookup(f"SELECT wanted.customer_id, to_json(it) FROM ({_HANDOVERS}) AS it WHERE minor <> 0", keys, _CUSTOMER),
        Lookup(f"SELECT wanted.customer_id, * FROM ({_FOR_OPEN_ORDER}) AS fit", keys, _CUSTOMER),
    )
    zones = {}
    for tenant_id, zone, earliest in tenants:
        zones[tenant_id] = ZoneInfo(zone)
        if earliest and units[tenant_id].now < earliest - SLACK:  # The clock has fallen behind: sell no past time.
            units[tenant_id].now = earliest
    found = {(tenant_id, id): Subscriber(units[tenant_id], zones[tenant_id], id, Counter()) for tenant_id, id in keys}
    for tenant_id, id, currency, balance_minor, reserved_minor in credits:
        found[tenant_id, id].credit[currency] = balance_minor
        found[tenant_id, id].reserved[currency] = reserved_minor
    for tenant_id, id, *values in sorted(untold):
        found[tenant_id, id].untold.append(UntoldReceipt(*values))
    await _add_subscriptions(tx, found, lines)
    for tenant_id, id, handover in handovers:
        order_money.hand_over(found[tenant_id, id], order_money.Handover(**handover))
    for tenant_id, id, receipt_id, order_id in fits:
        if not (units[tenant_id].has(receipt_id) and units[tenant_id].has(order_id)):
            raise Overtaken  # It came after `rows_to_lock` looked, and it is too late to lock it now.
        order_money.pay_open_order(found[tenant_id, id], receipt_id, order_id)
    return found


async def _add_subscriptions(tx: Sql, subscribers: Mapping[Key, Subscriber], rows: list[tuple[Any, ...]]) -> None:
    """Each comes with its plans. Most share a few, and each of those is read once."""
    wanted_plans = []
    for tenant_id, restoring_since, *values in rows:
        line = row_as(Subscription, values)
        line.tags = tuple(line.tags)
        subscriber = subscribers[tenant_id, line.customer_id]
        subscriber.restoring[line.id] = restoring_since
        subscriber.track(line)
        wanted_plans += [(subscriber, tenant_id, id) for id in (line.plan_id, line.next_plan_id) if id]
    ids = {(tenant_id, id) for _, tenant_id, id in wanted_plans}
    (found,) = await look_up(tx, by("plans", "id", ids, "to_json(plans)"))
    plans = {(tenant_id, plan["id"]): Plan.model_validate(plan) for tenant_id, plan in found}
    for subscriber, tenant_id, id in wanted_plans:
        subscriber.plans[id] = plans[tenant_id, id]
