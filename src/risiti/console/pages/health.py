from starlette.responses import Response

from risiti.console import attention
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.reports import tasks
from risiti.infra.db import Paging
from risiti.outbox import failures, jobs

router = Router()


@router.page("/console/health", "viewer")
async def health(request: ConsoleRequest) -> Response:
    failed = await tasks.failed(request.db, request.tenant.id, request.paging)
    return request.render(
        "health.html",
        needs=await attention.needs(request),
        failed=failed,
        connections=(await request.engine.connections.find(request.tenant, Paging())).data,
        names=await request.names(*(job.lane for job in failed.data), rows=failed.data),
    )


@router.action("/console/jobs/retry", "clerk")
async def retry_all(request: ConsoleRequest) -> Response:
    count = await failures.replay_all(request.db, request.caller.actor, request.now)
    return request.done(f"Tasks being tried again: {count:,}. Each stays here until it has worked.")


@router.action("/console/jobs/{id}/retry", "clerk")
async def retry(request: ConsoleRequest, id: str) -> Response:
    await jobs.replay(request.db, request.caller.actor, id, request.now)
    return request.done("It is being tried again, and stays here until it has worked.")
