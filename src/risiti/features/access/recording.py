"""Saves our record of a login that has been written, together with the jobs that the change calls for."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from risiti import outbox
from risiti.common.clock import iso
from risiti.features.access import findings, rules, store
from risiti.features.access.actual import Actual
from risiti.features.access.following import LOGIN_JOB, SESSION_JOB
from risiti.features.access.model import Entitlement, Written
from risiti.features.subscriptions.model import RESTORED_JOB
from risiti.infra.db import Sql
from risiti.outbox import Job, NewJob

# A login that was accepted just before a cut-off shows as a session only after it, so a cut-off is made twice.
_SECOND_LOOK = timedelta(minutes=1)


class Record(NamedTuple):
    written: Written
    jobs: list[NewJob]
    found: dict[str, findings.Found | None]
    """By login. It is empty if the write could not tell."""


def of(
    job: Job,
    old: Written | None,
    new: Written,
    entitlement: Entitlement,
    changes: Sequence[rules.SessionChange],
    now: datetime,
    actual: Actual | None = None,
) -> Record:
    """`actual` is what the login really gets now, if the write could tell."""
    new = replace(new, refused_at=rules.refused_since(old, entitlement, actual, now))
    if new.refused_at and entitlement.may_log_in:  # Someone who is thrown off could not come back.
        changes = []
    jobs, was_shut = [_session_job(job, new.login, each, now) for each in changes], bool(old and old.shut_at)
    if was_shut and entitlement.may_log_in:
        new = replace(new, awaited=[*new.awaited, *(each.id for each in jobs)])
    if wait := _wait_that_ended(old, new, entitlement, now):
        jobs.append(_restored_job(new, now, **{name: iso(at) for name, at in wait.items()}))
    if not entitlement.may_log_in and not was_shut:
        second_look = login_job(job.tenant_id, new.subscription_id, now + _SECOND_LOOK, now)
        jobs.append(replace(second_look, payload={"first_look": job.id}))
    return Record(new, jobs, {new.login: findings.compare(entitlement, actual)} if actual else {})


async def save(tx: Sql, tenant_id: str, records: Sequence[Record], now: datetime) -> None:
    """Call it under the logins' locks."""
    await store.save(tx, *(each.written for each in records))
    await findings.save(tx, tenant_id, {login: it for each in records for login, it in each.found.items()}, now)
    await store.show_restoring(tx, tenant_id, [each.written.subscription_id for each in records], now)
    await outbox.enqueue(tx, [job for each in records for job in each.jobs])


def _wait_that_ended(old: Written | None, new: Written, entitlement: Entitlement, now: datetime) -> dict[str, datetime]:
    if old is None or new.refused_at:
        return {}
    if old.refused_at and old.subscription_id == entitlement.subscription_id:
        return {"refused_at": old.refused_at}
    if old.shut_at and (since := rules.kept_waiting_since(old, entitlement)):
        return {} if new.shut_at and entitlement.may_log_in else {"shut_at": old.shut_at, "since": since}
    timed_out_at = rules.timed_out_at(old, entitlement, now)
    return {"timed_out_at": timed_out_at} if timed_out_at else {}


def login_job(tenant_id: str, subscription_id: str, at: datetime, now: datetime) -> NewJob:
    return NewJob(
        tenant_id=tenant_id, kind=LOGIN_JOB, lane="sweep", subject_id=subscription_id, run_at=at, created_at=now
    )


def first_look(job: Job) -> str:
    """The id of the job that began this change."""
    return str(job.payload.get("first_look", job.id))


def _session_job(cause: Job, login: str, change: rules.SessionChange, now: datetime) -> NewJob:
    return NewJob(
        tenant_id=cause.tenant_id,
        kind=SESSION_JOB,
        lane=change.router_id,
        subject_id=cause.subject_id,
        # The second look at a cut-off queues nothing for a session that the first one found.
        once=f"{first_look(cause)} {change.session.key}" if change.reason == "cut_off" else None,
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


def describe(login: str, entitlement: Entitlement, actual: Actual | None = None) -> str:
    if actual and entitlement.next_login != "release" and (found := findings.compare(entitlement, actual)):
        if entitlement.paid and not actual.accepted:
            return f"{login} is paid for, but would be refused, because {findings.why_refused(actual)}."
        if found.kind != "no_password":
            return f"{login} is written, but is not as it should be. {found.detail}"
    if entitlement.next_login == "refuse":
        return f"{login} is shut out."
    if entitlement.next_login == "garden":
        return f"{login} is in the walled garden."
    if entitlement.next_login == "release":
        return f"{login} is unpaid, and is not shut out by Risiti."
    speed = f" at {entitlement.rate_limit}" if entitlement.rate_limit else ""
    end = f" until {entitlement.until:%Y-%m-%d %H:%M} UTC" if entitlement.until else ""
    return f"{login} may log in{speed}{end}."
