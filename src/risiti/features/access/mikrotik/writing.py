"""Writes a login to every router. Each router's write is a job in its own lane, so one that is down delays no other."""

from dataclasses import dataclass, replace
from datetime import datetime

from risiti import outbox
from risiti.engine import Engine
from risiti.features.access import handover, kept, recording
from risiti.features.access import rules as login_rules
from risiti.features.access import store as logins
from risiti.features.access.actual import Actual
from risiti.features.access.mikrotik import ppp, routers, rules, store
from risiti.features.access.mikrotik.api import Connection, Trap
from risiti.features.access.mikrotik.rules import Secret, Seen
from risiti.features.access.model import Entitlement, Session, Written
from risiti.infra.db import Row, Sql
from risiti.outbox import Job, NewJob, Retry

SECRET_JOB = "mikrotik.secret"


@dataclass(frozen=True, slots=True)
class _Wrote:
    before: Secret | None
    after: Secret | None
    sessions: list[Session]
    actual: Actual | None


async def queue(engine: Engine, job: Job, subscription_id: str, login: str) -> str:
    """Every router is asked each time, since a secret can be copied to another by hand."""
    tenant_id, now = job.tenant_id, engine.clock.now()
    async with engine.db.transaction() as tx:
        old, entitlement = await logins.lock(tx, tenant_id, login), await logins.entitlement_of(tx, tenant_id, login)
        if not entitlement.subscription_id:
            await handover.require_ours(tx, tenant_id, login, subscription_id)
        jobs = [
            NewJob(
                tenant_id=tenant_id,
                kind=SECRET_JOB,
                lane=f"{row['id']} {job.lane}".strip(),  # So that someone who pays does not wait behind a sweep.
                subject_id=job.subject_id,
                payload={"router": row["id"], "login": login, "subscription": subscription_id}
                | {"first_look": recording.first_look(job)},
                run_at=now,
                created_at=now,
            )
            for row in await routers.in_use(tx, tenant_id)
        ]
        await store.mark_behind(tx, tenant_id, login)
        # A router may apply a cut-off and lose its reply, so the login counts as shut from here on.
        if not entitlement.may_log_in:
            new = _record(tenant_id, login, subscription_id, old, entitlement, now)
            await recording.save(tx, tenant_id, [recording.of(job, old, new, entitlement, [], now)], now)
        await outbox.enqueue(tx, jobs)
    return f"Routers to be told of {login}: {len(jobs)}."


async def write(engine: Engine, job: Job) -> str:
    tenant_id, login = job.tenant_id, job.payload["login"]
    row = await routers.row_of(engine.db, tenant_id, job.payload["router"])
    if not row["enabled"]:
        return "Nothing sent: the router is disabled."
    while True:
        entitlement = await logins.entitlement_of(engine.db, tenant_id, login)
        if not entitlement.subscription_id:
            await handover.require_ours(engine.db, tenant_id, login, job.payload["subscription"])
        try:
            async with routers.opened(engine, row) as router:
                wrote = await _send(engine, router, row, login, entitlement)
        except Trap as trap:
            raise Retry(f"{row['name']} refused the change of {login}: {trap}.") from None
        async with engine.db.transaction() as tx:
            old = await logins.lock(tx, tenant_id, login)
            # If the entitlement changed during the write, what was written is stale, and the loop writes again.
            if wrote and await logins.entitlement_of(tx, tenant_id, login) == entitlement:
                await _follow_up(tx, job, old, entitlement, wrote, engine.clock.now())
                told = recording.describe(login, entitlement) if wrote.after else f"there is no secret {login}."
                return f"On {row['name']}, {told}"


async def _send(engine: Engine, router: Connection, row: Row, login: str, entitlement: Entitlement) -> _Wrote | None:
    """None if the entitlement changed before it could be sent."""
    old = (await store.seen(engine.db, row["tenant_id"], login)).get(row["id"])
    found = await ppp.secret(router, login)
    before = found or await _create_again(engine, router, row, login, entitlement, old)
    after, profiles = before, await ppp.profiles(router) if before else {}
    if before and not rules.is_left_alone(entitlement, before, old):
        after = rules.wanted(before, entitlement, profiles)
        if not after.is_disabled:
            profiles = await ppp.provide(router, after.profile, profiles)
        if after != before:
            if await logins.entitlement_of(engine.db, row["tenant_id"], login) != entitlement:
                return None
            await ppp.save_secret(router, before, after)
        # The secret is enabled all the same, so that a slip in a plan keeps nobody offline.
        if entitlement.may_log_in and entitlement.profile not in (None, rules.original_of(after.profile)):
            raise Retry(f"{row['name']} has no PPP profile {entitlement.profile}, which the plan of {login} names.")
    actual = rules.actual(login, after, profiles.get(after.profile, {})) if after else None
    return _Wrote(before, after, await ppp.sessions(router, row["id"], login), actual)


async def _create_again(
    engine: Engine, router: Connection, row: Row, login: str, entitlement: Entitlement, old: Seen | None
) -> Secret | None:
    """Some billing systems delete a secret at expiry. It belongs where it was, or where that system said."""
    if not (known := (await kept.read(engine, row["tenant_id"], [login])).get(login)):
        return None
    home = row["name"] if old and old.is_there else known.router
    if rules.is_created(entitlement, home, row, len(await routers.in_use(engine.db, row["tenant_id"]))):
        return await ppp.add_secret(router, login, known.password, known.address)
    return None


async def _follow_up(
    tx: Sql, job: Job, old: Written | None, entitlement: Entitlement, wrote: _Wrote, now: datetime
) -> None:
    tenant_id, login, router_id = job.tenant_id, job.payload["login"], job.payload["router"]
    seen = await store.seen(tx, tenant_id, login)
    was, is_now = (secret.profile if secret else None for secret in (wrote.before, wrote.after))
    changes = [
        login_rules.SessionChange(router_id, session, reason)
        for session, reason in rules.session_changes(entitlement, seen.get(router_id), was, is_now, wrote.sessions)
    ]
    seen[router_id] = rules.seen(tenant_id, login, router_id, seen.get(router_id), entitlement, is_now, wrote.sessions)
    await store.save(tx, seen[router_id])
    new = _record(tenant_id, login, job.payload["subscription"], old, entitlement, now)
    is_there = rules.is_there(list(seen.values()), len(await routers.in_use(tx, tenant_id)), entitlement)
    if is_there is False and await store.on_disabled_routers(tx, tenant_id, [login]):
        is_there = None
    if is_there is None and entitlement.may_log_in:
        new = replace(new, shut_at=old.shut_at if old else None)
    actual = wrote.actual if is_there else None
    if is_there is False and entitlement.paid:
        actual = Actual(login, False, "no_password")
    await recording.save(tx, tenant_id, [recording.of(job, old, new, entitlement, changes, now, actual)], now)


def _record(
    tenant_id: str, login: str, subscription_id: str, old: Written | None, entitlement: Entitlement, now: datetime
) -> Written:
    """A secret has no expiry of its own, and who was online before a walled garden is recorded for each router."""
    new = login_rules.record(tenant_id, login, entitlement.subscription_id or subscription_id, old, entitlement, now)
    return replace(new, expiration=None, timer=None, before_garden=None)
