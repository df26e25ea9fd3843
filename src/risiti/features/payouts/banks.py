"""The banks and branches that a connection can pay. Lists change seldom, so the provider is asked once a day."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from datetime import timedelta

from risiti.common.fields import View
from risiti.engine import Engine
from risiti.errors import BadGateway, Invalid, NotFound
from risiti.features.payouts.destinations import sender
from risiti.rails.banks import KnowsBanks, Listed
from risiti.rails.calls import ProviderError
from risiti.rails.corridors import Corridor
from risiti.tenants.connection import Connection

PATIENCE_SECONDS = 10  # A person is waiting for the page, and can do without the answer.
_FRESH_FOR = timedelta(days=1)
_BANKS = ""


class ListedView(View):
    code: str
    name: str


async def of_country(engine: Engine, connection: Connection, country: str | None) -> list[Listed]:
    rail, corridor = _corridor(connection, country)
    return await _cached(engine, connection, corridor, _BANKS, lambda: rail.banks(corridor))


async def branches(engine: Engine, connection: Connection, country: str | None, bank_code: str) -> list[Listed]:
    """There are none where a payout needs no branch."""
    rail, corridor = _corridor(connection, country)
    bank = next((each for each in await of_country(engine, connection, country) if each.code == bank_code), None)
    if bank is None:
        raise NotFound("bank", bank_code)
    if "branch_code" not in corridor.needs:
        return []
    return await _cached(engine, connection, corridor, bank_code, lambda: rail.branches(bank))


def _corridor(connection: Connection, country: str | None) -> tuple[KnowsBanks, Corridor]:
    rail = connection.rail
    if not isinstance(rail, KnowsBanks):
        raise Invalid("connection", f"{rail.title} has no list of banks.")
    served = {each.country: each for each in sender(connection).corridors if each.kind == "bank"}
    country = country or (next(iter(served)) if len(served) == 1 else connection.tenant.country)
    if country not in served:
        raise Invalid("country", f"must be one in which {rail.title} pays banks: {', '.join(served)}.")
    return rail, served[country]


async def _cached(
    engine: Engine,
    connection: Connection,
    corridor: Corridor,
    bank_code: str,
    fetch: Callable[[], Awaitable[list[Listed]]],
) -> list[Listed]:
    """If the provider gives no list, the last one is used, however old."""
    key, now = (connection.tenant.id, connection.id, corridor.country, bank_code), engine.clock.now()
    row = await engine.db.fetchrow(
        """SELECT listed, fetched_at FROM bank_lists
           WHERE (tenant_id, connection_id, country, bank_code) = ($1, $2, $3, $4)""",
        *key,
    )
    kept = [Listed(**each) for each in row["listed"]] if row else []
    # A list from the future was dated by a wrong clock.
    if row and now - _FRESH_FOR < row["fetched_at"] <= now:
        return kept
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            by_code = {each.code: each for each in await fetch()}
    except (ProviderError, TimeoutError) as error:
        if kept:
            return kept
        raise BadGateway(f"{connection.rail.title} gave no list: {str(error) or 'it took too long.'}") from None
    if listed := sorted(by_code.values(), key=lambda each: each.name.casefold()):
        await engine.db.execute(
            """INSERT INTO bank_lists (tenant_id, connection_id, country, bank_code, listed, fetched_at)
               VALUES ($1, $2, $3, $4, $5, $6)
               ON CONFLICT (tenant_id, connection_id, country, bank_code) DO UPDATE SET listed = $5, fetched_at = $6""",
            *(*key, [asdict(each) for each in listed], now),
        )
    return listed or kept
