"""Fresh tenants for tests.

Each is a whole installation in this process: a database, a worker, simulators and a clock, behind ports of its own.
A clock belongs to an installation, so nothing less would let one test move it and leave the others alone.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from risiti.api.server import bind
from risiti.common.fields import Name, not_among
from risiti.errors import Conflict, Invalid, NotFound
from risiti.infra.db import Database
from risiti.infra.db.migrate import migrate
from risiti.tenants.tenants import NewTenant
from risiti.testing.demo.installation import Installation, open_installation
from risiti.testing.sandbox.server import SIMULATORS

PROVIDERS = [each.provider for each in SIMULATORS]
# Each takes its pool and one more of PostgreSQL's 200 connections, and so does one that is still closing.
MOST_AT_ONCE = 24
_POOL = 5


def _simulated(provider: str) -> str:
    if provider not in PROVIDERS:
        raise ValueError(not_among(provider, PROVIDERS, "a provider"))
    return provider


Provider = Annotated[str, AfterValidator(_simulated)]


class NewDevTenant(NewTenant):
    name: Name = "Test shop"
    providers: list[Provider] = Field(PROVIDERS, max_length=100)


@dataclass(frozen=True, slots=True)
class DevTenant:
    installation: Installation
    connections: dict[str, Any]
    moving: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while its clock is moved."""

    @classmethod
    async def connected(cls, installation: Installation, providers: Sequence[str] = PROVIDERS) -> "DevTenant":
        for simulator in installation.sandbox.simulators.values():
            simulator.plan.payer = "waits"  # For a click, or for the test.
        return cls(installation, {each: await installation.connect(each) for each in dict.fromkeys(providers)})

    @property
    def id(self) -> str:
        return self.installation.caller.tenant.id

    def environment(self) -> dict[str, str]:
        """The variables from which a shop can learn where this tenant is."""
        it = self.installation
        names = {"RISITI_URL": it.url, "RISITI_API_KEY": it.api_key, "SANDBOX": it.sandbox.url}
        return names | {provider.upper(): each["id"] for provider, each in self.connections.items()}

    def about(self) -> dict[str, Any]:
        it = self.installation
        return {
            "url": it.url,
            "api_key": it.api_key,
            "tenant": self.id,
            "sandbox": it.sandbox.url,
            "phone": f"{it.sandbox.url}/phone",
            "connections": self.connections,
            "env": self.environment(),
        }


class Tenants:
    def __init__(self, cluster_url: str, cluster: Database, data_dir: Path) -> None:
        self._cluster_url = cluster_url
        self._cluster = cluster
        self._data_dir = data_dir
        self._open: dict[str, DevTenant] = {}
        self._stacks: dict[str, AsyncExitStack] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._creating = asyncio.Lock()
        self._template: str | None = None

    @classmethod
    @asynccontextmanager
    async def open(cls, cluster_url: str, data_dir: Path) -> AsyncIterator["Tenants"]:
        async with Database.open(cluster_url, 2) as cluster:
            self = cls(cluster_url, cluster, data_dir)
            try:
                yield self
            finally:
                async with self._creating:
                    for id in list(self._stacks):
                        self.delete(id)
                    await asyncio.gather(*self._closing)

    def add(self, tenant: DevTenant) -> None:
        """One that is opened and closed elsewhere. The controls then work on it too."""
        self._open[tenant.id] = tenant

    def get(self, id: str) -> DevTenant:
        if id not in self._open:
            raise NotFound("tenant", id)
        return self._open[id]

    async def create(self, form: NewDevTenant) -> DevTenant:
        if form.mode != "test":
            raise Invalid("mode", "must be test, since a live tenant cannot use a simulator.")
        async with self._creating, AsyncExitStack() as stack:
            if len(self._stacks) >= MOST_AT_ONCE:
                raise Conflict(f"{MOST_AT_ONCE} tenants are open, which is the most. Delete each when its test ends.")
            while len(self._stacks) + len(self._closing) >= MOST_AT_ONCE:
                await asyncio.wait(self._closing, return_when=asyncio.FIRST_COMPLETED)
            name = await self._new_database(await self._migrated_template())
            stack.push_async_callback(self._cluster.execute, f"DROP DATABASE {name} WITH (FORCE)")
            opening = open_installation(
                form.name,
                self._data_dir,
                stack.enter_context(bind("127.0.0.1", 0)),
                place={"country": form.country, "time_zone": form.time_zone},
                database_url=self._url_of(name),
                database_pool=_POOL,
            )
            tenant = await DevTenant.connected(await stack.enter_async_context(opening), form.providers)
            self._open[tenant.id], self._stacks[tenant.id] = tenant, stack.pop_all()
            return tenant

    def delete(self, id: str) -> None:
        """It starts no more work from now on. The rest of closing it is slow, and keeps no test waiting."""
        installation = self.get(id).installation
        if id not in self._stacks:
            raise Conflict("That is the tenant that `risiti dev` started with. It lasts until the command stops.")
        del self._open[id]
        installation.worker.stop()
        for simulator in installation.sandbox.simulators.values():
            simulator.close()
        closing = asyncio.create_task(self._stacks.pop(id).aclose())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)

    async def _migrated_template(self) -> str:
        """Copying it is several times quicker than migrating each tenant's database."""
        if self._template is None:
            name = await self._new_database("template1")
            async with Database.open(self._url_of(name), 2) as db:
                await migrate(db)
            self._template = name
        return self._template

    async def _new_database(self, template: str) -> str:
        name = f"dev_{secrets.token_hex(6)}"
        await self._cluster.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def _url_of(self, database: str) -> str:
        return self._cluster_url.replace("/postgres?", f"/{database}?")
