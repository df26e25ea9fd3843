"""The tenant's side of the pay page: whether it is on, what it takes, and its links."""

import secrets

from pydantic import Field

from risiti.common import countries
from risiti.common.fields import CurrencyCode, Form, Id, View
from risiti.common.money import CURRENCIES, Money
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid
from risiti.features.payments.start import collector
from risiti.infra import audit
from risiti.infra.db import Row, Sql, lock_id, one
from risiti.outbox import Event, publish
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import Tenant

_TRIAL_MINOR = 10_000  # An amount that every rail takes, for asking one whether it takes a currency.


class PayPageChange(Form):
    enabled: bool = Field(False, description="While it is off, neither the page nor an order's link takes payments.")
    connections: list[Id] = Field([], max_length=10, description="The ways to pay, in the order shown.")
    currency: CurrencyCode | None = Field(
        None,
        description="Of a payment to an account. An order has its own. "
        "At first it is that of the tenant's country, or else the only one that the connections take.",
    )
    by_account: bool = Field(
        True, description="Anyone may pay to a customer's account number. Without it, only orders' links work."
    )


class PayPageView(View):
    enabled: bool
    connections: list[str]
    currency: str | None = Field(description="While it is null, the page takes no payments to an account.")
    by_account: bool
    url: str | None = Field(description="Null until the page has been set up.")


class LinkView(View):
    order: str
    url: str = Field(description="Whoever has it sees the order's reference and what is owed, and can pay that.")


async def get(engine: Engine, tenant: Tenant) -> PayPageView:
    row = await _settings(engine.db, tenant.id)
    stored = {**row, "url": url(engine, row["token"])} if row else {**PayPageChange().model_dump(), "url": None}
    page = PayPageView.model_validate(stored)
    page.currency = page.currency or await _default_currency(engine, tenant, page.connections)
    return page


async def change(engine: Engine, caller: Caller, form: PayPageChange) -> PayPageView:
    tenant, changes, now = caller.tenant, form.model_dump(exclude_unset=True), engine.clock.now()
    row, old = await _settings(engine.db, tenant.id), await get(engine, tenant)
    new = old.model_copy(update=changes)
    # Once a page has connections its currency is fixed, so that changing them never changes what payers are charged.
    currency = form.currency or (old.currency if old.connections else row and row["currency"]) or None
    if new.connections and not currency:
        currency = await _default_currency(engine, tenant, new.connections)
    if new.enabled and not new.connections:
        raise Invalid("connections", "needs at least one before the page is turned on.")
    for id in new.connections:
        connection = await engine.connections.get(tenant, id)
        try:
            rail = collector(connection)
            rail.vet_set_up()
            if new.by_account and currency:
                rail.vet(Money(_TRIAL_MINOR, currency), None)
        except Invalid as error:
            raise Invalid("connections", error.problems[0][1]) from None
    if new.enabled and new.by_account and not currency:
        raise Invalid("currency", "is needed, and must be one that all the chosen connections take.")
    async with engine.db.transaction() as tx:
        await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id(tenant.id, "pay page"))
        if await _settings(tx, tenant.id) != row:
            raise Conflict("Someone else has just changed the pay page. Try again.")
        await tx.execute(
            """INSERT INTO pay_pages (tenant_id, token, enabled, by_account, connections, currency)
               VALUES ($1, $2, $3, $4, $5, $6)
               ON CONFLICT (tenant_id) DO UPDATE SET enabled = $3, by_account = $4, connections = $5, currency = $6""",
            *(
                tenant.id,
                secrets.token_hex(16),
                new.enabled,
                new.by_account,
                [*dict.fromkeys(new.connections)],
                currency,
            ),
        )
        await audit.write(tx, caller.actor, now, tenant.id, "pay_page_changed", ", ".join(changes))
        if row and set(new.connections) - set(old.connections):
            data = {"connections": new.connections, "by": caller.actor.name}
            await publish(tx, [Event(tenant.id, "pay_page.changed", tenant.id, data, now)])
    return await get(engine, tenant)


async def link(engine: Engine, tenant: Tenant, order_id: str) -> LinkView:
    """Always the same one for an order."""
    await one(engine.db, "order", "orders", tenant.id, order_id)
    if not (await get(engine, tenant)).enabled:
        raise Conflict("The pay page is off. Turn it on, and choose its connections.", code="pay-page-off")
    async with engine.db.transaction() as tx:
        token = await tx.fetchval(
            """INSERT INTO pay_links (tenant_id, order_id, token) VALUES ($1, $2, $3)
               ON CONFLICT (tenant_id, order_id) DO UPDATE SET token = pay_links.token RETURNING token""",
            *(tenant.id, order_id, secrets.token_hex(16)),
        )
    return LinkView(order=order_id, url=url(engine, token))


def takes(connection: Connection, amount: Money | None) -> bool:
    try:
        collector(connection).vet_set_up()
        if amount:
            collector(connection).vet(amount, None)
    except Invalid:
        return False
    return True


async def _default_currency(engine: Engine, tenant: Tenant, connection_ids: list[str]) -> str | None:
    """That of the tenant's country if the connections take it, or else the only one that they do take."""
    connections = [await engine.connections.get(tenant, id) for id in connection_ids]
    taken = [code for code in CURRENCIES if all(takes(each, Money(_TRIAL_MINOR, code)) for each in connections)]
    if (own := countries.currency_of(tenant.country)) in taken:
        return own
    return taken[0] if len(taken) == 1 else None


async def _settings(db: Sql, tenant_id: str) -> Row | None:
    return await db.fetchrow("SELECT * FROM pay_pages WHERE tenant_id = $1", tenant_id)


def url(engine: Engine, token: str) -> str:
    return f"{engine.settings.public_url}/pay/{token}"
