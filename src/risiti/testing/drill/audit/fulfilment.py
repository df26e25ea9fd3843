"""What the money bought, and whether the merchant was told."""

from collections import Counter, defaultdict
from datetime import timedelta

from risiti.common.money import Money
from risiti.testing.drill.audit.money import Movements
from risiti.testing.drill.audit.owners import owner_of
from risiti.testing.drill.business import PLAN_DAYS, PLAN_MINOR, Business
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.site import Site

_CREDIT = """
    SELECT account, currency, sum(minor)::bigint AS minor
    FROM entries, LATERAL (VALUES (credit, amount_minor), (debit, -amount_minor)) AS side(account, minor)
    WHERE tenant_id = $1 AND account LIKE 'customer:%' GROUP BY 1, 2"""
_PERIODS = """
    SELECT customer_id, paid_until, min(starts_at) AS since, count(*) FROM periods
    JOIN subscriptions ON (subscriptions.tenant_id, subscriptions.id) = (periods.tenant_id, subscription_id)
    WHERE periods.tenant_id = $1 AND returned_minor IS NULL GROUP BY 1, 2"""

Paid = defaultdict[str | None, Counter[str]]
"""By owner and currency."""


async def check(site: Site, business: Business, movements: Movements, findings: Findings) -> None:
    """Money that waits has been judged already, and nothing is expected of it here."""
    paid: Paid = defaultdict(Counter)
    for each in movements:
        if each.moved.is_payment and not (each.is_parked or each.held["suspense"]):
            paid[owner_of(business, each.moved)][each.moved.currency] += each.moved.amount_minor
    _check_orders(business, paid, findings)
    await _check_customers(site, business, paid, findings)


def _check_orders(business: Business, paid: Paid, findings: Findings) -> None:
    """One `order.paid` for each order that was paid, however often it was delivered, and none for any other."""
    events = business.merchant.paid_orders
    for order in sorted({*business.orders.values(), *events}):
        due, told = int(f"order:{order}" in paid), len(events.get(order, ()))
        if told != due:
            findings.unfulfilled.add(f"{business.name}'s {order} had {told} order.paid events, not {due}")


async def _check_customers(site: Site, business: Business, paid: Paid, findings: Findings) -> None:
    """Each has exactly the periods that their money bought, was told when they end, and keeps the rest."""
    credit = {(row["account"], row["currency"]): row["minor"] for row in await site.rows(_CREDIT, business.tenant_id)}
    periods = {row["customer_id"]: row for row in await site.rows(_PERIODS, business.tenant_id)}
    subscribers = set(business.subscribers)
    currencies = sorted({each.simulator.currency for each in business.connections.values()})
    for account in (*business.subscribers, *business.account_holders):
        id, theirs, who = business.customers[account], paid[f"customer:{account}"], f"{business.name}'s {account}"
        due = theirs["KES"] // PLAN_MINOR if account in subscribers else 0
        given = periods[id]["count"] if id in periods else 0
        if given != due:
            findings.unfulfilled.add(f"{who} bought {due} periods, and has {given}")
        elif due:
            end, told = periods[id]["since"] + due * timedelta(days=PLAN_DAYS), business.merchant.paid_until.get(id)
            if not end == periods[id]["paid_until"] == told:
                findings.unfulfilled.add(f"{who} paid until {end}, has {periods[id]['paid_until']}, was told {told}")
        for currency in currencies:
            spent_minor = given * PLAN_MINOR if currency == "KES" else 0
            left, held = theirs[currency] - spent_minor, credit.get((f"customer:{id}", currency), 0)
            if left != held:
                findings.unfulfilled.add(f"{who} has {Money(held, currency)}, not {Money(left, currency)}")
