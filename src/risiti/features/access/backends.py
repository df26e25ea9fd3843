"""Chooses a tenant's backend."""

from risiti.engine import Engine
from risiti.features.access import databases
from risiti.features.access.backend import CentralBackend
from risiti.features.access.mikrotik import routers
from risiti.features.access.mikrotik.backend import Mikrotik
from risiti.features.access.radius.freeradius import FreeRadius


async def of_tenant(engine: Engine, tenant_id: str) -> CentralBackend | Mikrotik | None:
    """None if the tenant has not set network access up, or has disabled it."""
    if database := await databases.in_use(engine.db, tenant_id):
        return FreeRadius(engine, database)
    enabled = await routers.in_use(engine.db, tenant_id)
    return Mikrotik(engine, tenant_id, enabled) if enabled else None
