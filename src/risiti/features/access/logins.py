"""The first step: change what the next login gets, and queue a job for each open session that the change concerns."""

from risiti import outbox
from risiti.engine import Engine
from risiti.features.access import backends, handover, recording, routers, rules, store
from risiti.features.access.backend import CentralBackend
from risiti.features.access.mikrotik import writing
from risiti.features.access.mikrotik.backend import Mikrotik
from risiti.features.access.model import Entitlement, Written
from risiti.outbox import Job


async def sweep(engine: Engine, job: Job) -> str:
    """Queues a write of every login, in a lane of its own, so that someone who pays meanwhile does not wait behind."""
    async with engine.db.transaction() as tx:
        ids = await store.subscriptions_with_logins(tx, job.tenant_id, only_shut="only_shut" in job.payload)
        now, note = engine.clock.now(), f"Subscriptions to write: {len(ids)}."
        await outbox.enqueue(tx, [recording.login_job(job.tenant_id, id, now, now) for id in ids])
        await outbox.finish(tx, job, now, note)
    return note


async def write(engine: Engine, job: Job) -> str:
    """The job's subject is a subscription, or an event about one."""
    if not (backend := await backends.of_tenant(engine, job.tenant_id)):
        return "Network access is disabled."
    async with engine.db.transaction() as tx:
        subscription_id = await tx.fetchval(
            "SELECT coalesce((SELECT subject_id FROM events WHERE tenant_id = $1 AND id = $2), $2)",
            *(job.tenant_id, job.subject_id),
        )
        await store.show_restoring(tx, job.tenant_id, subscription_id, engine.clock.now())
        logins = await store.logins_of(tx, job.tenant_id, subscription_id)
    if isinstance(backend, Mikrotik):
        notes = [await writing.queue(engine, job, subscription_id, login) for login in logins]
    else:
        notes = [await _write_login(engine, job, backend, subscription_id, login) for login in logins]
    return " ".join(notes) or "The subscription has no login."


async def _write_login(engine: Engine, job: Job, backend: CentralBackend, subscription_id: str, login: str) -> str:
    tenant_id = job.tenant_id

    async def read_latest() -> tuple[Entitlement, Written | None]:
        if not (latest := await store.entitlement_of(engine.db, tenant_id, login)).subscription_id:
            await handover.require_ours(engine.db, tenant_id, login, subscription_id)
        return latest, await store.read(engine.db, tenant_id, login)

    while True:
        entitlement, sessions, actual = await backend.write_login(login, read_latest)
        async with engine.db.transaction() as tx:
            old = await store.lock(tx, tenant_id, login)
            # If the entitlement changed during the write, what was written is stale, and the loop writes again.
            if await store.entitlement_of(tx, tenant_id, login) == entitlement:
                now, holder = engine.clock.now(), entitlement.subscription_id or subscription_id
                new = rules.record(tenant_id, login, holder, old, entitlement, now, sessions)
                known = await routers.by_nas_address(tx, tenant_id)
                changes = rules.session_changes(old, entitlement, sessions, known)
                await recording.save(tx, job, old, new, entitlement, changes, now, actual)
                unknown = ", ".join(sorted({session.nas_address for session in sessions} - known.keys()))
                told = recording.describe(login, entitlement, actual)
                return told + (unknown and f" No router has NAS address {unknown}.")
