from starlette.responses import Response

from risiti.console.routing import Router
from risiti.console.visit import Visit

router = Router()


@router.page("/console", "viewer")
async def overview(visit: Visit) -> Response:
    return visit.render("overview.html")
