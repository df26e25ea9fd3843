"""The backend for FreeRADIUS, on PostgreSQL or MySQL."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from zoneinfo import ZoneInfo

from risiti.common.yielding import yielding
from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.access import databases, kept, namesakes, repair_records
from risiti.features.access.actual import Actual, Change, Survey, Wanted
from risiti.features.access.backend import IsWanted, ReadLatest, Wrote
from risiti.features.access.model import Session
from risiti.features.access.radius import attributes, planning, stock, verdict
from risiti.features.access.radius.coa import CoaSessions
from risiti.features.access.radius.reading import GROUPS_HIDDEN, Reader
from risiti.features.access.radius.rows import Rows, difference
from risiti.infra.audit import Actor
from risiti.infra.db import Row
from risiti.tenants import tenants


class FreeRadius(CoaSessions):
    """Each call has its own connection, so none of the tenant's is held while a router is slow to answer."""

    def __init__(self, engine: Engine, database: Row) -> None:
        super().__init__(engine, database["tenant_id"])
        self._database = database

    async def write_logins(self, logins: Collection[str], read_latest: ReadLatest) -> dict[str, Wrote]:
        db, zone = self._engine.db, await self._zone()
        after, shared, changes = {}, {}, []
        async with self._reader() as reader:
            async with stock.holding(reader.radius, *logins):
                latest, now = await read_latest(), self._engine.clock.now()
                taken = await namesakes.of(db, self._tenant_id, logins)
                twinned = {name.lower() for name in taken if reader.collation.ignores_case}
                async for login, stored in yielding((await reader.logins(logins, now, taken)).items()):
                    entitlement, old = latest[login]
                    if login.lower() in twinned:
                        shared[login] = await namesakes.prevailing(db, self._tenant_id, login, entitlement)
                    edits = attributes.edits(shared.get(login) or entitlement, old)
                    edited = planning.edited(stored, edits)
                    after[login] = planning.prevailing(edited, edits, now, zone)
                    if beyond_ours := difference(login, edited, after[login]):
                        await repair_records.save(self._engine, Actor.engine(self._tenant_id), beyond_ours)
                    changes += difference(login, stored, after[login])
                await stock.make(reader.radius, changes)
            names = [rows.name for login, rows in after.items() if not shared.get(login)]
            sessions = defaultdict(list)
            for session in await stock.sessions(reader.radius, *names):
                sessions[reader.collation.fold(session.login or "")].append(session)
        return {
            login: (
                latest[login][0],
                sessions[reader.collation.fold(after[login].name)],
                replace(actual, is_shared=bool(shared.get(login))),
            )
            for login, actual in (await self._judge(after)).items()
        }

    async def set_password(self, login: str, password: str) -> None:
        async with self._reader() as reader, stock.holding(reader.radius, login):
            if reader.collation.ignores_case and (
                twins := await namesakes.of(self._engine.db, self._tenant_id, [login])
            ):
                raise Conflict(
                    f"RADIUS takes {login} for {twins[0]}, which another subscription has. Rename one first."
                )
            rows = await self._rows_of(reader, login)
            await stock.make(reader.radius, difference(login, rows, planning.with_password(rows, password)))

    async def find_session(self, login: str, key: int | str) -> Session | None:
        async with databases.opened(self._engine, self._database) as radius:
            return await stock.session(radius, login, int(key))

    async def survey(self, logins: Collection[str]) -> Survey:
        now = self._engine.clock.now()
        async with self._reader() as reader:
            known = await reader.logins(logins, now)
            others = await reader.others((rows.name for rows in known.values()), now)
        found = await self._judge(others | known)
        if reader.collation.ignores_case:
            for login in await namesakes.outranked(self._engine.db, self._tenant_id, logins):
                found[login] = replace(found[login], is_shared=True)
        return Survey(found, blind_spot=GROUPS_HIDDEN if reader.groups_hidden else None)

    async def plan_repair(self, wanted: Mapping[str, Wanted]) -> list[Change]:
        zone, now = await self._zone(), self._engine.clock.now()
        async with self._reader() as reader:
            found = await reader.logins(wanted, now, await namesakes.of(self._engine.db, self._tenant_id, wanted))
        return [
            change
            for login, rows in found.items()
            for change in difference(login, rows, planning.repaired(rows, wanted[login], now, zone))
        ]

    async def apply(self, changes: Sequence[Change], is_wanted: IsWanted | None = None) -> set[str]:
        by_login, changed = defaultdict(list), set()
        for change in changes:
            by_login[change.login].append(change)
        async with databases.opened(self._engine, self._database) as radius:
            for login, its_own in by_login.items():
                async with stock.holding(radius, login):
                    possible = await stock.still_possible(radius, its_own)
                    if possible and (not is_wanted or await is_wanted(login)):
                        await stock.make(radius, possible)
                        changed.add(login)
        return changed

    @asynccontextmanager
    async def _reader(self) -> AsyncIterator[Reader]:
        async with databases.opened(self._engine, self._database) as radius:
            yield await Reader.on(radius)

    async def _judge(self, logins: Mapping[str, Rows]) -> dict[str, Actual]:
        zone, now = await self._zone(), self._engine.clock.now()
        found = {login: verdict.actual(rows, now, zone) async for login, rows in yielding(logins.items())}
        for login, known in (await kept.read(self._engine, self._tenant_id, logins)).items():
            found[login] = replace(found[login], has_other_password=logins[login].has_other_password(known.password))
        return found

    async def _rows_of(self, reader: Reader, login: str) -> Rows:
        taken = await namesakes.of(self._engine.db, self._tenant_id, [login])
        return (await reader.logins([login], self._engine.clock.now(), taken))[login]

    async def _zone(self) -> ZoneInfo:
        """The RADIUS host's is not known, and is most likely the business's."""
        return ZoneInfo((await tenants.get(self._engine.db, self._tenant_id)).time_zone)
