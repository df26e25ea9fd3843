"""The first step: change what the next login gets, and queue a job for each open session that the change concerns."""

from collections.abc import Sequence
from typing import NamedTuple

from risiti import outbox
from risiti.engine import Engine
from risiti.features.access import backends, handover, recording, routers, rules, store
from risiti.features.access.backend import CentralBackend, Latest
from risiti.features.access.mikrotik import writing
from risiti.features.access.mikrotik.backend import Mikrotik
from risiti.features.access.model import NO_ENTITLEMENT
from risiti.outbox import Job


class _Write(NamedTuple):
    job: Job
    subscription_id: str
    login: str


async def sweep(engine: Engine, job: Job) -> str:
    """Queues a write of every login, in a lane of its own, so that someone who pays meanwhile does not wait behind."""
    async with engine.db.transaction() as tx:
        ids = await store.subscriptions_with_logins(tx, job.tenant_id, only_shut="only_shut" in job.payload)
        now, note = engine.clock.now(), f"Subscriptions to write: {len(ids)}."
        await outbox.enqueue(tx, [recording.login_job(job.tenant_id, id, now, now) for id in ids])
        await outbox.finish(tx, job, now, note)
    return note


async def write(engine: Engine, jobs: Sequence[Job]) -> list[str]:
    """Takes jobs of one tenant, and gives each one's note. A job's subject is a subscription, or an event about one."""
    tenant_id = jobs[0].tenant_id
    if not (backend := await backends.of_tenant(engine, tenant_id)):
        return ["Network access is disabled."] * len(jobs)
    async with engine.db.transaction() as tx:
        ids = await store.subscriptions_meant(tx, tenant_id, [str(job.subject_id) for job in jobs])
        await store.show_restoring(tx, tenant_id, ids, engine.clock.now())
        logins = await store.logins_of(tx, tenant_id, ids)
    writes = [_Write(job, id, login) for job, id in zip(jobs, ids, strict=True) for login in logins[id]]
    notes: dict[str, list[str]] = {job.id: [] for job in jobs}
    while writes:
        if isinstance(backend, Mikrotik):
            done = [(writes[0], await writing.queue(engine, *writes[0]))]
        else:
            done = await _write_logins(engine, backend, tenant_id, _independent(writes))
        for each, note in done:
            writes.remove(each)
            notes[each.job.id].append(note)
    return [" ".join(each) or "The subscription has no login." for each in notes.values()]


def _independent(writes: Sequence[_Write]) -> dict[str, _Write]:
    """By login, those that wait for no earlier write: of the same job, or of the same login in any letter case."""
    chosen, job_ids, names = {}, set(), set()
    for each in writes:
        if each.job.id not in job_ids and each.login.lower() not in names:
            chosen[each.login] = each
        job_ids.add(each.job.id)
        names.add(each.login.lower())
    return chosen


async def _write_logins(
    engine: Engine, backend: CentralBackend, tenant_id: str, writes: dict[str, _Write]
) -> list[tuple[_Write, str]]:
    """Gives those that are done, with their notes. One whose entitlement changed meanwhile must be written again."""

    async def read_latest() -> dict[str, Latest]:
        latest = await store.entitlements(engine.db, tenant_id, writes)
        for login in writes.keys() - latest.keys():
            await handover.require_ours(engine.db, tenant_id, login, writes[login].subscription_id)
        written = await store.read_many(engine.db, tenant_id, writes)
        return {login: (latest.get(login, NO_ENTITLEMENT), written.get(login)) for login in writes}

    wrote, records, done = await backend.write_logins(writes, read_latest), [], []
    async with engine.db.transaction() as tx:
        written = await store.lock_many(tx, tenant_id, writes)
        latest, known = await store.entitlements(tx, tenant_id, writes), await routers.by_nas_address(tx, tenant_id)
        now = engine.clock.now()
        for login, (entitlement, sessions, actual) in wrote.items():
            if latest.get(login, NO_ENTITLEMENT) != entitlement:
                continue
            each, old = writes[login], written.get(login)
            holder = entitlement.subscription_id or each.subscription_id
            new = rules.record(tenant_id, login, holder, old, entitlement, now, sessions)
            changes = rules.session_changes(old, entitlement, sessions, known)
            records.append(recording.of(each.job, old, new, entitlement, changes, now, actual))
            unknown = ", ".join(sorted({session.nas_address for session in sessions} - known.keys()))
            told = recording.describe(login, entitlement, actual)
            done.append((each, told + (unknown and f" No router has NAS address {unknown}.")))
        await recording.save(tx, tenant_id, records, now)
    return done
