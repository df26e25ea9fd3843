"""What a pay page's address opens, and the ways to pay there."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from risiti.books.model import Order
from risiti.engine import Engine
from risiti.errors import NotFound, SecretLost
from risiti.features.payments.pay_page import settings
from risiti.features.payments.start import collector
from risiti.infra.db import columns
from risiti.rails.networks import Network
from risiti.tenants import tenants
from risiti.tenants.connection import Connection
from risiti.tenants.tenants import Tenant


@dataclass(frozen=True, slots=True)
class Way:
    id: str
    title: str
    style: Literal["prompt", "checkout"]
    network: Network | None
    """The one that a prompt would go over, if there is only one."""
    countries: tuple[str, ...]
    """Where the phones that it prompts in this currency are."""


@dataclass(frozen=True, slots=True)
class Counter:
    """What a token opens: a tenant's page, or one order's."""

    token: str
    tenant: Tenant
    is_open: bool
    currency: str
    """Empty on a page that is closed for want of one."""
    connections: list[str]
    order: Order | None

    def key_of(self, secret: str) -> str:
        """The idempotency key of the payment whose result has this secret address."""
        return f"pay-page:{self.token}:{secret}"


async def at(engine: Engine, token: str) -> Counter:
    db = engine.db
    found = await db.fetchrow(
        """SELECT tenant_id, NULL AS order_id FROM pay_pages WHERE token = $1
           UNION ALL SELECT tenant_id, order_id FROM pay_links WHERE token = $1""",
        token,
    )
    if found is None:
        raise NotFound("pay page", "at this address")
    tenant = await tenants.get(db, found["tenant_id"])
    page = await settings.get(engine, tenant)
    row = await db.fetchrow(
        f"SELECT {columns(Order)} FROM orders WHERE tenant_id = $1 AND id = $2", tenant.id, found["order_id"]
    )
    order = Order(**row) if row else None
    currency = order.currency if order else page.currency
    is_open = page.enabled and not tenant.suspended and (order.is_open if order else page.by_account and bool(currency))
    return Counter(token, tenant, is_open, currency or "", page.connections, order)


async def stand_ins(engine: Engine, counter: Counter, chosen: Way, others: list[Way]) -> list[str]:
    """The other ways that look the same to the payer: a hosted page for a hosted page, or a prompt on one network."""

    async def networks_of(way: Way) -> set[str]:
        rail = (await engine.connections.get(counter.tenant, way.id)).rail
        carrying = (each for each in rail.networks if each.currency == counter.currency)
        return {each.name for each in carrying if rail.country in (None, each.country)}

    alike = [each for each in others if each.id != chosen.id and each.style == chosen.style]
    if alike and chosen.style == "prompt":
        networks = await networks_of(chosen)
        alike = [each for each in alike if networks & await networks_of(each)]
    return [each.id for each in alike]


async def ways(engine: Engine, counter: Counter) -> list[Way]:
    """Those that can take this payment now."""
    chosen = []
    for id in counter.connections if counter.is_open else ():
        with suppress(SecretLost):
            chosen.append(await engine.connections.get(counter.tenant, id))
    owed = counter.order.owed if counter.order else None
    usable = [each for each in chosen if each.enabled and settings.takes(each, owed)]
    return [_way(each, counter.currency) for each in usable]


def _way(connection: Connection, currency: str) -> Way:
    rail = connection.rail
    served = (each.country for each in rail.networks if each.currency == currency)
    countries = (rail.country,) if rail.country else tuple(dict.fromkeys(served))
    network = rail.network_for(currency, rail.country)
    return Way(connection.id, connection.name, collector(connection).style, network, countries)
