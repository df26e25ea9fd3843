"""Chooses a tenant's backend."""

from risiti.engine import Engine
from risiti.features.access import databases
from risiti.features.access.backend import Backend
from risiti.features.access.radius.freeradius import FreeRadius


async def of_tenant(engine: Engine, tenant_id: str) -> Backend | None:
    """None if the tenant has not set network access up, or has disabled it."""
    database = await databases.in_use(engine.db, tenant_id)
    return FreeRadius(engine, database) if database else None
