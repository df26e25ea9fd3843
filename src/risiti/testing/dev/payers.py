"""Acts as a payer, for a test that knows nothing of the provider's side of a payment."""

from typing import Literal

from pydantic_core import to_json

from risiti.books.model import Payment
from risiti.common import countries
from risiti.common.fields import AmountMinor, CurrencyCode, Form, Name, Reference
from risiti.common.ids import prefix_of, uuid_from
from risiti.common.money import Money
from risiti.errors import Conflict, Invalid
from risiti.features.orders import orders
from risiti.features.payments import payments
from risiti.features.webhooks.endpoints import DELIVER_JOB
from risiti.testing.demo.installation import Installation
from risiti.testing.dev import plans
from risiti.testing.dev.clock import until_idle
from risiti.testing.dev.tenants import DevTenant, Provider
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.simulator import Charge, Simulator

_LATEST = """SELECT id FROM payments WHERE tenant_id = $1 AND ($2::text IS NULL OR order_reference = $2)
             ORDER BY id DESC LIMIT 1"""


class PayerAction(Form):
    action: Literal["pay", "decline"]
    payment: Name | None = None
    order: Reference | None = None
    """The order's id or reference, which stands for its latest payment. With neither, it is the tenant's latest."""
    code: Name | None = None
    """The provider's code for a decline."""


class Deposit(Form):
    provider: Provider
    amount_minor: AmountMinor
    currency: CurrencyCode | None = None
    """Without it, that of the tenant's country."""
    reference: str = ""
    payer: Name | None = None


async def act(installation: Installation, form: PayerAction) -> Charge:
    if form.code and form.action != "decline":
        raise Invalid("code", "is only for a decline.")
    payment = await _payment(installation, form)
    connection = await installation.engine.connections.by_id(payment.connection_id)
    simulator = installation.sandbox.simulators[connection.provider]
    charge = _charge_for(simulator, payment)
    if charge.status == "paid":
        raise Conflict(f"The payer has already paid {payment.id}.")
    if form.action == "pay":
        simulator.approve(charge)
    else:
        plans.vet_decline(simulator, "code", form.code)
        simulator.decline(charge, form.code)
    await _until_handled(installation)
    return charge


async def deposit(tenant: DevTenant, form: Deposit) -> Moved | None:
    installation, provider = tenant.installation, form.provider
    simulator = installation.sandbox.simulators[provider]
    if provider not in tenant.connections:
        raise plans.not_connected(provider)
    if not simulator.can("deposit"):
        raise Invalid("provider", f"{provider} takes no money unasked. Start a payment, and pay that.")
    if (form.currency or countries.currency_of(installation.caller.tenant.country)) != simulator.currency:
        raise Invalid("currency", f"must be given as {simulator.currency}, the only one that {provider} takes unasked.")
    if simulator.whole_units and (amount := Money(form.amount_minor, simulator.currency)).major % 1:
        raise Invalid("amount_minor", f"must be whole {simulator.whole_units}, and this is {amount}.")
    moved = await simulator.deposit(
        tenant.connections[provider]["account"], form.amount_minor, form.reference, form.payer
    )
    await _until_handled(installation)
    return moved


async def _until_handled(installation: Installation) -> None:
    """Not until the shop has its webhooks: one that runs on the test's thread cannot answer before this returns."""
    await until_idle(installation, DELIVER_JOB)


async def _payment(installation: Installation, form: PayerAction) -> Payment:
    db, tenant_id = installation.engine.db, installation.caller.tenant.id
    if form.payment and form.order:
        raise Invalid("order", "cannot be sent with `payment`.")
    if form.payment and prefix_of(form.payment) != "pay":
        raise Invalid(
            "payment", f'is not a payment\'s id. For the latest payment of an order, use order="{form.payment}".'
        )
    order = form.order and await orders.reference_of(db, tenant_id, form.order)
    id = form.payment or await db.fetchval(_LATEST, tenant_id, order)
    if id is None:
        raise Conflict(f"No payment has been started{f' for the order {form.order}' if form.order else ''}.")
    return await payments.get(db, tenant_id, id)


def _charge_for(simulator: Simulator, payment: Payment) -> Charge:
    """By the provider's name for it or, since its reply may have been lost, by ours."""
    names = {payment.provider_reference, payment.id, uuid_from(payment.id), payment.code}
    for charge in reversed(simulator.charges.values()):
        sent = to_json(charge.request).decode()
        if charge.id in names or any(f'"{name}"' in sent for name in names if name):
            return charge
    raise Conflict(f"No payer was asked for {payment.id}, which is {payment.status}: the simulator never took it.")
