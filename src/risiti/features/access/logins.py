"""The first step: change what the next login gets, and queue a job for each open session that the change concerns."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from risiti import outbox
from risiti.common.clock import iso
from risiti.engine import Engine
from risiti.features.access import backends, routers, rules, store
from risiti.features.access.backend import Backend
from risiti.features.access.databases import LOGIN_JOB
from risiti.features.access.model import Entitlement, Session, Written
from risiti.features.access.sessions import SESSION_JOB
from risiti.features.subscriptions.model import RESTORED_JOB
from risiti.infra.db import Sql
from risiti.outbox import Job, NewJob

# A login that was accepted just before a cut-off shows as a session only after it, so a cut-off is made twice.
_SECOND_LOOK = timedelta(minutes=1)


async def sweep(engine: Engine, job: Job) -> str:
    """Queues a write of every login, in a lane of its own, so that someone who pays meanwhile does not wait behind."""
    async with engine.db.transaction() as tx:
        ids = await store.subscriptions_with_logins(tx, job.tenant_id, only_shut="only_shut" in job.payload)
        now, note = engine.clock.now(), f"Subscriptions to write: {len(ids)}."
        await outbox.enqueue(tx, [_login_job(job.tenant_id, id, now, now) for id in ids])
        await outbox.finish(tx, job, now, note)
    return note


async def write(engine: Engine, job: Job) -> str:
    """The job's subject is a subscription, or an event about one."""
    if not (backend := await backends.of_tenant(engine, job.tenant_id)):
        return "The RADIUS database is disabled."
    async with engine.db.transaction() as tx:
        subscription_id = await tx.fetchval(
            "SELECT coalesce((SELECT subject_id FROM events WHERE tenant_id = $1 AND id = $2), $2)",
            *(job.tenant_id, job.subject_id),
        )
        await store.show_restoring(tx, job.tenant_id, subscription_id, engine.clock.now())
        logins = await store.logins_of(tx, job.tenant_id, subscription_id)
    notes = [await _write_login(engine, job, backend, subscription_id, login) for login in logins]
    return " ".join(notes) or "The subscription has no login."


async def _write_login(engine: Engine, job: Job, backend: Backend, subscription_id: str, login: str) -> str:
    tenant_id = job.tenant_id

    async def read_latest() -> tuple[Entitlement, Written | None]:
        return await store.entitlement_of(engine.db, tenant_id, login), await store.read(engine.db, tenant_id, login)

    while True:
        entitlement, sessions = await backend.write_login(login, read_latest)
        async with engine.db.transaction() as tx:
            old = await store.lock(tx, tenant_id, login)
            # If the entitlement changed during the write, what was written is stale, and the loop writes again.
            if await store.entitlement_of(tx, tenant_id, login) == entitlement:
                now, holder = engine.clock.now(), entitlement.subscription_id or subscription_id
                new = rules.record(tenant_id, login, holder, old, entitlement, now)
                return await _follow_up(tx, job, old, new, entitlement, sessions, now)


async def _follow_up(
    tx: Sql,
    job: Job,
    old: Written | None,
    new: Written,
    entitlement: Entitlement,
    sessions: Sequence[Session],
    now: datetime,
) -> str:
    """Saves the login's record, together with the jobs that the change calls for."""
    known, was_shut = await routers.by_nas_address(tx, job.tenant_id), bool(old and old.shut_at)
    jobs = [
        _session_job(job, new.login, each, now) for each in rules.session_changes(old, entitlement, sessions, known)
    ]
    if was_shut and not new.shut_at:
        new = replace(new, awaited=[each.id for each in jobs])
    if old and old.shut_at and (since := rules.kept_waiting_since(old, entitlement)):
        jobs.append(_restored_job(new, now, shut_at=iso(old.shut_at), since=iso(since)))
    elif timed_out_at := rules.timed_out_at(old, entitlement, now):
        jobs.append(_restored_job(new, now, timed_out_at=iso(timed_out_at)))
    if new.shut_at and not was_shut:
        second_look = _login_job(job.tenant_id, new.subscription_id, now + _SECOND_LOOK, now)
        jobs.append(replace(second_look, payload={"first_look": job.id}))
    await store.save(tx, new)
    await store.show_restoring(tx, job.tenant_id, new.subscription_id, now)
    await outbox.enqueue(tx, jobs)
    unknown = sorted({session.nas_address for session in sessions} - known.keys())
    return _describe(new.login, entitlement) + (f" No router has NAS address {', '.join(unknown)}." if unknown else "")


def _login_job(tenant_id: str, subscription_id: str, at: datetime, now: datetime) -> NewJob:
    return NewJob(
        tenant_id=tenant_id, kind=LOGIN_JOB, lane="sweep", subject_id=subscription_id, run_at=at, created_at=now
    )


def _session_job(cause: Job, login: str, change: rules.SessionChange, now: datetime) -> NewJob:
    first_look = cause.payload.get("first_look", cause.id)
    return NewJob(
        tenant_id=cause.tenant_id,
        kind=SESSION_JOB,
        lane=change.router_id,
        subject_id=cause.subject_id,
        # The second look at a cut-off queues nothing for a session that the first one found.
        once=f"{first_look} {change.session.key}" if change.reason == "cut_off" else None,
        payload={"login": login, "row_id": change.session.key, "reason": change.reason},
        run_at=now,
        created_at=now,
    )


def _restored_job(written: Written, now: datetime, **wait: str) -> NewJob:
    """Paid time starts when the login works, so this has the subscription extended by the wait."""
    return NewJob(
        tenant_id=written.tenant_id,
        kind=RESTORED_JOB,
        subject_id=written.subscription_id,
        payload=wait | {"at": iso(now)},
        run_at=now,
        created_at=now,
    )


def _describe(login: str, entitlement: Entitlement) -> str:
    if entitlement.next_login == "refuse":
        return f"{login} is shut out."
    if entitlement.next_login == "release":
        return f"{login} is unpaid, and is not shut out by Risiti."
    speed = f" at {entitlement.rate_limit}" if entitlement.rate_limit else ""
    end = f" until {entitlement.until:%Y-%m-%d %H:%M} UTC" if entitlement.until else ""
    return f"{login} may log in{speed}{end}."
