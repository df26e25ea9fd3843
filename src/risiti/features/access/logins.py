"""The first step: change what the next login gets, and queue a job for each open session that the change concerns."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from risiti import outbox
from risiti.common.clock import iso
from risiti.engine import Engine
from risiti.features.access import databases, routers, stock, written
from risiti.features.access.databases import LOGIN_JOB
from risiti.features.access.sessions import SESSION_JOB, Reason
from risiti.features.access.stock import Session
from risiti.features.access.wanted import Wanted, wanted_for
from risiti.features.access.written import Written
from risiti.infra.db import Row, Sql
from risiti.outbox import Job, NewJob

_LONG_AGO = "946684800"  # 1 January 2000: past, however wrong the RADIUS host's clock is.
# A login that was accepted just before a cut-off shows in radacct just after it.
_SECOND_LOOK = timedelta(minutes=1)


async def sweep(engine: Engine, job: Job) -> str:
    """Every login, in a lane of its own, so that someone who pays meanwhile does not queue behind them."""
    async with engine.db.transaction() as tx:
        rows = await tx.fetch(
            """SELECT subscription_id FROM wanted_access WHERE tenant_id = $1 AND login IS NOT NULL AND NOT $2
               UNION SELECT subscription_id FROM radius_logins
               WHERE tenant_id = $1 AND (shut_at IS NOT NULL OR NOT $2)""",
            *(job.tenant_id, "only_shut" in job.payload),
        )
        now, note = engine.clock.now(), f"Subscriptions to write: {len(rows)}."
        await outbox.enqueue(tx, [_again(job.tenant_id, row["subscription_id"], now, now) for row in rows])
        await outbox.finish(tx, job, now, note)
    return note


def _again(tenant_id: str, subscription_id: str, at: datetime, now: datetime) -> NewJob:
    return NewJob(
        tenant_id=tenant_id, kind=LOGIN_JOB, lane="sweep", subject_id=subscription_id, run_at=at, created_at=now
    )


async def write(engine: Engine, job: Job) -> str:
    """The job's subject is a subscription, or an event about one."""
    if not (database := await databases.in_use(engine.db, job.tenant_id)):
        return "The RADIUS database is disabled."
    subscription_id = await engine.db.fetchval(
        "SELECT coalesce((SELECT subject_id FROM events WHERE tenant_id = $1 AND id = $2), $2)",
        *(job.tenant_id, job.subject_id),
    )
    await written.show_restoring(engine.db, job.tenant_id, subscription_id, engine.clock.now())
    if not (logins := await written.logins_of(engine.db, job.tenant_id, subscription_id)):
        return "The subscription has no login."
    async with databases.opened(engine, database) as radius:
        return " ".join([await _write_login(engine, job, radius, subscription_id, login) for login in logins])


async def _write_login(engine: Engine, job: Job, radius: Sql, subscription_id: str, login: str) -> str:
    while True:
        async with stock.holding(radius, login):
            wanted = await wanted_for(engine.db, job.tenant_id, login)
            await _put(radius, login, wanted, await written.read(engine.db, job.tenant_id, login))
        sessions = await stock.sessions(radius, login)
        async with engine.db.transaction() as tx:
            old = await written.lock(tx, job.tenant_id, login)
            # Otherwise what we wrote is stale already, and we write again.
            if await wanted_for(tx, job.tenant_id, login) == wanted:
                now = engine.clock.now()
                new = _record(job.tenant_id, login, wanted.subscription_id or subscription_id, old, wanted, now)
                return await _follow_up(tx, job, old, new, wanted, sessions, now)


async def _put(radius: Sql, login: str, wanted: Wanted, old: Written | None) -> None:
    if not wanted.may_log_in:
        await stock.put(radius, login, stock.EXPIRATION, _LONG_AGO)
    elif wanted.expiration or wanted.paid:
        await stock.put(radius, login, stock.EXPIRATION, _unix(wanted.expiration))
    else:  # Unpaid, with cut-offs off: whoever an earlier system shut out stays out.
        await stock.withdraw(radius, login, stock.EXPIRATION, [_LONG_AGO, _unix(old.expiration if old else None)])
    if wanted.rate_limit:
        await stock.put(radius, login, stock.RATE_LIMIT, wanted.rate_limit)
    elif old:
        await stock.withdraw(radius, login, stock.RATE_LIMIT, [old.rate_limit])


def _unix(moment: datetime | None) -> str | None:
    """FreeRADIUS would read a date in words in its own host's time zone."""
    return str(int(moment.timestamp())) if moment else None


def _record(
    tenant_id: str, login: str, subscription_id: str, old: Written | None, wanted: Wanted, now: datetime
) -> Written:
    new = Written(tenant_id, login, subscription_id, None, wanted.expiration, wanted.rate_limit, wanted.expiration)
    if not wanted.may_log_in:
        return replace(new, shut_at=(old.shut_at if old else None) or now)
    if old and old.timer and not _change(old, wanted):
        new = replace(new, timer=min(old.timer, new.timer or old.timer))
    return replace(new, awaited=old.awaited if old else [])


def _change(old: Written | None, wanted: Wanted) -> Reason | None:
    """What open sessions have to be told. Taking a login over disturbs none."""
    if not wanted.may_log_in:
        return "cut_off"
    if old is None:
        return None
    if wanted.rate_limit != old.rate_limit:
        return "speed"
    if old.shut_at:
        return "restored"
    return "renewed" if wanted.until and old.timer and old.timer < wanted.until else None


def _concerns(reason: Reason, router: Row, session: Session, shut_at: datetime | None) -> bool:
    if reason in ("cut_off", "speed") or router["method"] == "coa":
        return True
    # Only a walled garden lets a session open while its login is shut. Any other is good as it is.
    return bool(shut_at and session.started_at and session.started_at >= shut_at)


async def _follow_up(
    tx: Sql, job: Job, old: Written | None, new: Written, wanted: Wanted, sessions: Sequence[Session], now: datetime
) -> str:
    was_shut_at, reason = old.shut_at if old else None, _change(old, wanted)
    known, first_look = await routers.by_nas_address(tx, job.tenant_id), job.payload.get("first_look", job.id)
    jobs = [
        NewJob(
            tenant_id=job.tenant_id,
            kind=SESSION_JOB,
            lane=router["id"],
            subject_id=job.subject_id,
            once=f"{first_look} {session.row_id}" if new.shut_at else None,
            payload={"login": new.login, "row_id": session.row_id, "reason": reason},
            run_at=now,
            created_at=now,
        )
        for session in sessions
        if reason and (router := known.get(str(session.nas_address)))
        if _concerns(reason, router, session, was_shut_at)
    ]
    if was_shut_at and not new.shut_at:
        new = replace(new, awaited=[each.id for each in jobs])
    if old and wanted.late_since and _was_kept_waiting(old, wanted):
        jobs.append(_restored(new, wanted.late_since, now))
    if new.shut_at and not was_shut_at:
        second_look = _again(job.tenant_id, new.subscription_id, now + _SECOND_LOOK, now)
        jobs.append(replace(second_look, payload={"first_look": job.id}))
    await written.save(tx, new)
    await written.show_restoring(tx, job.tenant_id, new.subscription_id, now)
    await outbox.enqueue(tx, jobs)
    strangers = sorted({str(session.nas_address) for session in sessions} - known.keys())
    return _describe(new.login, wanted) + (f" No router has NAS address {', '.join(strangers)}." if strangers else "")


def _was_kept_waiting(old: Written, wanted: Wanted) -> bool:
    """Whether the login has been shut ever since its late renewal, even if the time bought has run out meanwhile."""
    is_theirs = old.subscription_id == wanted.subscription_id
    return bool(is_theirs and old.shut_at and wanted.late_since and old.shut_at <= wanted.late_since)


def _restored(login: Written, since: datetime, now: datetime) -> NewJob:
    """A late renewal starts when the login works, so the subscription is owed the wait."""
    return NewJob(
        tenant_id=login.tenant_id,
        kind="subscription.restored",
        subject_id=login.subscription_id,
        payload={"since": iso(since), "at": iso(now)},
        run_at=now,
        created_at=now,
    )


def _describe(login: str, wanted: Wanted) -> str:
    if not wanted.may_log_in:
        return f"{login} is shut out."
    if not wanted.until and not wanted.paid:
        return f"{login} is unpaid, and is not shut out by Risiti."
    speed = f" at {wanted.rate_limit}" if wanted.rate_limit else ""
    return f"{login} may log in{speed}" + (f" until {wanted.until:%Y-%m-%d %H:%M} UTC." if wanted.until else ".")
