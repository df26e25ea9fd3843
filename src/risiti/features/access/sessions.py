"""The second step: update or end one open session. Each router is a lane, so a silent one delays no other."""

from contextlib import suppress
from dataclasses import replace

from risiti import outbox
from risiti.engine import Engine
from risiti.features.access import backends, rules, store
from risiti.features.access.model import Answer, Reason
from risiti.outbox import GiveUp, Job, Retry


class _Outdated(Exception):
    """The entitlement or the session has changed since the request was made."""


async def change(engine: Engine, job: Job) -> str:
    note = None
    while note is None:
        with suppress(_Outdated):
            note = await _try(engine, job, job.payload["login"], job.payload["reason"])
    async with engine.db.transaction() as tx:
        now, written = engine.clock.now(), await store.lock(tx, job.tenant_id, job.payload["login"])
        if written and job.id in written.awaited:
            await store.save(tx, replace(written, awaited=[id for id in written.awaited if id != job.id]))
            await store.show_restoring(tx, job.tenant_id, [written.subscription_id], now)
        await outbox.finish(tx, job, now, note)
    return note


async def _try(engine: Engine, job: Job, login: str, reason: Reason) -> str:
    entitlement, key = await store.entitlement_of(engine.db, job.tenant_id, login), job.payload["row_id"]
    if rules.is_overtaken(reason, entitlement):
        return f"Nothing sent: {login} {'may log in again' if entitlement.may_log_in else 'is shut out now'}."
    if not entitlement.subscription_id and not await store.read(engine.db, job.tenant_id, login):
        return f"Nothing sent: {login} has been handed back to the earlier system."
    backend = await backends.of_tenant(engine, job.tenant_id)
    if not backend or not (router := await backend.router(job.lane)):
        return "Nothing sent: the router or the RADIUS database is disabled."
    if not (session := await backend.find_session(login, key)):
        return "Nothing sent: the session has ended."

    async def require_current() -> None:
        if rules.is_outdated(entitlement, await store.entitlement_of(engine.db, job.tenant_id, login)):
            raise _Outdated

    match rules.request_for(reason, entitlement, router):
        case None if router.updates_sessions:
            return "Nothing sent: the session has no speed or end to be told."
        case None:
            return "Nothing sent: a renewal is no reason to disconnect."
        case "end":
            sent, answer = "Disconnect", await backend.end_session(router.id, login, session, require_current)
        case "update":
            sent = f"CoA to {entitlement.rate_limit}" if entitlement.rate_limit else "CoA"
            answer = await backend.update_session(router.id, login, session, entitlement, require_current)
            await require_current()  # This update may have arrived after a newer one, and undone it.
            if answer.result == "refused" and rules.may_disconnect(reason):
                sent = "CoA refused, so Disconnect"
                answer = await backend.end_session(router.id, login, session, require_current)
    # The router may have missed the session only because its details changed after they were read.
    if answer.result == "no_session" and await backend.find_session(login, key) not in (session, None):
        raise _Outdated
    return _outcome(f"{sent} for {login}, session {session.id}", router.name, answer)


def _outcome(request: str, router_name: str, answer: Answer) -> str:
    if answer.result == "done":
        return f"{request}: acknowledged by {router_name}."
    if answer.result == "no_session":
        return f"{request}: {router_name} has no such session."
    raise (GiveUp if answer.result == "refused" else Retry)(f"{request}: refused by {router_name}: {answer.why}.")
