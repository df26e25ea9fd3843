"""The whole engine and its simulators in one process, with a test tenant. It never touches real data."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import aiohttp
from starlette.types import ASGIApp

from risiti.api import server
from risiti.api.app import create_app
from risiti.app import working
from risiti.common.clock import Clock
from risiti.engine import Engine, database_url, open_engine
from risiti.infra.settings import Settings
from risiti.outbox import Worker
from risiti.tenants import keys, staff, tenants
from risiti.tenants.keys import Caller, operator_of
from risiti.testing.sandbox.network import open_network
from risiti.testing.sandbox.radius_tables import open_radius_tables
from risiti.testing.sandbox.router import Router, open_router
from risiti.testing.sandbox.server import Sandbox, open_sandbox

_IS_WORKING = """SELECT EXISTS (SELECT FROM jobs
    WHERE (status = 'running' OR (status = 'waiting' AND run_at <= $1)) AND kind <> ALL ($2))"""
_FIRST_PAUSE_SECONDS = 0.003  # Most jobs take about this long, and a move of the clock waits for many in a row.
_LONGEST_PAUSE_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class Installation:
    url: str
    api_key: str
    caller: Caller
    engine: Engine
    sandbox: Sandbox
    http: aiohttp.ClientSession
    worker: Worker
    stack: AsyncExitStack

    async def call(self, method: str, path: str, body: Any = None) -> Any:
        """Through the real API, as a merchant would."""
        headers = {"Authorization": f"Bearer {self.api_key}", "Idempotency-Key": secrets.token_hex(16)}
        sent: dict[str, Any] = {"data" if isinstance(body, bytes) else "json": body}
        async with self.http.request(method, self.url + path, headers=headers, **sent) as response:
            if not response.ok:
                raise RuntimeError(f"{method} {path} gave {response.status}: {await response.text()}")
            return await response.json()

    async def upload_statement(self, file: bytes, **params: str) -> None:
        await self.call("POST", f"/v1/statements?{urlencode(params)}", file)

    async def connect(self, provider: str) -> Any:
        """A connection to the provider's simulator, with webhooks set up."""
        simulator = self.sandbox.simulators[provider]
        credentials = simulator.new_credentials()
        form = {"provider": provider, "credentials": credentials, "base_url": simulator.url}
        connection = await self.call("POST", "/v1/connections", form)
        simulator.set_webhook_url(credentials, connection["webhook_url"])
        return connection | {"account": simulator.account_of(credentials)}

    async def network(self) -> Router:
        """A RADIUS database and a router that takes CoA, until the installation closes."""
        cluster = self.stack.enter_context(database_url(self.engine.settings))
        tables = await self.stack.enter_async_context(open_radius_tables(cluster, self.engine.clock))
        router = await self.stack.enter_async_context(open_router(tables))
        await self.call("POST", "/v1/radius_databases", tables.form)
        await self.call("POST", "/v1/routers", router.form | {"name": "Tower 1", "method": "coa"})
        return router

    async def console_link(self) -> str:
        """Makes an owner. The link works once."""
        owner = staff.Invitation(email="owner@example.com")
        return (await staff.invite(self.engine.db, self.caller, owner, self.engine.clock.now())).url(self.url)

    async def until_idle(self, *ignored_jobs: str) -> None:
        """Waits until no callback is under way and no job is due. What waits for a later time is left to wait."""
        quiet_looks, pause_seconds = 0, _FIRST_PAUSE_SECONDS
        while quiet_looks < 2:  # The last job may have caused a callback, or another job.
            is_working = await self.engine.db.fetchval(_IS_WORKING, self.engine.clock.now(), ignored_jobs)
            due_at = self.sandbox.due_at()
            if is_working or (due_at and due_at <= self.engine.clock.now()):
                self.worker.wake()
                await asyncio.sleep(pause_seconds)
                quiet_looks, pause_seconds = 0, min(pause_seconds * 1.5, _LONGEST_PAUSE_SECONDS)
            else:
                quiet_looks += 1


@asynccontextmanager
async def _open_sandbox(engine: Engine, with_network: bool) -> AsyncIterator[Sandbox]:
    async with AsyncExitStack() as stack:
        network = None
        if with_network:
            cluster = stack.enter_context(database_url(engine.settings))
            network = await stack.enter_async_context(open_network(cluster, engine.clock))
        yield await stack.enter_async_context(open_sandbox(clock=engine.clock, network=network))


@asynccontextmanager
async def open_installation(
    name: str,
    data_dir: Path,
    listener: socket.socket,
    behind: timedelta = timedelta(),
    *,
    with_network: bool = False,
    place: Mapping[str, str] | None = None,
    wrap: Callable[[ASGIApp], ASGIApp] = lambda app: app,
    **more_settings: Any,
) -> AsyncIterator[Installation]:
    """`behind` starts its clock in the past. `with_network` has the sandbox serve an ISP's network too.

    `place` is the tenant's country and time zone. `wrap` puts more routes in front of the engine's.
    """
    url, clock = server.local_url(listener), Clock()
    clock.advance(-behind)
    # There is no other worker to take a lease over, and a jump of the clock must not end one.
    settings = Settings.scratch(
        data_dir=data_dir,
        public_url=url,
        allow_networks="127.0.0.0/8,::1/128",
        lease_seconds=timedelta(days=7).total_seconds(),
        **more_settings,
    )
    async with (
        open_engine(settings, clock) as engine,
        _open_sandbox(engine, with_network) as sandbox,
        AsyncExitStack() as stack,
        working(engine) as worker,
        server.serving(wrap(create_app(engine)), listener),
        aiohttp.ClientSession() as http,
    ):
        form = tenants.NewTenant.model_validate({"name": name, **(place or {})})
        tenant, key = await keys.create_tenant(engine.db, form, engine.clock.now(), payouts=True)
        caller = operator_of(tenant)
        yield Installation(url, key.api_key, caller, engine, sandbox, http, worker, stack)
