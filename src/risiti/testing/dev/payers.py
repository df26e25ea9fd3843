"""Acts as the payer of a payment, for a test that knows nothing of the provider's side of it."""

from typing import Literal

from pydantic_core import to_json

from risiti.books.model import Payment
from risiti.common.fields import Form, Name, Reference
from risiti.common.ids import uuid_from
from risiti.errors import Conflict, Invalid
from risiti.features.payments import payments
from risiti.testing.demo.installation import Installation
from risiti.testing.sandbox.simulator import Charge, Simulator

_LATEST = """SELECT id FROM payments WHERE tenant_id = $1 AND ($2::text IS NULL OR order_reference = $2)
             ORDER BY id DESC LIMIT 1"""


class PayerAction(Form):
    action: Literal["pay", "decline"]
    payment: Name | None = None
    order: Reference | None = None
    """The order's reference, which stands for its latest payment. With neither, it is the tenant's latest."""
    code: Name | None = None
    """The provider's code for a decline."""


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
        simulator.decline(charge, form.code)
    return charge


async def _payment(installation: Installation, form: PayerAction) -> Payment:
    db, tenant_id = installation.engine.db, installation.caller.tenant.id
    if form.payment and form.order:
        raise Invalid("order", "cannot be sent with `payment`.")
    id = form.payment or await db.fetchval(_LATEST, tenant_id, form.order)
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
