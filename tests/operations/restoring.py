"""What an operator does after a restore."""

from risiti.audit import Actor
from risiti.tenants import keys


async def trust_keys(merchant):
    world, actor = merchant.world, Actor(merchant.tenant.id, "operator")
    for key in await world.db.fetch("SELECT id FROM api_keys WHERE tenant_id = $1", actor.tenant_id):
        await keys.trust(world.db, actor, key["id"], world.clock.now())
