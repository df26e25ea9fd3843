from starlette.responses import Response

from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.reports import lists
from risiti.infra.db import Paging
from risiti.outbox import jobs

router = Router()


@router.page("/console/health", "viewer")
async def health(request: ConsoleRequest) -> Response:
    dead = await lists.dead_jobs(request.db, request.tenant.id, request.paging)
    restoring = (await lists.being_restored(request.db, request.tenant.id, Paging(30))).data
    return request.render(
        "health.html",
        dead=dead,
        restoring=restoring,
        connections=(await request.engine.connections.find(request.tenant, Paging())).data,
        names=await request.names(*(job.lane for job in dead.data), rows=restoring),
    )


@router.action("/console/jobs/{id}/retry", "clerk")
async def retry(request: ConsoleRequest, id: str) -> Response:
    await jobs.replay(request.db, request.caller.actor, id, request.now)
    return request.done("It is being tried again.")
