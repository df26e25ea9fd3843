"""What an operator does after a restore."""

from risiti.features.operations import holds
from risiti.infra.audit import Actor
from risiti.rails.listing import Lists
from risiti.rails.registry import RAILS
from risiti.tenants import keys
from tests.features.reconciliation.statements import upload


async def trust_keys(merchant):
    world, actor = merchant.world, Actor(merchant.tenant.id, "operator")
    for key in await world.db.fetch("SELECT id FROM api_keys WHERE tenant_id = $1", actor.tenant_id):
        await keys.trust(world.db, actor, key["id"], world.clock.now())


async def release(merchant, force=False, send_waiting=False, review_unseen=True):
    actor = Actor(merchant.tenant.id, "operator")
    return await holds.release(
        merchant.world.engine, actor, force=force, send_waiting=send_waiting, review_unseen=review_unseen
    )


async def pull(connection):
    await connection.merchant.post(f"/v1/connections/{connection.id}/reconcile", {})


async def reconcile(connection):
    if not issubclass(RAILS[connection.simulator.provider], Lists):
        merchant, form = connection.merchant, holds.Vouching(note="Checked in the portal")
        await holds.vouch(merchant.world.engine, Actor(merchant.tenant.id, "operator"), connection.id, form)
        return
    await pull(connection)
    if connection.simulator.provider == "mpesa":
        await upload(connection, connection.simulator.statement(connection.account))
