from starlette.responses import Response

from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.features.reports import lists
from risiti.infra.db import Paging
from risiti.outbox import jobs

router = Router()


@router.page("/console/health", "viewer")
async def health(visit: Visit) -> Response:
    dead = await lists.dead_jobs(visit.db, visit.tenant.id, visit.paging)
    restoring = (await lists.being_restored(visit.db, visit.tenant.id, Paging(30))).data
    return visit.render(
        "health.html",
        dead=dead,
        restoring=restoring,
        connections=(await visit.engine.connections.find(visit.tenant, Paging())).data,
        names=await visit.names(*(job.lane for job in dead.data), rows=restoring),
    )


@router.action("/console/jobs/{id}/retry", "clerk")
async def retry(visit: Visit, id: str) -> Response:
    await jobs.replay(visit.db, visit.caller.actor, id, visit.now)
    return visit.done("It is being tried again.")
