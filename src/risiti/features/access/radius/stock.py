"""Every statement that we run on FreeRADIUS's stock tables in PostgreSQL."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from risiti.features.access.model import Session
from risiti.features.access.radius.attributes import EXPIRATION, PASSWORD, RATE_LIMIT, Item
from risiti.infra.db import Row, Sql, lock_id

# Lost Stop records leave rows open for ever. The newest are the ones that can be alive.
_SESSIONS_AT_MOST = 100
_OTHER_PASSWORDS = r"^(user|nt|lm|crypt|s?md5|s?sha[0-9-]*|ns-mta-md5|pbkdf2)-password$|^password-with-header$"
_SESSION = """SELECT radacctid, acctsessionid, acctstarttime,
                     host(nasipaddress)::inet AS nas, host(framedipaddress)::inet AS address
              FROM radacct WHERE acctstoptime IS NULL AND username = $1"""


@asynccontextmanager
async def holding(radius: Sql, login: str) -> AsyncIterator[None]:
    """A transaction that locks the login, since the tables have no unique key to stop two writers from adding a row.

    It needs no ROLLBACK: after a failure the connection is closed.
    """
    await radius.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'")
    await radius.execute("SELECT pg_advisory_xact_lock($1)", lock_id("radius login", login))
    yield
    await radius.execute("COMMIT")


async def put(radius: Sql, login: str, item: Item, value: str | None) -> None:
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
    await radius.execute(
        f"DELETE FROM {item.table} WHERE username = $1 AND attribute = $2 AND value = ANY ($3)",
        *(login, item.attribute, ours),
    )


async def replace_password(radius: Sql, login: str, password: str) -> None:
    await radius.execute("DELETE FROM radcheck WHERE username = $1 AND attribute ~* $2", login, _OTHER_PASSWORDS)
    await put(radius, login, PASSWORD, password)


async def sessions(radius: Sql, login: str) -> list[Session]:
    rows = await radius.fetch(f"{_SESSION} ORDER BY radacctid DESC LIMIT {_SESSIONS_AT_MOST}", login)
    return [_session(row) for row in rows]


async def session(radius: Sql, login: str, row_id: int) -> Session | None:
    row = await radius.fetchrow(f"{_SESSION} AND radacctid = $2", login, row_id)
    return _session(row) if row else None


def _session(row: Row) -> Session:
    return Session(row["radacctid"], row["acctsessionid"], str(row["nas"]), row["address"], row["acctstarttime"])


async def sessions_by_nas(radius: Sql) -> dict[str, int]:
    rows = await radius.fetch(
        """SELECT host(nasipaddress) AS nas, count(*) FROM radacct WHERE acctstoptime IS NULL
           GROUP BY 1 ORDER BY 2 DESC LIMIT 1000"""
    )
    return {row["nas"]: row["count"] for row in rows}


async def try_out(radius: Sql) -> None:
    """Runs the real statements and rolls them back, to show a missing table or right."""
    await radius.execute("BEGIN")
    for item in (EXPIRATION, RATE_LIMIT):
        await put(radius, "risiti check", item, "0")
    await session(radius, "risiti check", 0)
    await radius.execute("ROLLBACK")
