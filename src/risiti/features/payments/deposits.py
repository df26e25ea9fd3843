"""A payment that the payer makes by hand, at a paybill, with its `code` as the account reference."""

from risiti.books.model import Payment, Try
from risiti.books.rules.payment_states import Draft
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.payments import payments
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.rails.collecting import Started
from risiti.tenants.connection import Connection


async def expect(
    engine: Engine, actor: Actor, connection: Connection, amount: Money, keyed: Keyed, metadata: dict[str, str]
) -> Payment:
    """The provider is not called. Money that comes under the code completes the payment."""
    if not connection.enabled:
        raise Conflict(f"Connection {connection.id} is disabled.", code="connection-disabled")
    only = Try(connection=connection.id, provider_reference=None, prompts=True, phone=None, email=None, obstacle=None)
    draft = Draft(
        keyed=keyed,
        tries=(only,),
        amount=amount,
        reference=None,
        customer_id=None,
        order_reference=None,
        replace=False,
        return_url=None,
        metadata=metadata,
    )
    payment, _ = await payments.get_or_create(engine.batcher, actor, draft)
    await payments.about_to_send(engine.batcher, actor, payment)
    return await payments.sent(engine.batcher, actor, payment.id, Started())
