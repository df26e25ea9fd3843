"""Reads an earlier system's database. Its password is used for this one connection, and never stored."""

import asyncio
from collections.abc import Mapping, Sequence
from zoneinfo import ZoneInfo

from risiti.engine import Engine
from risiti.errors import Invalid, TooLarge
from risiti.features.access import databases
from risiti.features.access.health import Unreachable
from risiti.features.access.radius import connecting
from risiti.features.access.radius.connecting import Connection, NoSuchTable, NotGranted
from risiti.features.takeover.forms import Choices, SourceDatabase
from risiti.features.takeover.model import NAMES, OldSystem, Source
from risiti.features.takeover.readers import daloradius, phpnuxbill
from risiti.features.takeover.readers.tables import Record
from risiti.infra.net import guard
from risiti.tenants.tenants import Tenant

_MOST_ROWS = 500_000  # Of one table. They are all held in memory.
_NAS = "SELECT * FROM nas ORDER BY id"


async def read(engine: Engine, tenant: Tenant, source: Source, server: SourceDatabase, choices: Choices) -> OldSystem:
    reader, allowed = phpnuxbill if source == "phpnuxbill" else daloradius, tenant.may_reach(engine.settings)
    await guard.vet_host("host", server.host, allowed)
    try:
        async with connecting.connect(server, allowed, f"{NAMES[source]} database") as database:
            # One snapshot of all tables, in which the server itself would refuse a write.
            await database.execute("START TRANSACTION READ ONLY")
            tables = {name: await _rows(database, query) for name, query in reader.QUERIES.items()}
            extra, unread = await _optional(database, reader.OPTIONAL | {"nas": _NAS})
        if "nas" in unread and (row := await databases.in_use(engine.db, tenant.id)):
            async with databases.opened(engine, row) as radius:  # PHPNuxBill may keep RADIUS's tables apart.
                nas, lacking = await _optional(radius, {"nas": _NAS})
                extra, unread = extra | nas, [name for name in unread if name != "nas"] + lacking
    except Unreachable as error:
        raise Invalid("database", str(error)) from None

    zone = ZoneInfo(choices.time_zone) if choices.time_zone else None
    if source == "phpnuxbill":
        old = await asyncio.to_thread(phpnuxbill.read, tables | extra, zone)
    else:
        old = await asyncio.to_thread(daloradius.read, tables | extra, zone or ZoneInfo(tenant.time_zone))
    for name in unread:
        old.note(name, "This table is missing, or may not be read, so nothing in it is taken over or named here.")
    return old


async def _rows(database: Connection, query: str) -> Sequence[Record]:
    rows = await database.fetch(f"{query} LIMIT {_MOST_ROWS + 1}")
    if len(rows) > _MOST_ROWS:
        raise TooLarge(f"A table has over {_MOST_ROWS:,} rows. Delete old vouchers first.")
    return [dict(row) for row in rows]


async def _optional(database: Connection, queries: Mapping[str, str]) -> tuple[dict[str, Sequence[Record]], list[str]]:
    """The tables, and the names of those that could not be read and are left empty."""
    tables, unread = dict[str, Sequence[Record]](), []
    for name, query in queries.items():
        try:
            tables[name] = await _rows(database, query)
        except (NoSuchTable, NotGranted):
            tables[name] = []
            unread.append(name)
    return tables, unread
