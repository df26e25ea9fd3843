"""Starting a payment: commit it, commit "about to send", call the provider once, commit what it said."""

from pydantic import Field

from risiti.books.model import Found, Payment
from risiti.books.rules.payment_states import Draft
from risiti.common import phones
from risiti.common.fields import AmountMinor, CurrencyCode, Email, Form, Id, Metadata, Phone, Reference, Url
from risiti.common.ids import derived_token
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid
from risiti.features.customers import customers
from risiti.features.payments import payments, repeats
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.rails.calls import TRY_LATER, Duplicate, ProviderError
from risiti.rails.collecting import Attempt, Collects
from risiti.rails.notice import Failure
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller

CHECKOUT_LOST = Failure(
    "provider", "checkout_lost", TRY_LATER, "The checkout's URL never reached us, so nobody can pay it."
)


class NewPayment(Form):
    connection: Id
    amount_minor: AmountMinor
    currency: CurrencyCode
    phone: Phone | None = Field(
        None, description="Read in the currency's country. A prompt defaults to the customer's."
    )
    email: Email | None = Field(None, description="For a hosted checkout. Defaults to the customer's.")
    reference: Reference | None = Field(None, description="Your name for this attempt. A known one gives its payment.")
    customer: Id | None = Field(None, description="An id, or an account number.")
    subscription: Id | None = Field(None, description="The money buys time on this, and on no other of the customer's.")
    order: Reference | None = Field(None, description="Your order's reference. The order is made on first use.")
    replace: bool = Field(False, description="Cancel the order's open payment.")
    return_url: Url | None = None
    metadata: Metadata = Field(default_factory=dict)


async def start_payment(engine: Engine, caller: Caller, form: NewPayment, keyed: Keyed) -> tuple[Payment, Found]:
    tenant = caller.tenant
    connection = await engine.connections.get(tenant, form.connection)
    found: Found = "same_key"
    payment = await payments.under_key(engine.db, tenant.id, keyed)
    if payment is None:
        draft = await _draft(engine, connection, form, keyed)
        if known := await payments.under_reference(engine.db, tenant.id, draft):
            payment, found = known, "same_reference"
        else:
            if not connection.enabled:
                raise Conflict(f"Connection {connection.id} is disabled.", code="connection-disabled")
            await engine.breakers.admit(connection)
            payment, found = await payments.get_or_create(engine.books, caller.actor, draft)
    if collector(connection).style == "checkout":
        payment = await _open_checkout(engine, caller.actor, connection, payment)
    elif payment.status == "pending":  # It is new, or the request that made it died before sending.
        payment = await _send(engine, caller.actor, connection, payment)
    return payment, found


def collector(connection: Connection) -> Collects:
    if not isinstance(connection.rail, Collects):
        raise Invalid("connection", f"{connection.rail.title} only reports payments, and cannot start one.")
    return connection.rail


def attempt_of(connection: Connection, payment: Payment) -> Attempt:
    return Attempt(
        id=payment.id,
        amount=payment.amount,
        phone=payment.phone,
        email=payment.email,
        code=payment.code,
        provider_reference=payment.provider_reference,
        created_at=payment.created_at,
        return_url=connection.urls.payer_return(payment.id),
    )


async def _draft(engine: Engine, connection: Connection, form: NewPayment, keyed: Keyed) -> Draft:
    rail, amount = collector(connection), Money(form.amount_minor, form.currency)
    customer = await customers.payer_for(
        engine.db, connection.tenant.id, form.customer, form.subscription, form.currency
    )
    if customer and not customer.enabled:
        raise Conflict(f"Customer {customer.id} is disabled.", code="customer-disabled")
    prompts = rail.style == "prompt"
    rail.vet(amount, None)  # First, since the phone is read in the currency's country.
    read_phone = phones.of_wallet if prompts else phones.of_payer
    phone = form.phone and read_phone(form.phone, form.currency, connection.tenant.country)
    email = form.email
    if customer:
        phone, email = (phone or customer.phone, email) if prompts else (phone, email or customer.email)
    if not (phone if prompts else email):
        raise Invalid("phone" if prompts else "email", f"is needed for a payment by {connection.rail.title}.")
    rail.vet(amount, phone)
    return Draft(
        keyed=keyed,
        connection_id=connection.id,
        amount=amount,
        reference=form.reference,
        provider_reference=rail.payment_reference(derived_token(connection.tenant.id, "payment", keyed.key)),
        needs_code=prompts,
        customer_id=customer.id if customer else None,
        subscription_id=form.subscription,
        order_reference=form.order,
        replace=form.replace,
        phone=phone,
        email=email,
        return_url=form.return_url,
        metadata=form.metadata,
    )


async def _open_checkout(engine: Engine, actor: Actor, connection: Connection, payment: Payment) -> Payment:
    """Requests under several keys can want one checkout, by its reference. One opens it, and the rest await its URL."""
    if not payment.is_open or payment.checkout_url:
        return payment
    async with engine.leases.lock("checkout", payment.id):
        payment = await payments.get(engine.db, actor.tenant_id, payment.id)
        if payment.status == "pending":
            return await _send(engine, actor, connection, payment)
        if payment.checkout_url is None:  # Whoever sent it held this lock, so they are dead and the URL is lost.
            return await payments.end(engine.books, actor, payment.id, "abandoned", CHECKOUT_LOST)
        return payment


async def _send(engine: Engine, actor: Actor, connection: Connection, payment: Payment) -> Payment:
    rail, books = collector(connection), engine.books
    if connection.tenant.is_newly_restored(engine.clock.now()):
        await repeats.claim_earlier_money(engine, connection, rail, attempt_of(connection, payment))
    sending = False
    try:
        await connection.rail.prepare()
        if not (sending := await payments.about_to_send(books, actor, payment.id)):
            return await payments.get(engine.db, actor.tenant_id, payment.id)
        started = await rail.collect(attempt_of(connection, payment))
    except Duplicate:
        # Its URL went with the lost books. The payer may still have it, and money paid there finds this payment.
        await repeats.claim_earlier_money(engine, connection, rail, attempt_of(connection, payment))
        return await payments.end(books, actor, payment.id, "abandoned", CHECKOUT_LOST)
    except ProviderError as error:
        await engine.breakers.observe(connection, "call", error.failure)
        if not error.may_have_acted:
            # Another request may be sending it, and our failure to prepare says nothing about theirs.
            return await payments.end(
                books, actor, payment.id, "failed", error.failure, only_if=None if sending else "pending"
            )
        if rail.style == "checkout":
            return await payments.end(books, actor, payment.id, "abandoned", CHECKOUT_LOST)
        # A time-out is not a failure: the prompt may be on the payer's phone.
        return await payments.get(engine.db, actor.tenant_id, payment.id)
    payment = await payments.sent(books, actor, payment.id, started)
    await engine.breakers.observe(connection, "call", None)
    return payment
