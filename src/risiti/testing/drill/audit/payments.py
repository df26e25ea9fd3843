"""Each prompt and checkout that the merchant asked for, against what its provider did."""

from collections import defaultdict

from risiti.common.money import Money
from risiti.infra.db import Row
from risiti.testing.drill.business import Business, Connection, Sale
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.site import Site
from risiti.testing.sandbox.simulator import Charge

_PAYMENTS = "SELECT order_reference, status, failure ->> 'class' AS failure FROM payments WHERE tenant_id = $1"
# Outages and kills keep a few in a hundred from their providers. In a short run, one kill can meet most of them.
_MOST_UNSENT_SHARE, _MOST_UNSENT_BESIDES = 0.2, 10


async def check(site: Site, business: Business, findings: Findings) -> None:
    charges: defaultdict[str, list[tuple[Connection, Charge]]] = defaultdict(list)
    for connection in business.connections.values():  # By payer, since a failover could prompt one at two providers.
        for charge in connection.simulator.charges.values():
            if charge.account == connection.account:
                charges[charge.payer.removeprefix("+")].append((connection, charge))
    rows = {row["order_reference"]: row for row in await site.rows(_PAYMENTS, business.tenant_id)}
    unsent = 0
    for sale in business.sales:
        made, row, what = charges[sale.payer], rows.get(sale.order), f"{business.name}'s payment for {sale.order}"
        for connection, charge in made[1:]:
            again = f"{business.name}'s {connection.simulator.provider} charge to {sale.payer}"
            findings.sent_twice.add(again, Money(charge.amount_minor, charge.currency))
        unsent += not made
        if not made and sale.is_calm:
            findings.refused.add(f"{what} never reached its provider, and no fault was near")
        elif fault := _fault(sale, row, *made[0]) if made else _fault_if_unsent(row):
            findings.payments_wrong.add(f"{what} {fault}")
    if unsent > _MOST_UNSENT_BESIDES + _MOST_UNSENT_SHARE * len(business.sales):
        findings.refused.add(f"{unsent} of {business.name}'s {len(business.sales)} payments never reached a provider")


def _fault(sale: Sale, row: Row | None, connection: Connection, charge: Charge) -> str | None:
    status = row["status"] if row else "not stored"
    if charge.amount_minor != sale.amount_minor:
        return f"asked its payer for {Money(charge.amount_minor, charge.currency)}"
    if (charge.status == "paid") != (status == "completed"):
        return f"was {charge.status}, and is {status}"
    # A checkout stays open after a declined try.
    if charge.status == "declined" and charge.is_reported and connection.prompts and status == "processing":
        return "was reported as declined, and is still open"
    return None


def _fault_if_unsent(row: Row | None) -> str | None:
    if row and row["status"] in ("pending", "held", "completed"):
        return f"never reached its provider, and is {row['status']}"
    return "blames a payer who was never asked" if row and row["failure"] == "decline" else None
