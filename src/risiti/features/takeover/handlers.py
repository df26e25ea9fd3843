from collections.abc import Awaitable, Callable
from dataclasses import replace

from risiti.engine import Engine
from risiti.errors import BadGateway, Refusal
from risiti.features.access.health import Unreachable
from risiti.features.imports import uploads
from risiti.features.takeover import ending, parked, store, takeovers
from risiti.infra.audit import Actor
from risiti.outbox import Handler, Job, Retry
from risiti.tenants import tenants
from risiti.tenants.keys import Caller, operator_of

_LONGEST_SECONDS = 1800


def handlers(engine: Engine) -> dict[str, Handler]:
    def handler(step: Callable[[Engine, Caller, Job], Awaitable[str]]) -> Handler:
        async def run(job: Job) -> str:
            caller = operator_of(await tenants.get(engine.db, job.tenant_id))
            caller = replace(caller, actor=Actor(job.tenant_id, job.payload.get("actor", "engine")))
            try:
                return await step(engine, caller, job)
            except (store.Busy, BadGateway, Unreachable) as error:
                raise Retry(str(error)) from None

        return Handler(run, at_once=1, timeout_seconds=_LONGEST_SECONDS)

    return {takeovers.APPLY_JOB: handler(_apply), ending.UNDO_JOB: handler(_undo), parked.UNPARK_JOB: handler(_unpark)}


async def _apply(engine: Engine, caller: Caller, job: Job) -> str:
    if job.subject_id not in [each.id for each in await store.every(engine.db, job.tenant_id, "running", "stopped")]:
        return "It has been finished or undone meanwhile."
    try:
        report = await takeovers.apply(
            engine, caller, await takeovers.held(engine, job.tenant_id, job.payload["upload"])
        )
    except (store.Busy, BadGateway):
        raise
    except Refusal as error:
        await takeovers.stop(engine.db, job.tenant_id, str(error))
        return f"Stopped: {error}"
    await uploads.drop(engine, job.tenant_id, job.payload["upload"])
    return f"Subscribers taken over: {report.subscribers}."


async def _undo(engine: Engine, caller: Caller, job: Job) -> str:
    if not await store.every(engine.db, job.tenant_id, "undoing"):
        return "It has been undone meanwhile."
    return f"Logins put back: {(await ending.undo(engine, caller)).logins}."


async def _unpark(engine: Engine, caller: Caller, job: Job) -> str:
    return await parked.unpark(engine, caller)
