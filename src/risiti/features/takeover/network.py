"""The tenant's network, as a take-over sees it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.access import databases
from risiti.features.access.mikrotik import routers
from risiti.features.takeover.model import Found
from risiti.features.takeover.networks.mikrotik import Routers
from risiti.features.takeover.networks.radius import Radius
from risiti.features.takeover.store import TakenLogin
from risiti.tenants.tenants import Tenant


class Network(Protocol):
    """Every call is safe to repeat, and raises `health.Unreachable` if it gets no answer."""

    router_names: Mapping[str, str]
    """Of the routers that Risiti drives without RADIUS, by name and by address in lower case. With RADIUS, empty."""

    async def look(self, logins: Collection[str]) -> dict[str, Found]:
        """Those that are there, by login in lower case."""

    async def snapshot(self, logins: Collection[str]) -> dict[str, Any]:
        """By login, all that `put_back` needs, as JSON's values."""

    async def write(self, logins: Sequence[TakenLogin], first: Mapping[str, Any]) -> None:
        """Clears away what the earlier system left, and gives each its entitlement. `first` is the snapshot."""

    async def put_back(self, first: Mapping[str, Any]) -> None: ...


async def of_tenant(engine: Engine, tenant: Tenant) -> Network:
    if database := await databases.in_use(engine.db, tenant.id):
        return Radius(engine, tenant, database)
    if enabled := await routers.in_use(engine.db, tenant.id):
        return Routers(engine, tenant.id, enabled)
    raise Conflict("Risiti has no RADIUS database and no MikroTik router in use. Add or enable one first.")
