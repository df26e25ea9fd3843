"""Checks a payout or a refund before a person is asked to confirm it. Starting it checks it again."""

from risiti.books.rules.payout_states import too_much
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.customers import customers
from risiti.features.payouts import credit, payouts
from risiti.features.payouts.start import NewPayout, NewRefund, Where, destination_of
from risiti.tenants.tenants import Tenant


async def check_payout(engine: Engine, tenant: Tenant, form: NewPayout) -> NewPayout:
    """Returns it with any phone number in full and any customer by id, so that the person confirms just those."""
    connection = await engine.connections.get(tenant, form.connection)
    checked = form.model_copy(update={"destination": Where(**destination_of(connection, form))})
    if form.customer:
        customer = await customers.identify(engine.db, tenant.id, form.customer)
        await credit.require(engine.db, customer, Money(form.amount_minor, form.currency))
        checked.customer = customer.id
    return checked


async def check_refund(engine: Engine, tenant: Tenant, form: NewRefund) -> NewRefund:
    receipt, _, left_minor = await payouts.refundable(engine.db, tenant.id, form.receipt)
    if (form.amount_minor or 0) > left_minor:
        raise too_much(receipt, left_minor)
    return form
