"""The pay page: a stranger starts a payment, learns nothing about anyone else, and cannot flood a phone."""

import hashlib
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from pydantic import Field

from risiti.books.model import Order, Payment
from risiti.common import countries, phones
from risiti.common.fields import AmountMinor, CurrencyCode, Email, Form, Id, Phone, Reference, View, parse
from risiti.common.money import CURRENCIES, Money
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid, NotFound, SecretLost, Unavailable
from risiti.features.customers import customers
from risiti.features.payments import payments
from risiti.features.payments.start import NewPayment, collector, start_payment
from risiti.idempotency import Keyed
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Row, Sql, columns, one
from risiti.outbox import Event, publish
from risiti.rails.calls import ASK_THE_SELLER, TRY_LATER
from risiti.rails.networks import Network
from risiti.rails.registry import RAILS
from risiti.tenants import tenants, throttle
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import Tenant

# Generous, since a hotspot or a mobile network puts many payers behind one address.
BY_ADDRESS = throttle.Rule("pay address", 60, timedelta(minutes=10))
BY_ACCOUNT = throttle.Rule("pay account", 6, timedelta(minutes=10))
# Enough to get a PIN wrong twice, and too few to pester anyone.
BY_PHONE = throttle.Rule("pay phone", 3, timedelta(minutes=5))
BY_PHONE_DAILY = throttle.Rule("pay phone daily", 12, timedelta(days=1))

_TRIAL_MINOR = 10_000  # An amount that every rail takes, for asking one whether it takes a currency.
_PROMPT_LASTS = timedelta(minutes=2)  # On the phone, with time for its result to reach us.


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


class Request(Form):
    """What the payer fills in. An order's link needs no account or amount."""

    connection: Id
    account: Reference | None = None
    amount_minor: AmountMinor | None = None
    phone: Phone | None = None
    email: Email | None = None


@dataclass(frozen=True, slots=True)
class Way:
    id: str
    title: str
    style: Literal["prompt", "checkout"]
    network: Network | None
    """The one that a prompt would go over, if there is only one."""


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


@dataclass(frozen=True, slots=True)
class Outcome:
    """Nothing here is news to the payer but the payment's state."""

    payment: Payment
    account_number: str | None
    receipt_number: str | None
    network: Network | None


# The tenant's side


async def get(engine: Engine, tenant: Tenant) -> PayPageView:
    row = await _settings(engine.db, tenant.id)
    stored = {**row, "url": _url(engine, row["token"])} if row else {**PayPageChange().model_dump(), "url": None}
    page = PayPageView.model_validate(stored)
    page.currency = page.currency or await _default_currency(engine, tenant, page.connections)
    return page


async def change(engine: Engine, caller: Caller, form: PayPageChange) -> PayPageView:
    tenant, changes, now = caller.tenant, form.model_dump(exclude_unset=True), engine.clock.now()
    old, row = await get(engine, tenant), await _settings(engine.db, tenant.id)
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
    return LinkView(order=order_id, url=_url(engine, token))


# The payer's side. Every refusal is fit to show them.


async def counter(engine: Engine, token: str) -> Counter:
    db = engine.db
    found = await db.fetchrow(
        """SELECT tenant_id, NULL AS order_id FROM pay_pages WHERE token = $1
           UNION ALL SELECT tenant_id, order_id FROM pay_links WHERE token = $1""",
        token,
    )
    if found is None:
        raise NotFound("pay page", "at this address")
    tenant = await tenants.get(db, found["tenant_id"])
    page = await get(engine, tenant)
    row = await db.fetchrow(
        f"SELECT {columns(Order)} FROM orders WHERE tenant_id = $1 AND id = $2", tenant.id, found["order_id"]
    )
    order = Order(**row) if row else None
    currency = order.currency if order else page.currency
    is_open = page.enabled and not tenant.suspended and (order.is_open if order else page.by_account and bool(currency))
    return Counter(token, tenant, is_open, currency or "", page.connections, order)


async def ways(engine: Engine, counter: Counter) -> list[Way]:
    """Those that can take this payment now."""
    chosen = []
    for id in counter.connections if counter.is_open else ():
        with suppress(SecretLost):
            chosen.append(await engine.connections.get(counter.tenant, id))
    owed = counter.order.owed if counter.order else None
    usable = [each for each in chosen if each.enabled and _takes(each, owed)]
    return [Way(each.id, each.name, collector(each).style, each.rail.network_for(counter.currency)) for each in usable]


async def pay(engine: Engine, counter: Counter, keyed: Keyed, request: Request, address: str | None) -> Payment:
    """`keyed` names one filling-in of the form, which makes one payment however often it is sent."""
    tenant, now = counter.tenant, engine.clock.now()
    # Before the account is looked up, so that account numbers cannot be tried in bulk either.
    await throttle.take(engine.db, now, BY_ADDRESS.of(tenant.id, throttle.network_of(address)))
    secret = _result_secret(counter, keyed)
    keyed = Keyed(_key(counter, secret), keyed.request_hash)
    if earlier := await payments.under_key(engine.db, tenant.id, keyed):
        return earlier
    form = await _payment_for(engine, counter, request, f"{_url(engine, counter.token)}/{secret}")
    payer, owner = form.phone or str(form.email).lower(), counter.order.id if counter.order else str(form.customer)
    allowances = BY_PHONE.of(tenant.id, payer), BY_PHONE_DAILY.of(tenant.id, payer), BY_ACCOUNT.of(tenant.id, owner)
    await throttle.take(engine.db, now, *allowances)
    caller = Caller(tenant, Actor(tenant.id, "pay page", address), payouts=False)
    try:
        return (await start_payment(engine, caller, form, keyed))[0]
    # Their words are for the merchant, and name rows.
    except Unavailable as error:
        raise Unavailable(TRY_LATER, retry_after=error.retry_after) from None
    except Conflict:
        raise Conflict("This payment changed while you were filling the form in. Please look again.") from None


async def outcome(db: Sql, counter: Counter, secret: str) -> Outcome:
    """It stays in view after the page is turned off, since its money may still be on the way."""
    row = await db.fetchrow(
        """SELECT id,
               (SELECT account_number FROM customers
                WHERE (tenant_id, id) = ($1, payments.customer_id) AND payments.order_id IS NULL),
               (SELECT min(number) FROM receipts WHERE (tenant_id, payment_id, leg) = ($1, payments.id, 'in'))
                   AS number,
               (SELECT provider FROM connections WHERE (tenant_id, id) = ($1, payments.connection_id))
           FROM payments WHERE tenant_id = $1 AND idempotency_key = $2""",
        *(counter.tenant.id, _key(counter, secret)),
    )
    if row is None:
        raise NotFound("payment", "at this address")
    payment = await payments.get(db, counter.tenant.id, row["id"])
    return Outcome(payment, row["account_number"], row["number"], RAILS[row["provider"]].network_for(payment.currency))


async def _payment_for(engine: Engine, counter: Counter, request: Request, result_url: str) -> NewPayment:
    way = next((each for each in await ways(engine, counter) if each.id == request.connection), None)
    if way is None:
        raise Conflict(ASK_THE_SELLER)
    # Left empty, the payment would fall back on the customer's stored phone or email.
    if way.style == "prompt":
        payer = {"phone": _mobile(counter, way, request.phone or "")}
    elif request.email:
        payer = {"email": request.email}
    else:
        raise Invalid("email", "is needed.")
    if order := counter.order:
        amount, owner = order.owed, {"order": order.reference, "replace": await _may_replace(engine, order)}
    elif request.amount_minor:
        amount = Money(request.amount_minor, counter.currency)
        owner = {"customer": await _customer_id(engine.db, counter.tenant.id, request.account)}
    else:
        raise Invalid("amount_minor", "is needed.")
    collector(await engine.connections.get(counter.tenant, way.id)).vet(amount, payer.get("phone"))
    common = {"connection": way.id, "amount_minor": amount.minor, "currency": amount.currency}
    return parse(NewPayment, {**common, **payer, **owner, "return_url": result_url})


def _mobile(counter: Counter, way: Way, typed: str) -> str:
    if way.network is None:
        return phones.of_wallet(typed, counter.currency, counter.tenant.country)
    try:
        return phones.e164(typed, way.network.country)
    except Invalid:
        raise Invalid("phone", f"must be {way.network.phone_in_words}.") from None


async def _customer_id(db: Sql, tenant_id: str, account: str | None) -> str:
    with suppress(NotFound):
        if account and (customer := await customers.identify(db, tenant_id, account)).enabled:
            return customer.id
    raise Invalid("account", "is not one that we know. Check it against your bill.")


async def _may_replace(engine: Engine, order: Order) -> bool:
    """A checkout that was left open gives way. A prompt that may still be on a phone does not."""
    open_one = await engine.db.fetchrow(
        """SELECT created_at, code FROM payments
           WHERE tenant_id = $1 AND order_id = $2 AND status IN ('pending', 'processing')""",
        *(order.tenant_id, order.id),
    )
    if open_one and open_one["code"] and engine.clock.now() - open_one["created_at"] < _PROMPT_LASTS:
        raise Conflict("A request for this order is waiting on a phone. Answer it, or try again in two minutes.")
    return open_one is not None


def _takes(connection: Connection, amount: Money | None) -> bool:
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
    taken = [code for code in CURRENCIES if all(_takes(each, Money(_TRIAL_MINOR, code)) for each in connections)]
    if (own := countries.currency_of(tenant.country)) in taken:
        return own
    return taken[0] if len(taken) == 1 else None


async def _settings(db: Sql, tenant_id: str) -> Row | None:
    return await db.fetchrow("SELECT * FROM pay_pages WHERE tenant_id = $1", tenant_id)


def _result_secret(counter: Counter, keyed: Keyed) -> str:
    return hashlib.sha256(f"{counter.token} {keyed.key}".encode()).hexdigest()[:32]


def _key(counter: Counter, secret: str) -> str:
    return f"pay-page:{counter.token}:{secret}"


def _url(engine: Engine, token: str) -> str:
    return f"{engine.settings.public_url}/pay/{token}"
