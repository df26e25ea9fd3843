"""Accepting a payout or a refund. Nothing is sent here: the outbox does that."""

from typing import Annotated

from pydantic import Field

from risiti.books.model import Found, Payout, PayoutKind, Receipt
from risiti.books.rules.payout_states import Draft, too_much
from risiti.common import phones
from risiti.common.fields import AmountMinor, CurrencyCode, Form, Id, Metadata, Reference, line
from risiti.common.ids import derived_token
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid
from risiti.features.customers import customers
from risiti.features.payouts import payouts
from risiti.features.payouts.destinations import Where, sender, vetted
from risiti.idempotency import Keyed
from risiti.rails.networks import NETWORKS
from risiti.rails.sending import Original
from risiti.tenants import initiators
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller

Reason = Annotated[str, line(100)]


class _Sending(Form):
    reference: Reference | None = Field(None, description="Your name for it. A known one gives its payout.")
    reason: Reason | None = None
    metadata: Metadata = Field(default_factory=dict)


class NewPayout(_Sending):
    connection: Id
    amount_minor: AmountMinor
    currency: CurrencyCode
    destination: Where
    customer: Id | None = Field(None, description="An id or an account number. The payout draws on their credit.")


class NewRefund(_Sending):
    receipt: Id
    amount_minor: AmountMinor | None = Field(None, description="Defaults to all that is left of the receipt.")
    destination: Where | None = Field(
        None, description="Send it here, as a payout. Where the provider has no refunds, it defaults to the payer."
    )


async def start_payout(engine: Engine, caller: Caller, form: NewPayout, keyed: Keyed) -> tuple[Payout, Found]:
    caller.require_payouts()
    if found := await payouts.earlier(engine.db, caller.tenant.id, "payout", keyed, form.reference):
        return found
    connection = await engine.connections.get(caller.tenant, form.connection)
    amount = Money(form.amount_minor, form.currency)
    destination = vetted(connection, amount, form.destination).given()
    customer_id = form.customer and (await customers.identify(engine.db, caller.tenant.id, form.customer)).id
    return await _accept(engine, caller, connection, form, keyed, amount, destination, customer_id)


async def start_refund(engine: Engine, caller: Caller, form: NewRefund, keyed: Keyed) -> tuple[Payout, Found]:
    caller.require_payouts()
    if found := await payouts.earlier(engine.db, caller.tenant.id, "refund", keyed, form.reference):
        return found
    receipt, keys, left_minor = await payouts.refundable(engine.db, caller.tenant.id, form.receipt)
    if receipt.leg != "in" or receipt.connection_id is None:
        raise Invalid("receipt", "is not money that came in through a connection.")
    amount = Money(form.amount_minor or left_minor, receipt.currency)
    if not 0 < amount.minor <= left_minor:
        raise too_much(receipt, left_minor)
    connection = await engine.connections.get(caller.tenant, receipt.connection_id)
    rail, original = sender(connection), Original(receipt.number, keys, receipt.amount)
    destination = None
    if form.destination or not rail.can_refund(original):
        destination = vetted(connection, amount, form.destination or _payer_of(receipt, connection)).given()
    elif receipt.network and receipt.lacks_code:
        network = NETWORKS[receipt.network].title
        raise Conflict(
            f"The receipt's {network} code is not known yet. Reconcile its connection, then try again.",
            code="code-not-known",
            connection=connection.id,
        )
    else:
        rail.vet_refund(amount, original)
    return await _accept(engine, caller, connection, form, keyed, amount, destination, refund_of=receipt.id)


def _payer_of(receipt: Receipt, connection: Connection) -> Where:
    """A masked number is never completed by guessing."""
    phone = receipt.payer_phone
    if phone is None or phones.international(phone) != phone:
        raise Invalid(
            "destination.phone",
            f"is needed. {connection.rail.title} returns this money as a payout, and the payer's number is not known.",
        )
    return Where(phone=phone)


async def _accept(
    engine: Engine,
    caller: Caller,
    connection: Connection,
    form: _Sending,
    keyed: Keyed,
    amount: Money,
    destination: dict[str, str] | None = None,
    customer_id: str | None = None,
    refund_of: str | None = None,
) -> tuple[Payout, Found]:
    if not connection.enabled:
        raise Conflict(f"Connection {connection.id} is disabled.", code="connection-disabled")
    await initiators.require_not_halted(engine.db, connection)
    kind: PayoutKind = "refund" if refund_of else "payout"
    draft = Draft(
        kind=kind,
        keyed=keyed,
        connection_id=connection.id,
        amount=amount,
        destination=destination,
        refund_of=refund_of,
        customer_id=customer_id,
        reference=form.reference,
        provider_reference=sender(connection).payout_reference(derived_token(caller.tenant.id, kind, keyed.key)),
        reason=form.reason,
        metadata=form.metadata,
    )
    return await payouts.get_or_create(engine.books, caller, draft)
