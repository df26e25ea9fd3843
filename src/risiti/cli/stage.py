"""The whole engine and its simulators in one process, with a test tenant. It never touches real data."""

import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from risiti.api import server
from risiti.api.app import create_app
from risiti.cli.shell import operator_of
from risiti.engine import Engine, open_engine
from risiti.jobs import working
from risiti.sandbox.server import Sandbox, open_sandbox
from risiti.settings import Settings
from risiti.tenants import keys, tenants
from risiti.tenants.keys import Caller


@dataclass(frozen=True, slots=True)
class Stage:
    url: str
    api_key: str
    caller: Caller
    engine: Engine
    sandbox: Sandbox
    http: aiohttp.ClientSession

    async def call(self, method: str, path: str, body: Any = None) -> Any:
        """Through the real API, as a merchant would."""
        headers = {"Authorization": f"Bearer {self.api_key}", "Idempotency-Key": secrets.token_hex(16)}
        async with self.http.request(method, self.url + path, json=body, headers=headers) as response:
            if not response.ok:
                raise RuntimeError(f"{method} {path} gave {response.status}: {await response.text()}")
            return await response.json()

    async def connect(self, provider: str) -> Any:
        """A connection to the provider's simulator, with webhooks set up."""
        simulator = self.sandbox.simulators[provider]
        credentials = simulator.new_credentials()
        form = {"provider": provider, "credentials": credentials, "base_url": simulator.url}
        connection = await self.call("POST", "/v1/connections", form)
        simulator.set_webhook_url(credentials, connection["webhook_url"])
        return connection | {"account": simulator.account_of(credentials)}


@asynccontextmanager
async def open_stage(name: str, data_dir: Path, listener: socket.socket) -> AsyncIterator[Stage]:
    url = server.local_url(listener)
    settings = Settings.scratch(data_dir=data_dir, public_url=url, allow_networks="127.0.0.0/8,::1/128")
    async with (
        open_sandbox() as sandbox,
        open_engine(settings) as engine,
        working(engine),
        server.serving(create_app(engine), listener),
        aiohttp.ClientSession() as http,
    ):
        async with engine.db.transaction() as tx:
            caller = operator_of(await tenants.create(tx, tenants.NewTenant(name=name), engine.clock.now()))
            key = await keys.create(tx, caller, keys.NewKey(payouts=True), engine.clock.now())
        yield Stage(url, key.api_key, caller, engine, sandbox, http)
