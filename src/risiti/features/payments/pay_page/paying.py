"""A payer starts a payment. Every refusal here is fit to show them."""

import hashlib
from contextlib import suppress

from pydantic import Field

from risiti.books.model import Order, Payment
from risiti.common import phones
from risiti.common.fields import AmountMinor, Email, Form, Id, Phone, Reference, parse
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid, NotFound, Unavailable
from risiti.features.customers import customers
from risiti.features.payments import payments
from risiti.features.payments.pay_page import counters, limits, outcomes, settings
from risiti.features.payments.pay_page.counters import Counter, Way
from risiti.features.payments.pay_page.outcomes import Outcome
from risiti.features.payments.start import NewPayment, carry_on, collector, start_payment
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.infra.db import Sql
from risiti.rails.calls import ASK_THE_SELLER, TRY_LATER
from risiti.tenants import throttle
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import Tenant


class Request(Form):
    """What the payer fills in. An order's link needs no account or amount."""

    connection: Id
    account: Reference | None = None
    amount_minor: AmountMinor | None = None
    phone: Phone | None = None
    email: Email | None = None
    anyway: bool = Field(False, description="They have been warned that an earlier prompt is open.")


class PromptOpen(Conflict):
    """The payer may send the form again, with `anyway`."""

    def __init__(self) -> None:
        super().__init__("No second request has been sent yet.")


async def pay(
    engine: Engine, counter: Counter, keyed: Keyed, request: Request, address: str | None, last: Outcome | None
) -> Payment:
    """`keyed` names one filling-in of the form, which makes one payment however often it is sent.

    `last` is this payer's own unpaid try, if they have one.
    """
    db, tenant, now = engine.db, counter.tenant, engine.clock.now()
    # Before the account is looked up, so that account numbers cannot be tried in bulk either.
    await throttle.take(db, now, limits.BY_ADDRESS.of(tenant.id, throttle.network_of(address)))
    secret = result_secret(counter, keyed)
    keyed = Keyed(counter.key_of(secret), keyed.request_hash)
    caller = Caller(tenant, Actor(tenant.id, "pay page", address), payouts=False)
    if earlier := await payments.under_key(db, tenant.id, keyed):
        return await carry_on(engine, caller.actor, tenant, earlier) if earlier.is_unsent else earlier
    form = await _payment_for(engine, counter, request, f"{settings.url(engine, counter.token)}/{secret}")
    if counter.order:
        form = form.model_copy(update={"replace": await _may_replace(engine, counter.order, last)})
    if not request.anyway and ((last and last.prompt) or await _is_prompted(engine, tenant, form)):
        raise PromptOpen
    allowances = await limits.allowances(db, tenant.id, form, now)
    await throttle.take(db, now, *allowances)
    try:
        payment, _ = await start_payment(engine, caller, form, keyed, by_stranger=True)
    # Their words are for the merchant, and name rows.
    except Unavailable as error:
        await throttle.give_back(db, *allowances)
        raise Unavailable(TRY_LATER, retry_after=error.retry_after) from None
    except Conflict:
        raise Conflict("This payment changed while you were filling the form in. Please look again.") from None
    if payment.status == "failed" and payment.failure and payment.failure["class"] != "decline":
        await throttle.give_back(db, *allowances)  # The provider refused it, so no phone was troubled.
    return payment


def result_secret(counter: Counter, keyed: Keyed) -> str:
    return hashlib.sha256(f"{counter.token} {keyed.key}".encode()).hexdigest()[:32]


async def _payment_for(engine: Engine, counter: Counter, request: Request, result_url: str) -> NewPayment:
    ways = await counters.ways(engine, counter)
    way = next((each for each in ways if each.id == request.connection), None)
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
        amount, owner = order.owed, {"order": order.reference}
    elif request.amount_minor:
        amount = Money(request.amount_minor, counter.currency)
        owner = {"customer": await _customer_id(engine.db, counter.tenant.id, request.account)}
    else:
        raise Invalid("amount_minor", "is needed.")
    collector(await engine.connections.get(counter.tenant, way.id)).vet(amount, payer.get("phone"))
    connections = [way.id, *await counters.stand_ins(engine, counter, way, ways)]
    common = {"connections": connections, "amount_minor": amount.minor, "currency": amount.currency}
    return parse(NewPayment, {**common, **payer, **owner, "return_url": result_url})


def _mobile(counter: Counter, way: Way, typed: str) -> str:
    with suppress(Invalid):
        if len(way.countries) == 1:
            return phones.e164(typed, way.countries[0])
        return phones.of_wallet(typed, counter.currency, counter.tenant.country)
    if way.network:
        raise Invalid("phone", f"must be {way.network.phone_in_words}.")
    raise Invalid(
        "phone",
        f"must be a mobile number. Start with {phones.how_to_begin(way.countries or [counter.tenant.country])}.",
    )


async def _customer_id(db: Sql, tenant_id: str, account: str | None) -> str:
    with suppress(NotFound):
        if account and (customer := await customers.identify(db, tenant_id, account)).enabled:
            return customer.id
    raise Invalid("account", "is not one that we know. Check it against your bill.")


async def _may_replace(engine: Engine, order: Order, last: Outcome | None) -> bool:
    """An open checkout gives way, and so does the payer's own prompt. One that may be on another's phone does not."""
    open_one = await engine.db.fetchrow(
        """SELECT id, created_at, code FROM payments
           WHERE tenant_id = $1 AND order_id = $2 AND status IN ('pending', 'processing')""",
        *(order.tenant_id, order.id),
    )
    if open_one is None:
        return False
    is_theirs = last is not None and last.payment.id == open_one["id"]
    if open_one["code"] and not is_theirs and engine.clock.now() - open_one["created_at"] < outcomes.PROMPT_LASTS:
        raise Conflict("A request for this order is waiting on a phone. Answer it, or try again in two minutes.")
    return True


async def _is_prompted(engine: Engine, tenant: Tenant, form: NewPayment) -> bool:
    """Whether this phone may be showing a prompt for this account, from another browser or from a clerk."""
    found = await engine.db.fetchval(
        """SELECT true FROM payments WHERE (tenant_id, phone, customer_id) = ($1, $2, $3)
           AND status IN ('pending', 'processing') AND code IS NOT NULL AND created_at > $4 LIMIT 1""",
        *(tenant.id, form.phone, form.customer, engine.clock.now() - outcomes.PROMPT_LASTS),
    )
    return bool(found)
