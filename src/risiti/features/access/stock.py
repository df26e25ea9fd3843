"""Every statement that we run on FreeRADIUS's stock tables."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from risiti.infra.db import Sql, lock_id

# Lost Stop records leave rows open for ever. The newest are the ones that can be alive.
_SESSIONS_AT_MOST = 100
_OTHER_PASSWORDS = r"^(user|nt|lm|crypt|s?md5|s?sha[0-9-]*|ns-mta-md5|pbkdf2)-password$|^password-with-header$"
_SESSION = """SELECT radacctid, acctsessionid, host(nasipaddress)::inet, host(framedipaddress)::inet, acctstarttime
              FROM radacct WHERE acctstoptime IS NULL AND username = $1"""


class Item(NamedTuple):
    table: str
    attribute: str


EXPIRATION = Item("radcheck", "Expiration")
PASSWORD = Item("radcheck", "Cleartext-Password")
RATE_LIMIT = Item("radreply", "Mikrotik-Rate-Limit")


@dataclass(frozen=True, slots=True)
class Session:
    row_id: int
    id: str
    nas_address: IPv4Address | IPv6Address
    address: IPv4Address | IPv6Address | None
    started_at: datetime | None


@asynccontextmanager
async def holding(radius: Sql, login: str) -> AsyncIterator[None]:
    """A transaction with the login to itself, since the tables have no unique key. A failure ends the connection."""
    await radius.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'")
    await radius.execute("SELECT pg_advisory_xact_lock($1)", lock_id("radius login", login))
    yield
    await radius.execute("COMMIT")


async def put(radius: Sql, login: str, item: Item, value: str | None) -> None:
    """Leaves the login with this one value of the attribute, or with none."""
    mine = "username = $1 AND lower(attribute) = lower($2)"
    rows = await radius.fetch(f"SELECT op, value FROM {item.table} WHERE {mine} LIMIT 2", login, item.attribute)
    if [(row["op"], row["value"]) for row in rows] == [(":=", value)]:
        return
    await radius.execute(f"DELETE FROM {item.table} WHERE {mine}", login, item.attribute)
    if value is not None:
        await radius.execute(
            f"INSERT INTO {item.table} (username, attribute, op, value) VALUES ($1, $2, ':=', $3)",
            *(login, item.attribute, value),
        )


async def withdraw(radius: Sql, login: str, item: Item, ours: Sequence[str | None]) -> None:
    """Removes the attribute only where it has a value that we wrote."""
    await radius.execute(
        f"DELETE FROM {item.table} WHERE username = $1 AND attribute = $2 AND value = ANY ($3)",
        *(login, item.attribute, ours),
    )


async def replace_password(radius: Sql, login: str, password: str) -> None:
    await radius.execute("DELETE FROM radcheck WHERE username = $1 AND attribute ~* $2", login, _OTHER_PASSWORDS)
    await put(radius, login, PASSWORD, password)


async def sessions(radius: Sql, login: str) -> list[Session]:
    rows = await radius.fetch(f"{_SESSION} ORDER BY radacctid DESC LIMIT {_SESSIONS_AT_MOST}", login)
    return [Session(*row) for row in rows]  # type: ignore[arg-type]


async def session(radius: Sql, login: str, row_id: int) -> Session | None:
    row = await radius.fetchrow(f"{_SESSION} AND radacctid = $2", login, row_id)
    return Session(*row) if row else None  # type: ignore[arg-type]


async def sessions_by_nas(radius: Sql) -> dict[str, int]:
    rows = await radius.fetch(
        """SELECT host(nasipaddress) AS nas, count(*) FROM radacct WHERE acctstoptime IS NULL
           GROUP BY 1 ORDER BY 2 DESC LIMIT 1000"""
    )
    return {row["nas"]: row["count"] for row in rows}


async def try_out(radius: Sql) -> None:
    """Fails as real work would, for want of a table or a right, and changes nothing."""
    await radius.execute("BEGIN")
    for item in (EXPIRATION, RATE_LIMIT):
        await put(radius, "risiti check", item, "0")
    await session(radius, "risiti check", 0)
    await radius.execute("ROLLBACK")
