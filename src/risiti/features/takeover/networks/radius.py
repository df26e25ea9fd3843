"""Takes over logins in FreeRADIUS's tables, some hundreds in each statement."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from risiti import outbox
from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.access import databases, handover, kept, routers, rules, store
from risiti.features.access.actual import Change, Wanted
from risiti.features.access.kept import Kept
from risiti.features.access.model import Entitlement
from risiti.features.access.radius import planning, stock, verdict
from risiti.features.access.radius.connecting import Connection
from risiti.features.access.radius.reading import GROUPS_HIDDEN, Reader
from risiti.features.access.radius.rows import PASSWORDS, Membership, Rows, difference
from risiti.features.takeover.model import Found
from risiti.features.takeover.readers.daloradius import DISABLED_GROUP
from risiti.features.takeover.store import TakenLogin
from risiti.infra.db import Row
from risiti.tenants.tenants import Tenant

T = TypeVar("T")

_AT_ONCE = 250  # Logins in one transaction. A subscriber who pays meanwhile waits for it.
_ROWS = TypeAdapter(Rows)
_PLAN_GROUP = re.compile(r"plan_\d+")  # PHPNuxBill's.
_SPEEDS = {"mikrotik-rate-limit", "ascend-data-rate", "ascend-xmit-rate"}
# PHPNuxBill sets these checks anew at each renewal. Left as they are, they would refuse someone who has paid.
_OF_ONE_RENEWAL = {
    "max-all-session",
    "max-data",
    "max-volume",
    "access-period",
    "wispr-session-terminate-time",
    "mikrotik-rate-limit",
}


class Radius:
    def __init__(self, engine: Engine, tenant: Tenant, database: Row) -> None:
        self._engine, self._tenant_id, self._database = engine, tenant.id, database
        self._zone = ZoneInfo(tenant.time_zone)
        self.router_names: Mapping[str, str] = {}

    async def look(self, logins: Collection[str]) -> dict[str, Found]:
        now = self._engine.clock.now()
        async with databases.opened(self._engine, self._database) as radius:
            if (reader := await Reader.on(radius)).groups_hidden:
                raise Conflict(GROUPS_HIDDEN)
            every = await reader.logins(logins, now)
            await _require_rights(radius, list(every.values()))
        return {login.lower(): _found(rows, now, self._zone) for login, rows in every.items() if rows.own}

    async def snapshot(self, logins: Collection[str]) -> dict[str, Any]:
        async with databases.opened(self._engine, self._database) as radius:
            every = await (await Reader.on(radius)).logins(logins, self._engine.clock.now())
        return {login: _ROWS.dump_python(replace(rows, groups={}), mode="json") for login, rows in every.items()}

    async def write(self, logins: Sequence[TakenLogin], first: Mapping[str, Any]) -> None:
        engine, tenant_id = self._engine, self._tenant_id
        async with databases.opened(engine, self._database) as radius:
            reader = await Reader.on(radius)
            for batch in _batches(logins):
                names, changes = [each.login for each in batch], []
                async with stock.holding(radius, *names):
                    now, known = engine.clock.now(), await kept.read(engine, tenant_id, names)
                    entitled = await store.entitlements(engine.db, tenant_id, names)
                    stored = await reader.logins(names, now)
                    for taken in (each for each in batch if each.login in entitled):
                        login = taken.login
                        rows = _unparked(stored[login], first[login]) if taken.waits == "unpaid" else stored[login]
                        rows = _taken_over(rows, taken, known.get(login), entitled[login], now, self._zone)
                        changes += difference(login, stored[login], rows)
                    await stock.make(radius, changes)
                await self._follow_up(radius, batch, entitled, now)

    async def _follow_up(
        self, radius: Connection, batch: Sequence[TakenLogin], entitled: Mapping[str, Entitlement], now: datetime
    ) -> None:
        db, tenant_id = self._engine.db, self._tenant_id
        parked = {each.login for each in batch if each.waits == "unpaid"}
        await handover.record_first(
            db,
            [
                rules.record(tenant_id, login, str(entitlement.subscription_id), None, entitlement, now)
                for login, entitlement in entitled.items()
                if login not in parked
            ],
            now,
        )
        # A parked session has the slow plan's speed and address until it dials again.
        for login in sorted(login for login in parked & entitled.keys() if entitled[login].may_log_in):
            known, subject = await routers.by_nas_address(db, tenant_id), str(entitled[login].subscription_id)
            jobs = [
                handover.redial_job(tenant_id, subject, login, router.id, session, now)
                for session in await stock.sessions(radius, login)
                if (router := known.get(session.nas_address))
            ]
            await outbox.enqueue(db, jobs)

    async def put_back(self, first: Mapping[str, Any]) -> None:
        async with databases.opened(self._engine, self._database) as radius:
            reader = await Reader.on(radius)
            for names in _batches(sorted(first)):
                async with stock.holding(radius, *names):
                    changes = []
                    for login, rows in (await reader.logins(names, self._engine.clock.now())).items():
                        was = _ROWS.validate_python(first[login])
                        changes += difference(login, replace(rows, stale_sessions=()), was)
                        changes += [_reopening(login, id) for id in was.stale_sessions if id not in rows.stale_sessions]
                    await stock.make(radius, await _without_taken_ids(radius, changes))


def _batches(every: Sequence[T]) -> Iterator[Sequence[T]]:
    return (every[start : start + _AT_ONCE] for start in range(0, len(every), _AT_ONCE))


async def _require_rights(radius: Connection, every: Sequence[Rows]) -> None:
    """So that the preview finds a missing right, and not the undo."""
    if any(rows.memberships for rows in every) and not await stock.may_change(radius, "radusergroup"):
        raise Conflict("For a take-over, grant Risiti's user of the RADIUS database DELETE and INSERT on radusergroup.")
    if any(rows.stale_sessions for rows in every) and not await stock.may_change(radius, "radacct"):
        raise Conflict("For a take-over, Risiti's user of the RADIUS database must be able to update radacct.")


def _found(rows: Rows, now: datetime, zone: tzinfo) -> Found:
    found = verdict.judge(rows, now, zone)
    password = next((pair.value for pair in rows.named("radcheck", "Cleartext-Password")), None)
    rate_limit, pool, address = (
        next(filter(None, found.values(attribute)), None)
        for attribute in ("Mikrotik-Rate-Limit", "Framed-Pool", "Framed-IP-Address")
    )
    return Found(
        rows.own[0].name,
        # Only the earlier system's own records can tell whether a password was scrambled.
        is_accepted=found.accepted or (found.refusal == "scrambled" and not found.is_shut),
        password=password,
        is_hashed=not password and any(PASSWORDS.fullmatch(it.key) and it.key != "user-password" for it in rows.own),
        rate_limit=rate_limit,
        pool=pool,
        address=None if address == "0.0.0.0" else address,
    )


def _unparked(rows: Rows, first: Any) -> Rows:
    """From the snapshot, since an ordinary write may have copied the slow plan's rows onto the login meanwhile."""
    was = _ROWS.validate_python(first)
    groups = tuple(each for each in rows.memberships if not _PLAN_GROUP.fullmatch(each.group))
    return replace(rows, own=was.own, memberships=groups).setting("radreply", "Framed-Pool", None)


def _taken_over(
    rows: Rows, taken: TakenLogin, known: Kept | None, entitlement: Entitlement, now: datetime, zone: tzinfo
) -> Rows:
    if known:
        rows = planning.with_password(rows, known.password)
    if taken.source == "phpnuxbill":
        rows = rows.without([each for each in rows.own if each.is_check and each.key in _OF_ONE_RENEWAL])
    rows = rows.without([each for each in rows.memberships if _is_replaced(each, rows, entitlement)])
    if not entitlement.may_log_in:  # So that nothing but Risiti's own cut-off stands in the way of a payment.
        paid = replace(entitlement, may_log_in=True, paid=True, until=None, in_garden=False)
        rows = planning.repaired(rows, Wanted(paid, None), now, zone)
    rows = planning.repaired(rows, Wanted(entitlement, None), now, zone)
    given = verdict.judge(rows, now, zone)
    for attribute, value in (("Framed-Pool", taken.pool), ("Framed-IP-Address", known and known.address)):
        if value and given.values(attribute)[:1] != [value]:
            rows = rows.setting("radreply", attribute, value)
    return rows


def _is_replaced(membership: Membership, rows: Rows, entitlement: Entitlement) -> bool:
    """Whether Risiti's own rows do all that the group did."""
    if membership.group == DISABLED_GROUP:
        return True
    gives_only_speed = all(pair.key in _SPEEDS for pair in rows.groups.get(membership.group, ()))
    return bool(_PLAN_GROUP.fullmatch(membership.group) and gives_only_speed and entitlement.rate_limit)


def _reopening(login: str, session_id: int) -> Change:
    return Change(login, "radacct", {"id": session_id, "open": False}, {"id": session_id, "open": True}, "")


async def _without_taken_ids(radius: Connection, changes: Sequence[Change]) -> list[Change]:
    """A row that is put back keeps its id, unless the server has given that to another row since."""
    added = [(each.table, each.after.get("id")) for each in changes if each.after and not each.before]
    taken: set[tuple[str, object]] = set()
    for table in sorted({table for table, id in added if id}):
        ids = [id for its_table, id in added if its_table == table and id]
        taken |= {(table, row["id"]) for row in await radius.fetch(f"SELECT id FROM {table} WHERE id = ANY ($1)", ids)}
    taken -= {(each.table, each.before.get("id")) for each in changes if each.before}
    return [
        replace(each, after={**each.after, "id": None})
        if each.after and (each.table, each.after.get("id")) in taken
        else each
        for each in changes
    ]
