"""Reads logins' rows from FreeRADIUS's tables, in a few statements however many they are."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from risiti.features.access.radius import stock
from risiti.features.access.radius.connecting import Connection, NoSuchTable, NotGranted
from risiti.features.access.radius.rows import PASSWORDS, Collation, Membership, Pair, Rows, escaped
from risiti.infra.db import Row

# An open session is stale after this much silence: on a router that sends interim updates, and on one that does not.
_SILENT, _SILENT_WITHOUT_UPDATES = timedelta(hours=3), timedelta(days=30)
GROUPS_HIDDEN = (
    "Risiti may not read the groups, so it cannot see one that overrides a speed or refuses a login. "
    "Grant its user SELECT on radusergroup, radgroupcheck and radgroupreply."
)


@dataclass(frozen=True, slots=True)
class Reader:
    radius: Connection
    collation: Collation
    has_groups: bool
    groups_hidden: bool

    @classmethod
    async def on(cls, radius: Connection) -> Self:
        """Call it outside a transaction, which PostgreSQL would abort if a table is missing or hidden."""
        collation = Collation()
        if radius.kind == "mysql":
            name = await radius.fetchval("SELECT COLLATION(MAX(username)) FROM radcheck WHERE id = 0")
            collation = Collation.of_mysql(name)
        try:
            await radius.fetch("SELECT 1 FROM radusergroup, radgroupcheck, radgroupreply LIMIT 0")
        except (NoSuchTable, NotGranted) as error:
            return cls(radius, collation, False, isinstance(error, NotGranted))
        return cls(radius, collation, True, False)

    async def logins(self, logins: Collection[str], now: datetime, taken: Collection[str] = ()) -> dict[str, Rows]:
        """A login that has no password, and is stored with one in another letter case, is taken to be that user.

        `taken` are the names that other subscriptions have, which are never taken for it.
        """
        found = await self._named(logins, now)
        unknown = {login.lower() for login, rows in found.items() if not _has_password(rows)}
        if self.collation.ignores_case or not unknown:
            return found
        stored = await self.radius.fetch(
            "SELECT DISTINCT username FROM radcheck WHERE lower(username) = ANY ($1)", list(unknown)
        )
        spellings: dict[str, list[Rows]] = defaultdict(list)
        for name, rows in (await self._named({it["username"] for it in stored} - {*logins, *taken}, now)).items():
            spellings[name.lower()] += [rows] if _has_password(rows) else []
        for login, rows in found.items():
            if not _has_password(rows) and len(spellings[login.lower()]) == 1:
                found[login] = spellings[login.lower()][0]
        return found

    async def others(self, known: Iterable[str], now: datetime) -> dict[str, Rows]:
        """Every user but these."""
        groups = " UNION SELECT username FROM radusergroup" if self.has_groups else ""
        stored = await self.radius.fetch(f"SELECT DISTINCT username FROM radcheck{groups}")
        left_out = {self.collation.fold(name) for name in (*known, stock.CLAIM)}
        names = [row["username"] for row in stored if self.collation.fold(row["username"] or "") not in left_out]
        return await self._named([name for name in names if name], now)

    async def _named(self, names: Collection[str], now: datetime) -> dict[str, Rows]:
        if not names:
            return {}
        fold, sought = self.collation.fold, [escaped(name) for name in names]
        own = await self._pairs(("radcheck", "radreply"), "username", sought)
        memberships: dict[str, list[Membership]] = defaultdict(list)
        for row in await stock.rows_of(self.radius, "radusergroup", sought) if self.has_groups else ():
            membership = Membership(row["username"], row["groupname"], row["priority"] or 0, row.get("id"))
            memberships[fold(membership.name)].append(membership)
        joined = {each.group for its_own in memberships.values() for each in its_own}
        pairs = await self._pairs(("radgroupcheck", "radgroupreply"), "groupname", [escaped(it) for it in joined])
        groups = {group: tuple(pairs[fold(escaped(group))]) for group in joined}
        found = {
            name: Rows(key, tuple(own[fold(key)]), tuple(memberships[fold(key)]), groups)
            for name, key in zip(names, sought, strict=True)
        }
        used = await self._seconds_used([rows.name for rows in found.values() if _has(rows, "max-all-session")])
        stale = await self._stale([rows.name for rows in found.values() if _has(rows, "simultaneous-use")], now)
        return {
            name: replace(rows, seconds_used=used[fold(rows.name)], stale_sessions=tuple(stale[fold(rows.name)]))
            for name, rows in found.items()
        }

    async def _pairs(self, tables: Sequence[str], column: str, names: Sequence[str]) -> dict[str, list[Pair]]:
        found: dict[str, list[Pair]] = defaultdict(list)
        for table in tables if names else ():
            for row in await stock.rows_of(self.radius, table, names, column):
                attribute, op, value = (row[each] or "" for each in ("attribute", "op", "value"))
                pair = Pair(table, row[column], attribute, op.strip(), value, row["id"])
                found[self.collation.fold(pair.name)].append(pair)
        return found

    async def _seconds_used(self, names: Sequence[str]) -> dict[str, int]:
        used: dict[str, int] = defaultdict(int)
        query = "SELECT username, sum(acctsessiontime) AS used FROM radacct WHERE username = ANY ($1) GROUP BY username"
        for row in await self.radius.fetch(query, names) if names else ():
            used[self.collation.fold(row["username"])] += int(row["used"] or 0)
        return used

    async def _stale(self, names: Sequence[str], now: datetime) -> dict[str, list[int]]:
        heard = stock.unix(self.radius, "coalesce(acctupdatetime, acctstarttime)")
        query = f"""SELECT radacctid, username, nasipaddress, {heard} AS heard FROM radacct
                    WHERE acctstoptime IS NULL AND username = ANY ($1) ORDER BY radacctid"""
        sessions = await self.radius.fetch(query, names) if names else ()

        def is_silent(session: Row, length: timedelta) -> bool:
            return float(session["heard"] or 0) < (now - length).timestamp()

        stale: dict[str, list[int]] = defaultdict(list)
        if silent := [each for each in sessions if is_silent(each, _SILENT)]:
            updating = await self.radius.fetch(
                """SELECT DISTINCT nasipaddress FROM radacct
                   WHERE acctstoptime IS NULL AND acctupdatetime > acctstarttime"""
            )
            routers = {row["nasipaddress"] for row in updating}
            for session in silent:
                if session["nasipaddress"] in routers or is_silent(session, _SILENT_WITHOUT_UPDATES):
                    stale[self.collation.fold(session["username"])].append(session["radacctid"])
        return stale


def _has_password(rows: Rows) -> bool:
    return any(PASSWORDS.fullmatch(each.key) for each in rows.own)


def _has(rows: Rows, key: str) -> bool:
    of_groups = (pair for each in rows.memberships for pair in rows.groups[each.group])
    return any(pair.key == key for pair in (*rows.own, *of_groups))
