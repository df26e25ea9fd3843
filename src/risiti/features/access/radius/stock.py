"""The statements that change FreeRADIUS's stock tables or find its sessions, for PostgreSQL and MySQL alike.

None takes a list of anything but text. For any other, each new connection's driver would first read PostgreSQL's
catalogue, which costs more than the whole change.
"""

import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from ipaddress import ip_interface
from itertools import count
from typing import Any, Literal

from risiti.features.access.actual import Change
from risiti.features.access.health import Unreachable
from risiti.features.access.model import Session
from risiti.features.access.radius.connecting import Connection, NotGranted
from risiti.infra.db import Row, Sql, lock_id

CLAIM = "risiti identity"
"""The user whose row names a MySQL database. It has no password, so nobody can log in as it."""

# Lost Stop records leave rows open for ever. The newest are the ones that can be alive.
_SESSIONS_AT_MOST = 100
_ROWS_AT_ONCE = 2000  # PostgreSQL takes 32,767 values in a statement.
_LOCK_SECONDS = 8  # Less than a statement may take.


def unix(radius: Connection, time: str) -> str:
    """MySQL keeps these times in its server's zone, and converts from it as long as we set no zone of our own."""
    return f"UNIX_TIMESTAMP({time})" if radius.kind == "mysql" else f"extract(epoch FROM {time})"


@asynccontextmanager
async def holding(radius: Connection, *logins: str) -> AsyncIterator[None]:
    """A transaction that locks the logins, since the tables have no unique key to stop two writers from adding a row.

    It needs no ROLLBACK: after a failure the connection is closed. So is that of a process that has frozen.
    """
    locks = sorted({lock_id("radius login", login.lower()) for login in logins})  # In one order, against deadlock.
    if radius.kind == "postgresql":
        await radius.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'")
        await radius.execute(
            "SELECT pg_advisory_xact_lock(id) FROM unnest($1::text[]::bigint[]) AS id", list(map(str, locks))
        )
        yield
        await radius.execute("COMMIT")
        return
    names = [f"MD5(CONCAT(DATABASE(), {lock}))" for lock in locks]  # Its locks are the whole server's.
    if not await radius.fetchval(f"SELECT {' AND '.join(f'GET_LOCK({name}, {_LOCK_SECONDS})' for name in names)}"):
        raise Unreachable(f"The RADIUS database is busy with another change to {', '.join(logins[:3])}.")
    await radius.execute("SET SESSION wait_timeout = 30; BEGIN")  # After the lock, so that its snapshot is fresh.
    yield
    await radius.execute(f"COMMIT; DO {', '.join(f'RELEASE_LOCK({name})' for name in names)}")


async def rows_of(radius: Connection, table: str, names: Sequence[str], column: str = "username") -> list[Row]:
    """In the order of their ids. Schemas differ in the letter case of columns, and in whether memberships have ids."""
    found = await radius.fetch(f"SELECT * FROM {table} WHERE {column} = ANY ($1)", list(names))
    rows: list[Row] = [{name.lower(): value for name, value in row.items()} for row in found]
    return sorted(rows, key=lambda row: row.get("id") or 0)


async def make(radius: Connection, changes: Sequence[Change]) -> None:
    """For changes that were worked out from rows read under the same lock. Removals are made first."""
    removed: dict[str, list[int]] = defaultdict(list)
    added: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
    for change in changes:
        if change.table == "radacct" and change.after:
            stop = "NULL" if change.after["open"] else "coalesce(acctupdatetime, acctstarttime, now())"
            await radius.execute(f"UPDATE radacct SET acctstoptime = {stop} WHERE radacctid = $1", change.after["id"])
        elif change.before and change.before.get("id") is not None:
            removed[change.table].append(change.before["id"])
        elif change.before:
            row = _given(change.before)
            where = " AND ".join(f"{name} = ${number}" for number, name in enumerate(_key_of(row), 1))
            await radius.execute(f"DELETE FROM {change.table} WHERE {where}", *_key_of(row).values())
        elif change.after:
            row = _given(change.after)
            added[change.table, *row].append(row)
    for table, ids in removed.items():
        for some in _batches(ids):
            places = ", ".join(f"${number + 1}" for number in range(len(some)))
            await radius.execute(f"DELETE FROM {table} WHERE id IN ({places})", *some)
    for (table, *names), every in added.items():
        for rows in _batches(every):
            numbers = count(1)
            places = ", ".join(f"({', '.join(f'${next(numbers)}' for _ in names)})" for _ in rows)
            values = (value for row in rows for value in row.values())
            await radius.execute(f"INSERT INTO {table} ({', '.join(names)}) VALUES {places}", *values)


def _batches(items: list[Any]) -> Iterator[list[Any]]:
    return (items[start : start + _ROWS_AT_ONCE] for start in range(0, len(items), _ROWS_AT_ONCE))


async def still_possible(radius: Connection, changes: Sequence[Change]) -> list[Change]:
    """One login's changes, fitted to its rows as they are now. None of them, if a row to be removed has changed."""
    fitted = [change for change in changes if change.table == "radacct"]
    for table in sorted({change.table for change in changes} - {"radacct"}):
        its_own = [change for change in changes if change.table == table]
        rows = await rows_of(radius, table, [(each.before or each.after or {})["username"] for each in its_own])
        for change in its_own:
            wanted = _given(change.before or change.after or {})
            present = next((row for row in rows if _is(row, wanted)), None)
            if change.before:
                if present is None:
                    return []
                rows.remove(present)
                fitted.append(Change(change.login, table, wanted | {"id": present.get("id")}, None, change.summary))
            elif present is None:
                # A row that is put back keeps its id, and so its place in the order, unless another row has taken it.
                taken = f"SELECT 1 FROM {table} WHERE id = $1 AND username <> $2"
                if "id" in wanted and await radius.fetchval(taken, wanted["id"], wanted["username"]):
                    del wanted["id"]
                fitted.append(Change(change.login, table, None, wanted, change.summary))
    return fitted


def _given(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if value is not None}


def _key_of(row: Mapping[str, Any]) -> Mapping[str, Any]:
    return {"id": row["id"]} if "id" in row else row


def _is(row: Row, wanted: Mapping[str, Any]) -> bool:
    stored = {**row, "op": (row.get("op") or "").strip()}
    return all((stored[name] or None) == (value or None) for name, value in wanted.items())


def _open_sessions(radius: Connection) -> str:
    return f"""SELECT radacctid, acctsessionid, username, nasipaddress, framedipaddress,
                      {unix(radius, "acctstarttime")} AS started
               FROM radacct WHERE acctstoptime IS NULL"""


async def sessions(radius: Connection, *names: str) -> list[Session]:
    """The newest of each user's."""
    query = f"{_open_sessions(radius)} AND username = ANY ($1) ORDER BY radacctid DESC LIMIT {_SESSIONS_AT_MOST}"
    rows = await radius.fetch(query, list(names)) if names else ()
    if len(rows) < _SESSIONS_AT_MOST or len(names) == 1:
        return [_session(row) for row in rows]
    return [each for name in names for each in await sessions(radius, name)]  # One user's must not hide another's.


async def session(radius: Connection, login: str, row_id: int) -> Session | None:
    query = f"{_open_sessions(radius)} AND lower(username) = lower($1) AND radacctid = $2"
    row = await radius.fetchrow(query, login, row_id)
    return _session(row) if row else None


def _session(row: Row) -> Session:
    started_at = datetime.fromtimestamp(float(row["started"]), UTC) if row["started"] else None
    nas, address = str(_address(row["nasipaddress"]) or ""), _address(row["framedipaddress"])
    return Session(row["radacctid"], row["acctsessionid"], nas, address, started_at, row["username"])


def _address(stored: object) -> Any:
    """MySQL holds any text, and an empty one for no address."""
    with suppress(ValueError):
        return ip_interface(str(stored)).ip
    return None


async def sessions_by_nas(radius: Connection) -> dict[str, int]:
    rows = await radius.fetch(
        """SELECT nasipaddress, count(*) AS sessions FROM radacct WHERE acctstoptime IS NULL
           GROUP BY 1 ORDER BY 2 DESC LIMIT 1000"""
    )
    return {str(_address(row["nasipaddress"]) or "(none)"): row["sessions"] for row in rows}


async def try_out(radius: Connection) -> None:
    """Shows a missing table or right. It removes its rows itself, since MySQL's MyISAM tables cannot roll back."""
    await radius.execute("BEGIN")
    row = {"username": "risiti check", "attribute": "Reply-Message", "op": ":=", "value": "0"}
    for table in ("radcheck", "radreply"):
        await rows_of(radius, table, [row["username"]])
        remove, add = Change("", table, row, None, ""), Change("", table, None, row, "")
        await make(radius, [remove, add])
        await make(radius, [remove])
    await session(radius, row["username"], 0)
    await radius.execute("ROLLBACK")


async def may_change(radius: Connection, table: Literal["radusergroup", "radacct"]) -> bool:
    """Tries statements that change no row."""
    try:
        if table == "radacct":
            await radius.execute("UPDATE radacct SET acctstoptime = NULL WHERE 1 = 0")
        else:
            await radius.execute("DELETE FROM radusergroup WHERE 1 = 0")
            await radius.execute("INSERT INTO radusergroup (username) SELECT username FROM radcheck WHERE 1 = 0")
    except NotGranted:
        return False
    return True


async def identity(radius: Connection) -> str | None:
    """A name for the database that is the same at each of its addresses, and on its standbys."""
    if radius.kind == "postgresql":
        return await postgresql_identity(radius)
    query = "SELECT CONCAT(value, '/', DATABASE()) FROM radcheck WHERE username = $1 ORDER BY id LIMIT 1"
    found: str | None = await radius.fetchval(query, CLAIM)
    return found and f"mysql {found}"


async def postgresql_identity(db: Sql | Connection) -> str:
    return str(await db.fetchval("SELECT system_identifier || '/' || current_database() FROM pg_control_system()"))


async def claimed_identity(radius: Connection) -> str:
    """MariaDB has no id that follows its data, so the first tenant to connect leaves a random one in a row."""
    async with holding(radius, CLAIM):
        if not await identity(radius):
            row = {"username": CLAIM, "attribute": "Tmp-String-0", "op": ":=", "value": secrets.token_hex(16)}
            await make(radius, [Change(CLAIM, "radcheck", None, row, "")])
        return str(await identity(radius))
