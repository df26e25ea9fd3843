"""Tenants that each have an M-Pesa paybill, customers and an endpoint, and wrk to send them confirmations."""

import itertools
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.bench import Bench, mpesa_credentials, new_tenant, output
from risiti.books.store.invariants import verify
from risiti.engine import Engine
from risiti.features.webhooks import endpoints
from risiti.tenants.connections import NewConnection
from risiti.tenants.keys import Caller

NOWHERE = "http://127.0.0.1:9"
_SCRIPT = Path(__file__).with_name("confirmations.lua")
_runs = itertools.count(1)


@dataclass(frozen=True)
class Paybill:
    caller: Caller
    ids: dict[str, str]
    """Of its tenant, connection and endpoint."""
    path: str


@dataclass(frozen=True)
class Run:
    answered: int
    rate: float
    p99_ms: float


@dataclass(frozen=True)
class Paybills:
    engine: Engine
    each: list[Paybill]
    customers: int
    """How many each tenant has. Their account numbers are C1, C2 and so on."""

    async def hammer(self, url: str, seconds: int, paths: Sequence[str] = (), shillings: int = 0) -> Run:
        """Sends new confirmations over 64 connections, each to any customer at any of `paths`, or at any paybill.

        Without `shillings`, each is for one of six amounts.
        """
        run, before = next(_runs), await self._receipts()
        listed = self.engine.settings.data_dir / "paths"
        listed.write_text("\n".join(paths or [paybill.path for paybill in self.each]))
        options = (
            "-t1",
            "-c64",
            f"-d{seconds}s",
            "--timeout",
            "20s",
            "-s",
            _SCRIPT,
        )
        said = await output("wrk", *options, url, "--", run, listed, self.customers, shillings)
        answered, microseconds, slow, errors = map(int, said.partition("RESULT")[2].split())
        if errors:
            raise RuntimeError(f"{errors} requests failed:\n{said}")
        if await self._receipts() - before < answered:
            raise RuntimeError("A webhook was answered and not booked.")
        return Run(answered, answered / microseconds * 1e6, slow / 1000)

    async def _receipts(self) -> int:
        return await self.engine.db.fetchval("SELECT count(*) FROM receipts WHERE customer_id IS NOT NULL")

    async def verify(self) -> None:
        if broken := [result for result in await verify(self.engine.db) if result.broken]:
            raise RuntimeError(f"The books do not verify: {broken}")


async def add_paybill(engine: Engine, customers: int, endpoint_url: str = NOWHERE) -> Paybill:
    caller, _ = await new_tenant(engine)
    form = NewConnection(provider="mpesa", credentials=mpesa_credentials(), base_url=NOWHERE)
    connection = await engine.connections.create(caller, form)
    endpoint = await endpoints.create(engine, caller, endpoints.NewEndpoint(url=endpoint_url))
    await engine.db.execute(
        """INSERT INTO customers (tenant_id, id, account_number, account_key, name, enabled, version, created_at)
           SELECT $1, 'cus_' || c, 'C' || c, 'C' || c, 'Customer', true, 1, now()
           FROM generate_series(1, $2::int) AS c""",
        *(caller.tenant.id, customers),
    )
    ids = {"tenant": caller.tenant.id, "connection": connection.id, "endpoint": endpoint.id}
    return Paybill(caller, ids, urlsplit(connection.webhook_url).path)


@asynccontextmanager
async def open_paybills(bench: Bench, tenants: int = 1) -> AsyncIterator[Paybills]:
    """On a fresh database. The tenants share 1,000 customers, or have 20 each if that is more."""
    customers = max(1000 // tenants, 20)
    async with bench.installation() as engine:
        yield Paybills(engine, [await add_paybill(engine, customers) for _ in range(tenants)], customers)
