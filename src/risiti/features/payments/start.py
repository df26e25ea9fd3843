"""Starting a payment: commit it, commit "about to send", call the provider once, commit what it said.

If the provider surely did nothing and the payment names another connection, commit the move to it, and go round again.
"""

from contextlib import suppress
from dataclasses import replace

from pydantic import Field

from risiti.books.model import Customer, Found, Payment, Try
from risiti.books.rules.payment_states import Draft, with_obstacles
from risiti.common import countries, phones
from risiti.common.fields import (
    AmountMinor,
    Brand,
    CurrencyCode,
    Email,
    Form,
    Id,
    Metadata,
    Name,
    Phone,
    Reference,
    Url,
)
from risiti.common.ids import derived_token
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid, Refusal, SecretLost
from risiti.features.customers import customers
from risiti.features.orders import orders
from risiti.features.payments import failover, payments, repeats
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.rails.calls import TRY_LATER, Duplicate, ProviderError
from risiti.rails.collecting import Attempt, Collects, PayChannel
from risiti.rails.notice import Failure
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import Tenant

CHECKOUT_LOST = Failure(
    "provider", "checkout_lost", TRY_LATER, "The checkout's URL never reached us, so nobody can pay it."
)


class NewPayment(Form):
    connection: Id | None = None
    connections: list[Id] | None = Field(
        None,
        min_length=1,
        max_length=10,
        description="In place of `connection`, in order of preference. "
        "The payment moves to the next only if a provider surely did nothing.",
    )
    amount_minor: AmountMinor
    currency: CurrencyCode
    phone: Phone | None = Field(
        None, description="Read in the currency's country. A prompt defaults to the customer's."
    )
    network: Brand | None = Field(
        None, description="The wallet's network, such as `mtn`, for a prompt to a number that has changed networks."
    )
    email: Email | None = Field(None, description="For a hosted checkout. Defaults to the customer's.")
    reference: Reference | None = Field(None, description="Your name for this attempt. A known one gives its payment.")
    customer: Id | None = Field(None, description="An id, or an account number.")
    subscription: Id | None = Field(None, description="The money buys time on this, and on no other of the customer's.")
    order: Reference | None = Field(
        None, description="An order's id, or your reference. A new reference makes the order."
    )
    replace: bool = Field(False, description="Cancel the order's open payment.")
    description: Name | None = Field(None, description="What it is for. The provider may show it to the payer.")
    payer_name: Name | None = Field(None, description="The provider may show it. Defaults to the customer's.")
    channels: list[PayChannel] | None = Field(
        None, min_length=1, max_length=10, description="Offer only these. A connection must have them all."
    )
    return_url: Url | None = None
    metadata: Metadata = Field(
        default_factory=dict, description="The payment's own. An order that it makes gets a copy."
    )

    def connection_ids(self) -> list[str]:
        if self.connection and self.connections:
            raise Invalid("connections", "cannot be given together with connection.")
        if self.connection:
            return [self.connection]
        if not self.connections:
            raise Invalid("connection", "is needed.")
        if len(set(self.connections)) < len(self.connections):
            raise Invalid("connections", "may name each connection only once.")
        return self.connections


async def start_payment(
    engine: Engine, caller: Caller, form: NewPayment, keyed: Keyed, *, by_stranger: bool = False
) -> tuple[Payment, Found]:
    """If it is started `by_stranger`, the provider is not told the customer's name, which its page might show."""
    tenant = caller.tenant
    found: Found = "same_key"
    loaded: dict[str, Connection] = {}
    payment = await payments.under_key(engine.db, tenant.id, keyed)
    if payment is None:
        draft, loaded, refusals = await _draft(engine, tenant, form, keyed, by_stranger)
        if known := await payments.under_reference(engine.db, tenant.id, draft):
            payment, found = known, "same_reference"
        else:
            first, not_now = await failover.first_admitted(engine, tenant, draft.tries, loaded)
            if first is None:
                raise failover.none_can_take_it(form.connection_ids(), refusals | not_now)
            draft = replace(draft, tries=with_obstacles(draft.tries, failover.obstacles_of(not_now)))
            payment, found = await payments.get_or_create(engine.batcher, caller.actor, draft)
    return await carry_on(engine, caller.actor, tenant, payment, loaded.get(payment.connection_id)), found


def collector(connection: Connection) -> Collects:
    if not isinstance(connection.rail, Collects):
        raise Invalid("connection", f"{connection.rail.title} only reports payments, and cannot start one.")
    return connection.rail


def attempt_of(connection: Connection, payment: Payment) -> Attempt:
    return Attempt(
        id=payment.id,
        amount=payment.amount,
        phone=payment.phone,
        network=payment.network,
        email=payment.email,
        code=payment.code,
        provider_reference=payment.provider_reference,
        created_at=payment.created_at,
        return_url=connection.urls.payer_return(payment.id),
        order_reference=payment.order_reference or payment.reference,
        description=payment.description,
        payer_name=payment.payer_name,
        channels=payment.channels,
    )


async def _draft(
    engine: Engine, tenant: Tenant, form: NewPayment, keyed: Keyed, by_stranger: bool
) -> tuple[Draft, dict[str, Connection], dict[str, Refusal]]:
    """With its connections, and the refusals of those that cannot carry it. At least one can."""
    ids = form.connection_ids()
    customer = await customers.payer_for(engine.db, tenant.id, form.customer, form.subscription, form.currency)
    if customer and not customer.enabled:
        raise Conflict(f"Customer {customer.id} is disabled.", code="customer-disabled")
    tries: list[Try] = []
    refusals: dict[str, Refusal] = {}
    loaded: dict[str, Connection] = {}
    home = await _home(engine, tenant, ids, form.currency)
    for id in ids:
        # Two connections can be to one account, which takes a reference only once.
        token = derived_token(tenant.id, "payment", keyed.key, *([id] if tries else []))
        try:
            connection = loaded[id] = await engine.connections.get(tenant, id)
            tries.append(_try_at(connection, form, customer, token, home))
        except (Invalid, SecretLost) as refusal:
            refusals[id], obstacle = refusal, failover.obstacle_of(refusal)
            tries.append(
                Try(connection=id, provider_reference=None, prompts=False, phone=None, email=None, obstacle=obstacle)
            )
    if len(refusals) == len(ids):
        raise failover.none_can_take_it(ids, refusals)
    reached = {id: each.rail.networks for id, each in loaded.items()}
    astray = {} if form.network else failover.on_other_networks(tries, reached)
    if by_stranger:  # The payer chose the first, and knows their own network.
        astray.pop(ids[0], None)
    draft = Draft(
        keyed=keyed,
        tries=with_obstacles(tuple(tries), failover.obstacles_of(astray)),
        amount=Money(form.amount_minor, form.currency),
        reference=form.reference,
        customer_id=customer.id if customer else None,
        subscription_id=form.subscription,
        order_reference=form.order and await orders.reference_of(engine.db, tenant.id, form.order),
        replace=form.replace,
        return_url=form.return_url,
        description=form.description,
        network=form.network,
        payer_name=form.payer_name or (customer.name if customer and not by_stranger else None),
        channels=tuple(dict.fromkeys(form.channels or ())),
        metadata=form.metadata,
    )
    return draft, loaded, refusals | astray


async def _home(engine: Engine, tenant: Tenant, ids: list[str], currency: str) -> str:
    """Where a local phone number is read if several countries use the currency. It is one phone for every try."""
    if len(users := countries.using(currency)) < 2:
        return tenant.country
    bound = set()
    for id in ids:
        with suppress(SecretLost):
            bound.add((await engine.connections.get(tenant, id)).rail.country)
    served = [each for each in users if each in bound]
    return served[0] if len(served) == 1 else tenant.country


def _try_at(connection: Connection, form: NewPayment, customer: Customer | None, token: str, home: str) -> Try:
    """Raises Invalid if this connection cannot carry the payment."""
    rail, amount, title = collector(connection), Money(form.amount_minor, form.currency), connection.rail.title
    prompts = rail.style == "prompt"
    rail.vet(amount, None)  # First, since the phone is read in the currency's country.
    offered = rail.channels(form.currency)
    if lacking := [each for each in form.channels or () if each not in offered]:
        raise Invalid("channels", f"{title} has no {lacking[0]} in {form.currency}. It has {', '.join(offered)}.")
    read_phone = phones.of_wallet if prompts else phones.of_payer
    phone = form.phone and read_phone(form.phone, form.currency, home)
    email = form.email
    if customer:
        phone, email = (phone or customer.phone, email) if prompts else (phone, email or customer.email)
    if not (phone if prompts else email):
        raise Invalid("phone" if prompts else "email", f"is needed for a payment by {title}.")
    if form.network and prompts:
        rail.vet_on_network(amount, str(phone), form.network)
        connection.rail.require_brand(form.network, "network")
    elif form.network and not form.connections:  # In a list, it may be meant for the prompts beside this checkout.
        raise Invalid("network", f"is only for a prompt, and {title} has a hosted checkout.")
    else:
        rail.vet(amount, phone)
    reference = rail.payment_reference(token)
    return Try(
        connection=connection.id, provider_reference=reference, prompts=prompts, phone=phone, email=email, obstacle=None
    )


async def carry_on(
    engine: Engine, actor: Actor, tenant: Tenant, payment: Payment, connection: Connection | None = None
) -> Payment:
    """Sends whatever is unsent: the payment is new, or whoever was sending it died. `connection` spares a read."""
    if not payment.is_open or payment.checkout_url:
        return payment
    connection = connection or await engine.connections.get(tenant, payment.connection_id)
    if collector(connection).style == "prompt" and not payment.tries:
        return await _send(engine, actor, connection, payment) if payment.is_unsent else payment
    # Requests under several keys can want one payment, by its reference, and so can its poll. One sends it, and the
    # rest wait to learn its checkout's URL, or which connection took it.
    async with engine.leases.lock("checkout", payment.id):
        payment = await payments.get(engine.db, tenant.id, payment.id)
        while True:
            if payment.connection_id != connection.id:
                connection = await engine.connections.get(tenant, payment.connection_id)
            if not payment.is_unsent:
                break
            payment = await _send(engine, actor, connection, payment)
        if payment.is_open and collector(connection).style == "checkout" and payment.checkout_url is None:
            # The reply was lost, or whoever sent it died holding this lock.
            return await payments.abandon(engine.books, actor, payment, CHECKOUT_LOST)
        return payment


async def _send(engine: Engine, actor: Actor, connection: Connection, payment: Payment) -> Payment:
    """Makes the current try. The payment comes back unsent only if it has moved to another."""
    rail, books = collector(connection), engine.books
    if connection.tenant.is_newly_restored(engine.clock.now()):
        await _claim_earlier_money(engine, connection, payment)
    sending = None
    try:
        await connection.rail.prepare()
        if not (sending := await payments.about_to_send(engine.batcher, actor, payment)):
            return await payments.get(engine.db, actor.tenant_id, payment.id)
        started = await rail.collect(attempt_of(connection, payment))
    except Duplicate:
        # Its URL went with the lost books. The payer may still have it, and money paid there finds this payment.
        await repeats.claim_earlier_money(engine, connection, rail, attempt_of(connection, payment))
        return await payments.abandon(books, actor, sending or payment, CHECKOUT_LOST)
    except ProviderError as error:
        await engine.breakers.observe(connection, "call", error.failure)
        if sending and error.may_have_acted:  # A time-out is not a failure: the prompt may be on the payer's phone.
            return await payments.get(engine.db, actor.tenant_id, payment.id)
        obstacles = {}
        if payment.tries and failover.lets_it_move(error, was_sent=bool(sending)):
            _, not_now = await failover.first_admitted(engine, connection.tenant, payment.later_tries, {})
            obstacles = {connection.id: failover.obstacle_of(error)} | failover.obstacles_of(not_now)
        return await payments.not_taken(books, actor, payment, error.failure, obstacles, was_sent=bool(sending))
    payment = await payments.sent(engine.batcher, actor, payment.id, started)
    await engine.breakers.observe(connection, "call", None)
    return payment


async def _claim_earlier_money(engine: Engine, current: Connection, payment: Payment) -> None:
    """Before the restore, any of its connections may have taken it."""
    attempts = [(current, attempt_of(current, payment))]
    for each in payment.tries:
        if each["connection"] != current.id and (each["provider_reference"] or each["prompts"]):
            with suppress(SecretLost):
                other = await engine.connections.get(current.tenant, each["connection"])
                code = payment.code or await payments.free_code(engine.db, payment.tenant_id, payment.idempotency_key)
                own = replace(attempt_of(other, payment), provider_reference=each["provider_reference"], code=code)
                attempts.append((other, own))
    for connection, attempt in attempts:
        await repeats.claim_earlier_money(engine, connection, collector(connection), attempt)
