"""Lists that keep to a partial index. The planner uses one only for a condition that has no parameter."""

import statistics
from collections.abc import Iterable

from risiti.books.views import PayoutView, ReceiptView, ReviewView
from risiti.common import countries
from risiti.infra.db import Page, Paging, Sql, page
from risiti.tenants.tenants import Tenant

# Where each kind of id has its name.
_NAMES = {
    "customers": "name",
    "orders": "reference",
    "connections": "name",
    "endpoints": "url",
    "api_keys": "name",
    "plans": "name",
    "routers": "name",
    "mikrotik_routers": "name",
    "subscriptions": "coalesce(login, (SELECT name FROM plans WHERE tenant_id = $1 AND id = plan_id))",
}
_RECEIPTS = {"in": "direction = 'in'", "out": "direction = 'out'", "void": "merged_into IS NOT NULL"}


def _part(table: str, condition: str) -> str:
    return f"(SELECT * FROM {table} WHERE {condition}) AS part"


async def receipts(db: Sql, tenant_id: str, paging: Paging, *, direction: str | None = None) -> Page[ReceiptView]:
    """Void ones are among them. The direction "void" gives only those."""
    table = _part("receipts", f"settlement_id IS NULL AND {_RECEIPTS.get(direction or '', 'true')}")
    return await page(db, ReceiptView.model_validate, table, tenant_id, paging, time="occurred_at")


async def open_reviews(db: Sql, tenant_id: str, paging: Paging, receipt: str | None = None) -> Page[ReviewView]:
    table = _part("reviews", "status = 'open'")
    return await page(db, ReviewView.model_validate, table, tenant_id, paging, {"receipt_id = ?": receipt})


async def payouts_awaiting_otp(db: Sql, tenant_id: str, paging: Paging) -> Page[PayoutView]:
    return await page(db, PayoutView.model_validate, _part("payouts", "needs_otp"), tenant_id, paging)


async def usual_currency(db: Sql, tenant: Tenant) -> str:
    """What a form offers first: that of the tenant's country, unless all its recent money came in others."""
    own = countries.currency_of(tenant.country)
    latest = await db.fetch("SELECT currency FROM receipts WHERE tenant_id = $1 ORDER BY id DESC LIMIT 100", tenant.id)
    recent = [row["currency"] for row in latest]
    return statistics.mode(recent) if recent and own not in recent else own or ""


async def names(db: Sql, tenant_id: str, ids: Iterable[str | None]) -> dict[str, str]:
    """What a person calls each of these."""
    query = " UNION ALL ".join(
        f"SELECT id, {name} FROM {table} WHERE tenant_id = $1 AND id = ANY ($2)" for table, name in _NAMES.items()
    )
    return {row["id"]: row["name"] for row in await db.fetch(query, tenant_id, list(set(filter(None, ids))))}
