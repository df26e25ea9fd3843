"""Checks a payout or a refund before a person is asked to confirm it. Starting it checks it again."""

from risiti.books.rules.payout_states import too_much
from risiti.engine import Engine
from risiti.features.payouts import payouts
from risiti.features.payouts.start import NewPayout, NewRefund, Where, destination_of
from risiti.tenants.tenants import Tenant


async def check_payout(engine: Engine, tenant: Tenant, form: NewPayout) -> NewPayout:
    """Returns it with any phone number in full, so that the person confirms the very number that will be paid."""
    connection = await engine.connections.get(tenant, form.connection)
    return form.model_copy(update={"destination": Where(**destination_of(connection, form))})


async def check_refund(engine: Engine, tenant: Tenant, form: NewRefund) -> NewRefund:
    receipt, _, left_minor = await payouts.refundable(engine.db, tenant.id, form.receipt)
    if (form.amount_minor or 0) > left_minor:
        raise too_much(receipt, left_minor)
    return form
